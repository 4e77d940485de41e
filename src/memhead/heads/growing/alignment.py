"""Alignment: one kernel ridge regression from all classes' keys to their labels.

A class's units say where it is, but not what sets it apart from its neighbours. The regression
learns that. It reads the units alone, so it can be made again after any change.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.scaling import Scaling
from memhead.heads.growing.settings import Constants
from memhead.heads.growing.units import ClassUnits

_CENTRES_AT_ONCE = 512
_MOST_TRUSTED_ROWS = 16
"""A key of more rows is trusted no further, which keeps the weights small enough for float16."""


class Alignment(NamedTuple):
    """A row's scores are Σⱼ weightsⱼ / (1 + ‖x − centreⱼ‖² / kernel_width)."""

    centres: NDArray[np.int64]
    """Which units are centres, counting through all classes in order."""
    weights: NDArray[np.float16]
    """Shape (centres, classes)."""


def fit_alignment(
    classes: Sequence[ClassUnits], scaling: Scaling, constants: Constants, dtype: np.dtype[Any]
) -> Alignment:
    """Solve (K + ridge/√n)·weights = labels, less their mean, for the kernel K of the centres."""
    from scipy.linalg import cho_factor, cho_solve  # Slow to import, and only needed here.

    centres = _choose_centres(classes, constants.most_centres)
    if len(classes) == 1 or not len(centres):
        return Alignment(centres[:0], np.zeros((0, len(classes)), np.float16))
    points = _centre_keys(classes, scaling, centres, dtype)
    queries, targets = as_queries(points), as_targets(points)
    system = np.empty((len(centres), len(centres)), np.float32)
    for start in range(0, len(centres), _CENTRES_AT_ONCE):
        end = start + _CENTRES_AT_ONCE
        # The factorisation reads one triangle only.
        system[start:end, :end] = _kernel(queries[start:end], targets[:end], constants)
    counts = np.concatenate([units.counts for units in classes])[centres]
    np.fill_diagonal(system, 1 + constants.ridge / np.sqrt(np.minimum(counts, _MOST_TRUSTED_ROWS)))

    owners = np.repeat(np.arange(len(classes)), [len(units.counts) for units in classes])[centres]
    labels = np.full((len(centres), len(classes)), -1 / len(classes), np.float32, order="F")
    labels[np.arange(len(centres)), owners] += 1
    factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
    weights = cho_solve(factor, labels, overwrite_b=True, check_finite=False)
    return Alignment(centres, np.ascontiguousarray(weights, np.float16))


def centre_targets(
    classes: Sequence[ClassUnits], scaling: Scaling, alignment: Alignment, dtype: np.dtype[Any]
) -> Floats:
    """Return the centres in the form that `aligned_scores` takes."""
    return as_targets(_centre_keys(classes, scaling, alignment.centres, dtype))


def aligned_scores(
    queries: Floats, targets: Floats, weights: Floats, constants: Constants
) -> Floats:
    """Return the regression's answer, of shape (queries, classes)."""
    scores = np.zeros((len(queries), weights.shape[1]), queries.dtype)
    for start in range(0, len(targets), _CENTRES_AT_ONCE):
        block = slice(start, start + _CENTRES_AT_ONCE)
        scores += _kernel(queries, targets[block], constants) @ weights[block]
    return scores


def _kernel(queries: Floats, targets: Floats, constants: Constants) -> Floats:
    values = squared_distances(queries, targets)
    values += constants.kernel_width
    np.divide(constants.kernel_width, values, out=values)
    return values


def _choose_centres(classes: Sequence[ClassUnits], most: int) -> NDArray[np.int64]:
    """Take all units, or else an equal quota from each class: its heaviest, then its newest."""
    sizes = np.array([len(units.counts) for units in classes])
    quota = int(sizes.max())
    while np.minimum(sizes, quota).sum() > most:
        quota -= 1
    chosen = [
        start + np.sort(np.argsort(units.counts, kind="stable")[::-1][:quota])
        for start, units in zip(np.cumsum(sizes) - sizes, classes, strict=True)
    ]
    return np.concatenate(chosen).astype(np.int64)


def _centre_keys(
    classes: Sequence[ClassUnits],
    scaling: Scaling,
    centres: NDArray[np.int64],
    dtype: np.dtype[Any],
) -> Floats:
    starts = np.cumsum([0, *(len(units.counts) for units in classes)])
    by_class = np.split(centres, np.searchsorted(centres, starts[1:-1]))
    return np.concatenate(
        [
            scaling.keys(units, dtype)[chosen - start]
            for units, start, chosen in zip(classes, starts, by_class, strict=False)
        ]
    )
