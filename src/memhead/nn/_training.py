"""One task's training: a new head at the full rate, over a backbone that learns slowly."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from memhead.errors import MemheadError
from memhead.heads.settings import settle_number
from memhead.nn._optimizers import protect_idle_units
from memhead.nn._runtime import evaluating
from memhead.nn._settings import check_flag

Epoch: TypeAlias = Callable[[], Iterable[tuple[Tensor, Tensor]]]
"""Each call gives one pass of batches, of inputs and their targets."""

_RATE_CUT = 0.1
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class LearnerSettings:
    """`SlowLearner` describes each field."""

    epochs: int = 20
    batch_size: int = 128
    learning_rate: float = 0.01
    backbone_factor: float = 0.01
    backbone_clip: float | None = None
    momentum: float = 0.0
    weight_decay: float = 0.0
    align: bool = True
    seed: int = 0
    workers: int = 0
    cut_rate_after: int | None = None

    def __post_init__(self) -> None:
        for name, least in {"epochs": 1, "batch_size": 1, "seed": 0, "workers": 0}.items():
            settle_number(self, name, int, least)
        for name in ("backbone_factor", "momentum", "weight_decay"):
            settle_number(self, name, float, 0)
        settle_number(self, "learning_rate", float, 0, above=True)
        if self.backbone_clip is not None:
            settle_number(self, "backbone_clip", float, 0, above=True)
        if self.cut_rate_after is not None:
            settle_number(self, "cut_rate_after", int, 1)
        check_flag("align", self.align)


def features_of(backbone: nn.Module, inputs: Tensor, like: Tensor) -> Tensor:
    """Return (inputs, width), on the device and in the dtype of `like`."""
    if not isinstance(inputs, Tensor):
        raise MemheadError(
            f"The learner takes a batch as one tensor, not {type(inputs).__name__}. Use "
            "torch.tensor(), or accuracy() for a data set."
        )
    dtype = like.dtype if inputs.is_floating_point() else inputs.dtype
    features = backbone(inputs.to(like.device, dtype))
    if not isinstance(features, Tensor) or features.ndim < 2:
        raise MemheadError(
            "A backbone must return one tensor, with a row of features for each input. Wrap it "
            "in a module that does, or give a pretrained model by its name."
        )
    return features.flatten(1).to(like.dtype)


def slow_sgd(backbone: nn.Module, head: nn.Module, settings: LearnerSettings) -> torch.optim.SGD:
    rates: list[dict[str, Any]] = [
        {"params": head.parameters()},
        {"params": backbone.parameters(), "lr": settings.learning_rate * settings.backbone_factor},
    ]
    return torch.optim.SGD(
        rates, settings.learning_rate, settings.momentum, weight_decay=settings.weight_decay
    )


def clip_backbone(backbone: nn.Module, settings: LearnerSettings) -> None:
    if settings.backbone_clip is not None and settings.backbone_factor:
        nn.utils.clip_grad_norm_(backbone.parameters(), settings.backbone_clip)


def descend(
    optimizer: torch.optim.Optimizer,
    epoch: Epoch,
    loss_of: Callable[[Tensor, Tensor], Tensor],
    adjust_gradients: Callable[[], None],
    settings: LearnerSettings,
) -> None:
    """The training loop of the slow learner, and of all its competitors in the benchmarks."""
    optimizer.zero_grad()
    for number in range(1, settings.epochs + 1):
        losses = []
        for inputs, targets in epoch():
            loss = loss_of(inputs, targets)
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise MemheadError(
                    "The loss is no longer finite. Check the inputs for NaN, or lower "
                    "learning_rate."
                )
            torch.autograd.backward(loss)
            adjust_gradients()
            optimizer.step()
            optimizer.zero_grad()
        if losses:  # A run that has resumed, or is out of time, passes over some epochs.
            mean = sum(losses) / len(losses)
            _log.info("Epoch %d of %d: loss %.4f", number, settings.epochs, mean)
        if number == settings.cut_rate_after:
            for group in optimizer.param_groups:
                group["lr"] *= _RATE_CUT


def train_task(
    backbone: nn.Module,
    head: nn.Module,
    epoch: Epoch,
    settings: LearnerSettings,
    optimizer: torch.optim.Optimizer | None = None,
) -> None:
    """The targets of `epoch` are the numbers of outputs in `head`, or each output's share.

    The optimiser is the paper's SGD unless one is given.
    """
    network = nn.ModuleList([backbone, head])
    like, is_frozen = next(head.parameters()), settings.backbone_factor == 0
    optimizer = protect_idle_units(optimizer or slow_sgd(backbone, head, settings), network)

    def loss_of(inputs: Tensor, targets: Tensor) -> Tensor:
        with torch.set_grad_enabled(not is_frozen):
            features = features_of(backbone, inputs, like)
        return functional.cross_entropy(head(features), targets.to(like.device))

    with evaluating(network):
        head.train()
        backbone.train(not is_frozen)
        # Running statistics ignore the learning rate: they would follow each task at full speed.
        for module in backbone.modules():
            if isinstance(module, _BatchNorm):
                module.eval()
        descend(optimizer, epoch, loss_of, lambda: clip_backbone(backbone, settings), settings)
