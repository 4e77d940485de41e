import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import f1_score, precision_score

from memhead import MemheadError, Model
from tests import tiny

each_head = pytest.mark.parametrize("head", ["growing", "memory"])


def file_of(model, folder):
    model.save(folder / "saved")
    return (folder / "saved").read_bytes()


@each_head
def test_texts_are_learned_saved_and_added_to(head, text_encoder, tmp_path):
    model = Model(head, text_encoder)
    lesson = model.learn(*zip(*tiny.texts("refunds", "greetings"), strict=True))
    assert (lesson.rows, lesson.new_labels) == (24, ["greetings", "refunds"])
    model.save(str(tmp_path / "m"))
    model = Model.load(str(tmp_path / "m"))
    model.learn(*zip(*tiny.texts("cards"), strict=True))
    answers = model.predict(["money back refund", "hello hi hey", "lost card pin"], top=5)
    assert answers.labels == ["refunds", "greetings", "cards"]
    assert model.predict(list(np.array(["hello hi hey"]))).labels == ["greetings"]
    assert answers.ids == ["1", "2", "3"]
    others = [sum(share for _, share in row) for row in answers.runners_up]
    assert_allclose(answers.confidence + others, 1, rtol=1e-5)


@each_head
@pytest.mark.parametrize("size", [1, 7])
def test_pieces_with_saves_between_give_the_same_file(head, size, tmp_path):
    X, y = tiny.blobs("bca", n_rows=7)
    whole, pieces = Model(head), Model(head)
    whole.learn(X, y)
    for start in range(0, len(y), size):
        pieces.learn(X[start : start + size], y[start : start + size])
        pieces.save(tmp_path / "m")
        pieces = Model.load(tmp_path / "m")
    assert (tmp_path / "m").read_bytes() == file_of(whole, tmp_path)


def test_mini_batches_run_across_files(tmp_path):
    whole, files = Model("memory", batch_size=7), Model("memory", batch_size=7)
    whole.learn(*tiny.blobs("ab"))
    files.learn([tiny.write_npz(tmp_path / f"{label}.npz", label) for label in "ab"])
    assert file_of(files, tmp_path) == file_of(whole, tmp_path)


@each_head
@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (np.ones((2, 5)), "ab", "4 features, but these have 5"),
        ([[1, 2, 3, 4], [1, np.nan, 3, 4]], "ab", "row 2: feature 2 is NaN"),
        ([[1, 2, 3, np.inf]], "a", "feature 4 is infinity"),
        ([[1, 2, 3, 1e200]], "a", r"feature 4 is 1e\+200"),
        ([[1, 2, 3, 4], [1, 2]], "ab", "differ in length"),
        ([1, 2, 3, 4], "a", "single vector in a list"),
        (np.ones((2, 4)), "a", "more rows than the 1 label\\."),
        (np.ones((2, 4)), "abc", "2 rows but 3 labels"),
        (np.ones((2, 4)), ["a", None], "row 2: its label is blank"),
        (np.ones((2, 4)), None, "no labels"),
        (["a text"], "a", "reads vectors"),
        ("a text", "a", "in a list"),
    ],
)
def test_a_bad_lesson_is_named_and_changes_nothing(head, data, labels, message, tmp_path):
    model = Model(head)
    model.learn(*tiny.blobs("ab"), align=False)
    before = file_of(model, tmp_path)
    with pytest.raises(MemheadError, match=message):
        model.learn(data, labels and list(labels))
    assert file_of(model, tmp_path) == before


def test_a_failed_first_lesson_fixes_nothing():
    model = Model()
    with pytest.raises(MemheadError):
        model.learn([[np.nan, 1]], ["a"])
    model.learn([{"size": 1}], ["a"])
    assert model.info()["columns"] == {"size": "number"}


def test_an_empty_model_saves_and_says_that_it_cannot_answer(tmp_path):
    Model().save(tmp_path / "m")
    model = Model.load(tmp_path / "m")
    assert model.info()["labels"] == {}
    with pytest.raises(MemheadError, match="Teach it"):
        model.predict(["hello"])


def test_no_rows_give_no_answers():
    model = Model()
    model.learn(*tiny.blobs("ab"))
    assert model.predict([]).labels == model.predict(np.empty((0, 4))).labels == []
    assert model.learn([], []).rows == 0


def test_labels_of_any_type_become_strings():
    model = Model()
    model.learn(np.eye(4), [7, 7.0, np.int64(8), " a "])
    assert model.info()["labels"] == {"7": 2, "8": 1, "a": 1}


def test_a_column_of_labels_is_flattened_and_lookalikes_are_pointed_out(caplog):
    model = Model()
    model.learn(np.eye(2), np.array([[1], [2]]))
    assert model.labels == ["1", "2"]
    assert model.evaluate(np.eye(2), ["1.0", "2.0"])["accuracy"] == 1
    model.learn(np.eye(2), ["a b", "c"])
    model.evaluate(np.eye(2), ["A b", "C"])
    assert "lacks 2 of these labels" in caplog.text
    model.learn(np.eye(2), ["A b", "C"])
    assert "differ only" in caplog.text


def test_a_model_with_one_label_is_saved_aligned(tmp_path):
    model = Model()
    model.learn(*tiny.blobs("a"))
    model.save(tmp_path / "m")
    assert Model.load(tmp_path / "m").info()["aligned"]


def test_evaluation_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice(list("abc"), 400)
    X = rng.normal(size=(400, 2)) + (y == "a")[:, None]
    model = Model()
    model.learn(X[:200], y[:200])
    truths = np.where(np.arange(200) < 5, "unseen", y[200:])
    report, answers = model.evaluate(X[200:], truths), model.predict(X[200:])
    right = truths == answers.labels
    assert report["accuracy"] == pytest.approx(right.mean())
    assert report["macro_f1"] == pytest.approx(f1_score(truths, answers.labels, average="macro"))
    precision = precision_score(truths, answers.labels, labels=["b"], average="macro")
    assert report["labels"]["b"]["precision"] == pytest.approx(precision)
    assert report["unknown_rate"] == answers.unknown.mean()
    bins = np.digitize(answers.confidence, np.linspace(0, 1, 16)[1:-1])
    gaps = [abs(np.sum((right - answers.confidence)[bins == b])) for b in range(15)]
    assert report["ece"] == pytest.approx(sum(gaps) / 200)
    worst = report["confusions"][0]
    is_pair = (truths == worst["label"]) & (np.array(answers.labels) == worst["predicted"])
    assert worst["rows"] == is_pair.sum()


def test_a_model_aligns_after_a_change_unless_told_not_to(tmp_path):
    model = Model()
    model.learn(*tiny.blobs("ab"))
    assert model.info()["aligned"]
    model.learn(*tiny.blobs("c"), align=False)
    model.save(tmp_path / "m")
    model = Model.load(tmp_path / "m")
    assert not model.info()["aligned"]
    model.align()
    assert model.info()["aligned"]


def test_a_function_is_an_encoder(tmp_path):
    def lengths(texts):
        return [[len(text), text.count("a")] for text in texts]

    model = Model(encoder=lengths)
    model.learn(["a", "aa", "bbbbbbbb", "bbbbbbbbb"], ["short", "short", "long", "long"])
    model.save(tmp_path / "m")
    assert Model.load(tmp_path / "m", lengths).predict(["ccccccc"]).labels == ["long"]
    with pytest.raises(MemheadError, match=r"Model\.load\(path, encoder="):
        Model.load(tmp_path / "m").predict(["a"])
    with pytest.raises(MemheadError, match="gives other vectors"):
        Model.load(tmp_path / "m", lambda texts: [[1, len(text)] for text in texts])


def test_a_function_may_take_any_objects():
    model = Model(encoder=lambda points: [[point.real, point.imag] for point in points])
    model.learn([1 + 0j, 2 + 0j, 9j, 8j], ["real", "real", "imaginary", "imaginary"])
    assert model.predict([0.5 + 7j]).labels == ["imaginary"]
    with pytest.raises(MemheadError, match="one vector for each"):
        Model(encoder=len).learn(["a", "b"], ["x", "y"])


@each_head
def test_predicting_imports_no_compiler_and_no_scikit_learn(head, tmp_path):
    model = Model(head)
    model.learn(*tiny.blobs("ab"))
    model.save(tmp_path / "m")
    script = (
        "import sys, memhead; memhead.Model.load(sys.argv[1]).predict([[1, 2, 3, 4]]);"
        "print(sorted({'numba', 'sklearn', 'torch', 'onnxruntime'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"]).strip() == b"[]"


@pytest.mark.parametrize(
    ("name", "confidence"), [("format-1-growing", None), ("format-1-memory", 0.79236)]
)
def test_a_stored_model_still_opens_answers_and_learns(name, confidence):
    """`confidence` is what the release that wrote the file answered, if its read-out is today's."""
    model = Model.load(Path(__file__).parents[1] / "fixtures" / f"{name}.memhead")
    assert model.info()["labels"] == {"apple": 12, "melon": 12}
    rows = [{"weight": 0.2, "colour": "red"}, {"weight": 2.1, "colour": "green"}]
    assert model.predict(rows).labels == ["apple", "melon"]
    between = model.predict([{"weight": 0.9, "colour": None}])
    assert (
        between.confidence[0] == pytest.approx(confidence, abs=1e-4)
        if confidence
        else between.confidence[0] < 0.8
    )
    model.learn([{"weight": 0.1, "colour": "red"}], ["fruit"])
    assert model.info()["labels"] == {"apple": 13, "melon": 12}
