"""The start of an exported graph: the encoder, a table's columns, or a plain input of vectors."""

from __future__ import annotations

import functools
import json
import logging
import operator
from typing import Any, NamedTuple

import numpy as np

from memhead.data.schema import CELL_KINDS, Schema
from memhead.encoders.image import Dinov2Image, OnnxImage, TorchImage
from memhead.encoders.text import OnnxText
from memhead.encoders.text_torch import TorchText
from memhead.export import tables
from memhead.export.graph import Graph
from memhead.export.image import image_vectors
from memhead.export.text import TOKEN_INPUTS, text_graph
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead
from memhead.model.parts.categories import whole_lists
from memhead.model.state import State

_log = logging.getLogger("memhead")


class Start(NamedTuple):
    head: Head
    """The head that takes these vectors."""
    vectors: Any
    notes: dict[str, str]
    """How to prepare the inputs."""
    unreadable: Any = None
    """Which rows are unknown, whatever the head says."""
    unread: Any = None
    """Which rows are empty or have a bad cell. They are unknown, with no confidence."""
    strings: Any = None
    """Shape (rows, columns): those that the head has letters of."""


def start(state: State) -> Start:
    vectorizer, known = state.taught_vectorizer(), whole_lists(state.categories)
    schema, notes = vectorizer.schema, {"columns": json.dumps(vectorizer.schema.kinds)}
    taken = ["chosen" if state.labelling.separator else "label", "confidence", "unknown"]
    taken += ["probabilities", *["review"] * bool(state.target)]
    if list(schema.kinds.values()) == ["image"]:
        sees = vectorizer.encoders["image"].load()
        if isinstance(sees, Dinov2Image | OnnxImage | TorchImage):
            notes["image_size"] = str(sees.options.image_size)
            with_colours = bool(state.growing and state.growing.layout.inner)
            return Start(state.head, image_vectors(sees, with_colours), notes)
    backend = vectorizer.encoders["text"].load() if schema.passages else None
    reason = tables.obstacle(schema, known)
    if schema.passages and not isinstance(backend, OnnxText | TorchText) and schema.of(*CELL_KINDS):
        reason = "the texts need the encoder, which is no network that the file can hold."
    if reason:
        _log.warning(
            "The ONNX file takes X, the vectors that `Model.embed` gives, and not raw rows, "
            "because %s",
            reason,
        )
    elif isinstance(backend, OnnxText | TorchText):
        return _with_texts(state, backend, known, taken, notes)
    elif schema.of(*CELL_KINDS):
        cells = tables.column_cells(Graph(opset=tables.opset_for(schema)), schema, known, taken)
        return _with_cells(state.head, cells.features, cells, [cells.is_empty], schema, notes)
    head = _without_inner(state)
    n_letters = head.layout.letters if isinstance(head, GrowingHead) else 0
    cells = tables.vector_cells(schema, head.n_features or 0, known, taken, n_letters)
    is_plain_table = not (vectorizer.encoders or schema.of("vector"))
    return _with_cells(
        head, cells.features, cells, [cells.is_empty] * is_plain_table, schema, notes
    )


def _with_texts(
    state: State,
    backend: OnnxText | TorchText,
    known: tables.Known,
    taken: list[str],
    notes: dict[str, str],
) -> Start:
    schema = state.taught_vectorizer().schema
    columns = [it[0] for it in schema.passages]
    prefixes = [f"{it.name}." * (len(columns) > 1) for it in columns]
    texts, more = text_graph(backend, prefixes, tables.opset_for(schema))
    tokens = {
        prefix + name: {"kind": name, "column": it.name}
        for prefix, it in zip(prefixes, columns, strict=True)
        for name in TOKEN_INPUTS
    }
    cells = tables.column_cells(texts[0].vectors.graph, schema, known, [*taken, *tokens])
    of_texts = [it for it, column in zip(texts, columns, strict=True) if column.kind == "text"]
    has_inner = state.growing and state.growing.layout.inner
    inner = [it.inner for it in of_texts if has_inner and it.inner is not None]
    parts = [*inner, *(it.vectors for it in texts)] + [cells.features] * (
        cells.features is not None
    )
    vectors = np.concatenate(
        [it.astype(tables.precision(schema), copy=False) for it in parts], axis=1
    )
    empties = [it.is_empty for it in of_texts] + [cells.is_empty] * (cells.is_empty is not None)
    head = state.head if inner else _without_inner(state)
    cells = cells._replace(inputs=tokens | cells.inputs)
    found = _with_cells(head, vectors, cells, empties, schema, notes | more)
    if schema.lettered or not of_texts:
        return found
    unreadable = functools.reduce(operator.and_, (it.unreadable for it in of_texts))
    is_blank = functools.reduce(operator.and_, (it.is_empty for it in of_texts))
    return found._replace(unreadable=unreadable & ~is_blank)


def _with_cells(
    head: Head,
    vectors: Any,
    cells: tables.Cells,
    empties: list[Any],
    schema: Schema,
    notes: dict[str, str],
) -> Start:
    """A row is empty if all of `empties` say so, and it has no code."""
    codes = (
        own for it, own in zip(schema.lettered, cells.strings, strict=False) if it.kind == "code"
    )
    empties = empties and [*empties, *(vectors.graph.look_up(it, {"": 1}, 0) > 0 for it in codes)]
    faults = [functools.reduce(operator.and_, empties)] if empties else []
    faults += [cells.is_bad] * (cells.is_bad is not None)
    strings = (
        np.concatenate([it[:, None] for it in cells.strings], axis=1) if cells.strings else None
    )
    notes = notes | {"inputs": json.dumps(cells.inputs)}
    return Start(head, vectors, notes, None, functools.reduce(operator.or_, faults), strings)


def _without_inner(state: State) -> Head:
    n_letters = len(state.taught_vectorizer().schema.lettered)
    return state.growing.limited_to(0, n_letters) if state.growing else state.head
