"""Streaming linear discriminant analysis (Hayes and Kanan, CVPR Workshops 2020)."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memhead.bench.competitors.class_means import ClassMeans


class StreamingLDA:
    """Class means with one shared covariance Σ, shrunk to (1 − ε)Σ + ε·(tr Σ / d)·I."""

    def __init__(self, shrinkage: float = 1e-2) -> None:
        self.shrinkage = shrinkage
        self._classes = ClassMeans()
        self._products: Any = 0.0  # Σxxᵀ
        self._layer: tuple[NDArray[Any], NDArray[Any]] | None = None

    def partial_fit(self, X: NDArray[Any], y: NDArray[Any]) -> Self:
        rows = X.astype(np.float64)
        self._classes.partial_fit(rows, y)
        self._products += rows.T @ rows
        self._layer = None
        return self

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        if self._layer is None:
            means, counts = self._classes.means(), np.array(list(self._classes.counts.values()))
            covariance = (self._products - (means.T * counts) @ means) / counts.sum()
            floor = self.shrinkage * max(np.trace(covariance) / len(covariance), 1e-12)
            shrunk = (1 - self.shrinkage) * covariance + floor * np.eye(len(covariance))
            weights = np.linalg.solve(shrunk, means.T)
            self._layer = weights, -0.5 * (means.T * weights).sum(axis=0)
        weights, biases = self._layer
        best = (X @ weights.astype(X.dtype) + biases).argmax(axis=1)
        return np.asarray(np.array(list(self._classes.counts))[best])

    @property
    def n_bytes(self) -> int:
        return self._classes.n_bytes + int(np.asarray(self._products).nbytes)
