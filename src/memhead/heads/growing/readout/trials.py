"""Trying kernels by leave-one-out, and walking a grid of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import log_loss
from memhead.heads.growing.memory.examples import Examples, as_matrix
from memhead.heads.growing.readout.kernel_ridge import base_of, kernel_matrix, solve
from memhead.heads.growing.readout.keys import bare_keys
from memhead.heads.growing.views.view import View

LEAST_GAIN = 1.0
"""A step must make the left-out labels e times as likely, so a few rows keep the first guess."""


class Trial(NamedTuple):
    loss: float
    views: Sequence[Any]
    ridge: float
    weights: Floats


def best_trial(
    views: Sequence[View], ridges: Sequence[float], rows: Examples, matrix: Floats | None = None
) -> Trial:
    """`matrix` is the views' kernel among the rows, if that is at hand."""
    n_labels = n_labels_of(rows)
    labels, trials = as_matrix(rows.truth, n_labels) - base_of(rows, n_labels), []
    matrix = kernel_matrix(views, bare_keys(views, rows)) if matrix is None else matrix
    for ridge in ridges:
        weights, scores = solve(matrix.copy(), ridge, rows, labels, len(rows))
        trials.append(Trial(log_loss(scores, rows.truth, rows.test_weights), views, ridge, weights))
    return min(trials, key=lambda trial: trial.loss)


def n_labels_of(rows: Examples) -> int:
    return int(rows.truth.shape[1] if rows.truth.ndim == 2 else rows.truth.max() + 1)


def descend(
    tried: Callable[..., Trial], steps: list[int], sizes: Sequence[int], rounds: int = 1
) -> Trial:
    """Move along each axis of a grid in turn, while that lowers the loss. `steps` follows."""
    tried = functools.cache(tried)
    for axis, size in [*enumerate(sizes)] * rounds:
        for move in (1, -1):
            while 0 <= steps[axis] + move < size:
                moved = [*steps[:axis], steps[axis] + move, *steps[axis + 1 :]]
                if tried(*moved).loss > tried(*steps).loss - LEAST_GAIN:
                    break
                steps[:] = moved
    return tried(*steps)
