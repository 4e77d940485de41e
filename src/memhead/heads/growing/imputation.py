"""Guessing the missing features of an input, from the keys nearest to it in the others.

The export runs `guessed` on ONNX tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.readout import Readout

_VALUES_AT_ONCE = 2**22

Smallest = Callable[[Floats, int], NDArray[np.intp]]
"""Gives the places of so many of each row's least values, in any order."""


def impute(readout: Readout, vectors: Floats) -> Floats:
    keys, filled = all_keys(readout), vectors.copy()
    incomplete = np.flatnonzero(np.isnan(vectors).any(axis=1))
    widest = max(len(keys), readout.constants.imputation_keys * keys.shape[1])
    step, squares = max(_VALUES_AT_ONCE // widest, 1), keys * keys
    for start in range(0, len(incomplete), step):
        rows = incomplete[start : start + step]
        filled[rows] = guessed(readout, keys, squares, vectors[rows], _smallest)
    return filled


def all_keys(readout: Readout) -> Floats:
    return np.concatenate([readout.keys(index) for index in range(len(readout.classes))])


def guessed(
    readout: Readout, keys: Floats, squares: Floats, vectors: Floats, smallest: Smallest
) -> Floats:
    """Replace each NaN by a mean of the nearest keys, weighted by 1 / squared distance."""
    scaling, constants, is_missing = readout.scaling, readout.constants, np.isnan(vectors)
    present = 1 - is_missing.astype(keys.dtype)
    points = np.where(is_missing, 0.0, scaling.rows(vectors, keys.dtype))
    lengths = np.vecdot(points, points)[:, None]
    distances = lengths - 2 * points @ keys.T + present @ squares.T
    near = np.take(keys, _nearest(readout, distances, lengths, smallest), axis=0)
    # Measured again, since the sum above leaves only rounding of a distance near zero.
    offsets = (near - points[:, None]) * present[:, None]
    # A row that equals a key becomes that key, and counts as taught. Where most of it is
    # missing that is chance, so no key may then outweigh its neighbours.
    is_mostly_whole = present.sum(axis=1, keepdims=True) > len(scaling.centre) / 2
    closest = np.where(is_mostly_whole, constants.imputation_floor, 1.0)
    weights = 1 / np.maximum(np.vecdot(offsets, offsets), closest)
    shares = weights / weights.sum(axis=1, keepdims=True)
    blend = (shares[:, None] @ near).sum(axis=1)
    return np.where(is_missing, scaling.centre + blend / scaling.factors, vectors)


def _nearest(
    readout: Readout, distances: Floats, lengths: Floats, smallest: Smallest
) -> NDArray[np.intp]:
    """Keys that tie for the last places go in a fixed order, which mixes the classes.

    Ties are common in a table, and rounding would settle them differently in each runtime.
    """
    n_keys = readout.starts[-1]
    count = min(readout.constants.imputation_keys, n_keys)
    if not (rounding := readout.constants.imputation_rounding):
        return smallest(distances, count)
    found = np.take_along_axis(distances, smallest(distances, count), axis=1)
    last = found.max(axis=1, keepdims=True)
    margin, turns = rounding * (1 + lengths + last), np.arange(n_keys) * math.sqrt(2) % 1
    ranks = np.where(distances <= last + margin, turns, 1 + turns)
    return smallest(np.where(distances < last - margin, -1.0, ranks), count)


def _smallest(values: Floats, count: int) -> NDArray[np.intp]:
    return np.argpartition(values, count - 1, axis=1)[:, :count]
