"""The decision for rows that have any number of labels. The export runs `decide` and `choose`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import Evidence, Labels, Tests
from memhead.heads.growing.decision.unknown import Fitting, Unknown, fit_unknown
from memhead.heads.growing.memory.examples import Mask

_USUAL_RATE = 0.05
_CURVE = np.array([2.5, -0.22, 0.42, 0.045, 0.3])
"""The log slope and the midpoint at the usual rate, each with its change per log rate. The last
is the share of the trees."""
_DEVIATIONS = np.array([0.3, 0.1, 0.05, 0.02, 0.3])


class LabelSet(NamedTuple):
    """A label's log odds are slope·(score − midpoint), blended with the trees'.

    A rare label scores lower, so its slope and its midpoint follow its rate.
    """

    curve: Floats
    rarities: Floats
    """The log of each label's rate, over the usual one."""
    threshold: float
    """A label is given from this probability on."""
    unknown: Unknown
    is_useless: bool = False

    @property
    def uses_trees(self) -> bool:
        return bool(self.curve[-1])

    def log_odds(self, evidence: Evidence, labels: Labels | None = None) -> Floats:
        log_slope, by_rarity, midpoint, shift, of_trees = self.curve.tolist()
        dtype, rarities = evidence.scores.dtype, self.rarities
        slopes = np.exp(log_slope + by_rarity * rarities).astype(dtype)
        found: Floats = slopes * (evidence.scores - (midpoint + shift * rarities).astype(dtype))
        if evidence.trees is not None:
            rates = np.minimum(_USUAL_RATE * np.exp(rarities), 0.999)
            usual = np.log(rates / (1 - rates)).astype(dtype)
            found = found + of_trees * (evidence.trees + usual - found)
        return (
            found
            if labels is None or labels.shifts is None
            else found + labels.shifts.astype(dtype)
        )

    def novelty(self, evidence: Evidence, labels: Labels) -> Floats:
        return self.unknown.novelty(_fitting(evidence))

    def decide(self, evidence: Evidence, labels: Labels) -> tuple[Floats, Mask]:
        """Return the probabilities, and as a column which rows get no label."""
        shares = evidence.corrected(_logistic(self.log_odds(evidence, labels)))
        return shares, shares.max(axis=1, keepdims=True) < self.threshold


def choose(shares: Floats, threshold: float) -> tuple[Mask, Floats]:
    """Return the labels given, and the probability that just those are right."""
    chosen = shares >= threshold
    rights = np.maximum(np.where(chosen, shares, 1 - shares), 1e-30)
    return chosen, np.exp(np.log(rights).sum(axis=1))


def _logistic(log_odds: Floats) -> Floats:
    shares: Floats = 1 / (1 + np.exp(-np.clip(log_odds, -30.0, 30.0)))
    return shares


def _fitting(evidence: Evidence) -> Fitting:
    return Fitting(evidence.variance, evidence.scores.max(axis=1, keepdims=True))


def fit_label_set(tests: Tests, rates: Floats, is_whole: Mask) -> LabelSet:
    """The curve is fitted to the labels that are whole: those that every row speaks of."""
    from scipy import optimize  # Slow to import, and not needed to predict.

    evidence, truth = tests.evidence, tests.truth[:, is_whole]
    rarities = np.log(np.maximum(rates, 1e-4) / _USUAL_RATE)
    has_label = tests.truth.any(axis=1)
    known, strangers = (
        Fitting(*(it[has_label] for it in own)) for own in (_fitting(evidence), tests.strangers)
    )
    rule = fit_unknown(known, np.ones(has_label.sum()), strangers, tests.lone, tests.far)
    trees = None if evidence.trees is None else evidence.trees[:, is_whole]
    weights = np.minimum(tests.weights, 1)[:, None]  # Repeats of a row count once.
    whole = evidence._replace(scores=evidence.scores[:, is_whole].astype(np.float64), trees=trees)

    def log_odds(steps: Any) -> Floats:
        return LabelSet(_CURVE + steps * _DEVIATIONS, rarities[is_whole], 0, rule).log_odds(whole)

    def loss(steps: Floats) -> tuple[float, Floats]:
        own = log_odds(steps)
        errors = (weights * (_logistic(own) - truth)).ravel()
        slopes = [
            errors @ (log_odds(steps + it) - own).ravel() / 1e-6 for it in 1e-6 * np.eye(len(steps))
        ]
        losses = weights * (np.logaddexp(0, own) - truth * own)
        return float(losses.sum() + steps @ steps / 2), slopes + steps

    bounds = [*[(-6.0, 6.0)] * 4, (-1.0, (1 - _CURVE[-1]) / _DEVIATIONS[-1])]
    steps = optimize.minimize(loss, 0 * _CURVE, jac=True, method="L-BFGS-B", bounds=bounds).x
    # F1 is highest with a threshold of half that F1 (Lipton, Elkan and Narayanaswamy, 2014).
    shares, threshold = _logistic(log_odds(steps)), 0.5
    for _ in range(3):
        given = weights * (shares >= threshold)
        threshold = max((np.sum(given * truth) + 5) / (np.sum(given + weights * truth) + 10), 0.25)
    return LabelSet(_CURVE + steps * _DEVIATIONS, rarities, float(threshold), rule)
