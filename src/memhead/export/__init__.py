"""A model as one ONNX file, which runs without memhead. Internal: use `memhead export`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from memhead.errors import MemheadError, import_extra
from memhead.model.model import Model, state_of
from memhead.storage.files import replacing

_MOST_BYTES = 2**31 - 2**20  # Protocol Buffers hold under 2 GiB.


def export_onnx(model: Model, path: Path) -> list[str]:
    """Write the model as it now answers, and return the names of the graph's inputs."""
    onnx = import_extra("onnx", "onnx")
    from memhead.export import heads, inputs

    state = state_of(model)
    head, vectors, notes, unreadable, unread = inputs.start(state)
    shares, unknown = heads.answer(head, vectors, state.taught_vectorizer().schema, state.totals)
    graph, names, labels = vectors.graph, np.array(head.labels, object), model.labels
    best = shares.op("ArgMax", axis=1, keepdims=0)
    shares = shares.astype(np.float32)
    if unreadable is not None:
        unknown = unknown | unreadable
    if unread is not None:
        unknown, shares = unknown | unread, np.where(unread[:, None], 0.0, shares)
    outputs: dict[str, Any] = {
        "label": (graph.op("Gather", object, names, best), ["rows"]),
        "confidence": (shares.max(axis=1), ["rows"]),
        "unknown": (unknown, ["rows"]),
        "probabilities": (shares.op("Gather", np.argsort(names), axis=1), ["rows", len(labels)]),
    }
    if graph.n_bytes > _MOST_BYTES:
        raise MemheadError(
            "The model is over 2 GB as ONNX, which is that format's limit. Serve it."
        )
    exported = graph.finish(outputs)
    onnx.helper.set_model_props(exported, notes | {"labels": json.dumps(labels)})
    with replacing(path) as file:
        file.write(exported.SerializeToString())
    return [given.name for given in exported.graph.input]
