"""Class Alignment (Zhang et al., 2023): retrain all heads together on drawn features."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.nn._optimizers import protect_idle_units

EPOCHS = 5
DRAWS_PER_CLASS = 256
BATCH_SIZE = 256
LEARNING_RATE = 0.01
MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
FADING = 0.1
TEMPERATURE = 0.1
JITTER = 1e-4


class ClassGaussians(nn.Module):
    """The mean and covariance of each class of one task. Σ is kept as L, with LLᵀ = Σ."""

    means: Tensor
    factors: Tensor

    def __init__(self, n_classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(n_classes, width))
        self.register_buffer("factors", torch.zeros(n_classes, width, width))

    def fit(self, features: Tensor, targets: Tensor) -> None:
        # With fewer rows than features, only the jitter makes Σ definite, and float32 loses it.
        features, targets = features.cpu().double(), targets.cpu()
        jitter = JITTER * torch.eye(features.shape[1], dtype=torch.float64)
        for target in range(len(self.means)):
            rows = features[targets == target]
            centred = rows - rows.mean(dim=0)
            covariance = centred.T @ centred / max(len(rows) - 1, 1)
            self.means[target] = rows.mean(dim=0)
            self.factors[target] = torch.linalg.cholesky(covariance + jitter)

    def draw(self, count: int, scale: float = 1.0) -> Tensor:
        """Return (classes, count, width), about `scale` times the means."""
        noise = self.means.new_empty(len(self.means), count, self.means.shape[1]).normal_()
        return scale * self.means[:, None] + noise @ self.factors.mT


def normalized_logits(by_task: list[Tensor]) -> Tensor:
    """Divide by the mean over tasks of the logits' norm, and by the temperature."""
    norms = torch.stack([logits.norm(dim=1, keepdim=True) + 1e-7 for logits in by_task])
    return torch.cat(by_task, dim=1) / norms.mean(dim=0) / TEMPERATURE


def align(heads: nn.ModuleList, gaussians: list[ClassGaussians]) -> nn.ModuleList:
    """Return aligned copies of `heads`.

    They train in eval mode, so a memory head's keys stay where its own task's real features put
    them, unless they are parameters (MH_g), which learn here as the memories do.
    """
    aligned = copy.deepcopy(heads).eval()
    sgd = torch.optim.SGD(aligned.parameters(), LEARNING_RATE, MOMENTUM, weight_decay=WEIGHT_DECAY)
    optimizer = protect_idle_units(sgd, aligned)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    # As in SLCA's code, the means of task t of T are shortened to 0.9 + 0.1·t/T of their length.
    scales = [1 - FADING * age / len(gaussians) for age in reversed(range(len(gaussians)))]
    for _ in range(EPOCHS):
        drawn = [it.draw(DRAWS_PER_CLASS, s) for it, s in zip(gaussians, scales, strict=True)]
        features = torch.cat(drawn).flatten(0, 1)
        order = torch.randperm(len(features), device=features.device)
        for batch in torch.split(order, BATCH_SIZE):
            logits = normalized_logits([head(features[batch]) for head in aligned])
            torch.autograd.backward(functional.cross_entropy(logits, batch // DRAWS_PER_CLASS))
            optimizer.step()
            optimizer.zero_grad()
        schedule.step()
    return aligned
