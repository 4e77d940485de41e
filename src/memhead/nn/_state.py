"""A layer's tensors, and the changes that no gradient makes: drawing, copying and growing them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from memhead.errors import MemheadError
from memhead.nn._keys import Takeover
from memhead.nn._optimizer_state import grow_state
from memhead.nn._projections import normalize
from memhead.nn._settings import LayerSettings


class Units(nn.Module):
    """m units, each a key and a copy of a classic layer's weight and bias.

    `weight` is (m, n, ...) and `bias` is (m, n). `keys` is (m, ũ), and `uses` and `ages` are
    (m,); with `keys_per_neuron`, those three have n as one more leading dimension.
    """

    settings: LayerSettings
    weight: nn.Parameter
    bias: nn.Parameter | None
    keys: Tensor
    uses: Tensor
    ages: Tensor


def memories(layer: Units) -> list[nn.Parameter]:
    """The parameters whose first two dimensions are units and outputs."""
    return [layer.weight] if layer.bias is None else [layer.weight, layer.bias]


@torch.no_grad()
def reset(layer: Units, first_output: int = 0) -> None:
    """Draw all that belongs to the outputs from `first_output` on, and to no earlier one."""
    size, key_bound = math.prod(layer.weight.shape[2:]), 1.0
    if layer.settings.switches.drawn_by_size:  # A memory is all that one key selects.
        outputs = 1 if layer.settings.keys_per_neuron else layer.weight.shape[1]
        size = outputs * (size + (layer.bias is not None))
        key_bound = 1 / math.sqrt(layer.keys.shape[-1])
    bound = 1 / math.sqrt(size)
    for memory in memories(layer):
        memory[:, first_output:].uniform_(-bound, bound)
    if first_output == 0 or layer.settings.keys_per_neuron:
        keys = layer.keys[first_output:].uniform_(-key_bound, key_bound)
        if layer.settings.similarity == "cosine":
            keys.copy_(normalize(keys))
        # Appendix A: μ = 0 and η = τη, so that every key starts weak.
        layer.uses[first_output:] = 0
        layer.ages[first_output:] = layer.settings.max_age


@torch.no_grad()
def copy_classic(layer: Units, classic: nn.Linear | nn.Conv2d) -> None:
    """Give every unit the classic layer's weights. Shares sum to 1, so the outputs are equal."""
    for memory, source in zip(memories(layer), (classic.weight, classic.bias), strict=False):
        assert source is not None
        memory.copy_(source).requires_grad_(source.requires_grad)
    layer.train(classic.training)


def warm_start(layer: Units, takeover: Takeover) -> None:
    """Mⱼ ← M†, in new storage: an earlier call may still need the old for its backward pass."""
    outputs = takeover.sets if layer.settings.keys_per_neuron else slice(None)
    for memory in memories(layer):
        with torch.inference_mode(False):
            changed = memory.detach().clone()
        changed[takeover.weak, outputs] = changed[takeover.donor, outputs]
        memory.data = changed


def grow(layer: Units, count: int, optimizers: Sequence[torch.optim.Optimizer] = ()) -> None:
    if getattr(layer, "groups", 1) != 1:
        raise MemheadError(
            "A grouped convolution cannot take more outputs, since the old ones would move to "
            "other groups. Use groups=1."
        )
    known = layer.weight.shape[1]
    growing: list[tuple[Tensor, int]] = [(memory, 1) for memory in memories(layer)]
    if layer.settings.keys_per_neuron:
        growing += [(layer.keys, 0), (layer.uses, 0), (layer.ages, 0)]
    for tensor, dim in growing:
        gradient, grown = tensor.grad, _padded(tensor, dim, count)
        # A graph that is still alive, as through a `loss` variable, holds the parameter's
        # gradient accumulator and with it the old shape. A change of dtype makes a new one.
        tensor.data = grown.new_empty(0, dtype=torch.complex64)
        tensor.data = grown
        tensor.grad = None if gradient is None else _padded(gradient, dim, count)
    reset(layer, known)
    for optimizer in optimizers:
        for tensor, dim in growing:
            grow_state(optimizer, tensor, dim, count)


def grow_to_fit(layer: Units, saved: object) -> None:
    """Make room for a saved weight that differs from the layer's only in having more outputs."""
    if isinstance(saved, Tensor) and saved.ndim == layer.weight.ndim:
        (units, outputs, *rest), own = saved.shape, layer.weight.shape
        if (units, own[1], *rest) == own and outputs > own[1] and getattr(layer, "groups", 1) == 1:
            grow(layer, outputs - own[1])


def _padded(tensor: Tensor, dim: int, count: int) -> Tensor:
    shape = list(tensor.shape)
    shape[dim] = count
    return torch.cat([tensor.detach(), tensor.new_zeros(shape)], dim)
