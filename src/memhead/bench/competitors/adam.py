"""Adam (Kingma and Ba, ICLR 2015) as PyTorch has it, with which the authors' code trains."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memhead.bench.streams.stream import Array
from memhead.heads.jit import kernel

_FIRST_KEPT, _SECOND_KEPT, _EPSILON = 0.9, 0.999, 1e-8
_LEAST = np.float32(1e-17)  # Its square is no denormal number, which would slow every step.


class Adam:
    """Every value takes every step, and its weight decay is a part of its gradient."""

    def __init__(self, arrays: Sequence[Array], rate: float, decay: float) -> None:
        self.values = [array.ravel("K") for array in arrays]
        self.moments = [np.zeros((2, array.size), np.float32) for array in arrays]
        self.rate, self.decay, self.steps = rate, decay, 0
        self.n_bytes = sum(moments.nbytes for moments in self.moments)

    def descend(self, gradients: Sequence[Array]) -> None:
        """Each gradient lies in memory in the same order as its array."""
        self.steps += 1
        root = (1 - _SECOND_KEPT**self.steps) ** 0.5
        rate = self.rate * root / (1 - _FIRST_KEPT**self.steps)
        for values, gradient, moments in zip(self.values, gradients, self.moments, strict=True):
            first, second = moments
            _step(values, gradient.ravel("K"), first, second, rate, self.decay, _EPSILON * root)


@kernel
def _step(
    values: Array, slopes: Array, first: Array, second: Array, rate: float, decay: float, eps: float
) -> None:
    single = np.float32
    for i in range(len(values)):
        slope = slopes[i] + single(decay) * values[i]
        slope = slope if abs(slope) > _LEAST else single(0)
        mean = first[i] + single(1 - _FIRST_KEPT) * (slope - first[i])
        first[i] = mean = mean if abs(mean) > _LEAST else single(0)
        square = second[i] + single(1 - _SECOND_KEPT) * (slope * slope - second[i])
        second[i] = square = max(square, _LEAST * _LEAST)
        values[i] -= single(rate) * mean / (np.sqrt(square) + single(eps))
