"""An ensemble of networks (Zhou, Ensemble Methods, 2012)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np

from memhead.bench.competitors.network import Network, softmax
from memhead.bench.competitors.vanilla import Vanilla
from memhead.bench.streams.stream import Array


class Ensemble:
    """Networks that start apart and learn apart. Their probabilities are averaged."""

    def __init__(self, networks: Sequence[Network]) -> None:
        self.members = [Vanilla(network) for network in networks]

    def partial_fit(self, X: Array, y: Array) -> Self:
        for member in self.members:
            member.partial_fit(X, y)
        return self

    def predict(self, X: Array) -> Array:
        best: Array = np.sum([softmax(it.logits(X)) for it in self.members], axis=0).argmax(axis=1)
        return best

    @property
    def n_bytes(self) -> int:
        return sum(member.n_bytes for member in self.members)
