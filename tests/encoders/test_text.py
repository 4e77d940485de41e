import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from memhead import MemheadError, Model
from memhead.encoders import Encoder
from tests import tiny
from tests.encoders import text_models
from tests.shared_data import shared_file


def unit(vector):
    return vector / np.linalg.norm(vector)


def token_vectors(text):
    words = ["[CLS]", *text.split()[: tiny.MAX_TOKENS - 2], "[SEP]"]
    return tiny.embeddings()[[tiny.VOCABULARY.index(word) for word in words]]


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [("mean", lambda t: t.mean(0)), ("max", lambda t: t.max(0)), ("cls", lambda t: t[0])],
)
def test_texts_of_any_length_are_pooled_in_order(pooling, pool, text_encoder):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(tiny.VOCABULARY[4:], n)) for n in rng.integers(0, 20, 300)]
    settings = {"pooling": pooling, "max_windows": 1}
    encoded = Encoder.create("text", text_encoder, settings).encode(texts)
    assert_allclose(encoded.vectors, [unit(pool(token_vectors(t))) for t in texts], atol=1e-6)
    assert encoded.n_cut == sum(len(text.split()) > 10 for text in texts)


@pytest.mark.parametrize(
    "config", [{"pooling_mode": "max"}, {"pooling_mode_max_tokens": True, "include_prompt": True}]
)
def test_pooling_and_prefix_come_from_the_models_files(config, tmp_path):
    folder = tiny.text_encoder(tmp_path)
    (folder / "1_Pooling").mkdir()
    files = {
        "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}],
        "1_Pooling/config.json": config,
        "config_sentence_transformers.json": {"prompts": {"q": "tax "}, "default_prompt_name": "q"},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    vector = Model(encoder=folder).embed(["hello"])[0]
    assert_allclose(vector, unit(token_vectors("tax hello").max(0)), atol=1e-6)


def test_e5_gets_its_prefix(tmp_path):
    encoder = Encoder.create("text", tiny.text_encoder(tmp_path / "e5-small-v2"), {})
    assert encoder.identity.options.prefix == "query: "


@pytest.fixture
def saved(tmp_path):
    model = Model(encoder=tiny.text_encoder(tmp_path / "encoder"))
    model.learn(["hello", "lost card"], ["greetings", "cards"])
    model.save(tmp_path / "m")
    return tmp_path / "m"


def test_a_changed_encoder_is_refused(saved):
    tiny.text_encoder(saved.parent / "encoder", seed=1)
    with pytest.raises(MemheadError, match=r"model\.onnx has changed"):
        Model.load(saved).predict(["hello"])


def test_the_same_files_giving_other_vectors_are_refused(saved, monkeypatch):
    monkeypatch.setattr("memhead.encoders.text.to_unit_length", lambda v: unit(v + 1))
    with pytest.raises(MemheadError, match="gives other vectors"):
        Model.load(saved).predict(["hello"])


def test_a_moved_encoder_is_found_again_when_named(saved):
    moved = shutil.move(saved.parent / "encoder", saved.parent / "elsewhere")
    assert Model.load(saved).labels == ["cards", "greetings"]
    with pytest.raises(MemheadError, match="give its new place"):
        Model.load(saved).predict(["hello"])
    Model.load(saved, moved).save(saved)
    assert Model.load(saved).predict(["hello"]).labels == ["greetings"]


@pytest.mark.parametrize("file", ["model.onnx", "tokenizer.json"])
def test_a_broken_encoder_is_named(file, tmp_path):
    (tiny.text_encoder(tmp_path) / file).write_text("{")
    with pytest.raises(MemheadError, match=f"{file} is not a"):
        Model(encoder=tmp_path).embed(["hello"])


def test_a_model_with_more_layers_goes_through_pytorch(tmp_path):
    theirs = tiny.dense_text_model(tmp_path / "dense")
    texts = ["hello", "lost card " * 9]
    encoded = Encoder.create("text", tmp_path / "dense", {"max_windows": 1}).encode(texts)
    assert_allclose(encoded.vectors, theirs.encode(texts, normalize_embeddings=True), atol=1e-5)
    assert encoded.n_cut == 1

    (tmp_path / "dense/modules.json").write_text('[{"type": "custom.Layer", "path": ""}]')
    with pytest.raises(MemheadError, match="needs its own code"):
        Encoder.create("text", tmp_path / "dense", {})


def test_the_default_encoder_gives_the_reference_vectors_and_then_works_offline():
    with shared_file("banking77/test.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)][::20]
    reference = np.load(shared_file("features/banking77/test.npz"))["X"][::20]
    try:
        vectors = Model().embed(texts)
    except MemheadError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("needs the default encoder from huggingface.co")
    assert np.sum(vectors * reference, axis=1).min() > 0.999
    assert Model().embed(texts[::3]).tobytes() == vectors[::3].tobytes()
    script = "import memhead; print(memhead.Model().embed(['hello']).shape)"
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=offline).strip() == b"(1, 384)"
    )


@pytest.mark.parametrize("layout", ["plain", "nested", "model2vec", "dense"])
def test_a_static_embedding_gives_its_librarys_vectors(layout, tmp_path):
    theirs = text_models.static_model(tmp_path, layout)
    texts = ["hello", "lost 🤬 card", "tax " * 700 + "pin " * 900]
    wanted = theirs.encode(texts, normalize_embeddings=True)
    assert_allclose(Model(encoder=tmp_path).embed(texts), wanted, atol=1e-5)
    cut = Encoder.create("text", tmp_path, {"max_tokens": 700}).encode(texts)
    assert_allclose(cut.vectors[2], unit(theirs.encode("tax")), atol=1e-5)
    assert cut.n_cut == 1


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_graph_that_takes_positions_gives_its_networks_vectors(family, tmp_path):
    network, torch = (
        text_models.graph_with_positions(tmp_path, family),
        pytest.importorskip("torch"),
    )
    texts = ["hello", "lost card pin", "card lost pin money back tax"]
    ids = [[2, *map(tiny.VOCABULARY.index, text.split()), 3] for text in texts]
    wanted = [unit(network(torch.tensor([row]))[0][0].mean(0).detach().numpy()) for row in ids]
    assert_allclose(Model(encoder=tmp_path).embed(texts), wanted, atol=1e-5)


def test_a_graph_that_takes_anything_else_is_refused(tmp_path):
    graph = onnx.load(path := tiny.text_encoder(tmp_path) / "model.onnx")
    graph.graph.input[0].name = graph.graph.node[0].input[1] = "offsets"
    onnx.save(graph, path)
    with pytest.raises(MemheadError, match="takes offsets, and a text encoder is given only"):
        Model(encoder=tmp_path).embed(["hello"])
