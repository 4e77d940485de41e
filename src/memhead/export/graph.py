"""Writing an ONNX graph by running NumPy formulas on its tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

OPSET = 17
_ARITHMETIC = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.floor_divide: "Div",  # Only for whole numbers, and it rounds towards zero.
    np.power: "Pow",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.negative: "Neg",
    np.log: "Log",
    np.exp: "Exp",
    np.sqrt: "Sqrt",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.clip: "Clip",
}
_COMPARISONS = {np.less: "Less", np.less_equal: "LessOrEqual", np.greater: "Greater"}


def _tensor_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """A graph being written, which may go on from an encoder's."""

    def __init__(self, start: onnx.ModelProto | None = None) -> None:
        if start is None:
            empty = helper.make_graph([], "memhead", [], [])
            start = helper.make_model(empty, opset_imports=[helper.make_opsetid("", OPSET)])
            start.ir_version = 8
        self.opset = next(it.version for it in start.opset_import if it.domain in ("", "ai.onnx"))
        if self.opset < OPSET:
            start, self.opset = version_converter.convert_version(start, OPSET), OPSET
        start.ir_version = max(start.ir_version, 8)
        self._model, self._n_names = start, 0

    @property
    def n_bytes(self) -> int:
        return sum(len(weights.raw_data) for weights in self._model.graph.initializer)

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> Any:
        given = helper.make_tensor_value_info(name, _tensor_type(dtype), shape)
        self._model.graph.input.append(given)
        return Tensor(self, name, dtype)

    def op(self, kind: str, dtype: Any, *inputs: Any, **attributes: Any) -> Any:
        """Add a node that works in `dtype`. Inputs that are not tensors become constants."""
        names = [it.name if isinstance(it, Tensor) else self._constant(it, dtype) for it in inputs]
        outputs = [self._new_name() for _ in range(2 if kind == "TopK" else 1)]
        self._model.graph.node.append(helper.make_node(kind, names, outputs, **attributes))
        result = Tensor(self, outputs[0], bool if kind in _COMPARISONS.values() else dtype)
        return (result, Tensor(self, outputs[1], np.int64)) if kind == "TopK" else result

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

    def finish(self, outputs: Mapping[str, tuple[Tensor, list[Any]]]) -> onnx.ModelProto:
        """Return the model with these outputs, each given with its shape."""
        graph = self._model.graph
        del graph.output[:]
        for name, (tensor, shape) in outputs.items():
            graph.node.append(helper.make_node("Identity", [tensor.name], [name]))
            graph.output.append(
                helper.make_tensor_value_info(name, _tensor_type(tensor.dtype), shape)
            )
        self._model.producer_name = "memhead"
        return self._model

    def _constant(self, value: Any, dtype: Any) -> str:
        """Lists and arrays of integers are indices or shapes. All other numbers take `dtype`."""
        array, name = np.asarray(value), self._new_name()
        if array.dtype.kind == "f" or (array.dtype.kind == "i" and not array.ndim):
            array = array.astype(dtype)
        self._model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _new_name(self) -> str:
        self._n_names += 1
        return f"memhead/{self._n_names}"


class Tensor(np.lib.mixins.NDArrayOperatorsMixin):
    """A value in a graph. NumPy's operators and functions on it add nodes, and ignore `out`."""

    def __init__(self, graph: Graph, name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def op(self, kind: str, *others: Any, **attributes: Any) -> Any:
        return self.graph.op(kind, self.dtype, self, *others, **attributes)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self.graph.op("Cast", dtype, self, to=_tensor_type(dtype))

    def sum(self, axis: int, keepdims: bool = False) -> Any:
        return self.op("ReduceSum", [axis], keepdims=int(keepdims))

    def min(self, axis: int, keepdims: bool = False, kind: str = "ReduceMin") -> Any:
        if self.graph.opset >= 18:  # The axes moved from an attribute to an input.
            return self.op(kind, [axis], keepdims=int(keepdims))
        return self.op(kind, axes=[axis], keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> Any:
        return self.min(axis, keepdims, "ReduceMax")

    def __getitem__(self, index: tuple[slice, None]) -> Any:
        assert index == (slice(None), None), "Only [:, None] is known."
        return self.op("Unsqueeze", [1])

    def __bool__(self) -> bool:
        raise TypeError("A formula that is exported cannot branch on a row's values.")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.vecdot:
            return (inputs[0] * inputs[1]).sum(axis=-1)
        return self.graph.op((_ARITHMETIC | _COMPARISONS)[ufunc], self.dtype, *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function is np.concatenate:
            return self.graph.op("Concat", self.dtype, *inputs[0], axis=options["axis"])
        if function is np.einsum and inputs[0] == "ij,ij->i":
            return np.vecdot(*(it.astype(options["dtype"]) for it in inputs[1:]))
        if function is np.ones_like:
            return self.graph.op("Expand", self.dtype, 1, self.op("Shape"))
        if function is np.where:
            return self.graph.op("Where", inputs[1].dtype, *inputs)
        return self.graph.op(_ARITHMETIC[function], self.dtype, *inputs)
