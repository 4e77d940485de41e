"""How far rows lie from those that a multi-label head has kept, whatever their labels."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.layout import Layout
from memhead.heads.multi_label.readout import Space

_MOST_ROWS, _MOST_TRIED, _USUAL_SHARE = 10240, 1024, 0.93
_LEAST_SPREAD = 0.05


def standardising(vectors: Floats, layout: Layout) -> Space:
    """The floor keeps a dense feature that is nearly always the same from drowning out others."""
    values, size = np.ma.masked_invalid(vectors, copy=False), layout.dense(vectors.shape[1])
    centre = values.mean(axis=0, dtype=float).filled(0).astype(vectors.dtype)
    variances = values.var(axis=0, dtype=float).filled(0)
    for part in (variances[: layout.inner], variances[layout.inner : size]):
        part += part.sum() / max(len(part), 1)
    variances[size + layout.numbers :] = 1  # A category's code has a length of about 1.
    return Space(centre, np.where(variances > 0, variances, 1) ** -0.5, None)


class Distance(NamedTuple):
    space: Space
    layout: Layout
    targets: Floats
    usual: float
    """Few of the kept rows have a squared distance above this from their nearest."""
    spread: float
    """The log of how many times their median that is."""

    @classmethod
    def of(cls, vectors: Floats, layout: Layout) -> Distance:
        vectors = vectors[:: -(-len(vectors) // _MOST_ROWS)]
        space = standardising(vectors, layout)
        points = space.points(layout, vectors, vectors.shape[1])
        targets = as_targets(points := points.astype(np.float64))
        squares = squared_distances(as_queries(points[:: -(-len(points) // _MOST_TRIED)]), targets)
        nearest = np.where(squares > 1e-9, squares, np.inf).min(axis=1)  # Not itself, nor a copy.
        median, usual = np.quantile(np.nan_to_num(nearest, posinf=1), [0.5, _USUAL_SHARE]).tolist()
        return cls(space, layout, targets, usual, max(math.log(usual / median), _LEAST_SPREAD))

    def points(self, vectors: Floats) -> Floats:
        """In usual distances, about the kept rows' mean."""
        found: Floats = self.space.points(self.layout, vectors, vectors.shape[1]) / self.usual**0.5
        return found

    def novelty(self, vectors: Floats) -> Floats:
        """Return 0 for a row at the usual distance, and −1 for one at the median."""
        queries = as_queries(self.points(vectors).astype(np.float64) * self.usual**0.5)
        squares = squared_distances(queries, self.targets, least=1e-9 * self.usual)
        found: Floats = np.log(squares.min(axis=1) / self.usual) / self.spread
        return found
