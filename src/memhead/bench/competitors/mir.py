"""Maximally Interfered Retrieval (Aljundi et al., NeurIPS 2019)."""

from __future__ import annotations

import numpy as np

from memhead.bench.competitors.experience_replay import ExperienceReplay
from memhead.bench.competitors.network import cross_entropies
from memhead.bench.streams.stream import Array

_CANDIDATES = 50


class MIR(ExperienceReplay):
    """Replays the rows whose loss would rise most if the new row were learned alone."""

    def retrieve(self, x: Array, y: Array) -> Array:
        slots = self.buffer.sample(max(_CANDIDATES, self.replayed))
        if len(slots) <= self.replayed:
            return slots
        foreseen = self.network.copy()
        foreseen.descend(self.network.gradient(x, y))
        rows, labels = self.buffer.X[slots], self.buffer.y[slots]
        before = cross_entropies(self.network.forward(rows).logits, labels)
        after = cross_entropies(foreseen.forward(rows).logits, labels)
        return slots[np.argsort(before - after)[: self.replayed]]
