"""Guessing the missing features of an input, from the keys nearest to it in the others."""

from __future__ import annotations

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.readout import Readout

_VALUES_AT_ONCE = 2**22


def impute(readout: Readout, vectors: Floats) -> Floats:
    """Replace each NaN by a mean of the nearest keys, weighted by 1 / squared distance."""
    scaling, constants = readout.scaling, readout.constants
    keys = np.concatenate([readout.keys(index) for index in range(len(readout.classes))])
    squares, count = keys * keys, min(constants.imputation_keys, len(keys))
    filled = vectors.copy()
    incomplete = np.flatnonzero(np.isnan(vectors).any(axis=1))
    step = max(_VALUES_AT_ONCE // len(keys), 1)
    for start in range(0, len(incomplete), step):
        rows = incomplete[start : start + step]
        present = ~np.isnan(vectors[rows])
        points = np.nan_to_num(scaling.rows(vectors[rows], keys.dtype, constants.farthest))
        distances = (points * points).sum(axis=1)[:, None] - 2 * points @ keys.T
        distances += present @ squares.T
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        # A row that equals a key becomes that key, and counts as taught. Where most of it is
        # missing that is chance, so no key may then outweigh its neighbours.
        is_mostly_whole = present.mean(axis=1, keepdims=True) > 0.5
        closest = np.where(is_mostly_whole, constants.imputation_floor, 1.0)
        weights = 1 / np.maximum(np.take_along_axis(distances, nearest, axis=1), closest)
        blend = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1)[:, None], keys[nearest])
        filled[rows] = np.where(present, vectors[rows], scaling.centre + blend / scaling.factors)
    return filled
