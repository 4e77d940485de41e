"""What each online competitor keeps and replays. Their losses are in test_gradients.py."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from memhead.bench.competitors.aser import ASER, shapley_values
from memhead.bench.competitors.bic import BiC, fit_correction
from memhead.bench.competitors.buffers import BalancedBuffer, Buffer, RandomBuffer
from memhead.bench.competitors.ensemble import Ensemble
from memhead.bench.competitors.gdumb import GDumb
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.ranpac import RanPAC
from memhead.bench.competitors.replay import MIR


def rng(seed=0):
    return np.random.default_rng(seed)


def points(*rows):
    return np.array(rows, np.float32)


def filled(buffer, X, y):
    for x, label in zip(X, y, strict=True):
        buffer.offer(x, label)
    return buffer


def held_times(buffer):
    return filled(buffer, np.arange(4000)[:, None], np.zeros(4000, int)).X.ravel()


def test_a_reservoir_spans_the_stream_and_a_random_buffer_only_its_end():
    quarters = np.bincount(held_times(Buffer(400, (1,), rng())) // 1000)
    assert_allclose(quarters, 100, atol=25)
    assert held_times(RandomBuffer(40, (1,), rng(), chance=1)).min() > 3500
    assert held_times(RandomBuffer(40, (1,), rng(), chance=0)).max() == 39


def test_a_sample_is_distinct_and_reaches_every_slot():
    buffer = filled(Buffer(9, (1,), rng()), np.zeros((6, 1)), [0] * 6)
    samples = [set(buffer.sample(3).tolist()) for _ in range(30)]
    assert {len(sample) for sample in samples} == {3}
    assert set.union(*samples) == set(range(6))
    assert buffer.n_bytes == 6 * (8 + 8)


def test_gdumb_learns_only_from_a_balanced_buffer():
    labels = np.repeat([0, 1, 2], [500, 3, 40])
    X = (np.eye(3)[labels] + rng().normal(0, 0.05, (543, 3))).astype(np.float32)
    ruined = Network((3, 3), 0.5, 0, rng())
    ruined.weights[0][:] = np.nan
    method = GDumb(ruined, BalancedBuffer(9, (3,), rng())).partial_fit(X, labels)
    assert np.bincount(method.buffer.y).tolist() == [3, 3, 3]
    assert_array_equal(method.predict(X), labels)


def test_a_balanced_buffer_of_lone_rows_still_admits_a_new_class():
    buffer = filled(BalancedBuffer(2, (1,), rng()), points([0], [1], [2], [3]), [0, 1, 2, 2])
    assert sorted(buffer.X[:, 0]) == [1, 2]


def test_mir_replays_the_row_that_the_new_one_would_hurt():
    buffer = filled(Buffer(3, (2,), rng()), points([0, 3], [3, 0], [3, 0]), [0, 0, 1])
    method = MIR(Network((2, 2), 0.5, 0, rng()), buffer, 1)
    before = method.logits(buffer.X)
    assert method.retrieve(points([3, 0]), np.array([1])).tolist() == [1]
    assert method.retrieve(points([3, 0]), np.array([0])).tolist() == [2]
    assert_array_equal(method.logits(buffer.X), before)


@pytest.mark.parametrize("n_candidates", [2, 6])
def test_shapley_values_equal_their_definition(n_candidates):
    distances, agrees = rng().random((4, n_candidates)), rng(1).random((4, n_candidates)) < 0.5
    expected = np.zeros(distances.shape)
    orders = list(itertools.permutations(range(n_candidates)))
    for judge, order in itertools.product(range(4), orders):
        nearest = (sorted(order[:n], key=distances[judge].item)[:3] for n in range(len(order) + 1))
        worth = [agrees[judge, some].sum() / 3 for some in nearest]
        expected[judge, list(order)] += np.diff(worth) / len(orders)
    assert_allclose(shapley_values(distances, agrees, 3), expected, atol=1e-6)


def test_aser_replays_the_new_rows_rivals_and_drops_a_misleading_row():
    X = points([0], [0.1], [0.2], [0.3], [5], [5.1], [5.2], [0.15])
    buffer = filled(Buffer(8, (1,), rng()), X, [0, 0, 0, 0, 1, 1, 1, 1])
    method = ASER(Network((1, 2), 0.1, 0, rng()), buffer, 3)
    assert sorted(method.retrieve(points([5.05]), np.array([0]))) == [4, 5, 6]
    method.remember(points([5.3]), np.array([1]), np.zeros(2))
    assert_array_equal(buffer.X, [*X[:7], points(5.3)])


def test_aser_does_not_crowd_out_small_classes():
    labels = np.repeat(np.arange(31), [2] * 30 + [600])
    X = rng().normal(size=(len(labels), 4)).astype(np.float32)
    method = ASER(Network((4, 31), 0.1, 0, rng()), Buffer(300, (4,), rng()), 1).partial_fit(
        X, labels
    )
    assert len(np.unique(method.buffer.y)) > 25


def test_the_correction_undoes_a_bias_to_new_classes():
    labels = np.repeat([0, 1, 2], [10, 10, 200])
    logits = 2 * np.eye(3)[labels] + rng().normal(0, 0.2, (220, 3)) + [0, 0, 4]
    assert (logits.argmax(axis=1) == 2).all()
    corrected = fit_correction(logits, labels, np.array([2])).apply(logits)
    assert_array_equal(corrected.argmax(axis=1), labels)
    assert_array_equal(corrected[:, :2], logits[:, :2])


def test_bic_answers_through_its_correction():
    X = points([1, 0], [0, 1])
    method = BiC(Network((2, 2), 0.01, 0, rng()), BalancedBuffer(4, (2,), rng()), 0, 0.0)
    for label, count in enumerate((20, 600)):
        method.partial_fit(X[[label] * count], np.full(count, label))
    assert method.network.forward(X).logits.argmax(axis=1).tolist() == [1, 1]
    assert method.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize(("jointly", "answer"), [(False, 1), (True, 0)])
def test_an_ensemble_averages_probabilities_or_as_one_network_logits(jointly, answer):
    ensemble = Ensemble(Network((1, 2), 0.01, 0, rng()), jointly, size=3)
    for network, lead in zip(ensemble.members, (50, -4, -4), strict=True):
        network.biases[0][:] = lead, 0
    assert ensemble.predict(points([0.5])).tolist() == [answer]


def test_ranpac_with_a_bias_separates_rows_in_one_direction():
    X, y = points([0.2, 0.2], [0.5, 0.5], [0.9, 0.9]), np.array([0, 1, 0])
    assert_array_equal(RanPAC(100, 1e-3, bias=True).partial_fit(X, y).predict(X), y)
