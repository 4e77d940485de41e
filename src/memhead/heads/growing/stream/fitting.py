"""The choices of `fit_plainly` for a stream, from the compiled kernels' evidence."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from memhead.heads.growing.decision.evidence import Labels, Tests, log_loss, row_losses
from memhead.heads.growing.decision.one_label import GUESSES, fit_one_label, fit_weights
from memhead.heads.growing.decision.unknown import Fitting
from memhead.heads.growing.memory.examples import Examples, Places, evenly
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.readout import forward
from memhead.heads.growing.readout import leave_one_out as left
from memhead.heads.growing.readout.align import plain_views
from memhead.heads.growing.readout.readout import Fit
from memhead.heads.growing.stream.keys import Neighbours, StreamKeys
from memhead.heads.growing.views.time import Drift
from memhead.heads.growing.views.view import Kernel

MOST_HELD = 256
"""Each choice is made on so many rows."""


def fitted_keys(members: Examples, labels: Labels, room: int) -> tuple[StreamKeys, bool]:
    """Return the read-out, and whether the stream clearly does not drift.

    Repeats have their own times, so they are taken as one only if time does not count.
    """
    members = replace(members, times=members.stamps)
    distinct = members.distinct()
    keys = timeless = StreamKeys(plain_views(distinct, Layout()), distinct, labels.rows, room)
    held = _left_out(keys, distinct, left.choose_held(distinct, MOST_HELD))
    fit = _with_kernel(keys, distinct, held)
    keys.use(fit)
    if distinct is not members:
        keys = StreamKeys(fit, members, labels.rows, room)
    drift, is_steady = _drift(keys, members)
    if drift:
        keys.use(fit._replace(drift=drift))
        held = keys.neighbours(*forward.newest_rows(members, MOST_HELD, False), [drift.horizon])[0]
    else:
        keys, members = timeless, distinct
    tests = _tests(keys, members, held, labels)
    can_fit = len(labels.rows) > 1 and len(tests.truth)
    keys.weigh_by(fit_weights(tests, labels.rows) if can_fit else GUESSES)
    keys.calibration = partial(fit_one_label, tests, labels)
    return keys, is_steady


def _left_out(keys: StreamKeys, examples: Examples, places: Places) -> Neighbours:
    """Each one's own key lacks the `tested_copies`."""
    found = keys.neighbours(places, np.zeros(len(places)), [np.inf])[0]
    found.copies[:] -= (found.places == places[:, None]) * examples.tested_copies[places, None]
    return found


def _with_kernel(keys: StreamKeys, examples: Examples, held: Neighbours) -> Fit:
    fit, truth = keys.fit, examples.truth[held.asked]
    probed = held if len(truth) else _left_out(keys, examples, evenly(len(examples), MOST_HELD))
    spacing, width = left.reaches(fit.views, probed.distances, probed.copies)
    assert fit.dense
    fit = fit._replace(dense=fit.dense._replace(kernel=Kernel(width)), spacing=spacing)

    def loss(ridge: float) -> float:
        keys.use(fit._replace(ridge=ridge))
        scores = keys.scores(held).astype(np.float32)
        return log_loss(scores, truth, examples.test_weights[held.asked])

    return fit._replace(ridge=left.best_ridge(loss, len(truth)))


def _drift(keys: StreamKeys, examples: Examples) -> tuple[Drift | None, bool]:
    width = keys.fit.views[0].kernel.width
    if not (trial := forward.drift_trial(examples, len(keys.classes), width, MOST_HELD, False)):
        return None, False
    found = keys.neighbours(trial.places, trial.lags, [it.horizon for it in trial.drifts])
    truth = examples.truth[trial.places]
    losses = np.array([row_losses(keys.scores(it), truth, trial.is_rival) for it in found])
    return forward.best_drift(trial.drifts, losses), forward.is_steady(losses)


def _tests(keys: StreamKeys, examples: Examples, held: Neighbours, labels: Labels) -> Tests:
    rows, others = examples.take(held.asked), held._replace(near=held.near.copy())
    others.copies[:] *= examples.truth[held.places] != rows.truth[:, None]
    strange = keys.evidence(others)
    strangers = Fitting(strange.variance, strange.scores.max(axis=1, keepdims=True))
    left.take_out_of_means(evidence := keys.evidence(held), rows.truth, labels.rows)
    return left.as_tests(keys.fit, evidence, rows, strangers, len(examples))
