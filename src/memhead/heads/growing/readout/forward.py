"""Whether newer rows should outweigh older ones, going by rows answered from their past."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import row_losses
from memhead.heads.growing.memory.examples import Examples, Mask, Places, golden
from memhead.heads.growing.memory.sample import EARLIER_ROW
from memhead.heads.growing.readout import local
from memhead.heads.growing.readout.keys import Points
from memhead.heads.growing.readout.readout import Readout, to_keys
from memhead.heads.growing.views.time import Clock, Drift, lags_of

_LEAST_ROWS = 40
_STEP = 4.0
"""Each horizon that is tried is so many times the one before."""
_SHORTEST, _SHORTEST_DATED = 16.0, 1 / 64
"""In rows, and for dated rows as a share of all."""
_LONGEST_WAIT = 0.05
"""Dated rows are asked in batches, so up to this share of the rows before one is hidden from it."""
_NO_CHANCE = 2.0
"""A horizon must gain so many standard errors."""


def newest_rows(examples: Examples, most: int, are_dated: bool) -> tuple[Places, Floats]:
    """Return some of the newer half of the examples, and as a column the lags to ask them at.

    The newer a row is, the likelier it is taken, so that a change of late shows soon.
    """
    lags = lags_of(examples)
    newest_first = np.flatnonzero(~examples.corrects & examples.can_test)
    newest_first = newest_first[np.argsort(lags[newest_first], kind="stable")]
    half, spread = len(newest_first) // 2, np.linspace(0, 1, min(most, len(newest_first) // 2))
    spread = np.arange(len(spread)) + (half - len(spread)) * spread**3
    places = np.sort(newest_first[spread.astype(np.intp)])
    waits = are_dated * _LONGEST_WAIT * examples.weights.sum() * golden(len(places))
    moments = np.unique(lags)
    before = np.searchsorted(moments, lags[places] + waits, "right")
    asked = np.append(moments, np.inf)[before]
    firsts = _first_lags(lags, examples.truth)[places] if examples.truth.ndim == 1 else lags.max()
    return places[asked <= firsts], asked[asked <= firsts, None]


class DriftTrial(NamedTuple):
    """The drifts to try, of which the first is none, and the rows to try them on."""

    drifts: list[Drift]
    places: Places
    lags: Floats
    is_rival: Mask


def drift_trial(
    examples: Examples, n_labels: int, width: float, most: int, are_dated: bool
) -> DriftTrial | None:
    """There is none if too few rows could tell."""
    places, lags = newest_rows(examples, most, are_dated)
    is_rival = _rivals(examples, places, lags, n_labels)
    is_telling = is_rival.any(axis=1)
    places, lags, is_rival = places[is_telling], lags[is_telling], is_rival[is_telling]
    if len(examples) < _LEAST_ROWS or len(places) < _LEAST_ROWS // 4:
        return None
    n_rows = examples.weights.sum()
    shortest = max(_SHORTEST, are_dated * _SHORTEST_DATED * n_rows)
    horizons = [it for it in shortest * _STEP ** np.arange(4) if it <= 1.01 * n_rows]
    drifts = [Drift(float(it), width) for it in (np.inf, *horizons)]
    return DriftTrial(drifts, places, lags, is_rival)


def choose_drift(
    readout: Readout, examples: Examples, width: float, most: int, are_dated: bool
) -> Drift | None:
    """`readout` has the views and the ridge, and no regression."""
    if not (trial := drift_trial(examples, len(readout.rows), width, most, are_dated)):
        return None
    drifts, places, lags, is_rival = trial
    fit, keys, rows = readout.fit, readout.keys, examples.take(places)
    points, losses = Points.of_examples(fit.views, rows), np.empty((len(drifts), len(rows)))
    for chunk in readout.chunks(len(rows)):
        distances = to_keys(readout, some := points.take(chunk))
        for drift, own in zip(drifts, losses, strict=True):
            clock = Clock(drift, lags[chunk])
            near = local.nearest(fit.views, keys, some.by_view, distances, clock)
            near = near if drift.horizon < np.inf else near._replace(freshness=None)
            weights = local.weights_of(fit.views, near, fit.ridge, local.count(keys))
            scores = keys.by_label(weights, near.places, len(readout.rows))
            own[chunk] = row_losses(scores, rows.truth[chunk], is_rival[chunk])
    return best_drift(drifts, losses)


def best_drift(drifts: list[Drift], losses: Floats) -> Drift | None:
    """`losses` has the shape (drifts, rows)."""
    gains = losses[0] - losses
    best = int(gains.sum(axis=1).argmax())
    # The 1 keeps many gains that are all tiny from counting.
    return (
        drifts[best]
        if gains[best].sum() > _NO_CHANCE * gains[best].std() * losses.shape[1] ** 0.5 + 1
        else None
    )


def is_steady(losses: Floats) -> bool:
    """Whether every drift does clearly worse than none. `losses` are as for `best_drift`."""
    costs = losses[1:] - losses[0]
    return bool((costs.sum(axis=1) > _NO_CHANCE * costs.std(axis=1) * costs.shape[1] ** 0.5).all())


def _first_lags(lags: Floats, truth: Places) -> Floats:
    """For each row, the lag of the oldest of its class."""
    firsts = np.zeros(truth.max() + 1)
    np.maximum.at(firsts, truth, lags)
    return firsts[truth]


def _rivals(examples: Examples, places: Places, lags: Floats, n_labels: int) -> Mask:
    """The labels that each row is to be told from.

    Where rows come label by label, the last label always looks best, and is not. So a label counts
    only if it has come again since the row's own label first came.
    """
    if examples.marks is not None:  # A label that nobody looked for in older rows is no drift.
        return np.tile((examples.marks >= EARLIER_ROW).all(axis=0), (len(places), 1))
    own, truth = lags_of(examples), examples.truth
    firsts, lasts = np.zeros(n_labels), np.full(n_labels, np.inf)
    firsts[truth] = _first_lags(own, truth)
    np.minimum.at(lasts, truth, own)
    began = firsts[truth[places], None]
    is_other = np.arange(n_labels) != truth[places, None]
    found: Mask = is_other & (lasts < began) & (firsts >= lags)
    return found
