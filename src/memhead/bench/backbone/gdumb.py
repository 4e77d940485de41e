"""GDumb (Prabhu, Torr and Dokania, ECCV 2020). With room for every image, it is joint training."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from memhead.bench.backbone.fine_tuner import FineTuner
from memhead.bench.competitors.buffers import Buffer
from memhead.bench.streams.stream import Array


class Retrainer:
    """Only fills a buffer. When asked, it fine-tunes the pretrained network on that alone."""

    def __init__(self, pretrained: Callable[[], FineTuner], buffer: Buffer) -> None:
        self.pretrained, self.buffer = pretrained, buffer
        self._trained: FineTuner | None = None

    def partial_fit(self, X: Array, y: Array) -> Self:
        for image, label in zip(X, y, strict=True):
            self.buffer.offer(image, label)
        self._trained = None
        return self

    def predict(self, X: Array) -> Array:
        if self._trained is None:
            self._trained = self.pretrained().partial_fit(self.buffer.X, self.buffer.y)
        return self._trained.predict(X)

    @property
    def n_bytes(self) -> int:
        return self.buffer.n_bytes + (self._trained or self.pretrained()).n_bytes
