"""The layers' output as the papers write it, one sample at a time, and what the tests share."""

import copy

import torch
from torch import nn
from torch.nn import functional

from memhead.nn import MemoryConv2d, MemoryLinear

# Under these, nearly every batch scrambles a unit.
RESTLESS = {"n_units": 5, "top_k": 3, "key_rate": 0.1, "match_threshold": 0.99, "max_age": 0}


def attention(layer, sample):
    """Eq. 4 under cosine similarity, as (outputs, units)."""
    query = layer.projection(sample.detach()[None]).flatten()
    keys = layer.keys.expand(layer.weight.shape[1], -1, -1)
    matches = functional.cosine_similarity(keys, query, dim=-1)
    least = matches.topk(layer.settings.top_k).values[:, -1:]
    return (layer.settings.sharpness * matches).masked_fill(matches < least, -torch.inf).softmax(-1)


def blended(layer, memory, shares):
    """Eq. 3, in which only the winner learns unless the layer is MH_M."""
    result = []
    for output, own in enumerate(shares):
        learns = [
            unit == own.argmax() or not layer.settings.winner_only for unit in range(len(own))
        ]
        units = [
            m if live else m.detach() for m, live in zip(memory[:, output], learns, strict=True)
        ]
        result.append(sum(share * unit for share, unit in zip(own, units, strict=True)))
    return torch.stack(result)


def output(layer, batch, classic=None):
    """Run each sample through `classic` with that sample's blended weights."""
    classic = classic or nn.Linear(1, 1, bias=layer.bias is not None)
    results = []
    for sample in batch:
        shares = attention(layer, sample)
        names = [name for name, _ in classic.named_parameters()]
        weights = {name: blended(layer, getattr(layer, name), shares) for name in names}
        results.append(torch.func.functional_call(classic, weights, sample))
    return torch.stack(results)


def with_gradients(network, inputs, run=None):
    """Return the output, and the gradients of the input and of every parameter."""
    inputs = inputs.clone().requires_grad_()
    result = (run or network)(inputs)
    upstream = torch.linspace(-1, 2, result.numel()).sin().view(result.shape).to(result)
    return result, torch.autograd.grad(result, [inputs, *network.parameters()], upstream)


def stack(**options):
    """A network with both kinds of layer, for inputs from `pictures`."""
    options = RESTLESS | options
    return nn.Sequential(
        MemoryConv2d(2, 3, 3, stride=2, **options),
        nn.Tanh(),
        nn.Flatten(),
        MemoryLinear(27, 4, **options),
    )


def pictures(count=6):
    return torch.randn(count, 2, 8, 8)


def snapshot(module):
    return copy.deepcopy(module.state_dict())


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)
