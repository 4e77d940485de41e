"""DualPrompt (Wang et al., ECCV 2022)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.bench.backbone.prompting import Prompted
from memhead.bench.streams.stream import Array

_GENERAL_LAYERS, _GENERAL_LENGTH = 2, 5
_EXPERT_LAYERS, _EXPERT_LENGTH = 3, 5  # The authors' configuration for CIFAR-100.
# Releases of transformers differ in what they call an attention's key and value projections.
_PROJECTION_NAMES = (("k_proj", "v_proj"), ("key", "value"))


@dataclass
class DualPrompt(Prompted):
    """Prefixes for attention: general ones in the first layers, and a task's own in the next.

    Training uses the task's own prefixes, and pulls its key to the images. A test image takes
    those of the nearest key.
    """

    n_tasks: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.add_prompts(
            prompt_keys=(self.n_tasks,),
            general=(_GENERAL_LAYERS, 2, _GENERAL_LENGTH),
            experts=(self.n_tasks, _EXPERT_LAYERS, 2, _EXPERT_LENGTH),
        )
        self.task = -1

    def learn_task(self, X: Array, y: Array) -> None:
        self.task += 1
        with torch.no_grad():  # A task's prefixes start from those of the task before.
            self.prompts["experts"][self.task] = self.prompts["experts"][max(self.task - 1, 0)]
        super().learn_task(X, y)

    def logits(self, images: Tensor) -> Tensor:
        return self._prompted(images, self.matches(images)[:, : self.task + 1].argmax(dim=1))

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        logits = self._prompted(images, torch.full_like(labels, self.task))
        return self.task_loss(logits, labels) + (1 - self.matches(images)[:, self.task]).mean()

    def _prompted(self, images: Tensor, tasks: Tensor) -> Tensor:
        general = self.prompts["general"].expand(len(images), -1, -1, -1, -1)
        by_layer = [*general.unbind(1), *self.prompts["experts"][tasks].unbind(1)]
        with contextlib.ExitStack() as stack:
            for attention, prefixes in zip(attentions(self.transformer), by_layer, strict=False):
                stack.enter_context(prefixed(*attention, prefixes))
            return super().logits(images)


def attentions(transformer: nn.Module) -> list[tuple[nn.Module, nn.Module, nn.Module]]:
    """Each layer's attention, with its key and value projections."""
    return [
        (module, getattr(module, key), getattr(module, value))
        for module in transformer.modules()
        for key, value in _PROJECTION_NAMES
        if hasattr(module, key) and hasattr(module, value)
    ]


@contextlib.contextmanager
def prefixed(
    attention: nn.Module, keys: nn.Module, values: nn.Module, prefixes: Tensor
) -> Iterator[None]:
    """Let an attention also attend to `prefixes`, of shape (images, 2, length, width).

    The module wants as many keys as tokens. So blank tokens are put first, their keys and values
    are overwritten, and their outputs are dropped.
    """
    length = prefixes.shape[2]

    def pad(module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return functional.pad(args[0], (0, 0, length, 0)), *args[1:]

    def overwrite(module: nn.Module, args: Any, projected: Tensor) -> Tensor:
        own = prefixes[:, int(module is values)].to(projected.dtype)
        return torch.cat([own, projected[:, length:]], dim=1)

    def drop(module: nn.Module, args: Any, outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return outputs[0][:, length:], *outputs[1:]

    with (
        attention.register_forward_pre_hook(pad),
        keys.register_forward_hook(overwrite),
        values.register_forward_hook(overwrite),
        attention.register_forward_hook(drop),
    ):
        yield
