"""Writing a plain ONNX graph without the onnx package."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from memhead.encoders.onnx_parts import message_classes

_IR_VERSION, _OPSET = 8, 17
# The fields of onnx.proto that are written: each one's number, name and type.
_MESSAGES = {
    "Model": {1: "ir_version int64", 7: "graph Graph", 8: "opset_import Opset"},
    "Opset": {2: "version int64"},
    "Graph": {
        1: "node Node",
        2: "name string",
        5: "initializer Tensor",
        11: "input Value",
        12: "output Value",
    },
    "Node": {1: "input string", 2: "output string", 4: "op_type string", 5: "attribute Attribute"},
    "Attribute": {1: "name string", 2: "f float", 3: "i int64", 8: "ints int64", 20: "type int32"},
    "Tensor": {1: "dims int64", 2: "data_type int32", 8: "name string", 9: "raw_data bytes"},
    "Value": {1: "name string", 2: "type Type"},
    "Type": {1: "tensor_type TensorType"},
    "TensorType": {1: "elem_type int32", 2: "shape Shape"},
    "Shape": {1: "dim Dimension"},
    "Dimension": {1: "dim_value int64", 2: "dim_param string"},
}
_ATTRIBUTES = {float: ("f", 1), int: ("i", 2), list: ("ints", 7)}
FLOAT = 1
_TENSOR_TYPES = {"float32": FLOAT, "uint8": 2, "int8": 3, "int64": 7}


class GraphWriter:
    """A graph of standard operators, from one float input to one float output.

    A value is known by its name. A shape has a name in place of a size that may vary.
    """

    def __init__(self, given: str, shape: Sequence[int | str]) -> None:
        self._model = _model_class()(ir_version=[_IR_VERSION], opset_import=[{"version": [_OPSET]}])
        self._graph = self._model.graph.add(name=["encoder"], input=[_value(given, shape)])

    def op(self, kind: str, *inputs: Any, **attributes: float | list[int]) -> str:
        """Add a node, and return its output. Inputs that are not names become constants."""
        names = [it if isinstance(it, str) else self._constant(it) for it in inputs]
        output = f"{kind}_{len(self._graph.node)}"
        node = self._graph.node.add(op_type=[kind], input=names, output=[output])
        for name, value in attributes.items():
            field, code = _ATTRIBUTES[type(value)]
            values = value if isinstance(value, list) else [value]
            node.attribute.add(name=[name], type=[code], **{field: values})
        return output

    def finish(self, value: str, name: str, shape: Sequence[int | str]) -> bytes:
        """Return the graph's file, in which `value` is the output `name`."""
        self._graph.node.add(op_type=["Identity"], input=[value], output=[name])
        self._graph.output.add(**_value(name, shape))
        return bytes(self._model.SerializeToString())

    def _constant(self, values: Any) -> str:
        array, name = np.asarray(values), f"constant_{len(self._graph.initializer)}"
        dtype = np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype
        content = array.astype(dtype.newbyteorder("<"), copy=False).tobytes()
        code = _TENSOR_TYPES[dtype.name]
        self._graph.initializer.add(
            name=[name], dims=array.shape, data_type=[code], raw_data=[content]
        )
        return name


def _value(name: str, shape: Sequence[int | str]) -> dict[str, Any]:
    sizes = [{"dim_param" if isinstance(size, str) else "dim_value": [size]} for size in shape]
    tensor = {"elem_type": [FLOAT], "shape": [{"dim": sizes}]}
    return {"name": [name], "type": [{"tensor_type": [tensor]}]}


@functools.cache
def _model_class() -> Any:
    return message_classes(_MESSAGES)["Model"]
