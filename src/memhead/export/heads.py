"""Each head's own read-out, and its guess at missing numbers, run on ONNX tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from memhead.data.schema import Schema
from memhead.data.tables import number_features
from memhead.export import steps  # noqa: F401
from memhead.export.letters import letters_graph
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead
from memhead.heads.growing.answerer import Answerer
from memhead.heads.growing.readout.readout import weigh
from memhead.heads.growing.views.view import View
from memhead.heads.memory import MemoryHead
from memhead.heads.memory import readout as memory
from memhead.heads.vectors import Vectors
from memhead.model.parts.missing import Totals, fill_queries

_VALUES_AT_ONCE = 2**20
"""About the most numbers in a working tensor of the growing head."""
_LEAST_ROWS_AT_ONCE = 16


def answer(
    head: Head, vectors: Any, strings: Any, schema: Schema, totals: Totals
) -> tuple[Any, Any]:
    """Return the probabilities, in the order of the head's labels, and the unknown flags.

    The vectors have NaN for a missing number, and nowhere else. `strings` are those of the columns
    that the head has letters of, as (rows, columns).
    """
    width = head.n_features or 0
    numbers = np.arange(width)[number_features(schema, width)]
    if isinstance(head, GrowingHead):
        return _growing(head.answerer(), vectors, strings, schema)
    assert isinstance(head, MemoryHead)
    if len(numbers):
        means = fill_queries(totals, np.full((1, width), np.nan), schema)
        vectors = np.where(np.isnan(vectors), np.nan_to_num(means), vectors)
    return _memory(head.readout(), vectors)


def _growing(answerer: Answerer, vectors: Any, strings: Any, schema: Schema) -> tuple[Any, Any]:
    readout, labels, memory = answerer.for_type(vectors.dtype), answerer.labels, answerer.memory
    width, has_numbers = memory.n_features or 0, bool(schema.of("number", "date"))
    numbered = [it.is_numbered for it in schema.lettered][: memory.layout.letters]
    with_numbers = readout.fit.columns if memory.layout.numbers else readout.fit.dense

    def part_of(view: View, rows: Any) -> Any:
        part: Any = view.part(memory.layout, rows, width)
        if not (has_numbers and view is with_numbers):
            return part
        has_gaps = np.isnan(part).astype(np.float32).sum(axis=1).sum(axis=0) > 0
        return part.graph.either(has_gaps, lambda: answerer.filler(view).filled(part), lambda: part)

    # With one more row, there is one to fill the last part with, even if none was given.
    padded = vectors.op("Pad", [0, 0, 1, 0])
    if readout.fit.letters:
        strings = np.concatenate([strings, [[""] * memory.layout.letters]], axis=0)
        strings = strings.reshape(-1)  # Of a row of strings, onnxruntime gathers only the first.

    def decide(places: Any) -> tuple[Any, Any]:
        cells = places[:, None] * memory.layout.letters + np.arange(memory.layout.letters)
        letters: Any = readout.fit.letters and letters_graph(np.take(strings, cells), numbered)
        rows = Vectors(np.take(padded, places), letters)
        parts = [part_of(view, rows) for view in readout.fit.views]
        evidence = weigh(readout, parts, answerer.times(rows.values))
        return readout.fit.decision.decide(evidence, labels)

    widths = (len(labels.rows), None)
    shares, unknown = _in_parts(vectors, readout.values_a_row, decide, widths)
    # Probabilities have the vectors' precision, and it decides which of them tie.
    return shares.astype(vectors.dtype), unknown


def _in_parts(vectors: Any, widest: int, decide: Any, widths: Sequence[int | None]) -> list[Any]:
    """The rows go in parts of one size, which bounds the memory. `decide` takes their numbers.

    `widths` are those of the results, with None for one value a row.
    """
    n_rows = vectors.length()
    n_parts = n_rows // max(_VALUES_AT_ONCE // widest, _LEAST_ROWS_AT_ONCE) + 1
    size = np.maximum((n_rows + n_parts - 1) // n_parts, 1)
    places = vectors.graph.op("Range", np.int64, 0, (n_parts * size).op("Squeeze"), 1)
    parts = np.minimum(places, n_rows).op("Reshape", np.concatenate([n_parts, size], axis=0))
    return [
        stack.op("Reshape", [-1, own] if own else [-1]).op("Slice", [0], n_rows)
        for stack, own in zip(vectors.graph.each(parts, decide), widths, strict=True)
    ]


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
