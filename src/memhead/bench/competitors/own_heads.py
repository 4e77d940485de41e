"""memhead's two heads, behind the competitors' interface."""

from __future__ import annotations

from typing import Self

import numpy as np

from memhead.bench.streams.stream import Array
from memhead.heads.growing import GrowingHead
from memhead.heads.memory import MemoryHead


class HeadLearner:
    """Both heads take a call's rows one at a time, inside a compiled loop."""

    unneeded: tuple[str, ...] = ("sketch",)  # The Memory Head's sketches serve alignment alone.

    def __init__(self, head: MemoryHead | GrowingHead) -> None:
        self.head = head

    def partial_fit(self, X: Array, y: Array) -> Self:
        self.head.learn(X, y.tolist())
        return self

    def predict(self, X: Array) -> Array:
        best: Array = self.head.predict(X).probabilities.argmax(axis=1)
        return np.array(self.head.labels)[best]

    @property
    def n_bytes(self) -> int:
        arrays = self.head.to_state()[0]
        return sum(it.nbytes for name, it in arrays.items() if not name.startswith(self.unneeded))


class AlignedHead(HeadLearner):
    """Aligns before it answers, as `Model` does."""

    unneeded = ()

    def predict(self, X: Array) -> Array:
        self.head.align()
        return super().predict(X)
