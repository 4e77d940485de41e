"""The read-out: frozen arrays, and `weigh`, a pure function of them.

    scores(x) = fitted(x) + local(x)

The export runs `weigh` on ONNX tensors, and so gets the same formulas. So all that it calls must
use the result of each step, never branch on a row's values, and keep to the NumPy functions that
`memhead.export.graph` knows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.distances import as_queries, squared_distances
from memhead.heads.growing.arrays import gather, most_by_class, product
from memhead.heads.growing.decision.evidence import Evidence
from memhead.heads.growing.decision.label_set import LabelSet
from memhead.heads.growing.decision.one_label import OneLabel
from memhead.heads.growing.memory.examples import Examples, Places
from memhead.heads.growing.readout import corrections, local
from memhead.heads.growing.readout.keys import Keys, Points, make_keys
from memhead.heads.growing.readout.trees import Trees, laid_out, tree_scores
from memhead.heads.growing.views.columns import ColumnsView
from memhead.heads.growing.views.dense import DenseView
from memhead.heads.growing.views.features import marked
from memhead.heads.growing.views.letters import LettersView
from memhead.heads.growing.views.time import Clock, Drift, farther
from memhead.heads.growing.views.view import View, summed, weighted

_VALUES_AT_ONCE, _LEAST_ROWS_AT_ONCE = 2**21, 64
LEAST_COPIES = 0.01
"""A key with fewer has been taken back, or left out."""


class Regression(NamedTuple):
    """Kernel ridge regression: (kernel − usual)·weights + bias, which is near 1 for a row's label.

    A score is a sum of thousands of terms that nearly cancel, and it rounds by as much as its
    partial sums are large. They stay small if the usual kernel value is taken out of each term.
    """

    centres: NDArray[np.int32]
    """The examples that it is centred on."""
    usual: float
    weights: Floats
    bias: Floats
    residuals: Floats
    """What it leaves unexplained of the other examples' labels, if it was not fitted to them."""

    def scores(self, views: Sequence[View], distances: Sequence[Floats]) -> Floats:
        """`distances` are those to all keys."""
        values = summed(views, [own[:, : len(self.weights)] for own in distances])
        values -= self.usual
        scores: Floats = product(values, self.weights) + self.bias
        return scores


class Headroom(NamedTuple):
    """A sign that a larger `max_units` would pay."""

    kept: float
    """The share of the rows that are keys."""
    gain: float
    """The share of rows that half as many keys would get wrong besides."""


class Fit(NamedTuple):
    """What is learned across classes. Before alignment it has no regression and no trees."""

    dense: DenseView | None
    columns: ColumnsView | None
    ridge: float = 1.0
    spacing: float = 1.0
    """The mean squared distance from a row to its nearest key."""
    regression: Regression | None = None
    trees: Trees | None = None
    one_label: OneLabel | None = None
    label_set: LabelSet | None = None
    lost_rows: int = 0
    """How many rows it was made to, if the memory has kept only their means."""
    letters: LettersView | None = None
    drift: Drift | None = None
    headroom: Headroom | None = None

    @property
    def clock(self) -> Clock | None:
        return self.drift and Clock(self.drift)

    @property
    def views(self) -> list[View]:
        return [view for view in (self.dense, self.letters, self.columns) if view]

    @property
    def decision(self) -> OneLabel | LabelSet:
        decision = self.one_label or self.label_set
        assert decision
        return decision

    def with_views(self, views: Sequence[View]) -> Fit:
        """With these alone."""
        by_type: dict[type, Any] = {type(view): view for view in views}
        dense, letters, columns = map(by_type.get, (DenseView, LettersView, ColumnsView))
        return self._replace(dense=dense, letters=letters, columns=columns)

    def of_labels(self, columns: Places) -> Fit:
        """With its labels in this order. A new one, −1, has scores of zero."""
        fitted, trees, sets = self.regression, self.trees, self.label_set
        if fitted:
            weights, bias, residuals = (of_columns(it, columns) for it in fitted[2:])
            fitted = fitted._replace(weights=weights, bias=bias, residuals=residuals)
        return self._replace(
            regression=fitted,
            trees=trees and trees._replace(values=of_columns(trees.values, columns)),
            label_set=sets and sets._replace(rarities=of_columns(sets.rarities, columns)),
        )


class Readout(NamedTuple):
    """A fit and the examples, laid out to answer. Threads share it with no lock."""

    fit: Fit
    keys: Keys
    rows: Floats
    """How many each label has."""
    residual_rows: NDArray[np.int64]
    """Each key's row of the regression's residuals. The first is all zeros."""

    @classmethod
    def of(cls, fit: Fit, examples: Examples, rows: Floats) -> Readout:
        order, n_centres = (
            key_order(fit, len(examples)),
            len(fit.regression.centres) if fit.regression else 0,
        )
        keys = make_keys(fit.views, examples, order, n_centres)
        keys = corrections.with_reaches(fit.views, keys, examples, order)
        residual_rows, dtype = np.zeros(len(order), np.int64), precision(fit)
        if fitted := fit.regression:
            residuals = np.vstack([0 * fitted.bias, fitted.residuals]).astype(dtype)
            residual_rows[len(order) - len(fitted.residuals) :] = np.arange(1, len(residuals))
            weights, bias = fitted.weights.astype(dtype), fitted.bias.astype(dtype)
            fitted = fitted._replace(weights=weights, bias=bias, residuals=residuals)
        fit = fit._replace(regression=fitted, trees=fit.trees and laid_out(fit.trees))
        return cls(fit, keys, rows, residual_rows)

    def in_float64(self) -> Readout:
        """For vectors of that precision, so that a row's answer is the same in any batch."""
        fit, keys = self.fit, self.keys

        def doubled(arrays: Sequence[Floats]) -> tuple[Floats, ...]:
            return tuple(it.astype(np.float64, copy=False) for it in arrays)

        fit = fit._replace(
            dense=fit.dense and fit.dense._replace(metric=fit.dense.metric.astype(np.float64)),
            regression=fit.regression
            and Regression(*fit.regression[:2], *doubled(fit.regression[2:])),
        )
        finder = keys.finder and keys.finder._replace(means=doubled(keys.finder.means))
        keys = keys._replace(
            targets=doubled(keys.targets),
            means=doubled(keys.means),
            finder=finder,
            centres=keys.centres and keys.centres._replace(targets=doubled(keys.centres.targets)),
        )
        return self._replace(fit=fit, keys=keys)

    def with_fit(self, fit: Fit) -> Readout:
        """For a fit of the same keys, regression and trees, which it has laid out."""
        own = self.fit
        return self._replace(
            fit=fit._replace(regression=own.regression, trees=fit.trees and own.trees)
        )

    @property
    def values_a_row(self) -> int:
        """The size of its largest working array."""
        keys, trees = self.keys, self.fit.trees
        n_gathered = keys.finder.keys_a_row if keys.finder else local.NEIGHBOURS
        return max(
            len(keys.finder.blocks) if keys.finder else keys.size,
            keys.centres.size if keys.centres else 0,
            *(max(it.values_a_row, n_gathered * it.width) for it in self.fit.views),
            local.NEIGHBOURS * max(local.NEIGHBOURS, len(self.rows) if self.fit.regression else 0),
            len(trees.roots) * len(self.rows) // 2 if trees else 0,
        )

    def chunks(self, n_rows: int) -> Iterator[slice]:
        step = max(_VALUES_AT_ONCE // self.values_a_row, _LEAST_ROWS_AT_ONCE)
        return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def weigh(readout: Readout, parts: Sequence[Floats], times: Floats | None = None) -> Evidence:
    """Return what the head makes of some rows, given as each view's part of them.

    `times` is a column. A dated row is a correction's own only at its time.
    """
    fit, keys = readout.fit, readout.keys
    distances = to_keys(readout, points := Points.of(fit.views, parts))
    near = local.nearest(fit.views, keys, points.by_view, distances, fit.clock)
    fitted = fitted_scores(readout, points, distances)
    evidence = local_evidence(readout, points.by_view, near)
    trees = tree_scores(fit.trees, marked(parts[-1])).astype(precision(fit)) if fit.trees else None
    asked = corrections.Asked(points.by_view, distances, times)
    if votes := corrections.votes(fit.views, keys, asked, fit.spacing, len(readout.rows)):
        by_label, total = (it.astype(evidence.scores.dtype) for it in votes)
        evidence = evidence._replace(corrections=by_label, n_corrections=total)
    return evidence._replace(scores=evidence.scores + fitted, trees=trees)


def to_keys(readout: Readout, points: Points) -> list[Floats] | None:
    """Return the squared distances in each view, unless the keys are too many."""
    return None if readout.keys.finder else readout.keys.distances(readout.fit.views, points)


def fitted_scores(readout: Readout, points: Points, distances: list[Floats] | None) -> Any:
    """fitted(x), which is 0 with no regression. `distances` are from `to_keys`."""
    fit = readout.fit
    if not fit.regression:
        return 0.0
    return fit.regression.scores(
        fit.views, distances or readout.keys.centres.distances(fit.views, points)
    )


def local_evidence(readout: Readout, points: Sequence[Floats], near: local.Near) -> Evidence:
    """All the evidence that needs no alignment, but for the votes of corrections."""
    (fit, keys, rows, _), n_labels = readout, len(readout.rows)
    weights, variance = local.regress(fit.views, near, fit.ridge, local.count(keys))
    if fit.regression:
        residuals = gather(gather(near.places, readout.residual_rows), fit.regression.residuals)
        scores = (weights[:, None] @ residuals).sum(axis=1)
    else:
        scores = keys.by_label(weights, near.places, n_labels)
    counts = near.presence * (near.copies > LEAST_COPIES).astype(dtype := weights.dtype)
    repeats = counts * local.are_same(fit.views, near.distances, fit.spacing).astype(dtype)
    evidence = Evidence(
        scores,
        variance,
        is_taught=repeats.sum(axis=1, keepdims=True) > 0,
        corrections=0 * scores,
        n_corrections=0 * variance,
    )
    if not keys.means:
        return evidence
    distances = weighted(fit.views, near.distances) + fit.spacing
    support = near.presence * near.copies * np.exp(np.maximum(1 - distances / fit.spacing, -30.0))
    if near.freshness is not None:
        distances, support = distances * farther(near.freshness), support / farther(near.freshness)
    nearness = (
        counts
        * np.minimum(near.copies, 1.0)
        * np.maximum(np.log((np.abs(near.edge) + fit.spacing) / distances), 0.0)
    )
    pairs = zip(points, keys.means, strict=True)
    to_means = weighted(fit.views, [squared_distances(as_queries(a), b) for a, b in pairs])
    # The mean of N rows is itself 1/N of a variance off.
    to_means = to_means * (rows / (rows + 1) / fit.spacing).astype(dtype)
    nearness = most_by_class(nearness, gather(near.places, keys.truth), n_labels)
    return evidence._replace(
        support=keys.by_label(support, near.places, n_labels),
        nearness=nearness,
        to_means=to_means,
        edge=np.abs(near.edge) / fit.spacing,
    )


def key_order(fit: Fit, n_examples: int) -> Places:
    """Return the example of each key."""
    every = np.arange(n_examples)
    centres = fit.regression.centres if fit.regression else every[:0]
    return np.concatenate([centres, np.delete(every, centres)])


def precision(fit: Fit) -> np.dtype[np.floating]:
    return np.result_type(*(view.dtype for view in fit.views))


def of_columns(array: Floats, columns: Places) -> Floats:
    taken: Floats = np.ascontiguousarray(array[..., columns] * (columns >= 0))
    return taken
