"""Bias Correction with distillation (Wu et al., CVPR 2019), one row at a time."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
import scipy.optimize

from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.experience_replay import ExperienceReplay
from memhead.bench.competitors.network import (
    Network,
    cross_entropies,
    cross_entropy_errors,
    softmax,
)
from memhead.bench.streams.stream import Array

TEMPERATURE = 2.0

# A few rows are often separable, and α and β would then grow without end.
_PULL_TO_IDENTITY = 1e-3


class Correction(NamedTuple):
    """The logits of the newest classes become α·logit + β."""

    classes: Array
    alpha: float = 1.0
    beta: float = 0.0

    def apply(self, logits: Array) -> Array:
        corrected = logits.copy()
        corrected[:, self.classes] = self.alpha * logits[:, self.classes] + self.beta
        return corrected


def fit_correction(logits: Array, y: Array, classes: Array) -> Correction:
    """Minimise the cross-entropy, with every class in `y` weighing the same."""
    if len(np.unique(np.isin(y, classes))) < 2:
        return Correction(classes)
    logits, weights = logits.astype(np.float64), 1 / np.bincount(y)[y]

    def loss(values: Array) -> float:
        losses = cross_entropies(Correction(classes, *values).apply(logits), y)
        drift = np.square(values - (1, 0)).sum()
        return float(np.average(losses, weights=weights) + _PULL_TO_IDENTITY * drift)

    best = scipy.optimize.minimize(loss, [1.0, 0.0], bounds=[(0, None), (None, None)]).x
    return Correction(classes, *best.tolist())


class BiC(ExperienceReplay):
    """Replay, distillation from the last stage's network, and a correction after each stage.

    A stage is one call of `partial_fit`, so unlike the others it is told where intervals end.
    The loss is (1 − λ)·cross-entropy + λ·distillation, where λ is `distillation` times the share
    of classes that are old. The correction is fitted on the buffer.
    """

    def __init__(
        self, network: Network, buffer: Buffer, replayed: int, distillation: float
    ) -> None:
        super().__init__(network, buffer, replayed)
        self.distillation = distillation
        self.teacher = network.copy()
        self.old_classes: Array = np.empty(0, np.int64)
        self.correction = Correction(self.old_classes)
        self._share = 0.0

    def partial_fit(self, X: Array, y: Array) -> Self:
        classes = np.unique(y)
        self._share = self.distillation * len(self.old_classes)
        self._share /= len(self.old_classes) + len(classes)
        super().partial_fit(X, y)
        logits = self.network.forward(self.buffer.X).logits
        self.correction = fit_correction(logits, self.buffer.y, classes)
        self.teacher, self.old_classes = self.network.copy(), np.union1d(self.old_classes, classes)
        return self

    def step(self, x: Array, y: Array) -> None:
        rows, labels = self.buffer.beside(x, y, self.retrieve(x, y))
        forward, old = self.network.forward(rows), self.old_classes
        errors = (1 - self._share) * cross_entropy_errors(forward.logits, labels)
        if len(old):
            taught = self.correction.apply(self.teacher.forward(rows).logits)
            own, target = (softmax(z[:, old] / TEMPERATURE) for z in (forward.logits, taught))
            # The gradient of T²·KL(target ‖ own).
            errors[:, old] += self._share * TEMPERATURE / len(rows) * (own - target)
        self.network.descend(self.network.backward(forward, errors))
        self.remember(x, y)

    def logits(self, X: Array) -> Array:
        return self.correction.apply(super().logits(X))

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + self.teacher.n_bytes
