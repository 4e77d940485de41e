"""Which rows are near-copies of each other, so that a fair test leaves them out together.

A row's copies are the rows before a leap in its sorted distances. Rows that are spread evenly have
few such leaps, however close they are, so no scale has to be guessed.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from memhead.heads.base import Floats
from memhead.heads.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.memory.examples import Places

_LEAP = 2.0
"""The next row's squared distance is at least so many times that of the last copy."""
_MOST_COPIES, _MOST_COMPARED, _WIDTH = 64, 4096, 128


def narrowed(points: Floats) -> Floats:
    """Return few features with nearly the same distances (Johnson and Lindenstrauss, 1984)."""
    if points.shape[1] <= _WIDTH:
        return points
    found: Floats = points @ np.random.default_rng(0).choice(
        [-1, 1], (points.shape[1], _WIDTH)
    ).astype("f4")
    return found


def near_copies(points: Floats) -> Places:
    """Number the groups of near-copies. Of very many rows, only those close along a line meet."""
    along = np.argsort(points.sum(axis=1), kind="stable")
    pairs = [_pairs(points, it) for it in np.array_split(along, -(-len(along) // _MOST_COMPARED))]
    ends = np.hstack(pairs)
    links = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(points),) * 2)
    groups: Places = connected_components(links, directed=False)[1]
    return groups


def _pairs(points: Floats, rows: Places) -> Places:
    own = (points[rows] - points[rows].mean(axis=0)).astype(np.float64)
    distances = squared_distances(as_queries(own), as_targets(own))
    np.fill_diagonal(distances, np.inf)
    if (count := min(_MOST_COPIES, len(rows) // 2)) < 2:
        return np.empty((2, 0), np.intp)
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(), 1)
    ranked = np.take_along_axis(distances, nearest, axis=1) + 1e-9
    leaps = ranked[:, 1:] > _LEAP * ranked[:, :-1]
    is_copy = np.logical_or.accumulate(leaps[:, ::-1], axis=1)[:, ::-1]
    sources, ranks = np.nonzero(is_copy)
    return np.array([rows[sources], rows[nearest[sources, ranks]]])
