"""Bias Correction (Wu et al., CVPR 2019). Exemplars are chosen at random, not by herding."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from memhead.bench.backbone.lwf import LwF
from memhead.bench.competitors.bic import Correction, fit_correction
from memhead.bench.competitors.buffers import Buffer
from memhead.bench.streams.stream import Array

_HELD_OUT_SHARE = 0.1


@dataclass
class BiC(LwF):
    """Trains on the task and the buffer with distillation, and then corrects the new logits.

    The correction is fitted on images that the task did not train on: as many of every class,
    but never a class's last one.
    """

    buffer: Buffer = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.correction = Correction(np.empty(0, np.int64))

    def learn_task(self, X: Array, y: Array) -> None:
        if self.n_old:
            images, labels = self.buffer.beside(X, y, np.arange(self.buffer.size))
            held = self._held_out(labels)
            super().learn_task(images[~held], labels[~held])
            if held.any():
                logits = super().scores(images[held])
                self.correction = fit_correction(logits, labels[held], np.unique(y))
        else:
            super().learn_task(X, y)
        for image, label in zip(X, y, strict=True):
            self.buffer.offer(image, label)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        logits, share = self.logits(images), self.n_old / self.n_seen
        entropy = functional.cross_entropy(logits, labels)
        return (1 - share) * entropy + share * self.distillation(images, logits)

    def taught(self, teachers_logits: Tensor) -> Tensor:
        corrected = self.correction.apply(teachers_logits.cpu().numpy())
        return torch.from_numpy(corrected).to(self.device)

    def scores(self, X: Array) -> Array:
        return self.correction.apply(super().scores(X))

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + self.buffer.n_bytes

    def _held_out(self, labels: Array) -> Array:
        count = max(1, round(_HELD_OUT_SHARE * self.buffer.size / self.n_old))
        held = np.zeros(len(labels), bool)
        for label in np.unique(labels):
            rows = self.buffer.rng.permutation(np.flatnonzero(labels == label))
            held[rows[: min(count, len(rows) - 1)]] = True
        return held
