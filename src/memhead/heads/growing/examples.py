"""The members of all classes, as the rows that alignment is fitted to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.members import members_of, shares, stand_ins, unfolded, unit_variance
from memhead.heads.growing.readout import Readout


class Examples(NamedTuple):
    """Class by class, oldest first."""

    truth: NDArray[np.intp]
    places: NDArray[np.intp]
    """Where each is among its class's members."""
    weights: Floats
    """How many rows each stands for."""
    points: Floats
    """The dense features, scaled."""
    cells: Floats
    spreads: Floats
    """The mean squared distance from a key that stands in for members to its rows, or else 0."""
    is_fair: NDArray[np.bool_]
    """Whether it is newer than all such keys. An older row was kept for being unusual."""

    def moved(self, metric: Floats) -> Examples:
        """With a factor on each dense feature."""
        spreads = self.spreads * np.square(metric).mean()
        return self._replace(points=self.points * metric, spreads=spreads)

    def at(self, points: Floats) -> Examples:
        """With other points in place of the dense ones."""
        return self._replace(points=points, spreads=0 * self.spreads)


def gather(readout: Readout) -> Examples:
    """If there are too many, each class gets the same quota."""
    scaling, classes = readout.scaling, readout.classes
    dense = readout.layout.dense(len(scaling.centre))
    sizes = np.array([len(members_of(units, dense).owners) for units in classes])
    quota, parts = largest_quota(sizes, readout.constants.most_examples), []
    for index, units in enumerate(classes):
        members, places = unfolded(units, dense), evenly(sizes[index], quota)
        weights = shares(units, members)[places]
        points = (members.vectors[places] + (units.origin - scaling.centre)[:dense]) * (
            scaling.factors[:dense]
        )
        is_key, spreads = stand_ins(units, members), np.zeros(len(places), np.float32)
        if is_key.any():
            variance = unit_variance(units)[:dense] @ scaling.factors[:dense] ** 2
            spreads += (is_key * variance * (1 - 1 / units.counts[members.owners]))[places]
        parts.append(
            Examples(
                np.full(len(places), index),
                places,
                weights * (units.rows / weights.sum()),
                points.astype(np.float32),
                members.cells[places],
                spreads,
                places > np.flatnonzero(is_key).max(initial=-1),
            )
        )
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def largest_quota(sizes: NDArray[np.integer], total: int) -> int:
    """Return the most that each may have, or 1, if all together are to have at most `total`."""
    ordered = np.sort(sizes)
    before = np.cumsum(ordered) - ordered
    return max(int(((total - before) // np.arange(len(sizes), 0, -1)).max()), 1)


def evenly(size: int, most: int) -> NDArray[np.intp]:
    """Return up to `most` of `size` places, spread from the oldest to the newest."""
    return np.linspace(size - 1, 0, min(size, most)).round().astype(np.intp)[::-1]


def sample(truth: NDArray[np.intp], rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """Return up to `most` of these rows, with the same quota for each class."""
    groups = np.split(rows, np.flatnonzero(np.diff(truth[rows])) + 1)
    quota = largest_quota(np.array([len(group) for group in groups]), most)
    chosen = np.concatenate([group[evenly(len(group), quota)] for group in groups])
    return chosen[evenly(len(chosen), most)]
