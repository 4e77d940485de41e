"""The evidence on some examples, were each of them absent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import Evidence, Tests, joined, log_loss
from memhead.heads.growing.decision.unknown import Fitting
from memhead.heads.growing.memory.examples import Examples, Places, evenly, sample
from memhead.heads.growing.readout import local
from memhead.heads.growing.readout.keys import Points
from memhead.heads.growing.readout.readout import Fit, Readout, key_order, local_evidence, to_keys
from memhead.heads.growing.views.view import Kernel, View, summed

_RIDGES = (0.03, 0.15, 0.75)
_WIDTH_NEIGHBOUR = 8
"""Before alignment, a kernel's width is twice the mean squared distance to this neighbour."""
_LONE_SHARE = 0.7
"""With no row to leave out, a row is unknown from this share of the keys' squared distance on."""
_MOST_PROBED = 256


class Held(NamedTuple):
    """Examples, each with its nearest keys, among which its own lacks the `tested_copies`."""

    examples: Examples
    points: Points
    near: local.Near
    are_keys: bool
    spacing: float
    width: float
    """What suits a kernel that has only the neighbours."""


def choose_held(examples: Examples, most: int) -> Places:
    """A fair sample. A head with only means takes those, and one with only lone rows none."""
    truth = examples.truth
    if truth.ndim == 2:
        return sample(truth, np.flatnonzero(examples.is_fair & examples.can_test), most)
    can_go = (np.bincount(truth)[truth] > 1) | (examples.copies > examples.tested_copies)
    can_go &= examples.can_test
    is_fair = can_go & examples.is_fair & ~examples.corrects
    return sample(truth, np.flatnonzero(is_fair if is_fair.any() else can_go), most)


def hold(
    readout: Readout,
    examples: Examples,
    held: Places,
    are_keys: bool = True,
    lags: Floats | None = None,
) -> Held:
    """With drift, each is asked at its own of the `lags`."""
    views, keys, own = readout.fit.views, readout.keys, examples.take(held)
    points, parts = Points.of_examples(views, own), []
    clock = readout.fit.clock and readout.fit.clock._replace(lags=lags)
    for chunk in readout.chunks(len(own)):
        some = points.take(chunk)
        distances, when = to_keys(readout, some), clock and clock.of_rows(chunk)
        parts.append(local.nearest(views, keys, some.by_view, distances, when))
    near = local.Near.joined(parts)
    for view, lengths in zip(views, near.distances, strict=True):
        lengths += view.spreads(own)[:, None]
    if are_keys and lags is None:
        is_own = key_order(readout.fit, len(examples))[near.places] == held[:, None]
        near.copies[:] -= is_own * own.tested_copies[:, None]
    if len(own):
        found = reaches(views, np.mean(near.distances, axis=0), near.copies)
    else:
        found = hold(readout, examples, evenly(len(examples), _MOST_PROBED))[-2:]
    return Held(own, points, near, are_keys, *found)


def reaches(views: Sequence[View], distances: Floats, copies: Floats) -> tuple[float, float]:
    """Return the spacing and the width, from some rows' neighbours."""
    same = 1e-9 if all(it.is_narrow for it in views) else local.SAME_WIDE / 30
    return _reach(distances, copies, 1, same), 2 * _reach(distances, copies, _WIDTH_NEIGHBOUR, same)


def _reach(distances: Floats, copies: Floats, rank: int, same: float) -> float:
    """The mean squared distance to the nearest other point, or to the next, and so on."""
    others = np.where((distances > same) & (copies > 0), distances, np.inf)
    ranked = np.sort(others, axis=1)[:, :rank]
    found = np.where(np.isfinite(ranked), ranked, 0).max(axis=1)
    return float(found.mean()) if found.any() else 1.0


def with_local_kernels(readout: Readout, held: Held) -> Fit:
    """Choose the kernels and the ridge of a fit that has no regression."""
    fit, keys, rows = readout.fit, readout.keys, held.examples
    views = [it._replace(kernel=Kernel(held.width, 0, it.kernel.weight)) for it in fit.views]  # type: ignore[attr-defined]

    def loss(ridge: float) -> float:
        weights = local.weights_of(views, held.near, ridge, local.count(keys))
        classes = keys.truth[held.near.places]
        if classes.ndim == 3 or len(readout.rows) <= local.NEIGHBOURS:
            scores = keys.by_label(weights, held.near.places, len(readout.rows))
            return log_loss(scores, rows.truth, rows.test_weights)
        # Of many classes, only those of the neighbours have a score. The row's own comes first.
        classes = np.column_stack([rows.truth, classes])
        is_same = classes[:, :, None] == classes[:, None]
        scores = (is_same[:, :, 1:] * weights[:, None]).sum(axis=2) * ~np.tril(is_same, -1).any(
            axis=2
        )
        return log_loss(scores, 0 * rows.truth, rows.test_weights)

    return fit.with_views(views)._replace(ridge=best_ridge(loss, len(rows)))


def best_ridge(loss: Callable[[float], float], n_rows: int) -> float:
    """`loss` is that of so many held rows. Any ridge but the middle one must gain a little."""
    losses = (
        [loss(ridge) + abs(place - 1) for place, ridge in enumerate(_RIDGES)] if n_rows else [0]
    )
    return _RIDGES[int(np.argmin(losses))]


def tests_of(readout: Readout, held: Held, fitted: Floats | float, trees: Floats | None) -> Tests:
    """`fitted` and `trees` are the scores that the held examples got without themselves."""
    rows, near, fit, keys = held.examples, held.near, readout.fit, readout.keys
    parts = [
        local_evidence(readout, [it[chunk] for it in held.points.by_view], near.take(chunk))
        for chunk in readout.chunks(len(rows))
    ]
    evidence = joined(parts)
    evidence = evidence._replace(scores=evidence.scores + fitted, trees=trees)
    if held.are_keys:
        take_out_of_means(evidence, rows.truth, readout.rows)
    if (labels := keys.truth[near.places]).ndim == 2:
        is_other = labels != rows.truth[:, None]
    else:
        is_other = np.vecdot(labels, rows.truth[:, None]) == 0
    others = near._replace(copies=near.copies * is_other)
    weights, variance = local.regress(fit.views, others, fit.ridge, local.count(keys))
    scores = keys.by_label(weights, near.places, len(readout.rows))
    strangers = Fitting(variance, scores.max(axis=1, keepdims=True))
    return as_tests(fit, evidence, rows, strangers, keys.size)


def take_out_of_means(evidence: Evidence, truth: Places, rows: Floats) -> None:
    """Without a row, the mean of its class is N / (N − 1) times as far."""
    if evidence.to_means is not None:
        evidence.to_means[np.arange(len(truth)), truth] *= (rows[truth] + 1) / (rows[truth] - 1)


def as_tests(
    fit: Fit, evidence: Evidence, rows: Examples, strangers: Fitting, n_keys: int
) -> Tests:
    base = 1 / evidence.scores.shape[1] if fit.regression and rows.truth.ndim == 1 else 0.0
    far = Fitting(np.full((1, 1), local.own_kernel(fit.views)), np.full((1, 1), base))
    lone = _lone(fit, n_keys)
    return Tests(evidence, rows.truth, rows.tested_weights, rows.tests, strangers, lone, far)


def _lone(fit: Fit, n_keys: int) -> Fitting:
    own, between = local.own_kernel(fit.views), n_keys / (n_keys - 1) if n_keys > 1 else 2
    kernel = summed(fit.views, [np.full((1, 1), _LONE_SHARE * between)] * len(fit.views))
    return Fitting(own - kernel**2 / (own + fit.ridge), kernel / (own + fit.ridge))
