"""Alignment: one kernel ridge regression from all classes' keys to their labels.

A class's units say where it is, but not what sets it apart from its neighbours. The regression
learns that. It reads the units alone, so it can be made again after any change.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.centres import centres_of, choose_homes
from memhead.heads.growing.confidence import (
    default_curve,
    levels_of,
    outcomes_of,
    posterior_mean,
    refit_sharpness,
)
from memhead.heads.growing.distances import as_queries, squared_distances
from memhead.heads.growing.kriging import small_class_factor
from memhead.heads.growing.readout import KEYS_AT_ONCE, Readout
from memhead.heads.growing.rehearsal import Rehearsal, rehearse
from memhead.heads.growing.settings import Constants

_MOST_TRUSTED_ROWS = 16
"""A key of more rows is trusted no further, which keeps the weights small enough for float16."""
_LARGEST_BOOST = 5.0


class Alignment(NamedTuple):
    """A row's scores are Σⱼ weightsⱼ / (1 + (‖x − centreⱼ‖² + spreadⱼ) / kernel_width)."""

    homes: NDArray[np.int32]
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
    """Fit the regression. A rehearsal sets its ridge, its say, and the confidence."""
    constants, classes = readout.constants, readout.classes
    no_weights = np.empty((0, len(classes)), np.float16)
    nothing = Alignment(np.empty(0, np.int32), no_weights, 0.0, 0.0, 0.0)
    if not 1 < len(classes) <= constants.most_centres:
        return nothing
    rehearsal = rehearse(readout, constants.most_centres // 6)
    homes = choose_homes(readout, alone=rehearsal.units)
    if not len(homes):
        return nothing
    # Where classes overlap or labels are wrong, the regression must be smoother.
    missed = np.count_nonzero(rehearsal.energies.argmin(axis=1) != rehearsal.truth)
    ridge = constants.ridge[0] + constants.ridge[1] * (missed + 1) / (len(rehearsal.truth) + 5)
    weights, scores = _regress(readout, homes, ridge, len(rehearsal.units))

    # The regression shrinks the scores of a class that has few keys. This makes up for it.
    factors = np.array([small_class_factor(units.rows, constants) for units in classes])
    boosts = np.minimum((factors / factors.min()) ** 2, _LARGEST_BOOST)
    scores = scores * boosts

    curve = default_curve(readout)
    score_weight = _fit_score_weight(rehearsal, scores, curve.log_sharpness, constants)
    usual_score = _usual_score(rehearsal.energies, scores)
    # Scores widen the gaps between energies, by about this much.
    curve = curve._replace(
        log_sharpness=curve.log_sharpness - math.log1p(score_weight * max(2 * usual_score, 0.5))
    )
    levels = levels_of(rehearsal.energies, readout)
    outcomes = outcomes_of(rehearsal.energies - score_weight * scores, levels, rehearsal.truth)
    return Alignment(
        homes,
        np.ascontiguousarray(weights * boosts, np.float16),
        score_weight,
        usual_score,
        refit_sharpness(curve, outcomes, trust=2).log_sharpness,
    )


def aligned_scores(points: Floats, targets: Floats, weights: Floats, width: float) -> Floats:
    """Return (points, classes) scores: near 1 − 1/classes for the right one, else −1/classes."""
    queries = as_queries(points)
    scores = np.zeros((len(points), weights.shape[1]), points.dtype)
    for start in range(0, len(targets), KEYS_AT_ONCE):
        block = slice(start, start + KEYS_AT_ONCE)
        scores += _kernel(queries, targets[block], width) @ weights[block]
    return scores


def _kernel(queries: Floats, targets: Floats, width: float) -> Floats:
    values = squared_distances(queries, targets)
    values += width
    np.divide(width, values, out=values)
    return values


def _regress(
    readout: Readout, homes: NDArray[np.int32], ridge: float, rehearsed: int
) -> tuple[Floats, Floats]:
    """Solve G·weights = labels less their mean, where G = kernel + diag(ridge/√rows).

    Also return the scores of the last `rehearsed` centres, each as if it were absent.
    """
    from scipy import linalg  # Slow to import, and not needed to predict.

    classes, width = readout.classes, readout.constants.kernel_width
    centres = centres_of(readout, homes)
    queries, targets, size = centres.queries(), centres.targets(), len(centres.rows)
    system = np.zeros((size, size), np.float32)
    for start in range(0, size, KEYS_AT_ONCE):
        end = start + KEYS_AT_ONCE
        # The factorisation reads one triangle only.
        system[start:end, start:] = _kernel(queries[start:end], targets[start:], width)
    system[np.diag_indices(size)] += ridge / np.sqrt(np.minimum(centres.rows, _MOST_TRUSTED_ROWS))
    lower, _ = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)

    owners = np.empty(size, np.intp)
    owners[homes] = np.repeat(np.arange(len(classes)), [len(units.counts) for units in classes])
    labels = (owners[:, None] == np.arange(len(classes))) - np.float32(1 / len(classes))
    weights = linalg.cho_solve((lower, True), labels, check_finite=False)

    # Left out, centre j scores labelsⱼ − weightsⱼ / G⁻¹ⱼⱼ. For the last centres, G⁻¹ⱼⱼ needs only
    # the last block of the factor.
    last = slice(size - rehearsed, None)
    block = linalg.solve_triangular(
        lower[last, last], np.eye(rehearsed, dtype=np.float32), lower=True
    )
    diagonal = np.einsum("ij,ij->j", block, block)
    return weights, labels[last] - weights[last] / diagonal[:, None]


def _fit_score_weight(
    rehearsal: Rehearsal, scores: Floats, log_sharpness: float, constants: Constants
) -> float:
    """Return the weight of the scores under which the rehearsed keys' classes are most likely."""
    rows = np.arange(len(scores))[:, None]
    # Only a row's own class and its nearest rivals matter. Its own comes first.
    ranks = rehearsal.energies - constants.score_weight * scores
    ranks[rows[:, 0], rehearsal.truth] = -np.inf
    contenders = np.argsort(ranks, axis=1)[:, : constants.attended]
    energies, scores = rehearsal.energies[rows, contenders], scores[rows, contenders]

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
    """Return how far the scores lower the energy that one rehearsed key in twenty exceeds."""
    if not len(scores):
        return 0.0
    plain, aligned = np.quantile([energies.min(axis=1), (energies - scores).min(axis=1)], 0.95, 1)
    return max(float(plain - aligned), 0.0)
