"""The centres of alignment: all keys, or means of neighbouring keys where they are too many."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.readout import Readout


class Centres(NamedTuple):
    """Groups of rows, in scaled space."""

    points: Floats
    """The mean of each group."""
    rows: Floats
    spreads: Floats
    """The mean squared distance of a group's rows from their mean.

    It is added to every squared distance to the centre. Otherwise a mean of many wide rows is
    nearer to everything than any real row is, and the regression learns that in place of classes.
    """

    def targets(self, kernel_width: float) -> Floats:
        targets = as_targets(self.points)
        targets[:, -1] += self.spreads + kernel_width
        return targets

    def queries(self) -> Floats:
        queries = as_queries(self.points)
        queries[:, -2] += self.spreads
        return queries


def assign_centres(readout: Readout, alone: NDArray[np.intp]) -> NDArray[np.int32]:
    """Return the number of each unit's centre, or no numbers if there are too many classes.

    Each of the units in `alone` is a centre of its own, and these come last. Every class gets the
    same quota for the rest.
    """
    leaders = np.arange(len(readout.counts))
    free = ~np.isin(leaders, alone)
    wanted = np.add.reduceat(free, readout.starts[:-1], dtype=np.intp)
    quota = int(np.diff(readout.starts).max())
    while quota and len(alone) + np.minimum(wanted, quota).sum() > readout.constants.most_centres:
        quota -= 1
    if not quota:
        return np.empty(0, np.int32)
    leaders[alone] += len(free)
    for index in np.flatnonzero(wanted > quota).tolist():
        places = np.flatnonzero(free[readout.units(index)])
        own = readout.starts[index] + places
        leaders[own] = own[_ward_leaders(readout.keys(index)[places], readout.counts[own], quota)]
    return np.unique(leaders, return_inverse=True)[1].astype(np.int32)


def centres_of(readout: Readout, assignments: NDArray[np.integer]) -> Centres:
    """Gather the units into their centres."""
    scaling, dtype = readout.scaling, readout.dtype
    rows = np.bincount(assignments, readout.counts)
    points, spreads = np.zeros((len(rows), len(scaling.factors)), dtype), np.zeros(len(rows), dtype)
    for index, units in enumerate(readout.classes):
        own = readout.units(index)
        members = np.unique(assignments[own])
        shares = (members[:, None] == assignments[own]) * units.counts / rows[members, None]
        points[members] = shares.astype(dtype) @ readout.keys(index)
        # The part of the class's scatter that is not between its centres lies within them.
        mean = scaling.rows(units.mean, dtype, readout.constants.farthest)
        between = rows[members] @ np.square(points[members] - mean).sum(axis=1)
        within = max(units.scatter @ scaling.factors**2 - between, 0)
        spreads[members] = (1 - 1 / rows[members]) * within / max(units.rows - len(members), 1)
    return Centres(points, rows.astype(np.float64), spreads)


def _ward_leaders(keys: Floats, counts: NDArray[np.int64], groups: int) -> NDArray[np.intp]:
    """Merge the cheapest pair until `groups` are left. Return the first key of each key's group."""
    rows = counts.astype(np.float64)
    costs = squared_distances(as_queries(keys), as_targets(keys)) / (1 / rows + 1 / rows[:, None])
    np.fill_diagonal(costs, np.inf)
    leaders = np.arange(len(keys))
    for _ in range(len(keys) - groups):
        a, b = sorted(divmod(int(costs.argmin()), len(keys)))
        # The update of Lance and Williams, which needs no new distances.
        joined = (rows[a] + rows) * costs[a] + (rows[b] + rows) * costs[b] - rows * costs[a, b]
        rows[a] += rows[b]
        costs[a] = costs[:, a] = joined / (rows[a] + rows)
        costs[b] = costs[:, b] = np.inf
        leaders[leaders == b] = a
    return leaders
