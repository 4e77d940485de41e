"""Bad input, empty heads, and what a saved state must hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead, GrowingSettings
from tests.heads.growing.making import SMALL, bits, blobs, guesses, reloaded, taught

VECTORS, LABELS = blobs(30, width=3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda head: head.learn(np.zeros((2, 4)), [0, 1]), "3 features, but these have 4"),
        (lambda head: head.learn([[0, 0, 0], [0, np.nan, 0]], [0, 1]), "Row 2 holds NaN"),
        (lambda head: head.learn(VECTORS, [0]), "30 rows but 1 label\\."),
        (lambda head: head.learn(VECTORS[:2], [0, "a"]), "of one kind"),
        (lambda head: head.learn(VECTORS[:2], [0, np.nan]), "missing"),
        (lambda head: head.learn(VECTORS, LABELS[:, None]), "shape"),
        (lambda head: head.forget([0, 9]), "no label 9"),
        (lambda head: head.forget("abc"), "list of labels"),
        (lambda head: head.merge(taught(*blobs(9, width=4))), "3 features and the other 4"),
        (lambda head: head.merge(taught(VECTORS, LABELS, SMALL)), "different settings"),
        (lambda head: head.merge(taught(VECTORS[:1], ["a"])), "of one kind"),
        (lambda head: head.calibrate(VECTORS + 1, LABELS + 1), "no label 3"),
        (lambda head: head.calibrate(VECTORS + 1, LABELS, keep=95), "keep must be"),
        (lambda head: head.calibrate(VECTORS, LABELS), "held out"),
        (lambda head: head.calibrate(VECTORS[:0], []), "no rows"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(action, message):
    head = taught(VECTORS, LABELS, align=True)
    before = bits(head)
    with pytest.raises(MemheadError, match=message):
        action(head)
    assert bits(head) == before


@pytest.mark.parametrize("fields", [{"max_units": 0}, {"max_units": 2.5}, {"growth": 0}])
def test_bad_settings(fields):
    with pytest.raises(MemheadError, match=next(iter(fields))):
        GrowingSettings(**fields)


def test_an_empty_head_does_all_but_answer():
    head = reloaded(GrowingHead())
    head.learn(np.empty((0, 5)), [])
    head.align()
    head.merge(GrowingHead())
    assert (head.labels, head.n_features, head.n_units) == ([], None, 0)
    with pytest.raises(MemheadError, match="learned nothing"):
        head.predict(VECTORS)
    head.merge(taught(VECTORS, LABELS))
    assert bits(head) == bits(taught(VECTORS, LABELS))


def test_no_rows_get_no_answers():
    answer = taught(VECTORS, LABELS, align=True).predict(VECTORS[:0])
    assert (answer.probabilities.shape, answer.unknown.shape) == ((0, 3), (0,))


def test_a_late_label_is_counted_and_found():
    head = taught([[0.0], [10.0]], ["b", "c"])
    head.learn([[20.0], [21.0]], np.array(["a", "a"]))
    assert head.label_rows == {"a": 2, "b": 1, "c": 1}
    assert guesses(head, [[0.5], [9.5], [20.5]]).tolist() == ["b", "c", "a"]


@pytest.mark.parametrize(
    "change",
    [
        lambda head: head.learn(VECTORS[:1], [0]),
        lambda head: head.forget([0]),
        lambda head: head.merge(taught(VECTORS[:1], [7])),
    ],
)
def test_any_change_drops_the_alignment(change):
    head = taught(VECTORS, LABELS, align=True)
    head.calibrate(VECTORS + 1, LABELS)
    assert head.aligned
    change(head)
    assert (head.aligned, head.calibration) == (False, "stale")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "vectors",
    [
        np.zeros((400, 3)),
        np.full((400, 3), 1e15),
        np.tile(np.eye(2), (200, 1)),
        blobs(400)[0] * 1e14 / 2,
        blobs(400)[0] * 1e-30,
        np.vstack([blobs(399)[0] * 1e-18, np.full((1, 6), 1e15)]),
    ],
)
@pytest.mark.parametrize("classes", [1, 2, 20, 400])
def test_degenerate_rows_give_finite_answers(vectors, classes):
    head = taught(vectors, np.arange(400) % classes, SMALL)
    for _ in ("plain", "aligned"):
        for dtype in (np.float32, np.float64):
            rows = np.vstack([vectors[-3:], vectors[:3]]) * 0.9 + 1
            probabilities = head.predict(rows.astype(dtype)).probabilities
            assert np.isfinite(probabilities).all()
            assert probabilities.min() > 0
        head.align()


@pytest.mark.parametrize("width", [6, 130])
def test_alignment_has_a_ceiling_on_its_examples_and_centres(width, monkeypatch):
    monkeypatch.setattr("memhead.heads.growing.memory.classes.MOST_EXAMPLES", 150)
    for name in ("_MOST_CENTRES", "_MOST_TABLE_CENTRES"):
        monkeypatch.setattr(f"memhead.heads.growing.readout.kernel_ridge.{name}", 36)
    head = taught(*blobs(300, width), align=True)
    arrays, _ = head.to_state()
    assert len(arrays["aligned.regression.weights"]) == 36
    assert len(arrays["aligned.regression.residuals"]) == 150 - 36
    vectors, labels = blobs(60, width, seed=1)
    assert_array_equal(guesses(reloaded(head), vectors), labels)


def test_an_array_of_the_wrong_shape_is_refused():
    arrays, meta = taught(VECTORS, LABELS, align=True).to_state()
    assert "aligned.columns.metric" in arrays
    for name, array in arrays.items():
        other = array[:-1] if len(array) else np.zeros((1, *array.shape[1:]), array.dtype)
        with pytest.raises(MemheadError, match="damaged"):
            GrowingHead.from_state(arrays | {name: other}, meta).predict(VECTORS)
