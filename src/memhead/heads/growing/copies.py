"""Which rows are near-copies of each other, so that a fair test leaves them out together.

A row's copies are the rows before a leap in its sorted distances. Rows that are spread evenly have
few such leaps, however close they are, so no scale has to be guessed. Short texts that differ in
a date and a number show only a small leap. They are told by being all each other's nearest.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from memhead.heads.base import Floats
from memhead.heads.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.arrays import smallest
from memhead.heads.growing.memory.examples import Mask, Places

_LEAP, _LEAP_AMONG_CELLS = 2.0, 30.0
"""The next row's squared distance is at least so many times that of the last copy. A table's rows
fall into clumps by their categories alone, so its copies must be far closer than those."""
_CLOSED_BY_CHANCE = 0.3
"""Twice the most that was seen in real texts without copies, as a share of the rows."""
_MOST_COPIES, _WIDTH = 32, 128
_MOST_COMPARED, _ROWS_AT_ONCE = 16384, 512


def narrowed(points: Floats) -> Floats:
    """Return few features with nearly the same distances (Johnson and Lindenstrauss, 1984)."""
    if points.shape[1] <= _WIDTH:
        return points
    found: Floats = points @ np.random.default_rng(0).choice(
        [-1, 1], (points.shape[1], _WIDTH)
    ).astype("f4")
    return found


def near_copies(points: Floats, are_cells: bool) -> Places:
    """Number the groups of near-copies. Of very many rows, only those close along a line meet."""
    along, pairs = np.argsort(points.sum(axis=1), kind="stable"), [np.empty((2, 0), np.intp)]
    for rows in np.array_split(along, -(-len(along) // _MOST_COMPARED)):
        own = (points[rows] - points[rows].mean(axis=0)).astype(float if are_cells else "f4")
        nearest, distances = _nearest(own)
        is_last = distances[:, 1:] > (_LEAP_AMONG_CELLS if are_cells else _LEAP) * distances[:, :-1]
        if (
            not are_cells
            and (is_closed := _is_closed(nearest)).any(axis=1).mean() > _CLOSED_BY_CHANCE
        ):
            is_last |= is_closed[:, :-1]
        sources, ranks = np.nonzero(np.logical_or.accumulate(is_last[:, ::-1], axis=1)[:, ::-1])
        pairs.append(rows[[sources, nearest[sources, ranks]]])
    ends = np.hstack(pairs)
    links = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(points),) * 2)
    groups: Places = connected_components(links, directed=False)[1]
    return groups


def _nearest(points: Floats) -> tuple[Places, Floats]:
    """Return each row's nearest others in order, and their squared distances."""
    count, targets, parts = max(min(_MOST_COPIES + 1, len(points) // 2), 1), as_targets(points), []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        distances = squared_distances(as_queries(points[start : start + _ROWS_AT_ONCE]), targets)
        np.fill_diagonal(distances[:, start:], np.inf)
        some = smallest(distances, count)
        some = np.take_along_axis(some, np.take_along_axis(distances, some, 1).argsort(), 1)
        parts.append((some, np.take_along_axis(distances, some, axis=1) + 1e-9))
    nearest, distances = map(np.concatenate, zip(*parts, strict=True))
    return nearest, distances


def _is_closed(nearest: Places) -> Mask:
    """Whether a row and its nearest so many, at least two, are all each other's nearest."""
    marks = np.random.default_rng(0).integers(2**56, size=len(nearest))
    sums = marks[:, None] + np.cumsum(marks[nearest], axis=1)
    found = np.zeros(nearest.shape, bool)
    for rank in range(1, nearest.shape[1]):
        found[:, rank] = (sums[nearest[:, : rank + 1], rank] == sums[:, rank, None]).all(axis=1)
    return found
