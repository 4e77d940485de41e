"""SL and SLCA (Zhang, Wang, Kang, Chen and Wei, ICCV 2023), with linear or memory heads."""

from __future__ import annotations

from typing import Self

import torch
from torch.utils.data import TensorDataset

from memhead.bench.backbone.fine_tuner import in_batches, tensor_bytes
from memhead.bench.streams.stream import Array
from memhead.nn import SlowLearner


class Slow:
    """`memhead.nn.SlowLearner`, behind the competitors' interface."""

    def __init__(self, learner: SlowLearner) -> None:
        self.learner = learner

    def partial_fit(self, X: Array, y: Array) -> Self:
        self.learner.learn_task(TensorDataset(torch.tensor(X), torch.tensor(y)))
        return self

    def predict(self, X: Array, aligned: bool = True) -> Array:
        size = self.learner.settings.batch_size
        return in_batches(lambda images: self.learner.predict(images, aligned), X, size)

    @property
    def n_bytes(self) -> int:
        return tensor_bytes(self.learner.state_dict().values())
