"""The layers under the tools that a PyTorch user takes for granted."""

import copy
import os
import shutil

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from memhead.errors import MemheadError
from memhead.nn import MemoryConv2d, MemoryLinear
from tests.nn.plain import RESTLESS, assert_same, pictures, snapshot, stack, with_gradients

VARIANTS = [{}, {"keys_per_neuron": True}, {"keys_by_gradient": True}]
each_variant = pytest.mark.parametrize("options", VARIANTS, ids=str)
AUTHORS = {"form": "authors"}
long_steps = pytest.mark.filterwarnings("ignore:One key won over")


def train(network, batches, run=None):
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    for batch in batches:
        (run or network)(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return network.state_dict()


@each_variant
def test_a_state_dict_and_a_deep_copy_go_on_learning_as_the_original(options):
    network, loaded = stack(**options), stack(**options)
    train(network, [pictures(), pictures()])
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(network.state_dict())))
    copied, batches = copy.deepcopy(network), [pictures(), pictures()]
    expected = train(network, batches)
    assert_same(train(loaded, batches), expected)
    assert_same(train(copied, batches), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_to_dtype_keeps_counters_whole_and_keys_exact(dtype):
    network = stack()
    keys = network[3].keys.clone()
    network.to("cpu", dtype)
    assert_same(network[3].keys, keys.double() if dtype == torch.float64 else keys)
    result, gradients = with_gradients(network, pictures().to(dtype))
    assert {tensor.dtype for tensor in (result, *gradients)} == {dtype}
    assert network[3].uses.dtype == network[3].ages.dtype == torch.int64


def test_a_network_can_be_put_channels_last():
    network, batch, last = stack().eval(), pictures(), {"memory_format": torch.channels_last}
    expected = network(batch)
    assert_close(network.to(**last)(batch.to(**last)), expected)


def test_a_transformer_s_fused_inference_does_not_bypass_the_layer():
    encoder = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder.linear1, tokens = MemoryLinear(8, 16), torch.randn(2, 5, 8)
    expected = encoder.eval()(tokens)
    with torch.no_grad():
        assert_close(encoder(tokens), expected)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_a_transformer_infers_with_a_padding_mask():
    block = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    block.linear1, block.linear2 = MemoryLinear(8, 16), MemoryLinear(16, 8)
    encoder, tokens = torch.nn.TransformerEncoder(block, 2).eval(), torch.randn(2, 5, 8)
    padded = torch.arange(5) >= torch.tensor([[3], [5]])
    expected = encoder(tokens, src_key_padding_mask=padded)
    with torch.no_grad():
        assert_close(encoder(tokens, src_key_padding_mask=padded)[~padded], expected[~padded])
    with pytest.raises(MemheadError, match="Pad it"):
        block.linear1(torch.nested.as_nested_tensor(list(tokens), layout=torch.jagged))


def test_to_device_takes_all_the_state_along():
    network = stack().to("meta")
    assert {tensor.device.type for tensor in network.state_dict().values()} == {"meta"}
    layer = MemoryLinear(6, 4, device="meta").to_empty(device="cpu")
    layer.reset_parameters()
    assert layer(torch.randn(3, 6)).isfinite().all()


@long_steps
@pytest.mark.parametrize("keys_per_neuron", [False, True])
@pytest.mark.parametrize(
    ("kind", "sizes", "shape"),
    [(MemoryLinear, (64, 4), (500, 64)), (MemoryConv2d, (4, 4, 3), (500, 4, 4, 4))],
)
def test_autocast_lowers_the_products_but_not_the_matching(kind, sizes, shape, keys_per_neuron):
    layer = kind(*sizes, keys_per_neuron=keys_per_neuron, **RESTLESS)
    exact, inputs = copy.deepcopy(layer), torch.randn(shape) + 3
    result, gradients = with_gradients(layer, inputs, torch.autocast("cpu", torch.bfloat16)(layer))
    expected, expected_gradients = with_gradients(exact, inputs)
    assert result.dtype == torch.bfloat16
    assert_same(layer.state_dict(), exact.state_dict())
    for found, wanted in zip((result, *gradients), (expected, *expected_gradients), strict=True):
        assert (found - wanted).norm() < 0.03 * wanted.norm()


def test_a_training_pass_in_inference_mode_leaves_the_layer_trainable():
    network = stack()
    with torch.inference_mode():
        network(pictures())
    before = snapshot(network)
    assert not torch.equal(train(network.eval(), [pictures()])["3.weight"], before["3.weight"])


@pytest.fixture
def compile_():
    """Inductor, the default backend, needs a C++ compiler."""
    torch.compiler.reset()
    backend = "inductor" if shutil.which(os.environ.get("CXX", "g++")) else "aot_eager"
    return lambda network, **options: torch.compile(network, backend=backend, **options)


def test_compiled_training_equals_eager_training(compile_):
    network, batches = stack(), [pictures() for _ in range(4)]
    eager, compiled = copy.deepcopy(network), compile_(network)

    def twice(run):
        return lambda batch: run(batch) + run(batch.flip(1))

    assert_close(train(network, batches, twice(compiled)), train(eager, batches, twice(eager)))


def test_eval_mode_compiles_to_one_graph(compile_):
    network = stack().eval()
    compiled, batch = compile_(network, fullgraph=True), pictures()
    with torch.no_grad():
        assert_close(compiled(batch), network(batch))


@pytest.mark.parametrize("options", [*VARIANTS, AUTHORS], ids=str)
def test_gradients_of_a_graph_traced_in_eval_mode_are_the_eager_ones(options):
    torch.compiler.reset()
    network, batch = stack(**options).eval(), pictures()
    compiled = torch.compile(network, backend="aot_eager", fullgraph=True)
    assert_close(with_gradients(network, batch, compiled), with_gradients(network, batch))


@pytest.mark.parametrize("options", [*VARIANTS, {"similarity": "rbf", "rbf_width": 3}], ids=str)
def test_an_exported_program_takes_any_batch_and_needs_only_pytorch(options):
    network = stack(**options)
    train(network, [pictures()])
    sizes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(network.eval(), (pictures(),), dynamic_shapes=sizes)
    assert not any("memhead" in str(node.target) for node in program.graph.nodes)
    for batch in (pictures(1), pictures(11)):
        assert_close(program.module()(batch), network(batch))


def test_export_in_training_mode_is_refused():
    with pytest.raises(MemheadError, match=r"Call eval\(\)"):
        torch.export.export(stack(), (pictures(),))


@long_steps
@each_variant
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_learns_once(options, reentrant):
    # Steps this long often put another unit ahead of the winner, so it must be remembered.
    network = stack(**options, key_rate=2)
    twin, batches = copy.deepcopy(network), [pictures(20).requires_grad_() for _ in range(3)]
    found = train(network, batches, lambda x: checkpoint(network, x, use_reentrant=reentrant))
    assert_close(found, train(twin, batches))


@pytest.mark.parametrize("options", VARIANTS[:2], ids=str)
def test_the_authors_form_answers_as_in_eval_mode_and_then_learns(options):
    network, batch = stack(**options, **AUTHORS), pictures()
    resting = copy.deepcopy(network).eval()
    assert_close(with_gradients(network, batch), with_gradients(resting, batch))
    for place in (0, 3):
        assert not torch.equal(network[place].keys, resting[place].keys)
        assert not torch.equal(network[place].weight, resting[place].weight)


def test_checkpointing_the_authors_form_is_refused():
    output = checkpoint(stack(**AUTHORS), pictures(), use_reentrant=False)
    with pytest.raises(MemheadError, match="Keep the layer outside the checkpoint"):
        output.sum().backward()


def test_checkpointing_an_overtaken_call_is_refused():
    network = stack()
    first, second = (checkpoint(network, pictures(), use_reentrant=False) for _ in range(2))
    with pytest.raises(MemheadError, match=r"Call backward\(\) after each forward pass"):
        (first + second).sum().backward()
