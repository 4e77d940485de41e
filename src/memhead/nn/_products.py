"""Eq. 2 for a linear layer, as Σ αⱼ(Mⱼφ). The blended weights of Eq. 3 are never built.

Shapes: `rows` is (b, u), `weight` is (m, n, u) and `bias` is (m, n).
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from memhead.nn import _runtime
from memhead.nn._groups import Groups
from memhead.nn._keys import Attention

# Sharp attention times a confident softmax gives denormal gradients, which are many times slower.
_LEAST_GRADIENT = 1e-25


def blend_outputs(
    rows: Tensor, weight: Tensor, bias: Tensor | None, attention: Attention
) -> Tensor:
    """Return (b, n). `rows` gets a gradient through all δ units, a memory only where it learns."""
    dtype = _runtime.autocast_dtype(weight)
    if dtype is not None:
        rows, weight, bias = (
            rows.to(dtype),
            weight.to(dtype),
            None if bias is None else bias.to(dtype),
        )
    # Groups have sizes that depend on the data, so a traced graph can hold them only as a closed
    # operator of ours. That has no gradient, and an exported program must run without it.
    traced = torch.compiler.is_compiling()
    needs_plain_graph = torch.compiler.is_exporting() or (traced and torch.is_grad_enabled())
    with _runtime.without_autocast(rows):
        if attention.units.shape[1] > 1 or needs_plain_graph:
            return _through_all_units(rows, weight, bias, attention)
        units, shares, learns = (field.squeeze(1) for field in attention)
        shares = shares.to(rows.dtype)
        blended: Tensor
        if traced:
            blended = _grouped_operator(rows, weight, bias, units, shares)
        else:
            blended = _Grouped.apply(rows, weight, bias, shares, units, learns)  # type: ignore[no-untyped-call]
        return blended


def _through_all_units(
    rows: Tensor, weight: Tensor, bias: Tensor | None, attention: Attention
) -> Tensor:
    """Fixed shapes, at m/δ times the products. Keys for each neuron cost as much to match."""
    learning, resting = (shares.to(rows.dtype).mT for shares in attention.spread(len(weight)))
    outputs = _all_outputs(rows, weight, bias)
    if torch.compiler.is_exporting() or not torch.is_grad_enabled():
        return ((learning + resting) * outputs).sum(dim=1)
    return (learning * outputs + resting * _all_outputs(rows, weight, bias, fixed=True)).sum(dim=1)


def _all_outputs(rows: Tensor, weight: Tensor, bias: Tensor | None, fixed: bool = False) -> Tensor:
    """Return Mⱼφ + bⱼ as (b, m, n). If `fixed`, the memories get no gradient from it."""
    if fixed:
        weight, bias = weight.detach(), None if bias is None else bias.detach()
    outputs = torch.unflatten(rows @ weight.flatten(0, 1).T, 1, weight.shape[:2])
    return outputs if bias is None else outputs + bias


def _attended(units: NDArray[np.int64], weight: Tensor) -> Groups:
    return Groups.of(np.arange(len(units)).repeat(units.shape[1]), units.ravel(), weight)


def _blend(table: Tensor, places: Tensor, shares: Tensor) -> Tensor:
    """Return Σⱼ shares[i, j]·table[places[i, j]] for each row i."""
    return functional.embedding_bag(
        places.reshape(shares.shape), table, mode="sum", per_sample_weights=shares
    )


def _grouped_outputs(
    rows: Tensor, weight: Tensor, bias: Tensor | None, units: Tensor, shares: Tensor, groups: Groups
) -> tuple[Tensor, Tensor]:
    """Return the blend, and Mⱼφ for each slot."""
    by_slot = groups.products(rows, weight.mT)
    blended = _blend(by_slot, groups.slots, shares)
    return blended if bias is None else blended.add_(_blend(bias, units, shares)), by_slot


@torch.library.custom_op("memhead::blend_outputs", mutates_args=())
def _grouped_operator(
    rows: Tensor, weight: Tensor, bias: Tensor | None, units: Tensor, shares: Tensor
) -> Tensor:
    groups = _attended(units.numpy(force=True), weight)
    return _grouped_outputs(rows, weight, bias, units, shares, groups)[0]


_grouped_operator.register_fake(
    lambda rows, weight, bias, units, shares: rows.new_empty(rows.shape[0], weight.shape[1])
)


class _Grouped(torch.autograd.Function):
    """The blend, with a gradient for a memory only from the pairs that `learns` marks."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        shares: Tensor,
        units: Tensor,
        learns: Tensor,
    ) -> Tensor:
        # They reach the host now, so that the backward pass never waits for a GPU.
        ctx.on_host = units.numpy(force=True), learns.numpy(force=True)
        ctx.groups = _attended(ctx.on_host[0], weight)
        blended, by_slot = _grouped_outputs(rows, weight, bias, units, shares, ctx.groups)
        outputs = None
        if ctx.needs_input_grad[3]:
            outputs = by_slot[ctx.groups.slots.view(units.shape)]
            outputs = outputs if bias is None else outputs.add_(bias[units])
        # The alias keeps this storage, should a scramble give the parameter another.
        ctx.save_for_backward(rows, weight, bias, shares, units, learns, weight.detach(), outputs)
        return blended

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, live_weight, bias, shares, units, learns, weight, outputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            inputs = (rows, live_weight, bias, shares)
            return *_gradients_with_a_graph(gradient, inputs, units, learns), None, None
        gradient = functional.hardshrink(gradient, _LEAST_GRADIENT)
        of_rows = of_weight = of_bias = of_shares = None
        with _runtime.without_autocast(rows):
            if ctx.needs_input_grad[0]:
                of_rows = _blend(ctx.groups.products(gradient, weight), ctx.groups.slots, shares)
            if ctx.needs_input_grad[1] or ctx.needs_input_grad[2]:
                groups, learned = _learning(gradient, shares, weight, *ctx.on_host)
                of_weight = groups.outer_sums(learned, rows) if ctx.needs_input_grad[1] else None
                of_bias = groups.sums(learned) if ctx.needs_input_grad[2] else None
            if ctx.needs_input_grad[3]:
                of_shares = (outputs * gradient[:, None]).sum(dim=2)
        return of_rows, of_weight, of_bias, of_shares, None, None


def _learning(
    gradient: Tensor,
    shares: Tensor,
    weight: Tensor,
    units: NDArray[np.int64],
    learns: NDArray[np.bool_],
) -> tuple[Groups, list[Tensor]]:
    """Return the groups of the pairs that learn, and each one's share of its row's gradient."""
    pairs = np.flatnonzero(learns)
    groups = Groups.of(pairs // units.shape[1], units.take(pairs), weight)
    by_pair = (shares[..., None] * gradient[:, None]).flatten(0, 1)
    learned = by_pair.index_select(0, torch.from_numpy(pairs).to(weight.device))
    return groups, groups.padded(functional.hardshrink(learned, _LEAST_GRADIENT))


def _gradients_with_a_graph(
    gradient: Tensor,
    inputs: tuple[Tensor, Tensor, Tensor | None, Tensor],
    units: Tensor,
    learns: Tensor,
) -> list[Tensor | None]:
    """For `create_graph=True`: the same gradients, from operations that autograd can follow."""
    rows, weight, bias, shares = inputs
    # Views keep out the paths by which the weights made `rows`, if the layer is used twice.
    inputs = (rows[:], weight[:], None if bias is None else bias[:], shares[:])
    attention = Attention(units[:, None], inputs[3][:, None], learns[:, None])
    outputs = _through_all_units(*inputs[:3], attention)
    wanted = {i: t for i, t in enumerate(inputs) if t is not None and t.requires_grad}
    found = torch.autograd.grad(outputs, list(wanted.values()), gradient, create_graph=True)
    return [dict(zip(wanted, found, strict=True)).get(i) for i in range(len(inputs))]
