"""Large arrays are shared and not copied, and no answer shows it."""

import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from memhead import Model
from memhead.heads.growing import GrowingSettings
from memhead.heads.growing.arrays import mixed_rows, product
from memhead.heads.growing.big_arrays import LazyRows, appended
from memhead.heads.growing.readout.keys import Points
from memhead.heads.growing.readout.readout import fitted_scores, to_keys
from tests.heads.growing.making import bits, blobs, guesses, reloaded, taught

ROWS = np.random.default_rng(0).standard_normal((300, 64))


def limit(monkeypatch, most, *modules):
    for name in modules:
        monkeypatch.setattr(f"memhead.heads.growing.{name}.MOST_EXAMPLES", most)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 12)), max_size=12), st.booleans())
def test_appending_to_any_earlier_array_changes_no_other(steps, is_lazy):
    first = LazyRows(ROWS.__getitem__, ROWS.shape, ROWS.dtype) if is_lazy else ROWS
    arrays, wanted = [first], [ROWS]
    for number, (parent, size) in enumerate(steps):
        parent, rows = -1 - parent % min(len(arrays), 3), np.full((size, 64), float(number))
        arrays.append(appended(arrays[parent], rows))
        wanted.append(np.vstack([wanted[parent], rows]))
    for array, own in zip(arrays, wanted, strict=True):
        assert_array_equal(np.asarray(array), own)
        assert_array_equal(array.take([[-1, 3]], axis=0), own.take([[-1, 3]], axis=0))


def test_a_run_of_lessons_shares_one_buffer_of_keys():
    vectors, labels = blobs(403, 128)
    head, seen = taught(vectors[:400], labels[:400], align=True).expecting_fit(), []
    for row in range(400, 403):
        head.learn(vectors[[row]], labels[[row]])
        seen += head.answerer().readout.keys.targets
    assert [len(it) for it in seen] == [401, 402, 403]
    assert np.shares_memory(seen[0], seen[2])


@pytest.mark.parametrize("n_rows", [1, 3])
def test_one_row_gets_the_products_that_several_do(n_rows):
    for matrix in (ROWS[:64], ROWS.T):
        assert_allclose(product(ROWS[:n_rows], matrix), ROWS[:n_rows] @ matrix, atol=1e-12)
    matrix, places = np.vstack([ROWS[:5], 0 * ROWS[0]]), np.tile([0, 5, 3, 3], n_rows)
    values, rows = ROWS[0, : 4 * n_rows], np.arange(n_rows).repeat(4)
    wanted = (values[:, None] * matrix[places]).reshape(n_rows, 4, -1).sum(axis=1)
    assert_allclose(mixed_rows(values, rows, places, n_rows, matrix), wanted, atol=1e-12)


@pytest.mark.parametrize("is_unit_length", [False, True])
def test_many_classes_answer_from_the_memorys_own_arrays(is_unit_length, monkeypatch):
    monkeypatch.setattr("memhead.heads.growing.memory.classes.MOST_FITTED_CLASSES", 10)
    monkeypatch.setattr("memhead.heads.growing.readout.align.MOST_FITTED_CLASSES", 10)
    limit(monkeypatch, 100, "readout.keys")
    vectors, labels = blobs(360, 128, 30, apart=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) if is_unit_length else 1
    vectors, labels[::5] = vectors.astype(np.float32), 0  # That class has to merge its units.
    vectors[31], labels[31] = vectors[32], labels[32]

    def answers():
        head = taught(vectors[30:], labels[30:], GrowingSettings(16), align=True)
        head = reloaded(head).expecting_fit()
        found = [head.predict(vectors[:30].astype(it))[0] for it in ("f4", "f8")]
        for row in range(3):
            head.learn(vectors[[row]], labels[[row]], corrects=bool(row))
            found.append(head.predict(vectors[:30])[0])
        return head, found

    copied, wanted = answers()
    limit(monkeypatch, 100, "memory.classes")
    shared, found = answers()
    assert isinstance(shared.answerer().readout.keys.targets[0], LazyRows)
    assert not isinstance(copied.answerer().readout.keys.targets[0], LazyRows)
    assert_allclose(found, wanted, atol=1e-6)
    assert bits(shared) == bits(copied)
    assert any(it.keys.dtype == "f2" for it in shared.memory.classes.values()) == is_unit_length


def test_the_regression_still_counts_beside_an_index(monkeypatch):
    (vectors, labels), (new, truth) = blobs(600, 130, apart=0.3), blobs(60, 130, seed=1, apart=0.3)
    head = taught(vectors[1:], labels[1:], align=True)

    def scores():
        twin = reloaded(head).expecting_fit()
        twin.learn(vectors[:1], labels[:1])
        assert np.mean(guesses(twin, new) == truth) > 0.9
        readout = twin.answerer().readout
        points = Points.of(readout.fit.views, [(new - readout.fit.dense.centre).astype("f4")])
        return readout.keys.finder, fitted_scores(readout, points, to_keys(readout, points))

    _, wanted = scores()
    limit(monkeypatch, 100, "readout.keys")
    index, found = scores()
    assert index
    assert_allclose(found, wanted, atol=1e-5)


def test_more_units_give_more_keys(monkeypatch):
    limit(monkeypatch, 100, "memory.classes")
    heads = (taught(*blobs(600, classes=2), GrowingSettings(it)) for it in (64, 256, 1024))
    assert [len(it.memory.examples()) for it in heads] == [100, 100, 400]


def test_learn_says_when_more_units_would_pay_and_they_do(caplog):
    rng = np.random.default_rng(0)
    patches, own = rng.standard_normal((400, 4)), rng.integers(400, size=2500)
    rows, labels = patches[own] + 0.01 * rng.standard_normal((2500, 4)), own % 3
    with caplog.at_level(logging.WARNING, "memhead"):
        for lesson in (blobs(2000, 4), (rows[500:], labels[500:])):
            assert "max_units" not in caplog.text
            (model := Model(max_units=6)).learn(*lesson)
            model.align()
    assert "raise `max_units` to 48" in caplog.text
    larger = taught(rows[500:], labels[500:], GrowingSettings(48), align=True)
    before = np.mean(np.array(model.predict(rows[:500]).labels, int) == labels[:500])
    assert np.mean(guesses(larger, rows[:500]) == labels[:500]) > before + 0.15
    assert larger.headroom is None
