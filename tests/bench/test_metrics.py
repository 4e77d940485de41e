"""Each metric on a matrix worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from memhead.bench import metrics

# The best earlier accuracy is not always on the diagonal, and interval 2 ends above its best.
MATRIX = np.array(
    [
        [0.8, 0.6, 0.1],
        [0.9, 0.5, 0.2],
        [0.3, 0.7, 1.0],
    ]
)


def test_a_row_of_the_matrix():
    is_right = np.array([True, False, True, True, False, False])
    row = metrics.accuracy_by_interval(is_right, np.array([0, 0, 0, 0, 1, 1]), 3)
    assert_allclose(row, [0.75, 0.0, np.nan])


def test_accuracy_leaves_out_intervals_still_to_come():
    assert_allclose(metrics.accuracy_over_time(MATRIX), [0.8, 0.7, 2 / 3])
    assert metrics.average_accuracy(MATRIX) == pytest.approx(2 / 3)
    assert metrics.incremental_accuracy(MATRIX) == pytest.approx((0.8 + 0.7 + 2 / 3) / 3)


def test_forgetting():
    assert metrics.forgetting(MATRIX) == pytest.approx(((0.9 - 0.3) + (0.6 - 0.7)) / 2)


def test_forward_transfer():
    assert metrics.forward_transfer(MATRIX) == pytest.approx((0.6 + 0.1 + 0.2) / 3)


def test_between_full_tests_accuracy_is_on_a_line_and_the_diagonal_counts_for_forgetting():
    sparse = MATRIX.copy()
    sparse[1] = np.nan, 0.9, np.nan
    assert metrics.incremental_accuracy(sparse) == pytest.approx((0.8 + 2 / 3) / 2)
    assert metrics.forgetting(sparse) == pytest.approx(((0.8 - 0.3) + (0.9 - 0.7)) / 2)
    assert metrics.forward_transfer(sparse) == pytest.approx((0.6 + 0.1) / 2)


def test_what_was_not_measured_is_not_made_up():
    lower = np.where(np.tri(3, dtype=bool), MATRIX, np.nan)
    assert metrics.forgetting(lower) == pytest.approx(((0.9 - 0.3) + (0.5 - 0.7)) / 2)
    assert np.isnan(metrics.forward_transfer(lower))
    lower[:2] = np.nan
    assert metrics.average_accuracy(lower) == pytest.approx(2 / 3)
    assert np.isnan([metrics.forgetting(lower), metrics.incremental_accuracy(lower)]).all()
