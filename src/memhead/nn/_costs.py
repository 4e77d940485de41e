"""What memory layers add to a network's products and stored numbers (Eq. 8 to 11)."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.backends import mha
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from memhead.errors import MemheadError
from memhead.nn._layer import MemoryLayer
from memhead.nn._runtime import evaluating
from memhead.nn._state import memories


@dataclass(frozen=True)
class Costs:
    """A network beside its twin, which has a classic layer in place of each memory layer."""

    compute_ratio: float
    """R_C: its products over the twin's."""
    memory_ratio: float
    """R_M: its parameters and keys over the twin's parameters."""
    extra_memory: int
    """U_M: how many more numbers it stores."""


def costs(model: nn.Module, *example: Any) -> Costs:
    """Count what a network's memory layers cost, beside a twin that has classic layers.

    It runs `model(*example)` once, in eval mode. As in the papers, a memory layer of m units with u
    inputs, n outputs and keys of width ũ takes mũ products to match, δun to blend and un to apply.
    The projection and the softmax are left out. A convolution applies its filters at every
    position, but matches and blends once. Other layers count equally on both sides.

    Parameters
    ----------
    model : torch.nn.Module
        Any network. It does not change.
    *example
        The arguments of one call of the network, usually one batch.

    Returns
    -------
    Costs
        An object with three attributes:

        - `compute_ratio`: R_C, the network's products over the twin's.
        - `memory_ratio`: R_M, its parameters and keys over the twin's parameters.
        - `extra_memory`: U_M, how many more numbers it stores.

    Raises
    ------
    MemheadError
        If there is no example, or the network has no weights or makes no products.

    Examples
    --------
    >>> import torch
    >>> from memhead.nn import MemoryLinear, costs
    >>> costs(MemoryLinear(100, 10, bias=False, n_units=5, top_k=2), torch.ones(1, 100))
    Costs(compute_ratio=3.5, memory_ratio=5.5, extra_memory=4500)
    """
    if not example:
        raise MemheadError("costs needs an example input, as in costs(model, batch).")
    layers = [module for module in model.modules() if isinstance(module, MemoryLayer)]
    classic_products, extra_products = _count_products(model, layers, example)
    extra_memory = sum(
        layer.keys.numel() + sum(memory[1:].numel() for memory in memories(layer))
        for layer in layers
    )
    stored = sum(parameter.numel() for parameter in model.parameters())
    stored += sum(layer.keys.numel() for layer in layers if not layer.settings.keys_by_gradient)
    if not classic_products or not stored:
        raise MemheadError(
            "The model has no weights or made no products, so it has no ratios. "
            "Give a network with a linear or convolutional layer, and an input with rows."
        )
    return Costs(
        1 + extra_products / classic_products, stored / (stored - extra_memory), extra_memory
    )


def _count_products(
    model: nn.Module, layers: list[MemoryLayer], example: tuple[Any, ...]
) -> tuple[int, int]:
    """Return the twin's products, and how many more the memory layers make."""
    counter = FlopCounterMode(display=False)
    classic = extra = 0

    def counted() -> int:
        return int(counter.get_total_flops()) // 2  # It counts a product and its sum.

    # What the counter sees inside a memory layer is replaced by the papers' formula.
    def enter(layer: MemoryLayer, args: Any) -> None:
        nonlocal classic
        classic += counted()

    def leave(layer: MemoryLayer, args: Any, output: Tensor) -> None:
        nonlocal classic, extra
        one_memory = layer.weight[0]
        classic += output.numel() * one_memory[0].numel() - counted()
        attentions = output.shape[: 1 - one_memory.ndim].numel()
        extra += attentions * (layer.keys.numel() + layer.settings.attended * one_memory.numel())

    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(enter))
            stack.enter_context(layer.register_forward_hook(leave))
        # The counter cannot see into fused attention.
        stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        with evaluating(model), torch.no_grad(), sdpa_kernel(SDPBackend.MATH), counter:
            model(*example)
    return classic + counted(), extra
