"""Choosing a regression's metric, width and ridge, by leave-one-out on some of the examples."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.centres import Centres
from memhead.heads.growing.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.regression import Kernel, applied
from memhead.heads.growing.ridge import Solution, Truth, kernel_matrix, log_loss, solve

_LEAST_GAIN = 1.0
"""A step must make the left-out labels e times as likely, so a few rows keep the first guess."""
_WIDTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_RIDGES = (0.015, 0.05, 0.2, 0.8)
_INNER_WEIGHTS = (0.4, 0.7, 1.0)
_PEAKED, _SMOOTH = Kernel(4.0, 1e-4), Kernel(0.25, 0.4)
"""A table's kernels, in mean squared distances between two points."""
_TABLE_RIDGES = (0.003, 0.03, 0.3)
_METRIC_ROUNDS = 3
_GRADIENT_ROWS, _GRADIENT_CLASSES = 400, 32
_MOST_METRIC_FEATURES = 640


class Choice(NamedTuple):
    metric: Floats
    """What the points are multiplied by: a factor for each feature, or a matrix."""
    kernel: Kernel
    ridge: float


class _Trial(NamedTuple):
    loss: float
    choice: Choice
    weights: Floats


def choose_for_dense(points: Floats, truth: Truth, n_inner: int) -> Choice:
    """Widths are in mean squared distances between two points."""

    def choice(inner: int, ridge: int, width: int) -> Choice:
        metric = np.ones(points.shape[1], np.float32)
        metric[:n_inner] = _INNER_WEIGHTS[inner]
        kernel = Kernel(_WIDTHS[width] * usual_distance(points * metric))
        return Choice(metric, kernel, _RIDGES[ridge] / max(_WIDTHS[width], 1))

    def loss(*steps: int) -> float:
        metric, kernel, ridge = choice(*steps)
        return _tried(_matrix(points * metric, kernel), ridge, truth)[0]

    sizes = (len(_INNER_WEIGHTS) if n_inner else 0, len(_RIDGES), len(_WIDTHS))
    return choice(*_descend(loss, [1, 1, _WIDTHS.index(1)], sizes))


def choose_for_table(points: Floats, truth: Truth) -> Choice:
    """A recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin, 2024).

    Each round's metric is the mean outer product of the gradients of the round before.
    """

    def fitted(metric: Floats, shape: Kernel) -> _Trial:
        usual = usual_distance(moved := applied(metric, points))
        matrix = _matrix(moved, kernel := Kernel(shape.width * usual, shape.blur * usual))
        fits = [(*_tried(matrix.copy(), ridge, truth), ridge) for ridge in _TABLE_RIDGES]
        loss, solution, ridge = min(fits, key=lambda fit: fit[0])
        return _Trial(loss, Choice(metric, kernel, ridge), solution.weights)

    best = fitted(np.ones(points.shape[1], np.float32), _PEAKED)
    for _ in range(_METRIC_ROUNDS if points.shape[1] <= _MOST_METRIC_FEATURES else 0):
        metric, kernel, _ridge = best.choice
        metric = _gradient_metric(applied(metric, points), metric, kernel, best.weights)
        if (trial := fitted(metric, _PEAKED)).loss > best.loss - _LEAST_GAIN:
            break
        best = trial
    smooth = fitted(best.choice.metric, _SMOOTH)
    return (best if smooth.loss > best.loss - _LEAST_GAIN else smooth).choice


def _gradient_metric(points: Floats, metric: Floats, kernel: Kernel, weights: Floats) -> Floats:
    """Return the root of Σ ∇f·∇fᵀ, where ∇f(x) ∝ Σⱼ weightsⱼ·k(x, xⱼ)·(xⱼ − x) / ‖xⱼ − x‖."""
    some = points[:: -(-len(points) // _GRADIENT_ROWS)]
    distances = np.sqrt(squared_distances(as_queries(some), as_targets(points)) + kernel.blur)
    pulls = np.exp(distances * -(kernel.width**-0.5)) / distances
    products = np.zeros((len(metric), len(metric)))
    for own in weights.T[:: -(-weights.shape[1] // _GRADIENT_CLASSES), :, None]:
        gradients = applied(metric.T, pulls @ (own * points) - (pulls @ own) * some)
        products += gradients.T @ gradients
    values, directions = np.linalg.eigh(products)
    if not values[-1] > 0:
        return metric
    kept = values > 1e-6 * values[-1]
    return np.ascontiguousarray((directions * (values.clip(0) / values[-1]) ** 0.5)[:, kept], "f4")


def _descend(loss: Callable[..., float], steps: list[int], sizes: tuple[int, ...]) -> list[int]:
    """Move along each axis of a grid in turn, while that lowers the loss."""
    loss = functools.cache(loss)
    for axis, size in enumerate(sizes):
        for move in (1, -1):
            while 0 <= steps[axis] + move < size:
                moved = [*steps[:axis], steps[axis] + move, *steps[axis + 1 :]]
                if loss(*moved) > loss(*steps) - _LEAST_GAIN:
                    break
                steps = moved
    return steps


def usual_distance(points: Floats) -> float:
    return float(2 * points.var(axis=0).sum()) or 1.0


def _matrix(points: Floats, kernel: Kernel) -> Floats:
    size = len(points)
    return kernel_matrix(Centres(points, np.ones(size), np.zeros(size, points.dtype)), kernel)


def _tried(matrix: Floats, ridge: float, truth: Truth) -> tuple[float, Solution]:
    solution = solve(matrix, ridge, truth, len(truth))
    return log_loss(solution.left_out_scores, truth), solution
