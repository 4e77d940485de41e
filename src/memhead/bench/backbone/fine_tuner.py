"""What the backbone's competitors share. Their training loop is the slow learner's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.bench.backbone.presets import Preset
from memhead.bench.backbone.views import View
from memhead.bench.streams.stream import Array
from memhead.nn._training import LearnerSettings, clip_backbone, descend, slow_sgd


@dataclass
class FineTuner:
    """A linear head over a slow backbone, with each task's loss on its own classes alone.

    As it stands this is the slow learner. A competitor changes `loss`, or adds to `learn_task`.
    Classes must be numbered in their order of arrival.
    """

    backbone: nn.Module
    n_classes: int
    preset: Preset
    learning_rate: float
    trains_old_outputs = False

    def __post_init__(self) -> None:
        self.view = View(self.preset)
        self.settings = LearnerSettings(**self.preset.training(self.learning_rate))
        self.device = next(self.backbone.eval().parameters()).device
        with torch.no_grad():
            self.width = self.backbone(torch.zeros(1, 3, 8, 8, device=self.device)).shape[1]
        self.head = nn.Linear(self.width, self.n_classes, device=self.device)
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
        weights = [it.detach() for it in self.head.parameters()]
        before = [it.clone() for it in weights]
        epoch = functools.partial(self.batches, X, y)
        descend(self.optimizer(), epoch, self.loss, self.adjust_gradients, self.settings)
        # Weight decay also shrank the outputs that no loss trained.
        idle = torch.ones(self.head.out_features, dtype=torch.bool)
        idle[0 if self.trains_old_outputs else self.n_old : self.n_seen] = False
        for now, then in zip(weights, before, strict=True):
            now[idle] = then[idle]

    def logits(self, images: Tensor) -> Tensor:
        """Of the classes so far."""
        logits: Tensor = self.head(self.backbone(images))
        return logits[:, : self.n_seen]

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.task_loss(self.logits(images), labels)

    def task_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits[:, self.n_old : self.n_seen], labels - self.n_old)

    def optimizer(self) -> torch.optim.Optimizer:
        return slow_sgd(self.backbone, self.head, self.settings)

    def adjust_gradients(self) -> None:
        clip_backbone(self.backbone, self.settings)

    def scores(self, X: Array) -> Array:
        return in_batches(lambda part: self.logits(self.shown(part)), X, self.preset.batch_size)

    def batches(self, X: Array, y: Array) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch."""
        for rows in torch.split(torch.randperm(len(y)), self.preset.batch_size):
            images, labels = torch.from_numpy(X[rows.numpy()]), torch.from_numpy(y[rows.numpy()])
            yield self.shown(images, training=True), labels.to(self.device)

    def shown(self, images: Tensor, *, training: bool = False) -> Tensor:
        pixels: Tensor = self.view.train(training)(images.to(self.device))
        return pixels


@torch.no_grad()
def in_batches(answer: Callable[[Tensor], Tensor], X: Array, training_batch: int) -> Array:
    """Without gradients a batch needs far less memory, and a larger one is quicker."""
    size = 4 * training_batch
    parts = [answer(torch.tensor(X[start : start + size])) for start in range(0, len(X), size)]
    return torch.cat(parts).cpu().numpy()


def tensor_bytes(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)
