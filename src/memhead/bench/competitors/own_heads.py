"""memhead's two heads, behind the competitors' interface."""

from __future__ import annotations

from typing import Self

import numpy as np

from memhead.bench.competitors.adam import Adam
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


class HeadUnderAdam(HeadLearner):
    """A Memory Head that knows its number of classes, and whose memories Adam steps."""

    head: MemoryHead

    def __init__(self, head: MemoryHead, width: int) -> None:
        super().__init__(head)
        shape = (head.n_units, head.settings.n_classes)
        self.slopes = {
            "weights": np.zeros((*shape, width), np.float32),
            "biases": np.zeros(shape, np.float32),
        }
        self.adam: Adam | None = None

    def partial_fit(self, X: Array, y: Array) -> Self:
        for row, label in enumerate(y.tolist()):
            self.head.differentiate(X[row : row + 1], [label], self.slopes)
            if self.adam is None:  # The head draws its memories at its first row.
                state, settings = self.head.to_state()[0], self.head.settings
                memories = [state[name] for name in self.slopes]
                self.adam = Adam(memories, settings.learning_rate, settings.weight_decay)
            self.adam.descend(list(self.slopes.values()))
            for slope in self.slopes.values():
                slope.fill(0)
        return self

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + (self.adam.n_bytes if self.adam else 0)


class AlignedHead(HeadLearner):
    """Aligns before it answers, as `Model` does."""

    unneeded = ()

    def predict(self, X: Array) -> Array:
        self.head.align()
        return super().predict(X)
