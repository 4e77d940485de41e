"""Finding a table's ranks, scales and categories from the examples."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.columns import GAP, Columns
from memhead.heads.growing.examples import largest_quota

_RAMPS = 16
_MOST_DEVIATIONS = 6.0
_MOST_FLAGS = 384
_HALF_A_STEP = 2.0**-24
"""Less than the distance between any two categories' cells."""


def fit_columns(cells: Floats, n_numbers: int) -> Columns:
    """`cells` has GAP for a missing number. A number's two features have a variance of ½ each."""
    ramps: list[tuple[int, Floats, Floats]] = []
    flags: list[tuple[int, float, float]] = []
    had_gaps = (cells == GAP).any(axis=0)
    fills = np.zeros(cells.shape[1])
    for column in range(n_numbers):
        values = cells[cells[:, column] > GAP, column]
        if had_gaps[column] and len(values):
            flags.append((column, 2 * GAP, GAP))
        if len(values) and values.min() < values.max():
            fills[column] = np.median(values)
            ramps += [(column, *make(values)) for make in (_ranks, _standardised)]
    found = [categories(column) for column in cells.T[n_numbers:]]
    quota = largest_quota(np.array([len(sizes) for _, sizes in found]), _MOST_FLAGS) if found else 0
    for column, (bounds, sizes) in enumerate(found, n_numbers):
        commonest = np.argsort(-sizes, kind="stable")[: quota if len(sizes) > 1 else 0]
        flags += [(column, low, high) for low, high in bounds[commonest]]

    starts, runs, heights = np.zeros((3, len(ramps), _RAMPS))
    runs[:] = 1
    for at, (_, knots, levels) in enumerate(ramps):
        used = slice(len(knots) - 1)
        starts[at, used], runs[at, used] = knots[:-1], np.diff(knots)
        heights[at, used] = np.diff(levels) * 0.5**0.5
    ramp_columns, flag_columns = (np.array([it[0] for it in of], np.int64) for of in (ramps, flags))
    bounds = np.array([it[1:] for it in flags]).reshape(-1, 2).T
    return Columns(had_gaps, fills, ramp_columns, starts, runs, heights, flag_columns, bounds)


def categories(cells: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Return the bounds of each category in a column, in order, and how many cells it has.

    One that shares its signs with no other takes any fraction, since older vectors have none.
    """
    values, sizes = np.unique(cells, return_counts=True)
    signs = np.floor(values)
    _, groups, n_sharing = np.unique(signs, return_inverse=True, return_counts=True)
    is_alone = n_sharing[groups] == 1
    low = np.where(is_alone, signs, values) - _HALF_A_STEP
    return np.column_stack([low, np.where(is_alone, signs + 1 - _HALF_A_STEP, values)]), sizes


def _ranks(values: Floats) -> tuple[Floats, Floats]:
    """Return quantiles, and the rank of each in deviations. Ties share their middle rank."""
    ordered = np.sort(values)
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _RAMPS + 1), method="nearest"))
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    return knots, ranks / np.interp(values, knots, ranks).std()


def _standardised(values: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the range that counts, and those in deviations."""
    reach = max(_MOST_DEVIATIONS * values.std(), np.spacing(np.abs(values).max()))
    ends = np.array([-1, 1])
    return values.mean() + reach * ends, _MOST_DEVIATIONS * ends
