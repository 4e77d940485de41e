"""From inputs to each class's energy. Only this and alignment look across classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.alignment import Alignment, aligned_scores, centre_targets
from memhead.heads.growing.distances import as_queries, as_targets
from memhead.heads.growing.kriging import ClassShape, measure, shape_class
from memhead.heads.growing.scaling import Scaling
from memhead.heads.growing.settings import Constants
from memhead.heads.growing.units import ClassUnits

_VALUES_AT_ONCE = 2**21
"""The most numbers in a working array, unless one row needs more."""
_KEYS_AT_ONCE = 512
"""Keys are screened in blocks whose distances stay in the processor's cache."""


class Evidence(NamedTuple):
    """What the units say of n rows. Each array has the shape (n, classes)."""

    energies: Floats
    """The lowest is the nearest class."""
    votes: Floats
    """Above zero where the row was taught to the class."""
    scores: Floats | None
    """Alignment's scores, near 1 for the row's own class and near 0 for others."""


class Readout:
    """Measures inputs against a fixed set of classes, at one precision.

    A class is prepared when it is first attended to. Two threads may both prepare it: they get
    the same result, so there is no lock.
    """

    def __init__(
        self,
        classes: Sequence[ClassUnits],
        scaling: Scaling,
        alignment: Alignment | None,
        constants: Constants,
        dtype: np.dtype[Any],
    ) -> None:
        self.classes = classes
        self.scaling = scaling
        self._alignment = alignment
        self.constants = constants
        self._dtype = dtype
        self._shapes: dict[int, ClassShape] = {}

    @property
    def aligned(self) -> bool:
        return self._alignment is not None

    def evidence(self, vectors: Floats) -> Iterator[tuple[slice, Evidence]]:
        """Yield the evidence for the rows, a chunk at a time."""
        widest = max(vectors.shape[1], len(self.classes), _KEYS_AT_ONCE)
        step = max(_VALUES_AT_ONCE // widest, 1)
        for start in range(0, len(vectors), step):
            chunk = slice(start, start + step)
            yield chunk, self._measure(self.scaling.rows(vectors[chunk], self._dtype))

    def shape(self, index: int) -> ClassShape:
        """Return the class at this place among the labels, prepared."""
        if index not in self._shapes:
            units = self.classes[index]
            keys = self.scaling.keys(units, self._dtype)
            self._shapes[index] = shape_class(units, keys, self.constants)
        return self._shapes[index]

    def _measure(self, points: Floats) -> Evidence:
        queries = as_queries(points)
        size = (len(self.classes), len(points))
        energies, votes = np.full(size, -np.inf, self._dtype), np.zeros(size, self._dtype)
        if len(self.classes) <= self.constants.attended:
            for index in range(len(self.classes)):
                energies[index], votes[index] = measure(self.shape(index), queries, self.constants)
        else:
            nearest = self._screen(points)
            last = self.constants.attended - 1
            horizon = np.partition(nearest.T.copy(), last, axis=1)[:, last]
            attended = nearest <= horizon
            for index in np.flatnonzero(attended.any(axis=1)).tolist():
                rows = np.flatnonzero(attended[index])
                found = measure(self.shape(index), queries[rows], self.constants)
                energies[index, rows], votes[index, rows] = found
            # The other classes rank behind all of those, in the order of their nearest keys.
            beyond = energies.max(axis=0) + np.log((nearest + 1) / (horizon + 1))
            energies = np.where(attended, energies, beyond)

        scores = None
        if self._alignment is not None and len(self._alignment.centres):
            scores = aligned_scores(queries, *self._centres, self.constants)
        return Evidence(energies.T, votes.T, scores)

    def _screen(self, points: Floats) -> Floats:
        """Return each class's least squared distance to the points, as (classes, points)."""
        queries = as_queries(self._fold(points)).T
        nearest = np.empty((len(self.classes), len(points)), self._dtype)
        index = 0
        for targets, ends in self._screening_blocks:
            distances = targets @ queries
            for start, end in zip([0, *ends], ends, strict=False):
                np.minimum.reduce(distances[start:end], axis=0, out=nearest[index])
                index += 1
        return np.maximum(nearest, 0, out=nearest)

    def _fold(self, points: Floats) -> Floats:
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
            keys.append(self.scaling.keys(units, self._dtype))
            ends.append(len(units.counts) + (ends[-1] if ends else 0))
            if ends[-1] >= _KEYS_AT_ONCE or index == len(self.classes) - 1:
                blocks.append((as_targets(self._fold(np.concatenate(keys))), ends))
                keys, ends = [], []
        return blocks

    @cached_property
    def _centres(self) -> tuple[Floats, Floats]:
        assert self._alignment is not None
        targets = centre_targets(self.classes, self.scaling, self._alignment, self._dtype)
        return targets, self._alignment.weights.astype(self._dtype)
