"""Choosing the views' metrics, kernels and weights, by leave-one-out on some of the examples."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import Examples, Mask, Places, as_matrix, sample
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.sample import HAS, LACKS
from memhead.heads.growing.readout import metrics
from memhead.heads.growing.readout.mixing import mixed
from memhead.heads.growing.readout.readout import Fit
from memhead.heads.growing.readout.trials import LEAST_GAIN, Trial, best_trial, descend, n_labels_of
from memhead.heads.growing.views.columns import ColumnsView
from memhead.heads.growing.views.dense import DenseView
from memhead.heads.growing.views.scale import usual_distance
from memhead.heads.growing.views.view import Kernel, View, applied, in_parts, points_of

_MOST_ROWS, _MOST_LABELS = 1536, 128
_WIDTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_RIDGES = (0.015, 0.05, 0.2, 0.8)
_PART_FACTORS = (0.03, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_PEAKED, _SMOOTH = Kernel(4.0, 1e-4), Kernel(0.25, 0.4)
_TABLE_RIDGES = (0.003, 0.03, 0.3)
_METRIC_ROUNDS = 3
_SPARE_SHARES = (0.3, 0.05)
"""The least important columns, with such a share of all importance, are tried without."""
_BY_CHANCE = 6.0


def choose(fit: Fit, examples: Examples, layout: Layout) -> Fit:
    """Return a plain fit with the views and the ridge that suit one regression on all rows."""
    rows = _searched(examples)
    dense = fit.dense and _for_dense(fit.dense, rows, layout)
    columns = fit.columns and _for_columns(fit.columns, rows, examples)
    chosen = mixed(dense, fit.letters, columns, rows) if len(fit.views) > 1 else dense or columns
    assert chosen
    return fit.with_views(chosen.views)._replace(ridge=chosen.ridge)


def _searched(examples: Examples) -> Examples:
    """Some of the examples, with some of the labels."""
    if examples.marks is None:
        every = _with_enough_tests(examples, np.arange(len(examples)))
        rows = examples.take(sample(examples.truth, every, _MOST_ROWS, _MOST_LABELS))
        classes, truth = np.unique(rows.truth, return_inverse=True)
        return replace(
            rows, truth=truth, variances=None if rows.variances is None else rows.variances[classes]
        )
    # The commonest of the labels that most of these rows speak of.
    is_marked = examples.marks >= LACKS
    places = np.flatnonzero(is_marked[:, is_marked.sum(axis=0).argmax()])
    places = _with_enough_tests(examples, places)[-_MOST_ROWS:]
    labels = np.flatnonzero(is_marked[places].mean(axis=0) >= 0.7)
    sizes = np.count_nonzero(examples.marks[np.ix_(places, labels)] == HAS, axis=0)
    labels = np.sort(labels[np.argsort(-sizes, kind="stable")[:_MOST_LABELS]])
    return replace(examples.take(places), truth=examples.truth[np.ix_(places, labels)])


def _with_enough_tests(examples: Examples, places: Places) -> Places:
    """Rows that the encoder was tuned on are only keys, and must not crowd out the others."""
    tests, others = (places[examples.can_test[places] == it] for it in (True, False))
    if not len(others):
        return places
    tests = sample(examples.truth, tests, max(_MOST_ROWS // 2, _MOST_ROWS - len(others)))
    return np.union1d(tests, sample(examples.truth, others, _MOST_ROWS - len(tests)))


def _for_dense(view: DenseView, rows: Examples, layout: Layout) -> Trial:
    """Each part of the features, such as a column's or an inner layer's, gets a factor."""
    parts = layout.dense_parts(len(view.centre))

    def tried(*steps: int) -> Trial:
        *of_parts, ridge, width = steps
        metric = view.metric * np.repeat([_PART_FACTORS[it] for it in of_parts], parts).astype("f4")
        metric /= usual_distance(points_of(view._replace(metric=metric), rows)) ** 0.5
        own = DenseView(view.centre, metric, Kernel(_WIDTHS[width]))
        return best_trial([own], [_RIDGES[ridge] / max(_WIDTHS[width], 1)], rows)

    sizes = [len(_PART_FACTORS)] * (len(parts) - 1) + [len(_PART_FACTORS) * (len(parts) > 2)]
    steps = [_PART_FACTORS.index(1)] * len(parts) + [1, _WIDTHS.index(1)]
    return descend(tried, steps, [*sizes, len(_RIDGES), len(_WIDTHS)])


def _for_columns(view: ColumnsView, rows: Examples, examples: Examples) -> Trial:
    """A recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin, 2024).

    Each round's metric is the mean outer product of the gradients of the round before.
    """
    features = in_parts(view.features, rows.cells).astype(np.float32)

    def tried(metric: Floats, kernel: Kernel = _PEAKED, ridges: Any = _TABLE_RIDGES) -> Trial:
        metric = metrics.floored(metric / usual_distance(applied(metric, features)) ** 0.5)
        return best_trial([view._replace(metric=metric, kernel=kernel)], ridges, rows)

    def better(trial: Trial) -> bool:
        return trial.loss <= best.loss - LEAST_GAIN

    def gradients() -> Floats:
        return metrics.gradients(features, best.views[0], best.weights)

    best = tried(np.ones(features.shape[1], np.float32))
    for _ in range(_METRIC_ROUNDS if features.shape[1] <= metrics.MOST_FEATURES else 0):
        if not better(trial := tried(metrics.root(gradients(), best.views[0].metric))):
            break
        best = trial
    whitening = metrics.discriminant(view, examples)
    if whitening is not None and better(trial := tried(whitening)):
        best = trial
    # A column that is left out cannot make a row unknown. One that tells nothing alone goes if
    # that costs nothing, and any other only if that gains.
    shares, is_mute = _importance(view, gradients(), features), _mute(view, features, rows)
    for least_gain, spares in (
        (-LEAST_GAIN, [is_mute, is_mute & (shares < _SPARE_SHARES[0])]),
        (LEAST_GAIN, [~is_mute & (shares < it) for it in _SPARE_SHARES]),
    ):
        for is_spare in {it.tobytes(): it for it in spares if 0 < it.sum() < len(it)}.values():
            metric = (best.views[0].metric.T * ~is_spare).T
            if (trial := tried(metric, ridges=[best.ridge])).loss <= best.loss - least_gain:
                best = trial
                break
    return trial if better(trial := tried(best.views[0].metric, _SMOOTH)) else best


def _importance(view: View, gradients: Floats, features: Floats) -> Floats:
    """For each feature, the share of all slopes that its column and all lesser ones have."""
    by_column = np.bincount(view.sources, np.square(gradients).sum(axis=0) * features.var(axis=0))
    order = np.argsort(by_column, kind="stable")
    shares: Floats = np.cumsum(by_column[order])[np.argsort(order)] / (by_column.sum() or 1)
    return shares[view.sources]


def _mute(view: View, features: Floats, rows: Examples) -> Mask:
    """For each feature, whether no label goes with any of its column's more than by chance."""
    sides = [it - it.mean(axis=0) for it in (features, as_matrix(rows.truth, n_labels_of(rows)))]
    first, second = (it / np.maximum(np.linalg.norm(it, axis=0), 1e-3) for it in sides)
    squares = len(rows) * np.square(first.T @ second)  # By chance, each is χ² of one degree.
    is_telling = squares.max(axis=1) > 2 * np.log(squares.size) + _BY_CHANCE
    return np.isin(view.sources, view.sources[is_telling], invert=True)
