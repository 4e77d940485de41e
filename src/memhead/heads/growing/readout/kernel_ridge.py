"""Fitting kernel ridge regression to the labels, with leave-one-out in closed form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import Examples, Places, as_matrix, golden
from memhead.heads.growing.readout.draws import draws_of
from memhead.heads.growing.readout.keys import Keys, bare_keys
from memhead.heads.growing.readout.late import Targets, targets_of
from memhead.heads.growing.readout.local import LEAST_NOISE, trusted
from memhead.heads.growing.readout.readout import Fit, Regression
from memhead.heads.growing.views.time import lags_of
from memhead.heads.growing.views.view import View, summed

_MOST_EQUATIONS = 10240
"""The size of the largest linear system that is solved."""
_MOST_CENTRES, _MOST_TABLE_CENTRES = 3 * _MOST_EQUATIONS, 8192
"""A table's kernel is narrow, so `local` makes as much of its further rows as a regression does."""
_LEAST_RIDGE = 2 * LEAST_NOISE
"""The least that the search tries. Sharing out takes none lower, for the sake of float32."""
_ROWS_AT_ONCE, _JITTER = 512, 1e-5
_MOST_ROUNDING = 0.005
"""Weights are stored in float16 if that moves a score by no more."""


class Solution(NamedTuple):
    weights: Floats
    left_out_scores: Floats


class Fitted(NamedTuple):
    regression: Regression
    left_out_scores: Floats
    """Those of the held examples, were each absent."""
    targets: Targets | None
    """With several labels a row, what it was fitted to."""


def fit_regression(fit: Fit, examples: Examples, n_labels: int, held: Places) -> Fitted:
    """With more examples than one system takes, average the regressions on several draws of them.

    That is nearly as accurate as one on all (Zhang, Duchi and Wainwright, 2015), and its time
    grows only as the examples do.
    """
    most = _MOST_CENTRES if fit.dense else _MOST_TABLE_CENTRES
    draws = draws_of(examples.truth, held, most, min(most, _MOST_EQUATIONS))
    shares = np.bincount(np.concatenate(draws), minlength=len(examples)) / len(draws)
    # A row that is in only some of the draws stands for as many more rows in those.
    ridges = np.maximum(fit.ridge * shares, min(fit.ridge, _LEAST_RIDGE))
    centres, others = np.flatnonzero(shares), np.flatnonzero(shares == 0)
    weights: Floats = np.zeros((len(centres), n_labels), np.float32)
    held_scores, base = np.zeros((len(held), n_labels), np.float32), base_of(examples, n_labels)
    fresh = fit.drift.freshness(lags_of(examples)) if fit.drift else None
    for draw in draws:
        solution, targets = _fit_draw(
            fit.views, examples, n_labels, draw, held, ridges[draw], fresh
        )
        weights[centres.searchsorted(draw)] += solution.weights / len(draws)
        held_scores += solution.left_out_scores / len(draws)
    keys = bare_keys(fit.views, examples, centres)
    scores = _scores(fit.views, examples, others, centres, keys, weights, fresh) + base
    if fresh is not None:
        weights = weights * (1 + fresh[centres, None])
    regression = as_stored(fit.views, examples, keys, centres, weights, base)
    residuals = (as_matrix(examples.truth[others], n_labels) - scores).astype(np.float16)
    return Fitted(regression._replace(residuals=residuals), held_scores + base, targets)


def _fit_draw(
    views: Sequence[View],
    examples: Examples,
    n_labels: int,
    draw: Places,
    held: Places,
    ridges: Floats,
    fresh: Floats | None,
) -> tuple[Solution, Targets | None]:
    """The draw ends with its held examples. The scores are those of all held, less the base."""
    keys = bare_keys(views, own := examples.take(draw))
    matrix = kernel_matrix(views, keys, is_whole=own.marks is not None)
    for start in range(0, len(draw), _ROWS_AT_ONCE) if fresh is not None else ():
        part = slice(start, start + _ROWS_AT_ONCE)
        matrix[part] *= _in_time(fresh, draw[part], draw)
    labels, targets = as_matrix(own.truth, n_labels), None
    if own.marks is not None and own.ages is not None:
        noise = (ridges / trusted(own.copies, ridges)).astype(np.float32)
        by_time = np.argsort(-own.ages, kind="stable")
        labels = (targets := targets_of(matrix, noise, labels, own.marks, by_time)).values
        targets = targets._replace(values=labels[np.argsort(draw)])
    n_held = int((is_drawn := np.isin(held, draw)).sum())
    weights, left_out = solve(matrix, ridges, own, labels - base_of(own, n_labels), n_held)
    del matrix
    scores = np.empty((len(held), n_labels), np.float32)
    scores[is_drawn] = left_out
    scores[~is_drawn] = _scores(views, examples, held[~is_drawn], draw, keys, weights, fresh)
    return Solution(weights, scores), targets


def _scores(
    views: Sequence[View],
    examples: Examples,
    rows: Places,
    centres: Places,
    keys: Keys,
    weights: Floats,
    fresh: Floats | None,
) -> Floats:
    """Return the scores of some examples, each at its own time. `keys` are the centres'."""
    own = bare_keys(views, examples, rows)
    scores = np.empty((len(rows), weights.shape[1]), np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        values = between(views, own, part, keys) * _in_time(fresh, rows[part], centres)
        scores[part] = values @ weights
    return scores


def _in_time(freshness: Floats | None, rows: Places, centres: Places) -> Floats | int:
    return 1 if freshness is None else 1 + np.minimum(freshness[rows, None], freshness[centres])


def base_of(examples: Examples, n_labels: int) -> float:
    """The score of a row that is far from all others."""
    return 1 / n_labels if examples.truth.ndim == 1 else 0.0


def as_stored(
    views: Sequence[View],
    examples: Examples,
    keys: Keys,
    centres: Places,
    weights: Floats,
    base: float,
) -> Regression:
    some = bare_keys(views, examples, centres[:: -(-keys.size // 64)])
    values = between(views, some, slice(None), keys)
    usual, halves = float(values.mean()), np.clip(weights, -6e4, 6e4).astype(np.float16)
    is_close = np.abs((values - usual) @ (weights - halves)).max() <= _MOST_ROUNDING
    bias = base + usual * weights.sum(axis=0, dtype=np.float64)
    # Mix the classes' centres, whose weights are of one sign, to keep the partial sums small.
    order = np.argsort(golden(keys.size))
    stored = np.ascontiguousarray((halves if is_close else weights)[order])
    return Regression(centres[order].astype(np.int32), usual, stored, bias, halves[:0])


def between(views: Sequence[View], rows: Keys, part: slice, keys: Keys, first: int = 0) -> Floats:
    """Return the kernel from some of `rows` to the keys from the `first` on, in float32."""
    distances = keys.distances(views, rows.as_points(part), first)
    for at, spreads in enumerate(rows.spreads):
        own = distances[at] + spreads[part, None] if spreads.any() else distances[at]
        distances[at] = np.maximum(own, 0, out=own).astype("f4", copy=False)
    return summed(views, distances)


def kernel_matrix(views: Sequence[View], keys: Keys, is_whole: bool = False) -> Floats:
    """Unless it `is_whole`, only the upper triangle, which is all that the factorisation reads."""
    matrix = np.zeros((keys.size, keys.size), np.float32)
    for start in range(0, keys.size, _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        matrix[block, start:] = values = between(views, keys, block, keys, start)
        if is_whole:
            matrix[start:, block] = values.T
    return matrix


def solve(
    matrix: Floats, ridge: float | Floats, rows: Examples, labels: Floats, n_held: int
) -> Solution:
    """Solve G·weights = labels, where G = matrix + diag(ridge / copies), in its place."""
    size, noise = len(labels), (ridge / trusted(rows.copies, ridge)).astype(np.float32)
    matrix[np.diag_indices(size)] += noise
    lower, _ = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve((lower, True), labels, check_finite=False)
    if not n_held:
        return Solution(weights, labels[:0])
    # Without a share s of its copies, centre j scores
    #     labelsⱼ − weightsⱼ / (s·G⁻¹ⱼⱼ + (1 − s) / noiseⱼ).
    # For the last centres, G⁻¹ⱼⱼ needs only the last block of the factor.
    last = slice(size - n_held, None)
    block, _ = linalg.lapack.strtri(np.tril(lower[last, last]), lower=True)
    kept = trusted(rows.copies - rows.tested_copies, ridge) / trusted(rows.copies, ridge)
    shares = (1 - kept[last]).astype(np.float32)
    divisors = shares * np.einsum("ij,ij->j", block, block) + (1 - shares) / noise[last]
    return Solution(weights, labels[last] - weights[last] / divisors[:, None])


def interpolating(
    views: Sequence[View], examples: Examples, centres: Places, scores: Floats, base: float
) -> Regression:
    """Return the regression that has these scores at its centres, and the base far from them."""
    keys = bare_keys(views, examples, centres)
    matrix = kernel_matrix(views, keys).astype(np.float64) + _JITTER * np.eye(keys.size)
    weights = linalg.solve(matrix, scores - base, assume_a="sym", overwrite_a=True)
    return as_stored(views, examples, keys, centres, weights.astype(np.float32), base)
