"""Alignment of very many classes, for which one regression would have too few rows of each.

What varies within classes is much the same in all of them, so it is learned from all together and
divided out, as in linear discriminant analysis. A class's score is then a row's cosine with its
prototype. The blend is fitted within each left-out key's shortlist.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.aligned import Alignment
from memhead.heads.growing.blending import Opinions, fit_blend
from memhead.heads.growing.examples import evenly
from memhead.heads.growing.freezing import small_class_terms
from memhead.heads.growing.kriging import solve
from memhead.heads.growing.leave_one_out import fair_keys
from memhead.heads.growing.pairs import PairMeasurer
from memhead.heads.growing.prototypes import Prototypes, prototypes_of
from memhead.heads.growing.readout import Readout, compare
from memhead.heads.growing.shortlist import Listed, Screen, ranked, with_unattended

_MOST_HELD, _HELD_AT_ONCE, _MOST_FEATURES = 2048, 256, 4096
_SHRINKAGE = 0.3
"""This share of the mean variance is added in every direction."""
_USUAL_SQUARE = 4.0
"""The mean squared length of whitened rows, beside the 1 that `Screen.queries` adds."""


def fit_discriminant(
    readout: Readout, without: Callable[[dict[int, int]], Readout] | None = None
) -> Alignment:
    """For a compact head, `without` makes it as if each of some classes lacked that key."""
    fair = [fair_keys(units.counts) for units in readout.classes]
    testable = np.flatnonzero([len(places) for places in fair])
    if not len(testable) or len(readout.scaling.centre) > _MOST_FEATURES:
        return Alignment()
    truth = testable[evenly(len(testable), _MOST_HELD)]
    places = np.array([fair[index][-1] for index in truth])
    points = np.array([readout.keys(index)[at] for index, at in zip(truth, places, strict=True)])
    whitening = _whitening(readout, held := dict(zip(truth.tolist(), places.tolist(), strict=True)))
    whitening *= np.sqrt(_USUAL_SQUARE / (np.square(points @ whitening).sum(axis=1).mean() or 1))
    prototypes = prototypes_of(asked := without(held) if without else readout)
    screen, measurer = Screen.of(prototypes, whitening.astype(readout.dtype)), PairMeasurer(asked)
    parts = [
        _listed(asked, screen, measurer, screen.scores(points[it]), points[it], truth[it])
        if without
        else _left_out(readout, screen, prototypes, measurer, points[it], truth[it], places[it])
        for it in np.array_split(np.arange(len(truth)), -(-len(truth) // _HELD_AT_ONCE))
    ]
    listed = Listed(*map(np.concatenate, zip(*parts, strict=True)))
    opinions = Opinions(with_unattended(readout, listed)[0], dense=listed.scores)
    blend, is_useless = fit_blend(readout, opinions, truth, np.ones(len(truth)), listed.columns)
    return Alignment(blend, is_useless=is_useless, whitening=whitening)


def _whitening(readout: Readout, held: dict[int, int]) -> Floats:
    """Return W, with WᵀCW = I for the shrunk covariance C within classes, less their held keys."""
    n_classes, width = len(readout.classes), len(readout.scaling.centre)
    most = readout.constants.most_examples * n_classes // readout.starts[-1]
    residuals = []
    for index in evenly(n_classes, max(most, 1)).tolist():
        counts, keys = readout.classes[index].counts.astype(readout.dtype), readout.keys(index)
        if index in held:
            counts[held[index]] = 0
        # The mean of n rows varies 1/n as much as a row.
        residuals.append((keys - counts @ keys / counts.sum()) * np.sqrt(counts)[:, None])
    stacked = np.concatenate(residuals)
    variances, directions = np.linalg.eigh((stacked.T @ stacked).astype(np.float64))
    if not variances.sum() > 0:
        return np.eye(width, dtype=np.float32)
    shrunk = variances.clip(0) / variances.mean() + _SHRINKAGE
    return np.ascontiguousarray(directions / np.sqrt(shrunk), np.float32)


def _left_out(
    readout: Readout,
    screen: Screen,
    prototypes: Prototypes,
    measurer: PairMeasurer,
    points: Floats,
    truth: NDArray[np.intp],
    places: NDArray[np.intp],
) -> Listed:
    """Return the shortlists that keys would have had as new rows."""
    rows, constants, scores = np.arange(len(points)), readout.constants, screen.scores(points)
    own = prototypes.groups[np.take(readout.starts, truth) + places]
    n_others, means = prototypes.rows[own] - 1, prototypes.points[own]
    without = means + (means - points) / np.maximum(n_others, 1)[:, None]
    cosines = np.vecdot(screen.queries(points), screen.queries(without))
    scores[rows, own] = np.where(n_others > 0, cosines, -1)
    listed = _listed(readout, screen, measurer, scores, points, truth)
    for row, column in np.argwhere(listed.columns[:, : constants.attended] == truth[:, None]):
        index = truth[row]
        system = solve(readout.keys(index), readout.noise[readout.units(index)], constants)
        # As in `left_out_energies`, the allowance is that for half a row fewer.
        terms = small_class_terms(readout.rows[index] - 0.5, constants)
        listed.energies[row, column] = compare(system.left_out_errors[places[row]], *terms)
    return listed


def _listed(
    readout: Readout,
    screen: Screen,
    measurer: PairMeasurer,
    scores: Floats,
    points: Floats,
    truth: NDArray[np.intp],
) -> Listed:
    """Return rows' shortlists, each with its own class on it."""
    scores = screen.by_class(scores)
    columns = ranked(readout, scores, truth[:0], truth[:0], 0)
    is_missed = (columns != truth[:, None]).all(axis=1)
    columns[is_missed, -1] = truth[is_missed]
    energies, votes = measurer.measure(points, columns[:, : readout.constants.attended])
    return Listed(columns, np.take_along_axis(scores, columns, axis=1), energies, votes)
