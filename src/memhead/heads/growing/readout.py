"""From inputs to each class's energy: attend to the nearest classes, and measure those."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, as_targets
from memhead.heads.growing.kriging import ClassShape, krige, shape_class, small_class_factor
from memhead.heads.growing.scaling import Scaling
from memhead.heads.growing.settings import Constants
from memhead.heads.growing.units import ClassUnits

KEYS_AT_ONCE = 512
"""Keys are screened in blocks whose distances stay in the processor's cache."""


class Readout:
    """Measures inputs against a fixed set of classes, at one precision.

    A class is prepared when it is first attended to. Two threads may both prepare it: they get
    the same result, so there is no lock.
    """

    def __init__(
        self,
        classes: Sequence[ClassUnits],
        scaling: Scaling,
        constants: Constants,
        dtype: np.dtype[Any],
    ) -> None:
        self.classes = classes
        self.scaling = scaling
        self.constants = constants
        self.dtype = dtype
        self._shapes: dict[int, ClassShape] = {}

    @cached_property
    def usual_allowance(self) -> float:
        """What the energy of a typical row is lowered by because its class is small."""
        rows = [units.rows for units in self.classes]
        factors = [small_class_factor(count, self.constants) for count in rows]
        return float(np.average(np.log(factors), weights=rows))

    def shape(self, index: int) -> ClassShape:
        """Return the class at this place among the labels, prepared."""
        if index not in self._shapes:
            units = self.classes[index]
            keys = self.scaling.keys(units, self.dtype)
            self._shapes[index] = shape_class(units, keys, self.constants)
        return self._shapes[index]

    def measure(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the energies and the votes of scaled rows, each as (rows, classes).

        The lowest energy is the nearest class. A vote says that the class was taught that row.
        """
        queries = as_queries(points)
        size = (len(self.classes), len(points))
        energies, votes = np.full(size, -np.inf, self.dtype), np.zeros(size, self.dtype)
        if len(self.classes) <= self.constants.attended:
            for index in range(len(self.classes)):
                energies[index], votes[index] = krige(self.shape(index), queries, self.constants)
        else:
            nearest = self._screen(points)
            last = self.constants.attended - 1
            horizon = np.partition(nearest.T.copy(), last, axis=1)[:, last]
            attended = nearest <= horizon
            for index in np.flatnonzero(attended.any(axis=1)).tolist():
                rows = np.flatnonzero(attended[index])
                found = krige(self.shape(index), queries[rows], self.constants)
                energies[index, rows], votes[index, rows] = found
            # The other classes rank behind all of those, in the order of their nearest keys.
            beyond = energies.max(axis=0) + np.log((nearest + 1) / (horizon + 1))
            energies = np.where(attended, energies, beyond)
        return energies.T, votes.T

    def _screen(self, points: Floats) -> Floats:
        """Return each class's least squared distance to the points, as (classes, points)."""
        queries = as_queries(self.fold(points)).T
        nearest = np.empty((len(self.classes), len(points)), self.dtype)
        index = 0
        for targets, ends in self._screening_blocks:
            distances = targets @ queries
            for start, end in zip([0, *ends], ends, strict=False):
                np.minimum.reduce(distances[start:end], axis=0, out=nearest[index])
                index += 1
        return np.maximum(nearest, 0, out=nearest)

    def fold(self, points: Floats) -> Floats:
        """Add a wide vector's parts together. That keeps distances roughly, and zero exactly."""
        width = points.shape[1]
        parts = min(max(width // self.constants.screen_width, 1), 4)
        narrow = -(-width // parts)
        folded = points[:, :narrow].copy()
        for start in range(narrow, width, narrow):
            folded[:, : width - start] += points[:, start : start + narrow]
        return folded

    @cached_property
    def _screening_blocks(self) -> list[tuple[Floats, list[int]]]:
        """The folded keys of a few classes at a time, with the row at which each class ends."""
        blocks = []
        keys: list[Floats] = []
        ends: list[int] = []
        for index, units in enumerate(self.classes):
            keys.append(self.scaling.keys(units, self.dtype))
            ends.append(len(units.counts) + (ends[-1] if ends else 0))
            if ends[-1] >= KEYS_AT_ONCE or index == len(self.classes) - 1:
                blocks.append((as_targets(self.fold(np.concatenate(keys))), ends))
                keys, ends = [], []
        return blocks
