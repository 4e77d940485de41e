"""A few points that stand for each class, by which a row picks its shortlist."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.readout import Readout

_MOST_SEEDS = 8


class Prototypes(NamedTuple):
    """Means of groups of keys. Each class's first stands at its place, and the others follow."""

    points: Floats
    rows: Floats
    owners: NDArray[np.intp]
    """The class of each, ascending among the others."""
    groups: NDArray[np.int32]
    """The prototype of each unit."""


def prototypes_of(readout: Readout) -> Prototypes:
    """Most classes of an encoder's vectors need only their mean."""
    n_classes, radius = len(readout.classes), readout.constants.prototype_radius
    firsts = np.empty((n_classes, len(readout.scaling.centre)), readout.dtype)
    groups = np.empty(readout.starts[-1], np.int32)
    others: list[Floats] = []
    owners = list(range(n_classes))
    for index, units in enumerate(readout.classes):
        keys, span = readout.keys(index), readout.units(index)
        firsts[index], groups[span] = (units.counts / units.rows).astype(keys.dtype) @ keys, index
        gaps = keys - firsts[index]
        if (distances := np.vecdot(gaps, gaps)).max() > radius:
            own = _covering_groups(keys, distances, radius)
            shares = (np.arange(own.max() + 1)[:, None] == own) * units.counts
            firsts[index], *rest = (shares / shares.sum(axis=1)[:, None]).astype(keys.dtype) @ keys
            groups[span] = np.where(own > 0, own + len(owners) - 1, index)
            others += rest
            owners += [index] * len(rest)
    points = np.vstack([firsts, *others]) if others else firsts
    rows = np.bincount(groups, readout.counts).astype(np.float64)
    return Prototypes(points, rows, np.array(owners), groups)


def _covering_groups(keys: Floats, distances: Floats, radius: float) -> NDArray[np.intp]:
    """The key farthest from all seeds is the next (Gonzalez, 1985), and the mean is the first.

    Keys that the seeds leave beyond the radius each make a group.
    """
    groups = np.zeros(len(keys), np.intp)
    for seed in range(1, _MOST_SEEDS):
        gaps = keys - keys[distances.argmax()]
        to_seed = np.vecdot(gaps, gaps)
        groups[to_seed < distances] = seed
        if (distances := np.minimum(distances, to_seed)).max() <= radius:
            break
    groups = np.where(distances > radius, _MOST_SEEDS + np.arange(len(keys)), groups)
    return np.unique(groups, return_inverse=True)[1]
