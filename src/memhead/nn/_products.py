"""Eq. 2 for a linear layer, as Σ αⱼ(Mⱼφ). The blended weights of Eq. 3 are never built.

Shapes: `rows` is (b, u), `weight` is (m, n, u) and `bias` is (m, n).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from memhead.nn import _runtime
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
        units, shares, learns = (field[:, 0] for field in attention)
        if traced:
            outputs = _grouped_operator(rows, weight, bias, units)
        else:
            outputs = _Grouped.apply(rows, weight, bias, units, learns)  # type: ignore[no-untyped-call]
        blended: Tensor = (shares.to(rows.dtype)[..., None] * outputs).sum(dim=1)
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


class _Groups(NamedTuple):
    """The b·δ pairs of a row and a unit that it attends to, sorted by unit."""

    order: Tensor
    """Where each sorted pair lies in the flat (b, δ) grid."""
    places: Tensor
    """The inverse: (b, δ), where each pair lies once sorted."""
    rows: Tensor
    units: Tensor

    @classmethod
    def of(cls, units: Tensor) -> _Groups:
        ordered, order = units.flatten().sort(stable=True)
        places = torch.empty_like(order)
        places[order] = torch.arange(len(order), device=order.device)
        return cls(order, places.view(units.shape), order // units.shape[1], ordered)


def _split_by_unit(sorted_units: Tensor, *tensors: Tensor) -> list[tuple[Any, ...]]:
    """Return each unit that occurs, followed by its rows of each of `tensors`."""
    present, counts = sorted_units.unique_consecutive(return_counts=True)  # type: ignore[no-untyped-call]
    sizes = counts.tolist()
    return list(zip(present.tolist(), *(t.split_with_sizes(sizes) for t in tensors), strict=True))


def _unit_outputs(rows: Tensor, weight: Tensor, bias: Tensor | None, groups: _Groups) -> Tensor:
    """Return Mⱼφ + bⱼ as (b, δ, n), with one matrix product for all the rows of a unit."""
    if not len(rows):
        return rows.new_empty(*groups.places.shape, weight.shape[1])
    members = rows.index_select(0, groups.rows)
    # With few rows to a unit, M·Xᵀ takes half the time of X·Mᵀ, which repacks M.
    parts = [weight[unit] @ part.T for unit, part in _split_by_unit(groups.units, members)]
    outputs = torch.cat(parts, dim=1).T.contiguous()
    if bias is not None:
        outputs += bias.index_select(0, groups.units)
    return functional.embedding(groups.places, outputs)


@torch.library.custom_op("memhead::unit_outputs", mutates_args=())
def _grouped_operator(rows: Tensor, weight: Tensor, bias: Tensor | None, units: Tensor) -> Tensor:
    return _unit_outputs(rows, weight, bias, _Groups.of(units))


_grouped_operator.register_fake(
    lambda rows, weight, bias, units: rows.new_empty(*units.shape, weight.shape[1])
)


class _Grouped(torch.autograd.Function):
    """`_unit_outputs`, with a gradient for a memory only from the pairs that `learns` marks."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, units: Tensor, learns: Tensor
    ) -> Tensor:
        groups = _Groups.of(units)
        # The alias keeps this storage, should a scramble give the parameter another.
        ctx.save_for_backward(rows, weight, bias, weight.detach(), learns, *groups)
        return _unit_outputs(rows, weight, bias, groups)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, live_weight, bias, weight, learns, *grouping = ctx.saved_tensors
        groups = _Groups(*grouping)
        if torch.is_grad_enabled():
            inputs, units = (rows, live_weight, bias), groups.units[groups.places]
            return *_gradients_with_a_graph(gradient, inputs, units, learns), None, None
        gradient = gradient.flatten(0, 1).index_select(0, groups.order)
        gradient = functional.hardshrink(gradient, _LEAST_GRADIENT)
        (learning,) = torch.where(learns.flatten()[groups.order])
        units, learned = groups.units[learning], gradient.index_select(0, learning)
        of_rows = of_weight = of_bias = None
        with _runtime.without_autocast(rows):
            if ctx.needs_input_grad[0]:
                of_rows = _rows_gradient(gradient, weight, groups)
            if ctx.needs_input_grad[1]:
                members = rows.index_select(0, groups.rows[learning])
                of_weight = _weight_gradient(learned, members, units, len(weight))
            if ctx.needs_input_grad[2]:
                of_bias = weight.new_zeros(weight.shape[:2]).index_add_(0, units, learned)
        return of_rows, of_weight, of_bias, None, None


def _gradients_with_a_graph(
    gradient: Tensor, inputs: tuple[Tensor, Tensor, Tensor | None], units: Tensor, learns: Tensor
) -> list[Tensor | None]:
    """For `create_graph=True`: the same gradients, from operations that autograd can follow."""
    rows, weight, bias = inputs
    # Views keep out the paths by which the weights made `rows`, if the layer is used twice.
    inputs = (rows[:], weight[:], None if bias is None else bias[:])
    live, fixed = (
        _all_outputs(*inputs, fixed).take_along_dim(units[..., None], dim=1)
        for fixed in (False, True)
    )
    outputs = torch.where(learns[..., None], live, fixed)
    wanted = {i: t for i, t in enumerate(inputs) if t is not None and t.requires_grad}
    found = torch.autograd.grad(outputs, list(wanted.values()), gradient, create_graph=True)
    return [dict(zip(wanted, found, strict=True)).get(i) for i in range(len(inputs))]


def _rows_gradient(gradient: Tensor, weight: Tensor, groups: _Groups) -> Tensor:
    of_pairs = gradient.new_empty(len(gradient), weight.shape[2])
    for unit, part, result in _split_by_unit(groups.units, gradient, of_pairs):
        torch.mm(part, weight[unit], out=result)
    return functional.embedding_bag(groups.places, of_pairs, mode="sum")


def _weight_gradient(gradient: Tensor, members: Tensor, units: Tensor, n_units: int) -> Tensor:
    # Writing this tensor is much of the cost, so each unit's part is written once.
    result = gradient.new_empty(n_units, gradient.shape[1], members.shape[1])
    (idle,) = torch.where(units.bincount(minlength=n_units) == 0)
    result.index_fill_(0, idle, 0)
    for unit, part, rows in _split_by_unit(units, gradient, members):
        torch.mm(part.T, rows, out=result[unit])
    return result
