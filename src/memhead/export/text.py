"""The start of a text model's graph, which takes a row of tokens a text, and makes its windows."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from memhead.encoders import markup, quotes
from memhead.encoders.text import OnnxText, graph_inputs
from memhead.encoders.text_bert import BertText
from memhead.encoders.text_torch import TorchText
from memhead.errors import MemheadError, import_extra
from memhead.export.graph import Graph, Tensor
from memhead.export.networks import converted, fed, loaded, value_of
from memhead.heads.memory.readout import unit_length

TOKEN_INPUTS = ("input_ids", "attention_mask")


class Texts(NamedTuple):
    """What a graph makes of the texts of one column."""

    vectors: Any
    inner: Any
    unreadable: Any
    is_empty: Any


def text_graph(
    backend: OnnxText | TorchText, prefixes: Sequence[str], opset: int
) -> tuple[list[Texts], dict[str, str]]:
    """Return a column's texts for each prefix of the inputs' names, and how to prepare texts."""
    windows, made = backend.windows, {}

    def prepare(graph: Graph) -> dict[str, Tensor]:
        ids, mask = (
            _stacked([graph.input(it + name, np.int64, ["rows", f"{it}tokens"]) for it in prefixes])
            for name in TOKEN_INPUTS
        )
        ids = ids.op("Pad", [0, 0, 0, 1])  # Texts may have no tokens at all.
        lengths, width = mask.sum(axis=1), ids.op("Shape").op("Gather", 1)
        # Each text has a slot for each window that the longest text has.
        counts = windows.count(lengths)
        slots = graph.op("Range", np.int64, 0, counts.max(axis=0), 1)
        is_used = (slots < counts[:, None]).astype(np.int64)
        owners, numbers = (is_used.op("NonZero").op("Gather", axis)[:, None] for axis in (0, 1))
        widest = np.minimum(np.maximum(width - 1, 1), windows.max_tokens)
        columns = graph.op("Range", np.int64, 0, widest, 1)
        places, is_real = windows.places(lengths.op("Gather", owners), numbers, columns)
        tokens = ids.op("Reshape", [-1]).op(
            "Gather", owners * width + np.minimum(places, width - 1)
        )
        made["slots"] = (counts.op("CumSum", 0, exclusive=1)[:, None] + slots) * is_used
        made.update(ids=ids, lengths=lengths, is_used=is_used, mask=is_real)
        return graph_inputs(tokens, is_real, columns, backend.options)

    graph, hidden, rank = fed(*_network(backend), prepare, opset)
    if rank == 3:
        hidden = _pooled(hidden, made["mask"], backend.options.pooling)
    used = made["is_used"].astype(np.float32).op("Unsqueeze", [2])

    def over_windows(view: Any) -> Any:
        if isinstance(backend, OnnxText) and backend.width:
            view = view.op("Slice", [0], [backend.width], [1])
        return unit_length((np.take(unit_length(view), made["slots"], axis=0) * used).sum(axis=1))

    inner, name = None, backend.options.inner_output if isinstance(backend, OnnxText) else None
    if name:
        inner = over_windows(_pooled(value_of(graph, name), made["mask"], "mean"))
    whole = (over_windows(hidden), inner, *_unreadable(backend, made["ids"], made["lengths"]))
    n_rows = made["lengths"].length() // len(prefixes)
    ends = [(n_rows * at, n_rows * (at + 1)) for at in range(len(prefixes))]
    columns = [
        Texts._make(None if it is None else it.op("Slice", *own) for it in whole) for own in ends
    ]
    return columns, _notes(backend)


def _stacked(columns: list[Any]) -> Any:
    """Put one column's rows after another's, so that the network is in the file only once."""
    widths = [it.graph.op("Shape", np.int64, it, start=1) for it in columns]
    widest = functools.reduce(np.maximum, widths)
    pads = (np.concatenate([[0, 0, 0], widest - it], axis=0) for it in widths)
    return np.concatenate(
        [it.op("Pad", own) for it, own in zip(columns, pads, strict=True)], axis=0
    )


def _network(backend: OnnxText | TorchText) -> tuple[Any, str]:
    if isinstance(backend, BertText):
        return loaded(backend.place, backend.graph, backend.whole_graph()), backend.output
    if isinstance(backend, OnnxText):
        return loaded(backend.place, backend.graph), backend.output
    if not backend.takes_ids:
        raise MemheadError(
            "The encoder does more to a text than tokenize it, which an ONNX file cannot. Use "
            "memhead embed, and export a model learned from those vectors."
        )
    ids = import_extra("torch", "torch").tensor([[1, 2, 3, 1], [1, 2, 0, 0]])
    example = dict(zip(TOKEN_INPUTS, (ids, (ids > 0).long()), strict=True))
    return converted(backend.model, backend.forward, example, {0: "rows", 1: "tokens"}), "features"


def _pooled(hidden: Any, mask: Any, pooling: str | None) -> Any:
    mask = mask.astype(np.float32).op("Unsqueeze", [2])
    if pooling == "cls":
        return hidden.op("Gather", [0], axis=1).op("Flatten")
    if pooling == "max":
        return (hidden + (mask - 1.0) * 1e9).max(axis=1)
    return (hidden * mask).sum(axis=1)


def _unreadable(backend: OnnxText | TorchText, ids: Any, lengths: Any) -> tuple[Any, Any]:
    """Also return which texts have no token."""
    graph, tokenizer = ids.graph, backend.tokenizer
    columns = graph.op("Range", np.int64, 0, ids.op("Shape").op("Gather", 1), 1)
    in_body = backend.windows.in_body(lengths[:, None], columns).astype(np.int64)
    worth = graph.op("Gather", np.int64, tokenizer.worth(range(tokenizer.size())), ids)
    is_empty = in_body.sum(axis=1) < 1
    return ((worth * in_body).sum(axis=1) < 0) | is_empty, is_empty


def _notes(backend: OnnxText | TorchText) -> dict[str, str]:
    """The tokenizer is stored ready to use: it cuts, pads and lowers case as the model did."""
    options, windows, tokenizer = backend.options, backend.windows, backend.tokenizer_json()
    cut = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
    tokenizer["truncation"] = cut | {"max_length": windows.longest}
    padding = {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"} | (tokenizer["padding"] or {})
    tokenizer["padding"] = padding | {
        "strategy": "BatchLongest",
        "direction": "Right",
        "pad_to_multiple_of": None,
    }
    if options.lowercase:
        steps = filter(None, [{"type": "Lowercase"}, tokenizer["normalizer"]])
        tokenizer["normalizer"] = {"type": "Sequence", "normalizers": list(steps)}
    notes = {
        "tokenizer": json.dumps(tokenizer),
        "prefix": options.prefix,
        "max_tokens": str(windows.max_tokens),
        "max_windows": str(windows.max_windows),
        "max_characters": str(backend.max_characters),
    }
    if options.html:
        notes["html"] = json.dumps(markup.RULES)
    if options.quoted == "drop":
        notes["quoted"] = json.dumps(quotes.RULES)
    return notes
