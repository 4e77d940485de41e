"""MemoryLinear's mathematics and options."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.nn.utils.parametrizations import weight_norm
from torch.testing import assert_close

from memhead.errors import MemheadError
from memhead.nn import MemoryLinear, Resize
from tests.nn import plain
from tests.nn.plain import RESTLESS, assert_same, snapshot, with_gradients

ABLATIONS = [
    {},
    {"keys_by_gradient": True},
    {"winner_only": False},
    {"keys_by_gradient": True, "winner_only": False},
    {"bias": False},
]


@pytest.mark.parametrize("keys_per_neuron", [False, True])
@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_output_and_gradients_are_those_of_blended_weights(options, keys_per_neuron):
    layer = MemoryLinear(6, 4, n_units=7, top_k=3, keys_per_neuron=keys_per_neuron, **options)
    layer, rows = layer.double().eval(), torch.randn(9, 6).double()
    expected = with_gradients(layer, rows, lambda x: plain.output(layer, x))
    assert_close(with_gradients(layer, rows), expected)
    with torch.no_grad():
        assert_close(layer(rows), expected[0])


@pytest.mark.parametrize("similarity", ["cosine", "dot", "rbf"])
def test_gradient_check_of_memories_and_keys(similarity):
    """With both ablations, the gradient is the true one for every parameter."""
    options = {"keys_by_gradient": True, "winner_only": False, "similarity": similarity}
    layer = MemoryLinear(3, 2, n_units=4, top_k=3, **options).double().eval()
    rows, names = torch.randn(5, 3).double(), dict(layer.named_parameters())

    def run(*parameters):
        return torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), rows)

    assert torch.autograd.gradcheck(run, tuple(names.values()))


def test_gradient_check_of_the_input_holds_only_while_the_attention_stands_still():
    rows = torch.randn(5, 3).double().requires_grad_()
    still = MemoryLinear(3, 2, n_units=4, top_k=3, projection="sign").double().eval()
    assert torch.autograd.gradcheck(still, rows)
    moving = MemoryLinear(3, 2, n_units=4, top_k=3).double().eval()
    assert not torch.autograd.gradcheck(moving, rows, raise_exception=False)


@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_second_derivatives_are_those_of_blended_weights(options):
    layer = MemoryLinear(4, 4, n_units=7, top_k=3, **options).double().eval()
    rows = torch.randn(9, 4).double()

    def gradient_penalty(run, inputs):
        wrt = [inputs, *layer.parameters()]
        gradients = torch.autograd.grad(run(run(inputs).tanh()).sum(), wrt, create_graph=True)
        return sum(gradient.square().sum() for gradient in gradients)

    found = with_gradients(layer, rows, partial(gradient_penalty, layer))
    expected = with_gradients(layer, rows, partial(gradient_penalty, partial(plain.output, layer)))
    assert_close(found, expected)


@pytest.mark.parametrize(("winner_only", "learners"), [(True, 1), (False, 3)])
def test_how_many_units_learn_from_one_row(winner_only, learners):
    layer = MemoryLinear(6, 4, n_units=7, top_k=3, winner_only=winner_only)
    layer(torch.randn(6)).sum().backward()
    assert layer.weight.grad.flatten(1).any(dim=1).sum() == learners
    assert layer.weight.grad[layer.uses.argmax()].all()


@pytest.mark.parametrize("leading", [(), (0,), (5,), (2, 3), (2, 1, 3)])
@pytest.mark.parametrize("keys_per_neuron", [False, True])
def test_leading_dimensions_are_one_batch(leading, keys_per_neuron):
    layer = MemoryLinear(6, 4, keys_per_neuron=keys_per_neuron, **RESTLESS)
    twin, inputs = copy.deepcopy(layer), torch.randn(*leading, 6, requires_grad=True)
    result = layer(inputs)
    result.sum().backward()
    assert_same(result, twin(inputs.reshape(-1, 6)).view(*leading, 4))
    assert_same(layer.state_dict(), twin.state_dict())


def test_only_training_mode_changes_state():
    layer, rows = MemoryLinear(6, 4, **RESTLESS).eval(), torch.randn(9, 6)
    before = snapshot(layer)
    layer(rows).sum().backward()
    assert_same(layer.state_dict(), before)
    layer.train()(rows)
    assert not any(torch.equal(before[name], now) for name, now in layer.state_dict().items())


@pytest.mark.parametrize("options", [{"scramble": False}, {"keys_by_gradient": True}], ids=str)
def test_without_scrambling_a_forward_pass_leaves_the_memories(options):
    layer = MemoryLinear(6, 4, **RESTLESS, **options)
    before = snapshot(layer)
    layer(torch.randn(9, 6))
    assert_same(layer.weight, before["weight"])
    assert torch.equal(layer.keys, before["keys"]) == layer.settings.keys_by_gradient
    assert layer.uses.sum() == 9


@pytest.mark.parametrize("similarity", ["cosine", "dot", "rbf"])
def test_keys_for_each_neuron_are_separate_layers_of_one_output(similarity):
    options = RESTLESS | {"similarity": similarity, "match_threshold": 0.2, "min_uses": 6}
    layer = MemoryLinear(3, 4, keys_per_neuron=True, **options)
    neurons = [MemoryLinear(3, 1, **options) for _ in range(4)]

    def part(output):
        state = {name: getattr(layer, name)[output] for name in ("keys", "uses", "ages")}
        return state | {name: getattr(layer, name)[:, [output]] for name in ("weight", "bias")}

    for output, neuron in enumerate(neurons):
        neuron.load_state_dict(part(output))
    before = layer.weight.clone()
    for rows in torch.randn(12, 3, 3):
        assert_close(layer(rows), torch.cat([neuron(rows) for neuron in neurons], dim=1))
    assert_close([part(output) for output in range(4)], [n.state_dict() for n in neurons])
    assert not torch.equal(layer.weight, before), "no unit was scrambled"


@pytest.mark.parametrize(
    ("projection", "expected"),
    [
        ("identity", [1.0, -5.0, 1.0, 3.0]),
        ("unit_length", [1 / 6, -5 / 6, 1 / 6, 3 / 6]),
        ("sign", [1.0, -1.0, 1.0, 1.0]),
        (Resize(2), [-2.0, 2.0]),
        (lambda x: Resize(1, 2)(x.unflatten(1, (1, 2, 2))), [1.0, -1.0]),
        (lambda x: x.sum(dim=1), [0.0]),
        (nn.Sequential(nn.Dropout(1.0), nn.ReLU()), [1.0, 0.0, 1.0, 3.0]),
    ],
)
def test_a_scrambled_key_is_the_projected_input(projection, expected):
    layer = MemoryLinear(4, 2, projection=projection, similarity="rbf", match_threshold=2).train()
    layer(torch.tensor([1.0, -5.0, 1.0, 3.0]))
    assert_close(layer.keys[0], torch.tensor(expected))


def test_a_projecting_module_is_a_frozen_copy_that_follows_the_layer():
    projection = nn.Linear(6, 2)
    layer = MemoryLinear(6, 4, projection=projection).double()
    layer(torch.randn(3, 6).double()).sum().backward()
    assert [n for n, p in layer.named_parameters() if p.requires_grad] == ["weight", "bias"]
    assert projection.weight.requires_grad


@pytest.mark.parametrize("options", [{}, {"keys_per_neuron": True}], ids=str)
def test_a_second_call_does_not_disturb_the_first_one_s_gradient(options):
    layer, rows = MemoryLinear(6, 4, **RESTLESS, **options), torch.randn(9, 6)
    twin = copy.deepcopy(layer)

    def then_another_batch(inputs):
        result, before = layer(inputs), layer.weight.clone()
        for batch in torch.randn(5, 9, 6):
            layer(batch)
        assert not torch.equal(layer.weight, before), "no unit was scrambled"
        return result

    assert_same(with_gradients(layer, rows, then_another_batch), with_gradients(twin, rows))


@pytest.mark.parametrize("bias", [True, False])
def test_from_linear_keeps_the_output(bias):
    linear, rows = nn.Linear(6, 4, bias, dtype=torch.float64), torch.randn(9, 6).double()
    layer = MemoryLinear.from_linear(linear, **RESTLESS)
    assert_close(layer(rows), linear(rows))
    assert_close(layer.eval()(rows), linear(rows))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (torch.ones(3, 6).fill_diagonal_(torch.nan), "NaN or infinity"),
        (torch.full((3, 6), 1e30), "values that overflow"),
        (torch.ones(3, 6).double(), "the input is torch.float64"),
        (torch.ones(3, 6).numpy(), "not ndarray"),
    ],
)
def test_a_bad_batch_is_refused_before_it_reaches_the_keys(rows, message):
    layer = MemoryLinear(6, 4)
    before = snapshot(layer)
    with pytest.raises(MemheadError, match=message):
        layer(rows)
    assert_same(layer.state_dict(), before)


def test_rows_of_zeros_leave_everything_finite():
    layer = MemoryLinear(6, 4, **RESTLESS)
    assert all(layer(torch.zeros(3, 6)).isfinite().all() for _ in range(3))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MemoryLinear(6, 4, n_unit=3), "Did you mean 'n_units'"),
        (lambda: MemoryLinear(6, 4, top_k=0), "top_k must be a whole number"),
        (lambda: MemoryLinear(6, 0), "out_features must be a whole number"),
        (lambda: MemoryLinear(6, 4, scramble="no"), "True or False"),
        (lambda: MemoryLinear(6, 4, similarity="cos"), "Did you mean 'cosine'"),
        (lambda: MemoryLinear(6, 4, projection="unit length"), "Did you mean 'unit_length'"),
        (lambda: MemoryLinear(6, 4, projection=Resize(2, 2)), "these inputs are flat"),
        (lambda: MemoryLinear(6, 4, projection=torch.sum), "Keep the first dimension"),
        (lambda: MemoryLinear(6, 4)(torch.zeros(2, 3)), r"shape \(..., 6\), not \(2, 3\)"),
        (lambda: MemoryLinear.from_linear(nn.ReLU()), "not ReLU"),
        (lambda: MemoryLinear(6, 4).add_outputs(-1), "count must be"),
        (lambda: Resize(), "a length"),
    ],
)
def test_bad_input_is_explained(attempt, message):
    with pytest.raises(MemheadError, match=message):
        attempt()


def test_keys_that_can_get_no_gradient_are_warned_of():
    with pytest.warns(UserWarning, match="Raise top_k"):
        MemoryLinear(6, 4, top_k=1, keys_by_gradient=True)


def test_a_plain_loop_learns_with_the_defaults():
    layer, rows = MemoryLinear(8, 3, n_units=4, top_k=2), torch.randn(300, 8)
    optimizer, labels = torch.optim.SGD(layer.parameters(), 0.5), rows[:, :3].argmax(dim=1)
    for _ in range(200):
        nn.functional.cross_entropy(layer(rows), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert (layer.eval()(rows).argmax(dim=1) == labels).float().mean() > 0.95


@pytest.mark.parametrize("frozen", ["weight", "bias"])
def test_a_frozen_memory_is_not_scrambled(frozen):
    layer = MemoryLinear(6, 4, **RESTLESS)
    twin, rows = MemoryLinear(6, 4, scramble=False, **RESTLESS), torch.randn(9, 6)
    twin.load_state_dict(layer.state_dict())
    getattr(layer, frozen).requires_grad_(False)
    assert_same(layer(rows), twin(rows))
    assert_same(layer.state_dict(), twin.state_dict())
    layer.requires_grad_()(rows)
    assert not torch.equal(layer.weight, twin.weight)


@pytest.mark.parametrize("wrap", [weight_norm, partial(prune.identity, name="bias")])
def test_a_computed_memory_cannot_be_scrambled(wrap):
    layer, rows = wrap(MemoryLinear(6, 4)), torch.randn(9, 6)
    before = snapshot(layer)
    with pytest.raises(MemheadError, match="scramble=False"):
        layer(rows)
    assert_same(layer.state_dict(), before)
    assert wrap(MemoryLinear(6, 4, scramble=False))(rows).shape == (9, 4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("similarity", ["cosine", "rbf"])
def test_a_batch_that_throws_a_key_past_its_rows_is_warned_of(similarity):
    layer = MemoryLinear(2, 2, n_units=1, similarity=similarity)
    layer(torch.ones(2000, 2))
    with pytest.warns(UserWarning, match="over 2000 rows.*Lower key_rate"):
        layer(torch.ones(3, 667, 2))


def test_unit_length_does_not_overflow_in_half_precision():
    layer = MemoryLinear(4, 2, projection="unit_length", match_threshold=2).half()
    layer(torch.full((4,), 40_000).half())
    assert_close(layer.keys[0], torch.full((4,), 0.5))


def test_a_preset_is_the_paper_s_column_and_an_option_wins_over_it():
    layer = MemoryLinear(6, 4, preset="ns-imagenet", n_units=7)
    expected = {"top_k": 5, "key_rate": 1e-4, "sharpness": 1, "min_uses": 500, "max_age": 5000}
    assert expected.items() <= vars(layer.settings).items()
    assert layer.weight.shape == (7, 4, 6)
    settings = MemoryLinear.from_linear(torch.nn.Linear(2, 4), preset="modes").settings
    assert (settings.n_units, settings.similarity) == (8, "rbf")
    with pytest.raises(MemheadError, match="cifar100"):
        MemoryLinear(6, 4, preset="cifar-100")
