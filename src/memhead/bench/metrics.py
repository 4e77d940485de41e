"""The metrics of Appendix C of the Memory Head paper.

Each takes a continual confusion matrix: the entry (j, i) is the accuracy on the held-out rows of
interval i, after learning the intervals up to j. What was not tested is NaN.
"""

from __future__ import annotations

import numpy as np

from memhead.bench.streams.stream import Array


def accuracy_by_interval(is_right: Array, interval: Array, n_intervals: int) -> Array:
    """One row of the matrix. An interval that was not asked about is NaN."""
    asked = np.bincount(interval, minlength=n_intervals)
    right = np.bincount(interval, is_right, minlength=n_intervals)
    return np.where(asked > 0, right / np.maximum(asked, 1), np.nan)


def accuracy_over_time(matrix: Array) -> Array:
    """A_t for each t: the mean over the intervals so far, each weighing the same."""
    return np.array([row[: t + 1].mean() for t, row in enumerate(matrix)])


def average_accuracy(matrix: Array) -> float:
    """A_T."""
    return float(accuracy_over_time(matrix)[-1])


def incremental_accuracy(matrix: Array) -> float:
    """A_avg, the mean of A_t. Between two tests, A_t is taken to lie on a straight line."""
    curve = accuracy_over_time(matrix)
    if np.isnan(curve[0]):
        return np.nan
    tested = np.flatnonzero(~np.isnan(curve))
    return float(np.interp(np.arange(len(curve)), tested, curve[tested]).mean())


def forgetting(matrix: Array) -> float:
    """How far each interval but the last ends below its best earlier accuracy, on average."""
    earlier = matrix[:-1, :-1]
    if np.isnan(earlier.diagonal()).any():
        return np.nan
    return float((np.nanmax(earlier, axis=0) - matrix[-1, :-1]).mean())


def forward_transfer(matrix: Array) -> float:
    """The mean accuracy on intervals that are still to come."""
    ahead = matrix[np.triu_indices(len(matrix), 1)]
    return np.nan if np.isnan(ahead).all() else float(np.nanmean(ahead))
