"""Pairs of a row and a unit, laid out so that most of them go through one batched product.

Each of the m units has a block of c slots, and all the blocks make one `bmm`, which threads and
GPUs can share out. A unit with more than c pairs has the rest after the blocks, for a product of
its own. Even loads make c the largest load. With a few busy units among many idle ones, c is 0.

The layout is worked out in NumPy: its sizes must reach the host anyway, and on so few numbers
PyTorch spends far longer on a call than on the work.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_ROWS_TO_READ_A_MEMORY = 10
"""A product takes as long to go through a unit's weights as to multiply so many rows by them."""
_CALL_FOR_A_THREAD, _CALL_FOR_A_GPU = 2**20, 2**29
"""A product of its own costs so many multiplications more, in starting and in idle cores."""


class Groups(NamedTuple):
    n_units: int
    capacity: int
    overflow: dict[int, int]
    """How many pairs each unit has past its block, if any."""
    slots: Tensor
    """The slot of each pair."""
    rows: Tensor
    """The row in each slot. A spare slot repeats row 0."""

    @classmethod
    def of(cls, rows: NDArray[np.int64], units: NDArray[np.int64], weight: Tensor) -> Groups:
        """`rows` and `units` have an entry for each pair."""
        m = weight.shape[0]
        loads = np.bincount(units, minlength=m)
        capacity = _cheapest_capacity(loads, weight)
        # A stable sort of short integers is a radix sort.
        order = units.astype(np.min_scalar_type(m)).argsort(kind="stable")
        ordered = units[order]
        ranks = np.arange(len(units)) - (loads.cumsum() - loads)[ordered]
        places, is_past = ordered * capacity + ranks, ranks >= capacity
        end = m * capacity + np.count_nonzero(is_past)
        places[is_past] = np.arange(m * capacity, end)
        slots, members = np.empty(len(units), np.int64), np.zeros(end, np.int64)
        slots[order] = places
        members[slots] = rows
        (fuller,) = (loads > capacity).nonzero()
        overflow = dict(zip(fuller.tolist(), (loads[fuller] - capacity).tolist(), strict=True))
        indices = (torch.from_numpy(it).to(weight.device) for it in (slots, members))
        return cls(m, capacity, overflow, *indices)

    def products(self, by_row: Tensor, matrices: Tensor) -> Tensor:
        """Multiply each slot's row by its unit's matrix: (b, p) and (m, p, q) to (slots, q)."""
        result = by_row.new_empty(len(self.rows), matrices.shape[2])
        blocks, *rests = self._split(by_row.index_select(0, self.rows))
        block_results, *rest_results = self._split(result)
        torch.bmm(blocks, matrices, out=block_results)
        for unit, rest, rest_result in zip(self.overflow, rests, rest_results, strict=True):
            torch.mm(rest, matrices[unit], out=rest_result)
        return result

    def padded(self, by_pair: Tensor) -> list[Tensor]:
        """Return the blocks and each overflow of (pairs, p), with zeros in the spare slots."""
        blank = by_pair.new_zeros(len(self.rows), by_pair.shape[1])
        return self._split(blank.index_copy_(0, self.slots, by_pair))

    def sums(self, padded: list[Tensor]) -> Tensor:
        """Sum each unit's pairs, to (m, p). Unlike `index_add` on a GPU, it has a fixed order."""
        result = padded[0].sum(dim=1)
        for unit, rest in zip(self.overflow, padded[1:], strict=True):
            result[unit].add_(rest.sum(dim=0))
        return result

    def outer_sums(self, padded: list[Tensor], by_row: Tensor) -> Tensor:
        """Sum the outer products of each unit's pairs with their rows of (b, q), to (m, p, q)."""
        blocks, *rests = self._split(by_row.index_select(0, self.rows))
        result = torch.bmm(padded[0].mT, blocks)
        for unit, left, right in zip(self.overflow, padded[1:], rests, strict=True):
            result[unit].addmm_(left.T, right)
        return result

    def _split(self, by_slot: Tensor) -> list[Tensor]:
        sizes = [self.n_units * self.capacity, *self.overflow.values()]
        blocks, *rests = by_slot.split_with_sizes(sizes) if self.overflow else [by_slot]
        return [blocks.view(self.n_units, self.capacity, by_slot.shape[1]), *rests]


def _cheapest_capacity(loads: NDArray[np.intp], weight: Tensor) -> int:
    """Weigh spare slots against products of their own, with costs counted in rows."""
    call = _CALL_FOR_A_THREAD * torch.get_num_threads() if weight.is_cpu else _CALL_FOR_A_GPU
    own_product = _ROWS_TO_READ_A_MEMORY + call / (weight.shape[1] * weight.shape[2])
    costs: dict[int, float] = {}
    their_pairs = 0
    for fuller_units, capacity in enumerate([*sorted(loads[loads > 0].tolist())[::-1], 0]):
        blocks = len(loads) * (capacity + _ROWS_TO_READ_A_MEMORY) if capacity else 0
        costs.setdefault(capacity, blocks + their_pairs + fuller_units * (own_product - capacity))
        their_pairs += capacity
    return min(costs, key=costs.__getitem__)
