"""However the pairs of a row and a unit are laid out, the layer gives the papers' results."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from memhead.nn import MemoryLinear, _groups
from tests.nn import plain


@pytest.mark.parametrize("capacity", [0, 1, 4, 13])
@pytest.mark.parametrize(
    "options", [{}, {"winner_only": False}, {"keys_by_gradient": True}], ids=str
)
def test_blocks_of_any_capacity_give_the_same_output_and_gradients(capacity, options, monkeypatch):
    monkeypatch.setattr(_groups, "_cheapest_capacity", lambda *_: capacity)
    layer = MemoryLinear(6, 4, n_units=9, top_k=3, **options).double().eval()
    rows = torch.randn(12, 6).double() + 1
    expected = plain.with_gradients(layer, rows, lambda x: plain.output(layer, x))
    assert_close(plain.with_gradients(layer, rows), expected)


@pytest.mark.parametrize(
    ("loads", "capacity"), [([20, 21, 22] * 8, 22), ([500, 3] + [0] * 22, 0), ([900] + [9] * 23, 9)]
)
def test_blocks_hold_the_even_part_of_the_load(loads, capacity):
    weight = torch.empty(24, 100, 768)
    assert _groups._cheapest_capacity(np.array(loads), weight) == capacity


def test_a_row_of_nan_in_the_spare_slots_spoils_no_other_output():
    layer, rows = MemoryLinear(6, 4).eval(), torch.randn(40, 6)
    expected, rows[0] = layer(rows)[1:], torch.nan
    assert_close(layer(rows)[1:], expected)
