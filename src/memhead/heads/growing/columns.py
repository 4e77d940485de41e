"""A table's cells as features for a kernel: ranks beside raw numbers, and categories one-hot.

The export runs `features` and `settled` on ONNX tensors.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import LARGEST_VALUE, Floats

GAP = -2 * LARGEST_VALUE
"""Stands for a missing number. It is below every real one."""


class Columns(NamedTuple):
    """Each feature is a sum of ramps of one column: Σ height·clip((cell − start) / run, 0, 1)."""

    had_gaps: NDArray[np.bool_]
    """For each column. In the others, a missing number is guessed."""
    fills: Floats
    """What the ramps are given in a gap."""
    ramp_columns: NDArray[np.int64]
    starts: Floats
    runs: Floats
    heights: Floats
    """These three have the shape (features, ramps)."""
    flag_columns: NDArray[np.int64]
    flag_bounds: Floats
    """Shape (2, flags). A flag is set if the cell is above the first, and at most the second."""


def settled(columns: Columns, cells: Floats, gaps: Floats) -> Floats:
    """Mark the gaps that mean something. `gaps` is 1 in each, and `cells` has a guess there."""
    return np.where(gaps * columns.had_gaps.astype(np.float64) > 0, GAP + 0 * cells, cells)


def features(columns: Columns, cells: Floats) -> Floats:
    parts = []
    if len(columns.ramp_columns):
        filled = np.where(cells > GAP, cells, columns.fills)
        values = np.take(filled, columns.ramp_columns[:, None], axis=1)
        climbed = np.clip((values - columns.starts) / columns.runs, 0.0, 1.0)
        parts.append(np.vecdot(climbed, columns.heights))
    if len(columns.flag_columns):
        values, (low, high) = np.take(cells, columns.flag_columns, axis=1), columns.flag_bounds
        parts.append(((values > low) & (values <= high)).astype(np.float64))
    return np.concatenate(parts, axis=1)
