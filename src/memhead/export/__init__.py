"""A model as one ONNX file, which runs without memhead. Internal: use `memhead export`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from memhead import store
from memhead.errors import MemheadError, import_extra
from memhead.model import Model

_MOST_BYTES = 2**31 - 2**20  # Protocol Buffers hold under 2 GiB.


def export_onnx(model: Model, path: Path) -> list[str]:
    """Write the model as it now answers, and return the names of the graph's inputs."""
    onnx = import_extra("onnx", "onnx")
    from memhead.export import heads, inputs

    state = model._ready()
    graph, vectors, notes = inputs.start(state.learned_features(), state.head.n_features or 0)
    probabilities, unknown = heads.answer(graph, state.head, vectors)
    best = graph.op("ArgMax", probabilities, axis=1, keepdims=0)
    probabilities = probabilities.cast(np.float32)
    labels = state.head.labels
    outputs: dict[str, Any] = {
        "label": (graph.op("Gather", np.array(labels, object), best), object, ["rows"]),
        "confidence": (probabilities.reduce("Max", 1), np.float32, ["rows"]),
        "unknown": (unknown, np.bool_, ["rows"]),
        "probabilities": (probabilities, np.float32, ["rows", len(labels)]),
    }
    if graph.n_bytes > _MOST_BYTES:
        raise MemheadError(
            "The model is over 2 GB as ONNX, which is that format's limit. Serve it."
        )
    exported = graph.finish(outputs)
    onnx.helper.set_model_props(exported, notes | {"labels": json.dumps(labels)})
    with store.replacing(path) as file:
        file.write(exported.SerializeToString())
    return [given.name for given in exported.graph.input]
