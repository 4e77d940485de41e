"""The centres of a regression: all examples, or means of neighbours where they are too many."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.examples import Examples, largest_quota

_ROWS_AT_ONCE = 512


class Centres(NamedTuple):
    """Groups of rows."""

    points: Floats
    """The mean of each group."""
    rows: Floats
    spreads: Floats
    """The mean squared distance of a group's rows from their mean.

    It is added to every squared distance to the centre. Otherwise a mean of many wide rows is
    nearer to everything than any real row is, and the regression learns that in place of classes.
    """

    def targets(self, added: float) -> Floats:
        targets = as_targets(self.points)
        targets[:, -1] += self.spreads + added
        return targets

    def queries(self) -> Floats:
        queries = as_queries(self.points)
        queries[:, -2] += self.spreads
        return queries


def assign_centres(
    points: Floats, weights: Floats, truth: NDArray[np.intp], alone: NDArray[np.intp], most: int
) -> NDArray[np.int32]:
    """Return the number of each example's centre. Every class gets the same quota.

    Each of the examples in `alone` is a centre of its own, and these come last, in their order.
    """
    leaders, free = np.arange(len(truth)), np.setdiff1d(np.arange(len(truth)), alone)
    groups = np.split(free, np.flatnonzero(np.diff(truth[free])) + 1)
    quota = largest_quota(np.array([len(group) for group in groups]), most - len(alone))
    for own in groups:
        if len(own) > quota:
            leaders[own] = own[_ward_leaders(points[own], weights[own], quota)]
    leaders[alone] = len(truth) + np.arange(len(alone))
    return np.unique(leaders, return_inverse=True)[1].astype(np.int32)


def centres_of(examples: Examples, assignments: NDArray[np.integer]) -> Centres:
    points, weights = examples.points, examples.weights
    rows = np.bincount(assignments, weights).astype(np.float64)
    shares = (weights / rows[assignments]).astype(points.dtype)
    means = np.zeros((len(rows), points.shape[1]), points.dtype)
    means[assignments] = points
    spreads = np.bincount(assignments, examples.spreads * shares).astype(points.dtype)
    if len(shared := np.flatnonzero(np.bincount(assignments)[assignments] > 1)):
        shared = shared[np.argsort(assignments[shared], kind="stable")]
        centres, starts = np.unique(assignments[shared], return_index=True)
        means[centres] = np.add.reduceat(points[shared] * shares[shared, None], starts)
        gaps = points[shared] - means[assignments[shared]]
        spreads[centres] += np.add.reduceat(np.vecdot(gaps, gaps) * shares[shared], starts)
    return Centres(means, rows, spreads)


def _ward_leaders(points: Floats, weights: Floats, groups: int) -> NDArray[np.intp]:
    """Return the first point of each point's group, of which there are `groups`.

    Each pass merges the cheapest pairs by Ward's cost, of points that are still free.
    """
    leaders, live = np.arange(len(points)), np.arange(len(points))
    points, weights = points.copy(), weights.astype(points.dtype)
    while len(live) > groups:
        partners, costs = _cheapest_partners(points[live], weights[live])
        is_taken, is_gone = np.zeros((2, len(live)), bool)
        n_wanted = min(len(live) - groups, -(-len(live) // 4))
        for at in np.argsort(costs, kind="stable").tolist():
            pair = sorted((at, int(partners[at])))
            if n_wanted and not is_taken[pair].any():
                is_taken[pair], is_gone[pair[1]], n_wanted = True, True, n_wanted - 1
                kept, gone = live[pair]
                weights[kept] += weights[gone]
                points[kept] += (points[gone] - points[kept]) * (weights[gone] / weights[kept])
                leaders[gone] = kept
        live, leaders = live[~is_gone], leaders[leaders]
    return leaders


def _cheapest_partners(points: Floats, weights: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Of equally cheap partners, each takes the next, so that repeated rows pair off at once."""
    queries, targets, size = as_queries(points), as_targets(points), len(points)
    partners, least = np.empty(size, np.intp), np.empty(size)
    for start in range(0, size, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, size))
        costs = squared_distances(queries[rows], targets)
        costs /= 1 / weights[rows, None] + 1 / weights
        costs[rows - start, rows] = np.inf
        least[rows] = lowest = costs.min(axis=1)
        later = (costs <= lowest[:, None]) & (np.arange(size) > rows[:, None])
        partners[rows] = np.where(later.any(axis=1), later.argmax(axis=1), costs.argmin(axis=1))
    return partners, least
