"""Variants of Experience Replay that each change one part of its step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from memhead.bench.competitors.loop import ExperienceReplay
from memhead.bench.competitors.network import Forward, cross_entropies, cross_entropy_errors
from memhead.bench.streams.stream import Array


@dataclass
class MIR(ExperienceReplay):
    """Aljundi et al., NeurIPS 2019: replays the candidates that the new row would hurt most."""

    candidates: int = 50

    def retrieve(self, x: Array, y: Array) -> Array:
        slots = self.buffer.sample(max(self.candidates, self.replayed))
        if len(slots) <= self.replayed:
            return slots
        foreseen = self.network.copy()
        foreseen.descend(self.network.gradient(x, y))
        rows, labels = self.buffer.X[slots], self.buffer.y[slots]
        before = cross_entropies(self.network.forward(rows).logits, labels)
        after = cross_entropies(foreseen.forward(rows).logits, labels)
        return slots[np.argsort(before - after)[: self.replayed]]


class AGEM(ExperienceReplay):
    """Chaudhry et al., ICLR 2019: g ← g − (g·r / r·r)·r where g·r < 0, for the buffer's r."""

    def errors(self, forward: Forward, labels: Array, slots: Array) -> Array:
        errors = len(labels) * cross_entropy_errors(forward.logits, labels)
        products = self.network.backward(forward, errors).products()
        agreement, length = products[0, 1:].sum(), products[1:, 1:].sum()
        errors[1:] *= -agreement / length if agreement < 0 < length else 0
        return errors


@dataclass
class DER(ExperienceReplay):
    """Buzzega et al., NeurIPS 2020: pulls replayed logits back to what they were when stored.

    The loss adds α times the mean squared difference. With β above 0 this is DER++, which also
    adds β times the cross-entropy of a second sample of the buffer.
    """

    alpha: float
    beta: float = 0.0

    def __post_init__(self) -> None:
        self.stored = np.zeros((self.buffer.capacity, self.network.widths[-1]), np.float32)

    def retrieve(self, x: Array, y: Array) -> Array:
        n_samples = 2 if self.beta else 1
        return np.concatenate([self.buffer.sample(self.replayed) for _ in range(n_samples)])

    def errors(self, forward: Forward, labels: Array, slots: Array) -> Array:
        cut = 1 + min(self.replayed, self.buffer.size)
        drift = forward.logits[1:cut] - self.stored[slots[: cut - 1]]
        parts = [
            cross_entropy_errors(forward.logits[:1], labels[:1]),
            2 * self.alpha / max(drift.size, 1) * drift,
            self.beta * cross_entropy_errors(forward.logits[cut:], labels[cut:]),
        ]
        return np.concatenate(parts)

    def remember(self, x: Array, y: Array, logits: Array) -> None:
        if (slot := self.buffer.offer(x[0], y[0])) is not None:
            self.stored[slot] = logits

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + self.stored[: self.buffer.size].nbytes
