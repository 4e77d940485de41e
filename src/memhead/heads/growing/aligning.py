"""Alignment: learning what sets the classes apart, from their units' members.

A class's keys say where it is, but not what tells it from its neighbours. Experts learn that, and
leave-one-out blends them. All reads the units alone, so it can be made again after any change.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.aligned import Alignment, DenseExpert, TableExpert, attention
from memhead.heads.growing.blending import Opinions, fit_blend
from memhead.heads.growing.column_fitting import fit_columns
from memhead.heads.growing.columns import GAP, features
from memhead.heads.growing.discriminant import fit_discriminant
from memhead.heads.growing.examples import Examples, gather, sample
from memhead.heads.growing.left_out_members import left_out_energies
from memhead.heads.growing.readout import Readout
from memhead.heads.growing.regression import applied
from memhead.heads.growing.ridge import fit_regression
from memhead.heads.growing.searching import choose_for_dense, choose_for_table

_MOST_DENSE_CENTRES, _MOST_TABLE_CENTRES = 10240, 8192
"""A regression solves one linear system of at most this many equations."""
_MOST_HELD = 2048
_MOST_SEARCHED, _MOST_SEARCHED_CLASSES = 1536, 128
_LEAST_FOR_TREES = 40


def fit_alignment(readout: Readout) -> Alignment:
    if readout.needs_shortlist:
        return fit_discriminant(readout)
    if len(readout.classes) < 2:
        return Alignment()
    examples = gather(readout)
    truth = examples.truth
    testable = np.flatnonzero(examples.is_fair & (np.bincount(truth)[truth] > 1))
    if not len(testable):  # Nothing could say how far an expert is to be trusted.
        return Alignment()
    held = sample(truth, testable, _MOST_HELD)
    fitted, opinions = fit_experts(readout, examples, held)
    attended = attention(readout, opinions.dense, opinions.table)
    opinions = opinions._replace(energies=left_out_energies(readout, examples, held, attended))
    return blended(fitted, readout, opinions, examples, held)


def blended(
    fitted: Alignment,
    readout: Readout,
    opinions: Opinions,
    examples: Examples,
    held: NDArray[np.intp],
) -> Alignment:
    is_whole = ~np.isnan(examples.cells[held]).any(axis=1, keepdims=True)
    truth, stands_for = examples.truth[held], examples.weights[held]
    blend, is_useless = fit_blend(readout, opinions, truth, stands_for, is_whole=is_whole)
    trees = fitted.trees if blend.weights[-1].any() else None
    return fitted._replace(blend=blend, trees=trees, is_useless=is_useless)


def fit_experts(
    readout: Readout, examples: Examples, held: NDArray[np.intp]
) -> tuple[Alignment, Opinions]:
    """Also return what each makes of the held examples, were they absent."""
    truth, layout, searched = examples.truth, readout.layout, _searched(examples.truth)
    classes = np.unique(truth[searched], return_inverse=True)[1]
    fitted, opinions = Alignment(), Opinions(np.empty(0))
    if examples.points.shape[1]:
        metric, kernel, ridge = choose_for_dense(examples.points[searched], classes, layout.inner)
        moved = examples.moved(metric)
        regression, scores = fit_regression(moved, held, kernel, ridge, _MOST_DENSE_CENTRES)
        fitted = fitted._replace(dense=DenseExpert(metric, regression))
        opinions = opinions._replace(dense=scores)
    cells = np.nan_to_num(examples.cells, nan=GAP)
    columns = fit_columns(cells, layout.numbers) if layout.columns else None
    if columns and len(columns.ramp_columns) + len(columns.flag_columns):
        points = np.concatenate([features(columns, it) for it in _in_parts(cells)], dtype="f4")
        points -= (centre := points.mean(axis=0))
        metric, kernel, ridge = choose_for_table(points[searched], classes)
        moved = examples.at(applied(metric, points))
        regression, scores = fit_regression(moved, held, kernel, ridge, _MOST_TABLE_CENTRES)
        fitted = fitted._replace(columns=columns, table=TableExpert(centre, metric, regression))
        opinions = opinions._replace(table=scores)
        if len(truth) >= _LEAST_FOR_TREES:
            from memhead.heads.growing.boosting import fit_trees  # Numba takes a second to load.

            if found := fit_trees(cells, layout.numbers, truth, _as_priors(readout, examples)):
                fitted = fitted._replace(trees=found[0])
                opinions = opinions._replace(trees=found[1][held])
    return fitted, opinions


def _searched(truth: NDArray[np.intp]) -> NDArray[np.intp]:
    """Of many classes, it takes some, so that each has enough rows to say anything."""
    largest = np.argsort(-np.bincount(truth), kind="stable")[:_MOST_SEARCHED_CLASSES]
    return sample(truth, np.flatnonzero(np.isin(truth, largest)), _MOST_SEARCHED)


def _in_parts(cells: Floats) -> list[Floats]:
    return np.array_split(cells, -(-cells.size // 2**16))


def _as_priors(readout: Readout, examples: Examples) -> Floats:
    """Weigh the examples so that classes are as common as "auto" has them, with a mean of 1."""
    weights: Floats = examples.weights * (readout.usual_priors / readout.rows)[examples.truth]
    weights /= weights.mean()
    return weights
