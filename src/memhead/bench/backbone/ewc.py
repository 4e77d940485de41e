"""Elastic Weight Consolidation (Kirkpatrick et al., PNAS 2017)."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from memhead.bench.backbone.fine_tuner import FineTuner, tensor_bytes
from memhead.bench.streams.stream import Array


@dataclass
class EWC(FineTuner):
    """Adds (λ/2)·Σ F·(θ − θ*)² over the backbone, where λ is `strength`.

    θ* is where the last task ended, and F the diagonal Fisher information, summed over tasks.
    """

    strength: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self.fisher = [torch.zeros_like(weights) for weights in self.backbone.parameters()]
        self.anchors: list[Tensor] = []

    def learn_task(self, X: Array, y: Array) -> None:
        super().learn_task(X, y)
        parameters = list(self.backbone.parameters())
        rows = torch.randperm(len(y))[: self.preset.fisher_images].numpy()
        # The square of a batch's mean gradient is not the mean of its squares.
        for image in torch.from_numpy(X[rows]).to(self.device):
            logs = self.logits(self.shown(image[None]))[0, self.n_old :].log_softmax(dim=0)
            drawn = logs[torch.multinomial(logs.detach().exp(), 1)]
            slopes = torch.autograd.grad(drawn, parameters, materialize_grads=True)
            for fisher, slope in zip(self.fisher, slopes, strict=True):
                fisher.addcmul_(slope, slope, value=1 / len(rows))
        self.anchors = [weights.detach().clone() for weights in parameters]

    @torch.no_grad()
    def adjust_gradients(self) -> None:
        parts = zip(self.backbone.parameters(), self.fisher, self.anchors, strict=False)
        for weights, fisher, anchor in parts:
            if weights.grad is not None:
                weights.grad.addcmul_(fisher, weights - anchor, value=self.strength)
        super().adjust_gradients()

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + tensor_bytes([*self.fisher, *self.anchors])
