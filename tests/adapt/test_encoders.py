"""Each kind of encoder runs, saves and exports as the network that was tuned."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from examples.run_exported import classify
from memhead import MemheadError, Model
from memhead.encoders import Encoder
from memhead.export import export_onnx
from memhead.nn._tuner import Tuner
from memhead.nn._twins import twin_of
from tests import tiny
from tests.adapt.making import learned, rows, with_graph
from tests.encoders.test_dinov2 import saved as dinov2
from tests.test_export import assert_same

pytestmark = pytest.mark.usefixtures("any_gain")


@pytest.fixture
def tuned_vectors(monkeypatch):
    """Give PyTorch's vectors, by the network of the last tuning."""
    twins, check = [], Tuner.check
    monkeypatch.setattr(Tuner, "check", lambda it, tuned: (twins.append(it.twin), check(it, tuned)))
    monkeypatch.setattr("memhead.nn._tuner._BACKBONE_RATE", 0.01)

    @torch.no_grad()
    def vectors(cells):
        twin = twins[-1].cpu()
        return twin(twin.batch([[it] for it in twin.items(cells)], None)).numpy()

    return vectors


def check(model, new, inputs, wanted, folder):
    plain = model.embed(inputs)
    new.save(folder / "m")
    Model.load(folder / "m").bundle(folder / "bundle")
    found = Model.load(folder / "bundle").embed(inputs)
    assert_allclose(found[:, -wanted.shape[1] :], wanted, atol=5e-4)
    assert np.abs(found - plain).max() > 0.01
    assert_array_equal(model.embed(inputs), plain)
    export_onnx(new, folder / "m.onnx")
    assert_same(classify(str(folder / "m.onnx"), inputs), new, inputs)


@pytest.mark.parametrize("kind", ["safetensors", "graph", "graph with weights apart", "library"])
def test_texts(kind, bert, tuned_vectors, tmp_path):
    if kind == "library":
        tiny.dense_text_model(bert := tmp_path / "e")
    elif kind != "safetensors":
        bert = with_graph(bert, tmp_path / "e", external=kind != "graph")
    texts = [row["text"] for row in rows(6, seed=1)]
    new = (model := learned(bert, rows(90))).adapt()
    check(model, new, texts, tuned_vectors(texts), tmp_path)


@pytest.mark.parametrize("kind", ["dinov2", "resnet"])
def test_photos(kind, tuned_vectors, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path / "cache")
    dinov2(tmp_path / "e") if kind == "dinov2" else tiny.image_classifier(tmp_path / "e", kind)
    # Labels that are easy to tell apart would move no weight. And the photos differ in colour, or a
    # tiny network could take the held-out ones for those that it was tuned on.
    rng = np.random.default_rng(0)
    for label in "01":
        (folder := tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(30):
            pixels = rng.integers(0, 176, 3) + rng.integers(0, 80, (24, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    # One takes its pictures from the record, and the other from the folder.
    model = learned(
        tmp_path / "e", tmp_path / "photos", "inputs" if kind == "resnet" else "vectors"
    )
    cached = set(tmp_path.glob("cache/*/dinov2*"))
    new = model.adapt(None if kind == "resnet" else tmp_path / "photos")
    paths = sorted(tmp_path.glob("photos/*/1.png"))
    check(model, new, paths, tuned_vectors(list(map(Image.open, paths))), tmp_path)
    assert set(tmp_path.glob("cache/*/dinov2*")) == cached


def test_a_graph_of_other_weights_than_those_beside_it_is_refused(bert, tmp_path):
    from safetensors.numpy import load_file, save_file

    path = with_graph(bert, tmp_path / "e") / "model.safetensors"
    weights = {name: it[::-1].copy() for name, it in load_file(path).items()}
    save_file(weights, path, {"format": "pt"})
    with pytest.raises(MemheadError, match="other vectors than its ONNX graph"):
        learned(path.parent, rows(90)).adapt()


def test_weights_that_cannot_be_found_are_refused_before_any_tuning(bert, monkeypatch):
    monkeypatch.setattr("memhead.nn._low_rank.spot_of", lambda *_: None)
    stages = []
    with pytest.raises(MemheadError, match="as plain floats"):
        learned(bert, rows(90)).adapt(progress=lambda stage, *_: stages.append(stage))
    assert not stages


def test_a_long_text_gives_windows_from_all_over_and_most_often_its_start(bert):
    twin, rng = twin_of(Encoder.create("text", bert, {})), np.random.default_rng(0)
    (ids,) = twin.items([" ".join(tiny.VOCABULARY[4:])])
    windows = twin.stacked([ids] * 300, rng)
    assert windows.shape == (300, 12)
    assert (windows[:, [0, -1]] == ids[[0, -1]]).all()
    assert (np.diff(windows[:, 1:-1]) == 1).all()
    assert {*windows[:, 1:-1].flat} == {*ids[1:-1]}
    assert 0.4 < np.mean(windows[:, 1] == ids[1]) < 0.65


def test_bfloat16_serves_the_steps_and_not_the_result(bert, tuned_vectors, monkeypatch):
    monkeypatch.setattr("memhead.nn._tuner._MOST_STEPS", 3)
    model, texts = learned(bert, rows(90)), ["lost card", "money back"]
    vectors = []
    for is_fast in (False, True):
        monkeypatch.setattr("memhead.nn._twins.has_fast_bfloat16", lambda _, on=is_fast: on)
        vectors.append(model.adapt().embed(texts))
    assert_allclose(vectors[1], tuned_vectors(texts), atol=2e-3)
    assert 0 < np.abs(vectors[0] - vectors[1]).max() < 0.05
