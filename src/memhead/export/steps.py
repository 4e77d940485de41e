"""The steps of `heads.growing.arrays`, for a graph."""

from __future__ import annotations

from typing import Any

import numpy as np

from memhead.export.graph import Tensor
from memhead.heads.growing import arrays


@arrays.gather.register
def _gather(places: Tensor, array: Any) -> Any:
    return places.graph.constant(array).op("Gather", places, axis=0)


@arrays.product.register
def _product(rows: Tensor, matrix: Any) -> Any:
    return rows @ matrix


@arrays.along_rows.register
def _along_rows(values: Tensor, places: Any) -> Any:
    return values.op("GatherElements", places, axis=1)


arrays.mixed_rows.register(Tensor, arrays.densely_mixed_rows)


@arrays.smallest.register
def _smallest(values: Tensor, count: int) -> Any:
    return values.op("TopK", [count], axis=1, largest=0)[1]


@arrays.solve.register
def _solve(matrices: Tensor, vectors: Any, size: int) -> Any:
    """ONNX has no solver. A positive definite system needs no pivoting in Gauss-Jordan's way."""
    system = np.concatenate([matrices, vectors[:, :, None]], axis=2).astype(np.float64, copy=False)
    for at, own in enumerate(np.eye(size)[:, :, None]):  # Each step drops the first column.
        row = system[:, at : at + 1, 1:] / system[:, at : at + 1, :1]
        system = system[:, :, 1:] - (system[:, :, :1] - own) * row
    return system.sum(axis=2).astype(matrices.dtype, copy=False)


@arrays.sum_by_class.register
def _sum_by_class(values: Tensor, classes: Any, n_classes: int) -> Any:
    shape = np.concatenate([values.length(), [n_classes]], axis=0)
    zeros = values.graph.op("Expand", values.dtype, 0, shape)
    return zeros.op("ScatterElements", classes, values, axis=1, reduction="add")


@arrays.sum_at.register
def _sum_at(values: Tensor, places: Any, size: Any) -> Any:
    zeros = values.graph.op("Expand", values.dtype, 0, size)
    return zeros.op("ScatterElements", places, values, reduction="add")


@arrays.look_up.register
def _look_up(wanted: Tensor, listed: Any) -> Any:
    places = {-1: len(listed)} | {it: place for place, it in enumerate(listed.tolist())}
    return wanted.graph.look_up(wanted, places, len(listed))


@arrays.sparse_product.register
def _sparse_product(values: Tensor, rows: Any, columns: Any, n_rows: Any, matrix: Any) -> Any:
    """Each entry meets one row of the matrix. Those rows' entries are laid end to end."""
    starts, width = matrix.indptr.astype(np.int64), matrix.shape[1]
    sizes = _gather(columns, np.diff(starts))
    ends, total = sizes.op("CumSum", 0), sizes.sum(axis=0, keepdims=True)
    owners = _sum_at(np.ones_like(ends), ends, total + 1).op("CumSum", 0)[:-1]
    steps = values.graph.op("Range", np.int64, 0, total.op("Squeeze"), 1)
    entries = steps + np.take(_gather(columns, starts[1:]) - ends, owners)
    products = np.take(values, owners) * _gather(entries, np.append(matrix.data, np.float32(0)))  # type: ignore[call-overload]
    places = np.take(rows, owners) * width + _gather(
        entries, np.append(matrix.indices, np.int64(0))
    )
    return _sum_at(products, places, n_rows * width).reshape(-1, width)


@arrays.most_by_class.register
def _most_by_class(values: Tensor, classes: Any, n_classes: int) -> Any:
    """Scattering by the maximum needs a later opset. So each neighbour adds its share of that."""
    is_same = (classes[:, :, None] == classes[:, None]).astype(values.dtype)
    shares = (is_same * values[:, None]).max(axis=2) / is_same.sum(axis=2)
    return _sum_by_class(shares, classes, n_classes)
