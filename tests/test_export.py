import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from examples.run_exported import classify
from memhead import Model
from memhead.export import export_onnx
from tests import tiny
from tests.heads.growing.test_many_classes import stretched
from tests.model.test_tables import orders
from tests.shared_data import shared_file


@pytest.fixture
def exported(memhead):
    def export(model):
        model.save("m")
        memhead("export", "m", "m.onnx")
        onnx.checker.check_model("m.onnx")
        return "m.onnx"

    return export


def assert_same(outputs, model, data):
    labels, confidence, unknown, probabilities = outputs
    ours = model.predict(data, top=len(model.labels))
    assert labels.tolist() == ours.labels
    assert unknown.tolist() == ours.unknown.tolist()
    assert_allclose(confidence, ours.confidence, atol=1e-4)
    rows = zip(ours.labels, ours.confidence, ours.runners_up, strict=True)
    shares = [dict([(label, share), *others]) for label, share, others in rows]
    assert_allclose(probabilities, [[row[n] for n in model.labels] for row in shares], atol=1e-4)


def run(path, X):
    return onnxruntime.InferenceSession(path).run(None, {"X": X})


def overlapping(n_classes, width, n_rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n_rows) * rng.integers(2, size=n_rows)
    centres = np.random.default_rng(0).normal(size=(n_classes, width)) * 3 / width**0.5
    return (centres[labels] + rng.normal(size=(n_rows, width))).astype(np.float32), labels


@pytest.mark.parametrize("align", [False, True])
def test_a_head_that_finds_its_keys_by_an_index(exported, align, monkeypatch):
    monkeypatch.setattr("memhead.heads.growing.readout.keys.MOST_EXAMPLES", 1000)
    X, y = stretched(3003, seed=2)
    X[:40:2] += 9  # These classes lie in two places.
    queries = np.vstack([stretched(30, seed=3)[0], X[:6], 9 * X[-3:]])
    model = Model()
    model.learn(X, y, align=align, none_label=y[1])
    assert_same(run(exported(model), queries), model, queries)


@pytest.mark.parametrize(("n_classes", "width"), [(1, 3), (3, 2), (14, 6), (14, 300)])
@pytest.mark.parametrize("align", [False, True])
def test_the_growing_head(exported, n_classes, width, align):
    X, y = overlapping(n_classes, width, 400, seed=1)
    held_out = overlapping(n_classes, width, 100, seed=2)
    queries = np.vstack([held_out[0], X[-5:], 9 * X[:5]])
    model = Model()
    model.learn(X, y, align=align)
    assert_same(run(exported(model), queries), model, queries)
    model.calibrate(*overlapping(n_classes, width, 200, seed=3), keep=0.7)
    assert_same(run(exported(model), queries), model, queries)


@pytest.mark.parametrize("width", [6, 131, 390])
@pytest.mark.parametrize("align", [False, True])
def test_priors(exported, width, align):
    model, (queries, _) = Model(), overlapping(11, width, 100, seed=2)
    model.learn(*overlapping(11, width, 400, seed=1), align=align)
    found = []
    for priors in ("equal", dict.fromkeys(model.labels, 1) | {"3": 40}):
        model.priors = priors
        found.append(run(exported(model), queries))
        assert_same(found[-1], model, queries)
    assert not np.allclose(found[0][3], found[1][3], atol=0.01)


def test_small_classes_are_not_padded_to_a_large_one(tmp_path):
    X, sizes = np.random.default_rng(0).normal(size=(3080, 8)).astype(np.float32), []
    for labels in ([0] * 3000, [0] * 3000 + [*range(1, 41)] * 2):
        model = Model()
        model.learn(X[: len(labels)], labels, align=False)
        export_onnx(model, tmp_path / "m.onnx")
        sizes.append((tmp_path / "m.onnx").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]
    assert_same(run(tmp_path / "m.onnx", X[:50] + 0.1), model, X[:50] + 0.1)


@pytest.mark.parametrize("head", ["growing", "memory"])
def test_a_vector_that_is_not_finite_is_unknown(exported, head):
    model, (X, y) = Model(head), overlapping(3, 4, 90, seed=1)
    model.learn(X, y, align=False)
    X[0, 1], X[1, 2] = np.nan, np.inf
    outputs = run(exported(model), X)
    assert (outputs[1][:2].tolist(), outputs[2][:2].tolist()) == ([0, 0], [True, True])
    assert_same([it[2:] for it in outputs], model, X[2:])


@pytest.mark.parametrize("similarity", ["cosine", "dot", "rbf"])
@pytest.mark.parametrize("form", [{}, {"form": "authors", "n_classes": 15}], ids=str)
def test_the_memory_head(exported, similarity, form):
    model = Model("memory", n_units=9, similarity=similarity, sharpness=3.0, **form)
    model.learn(*overlapping(12, 5, 300, seed=1))
    queries, _ = overlapping(12, 5, 100, seed=2)
    assert_same(run(exported(model), queries), model, queries)
    unaligned = model.predict(queries).confidence
    model.align()
    assert not np.allclose(model.predict(queries).confidence, unaligned)
    assert_same(run(exported(model), queries), model, queries)


def test_a_table_states_its_columns_and_labels(exported):
    model = Model()
    model.learn(orders())
    exported(model)
    notes = {note.key: json.loads(note.value) for note in onnx.load("m.onnx").metadata_props}
    assert list(notes.pop("inputs")) == list(model.info()["columns"])
    assert notes == {"labels": model.labels, "columns": model.info()["columns"]}


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_texts_go_through_the_encoder(exported, text_encoder, pooling):
    model = Model(encoder=text_encoder, pooling=pooling, prefix="hi ")
    model.learn(*zip(*tiny.texts("cards", "refunds"), strict=True))
    texts = ["Lost", "money back card", "tax " * 9 + "card " * 9]
    assert_same(classify(exported(model), texts), model, texts)


def test_a_pytorch_text_encoder_is_converted(exported, tmp_path):
    tiny.dense_text_model(tmp_path / "dense")
    model = Model(encoder=tmp_path / "dense")
    model.learn(*zip(*tiny.texts("cards", "refunds"), strict=True))
    texts = ["lost", "money back card", "tax " * 9]
    assert_same(classify(exported(model), texts), model, texts)


@pytest.mark.parametrize("family", ["onnx", "vit", "resnet"])
def test_photos_that_are_not_square(exported, image_encoder, family, tmp_path):
    if family != "onnx":
        tiny.image_classifier(image_encoder := tmp_path / "network", family)
    model = Model(encoder=image_encoder)
    for colour in ("red", "blue"):
        tiny.write_photos(Path("photos", colour), colour, 8)
    model.learn(Path("photos"))
    paths = ["wide.jpg", "tall.png", "small.jpg"]
    for path, size in zip(paths, [(700, 200), (50, 300), (9, 5)], strict=True):
        Image.open("photos/red/0.png").resize(size).save(path)
    Image.new("RGBA", (30, 20), (0, 0, 200, 99)).save("clear.png")
    paths.append("clear.png")
    assert_same(classify(exported(model), paths), model, paths)


@pytest.mark.parametrize("head", ["growing", "memory"])
def test_all_of_banking77(exported, head):
    model = Model(head)
    model.learn(shared_file("features/banking77/train.npz"))
    X = np.load(shared_file("features/banking77/test.npz"))["X"].astype(np.float32)
    assert_same(run(exported(model), X), model, X)
