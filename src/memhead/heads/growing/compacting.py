"""The alignment of a compact head: its regressions have the groups' means for centres, but are
fitted to all the rows, before those are dropped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from memhead.heads.base import Floats
from memhead.heads.growing import aligning
from memhead.heads.growing.aligned import Alignment, attention
from memhead.heads.growing.centres import assign_centres, centres_of
from memhead.heads.growing.columns import GAP
from memhead.heads.growing.discriminant import fit_discriminant
from memhead.heads.growing.distances import as_queries
from memhead.heads.growing.examples import Examples, gather, sample
from memhead.heads.growing.freezing import freeze
from memhead.heads.growing.grouping import summarised
from memhead.heads.growing.left_out_members import points_of
from memhead.heads.growing.members import members_of
from memhead.heads.growing.readout import Readout, measure_nearest
from memhead.heads.growing.regression import Kernel, Regression, scorer_of
from memhead.heads.growing.ridge import as_stored, kernel_matrix
from memhead.heads.growing.units import ClassUnits

_MOST_CENTRES, _MOST_HELD, _HELD_STEP = 4096, 1024, 6
_RIDGE = 0.003
_ROWS_AT_ONCE = 2048


def fit_compact_alignment(
    compact: Readout, classes: Sequence[tuple[ClassUnits, NDArray[np.intp]]]
) -> Alignment:
    """`classes` are those that `compact` was made from, in its order, with their units' groups.

    The blend is fitted to some rows, as a twin that was made without them answers them.
    """
    if compact.needs_shortlist:
        return _fit_for_many(compact, classes)
    whole, layout = replace(compact, classes=tuple(it for it, _ in classes)), compact.layout
    rows = gather(whole)
    testable = np.flatnonzero(rows.is_fair & (rows.places % _HELD_STEP == 1))
    if not (len(classes) > 1 and len(testable)):
        return Alignment()
    held = sample(rows.truth, testable, _MOST_HELD)
    fitted, opinions = aligning.fit_experts(whole, rows, held)
    fewer = [
        summarised(units, own, layout, rows.places[held[rows.truth[held] == index]])
        for index, (units, own) in enumerate(classes)
    ]
    twin = freeze(fewer, layout, compact.scaling, compact.constants, compact.dtype)
    rest = Examples._make(np.delete(it, held, axis=0) for it in rows)
    for name in ("dense", "table"):
        if expert := getattr(fitted, name):
            every, means, others, their_means = (
                _moved(fitted, name, it) for it in (rows, gather(compact), rest, gather(twin))
            )
            kernel = expert.regression.kernel
            trial = scorer_of(_regression(others, their_means, kernel), their_means)
            opinions = opinions._replace(**{name: trial.scores(every.points[held])})
            regression = _regression(every, means, kernel)
            fitted = fitted._replace(**{name: expert._replace(regression=regression)})
    points = points_of(whole, rows, held)[0].astype(twin.dtype)
    energies, _ = measure_nearest(twin, points, attention(twin, opinions.dense, opinions.table))
    return aligning.blended(fitted, compact, opinions._replace(energies=energies), rows, held)


def _fit_for_many(
    compact: Readout, classes: Sequence[tuple[ClassUnits, NDArray[np.intp]]]
) -> Alignment:
    def frozen(own: list[ClassUnits]) -> Readout:
        made = freeze(own, compact.layout, compact.scaling, compact.constants, compact.dtype)
        return replace(made, none=compact.none)

    def without(held: dict[int, int]) -> Readout:
        fewer = list(compact.classes)
        for index, key in held.items():
            units, groups = classes[index]
            member = np.flatnonzero(members_of(units, 0).owners == key)
            fewer[index] = summarised(units, groups, compact.layout, member)
        return frozen(fewer)

    return fit_discriminant(frozen([units for units, _ in classes]), without)


def _moved(fitted: Alignment, name: str, examples: Examples) -> Examples:
    if name == "dense" and fitted.dense:
        return examples.moved(fitted.dense.metric)
    assert fitted.table
    assert fitted.columns
    return examples.at(fitted.table.points(fitted.columns, np.nan_to_num(examples.cells, nan=GAP)))


def _regression(rows: Examples, means: Examples, kernel: Kernel) -> Regression:
    """Solve (AᵀA + ridge·K)·W = AᵀY, for the kernels A from rows to centres and K among them."""
    none = np.empty(0, np.intp)
    assignments = assign_centres(means.points, means.weights, means.truth, none, _MOST_CENTRES)
    centres, n_classes = centres_of(means, assignments), int(rows.truth.max()) + 1
    targets = centres.targets(kernel.added)
    matrix: Floats = _RIDGE * kernel_matrix(centres, kernel).astype(np.float64)
    matrix[np.diag_indices_from(matrix)] = _RIDGE
    sums = np.zeros((len(targets), n_classes))
    for start in range(0, len(rows.truth), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        values = kernel.between(as_queries(rows.points[part]), targets).astype(np.float64)
        matrix += values.T @ values
        sums += values.T @ ((rows.truth[part, None] == np.arange(n_classes)) - 1 / n_classes)
    weights = linalg.solve(matrix, sums, assume_a="sym", overwrite_a=True, check_finite=False)
    return as_stored(centres, kernel, assignments, weights.astype(np.float32))
