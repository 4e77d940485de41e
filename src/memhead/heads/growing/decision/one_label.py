"""The decision for rows that have one label each. The export runs `decide`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, cast

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.confidence import RIVALS, Curve, dissent_of, fit_curve
from memhead.heads.growing.decision.evidence import LEAST_LIKELIHOOD, Evidence, Labels, Tests
from memhead.heads.growing.decision.priors import automatic
from memhead.heads.growing.decision.unknown import Fitting, Unknown, fit_unknown
from memhead.heads.growing.memory.examples import Mask, Places

GUESSES = np.array([1.0, 0.7, 6.0, 2.0, 6.0, 0.4])
"""The weight of each of `_terms` before any row is seen."""
_TRUST = 2.0
"""Doubling such a weight must gain half of this in log likelihood."""
_MOST_WEIGHT, _LEAST_GAIN = 100.0, 0.5
ENOUGH_ROWS = 1024
"""A class with so many is not small, however large the others are."""
_NONE_CLAIM = 1.5
"""The score of the class of none counts so many times as much against all labels."""
_LIKENESS = 3.0
"""With one label, its log odds fall by this for each step of novelty."""


class OneLabel(NamedTuple):
    """A class's log odds are a weighted sum of the evidence."""

    weights: Floats
    curve: Curve
    unknown: Unknown
    is_useless: bool = False
    """Whether left-out rows were answered no better than by the commonest label."""

    @property
    def uses_trees(self) -> bool:
        return bool(self.weights[-1])

    def log_odds(self, evidence: Evidence, labels: Labels) -> Floats:
        terms = zip(self.weights.tolist(), _terms(evidence, labels.rows), strict=True)
        total: Any = sum(weight * term for weight, term in terms if term is not None)
        if labels.shifts is not None:  # The curve is to leave them as they are.
            total = total + labels.shifts.astype(total.dtype) / self.curve.sharpness(
                self.novelty(evidence, labels)
            )
        return total  # type: ignore[no-any-return]

    def novelty(self, evidence: Evidence, labels: Labels) -> Floats:
        return self.unknown.novelty(_fitting(evidence, labels))

    def decide(self, evidence: Evidence, labels: Labels) -> tuple[Floats, Mask]:
        """Return the probabilities, and the unknown flags as a column."""
        novelty, n_labels = self.novelty(evidence, labels), len(labels.rows)
        beyond = novelty - labels.correction.limit
        unknown = (beyond > 0) & ~evidence.is_corrected
        if n_labels == 1:  # It has no rival, so say how like that label the row is.
            shares = 1 / (1 + np.exp(np.clip(_LIKENESS * beyond, -30.0, 30.0)))
        else:
            curve = self.curve.moved(labels.correction)
            log_odds = self.log_odds(evidence, labels)
            shares = curve.shares(log_odds, novelty, dissent(evidence, log_odds), n_labels)
        shares = evidence.corrected(shares)
        if labels.none is None:
            return shares, unknown
        # The labels' probabilities then add up to that of the row having a label at all.
        of_none = shares[:, labels.none : labels.none + 1]
        shares = shares * (np.arange(n_labels) != labels.none).astype(shares.dtype)
        return shares, unknown | (of_none >= shares.max(axis=1, keepdims=True))


def dissent(evidence: Evidence, log_odds: Floats) -> Floats:
    assert evidence.support is not None
    return dissent_of(evidence.support, log_odds)


def _terms(evidence: Evidence, rows: Floats) -> list[Floats | None]:
    """A regression shrinks the scores of a small class, whose mean is then the better witness."""
    nearness, to_means, edge = cast(tuple[Floats, Floats, Floats], evidence[-3:])
    log_priors, boosts, roots = _by_size(rows.astype(float).tobytes(), evidence.scores.dtype)
    # A class may lie in several places, and then a key says more than its mean.
    centrality = -np.log(np.minimum(to_means, (edge + 1) * np.exp(-nearness) - 0.5) + 0.1)
    return [
        log_priors,
        np.log(boosts),
        evidence.scores * boosts,
        evidence.nearness,
        (centrality - centrality.max(axis=1, keepdims=True)) / roots,
        evidence.trees,
    ]


@functools.lru_cache(8)
def _by_size(sizes: bytes, dtype: Any) -> Any:
    """What `_terms` has for every row alike, from the bytes of the classes' sizes."""
    priors, capped = automatic(rows := np.frombuffer(sizes)), np.minimum(rows, ENOUGH_ROWS)
    parts = np.log(priors / priors.mean()), np.sqrt(capped.mean() / capped), np.sqrt(rows)
    return tuple(it.astype(dtype) for it in parts)


def _fitting(evidence: Evidence, labels: Labels) -> Fitting:
    scores, none = evidence.scores, labels.none
    if none is None:
        return Fitting(evidence.variance, scores.max(axis=1, keepdims=True))
    others = scores - (10 * (np.arange(len(labels.rows)) == none)).astype(scores.dtype)
    best = others.max(axis=1, keepdims=True) - _NONE_CLAIM * scores[:, none : none + 1]
    return Fitting(evidence.variance, best)


def fit_one_label(tests: Tests, labels: Labels) -> OneLabel:
    evidence, truth, rows = tests.evidence, tests.truth, labels.rows
    in_class = _in_class(tests)
    # Rows of none are to be unknown, and repeats are known at any limit, so neither sets it. And a
    # rare class is sparser: counted by its rows, most of it would be given up as unknown.
    is_known = (truth != labels.none) & ~evidence.is_taught[:, 0]
    known = Fitting(*(it[is_known] for it in _fitting(evidence, labels)))
    strangers = Fitting(*(it[is_known] for it in tests.strangers)) if len(rows) > 1 else None
    rule = fit_unknown(
        known,
        _tempered(in_class[is_known], tests.counts[is_known]),
        strangers,
        tests.lone,
        tests.far,
    )
    if len(rows) == 1 or not len(truth):
        return OneLabel(GUESSES, Curve(), rule)
    decision = OneLabel(fit_weights(tests, rows), Curve(), rule)
    log_odds, novelty = decision.log_odds(evidence, labels), decision.novelty(evidence, labels)
    is_right, as_seen = (
        log_odds.argmax(axis=1) == truth,
        _tempered(in_class * rows[truth], tests.counts),
    )
    curve = fit_curve(log_odds, novelty, dissent(evidence, log_odds), is_right, as_seen)
    best = (log_odds + np.log(rows / automatic(rows))).argmax(axis=1)
    is_useless = _is_useless(best == truth, truth, in_class, rows)
    return decision._replace(curve=curve, is_useless=is_useless)


def _in_class(tests: Tests) -> Floats:
    """Each row's share of the tests of its class."""
    return tests.weights / np.bincount(tests.truth, tests.weights)[tests.truth]


def _tempered(weights: Floats, counts: Floats) -> Floats:
    """No row counts for too many others, and the sum is the number that they are worth."""
    if not len(weights):
        return weights
    weights = np.minimum(weights, _MOST_WEIGHT * counts * weights.sum() / counts.sum())
    worth: Floats = weights * (weights.sum() / (weights @ (weights / counts)))
    return worth


def fit_weights(tests: Tests, rows: Floats) -> Floats:
    """A logistic regression in which some labels may be wrong."""
    from scipy import optimize, special  # Slow to import, and not needed to predict.

    evidence, truth = tests.evidence, tests.truth
    weights = _tempered(_in_class(tests) * automatic(rows)[truth], tests.counts)
    shape = evidence.scores.shape
    terms = [np.broadcast_to(0 if it is None else it, shape) for it in _terms(evidence, rows)]
    # Only a row's own class and its nearest rivals matter. Its own comes first.
    ranks: Any = -sum(np.float32(guess) * term for guess, term in zip(GUESSES, terms, strict=True))
    ranks[np.arange(len(truth)), truth] = np.inf
    rivals = np.argpartition(ranks, (count := min(RIVALS, shape[1] - 1)) - 1, axis=1)[:, :count]
    contenders = np.column_stack([truth, rivals])
    inputs = np.stack([np.take_along_axis(it, contenders, 1) for it in terms], axis=2) * GUESSES

    def loss(steps: Floats) -> tuple[float, Floats]:
        shares = special.softmax(inputs @ steps, axis=1)
        likelihoods = shares[:, 0] + LEAST_LIKELIHOOD
        pulls = inputs[:, 0] - (shares[:, None] @ inputs)[:, 0]
        total = _TRUST * (steps - 1) @ (steps - 1) / 2 - weights @ np.log(likelihoods)
        return float(total), _TRUST * (steps - 1) - (weights * shares[:, 0] / likelihoods) @ pulls

    start, bounds = np.ones(len(terms)), [(None, None), *[(0, None)] * (len(terms) - 1)]
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds)
    if evidence.trees is not None:  # They take room and time, and must earn that.
        without = optimize.minimize(
            loss, best.x, jac=True, method="L-BFGS-B", bounds=[*bounds[:-1], (0, 0)]
        )
        best = without if without.fun - _TRUST / 2 < best.fun + _LEAST_GAIN else best
    found: Floats = best.x * GUESSES
    return found


def _is_useless(is_right: Mask, truth: Places, in_class: Floats, rows: Floats) -> bool:
    """Whether it gains less than two standard errors, if there are enough rows to tell."""
    gains = is_right.astype(float) - (truth == rows.argmax())
    shares = in_class * rows[truth] / rows.sum()
    error = np.sqrt(shares**2 @ (gains - shares @ gains) ** 2)
    n_others = np.count_nonzero(truth != rows.argmax())
    return bool(len(truth) >= 50 and n_others >= 10 and shares @ gains <= 2 * error)
