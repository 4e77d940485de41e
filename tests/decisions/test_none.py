import numpy as np
import pytest

from memhead import MemheadError, Model
from tests import tiny
from tests.decisions.making import taught
from tests.record.test_exactness import contents


def rows(labels, seed=0, width=4, n_rows=30):
    """Spam lies beside a, and so near that it passes for it."""
    parts = (tiny.blobs([it.replace("spam", "a")], n_rows, width, seed + len(it)) for it in labels)
    X, y = np.vstack([part for part, _ in parts]), np.repeat(labels, n_rows)
    X[y == "spam", :2] += 0.75 if width < 100 else 1.8
    return X, y.tolist()


@pytest.mark.parametrize("width", [4, 140])
@pytest.mark.parametrize("align", [False, True])
def test_rows_like_them_are_unknown_and_the_name_is_no_answer(width, align):
    lessons = rows(["a", "b"], 0, width), rows(["spam"], 1, width)
    plain = taught(lessons[0], align=align)
    model = taught(*lessons, none_label="spam", align=align)
    (known, _), (spam, _) = rows(["a", "b"], 2, width), rows(["spam"], 3, width)
    assert plain.predict(spam).unknown.mean() + 0.2 < model.predict(spam).unknown.mean() > 0.85
    assert model.predict(known).unknown.mean() < 0.15
    answers = model.predict(np.vstack([lessons[1][0], spam]), top=5)
    assert answers.unknown[:30].all()
    assert answers.confidence[:30].max() < 0.1
    assert {*answers.labels, *(it for own in answers.runners_up for it, _ in own)} == {"a", "b"}
    assert (model.labels, model.info()["none_rows"], model.info()["rows"]) == (["a", "b"], 30, 90)


def test_eval_counts_such_a_row_right_if_it_is_unknown():
    model = taught(rows(["a", "b", "spam"]), none_label="spam", record="vectors")
    X, y = rows(["a", "b", "spam"], 5)
    y[:10] = ["spam"] * 10
    answers, report = model.predict(X), model.evaluate(X, y, errors=True)
    is_none = np.array(y) == "spam"
    right = np.where(
        is_none, answers.unknown, (np.array(answers.labels) == y) & (answers.confidence > 0.5)
    )
    assert report["accuracy"] == right.mean() < 0.95
    assert (report["none_rows"], report["none_recall"]) == (40, answers.unknown[is_none].mean())
    assert (list(report["labels"]), len(report["errors"])) == (["a", "b"], np.sum(~right))
    assert model.evaluate()["none_recall"] > 0.85


def test_the_name_follows_every_change(tmp_path):
    with Model.edit(tmp_path / "m") as model:
        model.learn(*rows(["a", "b", "spam"]), none_label="spam")
        model.rename("spam", "junk")
    with Model.edit(tmp_path / "m") as model:
        model.learn(*rows(["spam"], 1))
        first = model.examples(label="b")[0]["id"]
        model.relabel({first: "junk"})
    assert model.audit()["rows"][0].items() >= {"id": first, "suggested": "b"}.items()
    for made in (model, model.rebuild(), model.compact(), Model.load(tmp_path / "m")):
        assert (made.info()["none_label"], made.info()["none_rows"]) == ("junk", 61)
    (merged := taught(rows(["c"]))).merge(model)
    assert merged.labels == ["a", "b", "c"]
    assert merged.predict(rows(["spam"])[0]).unknown.mean() > 0.9  # It overlaps a.


def test_a_row_that_none_takes_from_its_label_is_wrong():
    (X, y), (more, _) = rows(["a", "b"]), rows(["b"], 1)
    model = taught((X[:33], y[:33]), (more, ["spam"] * 30), none_label="spam")
    assert model.evaluate(*rows(["a", "b"], 2))["labels"]["b"]["recall"] < 0.5


@pytest.mark.parametrize("width", [4, 140])
def test_one_label_beside_none_still_has_a_limit(width):
    model = taught(rows(["a", "b"], 0, width), none_label="b")
    assert model.predict(tiny.blobs("xyz", 5, width)[0]).unknown.all()
    assert model.predict(rows(["a"], 1, width)[0]).unknown.mean() < 0.2


def test_a_label_that_was_learned_can_become_none(memhead):
    tiny.write_npz("t.npz", "abc")
    memhead("learn", "m", "t.npz")
    memhead("learn", "m", "t.npz", "--none-label", "c")
    assert (Model.load("m").labels, Model.load("m").info()["rows"]) == (["a", "b"], 60)
    assert "no longer means that a row has no label" in memhead("forget", "m", "c", "--yes").err


def test_forgetting_them_is_exact():
    model = taught(rows(["a", "b", "spam"]), none_label="spam")
    model.forget("spam")
    assert contents(model) == contents(plain := taught(rows(["a", "b"])))
    assert model.info() == plain.info()


def test_refusals(caplog):
    model = taught(rows(["spam"]), none_label="spam")
    with pytest.raises(MemheadError, match="None of the model's rows has a label"):
        model.predict(np.zeros((1, 4)))
    with pytest.raises(MemheadError, match="are called 'spam'"):
        model.learn(*rows(["a"]), none_label="other")
    with pytest.raises(MemheadError, match="in another it is the name for rows with no label"):
        model.merge(taught(rows(["a", "spam"])))
    with pytest.raises(MemheadError, match="memory head cannot"):
        Model("memory").learn(*rows(["a"]), none_label="spam")
    taught(rows(["a", "spam"]), none_label="Spam")
    assert "Did you mean 'spam'?" in caplog.text
