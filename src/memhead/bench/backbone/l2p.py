"""Learning to Prompt (Wang et al., CVPR 2022)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from memhead.bench.backbone.prompting import Prompted

POOL, CHOSEN, LENGTH = 10, 4, 10  # The authors' configuration for CIFAR-100.


class L2P(Prompted):
    """The prompts of the nearest keys join an image's tokens. The head reads their mean output."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.add_prompts(prompt_keys=(POOL,), pool=(POOL, LENGTH))

    def logits(self, images: Tensor) -> Tensor:
        return self._prompted(images, self.matches(images).topk(CHOSEN).indices)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        matches, chosen = self.matches(images).topk(CHOSEN)
        distance = (1 - matches).sum(dim=1).mean()
        return self.task_loss(self._prompted(images, chosen), labels) + distance

    def _prompted(self, images: Tensor, chosen: Tensor) -> Tensor:
        tokens, outputs = self.prompts["pool"][chosen].flatten(1, 2), []

        def append_prompts(module: nn.Module, args: Any, embedded: Tensor) -> Tensor:
            return torch.cat([embedded, tokens], dim=1)

        def keep_their_outputs(module: nn.Module, args: Any, final: Tensor) -> None:
            outputs.append(final[:, -tokens.shape[1] :].mean(dim=1))

        with (
            self.transformer.get_submodule("embeddings").register_forward_hook(append_prompts),
            self.transformer.get_submodule("layernorm").register_forward_hook(keep_their_outputs),
        ):
            self.backbone(images)
        logits: Tensor = self.head(outputs[0].float())
        return logits[:, : self.n_seen]
