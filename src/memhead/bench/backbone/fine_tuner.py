"""The training loop that the backbone's competitors share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from memhead.bench.backbone.presets import Preset
from memhead.bench.streams.stream import Array

BACKBONE_FACTOR = 0.01


class Pictures(Dataset[tuple[Tensor, int]]):
    """Bytes as floats from 0 to 1. To `augment` is to crop and mirror at random."""

    def __init__(self, X: Array, y: Array, *, augment: bool = False) -> None:
        self.X, self.y, self.augment = X, y, augment

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        picture = torch.tensor(self.X[row]) / 255
        return _cropped_and_mirrored(picture) if self.augment else picture, int(self.y[row])


class FineTuner:
    """A linear head over a slow backbone, with each task's loss on its own classes alone.

    As it stands this is the slow learner. A competitor changes `loss`, or adds to `learn_task`.
    Classes must be numbered in their order of arrival.
    """

    def __init__(
        self, backbone: nn.Module, n_classes: int, preset: Preset, learning_rate: float
    ) -> None:
        self.backbone, self.preset, self.learning_rate = backbone.eval(), preset, learning_rate
        self.device = next(backbone.parameters()).device
        with torch.no_grad():
            self.width = backbone(torch.zeros(1, 3, 8, 8, device=self.device)).shape[1]
        self.head = nn.Linear(self.width, n_classes, device=self.device)
        self.n_old = self.n_seen = 0

    def partial_fit(self, X: Array, y: Array) -> Self:
        self.n_old, self.n_seen = self.n_seen, int(y.max()) + 1
        self.learn_task(X, y)
        return self

    def predict(self, X: Array) -> Array:
        best: Array = self.scores(X).argmax(axis=1)
        return best

    @property
    def n_bytes(self) -> int:
        return tensor_bytes([*self.backbone.parameters(), *self.head.parameters()])

    def learn_task(self, X: Array, y: Array) -> None:
        self.train(X, y, self.preset.epochs)

    def logits(self, images: Tensor) -> Tensor:
        """Of the classes so far."""
        logits: Tensor = self.head(self.backbone(images))
        return logits[:, : self.n_seen]

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.task_loss(self.logits(images), labels)

    def task_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits[:, self.n_old : self.n_seen], labels - self.n_old)

    def optimizer(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": self.head.parameters()},
            {"params": self.backbone.parameters(), "lr": self.learning_rate * BACKBONE_FACTOR},
        ]
        return torch.optim.SGD(groups, self.learning_rate)

    def adjust_gradients(self) -> None:
        if self.preset.backbone_clip is not None:
            nn.utils.clip_grad_norm_(self.backbone.parameters(), self.preset.backbone_clip)

    def train(self, X: Array, y: Array, epochs: int) -> None:
        optimizer = self.optimizer()
        for _ in range(epochs):
            for images, labels in self.batches(X, y, training=True):
                loss = self.loss(images, labels)
                if not loss.isfinite():
                    raise FloatingPointError("the loss diverged")
                torch.autograd.backward(loss)
                self.adjust_gradients()
                optimizer.step()
                optimizer.zero_grad()

    @torch.no_grad()
    def scores(self, X: Array) -> Array:
        batches = self.batches(X, np.zeros(len(X)), size=evaluation_batch(self.preset))
        return torch.cat([self.logits(images) for images, _ in batches]).cpu().numpy()

    def batches(
        self, X: Array, y: Array, *, training: bool = False, size: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        pictures = Pictures(X, y, augment=training and self.preset.augment)
        for images, labels in DataLoader(pictures, size or self.preset.batch_size, training):
            yield images.to(self.device), labels.to(self.device)


def evaluation_batch(preset: Preset) -> int:
    """Without gradients a batch needs far less memory, and a larger one is quicker."""
    return 4 * preset.batch_size


def tensor_bytes(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _cropped_and_mirrored(picture: Tensor) -> Tensor:
    """The crop has 8 to 100% of the area, and an aspect from 3:4 to 4:3."""
    area, aspect, top, left, mirror = torch.rand(5).tolist()
    area, aspect = 0.08 + 0.92 * area, (4 / 3) ** (2 * aspect - 1)
    _, height, width = picture.shape
    rows = max(1, round(height * min(1, math.sqrt(area / aspect))))
    columns = max(1, round(width * min(1, math.sqrt(area * aspect))))
    top, left = int(top * (height - rows + 1)), int(left * (width - columns + 1))
    crop = picture[None, :, top : top + rows, left : left + columns]
    resized: Tensor = functional.interpolate(crop, (height, width), mode="bilinear")[0]
    return resized.flip(-1) if mirror < 0.5 else resized
