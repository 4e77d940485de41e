"""Finding the classes that were taught a row, without comparing it with every key."""

from __future__ import annotations

import itertools

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.readout import Readout

_DIRECTIONS = 6


class KeyIndex:
    """A k-d tree of the keys along a few directions, in which no distance is longer than it was."""

    def __init__(self, readout: Readout) -> None:
        from scipy.spatial import KDTree  # Slow to import.

        drawn = np.random.default_rng(0).normal(size=(len(readout.scaling.centre), _DIRECTIONS))
        self._directions = np.linalg.qr(drawn)[0].astype(readout.dtype)
        self._starts, self._votes = np.array(readout.starts), readout.votes
        self._radius = readout.constants.match_radius**0.5
        keys = np.empty((readout.starts[-1], self._directions.shape[1]))
        for index in range(len(readout.classes)):
            keys[readout.units(index)] = readout.keys(index) @ self._directions
        self._tree = KDTree(keys, balanced_tree=False)

    def matches(self, points: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """Return rows, classes that have such keys, and their votes. None is missed, few false."""
        found = self._tree.query_ball_point(points @ self._directions, self._radius)
        units = np.fromiter(itertools.chain.from_iterable(found), np.intp)
        rows = np.repeat(np.arange(len(points)), [len(own) for own in found])
        classes, size = np.searchsorted(self._starts, units, side="right") - 1, len(self._starts)
        pairs, places = np.unique(rows * size + classes, return_inverse=True)
        return pairs // size, pairs % size, np.bincount(places, self._votes[units]).astype(float)
