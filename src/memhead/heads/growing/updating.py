"""An aligned read-out that takes in a few more rows, in place of aligning anew.

The scale, the metric and the blend are held. The regression is extended by the new rows: its
weights change so that it gives their labels, and keeps its scores at the other centres. Only the
nearest centres and an even sample are asked to, since they screen off the rest.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats, Label
from memhead.heads.growing.aligned import Aligned, Scoring, boosts
from memhead.heads.growing.distances import as_queries, as_targets
from memhead.heads.growing.freezing import freeze
from memhead.heads.growing.readout import Readout
from memhead.heads.growing.regression import Scorer
from memhead.heads.growing.units import ClassUnits

_NEAREST, _EVEN = 256, 192
_RIDGE = 0.02
_TREND_SHARES = (0.97, 0.9, 0.5, 0.0)
_ROWS_AT_ONCE = 12


class Extended(NamedTuple):
    """A regression with more centres. They lie apart, which spares copying the others."""

    parts: tuple[Scorer, Scorer]
    trend: Floats
    """Weights on the features of `as_queries`."""

    def scores(self, points: Floats) -> Floats:
        return (
            self.parts[0].scores(points)
            + self.parts[1].scores(points)
            + as_queries(points) @ self.trend
        )


def updated(
    old: Readout,
    old_labels: Sequence[Label],
    classes: dict[Label, ClassUnits],
    vectors: Floats,
    labels: Sequence[Label],
) -> Readout:
    """`classes` are in the new order, and have learned these rows since `old` was made."""
    aligned = old.aligned
    assert isinstance(aligned, Aligned)
    assert aligned.dense
    assert aligned.fitted.dense
    places = {label: place for place, label in enumerate(old_labels)}
    columns = np.array([places.get(label, -1) for label in classes])
    scorer = _with_columns(aligned.dense, columns)
    points = old.scaling.rows(vectors, old.dtype) * aligned.fitted.dense.metric
    wanted = np.array([[label == it for it in classes] for label in labels]) - 1 / len(classes)
    by_label = np.argsort(wanted.argmax(axis=1), kind="stable")  # Alike rows share neighbours.
    for part in np.array_split(by_label, -(-len(points) // _ROWS_AT_ONCE)):
        scorer = _extended(scorer, points[part], wanted[part])
    new = freeze([*classes.values()], old.layout, old.scaling, old.constants, old.dtype)
    aligned = aligned._replace(dense=scorer, weights=_blend(aligned.weights, old, new))
    return replace(new, aligned=aligned, curve=old.curve, unknown_energy=old.unknown_energy)


def _with_columns(scorer: Scoring, columns: NDArray[np.intp]) -> Extended:
    """Return a copy with its classes in this order. A new one, −1, scores as a stranger does."""
    if isinstance(scorer, Scorer):
        none = scorer._replace(targets=scorer.targets[:0], weights=scorer.weights[:0])
        trend = np.zeros((scorer.targets.shape[1], len(scorer.bias)), scorer.bias.dtype)
        scorer = Extended((scorer, none._replace(bias=0 * scorer.bias)), trend)
    assert isinstance(scorer, Extended)
    first, second = (
        it._replace(weights=it.weights.take(columns, axis=1), bias=it.bias[columns])
        for it in scorer.parts
    )
    new = np.flatnonzero(columns < 0)
    first.weights[:, new] = second.weights[:, new] = second.bias[new] = 0
    first.bias[new] = -1 / len(columns)
    return Extended((first, second), scorer.trend[:, columns] * (columns >= 0))


def _extended(scorer: Extended, points: Floats, wanted: Floats) -> Extended:
    """The weights of `scorer` are changed in place."""
    (first, second), queries = scorer.parts, as_queries(points)
    kernel, n_first = first.kernel, len(first.targets)
    values = [kernel.between(queries, it.targets) for it in scorer.parts]
    wanted = wanted - queries @ scorer.trend
    for own, part in zip(values, scorer.parts, strict=True):
        wanted = wanted - ((own - part.usual) @ part.weights + part.bias)
    near = np.argsort(-np.hstack(values).max(axis=0), kind="stable")[:_NEAREST]
    held = np.union1d(near, np.arange(0, n_first, -(-n_first // _EVEN)))
    firsts, seconds = held[held < n_first], held[held >= n_first] - n_first
    added = as_targets(points)
    added[:, -1] += kernel.added
    targets = np.vstack([first.targets[firsts], second.targets[seconds], added])
    own = as_queries(targets[:, :-2])
    own[:, -2] = targets[:, -1] - kernel.added  # With the spread of a centre that is a mean.
    picks = np.eye(len(targets), len(points), -len(held))
    solved, level, slope = _solve_without_trend(own @ targets.T, picks, first)
    changes = (solved @ wanted).astype(points.dtype)
    first.weights[firsts] += changes[: len(firsts)]
    second.weights[seconds] += changes[len(firsts) : len(held)]
    second = second._replace(
        targets=np.vstack([second.targets, added]),
        weights=np.vstack([second.weights, changes[len(held) :]]),
        bias=second.bias + (first.usual - level) * changes.sum(axis=0),
    )
    return Extended((first, second), scorer.trend - slope * targets.T @ changes)


def _solve_without_trend(sums: Floats, picks: Floats, of: Scorer) -> tuple[Floats, float, float]:
    """Solve with the kernel width / s less level + slope · s, and also return those two.

    Thousands of centres have settled the regression's linear trend, and a few hundred could not
    hold it still. So the change is made of what the kernel has beyond its tangent at its usual
    value, as far as the centres lie outside this system. That need not be positive definite, and
    then less of the tangent is taken off.
    """
    width, sums = of.kernel.width, np.maximum(sums, of.kernel.width, dtype=np.float64)
    for share in np.minimum(_TREND_SHARES, max(1 - len(sums) / len(of.targets), 0)).tolist():
        level, slope = share * 2 * of.usual, -share * of.usual**2 / width
        matrix = width / sums - level - slope * sums
        matrix[np.diag_indices_from(matrix)] += _RIDGE / 2
        # Not SciPy's, whose own threads would then compete with NumPy's for the cores.
        with contextlib.suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(matrix)
            break
    matrix[np.diag_indices_from(matrix)] += _RIDGE / 2
    return np.linalg.solve(matrix, picks), level, slope


def _blend(weights: Floats, old: Readout, new: Readout) -> Floats:
    """Each of `Blend.weights` is a sum of two terms of a class's size. Find them, and apply them.

    Classes that are all of one size do not tell the terms apart, which then get equal shares.
    """

    def terms(readout: Readout) -> list[Floats]:
        ones, priors = np.ones(len(readout.rows)), readout.usual_priors
        by_size = np.array([ones, boosts(readout)]).T
        biases = np.log([priors / priors.mean(), boosts(readout)]).T
        return [biases, ones[:, None], by_size, by_size, ones[:, None]]

    found = []
    for row, (own, before, after) in enumerate(zip(weights, terms(old), terms(new), strict=True)):
        guess = np.full(before.shape[1], 1.0 if row == 0 else own.mean() / before.shape[1])
        steps = np.linalg.solve(
            before.T @ before + 1e-3 * np.eye(len(guess)), before.T @ (own - before @ guess)
        )
        found.append(after @ (guess + steps))
    return np.array(found, weights.dtype)
