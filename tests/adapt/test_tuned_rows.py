"""Rows that the encoder was tuned on are keys, and never tests."""

import copy

import numpy as np
import pandas as pd
import pytest

from memhead import MemheadError, Model
from memhead.heads.growing import GrowingHead
from memhead.heads.growing.readout.forward import newest_rows
from memhead.model.inspect.folds import held_out
from memhead.model.model import state_of
from memhead.record.catalog import Catalog
from tests.adapt.making import learned, rows


def drawn(n_rows, seed, pull=0.0):
    """The labels are random. Only a tuning that has learned them by heart pulls rows to them."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=n_rows)
    vectors = rng.normal(size=(n_rows, 128)) + pull * np.eye(128)[labels]
    return (vectors / 128**0.5).astype(np.float32), labels


@pytest.mark.parametrize("is_compact", [False, True])
def test_confidence_is_not_fitted_to_them(is_compact):
    (tuned, first), (held, second), (new, _) = drawn(450, 1, 4.0), drawn(150, 2), drawn(300, 3)
    confidence = {}
    for knows in (False, True):
        head = GrowingHead()
        head.learn(np.vstack([tuned, held]), [*first, *second])
        if knows:
            head.tuned_on = head.tuned_on.adding(tuned, head.layout)
            assert head._examples().can_test.sum() == len(held)
        head = head.compacted(5, 0.0)[0] if is_compact else head
        head.align()
        assert head.is_useless == knows
        confidence[knows] = head.predict(new).probabilities.max(axis=1).mean()
    assert confidence[True] < 0.45 < confidence[False]


def n_tests(model):
    """The rows that the head may fit its decision to. `eval` must find the same."""
    examples = state_of(model).head._examples()
    count = examples.copies[examples.can_test].sum()
    assert model.evaluate()["rows"] == count
    return count


def test_they_stay_known_through_lessons_undo_and_mending(adapted, tmp_path):
    n_held, path = adapted.info()["adapted"]["held_out"], tmp_path / "m"
    copy.copy(adapted).save(path)
    with Model.edit(path) as model:
        model.learn([row | {"text": f"tax {row['text']}"} for row in rows(30, seed=4)])
    assert n_tests(Model.load(path)) == n_held + 30
    Model.undo(path)
    with Model.edit(path) as model:
        # A class's first row is the origin of its others, so this changes how all are stored.
        gone = rows()[:3]
        n_gone = (
            ~state_of(model).head.tuned_on.among(model.embed(gone), state_of(model).head.layout)
        ).sum()
        model.erase([row["id"] for row in gone])
        model.join("cards", "refunds", into="money")
        model.align()
    assert n_tests(Model.load(path)) == n_held - n_gone


def test_a_target_rests_on_the_others_and_an_audit_on_all(adapted):
    model = copy.copy(adapted)
    model.calibrate(precision=0.6)
    assert state_of(model).evidence.flag("is_new").sum() == model.info()["adapted"]["held_out"]
    assert model.audit()["audited"] == len(rows())


def test_with_no_other_rows_there_is_no_estimate(adapted):
    model, head = copy.copy(adapted), state_of(adapted).head
    is_tuned_on = head.tuned_on.among(model.embed(rows()), head.layout)
    model.erase([row["id"] for row, it in zip(rows(), is_tuned_on, strict=True) if not it])
    assert len(model.predict(rows(9, seed=1)).labels) == 9
    with pytest.raises(MemheadError, match="tuned on every recorded row"):
        model.evaluate()


@pytest.mark.usefixtures("any_gain")
def test_a_target_is_set_again_and_a_lesson_of_tuned_rows_is_no_evidence(bert):
    def easy(n_rows, seed):
        """The telling word is there twice."""
        return [it | {"text": f"{it['text'].split()[0]} {it['text']}"} for it in rows(n_rows, seed)]

    model, others = learned(bert, easy(300, 0)), easy(60, 1)
    model.calibrate(precision=0.6)
    new = model.adapt(easy(300, 0) + others)
    target = new.info()["target"]
    assert (target["precision"], target["reason"]) == (0.6, None)
    n_new = state_of(new).evidence.flag("is_new").sum()
    assert n_new == new.info()["adapted"]["held_out"]
    new.learn(others)
    assert state_of(new).evidence.flag("is_new").sum() == n_new


@pytest.mark.usefixtures("any_gain")
def test_going_forward_in_time_tests_only_the_others(bert):
    dated = [
        it | {"day": f"2026-{1 + at // 28:02}-{1 + at % 28:02}"} for at, it in enumerate(rows(150))
    ]
    new = learned(bert, dated, time="day").adapt()
    head = state_of(new).head
    is_held = ~head.tuned_on.among(new.embed(dated), head.layout)
    assert is_held.sum() == new.info()["adapted"]["held_out"] == 30
    assert new.evaluate()["rows"] == is_held[75:].sum()
    examples = head._examples()
    places, _ = newest_rows(examples, 100, True)
    assert len(places)
    assert examples.can_test[places].all()


@pytest.mark.parametrize("is_dated", [False, True])
def test_held_out_rows_are_the_newest_or_come_with_their_near_copies(is_dated):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(60, 5)).repeat(4, 0) + 0.01 * rng.normal(size=(240, 5))
    table = pd.DataFrame(cells, columns=[*"vwxyz"]).assign(label=(np.arange(60) % 2).repeat(4))
    model = Model()
    dates = {"day": pd.date_range("2024-01-01", periods=240)} if is_dated else {}
    model.learn(table.assign(**dates), record="vectors")
    catalog = Catalog((state := state_of(model)).record)
    held = np.sort(catalog.orders[held_out(state, catalog, catalog.live, 0.2)]).astype(int) - 1
    assert len(held) == 48
    assert (held.min() == 192) if is_dated else (np.bincount(held // 4) % 4 == 0).all()
