"""MemoryConv2d, against `nn.Conv2d` run on each image with that image's filters."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from memhead.errors import MemheadError
from memhead.nn import MemoryConv2d, MemoryLinear, Resize
from tests.nn import plain
from tests.nn.plain import RESTLESS, assert_same, with_gradients

GEOMETRIES = [
    {"kernel_size": 3},
    {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 2), "bias": False},
    {"kernel_size": 3, "dilation": 2, "groups": 2, "padding": "same"},
    {"kernel_size": (2, 3), "padding": "same", "padding_mode": "reflect"},
    {"kernel_size": 3, "padding": (2, 1), "padding_mode": "circular"},
]
OPTIONS = [{}, {"keys_per_neuron": True}, {"keys_by_gradient": True, "winner_only": False}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_output_and_gradients_are_those_of_each_image_s_filters(geometry, options):
    layer = MemoryConv2d(4, 6, n_units=5, top_k=3, **geometry, **options).double().eval()
    classic, images = nn.Conv2d(4, 6, **geometry), torch.randn(3, 4, 9, 7).double()
    expected = with_gradients(layer, images, lambda x: plain.output(layer, x, classic))
    assert_close(with_gradients(layer, images), expected)


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_from_conv2d_keeps_the_output(geometry):
    classic, images = nn.Conv2d(4, 6, **geometry), torch.randn(3, 4, 9, 7)
    layer = MemoryConv2d.from_conv2d(classic, **RESTLESS)
    for batch in (images, images[0], images[:0], images.to(memory_format=torch.channels_last)):
        assert_close(layer(batch), classic(batch))


def test_a_filter_as_large_as_the_image_learns_as_a_linear_layer():
    conv = MemoryConv2d(2, 4, (3, 5), projection="identity", input_size=(3, 5), **RESTLESS)
    linear = MemoryLinear(30, 4, **RESTLESS)
    linear.load_state_dict(conv.state_dict() | {"weight": conv.weight.flatten(2)})
    for images in torch.randn(10, 6, 2, 3, 5):
        for layer, inputs in ((conv, images), (linear, images.flatten(1))):
            layer(inputs).square().mean().backward()
            torch.optim.SGD(layer.parameters(), 0.5).step()
            layer.zero_grad()
    assert_close(linear.state_dict(), conv.state_dict() | {"weight": conv.weight.flatten(2)})


def test_gradient_check_through_stacked_layers():
    options = {"n_units": 3, "winner_only": False, "projection": "sign"}
    network = nn.Sequential(
        MemoryConv2d(1, 2, 2, input_size=4, **options),
        MemoryConv2d(2, 2, 2, input_size=3, **options),
        nn.Flatten(),
        MemoryLinear(8, 2, **options),
    )
    names = dict(network.double().eval().named_parameters())

    def run(images, *parameters):
        given = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(network, given, images)

    images = torch.randn(3, 1, 4, 4).double().requires_grad_()
    assert torch.autograd.gradcheck(run, (images, *names.values()))


def test_a_second_call_does_not_disturb_the_first_one_s_gradient():
    layer, images = MemoryConv2d(2, 3, 3, **RESTLESS), plain.pictures()
    twin = copy.deepcopy(layer)
    later = [plain.pictures() for _ in range(5)]
    found = with_gradients(layer, images, lambda x: [layer(batch) for batch in (x, *later)][0])  # noqa: RUF015
    assert_same(found, with_gradients(twin, images))
    assert not torch.equal(layer.weight, twin.weight), "no unit was scrambled"


def test_resized_keys_take_images_of_any_size_and_count_images():
    layer = MemoryConv2d(2, 3, 3, projection=Resize(2, 3), scramble=False)
    layer(torch.randn(4, 2, 8, 8))
    layer(torch.randn(3, 2, 5, 21))
    assert layer.keys.shape == (10, 2 * 2 * 3)
    assert layer.uses.sum() == 7


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MemoryConv2d(2, 3, 3, projection="sign"), "Pass input_size"),
        (lambda: MemoryConv2d(2, 3, 3, input_size=(1, 2, 3)), r"must be \(height, width\)"),
        (
            lambda: MemoryConv2d(2, 3, 3, projection="sign", input_size=4)(plain.pictures()),
            "one size",
        ),
        (lambda: MemoryConv2d(3, 3, 3)(plain.pictures()), "Put the channels second"),
        (lambda: MemoryConv2d(2, 4, 3, groups=2).add_outputs(2), "Use groups=1"),
        (lambda: MemoryConv2d.from_conv2d(nn.Conv1d(1, 1, 1)), "not Conv1d"),
    ],
)
def test_bad_input_is_explained(attempt, message):
    with pytest.raises(MemheadError, match=message):
        attempt()


@pytest.mark.parametrize(
    "geometry",
    [
        {"kernel_size": 5},
        {"kernel_size": 3, "dilation": 2},
        {"kernel_size": 3, "padding": 3, "padding_mode": "reflect"},
    ],
    ids=str,
)
def test_maps_that_are_too_small_are_refused_before_they_reach_the_keys(geometry):
    layer = MemoryConv2d(2, 3, **geometry)
    before = plain.snapshot(layer)
    with pytest.raises(MemheadError, match=r"maps of size \(3, 3\)"):
        layer(torch.randn(4, 2, 3, 3))
    assert_same(layer.state_dict(), before)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_an_empty_batch_gives_every_parameter_a_gradient_of_zeros(options):
    layer = MemoryConv2d(2, 3, 3, **options)
    layer(plain.pictures(0)).sum().backward()
    for parameter in layer.parameters():
        assert_same(parameter.grad, torch.zeros_like(parameter))
