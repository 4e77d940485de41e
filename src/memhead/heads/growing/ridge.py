"""Fitting kernel ridge regression to one-hot labels, with leave-one-out in closed form."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from memhead.heads.base import Floats
from memhead.heads.growing.centres import Centres, assign_centres, centres_of
from memhead.heads.growing.examples import Examples
from memhead.heads.growing.readout import KEYS_AT_ONCE
from memhead.heads.growing.regression import Kernel, Regression

MOST_TRUSTED_ROWS = 4
_SHARPNESSES = np.geomspace(1, 128, 15, dtype=np.float32)
LEAST_LIKELIHOOD = 0.05
"""Added to each likelihood in a fit, so that it serves the best guess and not the wrong labels."""
_MOST_ROUNDING = 0.005
"""Weights are stored in float16 if that moves a score by no more."""
_MIDPOINT = 0.4
"""With several labels a row, about this score makes a label as likely as not."""

Truth: TypeAlias = NDArray[Any]
"""Each row's class, or with several labels a row a matrix of 0 to 1 with a column for each."""


class Solution(NamedTuple):
    weights: Floats
    left_out_scores: Floats


def fit_regression(
    examples: Examples, held: NDArray[np.intp], kernel: Kernel, ridge: float, most: int
) -> tuple[Regression, Floats]:
    """Fit at most `most` centres. Also return each held example's scores, were it absent."""
    assignments = assign_centres(examples.points, examples.weights, examples.truth, held, most)
    centres = centres_of(examples, assignments)
    truth = np.empty(len(centres.rows), np.intp)
    truth[assignments] = examples.truth
    noise = ridge / np.minimum(centres.rows, MOST_TRUSTED_ROWS)
    weights, scores = solve(kernel_matrix(centres, kernel), noise, truth, len(held))
    return as_stored(centres, kernel, assignments, weights), scores


def as_stored(
    centres: Centres, kernel: Kernel, assignments: NDArray[np.int32], weights: Floats
) -> Regression:
    some = slice(None, None, -(-len(weights) // 64))
    values = kernel.between(centres.queries()[some], centres.targets(kernel.added))
    usual, halves = float(values.mean()), np.clip(weights, -6e4, 6e4).astype(np.float16)
    bias = usual * weights.sum(axis=0, dtype=np.float64)
    is_close = np.abs((values - usual) @ (weights - halves)).max() <= _MOST_ROUNDING
    stored = np.ascontiguousarray(halves if is_close else weights)
    return Regression(kernel, usual, assignments, stored, bias)


def kernel_matrix(centres: Centres, kernel: Kernel) -> Floats:
    """Return the upper triangle, which is all that the factorisation reads."""
    queries, targets, size = centres.queries(), centres.targets(kernel.added), len(centres.rows)
    matrix = np.zeros((size, size), np.float32)
    for start in range(0, size, KEYS_AT_ONCE):
        block = slice(start, start + KEYS_AT_ONCE)
        matrix[block, start:] = kernel.between(queries[block], targets[start:])
    return matrix


def solve(matrix: Floats, noise: Floats | float, truth: Truth, n_held: int) -> Solution:
    """Solve G·weights = labels, where G = matrix + diag(noise), in its place."""
    size, labels = len(truth), truth
    if truth.ndim == 1:
        n_classes = int(truth.max()) + 1
        labels = (truth[:, None] == np.arange(n_classes)) - np.float32(1 / n_classes)
    matrix[np.diag_indices(size)] += noise
    lower, _ = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve((lower, True), labels, check_finite=False)
    if not n_held:
        return Solution(weights, labels[:0])
    # Left out, centre j scores labelsⱼ − weightsⱼ / G⁻¹ⱼⱼ. For the last centres, G⁻¹ⱼⱼ needs only
    # the last block of the factor.
    last = slice(size - n_held, None)
    block, _ = linalg.lapack.strtri(np.tril(lower[last, last]), lower=True)
    diagonal = np.einsum("ij,ij->j", block, block)
    return Solution(weights, labels[last] - weights[last] / diagonal[:, None])


def log_loss(scores: Floats, truth: Truth) -> float:
    """Return the summed log loss at the best sharpness. Squared error favours shrunk scores."""
    if truth.ndim == 1:
        rows = np.arange(len(truth))
        shares = [special.softmax(it * scores, axis=1)[rows, truth] for it in _SHARPNESSES]
    else:
        leads = ((scores - _MIDPOINT) * np.where(truth >= 0.5, 1, -1)).ravel()
        shares = [special.expit(it * leads) for it in _SHARPNESSES]
    losses = -np.log(np.array(shares, np.float64) + LEAST_LIKELIHOOD).sum(axis=1)
    best = int(losses.argmin())
    if best in (0, len(losses) - 1):
        return float(losses[best])
    before, at, after = losses[best - 1 : best + 2]  # The least of a parabola through the three.
    return float(at - (after - before) ** 2 / (8 * (before - 2 * at + after)))
