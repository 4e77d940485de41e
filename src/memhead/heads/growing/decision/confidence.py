"""From log odds to probabilities, and the fit of that curve to which best guesses were right."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import Mask

_DEVIATIONS = np.array([0.7, 0.2, 1.5, 0.5])
"""How far a curve's fields are expected to move. A few rows cannot move them much further."""
LEVELS = (-1.5, 2.0)
LEAST_LOG_ODDS = -60.0
MOST_NOISE, USUAL_DISSENT = 0.9, 0.1
RIVALS = 32
"""A fit looks at so many of each row's best labels."""


class Correction(NamedTuple):
    """What calibration adds to each field of the curve, and to the limit of unknown.

    It is relative to the head's own fit, which follows what the head learns.
    """

    log_sharpness: float = 0.0
    tilt: float = 0.0
    log_noise: float = 0.0
    by_dissent: float = 0.0
    limit: float = 0.0


NONE_UNKNOWN = Correction(limit=1e6)


class Curve(NamedTuple):
    """p = (1 − noise)·softmax(sharpness·log odds) + noise / labels.

    The noise is the share of rows whose label has nothing to do with their input. Its log odds are
    log_noise + by_dissent·dissent, since labels are less sure in some places than in others. The
    sharpness is exp(log_sharpness + tilt·novelty). No curve changes the order of the labels.
    """

    log_sharpness: float = 0.0
    tilt: float = 0.0
    log_noise: float = math.log(0.002)
    by_dissent: float = 0.0

    def moved(self, steps: Correction | Floats) -> Curve:
        return Curve(*(float(value + step) for value, step in zip(self, steps, strict=False)))

    def noise(self, dissent: Floats) -> Floats:
        found: Floats = MOST_NOISE / (1 + np.exp(-self.log_noise - self.by_dissent * dissent))
        return found

    def sharpness(self, novelty: Floats) -> Floats:
        found: Floats = np.exp(self.log_sharpness + self.tilt * np.clip(novelty + 1, *LEVELS))
        return found

    def shares(
        self, log_odds: Floats, novelty: Floats, dissent: Floats, n_labels: int, n_more: int = 0
    ) -> Floats:
        """The first column stands for `n_more` other labels too."""
        gaps = (log_odds.max(axis=1, keepdims=True) - log_odds) * self.sharpness(novelty)
        odds = np.exp(np.maximum(-gaps, LEAST_LOG_ODDS))
        noise = self.noise(dissent)
        total = odds.sum(axis=1, keepdims=True)
        total = total + n_more * odds[:, :1] if n_more else total
        shares: Floats = odds * ((1 - noise) / total) + noise / n_labels
        return shares


def dissent_of(support: Floats, log_odds: Floats) -> Floats:
    """The log of the share of the keys near a row that lack its best label, over a usual share.

    One key's worth of that usual share is added, so a row with no keys near it gets 0.
    """
    is_other = (log_odds < log_odds.max(axis=1, keepdims=True)).astype(support.dtype)
    against = (support * is_other).sum(axis=1, keepdims=True) * (1 / USUAL_DISSENT)
    found: Floats = np.log((against + 1) / (support.sum(axis=1, keepdims=True) + 1))
    return found


def contest(log_odds: Floats) -> Floats:
    """Return the best labels' log odds in rising order, after the mean of all the others."""
    ranked = np.sort(log_odds, axis=1)
    if ranked.shape[1] <= RIVALS:
        return ranked
    return np.column_stack([ranked[:, :-RIVALS].mean(axis=1), ranked[:, -RIVALS:]])


def fit_curve(
    log_odds: Floats, novelty: Floats, dissent: Floats, is_right: Mask, weights: Floats
) -> Curve:
    # The slopes are taken from steps that float32 would round away.
    doubled = [it.astype(np.float64) for it in (contest(log_odds), novelty, dissent)]
    n_labels, n_more = log_odds.shape[1], log_odds.shape[1] - doubled[0].shape[1]

    def confidence(steps: Floats) -> Floats:
        return Curve().moved(steps).shares(*doubled, n_labels, n_more)[:, -1]  # type: ignore[call-arg, arg-type]

    return Curve().moved(fit_steps_by(confidence, is_right, weights))


def fit_steps_by(confidence: Callable[[Floats], Floats], is_right: Mask, weights: Floats) -> Floats:
    """Return the move of a curve's fields under which the rows' `confidence` is likeliest."""
    from scipy.optimize import minimize  # Slow to import, and not needed to predict.

    def loss(steps: Floats) -> float:
        own = confidence(steps * _DEVIATIONS)
        return float(steps @ steps / 2 - weights @ np.log(np.where(is_right, own, 1 - own) + 1e-9))

    steps: Floats = minimize(loss, 0 * _DEVIATIONS, method="L-BFGS-B", bounds=[(-6, 6)] * 4).x
    steps *= _DEVIATIONS
    return steps.round(3)  # Further digits follow the order of the rows.
