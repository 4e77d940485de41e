"""Writing an ONNX graph with arithmetic operators, so that its formulas read like NumPy's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

_OPSET = 17


def tensor_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """A graph being written, which may go on from an encoder's."""

    def __init__(self, start: onnx.ModelProto | None = None) -> None:
        if start is None:
            empty = helper.make_graph([], "memhead", [], [])
            start = helper.make_model(empty, opset_imports=[helper.make_opsetid("", _OPSET)])
            start.ir_version = 8
        self.opset = next(it.version for it in start.opset_import if it.domain in ("", "ai.onnx"))
        if self.opset < _OPSET:
            start, self.opset = version_converter.convert_version(start, _OPSET), _OPSET
        start.ir_version = max(start.ir_version, 8)
        self._model, self._n_names = start, 0
        self.dtype: Any = np.float32
        """The type that constants of floats are given."""

    @property
    def n_bytes(self) -> int:
        return sum(len(weights.raw_data) for weights in self._model.graph.initializer)

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> Tensor:
        self._model.graph.input.append(
            helper.make_tensor_value_info(name, tensor_type(dtype), shape)
        )
        return Tensor(self, name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node. Inputs that are not tensors become constants."""
        names = [it.name if isinstance(it, Tensor) else self._constant(it) for it in inputs]
        outputs = [self._new_name() for _ in range(2 if kind == "TopK" else 1)]
        self._model.graph.node.append(helper.make_node(kind, names, outputs, **attributes))
        return Tensor(self, *outputs)

    @contextlib.contextmanager
    def before(self) -> Iterator[dict[str, int]]:
        """Add nodes ahead of those there are. Gives the old inputs to `supply`, with types."""
        graph = self._model.graph
        later, weights = list(graph.node), {it.name for it in graph.initializer}
        needed = {it.name: it.type.tensor_type.elem_type for it in graph.input}
        del graph.node[:], graph.input[:]
        yield {name: kind for name, kind in needed.items() if name not in weights}
        graph.node.extend(later)

    def supply(self, name: str, tensor: Tensor, kind: int) -> None:
        self._model.graph.node.append(helper.make_node("Cast", [tensor.name], [name], to=kind))

    def finish(self, outputs: Mapping[str, tuple[Tensor, Any, list[Any]]]) -> onnx.ModelProto:
        """Return the model with these outputs, each given with its type and shape."""
        graph = self._model.graph
        del graph.output[:]
        for name, (tensor, dtype, shape) in outputs.items():
            graph.node.append(helper.make_node("Identity", [tensor.name], [name]))
            graph.output.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))
        self._model.producer_name = "memhead"
        return self._model

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        name = self._new_name()
        self._model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _new_name(self) -> str:
        self._n_names += 1
        return f"memhead/{self._n_names}"


@dataclass(frozen=True)
class Tensor:
    """A value in a graph."""

    graph: Graph
    name: str
    indices_name: str = ""
    """The second output of TopK."""

    @property
    def indices(self) -> Tensor:
        return Tensor(self.graph, self.indices_name)

    def op(self, kind: str, *others: Any, **attributes: Any) -> Tensor:
        return self.graph.op(kind, self, *others, **attributes)

    def cast(self, dtype: Any) -> Tensor:
        return self.op("Cast", to=tensor_type(dtype))

    def reduce(self, kind: str, axis: int, *, keep: bool = False) -> Tensor:
        """`kind` is "Sum", "Min" or "Max". Their axes moved from an attribute to an input."""
        if kind == "Sum" or self.graph.opset >= 18:
            return self.op(f"Reduce{kind}", [axis], keepdims=int(keep))
        return self.op(f"Reduce{kind}", axes=[axis], keepdims=int(keep))

    def shares(self) -> Tensor:
        """Divide each row by its sum."""
        return self / self.reduce("Sum", 1, keep=True)

    def squared_lengths(self) -> Tensor:
        return (self * self).reduce("Sum", 1, keep=True)

    def unit_length(self) -> Tensor:
        return self / self.squared_lengths().op("Sqrt").op("Max", 1e-30)

    def __add__(self, other: Any) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.op("MatMul", other)
