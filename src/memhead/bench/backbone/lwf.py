"""Learning without Forgetting (Li and Hoiem, TPAMI 2017)."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.bench.backbone.fine_tuner import FineTuner, tensor_bytes
from memhead.bench.competitors.bic import TEMPERATURE
from memhead.bench.streams.stream import Array


@dataclass
class LwF(FineTuner):
    """On the new task's images, keeps the old classes' outputs as the last task left them.

    As in PyCIL, on which SLCA's code is built, one softmax spans all the old classes.
    """

    strength: float = 1.0
    teacher: nn.Module | None = None
    trains_old_outputs = True

    def learn_task(self, X: Array, y: Array) -> None:
        super().learn_task(X, y)
        self.teacher = copy.deepcopy(nn.Sequential(self.backbone, self.head))

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        logits = self.logits(images)
        return self.task_loss(logits, labels) + self.strength * self.distillation(images, logits)

    def distillation(self, images: Tensor, logits: Tensor) -> Tensor:
        """KL(teacher ‖ own) over the old classes. Like the sources', it has no factor of T²."""
        if self.teacher is None:
            return logits.new_zeros(())
        with torch.no_grad():
            taught = self.taught(self.teacher(images))
        own, target = ((z[:, : self.n_old] / TEMPERATURE).log_softmax(1) for z in (logits, taught))
        return functional.kl_div(own, target, reduction="batchmean", log_target=True)

    def taught(self, teachers_logits: Tensor) -> Tensor:
        return teachers_logits

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + tensor_bytes(self.teacher.parameters() if self.teacher else ())
