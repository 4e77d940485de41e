"""Alignment: one kernel ridge regression from all classes' keys to their labels.

A class's units say where it is, but not what sets it apart from its neighbours. The regression
learns that. It reads the units alone, so it can be made again after any change.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.centres import Centres, assign_centres, centres_of
from memhead.heads.growing.confidence import outcomes_of, posterior_mean, refit_sharpness
from memhead.heads.growing.leave_one_out import LeftOut, leave_one_out
from memhead.heads.growing.readout import KEYS_AT_ONCE, Readout, Regression, kernel
from memhead.heads.growing.settings import ReadoutConstants

_MOST_TRUSTED_ROWS = 16
"""A key of more rows is trusted no further, which keeps the weights small enough for float16."""
_LARGEST_BOOST = 5.0


class Alignment(NamedTuple):
    """A row's scores are Σⱼ weightsⱼ / (1 + (‖x − centreⱼ‖² + spreadⱼ) / kernel_width)."""

    assignments: NDArray[np.int32]
    """The centre that each unit is part of. Empty where there was nothing to align."""
    weights: NDArray[np.float16]
    """Shape (centres, classes)."""
    score_weight: float
    """A class's energy is lowered by this times its score."""
    usual_score: float
    """The score of a known row that lies at the edge of its class, or 0 if none was seen."""
    log_sharpness: float
    """For the curve that turns those energies into probabilities."""


def fit_alignment(readout: Readout) -> Alignment:
    """Fit the regression. Leave-one-out sets its ridge, its say, and the confidence."""
    constants, curve, classes = readout.constants, readout.curve, readout.classes
    no_weights = np.empty((0, len(classes)), np.float16)
    nothing = Alignment(np.empty(0, np.int32), no_weights, 0.0, 0.0, 0.0)
    if not 1 < len(classes) <= constants.most_centres:
        return nothing
    left_out = leave_one_out(readout, constants.most_centres // 6)
    assignments = assign_centres(readout, alone=left_out.units)
    if not len(assignments):
        return nothing
    # Where classes overlap or labels are wrong, the regression must be smoother.
    missed = np.count_nonzero(left_out.energies.argmin(axis=1) != left_out.truth)
    ridge = constants.ridge[0] + constants.ridge[1] * (missed + 1) / (len(left_out.truth) + 5)
    centres = centres_of(readout, assignments)
    owners = np.empty(len(centres.rows), np.intp)
    owners[assignments] = np.repeat(np.arange(len(classes)), np.diff(readout.starts))
    weights, scores = _regress(centres, owners, constants.kernel_width, ridge, len(left_out.units))

    # The regression shrinks the scores of a class that has few keys. This makes up for it.
    boosts = np.minimum(np.exp(2 * (readout.offsets - readout.offsets.min())), _LARGEST_BOOST)
    scores = scores * boosts
    score_weight = _fit_score_weight(left_out, scores, curve.log_sharpness, constants)
    usual_score = _usual_score(left_out.energies, scores)
    # Scores widen the gaps between energies, by about this much.
    widening = math.log1p(score_weight * max(2 * usual_score, 0.5))
    curve = curve._replace(log_sharpness=curve.log_sharpness - widening)
    energies = left_out.energies - score_weight * scores
    outcomes = outcomes_of(energies, left_out.levels, left_out.truth, constants)
    log_sharpness = refit_sharpness(curve, outcomes, 2, constants).log_sharpness
    weights = np.ascontiguousarray(weights * boosts, np.float16)
    return Alignment(assignments, weights, score_weight, usual_score, log_sharpness)


def with_alignment(readout: Readout, fitted: Alignment) -> Readout:
    """Add the regression to a plain read-out, in a form that keeps its digits in float32.

    A score is a sum of thousands of terms that nearly cancel, and it rounds by as much as its
    partial sums are large. They stay small if the usual kernel value is taken out of each term,
    and if the classes' centres, whose weights are of one sign, are dealt out evenly.
    """
    order = np.argsort(np.arange(len(fitted.weights)) * math.sqrt(2) % 1)
    centres = centres_of(readout, np.argsort(order)[fitted.assignments])
    width, dtype = readout.constants.kernel_width, readout.dtype
    usual_kernel = float(np.float32(width / (width + 2 * readout.scaling.spread)))
    weights = fitted.weights[order].astype(dtype)
    bias = (usual_kernel * weights.sum(axis=0, dtype=np.float64)).astype(dtype)
    regression = Regression(
        centres.targets(width), weights, usual_kernel, bias, fitted.score_weight, fitted.usual_score
    )
    curve = readout.curve._replace(log_sharpness=fitted.log_sharpness)
    return replace(readout, regression=regression, curve=curve)


def _regress(
    centres: Centres, owners: NDArray[np.intp], width: float, ridge: float, n_left_out: int
) -> tuple[Floats, Floats]:
    """Solve G·weights = labels less their mean, where G = kernel + diag(ridge/√rows).

    Also return the scores of the last `n_left_out` centres, each as if it were absent.
    """
    from scipy import linalg  # Slow to import, and not needed to predict.

    queries, targets, size = centres.queries(), centres.targets(width), len(centres.rows)
    system = np.zeros((size, size), np.float32)
    for start in range(0, size, KEYS_AT_ONCE):
        end = start + KEYS_AT_ONCE
        # The factorisation reads one triangle only.
        system[start:end, start:] = kernel(queries[start:end], targets[start:], width)
    system[np.diag_indices(size)] += ridge / np.sqrt(np.minimum(centres.rows, _MOST_TRUSTED_ROWS))
    lower, _ = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)

    n_classes = int(owners.max()) + 1
    labels = (owners[:, None] == np.arange(n_classes)) - np.float32(1 / n_classes)
    weights = linalg.cho_solve((lower, True), labels, check_finite=False)

    # Left out, centre j scores labelsⱼ − weightsⱼ / G⁻¹ⱼⱼ. For the last centres, G⁻¹ⱼⱼ needs only
    # the last block of the factor.
    last = slice(size - n_left_out, None)
    identity = np.eye(n_left_out, dtype=np.float32)
    block = linalg.solve_triangular(lower[last, last], identity, lower=True)
    diagonal = np.einsum("ij,ij->j", block, block)
    return weights, labels[last] - weights[last] / diagonal[:, None]


def _fit_score_weight(
    left_out: LeftOut, scores: Floats, log_sharpness: float, constants: ReadoutConstants
) -> float:
    """Return the weight of the scores under which the left-out keys' classes are most likely."""
    rows = np.arange(len(scores))[:, None]
    # Only a row's own class and its nearest rivals matter. Its own comes first.
    ranks = left_out.energies - constants.score_weight * scores
    ranks[rows[:, 0], left_out.truth] = -np.inf
    contenders = np.argsort(ranks, axis=1)[:, : constants.attended]
    energies, scores = left_out.energies[rows, contenders], scores[rows, contenders]

    weight_steps, sharpness_steps = np.meshgrid(np.linspace(-2, 1, 13), np.linspace(-2, 2, 25))
    losses = 3 * weight_steps**2 + sharpness_steps**2
    for at, step in np.ndenumerate(weight_steps):
        weight = constants.score_weight * math.exp(step)
        blend = energies - weight * scores
        sharpness = math.exp(log_sharpness + sharpness_steps[at]) / (1 + weight)
        odds = np.exp(sharpness * (blend.min(axis=1, keepdims=True) - blend))
        losses[at] -= np.log(odds[:, 0] / odds.sum(axis=1) + 1e-3 / ranks.shape[1]).sum()
    return constants.score_weight * math.exp(posterior_mean(weight_steps, losses))


def _usual_score(energies: Floats, scores: Floats) -> float:
    """Return how far the scores lower the energy that one left-out key in twenty exceeds."""
    if not len(scores):
        return 0.0
    plain, aligned = np.quantile([energies.min(axis=1), (energies - scores).min(axis=1)], 0.95, 1)
    return max(float(plain - aligned), 0.0)
