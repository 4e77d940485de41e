"""Squared distances as one matrix product: ‖x − k‖² = [x, ‖x‖², 1] · [−2k, 1, ‖k‖²]."""

from __future__ import annotations

import numpy as np

from memhead.heads.base import Floats


def as_queries(points: Floats) -> Floats:
    """Return [x, ‖x‖², 1] for each row."""
    lifted = np.empty((len(points), points.shape[1] + 2), points.dtype)
    lifted[:, :-2] = points
    lifted[:, -1] = 1
    lifted[:, -2] = np.einsum("ij,ij->i", points, points)
    return lifted


def as_targets(points: Floats) -> Floats:
    """Return [−2k, 1, ‖k‖²] for each row."""
    lifted = np.empty((len(points), points.shape[1] + 2), points.dtype)
    np.multiply(points, -2, out=lifted[:, :-2])
    lifted[:, -2] = 1
    lifted[:, -1] = np.einsum("ij,ij->i", points, points)
    return lifted


def squared_distances(queries: Floats, targets: Floats) -> Floats:
    """Return a (queries, targets) matrix. Rounding never leaves an entry below zero."""
    distances: Floats = queries @ targets.T
    np.maximum(distances, 0, out=distances)
    return distances
