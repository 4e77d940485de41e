"""Making a fit from the examples: a plain one at once, or by alignment.

Alignment learns what sets the labels apart. All reads the memory alone, so it can be made again
after any change.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import Labels
from memhead.heads.growing.decision.label_set import fit_label_set
from memhead.heads.growing.decision.one_label import fit_one_label
from memhead.heads.growing.decision.priors import automatic
from memhead.heads.growing.memory.classes import MOST_FITTED_CLASSES
from memhead.heads.growing.memory.examples import Examples, Places, sample
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.readout import leave_one_out as left
from memhead.heads.growing.readout.forward import choose_drift, newest_rows
from memhead.heads.growing.readout.headroom import headroom
from memhead.heads.growing.readout.kernel_ridge import fit_regression
from memhead.heads.growing.readout.late import Targets
from memhead.heads.growing.readout.readout import Fit, Readout
from memhead.heads.growing.readout.search import choose
from memhead.heads.growing.views.columns import columns_view
from memhead.heads.growing.views.dense import dense_view
from memhead.heads.growing.views.letters import letters_view
from memhead.heads.growing.views.time import farther, lags_of
from memhead.heads.growing.views.view import Kernel

_MOST_HELD, _MOST_HELD_PLAINLY = 2048, 384
_MOST_SCALED, _MOST_SCALED_CLASSES = 4096, 512
_LEAST_FOR_TREES, _MOST_TREE_COPIES = 40, 8
_PLAIN_LETTERS = 0.15
"""More helps reports with their own jargon, and costs short requests, until alignment can tell."""


class Experts(NamedTuple):
    """A fit with no decision yet, and what it makes of the held examples without them."""

    fit: Fit
    scores: Floats | float = 0.0
    trees: Floats | None = None
    targets: Targets | None = None


def first_views(examples: Examples, layout: Layout) -> Fit:
    """The views that need no search."""
    every = np.arange(len(examples))
    some = examples.take(sample(examples.truth, every, _MOST_SCALED, _MOST_SCALED_CLASSES))
    dense = dense_view(some) if examples.dense.shape[1] else None
    columns = columns_view(examples, some, layout) if layout.columns else None
    letters = letters_view(examples.letters, layout.texts) if layout.letters else None
    return Fit(dense, columns, letters=letters)


def plain_views(examples: Examples, layout: Layout) -> Fit:
    """The first views, each with its first weight."""
    fit = first_views(examples, layout)
    shares = {"dense": 1, "letters": _PLAIN_LETTERS * bool(layout.texts), "columns": 1}
    pairs = [(view, it) for name, it in shares.items() if it and (view := getattr(fit, name))]
    total = sum(share for _, share in pairs)
    return fit.with_views([it._replace(kernel=Kernel(weight=share / total)) for it, share in pairs])


def fit_plainly(examples: Examples, layout: Layout, labels: Labels) -> Readout:
    """Return the read-out that answers by `local` alone."""
    readout = Readout.of(plain_views(examples, layout), examples, labels.rows)
    held = left.hold(readout, examples, left.choose_held(examples, _MOST_HELD_PLAINLY))
    fit = left.with_local_kernels(readout, held)._replace(spacing=held.spacing)
    if examples.times is not None:
        options = held.width, _MOST_HELD_PLAINLY, layout.is_dated
        drift = choose_drift(readout.with_fit(fit), examples, *options)
        if (fit := fit._replace(drift=drift)).drift:
            places, lags = newest_rows(examples, _MOST_HELD_PLAINLY, layout.is_dated)
            held = left.hold(readout.with_fit(fit), examples, places, lags=lags)
    return readout._replace(fit=with_decision(Experts(fit), readout, held, labels))


def align(examples: Examples, layout: Layout, labels: Labels) -> tuple[Fit, Readout]:
    """Return the fit as it is stored, and laid out."""
    places, lags = left.choose_held(examples, _MOST_HELD), None
    if not len(places) or (len(labels.rows) == 1 and examples.truth.ndim == 1):
        # Nothing could say how far a regression is to be trusted.
        return (plain := fit_plainly(examples, layout, labels)).fit, plain
    if (fit := searched(examples, layout, labels)).drift:
        places, lags = newest_rows(examples, _MOST_HELD, layout.is_dated)
    experts = fit_experts(fit, examples, layout, labels, places)
    readout = Readout.of(experts.fit, examples, labels.rows)
    held = left.hold(readout, examples, places, lags=lags)
    if not (fit := experts.fit).regression:
        fit = left.with_local_kernels(readout, held)
    if fit.drift:  # The regression answers as of now, so for rows of the past `local` stands in.
        past = readout._replace(fit=readout.fit._replace(regression=None))
        fit = with_decision(experts._replace(fit=fit, scores=0.0), past, held, labels)
    else:
        experts = experts._replace(fit=fit._replace(spacing=held.spacing))
        fit = with_decision(experts, readout, held, labels)
        room = headroom(readout.with_fit(fit), examples, places, held, labels, experts[1:3])
        fit = fit._replace(headroom=room)
    return fit, readout.with_fit(fit)


def searched(examples: Examples, layout: Layout, labels: Labels) -> Fit:
    """The views, the ridge and the drift that suit the examples."""
    fit = choose(first_views(examples, layout), examples, layout)
    if examples.times is None:
        return fit
    readout = Readout.of(fit, examples, labels.rows)
    held = left.hold(readout, examples, left.choose_held(examples, _MOST_HELD_PLAINLY))
    drift = choose_drift(readout, examples, held.width, _MOST_HELD // 2, layout.is_dated)
    return fit._replace(drift=drift, spacing=held.spacing)


def fit_experts(
    fit: Fit,
    examples: Examples,
    layout: Layout,
    labels: Labels,
    held: Places,
    tree_bytes: float = np.inf,
) -> Experts:
    found = Experts(fit)
    if len(labels.rows) > MOST_FITTED_CLASSES:
        return found
    regression, scores, targets = fit_regression(found.fit, examples, len(labels.rows), held)
    found = Experts(found.fit._replace(regression=regression), scores, None, targets)
    copies = np.clip(examples.tests.round(), 1, _MOST_TREE_COPIES).astype(np.intp)
    if not found.fit.columns or copies.sum() < _LEAST_FOR_TREES:
        return found
    from memhead.heads.growing.readout.boosting import fit_trees  # Numba takes a second to load.

    weights, truth = (
        examples.weights / copies,
        targets.values.clip(0, 1) if targets else examples.truth,
    )
    if truth.ndim == 1:
        weights *= (automatic(labels.rows) / labels.rows)[truth]
    if fit.drift:
        weights /= farther(fit.drift.freshness(lags_of(examples)))
    rows = np.arange(len(examples)).repeat(copies)
    is_used = np.isin(np.arange(layout.columns), found.fit.columns.sources)
    grown = fit_trees(
        np.where(is_used, examples.cells[rows], 0.0),
        layout.numbers,
        truth[rows],
        weights[rows] / weights[rows].mean(),
        tree_bytes,
    )
    if not grown:
        return found
    return found._replace(
        fit=found.fit._replace(trees=grown[0]), trees=grown[1][np.cumsum(copies)[held] - 1]
    )


def with_decision(experts: Experts, readout: Readout, held: left.Held, labels: Labels) -> Fit:
    """Complete a fit, and drop trees to which its decision gives no weight."""
    fit, scores, trees, targets = experts
    tests = left.tests_of(readout.with_fit(fit), held, scores, trees)
    if tests.truth.ndim == 1:
        fit = fit._replace(one_label=fit_one_label(tests, labels))
    else:
        rates = targets.shares if targets else labels.rows / labels.n_rows
        is_whole = targets.is_whole if targets else rates >= 0
        fit = fit._replace(label_set=fit_label_set(tests, rates, is_whole))
    return fit if fit.decision.uses_trees else fit._replace(trees=None)
