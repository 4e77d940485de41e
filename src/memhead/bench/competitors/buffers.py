"""Buffers of past rows, and the three rules for which row gives way when one is full."""

from __future__ import annotations

import numpy as np

from memhead.bench.streams.stream import Array


class Buffer:
    """Reservoir sampling (Vitter, 1985): every row so far is equally likely to be held."""

    def __init__(self, capacity: int, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self.capacity, self.rng = capacity, rng
        self.size = self.seen = 0
        self.X: Array = np.empty((0, *shape), np.float32)
        self.y: Array = np.empty(0, np.int64)

    @property
    def n_bytes(self) -> int:
        return self.X.nbytes + self.y.nbytes

    def offer(self, x: Array, label: int) -> int | None:
        """Return the slot that the row took, if it took one."""
        self.seen += 1
        if self.size < self.capacity:
            return self._append(x, label)
        slot = self._victim(label)
        if slot is not None:
            self.X[slot], self.y[slot] = x, label
        return slot

    def sample(self, count: int) -> Array:
        """Distinct slots at random: all of them, if there are no more than `count`."""
        if self.size <= count:
            return np.arange(self.size)
        return self.rng.random(self.size).argpartition(count)[:count]

    def beside(self, x: Array, y: Array, slots: Array) -> tuple[Array, Array]:
        """One batch of the new rows followed by those in `slots`."""
        return np.concatenate([x, self.X.take(slots, axis=0)]), np.concatenate([y, self.y[slots]])

    def _victim(self, label: int) -> int | None:
        slot = int(self.rng.integers(self.seen))
        return slot if slot < self.capacity else None

    def _append(self, x: Array, label: int) -> int:
        if not self.size:
            self._rows = np.empty((self.capacity, *x.shape), x.dtype)
            self._labels = np.empty(self.capacity, np.int64)
        self.size += 1
        self.X, self.y = self._rows[: self.size], self._labels[: self.size]
        self.X[-1], self.y[-1] = x, label
        return self.size - 1


class RandomBuffer(Buffer):
    """With a fixed `chance`, a row takes a random slot. So the buffer leans to recent rows."""

    def __init__(
        self, capacity: int, shape: tuple[int, ...], rng: np.random.Generator, chance: float
    ) -> None:
        super().__init__(capacity, shape, rng)
        self.chance = chance

    def _victim(self, label: int) -> int | None:
        return int(self.rng.integers(self.capacity)) if self.rng.random() < self.chance else None


class BalancedBuffer(Buffer):
    """GDumb's greedy sampler: a class under its even share takes a slot from the largest."""

    def _victim(self, label: int) -> int | None:
        counts = np.bincount(self.y, minlength=label + 1)
        if counts[label] and counts[label] + 1 >= counts.max():
            return None
        return int(self.rng.choice(np.flatnonzero(self.y == counts.argmax())))
