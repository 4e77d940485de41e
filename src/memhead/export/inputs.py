"""The start of an exported graph: the encoder, or a plain input of vectors."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from memhead.encoders.image import OnnxImage, TorchImage
from memhead.encoders.text import OnnxText
from memhead.encoders.text_torch import TorchText
from memhead.export.graph import Graph
from memhead.export.image import image_graph
from memhead.export.text import text_graph
from memhead.heads.memory.readout import unit_length
from memhead.model.vectorizer import Vectorizer


def start(vectorizer: Vectorizer, width: int) -> tuple[Graph, Any, Any, dict[str, str]]:
    """Return a graph, its vectors, which texts are unreadable, and how to prepare its inputs."""
    kinds, encoder = list(vectorizer.schema.kinds.values()), vectorizer.main_encoder
    notes = {"columns": json.dumps(vectorizer.schema.kinds)}
    backend = encoder.load() if encoder and (set(kinds) == {"text"} or kinds == ["image"]) else None
    if isinstance(backend, OnnxText | TorchText):
        graph, vectors, unreadable, more = text_graph(backend)
        return graph, unit_length(vectors), unreadable, notes | more
    if isinstance(backend, OnnxImage | TorchImage):
        graph, vectors = image_graph(backend)
        notes["image_size"] = str(backend.options.image_size)
        return graph, unit_length(vectors), None, notes
    # A table's numbers may lie far from zero, where float32 would blur them.
    graph, dtype = Graph(), np.float64 if "number" in kinds else np.float32
    return graph, graph.input("X", dtype, ["rows", width]), None, notes
