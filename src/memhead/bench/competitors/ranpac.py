"""The head of RanPAC (McDonnell, Gong, Parvaneh, Abbasnejad and van den Hengel, NeurIPS 2023)."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from memhead.bench.competitors.class_means import ClassMeans

_BLOCK_ROWS = 2048


class RanPAC:
    """Ridge regression on random ReLU features H, from HᵀH and each class's sum of H.

    `ridge` is a share of the mean diagonal of HᵀH, so that one range of it suits all data.
    Without a `bias` in the random layer, only a row's direction counts, which ruins it in 2-D.
    """

    def __init__(
        self, n_random: int = 10_000, ridge: float = 0.1, seed: int = 0, bias: bool = False
    ) -> None:
        self.n_random, self.ridge, self.seed, self.bias = n_random, ridge, seed, bias
        self._projection: NDArray[np.float32] = np.empty((0, 0), np.float32)
        self._gram = np.zeros((n_random, n_random), np.float32, order="F")  # Its upper half.
        self._classes = ClassMeans()
        self._waiting: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self._weights: dict[float, NDArray[Any]] = {}

    def partial_fit(self, X: NDArray[Any], y: NDArray[Any]) -> Self:
        if not self._projection.size:
            shape = (X.shape[1] + self.bias, self.n_random)
            self._projection = np.random.default_rng(self.seed).standard_normal(shape, np.float32)
        # An update of HᵀH costs nearly as much for one row as for many, so rows go in by blocks.
        self._waiting.append((X, np.asarray(y)))
        if sum(len(labels) for _, labels in self._waiting) >= _BLOCK_ROWS:
            self._absorb()
        self._weights = {}
        return self

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        self._absorb()
        if self.ridge not in self._weights:
            system = self._gram.copy(order="F")
            system[np.diag_indices_from(system)] += self.ridge * max(system.diagonal().mean(), 1e-9)
            factor = scipy.linalg.cho_factor(system, overwrite_a=True, check_finite=False)
            targets = np.array(list(self._classes.sums.values()), np.float32).T
            self._weights = {
                self.ridge: scipy.linalg.cho_solve(factor, targets, check_finite=False)
            }
        scores = self._features(X) @ self._weights[self.ridge]
        return np.asarray(np.array(list(self._classes.counts))[scores.argmax(axis=1)])

    @property
    def n_bytes(self) -> int:
        return int(self._gram.nbytes + self._projection.nbytes + self._classes.n_bytes)

    def _features(self, X: NDArray[Any]) -> NDArray[np.float32]:
        features: NDArray[np.float32] = X.astype(np.float32) @ self._projection[: X.shape[1]]
        if self.bias:
            features += self._projection[-1]
        return np.maximum(features, 0, out=features)

    def _absorb(self) -> None:
        if self._waiting:
            X, y = map(np.concatenate, zip(*self._waiting, strict=True))
            self._waiting = []
            for start in range(0, len(X), _BLOCK_ROWS):
                features = self._features(X[start : start + _BLOCK_ROWS])
                self._gram = scipy.linalg.blas.ssyrk(1, features.T, 1, self._gram, overwrite_c=True)
                self._classes.partial_fit(features, y[start : start + _BLOCK_ROWS])
