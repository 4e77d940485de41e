"""Dark Experience Replay, DER and DER++ (Buzzega et al., NeurIPS 2020)."""

from __future__ import annotations

import numpy as np

from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.experience_replay import ExperienceReplay
from memhead.bench.competitors.network import Network, cross_entropy_errors
from memhead.bench.streams.stream import Array


class DER(ExperienceReplay):
    """Pulls replayed rows' logits back to what they were when the rows were stored.

    The loss adds α times the mean squared difference. With β above 0 this is DER++, which also
    adds β times the cross-entropy of a second sample of the buffer.
    """

    def __init__(
        self, network: Network, buffer: Buffer, replayed: int, alpha: float, beta: float = 0.0
    ) -> None:
        super().__init__(network, buffer, replayed)
        self.alpha, self.beta = alpha, beta
        self.stored_logits = np.zeros((buffer.capacity, network.widths[-1]), np.float32)

    def step(self, x: Array, y: Array) -> None:
        by_logits = self.retrieve(x, y)
        by_labels = self.retrieve(x, y) if self.beta else by_logits[:0]
        rows, labels = self.buffer.beside(x, y, np.concatenate([by_logits, by_labels]))
        forward, cut = self.network.forward(rows), 1 + len(by_logits)
        drift = forward.logits[1:cut] - self.stored_logits[by_logits]
        errors = [
            cross_entropy_errors(forward.logits[:1], y),
            2 * self.alpha / max(drift.size, 1) * drift,
            self.beta * cross_entropy_errors(forward.logits[cut:], labels[cut:]),
        ]
        self.network.descend(self.network.backward(forward, np.concatenate(errors)))
        if (slot := self.buffer.offer(x[0], y[0])) is not None:
            self.stored_logits[slot] = forward.logits[0]

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + self.stored_logits[: self.buffer.size].nbytes
