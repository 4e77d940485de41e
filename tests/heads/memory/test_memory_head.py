import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from memhead.errors import MemheadError
from memhead.heads.memory import MemoryHead, MemorySettings
from tests.heads.memory.twin import Twin, cross_entropy_gradient, softmax

SIMILARITIES = ["cosine", "dot", "rbf"]


def small_settings(similarity="cosine", **changes):
    settings = MemorySettings(
        n_units=7,
        top_k=3,
        sharpness=4.0,
        key_rate=0.05,
        learning_rate=0.3,
        match_threshold=0.7,
        min_uses=6,
        max_age=9,
        weight_decay=0.01,
        similarity=similarity,
        rbf_width=2.0,
    )
    return dataclasses.replace(settings, **changes)


def stream(seed, n_rows=120, n_classes=6, width=5):
    """Classes are numbered in order of arrival, and arrive all through the stream."""
    rng = np.random.default_rng(seed)
    newest = np.arange(n_rows) * n_classes // n_rows
    slots = np.where(np.diff(newest, prepend=-1) > 0, newest, rng.integers(0, newest + 1))
    rows = rng.normal(size=(n_classes, width))[slots] + 0.6 * rng.normal(size=(n_rows, width))
    return rows.astype(np.float32), slots.tolist()


def memories(arrays):
    return np.concatenate([arrays["weights"], arrays["biases"][..., None]], axis=2)


def twin_of(settings, rows, slots, kind=Twin):
    """A twin with the head's random start, read from a head whose learning changes nothing."""
    still = MemoryHead(dataclasses.replace(settings, key_rate=0, learning_rate=0, min_uses=0))
    still.learn(rows, slots)
    arrays, _ = still.to_state()
    return kind(settings, arrays["keys"], memories(arrays))


def assert_agrees(head, twin):
    arrays, _ = head.to_state()
    assert_array_equal(arrays["uses"], twin.uses)
    assert_array_equal(arrays["ages"], twin.ages)
    assert_allclose(arrays["keys"], twin.keys, atol=2e-5)
    assert_allclose(memories(arrays), twin.memories, atol=2e-5)
    moments = [np.sum(np.power(twin.matches, power)) for power in range(3)]
    assert_allclose(arrays["match_moments"], moments, rtol=1e-5)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("weight_decay", [0.0, 0.01])
@pytest.mark.parametrize("width", [5, 37])
def test_kernel_follows_algorithm_1(similarity, weight_decay, width):
    rows, slots = stream(1, width=width)
    settings = small_settings(similarity, weight_decay=weight_decay, rbf_width=width**0.5)
    head, twin = MemoryHead(settings), twin_of(settings, rows, slots)
    head.learn(rows, slots)
    for x, slot in zip(rows.astype(float), slots, strict=True):
        twin.algorithm_1(x, slot)
    assert twin.scrambles > 1
    assert_agrees(head, twin)
    expected = [twin.probabilities(x) for x in rows.astype(float)]
    assert_allclose(head.predict(rows).probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("batch_size", [1, 7, 500])
def test_kernel_follows_algorithm_2(similarity, batch_size):
    rows, slots = stream(2)
    settings = small_settings(similarity, batch_size=batch_size)
    head, twin = MemoryHead(settings), twin_of(settings, rows, slots)
    head.learn(rows, slots)
    for start in range(0, len(rows), batch_size):
        batch = slice(start, start + batch_size)
        twin.algorithm_2(rows[batch].astype(float), slots[batch])
    assert twin.scrambles > 0
    assert_agrees(head, twin)


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_a_batch_of_one_equals_algorithm_1(similarity):
    rows, slots = stream(3)
    by_row = twin_of(small_settings(similarity), rows, slots)
    for x, slot in zip(rows.astype(float), slots, strict=True):
        by_row.algorithm_1(x, slot)
    by_batch = MemoryHead(small_settings(similarity, batch_size=16))
    for x, slot in zip(rows, slots, strict=True):
        by_batch.learn(x[None], [slot])
    assert_agrees(by_batch, by_row)


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_one_unit_is_a_linear_layer(similarity):
    rows, slots = stream(4)
    settings = small_settings(similarity, n_units=1, weight_decay=0.0)
    layer = twin_of(settings, rows, slots).memories[0]
    inputs = np.column_stack([rows, np.ones(len(rows))])
    for row, (x, slot) in enumerate(zip(inputs, slots, strict=True)):
        seen = max(slots[: row + 1]) + 1
        layer[:seen] -= 0.3 * np.outer(cross_entropy_gradient(layer[:seen] @ x, slot), x)
    head = MemoryHead(settings)
    head.learn(rows, slots)
    assert_allclose(memories(head.to_state()[0])[0], layer, atol=1e-5)
    expected = [softmax(layer @ x) for x in inputs]
    assert_allclose(head.predict(rows).probabilities, expected, atol=1e-5)


@given(st.integers(0, 1000), st.sampled_from(SIMILARITIES))
def test_units_that_lose_do_not_change_by_a_bit(seed, similarity):
    rows, slots = stream(seed, n_rows=40)
    head = MemoryHead(small_settings(similarity))
    head.learn(rows[:1], slots[:1])
    for x, slot in zip(rows[1:], slots[1:], strict=True):
        before, _ = head.copy().to_state()
        head.learn(x[None], [slot])
        after, _ = head.to_state()
        losers = after["ages"] > 1
        assert losers.sum() == 6
        assert after["keys"][losers].tobytes() == before["keys"][losers].tobytes()
        old_classes = memories(after)[losers, : len(before["rows"])]
        assert old_classes.tobytes() == memories(before)[losers].tobytes()


@given(
    st.integers(0, 1000),
    st.sampled_from(SIMILARITIES),
    st.lists(st.integers(0, 30), max_size=6),
    st.sampled_from([1, 4]),
    st.sampled_from(["paper", "authors"]),
    st.sampled_from([0, 4, 9]),
)
def test_pieces_equal_learning_at_once(seed, similarity, cuts, batch_size, form, n_classes):
    rows, slots = stream(seed, width=19)
    labels = [f"class {9 - slot}" for slot in slots]
    settings = small_settings(similarity, batch_size=batch_size, form=form, n_classes=n_classes)
    whole, pieces = MemoryHead(settings), MemoryHead(settings)
    whole.learn(rows, labels)
    edges = [0, *sorted(cut * batch_size for cut in cuts), len(rows)]
    for piece in map(slice, edges, edges[1:]):
        pieces.learn(rows[piece], labels[piece])
        arrays, meta = pieces.to_state()
        pieces = MemoryHead.from_state(arrays, json.loads(json.dumps(meta)))
    (arrays, meta), (expected, expected_meta) = pieces.to_state(), whole.to_state()
    assert meta == expected_meta
    assert {k: v.tobytes() for k, v in arrays.items()} == {
        k: v.tobytes() for k, v in expected.items()
    }


def test_classes_that_come_alone_are_all_learned():
    head = MemoryHead()
    for label, x in zip("bca", np.eye(3), strict=True):
        head.learn(np.tile(x, (20, 1)), [label] * 20)
    assert head.label_rows == {"a": 20, "b": 20, "c": 20}
    best = head.predict(np.eye(3)).probabilities.argmax(axis=1)
    assert [head.labels[column] for column in best] == ["b", "c", "a"]


def test_a_row_far_from_every_used_key_is_unknown():
    head = MemoryHead()
    head.learn(np.array([[1.0, 0.0]]), ["east"])
    assert head.predict(np.array([[1.0, 0.1], [-1.0, 0.0]])).unknown.tolist() == [False, True]


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_rows_of_zeros_leave_the_head_finite(similarity):
    head = MemoryHead(small_settings(similarity))
    head.learn(np.zeros((4, 3)), list("abab"))
    assert_allclose(head.predict(np.zeros((1, 3))).probabilities.sum(), 1)


def test_overflow_is_reported():
    head = MemoryHead(MemorySettings(n_units=1, learning_rate=1e20))
    with pytest.raises(MemheadError, match="overflowed"):
        head.learn(np.full((4, 3), 1e14), list("abab"))


def test_arrays_that_do_not_fit_the_settings_are_refused():
    head = MemoryHead(small_settings())
    head.learn(*stream(0))
    arrays, meta = head.to_state()
    with pytest.raises(ValueError, match="'uses' does not fit"):
        MemoryHead.from_state(arrays | {"uses": arrays["uses"][:-1]}, meta)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_units": 0}, "n_units must be a whole number of at least 1"),
        ({"top_k": 2.5}, "top_k must be a whole number"),
        ({"sharpness": 0}, "sharpness must be a number above 0"),
        ({"key_rate": float("nan")}, "key_rate must be a number"),
        ({"similarity": "cosin"}, "Did you mean 'cosine'"),
        ({"form": "author"}, "Did you mean 'authors'"),
        ({"n_classes": -1}, "n_classes must be a whole number of at least 0"),
        ({"learning_rate": 2, "weight_decay": 0.5}, "must be under 1"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(MemheadError, match=message):
        MemorySettings(**changes)
