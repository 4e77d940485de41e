"""Fitting the blend of experts, its confidence and the limit of unknown, to left-out examples."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from memhead.heads.base import Floats
from memhead.heads.growing.aligned import Blend, boosts
from memhead.heads.growing.confidence import posterior_mean
from memhead.heads.growing.readout import Readout, novelties
from memhead.heads.growing.ridge import LEAST_LIKELIHOOD

_CONTENDERS = 32
_MOST_WEIGHT = 100.0
_GUESSES = {"energies": 2.0, "dense": 6.0, "table": 2.0, "trees": 0.4}
"""Each expert's weight before any example is seen."""
_TRUST = 5.0
"""Doubling such a weight must gain half of this in log likelihood."""
_CLAIM = 2.0
_SHARED = 1.5
"""Were a row's class unknown, its nearest rival would gain about so many even shares of score."""
_KEPT, _RIVALS_LET_IN = 0.93, 0.05
"""The limit keeps that share of known rows, and more while so few would fit another class."""
_MOST_ROOM = 2.0
_GAP_GAINS = 2 ** np.arange(0, 7, 0.5)
_GAP_DOUBT = 2**0.5
"""The gain is fitted to rows that are mostly whole, and one with a gap tells less."""
_WRONG_SHARES = np.linspace(0, 0.4, 21)
_DOUBT_OF_WRONG = 150.0
"""Taking a share ε of the labels for wrong must gain this times ε in log likelihood."""


class Opinions(NamedTuple):
    """What each expert made of the left-out examples, as (examples, classes)."""

    energies: Floats
    dense: Floats | None = None
    table: Floats | None = None
    trees: Floats | None = None


def fit_blend(
    readout: Readout,
    opinions: Opinions,
    truth: NDArray[np.intp],
    stands_for: Floats,
    columns: NDArray[np.intp] | None = None,
    is_whole: Any = True,
) -> tuple[Blend, bool]:
    """Also return whether the blend does no better than always giving the commonest label.

    `columns` are each example's shortlist, if the opinions are of those classes alone.
    """
    narrow = readout if columns is None else readout.narrowed()
    columns = np.arange(len(readout.rows))[None] if columns is None else columns
    places = (columns == truth[:, None]).argmax(axis=1)
    by_class = novelties(narrow, opinions.energies, opinions.dense, _CLAIM)
    # A class of means has no row to leave out. Its rows lie farther off, so more room is left.
    gain = _SHARED / len(readout.rows) * len(np.unique(truth)) / len(readout.rows)
    shared = None if opinions.dense is None else opinions.dense + gain
    strangers = novelties(narrow, opinions.energies, shared, _CLAIM)
    # Rows of none are to be unknown, so they do not set the limit, unless there are no others.
    known = (truth != readout.none) | (truth == readout.none).all()
    opinions = opinions._replace(energies=opinions.energies * is_whole)
    in_class = stands_for / np.bincount(truth, stands_for)[truth]
    weights = _tempered(in_class * readout.usual_priors[truth])
    blend = _fit_weights(readout, opinions, columns, places, weights)
    log_odds = blend[0, columns] - blend[1, columns] * opinions.energies
    for own, scores in zip(blend[2:, columns], opinions[1:], strict=True):
        log_odds += 0 if scores is None else own * scores
    # A rare class is sparser. Counted by its rows, most of it would be given up as unknown.
    limit = _limit(
        by_class[known].min(axis=1), strangers[known], places[known], _tempered(in_class[known])
    )
    best = (log_odds + np.log(readout.rows / readout.usual_priors)[columns]).argmax(axis=1)
    is_useless = _is_useless(best == places, truth, in_class, readout)
    log_sharpness, gap_gain = _log_sharpness(log_odds, places, weights), None
    if opinions.table is not None and readout.layout.numbers:
        experts = log_odds - blend[0] + blend[1] * opinions.energies
        sharpness = np.exp(log_sharpness)
        gap_gain = _gap_gain(sharpness * blend[0], sharpness * experts, places, weights)
    return Blend(blend, log_sharpness, _CLAIM, limit, gap_gain), is_useless


def _gap_gain(bias: Floats, experts: Floats, truth: NDArray[np.intp], weights: Floats) -> float:
    """Where the energy bears most of the weight, the experts alone would be far too unsure."""

    def loss(gain: float) -> float:
        shares = special.softmax(bias + gain * experts, axis=1)[np.arange(len(truth)), truth]
        return float(_TRUST * np.log(gain) ** 2 / 2 - weights @ np.log(shares + LEAST_LIKELIHOOD))

    return max(float(min(_GAP_GAINS, key=loss)) / _GAP_DOUBT, 1.0)


def _tempered(weights: Floats) -> Floats:
    """No example counts for too many others, and the sum is the number that they are worth."""
    weights = np.minimum(weights, _MOST_WEIGHT * weights.mean())
    worth: Floats = weights * (weights.sum() / (weights @ weights))
    return worth


def _fit_weights(
    readout: Readout,
    opinions: Opinions,
    columns: NDArray[np.intp],
    places: NDArray[np.intp],
    weights: Floats,
) -> Floats:
    """Return `Blend.weights`, by a logistic regression in which some labels may be wrong."""
    n_classes = len(readout.rows)
    log_priors, ones = (
        np.log(readout.usual_priors / readout.usual_priors.mean()),
        np.ones(n_classes),
    )
    # Every expert slights a small class, so the bias starts by favouring one.
    biases = (log_priors, np.log(boosts(readout)))
    terms = [(0, bias, np.ones_like(opinions.energies), 1.0) for bias in biases]
    for place, (name, scores) in enumerate(opinions._asdict().items(), 1):
        if scores is not None:
            shapes = [ones, boosts(readout)] if name in ("dense", "table") else [ones]
            signed, guess = -scores if name == "energies" else scores, _GUESSES[name] / len(shapes)
            terms += [(place, shape, signed, guess) for shape in shapes]
    guesses = np.array([guess for *_, guess in terms])
    # Only a row's own class and its nearest rivals matter. Its own comes first.
    ranks = -np.sum([guess * shape[columns] * scores for _, shape, scores, guess in terms], axis=0)
    ranks[np.arange(len(places)), places] = -np.inf
    contenders = np.argsort(ranks, axis=1, kind="stable")[:, :_CONTENDERS]
    inputs = np.stack(
        [np.take_along_axis(a[columns] * b, contenders, 1) for _, a, b, _ in terms], axis=2
    )

    def loss(steps: Floats) -> tuple[float, Floats]:
        shares = special.softmax(inputs @ (steps * guesses), axis=1)
        likelihoods = shares[:, 0] + LEAST_LIKELIHOOD
        pulls = inputs[:, 0] - np.einsum("ij,ijk->ik", shares, inputs)
        slopes = (weights * shares[:, 0] / likelihoods) @ pulls * guesses
        total = _TRUST * (steps - 1) @ (steps - 1) / 2 - weights @ np.log(likelihoods)
        return float(total), _TRUST * (steps - 1) - slopes

    start, bounds = np.ones(len(terms)), [(None, None), *[(0, None)] * (len(terms) - 1)]
    steps = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    blend = np.zeros((len(opinions) + 1, n_classes))
    for (place, shape, _, guess), step in zip(terms, steps, strict=True):
        blend[place] += shape * guess * step
    return blend


def _log_sharpness(log_odds: Floats, truth: NDArray[np.intp], weights: Floats) -> float:
    """Fit confidence to which best guesses were right, as it would be were all labels right.

    With a share ε of wrong labels, a guess agrees with its label with the chance (1 − ε) times its
    confidence. So ε shows in how often the surest guesses miss, whatever the wrong labels are.
    """
    gaps, is_right = log_odds - log_odds.max(axis=1)[:, None], log_odds.argmax(axis=1) == truth
    steps, wrong = np.linspace(-2, 2, 41), _WRONG_SHARES[:, None] + 1e-3
    losses = _DOUBT_OF_WRONG * _WRONG_SHARES + 4 * steps[:, None] ** 2
    for at, step in enumerate(steps):
        confidence = 1 / np.exp(np.exp(step) * gaps).sum(axis=1)
        agreed = (1 - wrong) * confidence + wrong * (1 - confidence) / (log_odds.shape[1] - 1)
        losses[at] -= np.log(np.where(is_right, agreed, 1 - agreed)) @ weights
    return posterior_mean(np.broadcast_to(steps[:, None], losses.shape), losses)


def _limit(known: Floats, by_class: Floats, truth: NDArray[np.intp], weights: Floats) -> float:
    """Return the novelty that few known rows exceed, or more where other classes lie far off."""
    order = np.argsort(known)
    ranks = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    # From few examples, a quantile is an uncertain guess.
    limit = np.interp(_KEPT, ranks, known[order]) + 4 * max(known.std(), 1) / weights.sum()
    rivals = np.where(truth[:, None] == np.arange(by_class.shape[1]), np.inf, by_class)
    room = (
        np.quantile(rivals.min(axis=1), _RIVALS_LET_IN) - limit if np.isfinite(rivals).any() else 0
    )
    return float(limit + np.clip(room, 0, _MOST_ROOM))


def _is_useless(
    is_right: NDArray[np.bool_], truth: NDArray[np.intp], in_class: Floats, of: Readout
) -> bool:
    """Whether it gains less than two standard errors, if there are enough examples to tell."""
    gains = is_right.astype(float) - (truth == of.rows.argmax())
    shares = in_class * of.rows[truth] / of.rows.sum()
    error = np.sqrt(shares**2 @ (gains - shares @ gains) ** 2)
    n_others = np.count_nonzero(truth != of.rows.argmax())
    return bool(len(truth) >= 50 and n_others >= 10 and shares @ gains <= 2 * error)
