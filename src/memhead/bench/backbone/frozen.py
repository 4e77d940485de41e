"""A head of the online suite, on the features of a backbone that never learns."""

from __future__ import annotations

from typing import Self

from torch import nn
from torch.nn import functional

from memhead.bench.backbone.fine_tuner import in_batches, tensor_bytes
from memhead.bench.method import Learner
from memhead.bench.streams.stream import Array


class Frozen:
    """The head meets each image once, as a vector of length 1."""

    def __init__(self, backbone: nn.Module, head: Learner, batch_size: int) -> None:
        self.backbone, self.head, self.batch_size = backbone.eval(), head, batch_size
        self.device = next(backbone.parameters()).device

    def partial_fit(self, X: Array, y: Array) -> Self:
        self.head.partial_fit(self.features(X), y)
        return self

    def predict(self, X: Array) -> Array:
        return self.head.predict(self.features(X))

    def features(self, X: Array) -> Array:
        return in_batches(
            lambda images: functional.normalize(self.backbone(images.to(self.device))),
            X,
            self.batch_size,
        )

    @property
    def n_bytes(self) -> int:
        return tensor_bytes(self.backbone.parameters()) + self.head.n_bytes
