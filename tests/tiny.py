"""Tiny encoders and data that the tests build for themselves."""

import csv
import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

TOPICS = {
    "cards": ["card", "lost", "stolen", "pin", "plastic"],
    "refunds": ["refund", "money", "back", "return", "repay"],
    "greetings": ["hello", "hi", "morning", "hey", "evening"],
    "taxes": ["tax", "income", "form", "deadline", "deduction"],
}
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(w for words in TOPICS.values() for w in words)]
MAX_TOKENS = 12
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
_TRANSFORMER = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def embeddings(seed=0):
    """The words of a topic lie close together."""
    rng = np.random.default_rng(seed)
    table = 0.3 * rng.normal(size=(len(VOCABULARY), 16))
    table[4:] += np.repeat(rng.normal(size=(len(TOPICS), 16)), 5, axis=0)
    return table.astype(np.float32)


def _save_graph(path, nodes, inputs, output, weights=()):
    graph = helper.make_graph(nodes, "tiny", inputs, [output], list(weights))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, path)


def tokenizer_json():
    template = [
        {"SpecialToken": {"id": "[CLS]", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
        {"SpecialToken": {"id": "[SEP]", "type_id": 0}},
    ]
    special = {t: {"id": t, "ids": [VOCABULARY.index(t)], "tokens": [t]} for t in VOCABULARY[2:4]}
    return {
        "version": "1.0",
        # Real files ask for lengths that their models do not want.
        "truncation": {
            "direction": "Right",
            "max_length": 4,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": None,
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template,
            "pair": [*template, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": special,
        },
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: number for number, word in enumerate(VOCABULARY)},
        },
    }


def text_encoder(folder, seed=0):
    """A model whose token vectors are looked up in a table."""
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer_json()))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": MAX_TOKENS}))
    _save_graph(
        folder / "model.onnx",
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["n", "t"])],
        helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["n", "t", 16]),
        [numpy_helper.from_array(embeddings(seed), "table")],
    )
    return folder


def image_encoder(path):
    """A model that gives the mean colour of each cell of a 4 by 4 grid."""
    _save_graph(
        path,
        [
            helper.make_node("AveragePool", ["x"], ["cells"], kernel_shape=[4, 4], strides=[4, 4]),
            helper.make_node("Flatten", ["cells"], ["features"]),
        ],
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 16, 16])],
        helper.make_tensor_value_info("features", TensorProto.FLOAT, ["n", 48]),
    )
    return path


def dense_text_model(folder):
    """A sentence-transformers model with a layer after its pooling, so it needs PyTorch."""
    library = pytest.importorskip("sentence_transformers")
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(0)
    config = transformers.BertConfig(vocab_size=24, initializer_range=0.5, **_TRANSFORMER)
    bert = folder.with_name("bert")
    transformers.BertModel(config).save_pretrained(bert)
    (bert / "vocab.txt").write_text("\n".join(VOCABULARY))
    model = library.SentenceTransformer(str(bert), local_files_only=True)
    model.max_seq_length = 6
    model.append(library.sentence_transformer.modules.Dense(8, 5))
    model.save(str(folder), create_model_card=False)
    return model


def image_classifier(folder, family):
    """A "vit" or a "resnet" of transformers, with random weights."""
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(0)
    if family == "vit":
        config = transformers.ViTConfig(image_size=32, initializer_range=0.2, **_TRANSFORMER)
    else:
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    network = transformers.AutoModelForImageClassification.from_config(config).eval()
    network.save_pretrained(folder)
    preparation = {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return network


def texts(*topics, n_rows=12, seed=0):
    """Rows of a text and its label, topic by topic."""
    rng = np.random.default_rng(seed)
    return [(" ".join(rng.choice(TOPICS[t], 4)), t) for t in topics for _ in range(n_rows)]


def blobs(labels, n_rows=20, width=4, seed=0):
    """Vectors and labels, class by class. A label's rows do not depend on the other labels."""
    parts = []
    for label in labels:
        centre = 5 * np.random.default_rng(list(label.encode())).normal(size=width)
        noise = np.random.default_rng([seed, *label.encode()]).normal(size=(n_rows, width))
        parts.append(centre + 0.3 * noise)
    return np.vstack(parts), [label for label in labels for _ in range(n_rows)]


def write_csv(path, rows, header=("text", "label"), encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:  # noqa: PTH123
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def write_npz(path, labels, **options):
    X, y = blobs(labels, **options)
    np.savez(path, X=X, y=y)
    return path


def write_photos(folder, colour, n_photos=5, suffix=".png", seed=0):
    from PIL import Image

    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    for number in range(n_photos):
        pixels = COLOURS[colour] + rng.integers(-40, 40, (24, 32, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}{suffix}")
    return folder
