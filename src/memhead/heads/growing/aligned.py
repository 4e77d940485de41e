"""An alignment as it is stored, and how it changes a row's energies.

The export runs `Aligned.evidence` on ONNX tensors.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.columns import GAP, Columns, features, settled
from memhead.heads.growing.confidence import Curve
from memhead.heads.growing.examples import gather
from memhead.heads.growing.readout import (
    Evidence,
    Measuring,
    Readout,
    Rows,
    novelties,
    plain_evidence,
)
from memhead.heads.growing.regression import Regression, Scorer, applied, scorer_of
from memhead.heads.growing.trees import Trees, laid_out, tree_scores


class DenseExpert(NamedTuple):
    """A regression on an encoder's features."""

    metric: Floats
    regression: Regression


class TableExpert(NamedTuple):
    """A regression on a table's cells, in a metric that was learned."""

    centre: Floats
    metric: Floats
    """A factor for each feature, or a matrix."""
    regression: Regression

    def points(self, columns: Columns, cells: Floats) -> Floats:
        return applied(self.metric.astype(np.float64), features(columns, cells) - self.centre)


class Blend(NamedTuple):
    """A class's log odds are a weighted sum of its plain energy and the experts' scores."""

    weights: Floats
    """Shape (5, classes): the bias, then the weights of energy, dense, table and trees."""
    log_sharpness: float
    claim: float
    """Novelty is the least, among classes, of the plain energy less `claim` times the score."""
    limit: float
    """Above this novelty a row is unknown."""
    gap_gain: float | None = None
    """A row with a gap has no energy, and the experts' scores count so many times as much."""


class Alignment(NamedTuple):
    """With no blend, there was nothing to align."""

    blend: Blend | None = None
    dense: DenseExpert | None = None
    columns: Columns | None = None
    table: TableExpert | None = None
    trees: Trees | None = None
    is_useless: bool = False
    """Whether left-out examples were answered no better than by the commonest label."""
    whitening: Floats | None = None
    """Of very many classes, in place of the experts: the metric of their shortlists."""


class Scoring(Protocol):
    def scores(self, points: Floats) -> Floats:
        """Return a score for each row and class."""


class Aligned(NamedTuple):
    """An alignment, laid out to answer."""

    fitted: Alignment
    weights: Floats
    claim: float
    dense: Scoring | None
    table: Scorer | None
    trees: Trees | None

    @property
    def values_a_row(self) -> int:
        columns, trees = self.fitted.columns, self.trees
        ramps = columns.starts.size if columns else 0
        return max(ramps, len(trees.roots) * trees.values.shape[1] // 2 if trees else 0)

    def evidence(self, readout: Readout, rows: Rows, measuring: Measuring) -> Evidence:
        bias, by_energy, by_dense, by_table, by_trees = self.weights
        fitted, width, dtype = self.fitted, len(readout.scaling.centre), readout.dtype
        log_odds, dense, table = bias, None, None
        if self.dense and fitted.dense:
            size, points = len(fitted.dense.metric), rows.points
            points = np.take(points, np.arange(size), axis=1) if size < width else points
            dense = self.dense.scores(points * fitted.dense.metric)
            log_odds = log_odds + dense * by_dense
        if self.table and fitted.table and (columns := fitted.columns):
            cells = readout.layout.cells_of_width(rows.vectors.astype(np.float64), width)
            cells = cells if rows.gaps is None else settled(columns, cells, rows.gaps)
            table = self.table.scores(fitted.table.points(columns, cells)).astype(dtype)
            log_odds = log_odds + table * by_table
            if self.trees:
                log_odds = log_odds + tree_scores(self.trees, cells).astype(dtype) * by_trees
        scores = attention(readout, dense, table)
        energies, votes, levels, novelty = plain_evidence(readout, rows, measuring, scores)
        if dense is not None:
            novelty = novelties(readout, energies, dense, self.claim).min(axis=1, keepdims=True)
        if table is not None and rows.gaps is not None:  # A guessed number is no evidence.
            has_gap = rows.gaps.max(axis=1, keepdims=True).astype(dtype)
            by_energy = (1 - has_gap) * by_energy
            if fitted.blend and fitted.blend.gap_gain:
                log_odds = log_odds + (log_odds - bias) * (has_gap * (fitted.blend.gap_gain - 1))
        return Evidence(energies * by_energy - log_odds, votes, levels, novelty)


def as_compared(readout: Readout, vectors: Floats) -> Floats:
    """Return rows as points in the experts' metrics, or else the plain one. A gap is NaN."""
    points = np.nan_to_num(readout.scaling.rows(vectors, readout.dtype))
    if not isinstance(readout.aligned, Aligned):
        return points
    (_, dense, columns, table, *_), parts = readout.aligned.fitted, []
    if dense:
        moved: Floats = points[:, : len(dense.metric)] * dense.metric
        parts.append(moved / np.sqrt(dense.regression.kernel.width))
    if table and columns:
        moved = table.points(columns, np.nan_to_num(readout.layout.cells(vectors), nan=GAP))
        parts.append(moved / np.sqrt(table.regression.kernel.width))
    return np.hstack(parts) if parts else points


def boosts(readout: Readout) -> Floats:
    """A regression shrinks the scores of a small class, about as the root of its rows."""
    found: Floats = np.sqrt(readout.rows.mean() / readout.rows).astype(readout.dtype)
    return found


def attention(readout: Readout, *scores: Floats | None) -> Floats | None:
    """Return the regressions' scores together, by which a row picks the classes to measure."""
    given = [it for it in scores if it is not None]
    return sum(given[1:], given[0]) * boosts(readout) if given else None


def with_alignment(readout: Readout, fitted: Alignment) -> Readout:
    """Add an alignment that has a blend to a plain read-out."""
    assert fitted.blend
    blend, examples, dense, table = fitted.blend, gather(readout), None, None
    if fitted.dense:
        moved = examples.moved(fitted.dense.metric)
        points = moved.points.astype(readout.dtype, copy=False)
        dense = scorer_of(fitted.dense.regression, moved._replace(points=points))
    if fitted.table and fitted.columns:  # In float32 the root of a small distance is mostly noise.
        points = fitted.table.points(fitted.columns, np.nan_to_num(examples.cells, nan=GAP))
        table = scorer_of(fitted.table.regression, examples.at(points))
    trees, weights = fitted.trees and laid_out(fitted.trees), blend.weights.astype(readout.dtype)
    return replace(
        readout,
        aligned=Aligned(fitted, weights, blend.claim, dense, table, trees),
        curve=Curve(blend.log_sharpness, 1.0, 0.0),
        unknown_energy=blend.limit,
    )
