"""GDumb (Prabhu, Torr and Dokania, ECCV 2020)."""

from __future__ import annotations

import numpy as np

from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.vanilla import Vanilla
from memhead.bench.streams.stream import Array

EPOCHS = 10

# Batches have 16 rows in a buffer of 1,000, as in GDumb's paper, and one row in a tiny buffer.
_STEPS_IN_AN_EPOCH = 64


class GDumb(Vanilla):
    """Only fills a class-balanced buffer. When asked, it trains a new network on that alone."""

    def __init__(self, network: Network, buffer: Buffer) -> None:
        super().__init__(network)
        self.buffer = buffer
        self._is_stale = False

    def step(self, x: Array, y: Array) -> None:
        self._is_stale |= self.buffer.offer(x[0], y[0]) is not None

    def logits(self, X: Array) -> Array:
        if self._is_stale:
            buffer = self.buffer
            self.network, self._is_stale = self.network.redrawn(buffer.rng), False
            for _ in range(EPOCHS):
                order = buffer.rng.permutation(buffer.size)
                for slots in np.array_split(order, min(buffer.size, _STEPS_IN_AN_EPOCH)):
                    self.network.descend(self.network.gradient(buffer.X[slots], buffer.y[slots]))
        return super().logits(X)

    @property
    def n_bytes(self) -> int:
        return self.network.n_bytes + self.buffer.n_bytes
