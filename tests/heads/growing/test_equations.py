"""The compiled kernels and the read-out, each beside its plain twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from memhead.heads.growing import GrowingSettings, ward
from memhead.heads.growing.freezing import freeze
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.learning import Learner
from memhead.heads.growing.leave_one_out import leave_one_out
from memhead.heads.growing.readout import measure_nearest
from memhead.heads.growing.scaling import fit_scaling
from memhead.heads.growing.settings import LearningConstants, ReadoutConstants
from tests.heads.growing import twins
from tests.heads.growing.making import SMALL, blobs

LEARNING = LearningConstants(free_values=0, least_protected=2, metric_period=16, rows_for_growth=4)
CONSTANTS = ReadoutConstants()


def learned(vectors, labels, settings=SMALL):
    lessons = [(None, np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return Learner(settings, LEARNING, vectors.shape[1], Layout()).learn(vectors, lessons, 1)


def readout_of(vectors, labels):
    """Return the read-out, its classes, and their keys, scaled apart from it."""
    classes = learned(vectors, labels)
    scaling = fit_scaling(classes, Layout(), CONSTANTS)
    keys = [(units.origin + units.keys - scaling.centre) * scaling.factors for units in classes]
    return freeze(classes, Layout(), scaling, CONSTANTS, float), classes, keys


def scaled(readout, vectors):
    return readout.scaling.rows(vectors, readout.dtype)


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
def test_learning(width, seed):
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


def test_of_equal_pairs_the_oldest_merges():
    rows = np.array([[0.0], [1], [8], [9], [16]])
    (units,) = learned(rows, np.zeros(5), GrowingSettings(max_units=4))
    assert units.keys.ravel().tolist() == [0.5, 8, 9, 16]


def test_joining_pools_the_moments_and_merges_down():
    rows = blobs(100)[0]
    first, second = learned(rows, np.arange(100) >= 30)
    joined = Learner(SMALL, LEARNING, 6, Layout()).join(first, second)
    assert_allclose(joined.mean, rows.mean(axis=0))
    assert_allclose(joined.scatter, 100 * rows.var(axis=0))

    keys = [units.origin + units.keys[j] for j in range(12) for units in (first, second)]
    counts = [units.counts[j] for j in range(12) for units in (first, second)]
    metric = twins.ranges_metric(keys)
    while len(keys) > 12:
        twins.merge_cheapest(keys, counts, metric, protected=2)
    assert_array_equal(joined.counts, counts)
    assert_allclose(joined.origin + joined.keys, keys, atol=1e-5)


def test_a_row_is_one_spacing_from_its_nearest_key():
    vectors, labels = blobs(900, 20)
    readout, _, keys = readout_of(vectors * np.geomspace(1e-3, 1e3, 20), labels)
    new, labels = blobs(300, 20, seed=1)
    points = scaled(readout, new * np.geomspace(1e-3, 1e3, 20))
    nearest = [twins.squared_distances(points[labels == c], keys[c]).min(axis=1) for c in range(3)]
    assert np.mean(nearest) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("rows", "classes", "width"), [(90, 3, 6), (5, 4, 6), (400, 20, 301)])
def test_energies(rows, classes, width):
    readout, learned_classes, keys = readout_of(*blobs(rows, width, classes))
    vectors, labels = blobs(10, width, classes, seed=1)
    points = scaled(readout, vectors)
    found, _ = measure_nearest(readout, points)
    wanted = np.transpose(
        [
            twins.energies(points, own, units.counts, CONSTANTS)
            for own, units in zip(keys, learned_classes, strict=True)
        ]
    )
    # The classes that were attended to rank first, and are exact.
    attended = np.arange(10)[:, None], np.argsort(found, axis=1)[:, : CONSTANTS.attended]
    assert_allclose(found[attended], wanted[attended], atol=1e-8)
    assert_array_equal(found.argmin(axis=1), labels)


def test_a_left_out_key_is_measured_as_if_it_were_absent():
    readout, _, keys = readout_of(*blobs(30, apart=1))
    left_out = leave_one_out(readout, 100)
    for index, own in enumerate(keys):
        errors = twins.left_out_errors(own, np.ones(10), CONSTANTS)
        allowed = 1 + CONSTANTS.small_class_rows / 9
        assert_allclose(
            left_out.energies[left_out.truth == index, index],
            (1 + CONSTANTS.slope_rows / 9) * np.log(errors) - np.log(allowed),
        )
