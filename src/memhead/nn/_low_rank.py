"""A change of low rank to a network's upper layers (LoRA: Hu et al., 2022).

It needs no gradient of the weights themselves, which saves a third of the work, and it is small
enough for a model's file.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.encoders.tuning import Change, Spot, digest_of, spot_of

_RANK, _MOST_BLOCKS = 16, 6


class LowRank(nn.Module):
    """While it exists, each of those layers answers as if its weight W were W + up·down."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self._layers = [it for block in _upper_blocks(network) for it in _layers_of(block)]
        self.ups, self.downs = nn.ParameterList(), nn.ParameterList()
        generator = torch.Generator().manual_seed(0)
        for layer in self._layers:
            n_outputs, n_inputs = layer.weight.flatten(1).shape
            draws = torch.randn(_RANK, n_inputs, generator=generator, dtype=torch.float32)
            self.ups.append(draws.new_zeros(n_outputs, _RANK))
            self.downs.append(draws / n_inputs**0.5)
            layer.register_forward_hook(self._changed)

    def spots(self, files: dict[str, bytes]) -> list[Spot | None]:
        """Find where the files have each layer's weight."""
        return [spot_of(layer.weight.numpy(force=True), files) for layer in self._layers]

    def changes(self, spots: list[Spot | None]) -> list[Change]:
        """Return those of the layers that have moved."""
        found = []
        for layer, spot, *factors in zip(self._layers, spots, self.ups, self.downs, strict=True):
            up, down = (it.numpy(force=True).astype(np.float16) for it in factors)
            if up.any():
                found.append(Change(digest_of(layer.weight.numpy(force=True)), spot, up, down))
        return found

    def _changed(self, layer: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> Tensor:
        at = self._layers.index(layer)  # type: ignore[arg-type]
        up, down = self.ups[at], self.downs[at]
        if not isinstance(layer, nn.Conv2d):
            return output + functional.linear(functional.linear(inputs[0], down), up)
        filters = down.view(_RANK, *layer.weight.shape[1:])
        low = functional.conv2d(
            inputs[0], filters, None, layer.stride, layer.padding, layer.dilation
        )
        return output + functional.conv2d(low, up[:, :, None, None])


def _upper_blocks(network: nn.Module) -> list[nn.Module]:
    """No gradient has to pass through the blocks below them."""
    lists = [list(it) for it in network.modules() if isinstance(it, nn.ModuleList)]
    blocks = max(lists, key=_size, default=[network])
    return blocks[-_MOST_BLOCKS:]


def _size(blocks: list[nn.Module]) -> int:
    return sum(weight.numel() for block in blocks for weight in block.parameters())


def _layers_of(block: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    return [
        it
        for it in block.modules()
        if type(it) is nn.Linear
        or (type(it) is nn.Conv2d and it.groups == 1 and it.padding_mode == "zeros")
    ]
