"""Kriging where each row has classes of its own, and few rows share one.

Each class then costs two small products, and all else is done at once for all classes of one
size. The keys are read as they are stored, since a scaled copy would double the model's memory.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.kriging import bordered_inverse, variogram
from memhead.heads.growing.readout import Readout, compare, count_votes


class _Solved(NamedTuple):
    keys: Floats
    """Unscaled offsets from the class's origin, a column for each."""
    inverse: Floats
    """A⁻¹, so that D = bᵀA⁻¹b."""


class PairMeasurer:
    """A class is solved when a row first needs it."""

    def __init__(self, readout: Readout) -> None:
        self._readout, self._starts = readout, np.array(readout.starts)
        self._factors = readout.scaling.factors.astype(readout.dtype)
        self._squares = np.empty(readout.starts[-1], readout.dtype)
        self._solved = functools.cache(self._solve)

    def __reduce__(self) -> tuple[object, ...]:
        return PairMeasurer, (self._readout,)

    def measure(self, points: Floats, columns: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Return the energy and the votes of each scaled row in each of its `columns`' classes."""
        classes = columns.ravel()
        sizes = self._starts[classes + 1] - self._starts[classes]
        order = np.lexsort((classes, sizes))
        errors, votes = np.empty((2, len(classes)), points.dtype)
        for pairs in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
            own = points[pairs // columns.shape[1]]
            errors[pairs], votes[pairs] = self._of_one_size(own, classes[pairs])
        energies = compare(errors, self._readout.slopes[classes], self._readout.offsets[classes])
        return energies.reshape(columns.shape), votes.reshape(columns.shape)

    def _of_one_size(self, points: Floats, classes: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """`classes` are sorted, and `points` is used up."""
        readout, constants = self._readout, self._readout.constants
        present, firsts, places = np.unique(classes, return_index=True, return_inverse=True)
        solved = [self._solved(index) for index in present.tolist()]
        spans = [*itertools.starmap(slice, itertools.pairwise([*firsts.tolist(), len(classes)]))]
        units = self._starts[classes, None] + np.arange(solved[0].keys.shape[1])
        # With the factors f, ‖x − f·k‖² = ‖x‖² − 2(f·x)·k + ‖f·k‖².
        points -= self._origins(present.tolist())[places]
        distances = np.vecdot(points, points)[:, None] + self._squares[units]
        points *= self._factors
        distances -= 2 * _products(points, spans, [it.keys for it in solved])
        distances = np.maximum(distances, 0, out=distances)
        sides = np.ones((len(points), units.shape[1] + 1), points.dtype)
        sides[:, :-1] = variogram(distances, constants)
        errors = np.vecdot(_products(sides, spans, [it.inverse for it in solved]), sides)
        votes = count_votes(distances, readout.votes[units], constants)
        return np.maximum(errors, constants.least_error), votes

    def _origins(self, classes: list[int]) -> Floats:
        readout = self._readout
        origins = np.array([readout.classes[index].origin for index in classes])
        origins -= readout.scaling.centre
        scaled: Floats = origins.astype(readout.dtype) * self._factors
        return scaled

    def _solve(self, index: int) -> _Solved:
        readout, units = self._readout, self._readout.units(index)
        scaled, keys = readout.keys(index), readout.classes[index].keys
        inverse, _ = bordered_inverse(scaled, readout.noise[units], readout.constants)
        if readout.scaling.is_wild:  # Its keys may have been clipped.
            keys = (scaled - self._origins([index])) / self._factors
        offsets = keys * self._factors
        self._squares[units] = np.vecdot(offsets, offsets)
        return _Solved(keys.T, inverse.astype(readout.dtype))


def _products(rows: Floats, spans: Sequence[slice], matrices: Sequence[Floats]) -> Floats:
    """Multiply each span of the rows by its own matrix."""
    found = np.empty((len(rows), matrices[0].shape[1]), rows.dtype)
    for span, matrix in zip(spans, matrices, strict=True):
        rows[span].dot(matrix, found[span])
    return found
