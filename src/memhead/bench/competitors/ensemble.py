"""Several networks that answer together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from memhead.bench.competitors.loop import Vanilla
from memhead.bench.competitors.network import cross_entropy_errors, softmax
from memhead.bench.streams.stream import Array

SIZE = 10


@dataclass
class Ensemble(Vanilla):
    """Zhou, Ensemble Methods, 2012: the networks learn apart, and their probabilities are averaged.

    If `jointly`, their logits are averaged, and they learn as one from the loss of that mean.
    """

    jointly: bool = False
    size: int = SIZE

    def __post_init__(self) -> None:
        self.members = [self.network, *(self.network.redrawn() for _ in range(self.size - 1))]

    def step(self, x: Array, y: Array) -> None:
        forwards = [member.forward(x) for member in self.members]
        shared = cross_entropy_errors(np.mean([it.logits for it in forwards], axis=0), y)
        for member, forward in zip(self.members, forwards, strict=True):
            errors = shared / self.size if self.jointly else cross_entropy_errors(forward.logits, y)
            member.descend(member.backward(forward, errors))

    def logits(self, X: Array) -> Array:
        each = (member.forward(X).logits for member in self.members)
        return np.asarray(sum(each if self.jointly else map(softmax, each)))

    @property
    def n_bytes(self) -> int:
        return sum(member.n_bytes for member in self.members)


@dataclass
class MixtureOfExperts(Vanilla):
    """Shazeer et al., ICLR 2017, without its noise: a gate picks `top_k` experts for each row."""

    top_k: int
    size: int = SIZE

    def __post_init__(self) -> None:
        self.experts = Ensemble(self.network, size=self.size).members
        self.gate = self.network.redrawn((self.network.widths[0], self.size))

    def step(self, x: Array, y: Array) -> None:
        gating = self.gate.forward(x)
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
        self.gate.descend(self.gate.backward(gating, gate_errors))

    def logits(self, X: Array) -> Array:
        chosen, shares = self._choose(self.gate.forward(X).logits)
        outputs = np.stack([expert.forward(X).logits for expert in self.experts], axis=1)
        picked = np.take_along_axis(outputs, chosen[..., None], axis=1)
        mixed: Array = (shares[..., None] * picked).sum(axis=1)
        return mixed

    @property
    def n_bytes(self) -> int:
        return sum(network.n_bytes for network in (self.gate, *self.experts))

    def _choose(self, scores: Array) -> tuple[Array, Array]:
        chosen = np.argsort(-scores, axis=1)[:, : self.top_k]
        return chosen, softmax(scores[np.arange(len(scores))[:, None], chosen])
