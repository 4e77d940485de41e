"""A tiny BERT, and a task that it does badly until it is tuned."""

import shutil
import warnings
from unittest import mock

import numpy as np
import onnx
import torch
import transformers
from sentence_transformers import SentenceTransformer

from memhead import Model
from tests import tiny

LABELS = ("cards", "refunds", "greetings")


def bert_folder(folder, width=128, n_layers=2):
    transformers.set_seed(0)
    sizes = {"hidden_size": width, "num_hidden_layers": n_layers, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=25, intermediate_size=32, max_position_embeddings=16, **sizes
    )
    network = transformers.BertModel(config)
    network.save_pretrained(source := folder / "source")
    (source / "vocab.txt").write_text("\n".join([*tiny.VOCABULARY, "[MASK]"]))
    (source / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    model = SentenceTransformer(str(source), local_files_only=True)
    model.max_seq_length = 12
    model.save(str(folder / "bert"), create_model_card=False)
    return folder / "bert"


def with_graph(bert, folder, *, external=False):
    """The same network as an ONNX graph, beside its safetensors."""
    shutil.copytree(bert, folder)
    network = transformers.AutoModel.from_pretrained(bert).eval()
    wrapper, names = torch.nn.Sequential(network), ["input_ids", "attention_mask"]
    wrapper.forward = lambda ids, mask: network(input_ids=ids, attention_mask=mask)[0]
    ids = torch.tensor([[1, 2, 3, 1], [1, 2, 0, 0]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            wrapper.eval(),
            (ids, (ids > 0).long()),
            folder / "model.onnx",
            input_names=names,
            output_names=["last_hidden_state"],
            dynamic_axes={name: {0: "n", 1: "t"} for name in [*names, "last_hidden_state"]},
            dynamo=False,
        )
    if external:
        graph = onnx.load(folder / "model.onnx")
        onnx.save(graph, folder / "model.onnx", save_as_external_data=True, location="weights")
    return folder


def rows(n_rows=600, seed=0, labels=LABELS):
    """The first word gives the label, and the others are of any topic."""
    rng, words = np.random.default_rng(seed), tiny.VOCABULARY[4:]
    return [
        {
            "id": f"{seed}-{number}",
            "text": " ".join([rng.choice(tiny.TOPICS[label]), *rng.choice(words, 3)]),
            "label": label,
        }
        for number, label in enumerate(labels * (n_rows // len(labels)))
    ]


def learned(encoder, data=None, record="inputs", **options):
    model = Model(encoder=encoder, letters="off")
    model.learn(rows() if data is None else data, record=record, **options)
    return model


def adapted(model):
    """A network that was never trained has further to go than a real encoder."""
    with mock.patch("memhead.nn._tuner._BACKBONE_RATE", 3e-3):
        return model.adapt()


def write(path, data):
    return tiny.write_csv(path, [list(row.values()) for row in data], list(data[0]))
