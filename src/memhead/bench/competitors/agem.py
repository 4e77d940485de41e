"""Averaged Gradient Episodic Memory (Chaudhry, Ranzato, Rohrbach and Elhoseiny, ICLR 2019)."""

from __future__ import annotations

from memhead.bench.competitors.experience_replay import ExperienceReplay
from memhead.bench.streams.stream import Array


class AGEM(ExperienceReplay):
    """Never steps against the buffer: g ← g − (g·r / r·r)·r where g·r < 0, for its gradient r."""

    def step(self, x: Array, y: Array) -> None:
        gradient = self.network.gradient(x, y)
        slots = self.retrieve(x, y)
        reference = self.network.gradient(self.buffer.X[slots], self.buffer.y[slots])
        agreement = gradient.dot(reference)
        if agreement < 0 and (length := reference.dot(reference)) > 0:
            gradient = gradient.plus(-agreement / length, reference)
        self.network.descend(gradient)
        self.remember(x, y)
