"""The training loop of every competitor that is made of networks: one row, one step."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.network import Forward, Network, cross_entropy_errors
from memhead.bench.streams.stream import Array


@dataclass
class Vanilla:
    """Classic neurons, with nothing against forgetting."""

    network: Network

    def partial_fit(self, X: Array, y: Array) -> Self:
        for row in range(len(y)):
            self.step(X[row : row + 1], y[row : row + 1])
        return self

    def step(self, x: Array, y: Array) -> None:
        self.network.descend(self.network.gradient(x, y))

    def predict(self, X: Array) -> Array:
        best: Array = self.logits(X).argmax(axis=1)
        return best

    def logits(self, X: Array) -> Array:
        return self.network.forward(X).logits

    @property
    def n_bytes(self) -> int:
        return sum(getattr(part, "n_bytes", 0) for part in vars(self).values())


@dataclass
class ExperienceReplay(Vanilla):
    """Rolnick et al., NeurIPS 2019. Its kin change only what is replayed, the loss, or what stays.

    The loss is the mean over the new row and the replayed ones. If `summed`, it is the new row's
    plus the mean of the others, so that the new row weighs as much as all of them.
    """

    buffer: Buffer
    replayed: int
    summed: bool = field(default=False, kw_only=True)

    def step(self, x: Array, y: Array) -> None:
        slots = self.retrieve(x, y)
        rows, labels = self.buffer.beside(x, y, slots)
        forward = self.network.forward(rows)
        errors = self.errors(forward, labels, slots)
        if self.summed and len(slots):
            errors[0] *= len(rows)
            errors[1:] *= len(rows) / len(slots)
        self.network.descend(self.network.backward(forward, errors))
        self.remember(x, y, forward.logits[0])

    def retrieve(self, x: Array, y: Array) -> Array:
        """The slots to replay beside this row."""
        return self.buffer.sample(self.replayed)

    def errors(self, forward: Forward, labels: Array, slots: Array) -> Array:
        """∂loss/∂logits. The new row is the first."""
        return cross_entropy_errors(forward.logits, labels)

    def remember(self, x: Array, y: Array, logits: Array) -> None:
        self.buffer.offer(x[0], y[0])
