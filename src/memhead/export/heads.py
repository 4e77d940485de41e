"""Each head's own read-out, and its guess at missing numbers, run on ONNX tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.schema import Schema
from memhead.data.tables import number_features
from memhead.export.graph import Graph
from memhead.export.measuring import measure_all
from memhead.export.shortlist import answer_by_shortlist
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead, imputation
from memhead.heads.growing import readout as growing
from memhead.heads.growing.aligned import Aligned
from memhead.heads.memory import MemoryHead
from memhead.heads.memory import readout as memory
from memhead.heads.multi_label import MultiLabelHead
from memhead.heads.multi_label import readout as multi_label
from memhead.model.missing import Totals, fill_queries

_VALUES_AT_ONCE = 2**20
"""About the most numbers in a working tensor of the growing head."""
_LEAST_ROWS_AT_ONCE = 16


def answer(head: Head, vectors: Any, schema: Schema, totals: Totals) -> tuple[Any, Any]:
    """Return the probabilities, in the order of the head's labels, and the unknown flags.

    The vectors have NaN for a missing number, and nowhere else.
    """
    width = head.n_features or 0
    numbers = np.arange(width)[number_features(schema, width)]
    if isinstance(head, GrowingHead):
        return _growing(head, vectors, numbers)
    assert isinstance(head, MemoryHead)
    if len(numbers):
        means = fill_queries(head, totals, np.full((1, width), np.nan), schema)
        vectors = np.where(np.isnan(vectors), np.nan_to_num(means), vectors)
    return _memory(head.readout(), vectors)


def _growing(head: GrowingHead, vectors: Any, numbers: Any) -> tuple[Any, Any]:
    graph, layout, width = vectors.graph, head.layout, head.n_features or 0
    readout = head.readout(vectors.dtype)
    widest = max(width, readout.starts[-1], readout.aligned.values_a_row if readout.aligned else 0)
    readout = _with_tensor_trees(readout, graph)

    def decide(rows: Any) -> tuple[Any, Any]:
        gaps: Any = None
        if len(numbers):
            gaps = np.isnan(np.take(rows, numbers, axis=1)).astype(np.float64)
            rows = _filled(head, rows, gaps.sum(axis=1).sum(axis=0) > 0)
            gaps = gaps.op("Pad", [0, 0, 0, layout.categories]) if layout.numbers else None
        if readout.shortlist:
            return answer_by_shortlist(readout, rows)
        return growing.decide(readout, growing.weigh(readout, rows, measure_all, gaps))

    shares, unknown = _in_parts(vectors, width, widest, decide, (len(head.labels), None))
    # Probabilities have the vectors' precision, and it decides which of them tie.
    return shares.astype(vectors.dtype), unknown


def choose(head: MultiLabelHead, vectors: Any) -> list[Any]:
    """Return the probabilities, the labels given, and the confidence that just those are right."""
    readout, n_labels = head.readout(), len(head.labels)
    columns = (it.space.columns for it in readout.fit.experts)
    widest = max(readout.width, growing.KEYS_AT_ONCE, *(it.starts.size for it in columns if it))
    vectors = vectors.astype(np.float64 if head.layout.numbers else np.float32, copy=False)
    decide = functools.partial(multi_label.decide, readout)
    return _in_parts(vectors, readout.width, widest, decide, (n_labels, n_labels, None))


def _in_parts(
    vectors: Any, width: int, widest: int, decide: Any, widths: Sequence[int | None]
) -> list[Any]:
    """The rows go in parts of one size, the last filled up with zeros, which bounds the memory.

    `widths` are those of the results, with None for one value a row.
    """
    n_rows = vectors.length()
    n_parts = n_rows // max(_VALUES_AT_ONCE // widest, _LEAST_ROWS_AT_ONCE) + 1
    size = np.maximum((n_rows + n_parts - 1) // n_parts, 1)
    padded = vectors.op("Pad", np.concatenate([[0, 0], n_parts * size - n_rows, [0]], axis=0))
    parts = padded.op("Reshape", np.concatenate([n_parts, size, [width]], axis=0))
    return [
        stack.op("Reshape", [-1, own] if own else [-1]).op("Slice", [0], n_rows)
        for stack, own in zip(vectors.graph.each(parts, decide), widths, strict=True)
    ]


def _with_tensor_trees(readout: growing.Readout, graph: Graph) -> growing.Readout:
    """`np.take` hands over to a tensor only if that is what it takes from."""
    aligned = readout.aligned
    if not isinstance(aligned, Aligned) or not (trees := aligned.trees):
        return readout
    taken = ("columns", "lows", "highs", "children", "values")
    tensors = {name: graph.constant(getattr(trees, name)) for name in taken}
    return replace(readout, aligned=aligned._replace(trees=trees._replace(**tensors)))


def _filled(head: GrowingHead, rows: Any, has_gaps: Any) -> Any:
    readout = head.plain_readout(np.float64)
    keys = rows.graph.constant(imputation.all_keys(readout))
    squares = keys * keys

    def smallest(values: Any, count: int) -> Any:
        return values.op("TopK", [count], axis=1, largest=0)[1]

    return rows.graph.either(
        has_gaps, lambda: imputation.guessed(readout, keys, squares, rows, smallest), lambda: rows
    )


def _memory(readout: memory.Readout, vectors: Any) -> tuple[Any, Any]:
    settings, (n_units, n_classes, width) = readout.settings, readout.weights.shape
    matches: Any = memory.similarities(vectors.astype(np.float64), readout.keys, settings)
    top_matches, top = matches.op("TopK", [settings.attended], axis=1)
    attention = (top_matches * settings.sharpness).op("Softmax", axis=1).astype(np.float32)
    outputs = vectors.astype(np.float32) @ readout.weights.reshape(-1, width).T
    outputs = outputs.op("Reshape", [-1, n_units, n_classes]) + readout.biases
    attended = outputs.op("GatherND", top.op("Unsqueeze", [2]), batch_dims=1)
    blended = (attended * attention.op("Unsqueeze", [2])).sum(axis=1)
    return blended.op("Softmax", axis=1), memory.is_unknown(readout, matches)
