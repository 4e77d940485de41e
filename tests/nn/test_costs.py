"""R_C, R_M and U_M, against the papers' formulas and against counts."""

import copy
import dataclasses

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from memhead.errors import MemheadError
from memhead.nn import MemoryConv2d, MemoryLinear, Resize, costs
from tests.nn.plain import assert_same, snapshot


class AsPrinted(nn.Module):
    """Does the papers' work for a memory layer, all in matrix products, so that it is counted."""

    def __init__(self, layer, classic):
        super().__init__()
        self.layer, self.classic = layer, classic

    def forward(self, batch):
        layer, results = self.layer, []
        for sample in batch:
            matches = layer.keys.flatten(0, -2) @ layer.projection(sample[None]).reshape(-1, 1)
            shares, units = matches[: len(layer.weight), 0].topk(layer.settings.top_k)
            weight = (shares[None] @ layer.weight[units].flatten(1)).view(layer.weight.shape[1:])
            results.append(
                torch.func.functional_call(self.classic, {"weight": weight}, sample[None])
            )
        return torch.cat(results)


def products(network, batch):
    with FlopCounterMode(display=False) as counter:
        network(batch)
    return counter.get_total_flops()


def numbers(network):
    return sum(t.numel() for t in network.state_dict().values() if t.is_floating_point())


def test_one_layer_has_the_ratios_of_eq_8_10_and_11():
    m, delta, u, n, key = 25, 5, 768, 100, 64
    layer = MemoryLinear(u, n, bias=False, n_units=m, top_k=delta, projection=Resize(key))
    assert dataclasses.astuple(costs(layer, torch.randn(2, 3, u))) == pytest.approx(
        (m * key / (n * u) + delta + 1, (m * key + m * u * n) / (u * n), m * key + (m - 1) * u * n)
    )


@pytest.mark.parametrize("options", [{}, {"keys_per_neuron": True}, {"keys_by_gradient": True}])
def test_a_mixed_network_has_the_counted_ratios(options):
    classic = nn.Sequential(
        nn.Conv2d(2, 4, 3, stride=2, groups=2),
        nn.Conv2d(4, 3, 1),
        nn.Flatten(),
        nn.Linear(48, 7),
        nn.Linear(7, 5),
    )
    network, printed = copy.deepcopy(classic), copy.deepcopy(classic)
    network[0] = MemoryConv2d.from_conv2d(classic[0], n_units=4, top_k=3, **options)
    network[3] = MemoryLinear.from_linear(classic[3], n_units=6, top_k=2, **options)
    for place in (0, 3):
        printed[place] = AsPrinted(network[place], classic[place])
    batch, before = torch.randn(3, 2, 9, 9), snapshot(network)
    found = costs(network, batch)
    assert found.compute_ratio == pytest.approx(products(printed, batch) / products(classic, batch))
    assert found.memory_ratio == pytest.approx(numbers(network) / numbers(classic))
    assert found.extra_memory == numbers(network) - numbers(classic)
    assert network[0].training
    assert_same(network.state_dict(), before)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_transformer_s_attention_is_counted(frozen):
    tokens, width, hidden, outputs = 5, 8, 16, 3
    encoder = nn.TransformerEncoderLayer(width, 2, hidden, batch_first=True)
    network = nn.Sequential(encoder, MemoryLinear(width, outputs, n_units=4, top_k=2))
    network.requires_grad_(not frozen)
    classic = width * (4 * width + 2 * tokens + 2 * hidden + outputs)
    expected = 1 + (4 * width + 2 * width * outputs) / classic
    assert costs(network, torch.randn(1, tokens, width)).compute_ratio == pytest.approx(expected)


def test_a_classic_network_costs_nothing_more():
    assert dataclasses.astuple(costs(nn.Linear(3, 2), torch.ones(3))) == (1, 1, 0)


def test_bad_input_is_explained():
    with pytest.raises(MemheadError, match="needs an example input"):
        costs(nn.Linear(3, 2))
    with pytest.raises(MemheadError, match="no weights"):
        costs(nn.ReLU(), torch.ones(3))
