"""An encoder's network as ONNX, and putting nodes before it."""

from __future__ import annotations

import functools
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo

from memhead.encoders.hub import Place
from memhead.encoders.onnx_parts import external_tensors
from memhead.errors import MemheadError, import_extra
from memhead.export.graph import OPSET, Graph, Tensor


def loaded(place: Place, graph: Path, built: bytes | None = None) -> onnx.ModelProto:
    """Read a graph with all its weights. `onnx.load` refuses a file of weights that is a link.

    `built` stands for the content of `graph`.
    """
    content = functools.cache(place.content)
    network = onnx.load_from_string(built or content(graph).tobytes())
    for tensor in external_tensors(network):
        part = ExternalDataInfo(tensor)
        rest = content(graph.parent / part.location)[part.offset or 0 :]
        tensor.raw_data = rest[: part.length].tobytes()
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return network


def fed(
    network: onnx.ModelProto, output: str, prepare: Any, opset: int = OPSET
) -> tuple[Graph, Any, int]:
    """Put `prepare`'s nodes before a network. Also returns its output, and that output's rank."""
    found = next(it for it in network.graph.output if it.name == output)
    rank = len(found.type.tensor_type.shape.dim)
    graph = Graph(onnx.compose.add_prefix(network, "encoder/"), opset)
    with graph.before() as needed:
        for name, tensor in prepare(graph).items():
            if f"encoder/{name}" in needed:
                graph.supply(f"encoder/{name}", tensor, needed[f"encoder/{name}"])
    return graph, value_of(graph, output), rank


def value_of(graph: Graph, name: str) -> Any:
    """A value of the network that was `fed`, as float32."""
    return Tensor(graph, f"encoder/{name}", np.float32).astype(np.float32)


def converted(module: Any, forward: Any, example: dict[str, Any], axes: dict[int, str]) -> Any:
    """Trace a PyTorch encoder to ONNX."""
    torch = import_extra("torch", "torch")
    wrapper = torch.nn.Sequential(module)
    wrapper.forward = forward
    content = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                wrapper.eval(),
                tuple(example.values()),
                content,
                input_names=list(example),
                output_names=["features"],
                dynamic_axes=dict.fromkeys(example, axes) | {"features": {0: "rows"}},
                opset_version=OPSET,
                dynamo=False,
            )
    except Exception as error:  # Tracing runs the network's own code, which may raise anything.
        raise MemheadError(
            f"The encoder does not convert to ONNX ({error}). Use memhead embed, and export a "
            "model learned from those vectors."
        ) from error
    return onnx.load_from_string(content.getvalue())
