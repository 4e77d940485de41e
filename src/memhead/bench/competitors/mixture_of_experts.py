"""A sparsely gated mixture of experts (Shazeer et al., ICLR 2017), without its noise."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memhead.bench.competitors.network import Network, cross_entropy_errors, softmax
from memhead.bench.competitors.vanilla import Vanilla
from memhead.bench.streams.stream import Array


class MixtureOfExperts(Vanilla):
    """A learned gate picks the `top_k` experts for a row, and weighs their logits."""

    def __init__(self, gate: Network, experts: Sequence[Network], top_k: int) -> None:
        super().__init__(gate)
        self.experts, self.top_k = experts, top_k

    def step(self, x: Array, y: Array) -> None:
        gating = self.network.forward(x)
        chosen, shares = (values[0] for values in self._choose(gating.logits))
        forwards = [self.experts[number].forward(x) for number in chosen]
        outputs = np.concatenate([forward.logits for forward in forwards])
        errors = cross_entropy_errors(shares[None] @ outputs, y)
        for number, share, forward in zip(chosen, shares, forwards, strict=True):
            expert = self.experts[number]
            expert.descend(expert.backward(forward, share * errors))
        by_share = outputs @ errors[0]
        gate_errors = np.zeros_like(gating.logits)
        gate_errors[0, chosen] = shares * (by_share - shares @ by_share)  # Through the softmax.
        self.network.descend(self.network.backward(gating, gate_errors))

    def logits(self, X: Array) -> Array:
        chosen, shares = self._choose(self.network.forward(X).logits)
        outputs = np.stack([expert.forward(X).logits for expert in self.experts], axis=1)
        picked = np.take_along_axis(outputs, chosen[..., None], axis=1)
        mixed: Array = (shares[..., None] * picked).sum(axis=1)
        return mixed

    @property
    def n_bytes(self) -> int:
        return sum(network.n_bytes for network in (self.network, *self.experts))

    def _choose(self, scores: Array) -> tuple[Array, Array]:
        chosen = np.argsort(-scores, axis=1)[:, : self.top_k]
        return chosen, softmax(scores[np.arange(len(scores))[:, None], chosen])
