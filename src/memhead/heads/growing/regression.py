"""A kernel regression as it is stored, and its scores. The export runs `scores` on ONNX tensors."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.centres import Centres, centres_of
from memhead.heads.growing.distances import as_queries, squared_distances
from memhead.heads.growing.examples import Examples
from memhead.heads.growing.readout import KEYS_AT_ONCE

_SMALL_PRODUCT, _LEAST_KEYS = 10**6, 64
"""Up to so many multiplications, OpenBLAS copies neither matrix. That halves a few rows' time."""


class Kernel(NamedTuple):
    """Of a squared distance s, it is width / (width + s), or else exp(−√((s + blur) / width))."""

    width: float
    blur: float = 0.0
    """Above zero for the second, which suits tables. It rounds a peak that float32 would garble."""

    @property
    def added(self) -> float:
        """What `Centres.targets` adds to every squared distance."""
        return self.blur or self.width

    def between(self, queries: Floats, targets: Floats) -> Floats:
        values = squared_distances(queries, targets, least=self.added)
        if not self.blur:
            return np.divide(self.width, values, out=values)
        values = np.sqrt(values, out=values)
        values *= -(self.width**-0.5)
        return np.exp(values, out=values)


def applied(metric: Floats, points: Floats) -> Floats:
    """A metric is a factor for each feature, or a matrix."""
    return points * metric if metric.ndim == 1 else points @ metric


class Regression(NamedTuple):
    """Scores are (kernel − usual)·weights + bias: near 1 − 1/classes for the right class.

    A score is a sum of thousands of terms that nearly cancel, and it rounds by as much as its
    partial sums are large. They stay small if the usual kernel value is taken out of each term.
    """

    kernel: Kernel
    usual: float
    assignments: NDArray[np.int32]
    """The centre that each example is part of."""
    weights: Floats
    """Shape (centres, classes)."""
    bias: Floats


class Scorer(NamedTuple):
    """A regression, laid out to answer."""

    kernel: Kernel
    usual: float
    targets: Floats
    weights: Floats
    bias: Floats

    def scores(self, points: Floats) -> Floats:
        queries, scores, step = as_queries(points), self.bias, KEYS_AT_ONCE
        if isinstance(queries, np.ndarray) and 0 < queries.size <= _SMALL_PRODUCT // _LEAST_KEYS:
            step = min(_SMALL_PRODUCT // queries.size, step)
        for start in range(0, len(self.targets), step):
            block = slice(start, start + step)
            values = self.kernel.between(queries, self.targets[block])
            values -= self.usual
            scores = scores + values @ self.weights[block]
        return scores


def scorer_of(fitted: Regression, examples: Examples) -> Scorer:
    """It works at the precision of the examples' points."""
    return dealt_out(fitted, centres_of(examples, fitted.assignments))


def dealt_out(fitted: Regression, centres: Centres) -> Scorer:
    """Mix the classes' centres, whose weights are of one sign, to keep the partial sums small."""
    order, dtype = np.argsort(np.arange(len(centres.rows)) * math.sqrt(2) % 1), centres.points.dtype
    targets, weights = centres.targets(fitted.kernel.added)[order], fitted.weights[order]
    arrays = targets, weights.astype(dtype), fitted.bias.astype(dtype)
    for array in arrays:
        array.flags.writeable = False
    return Scorer(fitted.kernel, fitted.usual, *arrays)
