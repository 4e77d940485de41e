"""Classic neurons under SGD, with nothing against forgetting: the papers' "vanilla"."""

from __future__ import annotations

from typing import Self

from memhead.bench.competitors.network import Network
from memhead.bench.streams.stream import Array


class Vanilla:
    """One step for each row. Most competitors change only `step`."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def partial_fit(self, X: Array, y: Array) -> Self:
        for row in range(len(y)):
            self.step(X[row : row + 1], y[row : row + 1])
        return self

    def step(self, x: Array, y: Array) -> None:
        """Learn a batch of one row."""
        self.network.descend(self.network.gradient(x, y))

    def predict(self, X: Array) -> Array:
        best: Array = self.logits(X).argmax(axis=1)
        return best

    def logits(self, X: Array) -> Array:
        return self.network.forward(X).logits

    @property
    def n_bytes(self) -> int:
        return self.network.n_bytes
