"""GDumb (Prabhu, Torr and Dokania, ECCV 2020)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.loop import Vanilla
from memhead.bench.streams.stream import Array

EPOCHS = 10

# Batches have 16 rows in a buffer of 1,000, as in GDumb's paper, and one row in a tiny buffer.
_STEPS_IN_AN_EPOCH = 64


@dataclass
class GDumb(Vanilla):
    """Only fills a class-balanced buffer. When asked, it trains a new network on that alone."""

    buffer: Buffer
    batch_size: int | None = None
    _is_stale = False

    def step(self, x: Array, y: Array) -> None:
        self._is_stale |= self.buffer.offer(x[0], y[0]) is not None

    def logits(self, X: Array) -> Array:
        if self._is_stale:
            buffer = self.buffer
            self.network, self._is_stale = self.network.redrawn(), False
            steps = -(-buffer.size // self.batch_size) if self.batch_size else _STEPS_IN_AN_EPOCH
            for _ in range(EPOCHS):
                order = buffer.rng.permutation(buffer.size)
                for slots in np.array_split(order, min(buffer.size, steps)):
                    super().step(buffer.X[slots], buffer.y[slots])
        return super().logits(X)
