"""The compiled kernels and the read-out, each beside its plain twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from memhead.heads.growing import GrowingSettings
from memhead.heads.growing.arrays import smallest
from memhead.heads.growing.memory import learning, ward
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.readout import leave_one_out, local
from memhead.heads.growing.readout.align import first_views
from memhead.heads.growing.readout.draws import draws_of
from memhead.heads.growing.readout.kernel_ridge import fit_regression
from memhead.heads.growing.readout.readout import Readout, weigh
from memhead.heads.growing.readout.update import Basis, updated
from memhead.heads.growing.views.view import Kernel, points_of
from memhead.heads.vectors import Vectors
from tests.heads.growing import twins
from tests.heads.growing.making import SMALL, blobs, taught

each_kernel = pytest.mark.parametrize("kernel", [Kernel(0.5), Kernel(4.0, 0.01)])


@pytest.fixture
def few_units(monkeypatch):
    constants = {
        "_FREE_VALUES": 0,
        "_LEAST_PROTECTED": 2,
        "METRIC_PERIOD": 16,
        "_ROWS_FOR_GROWTH": 4,
    }
    for name, value in constants.items():
        monkeypatch.setattr(learning, name, value)


def learned(vectors, labels, settings=SMALL):
    lessons = [(None, np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return learning.Learner(settings, vectors.shape[1], Layout()).learn(
        Vectors.of(vectors), lessons, 1
    )


def test_distances():
    rng = np.random.default_rng(0)
    keys, metric = rng.random((7, 37), np.float32), rng.random(37, np.float32)
    distances = np.empty(7)
    ward.measure_distances(keys, metric, 3, distances)
    assert_allclose(distances, (((keys - keys[3]) * metric) ** 2).sum(axis=1), rtol=1e-5)


def test_ranges_skip_free_slots_and_constant_features():
    keys = np.random.default_rng(0).random((5, 4), np.float32)
    keys[:, 2], keys[1] = 7, 1000
    metric = np.empty(4, np.float32)
    ward.measure_ranges(keys, np.array([0, -1, 3, 2, 1]), metric)
    assert_allclose(metric, twins.ranges_metric(np.delete(keys, 1, 0)), rtol=1e-6)


@pytest.mark.parametrize("width", [2, 5, 40])
@pytest.mark.parametrize("seed", range(3))
def test_learning(width, seed, few_units):
    rows = blobs(150, width, seed=seed)[0] * np.geomspace(0.01, 100, width) + 1000
    (units,) = learned(rows, np.zeros(150), GrowingSettings(max_units=20, growth=2.0))
    keys, counts, local_variance = twins.learn_class(
        rows,
        lambda seen: min(max(int(2 * max(seen**0.5, seen / 4)), 3), 20),
        protected=2,
        period=16,
    )
    assert_array_equal(units.counts, counts)
    assert_allclose((units.origin + units.keys - keys) / rows.std(axis=0), 0, atol=1e-5)
    assert_allclose(units.local_variance, local_variance, rtol=1e-4)
    assert_allclose(units.mean, rows.mean(axis=0))
    assert_allclose(units.scatter, 150 * rows.var(axis=0))


def test_of_equal_pairs_the_oldest_merges(few_units):
    rows = np.array([[0.0], [1], [8], [9], [16]])
    (units,) = learned(rows, np.zeros(5), GrowingSettings(max_units=4))
    assert units.keys.ravel().tolist() == [0.5, 8, 9, 16]


def test_joining_pools_the_moments_and_merges_down(few_units):
    rows = blobs(100)[0]
    first, second = learned(rows, np.arange(100) >= 30)
    joined = learning.Learner(SMALL, 6, Layout()).join(first, second)
    assert_allclose(joined.mean, rows.mean(axis=0))
    assert_allclose(joined.scatter, 100 * rows.var(axis=0))

    keys = [units.origin + units.keys[j] for j in range(12) for units in (first, second)]
    counts = [units.counts[j] for j in range(12) for units in (first, second)]
    metric = twins.ranges_metric(keys)
    while len(keys) > 12:
        twins.merge_cheapest(keys, counts, metric, protected=2)
    assert_array_equal(joined.counts, counts)
    assert_allclose(joined.origin + joined.keys, keys, atol=1e-5)


def unfitted(head, kernel):
    """Return a fit with no regression, the head's examples, and their labels' rows."""
    examples = head.memory.examples()
    fit = first_views(examples, head.layout)
    fit = fit.with_views([fit.views[0]._replace(kernel=kernel)])._replace(ridge=0.1)
    return fit, examples, np.bincount(examples.truth, examples.weights)


def weighed(readout, head, vectors):
    """Return the evidence on some vectors, and their points."""
    (view,) = readout.fit.views
    part = view.part(head.layout, Vectors.of(vectors), vectors.shape[1])
    return weigh(readout, [part]), view.points(part)


def with_repeats(rows, width):
    vectors, labels = blobs(rows, width, apart=0.3)
    return taught(np.vstack([vectors, vectors[:9]]), np.append(labels, labels[:9]))


@each_kernel
def test_local_is_a_regression_on_the_nearest_keys(kernel, monkeypatch):
    monkeypatch.setattr(local, "FADE", 1e-9)
    head = with_repeats(200, 130)
    fit, examples, rows = unfitted(head, kernel)
    evidence, points = weighed(
        Readout.of(fit, examples, rows), head, blobs(9, 130, seed=1, apart=0.3)[0]
    )
    keys, labels = points_of(fit.dense, examples), np.eye(3)[examples.truth]
    for at, point in enumerate(points[:, None]):
        near = twins.squared_distances(point, keys)[0].argsort()[: local.NEIGHBOURS - 1]
        own = (keys[near], examples.copies[near], labels[near], 0.1, kernel[:2])
        scores, variance = twins.regression(point, *own)
        assert_allclose(evidence.scores[at], scores[0], atol=1e-4)
        assert_allclose(evidence.variance[at], variance, atol=1e-4)


def test_a_key_that_crosses_the_edge_changes_no_score_by_a_step():
    head = taught(*blobs(300, 2, apart=0.5))
    readout = Readout.of(*unfitted(head, Kernel(0.01)))
    steps = [
        np.abs(
            np.diff(weighed(readout, head, np.linspace([0, 0], [0.3, 0.3], size))[0].scores, axis=0)
        ).max()
        for size in (2000, 20000)
    ]
    assert steps[1] < steps[0] / 3


@each_kernel
@pytest.mark.parametrize("width", [4, 130])
def test_the_regression_and_its_left_out_scores(kernel, width):
    head = with_repeats(90, width)
    fit, examples, rows = unfitted(head, kernel)
    held = np.union1d([4, 31, 50, 89], np.flatnonzero(examples.copies > 1))
    regression, left_out, _ = fit_regression(fit, examples, 3, held)
    readout = Readout.of(fit._replace(regression=regression), examples, rows)
    evidence, points = weighed(readout, head, blobs(10, width, seed=1, apart=0.3)[0])
    keys, labels = points_of(fit.views[0], examples), np.eye(3)[examples.truth] - 1 / 3
    wanted, _ = twins.regression(points, keys, examples.copies, labels, 0.1, kernel[:2])
    assert_allclose(evidence.scores, wanted + 1 / 3, atol=3e-3)
    for row, found in zip(held, left_out, strict=True):
        gone = examples.copies[row] if examples.goes_whole[row] else 1
        copies = examples.copies - gone * (np.arange(90) == row) + 1e-12
        wanted, _ = twins.regression(keys[[row]], keys, copies, labels, 0.1, kernel[:2])
        assert_allclose(found, wanted[0] + 1 / 3, atol=1e-3)


@given(
    sizes=st.lists(st.integers(1, 60), min_size=1, max_size=6),
    size=st.integers(6, 50),
    step=st.integers(1, 9),
)
def test_draws_keep_small_classes_whole_and_share_out_large_ones(sizes, size, step):
    truth = np.arange(len(sizes)).repeat(sizes)
    held = np.arange(len(truth))[::-step]
    draws = draws_of(truth, held, 3 * size, size)
    assert len(draws) == min(-(-len(truth) // size), 3)
    each = np.bincount(truth[draws[0]])
    for draw in draws:
        assert len(set(draw)) == len(draw) <= size
        assert_array_equal(np.bincount(truth[draw]), np.minimum(sizes, each.max()))
        own = held[np.isin(held, draw)]
        assert_array_equal(draw[len(draw) - len(own) :], own)
    used = np.bincount(truth[np.unique(np.concatenate(draws))])
    assert_array_equal(used, np.minimum(sizes, len(draws) * each))


def test_more_examples_than_one_system_takes_give_the_mean_of_several(monkeypatch):
    monkeypatch.setattr("memhead.heads.growing.readout.kernel_ridge._MOST_EQUATIONS", 40)
    vectors, labels = blobs(150, 130, apart=0.3)
    is_kept = (labels < 2) | (np.arange(150) < 12)
    head, kernel = taught(vectors[is_kept], labels[is_kept]), Kernel(0.5)
    fit, examples, rows = unfitted(head, kernel)
    held = np.arange(0, len(examples), 7)
    regression, left_out, _ = fit_regression(fit, examples, 3, held)
    assert len(regression.centres) == len(examples) > 80
    readout = Readout.of(fit._replace(regression=regression), examples, rows)
    evidence, points = weighed(readout, head, blobs(10, 130, seed=1, apart=0.3)[0])
    keys, marks = points_of(fit.dense, examples), np.eye(3)[examples.truth] - 1 / 3
    draws = draws_of(examples.truth, held, 1000, 40)
    copies = len(draws) / np.bincount(np.concatenate(draws))

    def mean(points, parts):
        each = [
            twins.regression(points, keys[it], copies[it], marks[it], 0.1, kernel[:2])[0]
            for it in parts
        ]
        return np.mean(each, axis=0) + 1 / 3

    assert_allclose(evidence.scores, mean(points, draws), atol=3e-3)
    for row, found in zip(held, left_out, strict=True):
        assert_allclose(found, mean(keys[[row]], [it[it != row] for it in draws])[0], atol=2e-3)


def test_a_held_example_is_weighed_as_if_it_were_absent():
    head = taught(*blobs(30, 130, apart=0.3))
    fit, examples, rows = unfitted(head, Kernel(0.5))
    readout = Readout.of(fit, examples, rows)
    held = leave_one_out.hold(readout, examples, np.arange(30))
    found = leave_one_out.tests_of(readout, held, 0.0, None).evidence
    for row, label in enumerate(examples.truth):
        rest = examples.take(np.arange(30) != row)
        without = Readout.of(fit, rest, rows - (np.arange(3) == label))
        wanted = weigh(without, [fit.dense.part_of(examples)[[row]]])
        for name in ("scores", "variance", "to_means"):
            assert_allclose(getattr(found, name)[row], getattr(wanted, name)[0], atol=1e-4)


@each_kernel
def test_among_few_keys_an_update_gives_the_regression_of_the_changed_rows(kernel, monkeypatch):
    monkeypatch.setattr("memhead.heads.growing.readout.update._MOST_CHANGE", 9)
    vectors, labels = blobs(28, 4, apart=0.5)
    before = taught(vectors[:24], labels[:24])
    after = taught(vectors[2:], np.append(labels[2:-1], 7))
    fit, examples, rows = unfitted(before, kernel)
    fit = fit._replace(regression=fit_regression(fit, examples, 3, np.arange(0))[0])
    basis = Basis.of(Readout.of(fit, examples, rows), before.memory)
    now = after.memory.examples()
    readout = updated(basis, after.memory, np.bincount(now.truth).astype(float)).readout
    evidence, points = weighed(readout, after, blobs(10, 4, seed=1, apart=0.5)[0])
    base = np.where(np.array(after.labels) == 7, 0, 1 / 3)
    own = (points_of(fit.columns, now), now.copies, np.eye(4)[now.truth] - base)
    wanted, variance = twins.regression(points, *own, 0.1, kernel[:2])
    assert_allclose(evidence.scores, wanted + base, atol=5e-3)
    assert_allclose(evidence.variance[:, 0], variance, atol=1e-3)


@given(st.integers(1, 12), st.integers(0, 3000))
def test_the_smallest_are_those_of_a_full_sort(count, more):
    values = np.random.default_rng(more).random((3, count + more))
    assert_array_equal(np.sort(smallest(values, count)), np.sort(values.argsort()[:, :count]))
