"""Bias Correction with distillation (Wu et al., CVPR 2019), one row at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.optimize
import scipy.special

from memhead.bench.competitors.loop import ExperienceReplay
from memhead.bench.competitors.network import Forward, softmax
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
    # The other classes never change, so one column, of their log-sum-exp, stands for them all.
    rest = scipy.special.logsumexp(np.delete(logits, classes, axis=1), axis=1)
    newest, is_new = logits[:, classes], np.isin(y, classes)
    own = logits[np.arange(len(y)), y]

    def loss(values: Array) -> float:
        alpha, beta = values
        totals = np.logaddexp(rest, np.logaddexp.reduce(alpha * newest + beta, axis=1))
        losses = totals - np.where(is_new, alpha * own + beta, own)
        drift = np.square(values - (1, 0)).sum()
        return float(np.average(losses, weights=weights) + _PULL_TO_IDENTITY * drift)

    best = scipy.optimize.minimize(loss, [1.0, 0.0], bounds=[(0, None), (None, None)]).x
    return Correction(classes, *best.tolist())


class Distilling(ExperienceReplay):
    """Replay with distillation from the last stage's network: the Memory Head paper's "BiC-kd".

    A stage is one call of `partial_fit`, so unlike the others it is told where intervals end.
    The loss is (1 − λ)·cross-entropy + λ·distillation. As in Mai et al. (Neurocomputing 2022),
    λ is t/(t + 1) after t stages, all outputs are distilled, and nothing is corrected.
    """

    stages = 0
    distilled: Array | slice = slice(None)

    def partial_fit(self, X: Array, y: Array) -> Self:
        self.share = self.share_of_distillation(y)
        super().partial_fit(X, y)
        self.teacher, self.stages = self.network.copy(), self.stages + 1
        return self

    def share_of_distillation(self, y: Array) -> float:
        return self.stages / (self.stages + 1)

    def corrected(self, logits: Array) -> Array:
        return logits

    def errors(self, forward: Forward, labels: Array, slots: Array) -> Array:
        errors, old = (1 - self.share) * super().errors(forward, labels, slots), self.distilled
        if self.share:
            taught = self.corrected(self.teacher.forward(forward.inputs[0]).logits)
            own, target = (softmax(z[:, old] / TEMPERATURE) for z in (forward.logits, taught))
            # The gradient of T²·KL(target ‖ own).
            errors[:, old] += self.share * TEMPERATURE / len(labels) * (own - target)
        return errors

    def logits(self, X: Array) -> Array:
        return self.corrected(super().logits(X))


@dataclass
class BiC(Distilling):
    """Distils only the old classes, and after each stage fits a correction on the buffer.

    λ is `distillation` times the share of classes that are old.
    """

    distillation: float

    def __post_init__(self) -> None:
        self.distilled: Array = np.empty(0, np.int64)
        self.correction = Correction(self.distilled)

    def partial_fit(self, X: Array, y: Array) -> Self:
        super().partial_fit(X, y)
        logits = self.network.forward(self.buffer.X).logits
        self.correction = fit_correction(logits, self.buffer.y, np.unique(y))
        self.distilled = np.union1d(self.distilled, y)
        return self

    def share_of_distillation(self, y: Array) -> float:
        return self.distillation * len(self.distilled) / (len(self.distilled) + len(np.unique(y)))

    def corrected(self, logits: Array) -> Array:
        return self.correction.apply(logits)
