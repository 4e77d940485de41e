"""SL and SLCA (Zhang, Wang, Kang, Chen and Wei, ICCV 2023), with linear or memory heads."""

from __future__ import annotations

from typing import Self

import numpy as np
from torch.utils.data import DataLoader

from memhead.bench.backbone.fine_tuner import Pictures, evaluation_batch, tensor_bytes
from memhead.bench.backbone.presets import Preset
from memhead.bench.streams.stream import Array
from memhead.nn import SlowLearner


class Slow:
    """`memhead.nn.SlowLearner`, behind the competitors' interface."""

    def __init__(self, learner: SlowLearner, preset: Preset) -> None:
        self.learner, self.preset = learner, preset

    def partial_fit(self, X: Array, y: Array) -> Self:
        self.learner.learn_task(Pictures(X, y, augment=self.preset.augment))
        return self

    def predict(self, X: Array) -> Array:
        batches = DataLoader(Pictures(X, np.zeros(len(X))), evaluation_batch(self.preset))
        return np.concatenate([self.learner.predict(images).cpu().numpy() for images, _ in batches])

    @property
    def n_bytes(self) -> int:
        return tensor_bytes(self.learner.state_dict().values())
