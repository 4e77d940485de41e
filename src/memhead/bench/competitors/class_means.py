"""Nearest class mean (Mensink, Verbeek, Perronnin and Csurka, TPAMI 2013)."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class ClassMeans:
    """Keeps each class's count and sum, and answers with the nearest mean."""

    def __init__(self) -> None:
        self.counts: dict[Any, int] = {}
        self.sums: dict[Any, NDArray[np.float64]] = {}

    def partial_fit(self, X: NDArray[Any], y: NDArray[Any]) -> Self:
        labels, slots = np.unique(y, return_inverse=True)
        for slot, label in enumerate(labels.tolist()):
            rows = X[slots == slot]
            self.counts[label] = self.counts.get(label, 0) + len(rows)
            self.sums[label] = self.sums.get(label, 0) + rows.sum(axis=0, dtype=np.float64)
        return self

    def means(self) -> NDArray[np.float64]:
        """One row for each class, in order of arrival."""
        return np.array([self.sums[label] / count for label, count in self.counts.items()])

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        means = self.means().astype(X.dtype)
        scores = X @ means.T - 0.5 * (means * means).sum(axis=1)
        return np.asarray(np.array(list(self.counts))[scores.argmax(axis=1)])

    @property
    def n_bytes(self) -> int:
        return sum(total.nbytes + 8 for total in self.sums.values())
