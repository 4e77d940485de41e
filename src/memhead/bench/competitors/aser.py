"""Adversarial Shapley value Experience Replay (Shim et al., AAAI 2021), in its mean form."""

from __future__ import annotations

import numpy as np

from memhead.bench.competitors.loop import ExperienceReplay
from memhead.bench.streams.stream import Array
from memhead.heads.jit import kernel

_NEIGHBOURS = 3
_LEAST_CANDIDATES = 50


class ASER(ExperienceReplay):
    """Replays rows that help to classify the buffer and hinder the new row; keeps the helpful."""

    def retrieve(self, x: Array, y: Array) -> Array:
        if self.buffer.size <= self.replayed:
            return super().retrieve(x, y)
        candidates, judges = self._two_samples(both_balanced=True)
        values = self._values(
            (self.buffer.X[candidates], self.buffer.y[candidates]), self.buffer.beside(x, y, judges)
        )
        adversarial_values = values[1:].mean(axis=0) - values[0]
        return candidates[np.argsort(-adversarial_values)[: self.replayed]]

    def remember(self, x: Array, y: Array, logits: Array) -> None:
        buffer = self.buffer
        if buffer.size < buffer.capacity:
            super().remember(x, y, logits)
            return
        # Were the candidates balanced too, a small class would lose rows as fast as a large one.
        judges, candidates = self._two_samples(both_balanced=False)
        # A class with few rows in the buffer has few judges to vouch for it, so its row is one.
        even_share = buffer.capacity / self.network.widths[-1]
        n_new = int((buffer.y == y[0]).sum() < buffer.rng.uniform(0, even_share))
        values = self._values(
            buffer.beside(x, y, candidates), buffer.beside(x[:n_new], y[:n_new], judges)
        ).sum(axis=0)
        if least := values.argmin():  # The new row is first, and may itself be worth least.
            slot = candidates[least - 1]
            buffer.X[slot], buffer.y[slot] = x[0], y[0]

    def _two_samples(self, *, both_balanced: bool) -> tuple[Array, Array]:
        """The first has about as many rows of each class. They share none, if there is room."""
        labels, rng = self.buffer.y, self.buffer.rng
        count = max(_LEAST_CANDIDATES, self.network.widths[-1], self.replayed)
        if len(labels) < 2 * count:
            return self.buffer.sample(count), self.buffer.sample(count)
        order = np.argsort(rng.random(len(labels)) * np.bincount(labels)[labels])
        rest = order[count:] if both_balanced else rng.permutation(order[count:])
        return order[:count], rest[:count]

    def _values(self, candidates: tuple[Array, Array], judges: tuple[Array, Array]) -> Array:
        """Neighbours are found among the inputs of the last layer."""
        own, theirs = (self.network.inputs(X)[-1] for X, _ in (candidates, judges))
        distances = np.einsum("ij,ij->i", own, own) - 2 * theirs @ own.T
        return shapley_values(distances, judges[1][:, None] == candidates[1], _NEIGHBOURS)


def shapley_values(distances: Array, agrees: Array, k: int) -> Array:
    """Each candidate's part in the k-NN accuracy on each judge. All are (judges, candidates).

    With the N candidates sorted by distance, s_N = agrees_N / max(N, k), and
    s_i = s_(i+1) + (agrees_i − agrees_(i+1)) / max(i, k) (Jia et al., VLDB 2019).
    """
    return _sum_from_farthest(distances.argsort(axis=1), agrees, k)


@kernel
def _sum_from_farthest(order: Array, agrees: Array, k: int) -> Array:
    values = np.empty(order.shape, np.float32)
    for judge in range(len(order)):
        value = farther_agrees = 0.0
        for i in range(order.shape[1], 0, -1):
            candidate = order[judge, i - 1]
            value += (agrees[judge, candidate] - farther_agrees) / max(i, k)
            values[judge, candidate], farther_agrees = value, 1.0 * agrees[judge, candidate]
    return values
