import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from memhead import MemheadError, Model
from memhead.model.parts.precision import Outcomes, rows_needed, set_target
from tests import tiny
from tests.decisions.making import marked, overlapping, taught


def target_of(is_right, confidence=None, precision=0.97):
    confidence = np.linspace(1, 0.5, len(is_right)) if confidence is None else confidence
    every = np.ones(len(is_right), bool)
    return set_target(precision, Outcomes(confidence, ~every, np.array(is_right), every), False)


def test_the_promise_fails_no_more_often_than_stated():
    """Confidences are even from 0.8 to 1 and true, so the precision from t on is (1 + t) / 2."""
    rng, limits = np.random.default_rng(0), []
    for _ in range(300):
        confidence = rng.uniform(0.8, 1, 3000)
        limits.append(target_of(rng.random(3000) < confidence, confidence, 0.95).limit)
    assert np.count_nonzero(np.array(limits) <= 1) > 280
    assert np.mean(np.array(limits) < 0.9) <= 0.05
    assert np.median(limits) < 0.94  # At 0.93, 1,050 rows are 2.3 standard errors above the target.


def test_the_limit_is_where_the_exact_test_last_passes():
    target = target_of([True] * 170 + [False] * 20)
    covered = round(target.coverage * 190)
    assert covered == 171
    assert binomtest(1, covered, 0.03, alternative="less").pvalue <= 0.05
    assert binomtest(2, covered + 1, 0.03, alternative="less").pvalue > 0.05


def test_equal_confidences_stay_together():
    confidence = np.repeat([0.99, 0.9], [120, 60])
    assert target_of([True] * 150 + [False] * 30, confidence).coverage == 120 / 180


def test_too_few_rows_are_told_how_many_it_takes():
    assert (rows_needed(0.97), target_of([True] * 99).coverage) == (99, 1)
    assert re.match(r"98 tested rows are too few.* at least 99", target_of([True] * 98).reason)

    def one_in_fifty(times):
        return target_of(([True] * 49 + [False]) * times, np.linspace(0.981, 0.979, 50 * times))

    refused = one_in_fifty(6)
    needed = int(refused.reason.split("needs about ")[1].split()[0].replace(",", ""))
    assert (refused.coverage, refused.limit > 1) == (0, True)
    assert one_in_fifty(needed // 50 + 1).coverage > 0.4
    assert "not right often enough" in target_of([True, False] * 200).reason


@pytest.fixture(scope="module")
def learned():
    model = taught(overlapping(300, 0), record="vectors")
    model.align()
    return model


@pytest.fixture
def model(learned):
    return learned.__copy__()


def test_answers_given_alone_are_that_often_right(model):
    X, y = overlapping(3000, 2)
    assert model.predict(X).review is None
    target = model.calibrate(*overlapping(1500, 1), precision=0.96)
    answers, report = model.predict(X), model.evaluate(X, y)
    assert (answers.review == (answers.unknown | (answers.confidence < target["limit"]))).all()
    right = np.array(answers.labels) == y
    assert right.mean() < 0.94 < 0.96 <= right[~answers.review].mean() == report["precision"]
    assert (
        report["coverage"]
        == np.mean(~answers.review)
        == pytest.approx(target["coverage"], abs=0.04)
    )
    assert report["coverage"] > 0.6
    for point in report["coverage_curve"][::10]:
        alone = ~answers.unknown & (answers.confidence >= point["limit"])
        assert (point["coverage"], point["precision"]) == (alone.mean(), right[alone].mean())


def test_rows_that_it_learned_or_cannot_label_flatter_nothing(model):
    with pytest.raises(MemheadError, match="learned every one"):
        model.calibrate(*overlapping(300, 0), precision=0.9)
    X, y = overlapping(900, 1)
    with pytest.raises(MemheadError, match="not right often enough"):
        model.calibrate(X, ["new" if at % 5 == 0 else it for at, it in enumerate(y)], precision=0.9)
    assert (model.info()["target"], model.info()["calibration"]) == (None, "none")


@pytest.mark.parametrize("is_from_record", [False, True])
def test_repeats_of_taught_rows_are_tested_too(is_from_record):
    """A third of the rows come again and again, with labels that are a toss-up."""

    def rows(seed):
        X, y = tiny.blobs("ab", 300, seed=seed)
        rng = np.random.default_rng(seed)
        repeats = tiny.blobs("c", 300)[0][rng.integers(300, size=300)]
        return np.vstack([X, repeats]), y + rng.choice(["c", "d"], 300).tolist()

    model = taught(rows(0), record="vectors")
    with contextlib.suppress(MemheadError):
        model.calibrate(*(() if is_from_record else rows(1)), precision=0.95)
    assert np.mean([model.evaluate(*rows(it)).get("precision", 1) for it in range(2, 9)]) >= 0.95
    assert model.calibrate(*(() if is_from_record else rows(1)), precision=0.7)["coverage"] > 0.8


def test_the_record_sets_it_and_each_lesson_sets_it_again(model, tmp_path):
    def stored():
        model.save(tmp_path / "m")
        return Model.load(tmp_path / "m").info()["target"]

    target = model.calibrate(precision=0.85)
    assert target.items() >= {"precision": 0.85, "rows": 300, "stale": False}.items()
    model.rename("a", "z")
    model.align()
    assert stored() == target
    model.learn(*overlapping(30, 3))
    assert stored()["rows"] == model.calibrate()["rows"] == 330
    assert model.compact().info()["target"] is None
    assert model.calibrate(precision=0) is None


@pytest.mark.parametrize("precision", [1, 97, -0.5, float("nan"), "0.9"])
def test_a_precision_is_a_share(model, precision):
    with pytest.raises(MemheadError, match="such as 0\\.97"):
        model.calibrate(precision=precision)


def test_with_several_labels_the_whole_set_must_be_right():
    model = taught(marked(200, noise=0.7), multi_label=True)
    model.calibrate(*marked(800, 1, noise=0.7), precision=0.9)
    report = model.evaluate(*marked(800, 2, noise=0.7))
    assert report["accuracy"] < 0.9 <= report["precision"]


def test_the_commands(memhead):
    for seed, name in enumerate(("train", "held", "test")):
        X, y = overlapping(600, seed, width=3)
        rows = [(f"{name}{at}", *X[at], y[at], "=1+1") for at in range(600)]
        tiny.write_csv(f"{name}.csv", rows, ("id", "x", "y", "review", "label", "note"))
    memhead("learn", "m", "train.csv", "--ignore", "note", "--no-align")
    assert memhead("predict", "m", "test.csv").out.startswith("id,label,confidence,unknown\n")
    assert (
        "at least 2,995" in memhead("calibrate", "m", "held.csv", "--precision", 0.999, code=2).err
    )
    assert "would need no review" in memhead("calibrate", "m", "held.csv", "--precision", 0.95).out
    answers = memhead("predict", "m", "test.csv").rows
    assert list(answers[0]) == ["id", "label", "confidence", "unknown", "review"]
    assert "answer_review" in memhead("predict", "m", "test.csv", "--echo").rows[0]

    asked = ("eval", "m", "test.csv", "--json", "--spreadsheet", "--errors")
    report = json.loads(memhead(*asked, "e.csv", "--plot", "p.svg").out)
    assert report["coverage"] == np.mean([row["review"] == "false" for row in answers])
    assert "at its threshold" in Path("p.svg").read_text()
    header, *errors = (line.split(",") for line in Path("e.csv").read_text().splitlines())
    assert header == [
        "\ufeffid",
        "label",
        "predicted",
        "confidence",
        "unknown",
        "x",
        "y",
        "review",
        "note",
    ]
    wrong = [it for it, truth in zip(answers, y, strict=True) if it["label"] != truth]
    wrong.sort(key=lambda row: -float(row["confidence"]))
    assert [(it[0], it[2], it[-1]) for it in errors] == [
        (it["id"], it["label"], "'=1+1") for it in wrong
    ]
    assert "would be lost" in memhead(*asked, "test.csv", code=2).err

    accuracy = json.loads(memhead("eval", "m", "--json", "--errors", "e.csv").out)["accuracy"]
    assert len(Path("e.csv").read_text().splitlines()) - 1 == round(600 * (1 - accuracy))
    assert "The precision target is 95%" in memhead("learn", "m", "test.csv", "--no-align").out
