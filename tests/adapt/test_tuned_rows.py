"""Rows that the encoder was tuned on are keys, and never tests."""

import copy

import numpy as np
import pytest

from memhead import MemheadError, Model
from memhead.heads.growing import GrowingHead
from memhead.model.model import state_of
from tests.adapt.making import rows


def drawn(n_rows, seed, pull=0.0):
    """Tuning draws a label's rows together."""
    rng = np.random.default_rng(seed)
    labels, centres = rng.integers(4, size=n_rows), np.random.default_rng(0).normal(size=(4, 128))
    vectors = (0.1 + 0.4 * pull) * centres[labels] + (1 - pull / 2) * rng.normal(size=(n_rows, 128))
    return (vectors / 128**0.5).astype(np.float32), labels


@pytest.mark.parametrize("is_compact", [False, True])
def test_confidence_and_unknown_hold_on_new_rows(is_compact):
    (tuned, first), (held, second), (new, truth) = drawn(1200, 1, 0.5), drawn(500, 2), drawn(2000, 3)
    errors = {}
    for knows in (False, True):
        head = GrowingHead()
        head.learn(np.vstack([tuned, held]), [*first, *second])
        if knows:
            head.tuned_on = head.tuned_on.adding(tuned, head.layout)
            assert head._examples().can_test.sum() == len(held)
        head.align()
        answer = (head.compacted(5, 0.0)[0] if is_compact else head).predict(new)
        is_right = np.array(head.labels)[answer.probabilities.argmax(axis=1)] == truth
        gap = answer.probabilities.max(axis=1).mean() - is_right.mean()
        errors[knows] = gap, answer.unknown.mean()
    assert abs(errors[True][0]) < 0.05 < errors[False][0]
    assert errors[True][1] < 0.1 < errors[False][1]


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
    assert model.calibrate(precision=0.6)["rows"] == model.info()["adapted"]["held_out"]
    assert model.audit()["audited"] == len(rows())


def test_with_no_other_rows_there_is_no_estimate(adapted):
    model, head = copy.copy(adapted), state_of(adapted).head
    is_tuned_on = head.tuned_on.among(model.embed(rows()), head.layout)
    model.erase([row["id"] for row, it in zip(rows(), is_tuned_on, strict=True) if not it])
    assert len(model.predict(rows(9, seed=1)).labels) == 9
    with pytest.raises(MemheadError, match="tuned on every recorded row"):
        model.evaluate()
