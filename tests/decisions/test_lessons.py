"""Each lesson is answered before it is learned, and the target follows."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from memhead import MemheadError, Model
from memhead.model import transaction
from memhead.model.model import state_of
from memhead.model.parts import scores
from tests import tiny
from tests.decisions.making import NAMES, marked, overlapping, taught


def spoiled(n_rows, seed, share):
    X, y = overlapping(n_rows, seed)
    shift = {"a": "b", "b": "c", "c": "a"}
    return X, [shift[it] if at < share * n_rows else it for at, it in enumerate(y)]


@pytest.fixture(scope="module")
def promised():
    model = taught(overlapping(300, 0), overlapping(600, 1), record="vectors")
    model.calibrate(precision=0.92)
    return model


@pytest.fixture
def model(promised):
    return promised.__copy__()


def test_a_lesson_is_scored_as_it_would_have_been_answered(model):
    X, y = overlapping(400, 2)
    expected, tested = model.evaluate(X, y), model.learn(X, y).tested
    assert tested == {
        "tested": 400,
        "accuracy": pytest.approx(expected["accuracy"]),
        "unknown": pytest.approx(expected["unknown_rate"]),
        "alone": pytest.approx(expected["coverage"]),
        "precision": pytest.approx(expected["precision"]),
        "has_fallen": False,
    }
    first, second, third = (report := model.report())["lessons"]
    assert (first["tested"], first["accuracy"], second["alone"]) == (0, None, None)
    assert third.items() >= tested.items()
    assert report["since_target"]["precision"] == tested["precision"]


def test_the_limit_is_that_of_the_confidences_that_the_rows_now_get(model):
    X, y = overlapping(700, 2)
    target = model.calibrate(X, y, precision=0.95)
    assert np.mean(~model.predict(X).review) == pytest.approx(target["coverage"], abs=0.002)


def test_unfair_lessons_are_no_test_and_a_new_label_among_others_is_wrong(model):
    before, (X, y) = model.info()["target"], overlapping(200, 2)
    assert model.learn(X[:50], y[:50], correct=True).tested is None
    assert model.learn(X[50:100], ["new"] * 50).tested is None
    assert model.info()["target"] == before
    tested = model.learn(X[100:], [*y[100:150], *["newer"] * 50]).tested
    assert tested["accuracy"] <= 0.5
    assert not tested["has_fallen"]
    assert model.info()["target"]["limit"] > before["limit"]


def test_after_a_fall_no_row_goes_alone_until_the_model_has_caught_up(model, caplog):
    assert model.learn(*spoiled(300, 2, 0.3)).tested["has_fallen"]
    assert "clear fall" in caplog.text
    target = model.info()["target"]
    assert "since the model's accuracy clearly fell" in target["reason"]
    assert model.predict(overlapping(50, 3)[0]).review.all()
    for seed in (4, 5, 6):
        model.learn(*overlapping(700, seed))
    report = model.evaluate(*overlapping(3000, 7))
    assert report["precision"] >= 0.92
    assert report["coverage"] > 0.5


def test_calibrating_from_the_record_does_not_hide_a_fall(model):
    model.learn(*spoiled(300, 2, 0.3))
    with pytest.raises(
        MemheadError,
        match=r"since the model's accuracy clearly fell.* A `precision` of 0\.\d+ would",
    ):
        model.calibrate(precision=0.92)


def test_a_refusal_names_the_highest_precision_that_passes(model):
    with pytest.raises(MemheadError, match="would pass") as refusal:
        model.calibrate(precision=0.999)
    named = float(str(refusal.value).split("`precision` of ")[1].split()[0])
    assert model.calibrate(precision=named)["coverage"] > 0
    with pytest.raises(MemheadError, match="would pass"):
        model.calibrate(precision=round(named + 0.01, 2) - 1e-9 * (named == 0.99))


def test_wrong_labels_are_warned_of_and_clean_ones_are_not():
    model = taught(overlapping(400, 0), overlapping(400, 1), record="vectors")
    model.align()

    def n_warnings(share):
        lessons = (model.learn(*spoiled(300, it, share), dry_run=True) for it in range(2, 22))
        return sum(it.tested["has_fallen"] for it in lessons)

    assert n_warnings(0) <= 1
    assert n_warnings(0.2) >= 19


@pytest.mark.parametrize("cure", ["undo", "undo an earlier lesson", "erase", "relabel"])
def test_mending_a_bad_lesson_mends_its_scores(cure, tmp_path):
    path = tmp_path / "m"
    for seed in (0, 1):
        with Model.edit(path) as model:
            model.learn(*overlapping(500, seed))
    with Model.edit(path) as model:
        before = model.calibrate(precision=0.92)
    with Model.edit(path) as model:
        model.learn(*spoiled(300, 2, 0.3))
    assert Model.load(path).info()["target"]["coverage"] == 0
    ids = [it["id"] for it in Model.load(path).examples(change=4)]
    if cure == "undo an earlier lesson":
        with Model.edit(path) as model:
            model.rename("a", "z")
    if cure.startswith("undo"):
        Model.undo(path, 4)
    else:
        with Model.edit(path) as model:
            fixes = dict(zip(ids, overlapping(300, 2)[1], strict=True))
            model.erase(ids) if cure == "erase" else model.relabel(fixes)
    report = Model.load(path).report()
    assert not any(it["has_fallen"] for it in report["lessons"])
    if cure == "relabel":
        assert report["lessons"][-1]["accuracy"] > 0.85
        assert report["target"]["coverage"] > 0.6
    else:
        assert (len(report["lessons"]), report["target"]) == (2, before)


def test_a_correction_shows_that_an_answer_was_wrong():
    X, _ = overlapping(100, 2)
    model = taught(overlapping(300, 0), record="vectors")
    model.calibrate(*overlapping(600, 1), precision=0.9)
    given = model.predict(X).labels
    assert model.learn(X, given).tested["accuracy"] == 1
    n_right = state_of(model).evidence.flag("is_right").sum()
    model.learn(X[:10], ["b" if it == "a" else "a" for it in given[:10]], correct=True)
    assert model.report()["lessons"][1]["accuracy"] == 0.9
    assert state_of(model).evidence.flag("is_right").sum() == n_right - 10


def test_it_renews_itself_with_no_record_and_through_a_file_and_a_pickle(tmp_path):
    model, held = taught(overlapping(300, 0)), overlapping(500, 1)
    model.calibrate(*held, precision=0.92)
    model.save(tmp_path / "m")
    copies = [model, Model.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))]
    for own in copies:
        own.learn(*held)
        assert own.info()["target"]["rows"] == 500  # They count once.
        own.learn(*overlapping(200, 2))
    assert all(it.info()["target"] == model.info()["target"] for it in copies)
    assert (model.info()["target"]["rows"], model.info()["calibration"]) == (700, "fresh")


def test_a_merged_model_does_not_go_by_the_scores_of_its_parts(model):
    X, y = overlapping(900, 2)
    model.merge(taught((X, [it.upper() for it in y]), record="vectors"))
    assert model.predict(X[:100] + 0.01).review.all()
    assert not any(it["tested"] for it in model.report()["lessons"][2:])


def test_a_long_lesson_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(scores, "ALL_SCORED", 200)
    monkeypatch.setattr("memhead.model.parts.vectorizer._VECTOR_BATCH_ROWS", 250)
    model = taught(overlapping(300, 0), record="vectors")
    tested = model.learn(*spoiled(2000, 1, 0.5)).tested
    assert tested["tested"] == pytest.approx(200, abs=3)
    assert tested["accuracy"] == pytest.approx(0.47, abs=0.06)
    assert model.report()["lessons"][1].items() >= tested.items()


def test_a_run_of_small_lessons_that_nobody_keeps_waits_for_no_fit(monkeypatch):
    model = taught(overlapping(300, 0))
    monkeypatch.setattr("memhead.heads.growing.readout.align.align", None)
    assert [model.learn(*overlapping(5, it)).tested for it in (1, 2)] == [None, None]


def test_several_labels_a_row():
    model = taught(marked(200, noise=0.5), multi_label=True, record="vectors")
    model.calibrate(*marked(500, 1, noise=0.5), precision=0.85)
    X, y = marked(300, 2, noise=0.5)
    expected = model.evaluate(X, y)
    assert model.learn(X, y).tested["precision"] == pytest.approx(expected["precision"])
    assert model.info()["target"]["rows"] == 800
    model.relabel({it["id"]: ";".join(NAMES) for it in model.examples()[200:]})
    assert model.report()["lessons"][1]["accuracy"] < 0.05
    assert model.info()["target"]["coverage"] == 0


def test_the_commands(memhead):
    lessons = [overlapping(400, 0), overlapping(600, 1), overlapping(2000, 2), overlapping(400, 3)]
    lessons[3] = lessons[3][0], ["b" if it == "a" else it for it in lessons[3][1]]
    for at, (X, y) in enumerate(lessons):
        rows = [(*row, label) for row, label in zip(X.tolist(), y, strict=True)]
        tiny.write_csv(f"${at}$.csv", rows, (*"wxyz", "label"))
    assert "Before this lesson" not in memhead("learn", "m", "$0$.csv").out
    assert "A first lesson is not tested" in memhead("report", "m", "--plot", "p.svg").out
    assert "Before this lesson, the model answered 9" in memhead("learn", "m", "$1$.csv").out
    memhead("calibrate", "m", "--precision", 0.92)
    memhead("eval", "m", "$2$.csv", "--require", 0.85)
    assert (
        "under the 99.00% required"
        in memhead("eval", "m", "$2$.csv", "--require", 0.99, code=1).err
    )
    assert "such as 0.9" in memhead("eval", "m", "$2$.csv", "--require", 90, code=2).err
    assert "would have needed no review" in memhead("learn", "m", "$2$.csv").out
    assert "under the target of 92%" in memhead("eval", "m", "$3$.csv", code=1).err
    told = memhead("learn", "m", "$3$.csv").err
    assert "clear fall" in told
    for said in (told, *(memhead(*it).err for it in (("predict", "m", "$0$.csv"), ("info", "m")))):
        assert "All rows go to review" in said
    report = json.loads(memhead("report", "m", "--json", "--plot", "p.svg").out)
    assert [it["change"] for it in report["lessons"]] == [1, 2, 4, 5]
    assert [[own["label"] for own in it["worse"]] for it in report["lessons"]] == [
        [],
        [],
        [],
        ["b"],
    ]
    assert "$3$.csv" in Path("p.svg").read_text()
    assert "label that got worse" in memhead("report", "m").out


@pytest.mark.parametrize("has_ids", [False, True])
def test_mistakes_that_were_corrected_first_count_in_their_lesson(has_ids, tmp_path):
    def table(seed):
        X, y = overlapping(300, seed)
        ids = {"id": [f"{seed}-{it}" for it in range(300)]} if has_ids else {}
        return pd.DataFrame(X, columns=[*"wxyz"]).assign(label=y, **ids)

    path, month = tmp_path / "m", table(2)
    with Model.edit(path) as model:
        model.learn(table(0), id="id" if has_ids else None)
        model.calibrate(table(1), precision=0.85)
    is_wrong = np.array(model.predict(month).labels) != month["label"]
    with Model.edit(path) as model:
        assert model.learn(month[is_wrong], correct=True).tested is None
    for _ in range(2):
        with Model.edit(path) as model:
            tested = model.learn(month).tested
        assert (tested["tested"], model.info()["target"]["rows"]) == (300, 600)
        assert tested["accuracy"] == pytest.approx(1 - is_wrong.mean())
        assert tested["accuracy"] < 0.95
        assert model.report()["lessons"][-1].items() >= tested.items()
        Model.undo(path)
    with Model.edit(path) as model:
        model.learn(month)
        later = model.learn(pd.concat([month[is_wrong], table(3)]) if has_ids else table(3))
    assert later.tested["tested"] == 300


def test_a_fall_is_remembered_through_small_lessons(model):
    test = spoiled(1500, 9, 0.25)
    for seed in range(2, 8):
        model.learn(*spoiled(60, seed, 0.25))
        assert (model.evaluate(*test)["precision"] or 1) >= 0.9 or seed == 2


def test_a_lesson_of_one_easy_label_lowers_no_limit(model):
    before, (X, _) = model.info()["target"], overlapping(3000, 2)
    easy = X[np.array(model.predict(X).labels) == "a"][:600]
    assert model.learn(easy, ["a"] * 600).tested["accuracy"] == 1
    assert model.info()["target"] == before


def test_other_priors_set_the_target_anew(model, tmp_path):
    model.priors = {"a": 50, "b": 1, "c": 1}
    model.save(tmp_path / "m")
    assert not transaction.load(tmp_path / "m").target.is_due
    assert (Model.load(tmp_path / "m").evaluate(*overlapping(3000, 2))["precision"] or 1) >= 0.92


def test_an_erased_row_that_was_calibrated_on_leaves_no_score(model):
    X, y = overlapping(600, 2)
    model.calibrate(X, y)
    model.learn(X[:50], y[:50], correct=True)
    model.erase([it["id"] for it in model.examples()[-50:]])
    assert model.info()["target"]["rows"] == 550


def test_a_right_answer_stays_right_under_a_new_name(model):
    X, y = overlapping(600, 1)
    before = model.report()["lessons"][1]["accuracy"]
    model.rename("a", "z")
    model.learn(X[np.array(y) == "a"], ["z"] * y.count("a"), correct=True)
    assert model.report()["lessons"][1]["accuracy"] == before


def test_the_share_that_is_not_unknown_is_kept_as_rows_change(tmp_path):
    def wider(seed):
        X, y = overlapping(2000, seed)
        return X * [1, 1, 1, 2], y

    model = taught(overlapping(200, 0))
    model.calibrate(*overlapping(200, 1), keep=0.8)
    model.save(tmp_path / "m")
    model = Model.load(tmp_path / "m")
    for seed in (2, 3):
        model.learn(*wider(seed))
    assert model.evaluate(*wider(4))["unknown_rate"] == pytest.approx(0.2, abs=0.04)


def test_rows_that_are_taught_again_are_no_test(model):
    assert model.learn(*overlapping(600, 1), again=True).tested is None
