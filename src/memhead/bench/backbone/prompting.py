"""What L2P and DualPrompt share: a frozen transformer, and prompts chosen by a query."""

from __future__ import annotations

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.bench.backbone.fine_tuner import FineTuner, tensor_bytes


class Prompted(FineTuner):
    """Trains only `prompts` and the head, with Adam at a constant rate.

    Every image chooses by its own query. A vote of the batch, which both methods' code offers,
    would tell a test image its task wherever test images come task by task.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.backbone.requires_grad_(False)
        for weights in self.head.parameters():  # As in the source. A random head learns far slower.
            nn.init.zeros_(weights)
        self.settings = dataclasses.replace(self.settings, cut_rate_after=None)
        self.transformer = next(it for it in self.backbone.modules() if hasattr(it, "embeddings"))
        self.prompts = nn.ParameterDict()

    def add_prompts(self, **shapes: tuple[int, ...]) -> None:
        """Each shape lacks its last size, which is the transformer's width."""
        for name, shape in shapes.items():
            drawn = torch.empty(*shape, self.width, device=self.device).uniform_(0, 0.01)
            self.prompts[name] = nn.Parameter(drawn)

    def matches(self, images: Tensor) -> Tensor:
        """The cosine of each image's plain feature with each of the keys."""
        with torch.no_grad():
            queries = functional.normalize(self.backbone(images))
        return queries @ functional.normalize(self.prompts["prompt_keys"]).T

    def optimizer(self) -> torch.optim.Optimizer:
        trained = [*self.prompts.parameters(), *self.head.parameters()]
        return torch.optim.Adam(trained, self.settings.learning_rate)

    def adjust_gradients(self) -> None:
        nn.utils.clip_grad_norm_([*self.prompts.parameters(), *self.head.parameters()], 1.0)

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + tensor_bytes(self.prompts.parameters())
