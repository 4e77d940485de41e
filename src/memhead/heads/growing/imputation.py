"""Guessing the missing features of an input, from the keys nearest to it in the others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.scaling import Scaling
from memhead.heads.growing.units import ClassUnits

_NEIGHBOURS = 5
_VALUES_AT_ONCE = 2**22


def impute(vectors: Floats, classes: Sequence[ClassUnits], scaling: Scaling) -> Floats:
    """Replace each NaN by a mean of the nearest keys, weighted by 1 / squared distance."""
    keys = np.concatenate([scaling.keys(units, np.dtype(np.float64)) for units in classes])
    squares, count = keys * keys, min(_NEIGHBOURS, len(keys))
    filled = vectors.copy()
    incomplete = np.flatnonzero(np.isnan(vectors).any(axis=1))
    step = max(_VALUES_AT_ONCE // len(keys), 1)
    for start in range(0, len(incomplete), step):
        rows = incomplete[start : start + step]
        present = ~np.isnan(vectors[rows])
        points = np.nan_to_num(scaling.rows(vectors[rows], keys.dtype))
        distances = (points * points).sum(axis=1)[:, None] - 2 * points @ keys.T
        distances += present @ squares.T
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        # A row that equals a key becomes that key, and counts as taught. Where most of it is
        # missing that is chance, so no key may then outweigh its neighbours.
        closest = np.where(present.mean(axis=1, keepdims=True) > 0.5, 1e-12, 1.0)
        weights = 1 / np.maximum(np.take_along_axis(distances, nearest, axis=1), closest)
        blend = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1)[:, None], keys[nearest])
        filled[rows] = np.where(present, vectors[rows], scaling.centre + blend / scaling.factors)
    return filled
