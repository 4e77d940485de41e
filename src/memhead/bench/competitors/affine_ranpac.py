"""RanPAC's head, with a bias in its random layer."""

from __future__ import annotations

from typing import Self

import numpy as np

from memhead.bench.competitors.ranpac import RanPAC
from memhead.bench.streams.stream import Array


class AffineRanPAC(RanPAC):
    """Without a bias the answer depends only on a row's direction, which ruins it in 2-D."""

    def partial_fit(self, X: Array, y: Array) -> Self:
        return super().partial_fit(_with_ones(X), y)

    def predict(self, X: Array) -> Array:
        return super().predict(_with_ones(X))


def _with_ones(X: Array) -> Array:
    return np.column_stack([X, np.ones(len(X), X.dtype)])
