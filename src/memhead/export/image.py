"""The start of a photo model's graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from memhead.encoders import dinov2
from memhead.encoders.colours import colours_of
from memhead.encoders.image import Dinov2Image, OnnxImage, TorchImage
from memhead.errors import import_extra
from memhead.export.graph import Graph, Tensor
from memhead.export.networks import converted, fed, loaded
from memhead.heads.memory.readout import unit_length

_INPUT = "image"


def image_vectors(backend: Dinov2Image | OnnxImage | TorchImage, with_colours: bool) -> Any:
    """Return the encoder's vectors in a new graph, each after the picture's colours if asked."""
    options, side = backend.options, backend.options.image_size
    if isinstance(backend, Dinov2Image):
        network, output = onnx.load_from_string(backend.portable_graph()), dinov2.OUTPUT
    elif isinstance(backend, OnnxImage):
        network, output = loaded(backend.place, backend.graph), backend.output
    else:
        example = {"pixels": import_extra("torch", "images").zeros(2, 3, side, side)}
        network = converted(backend.model, backend.features, example, {0: "rows"})
        output = "features"
    given = network.graph.input[0].name

    def prepare(graph: Graph) -> dict[str, Tensor]:
        image = graph.input(_INPUT, np.uint8, ["rows", side, side, 3]).astype(np.float32)
        scaled = (image - 255.0 * np.array(options.mean)) / (255.0 * np.array(options.std))
        if options.bgr:
            scaled = scaled.op("Gather", [2, 1, 0], axis=3)
        return {given: scaled.op("Transpose", perm=[0, 3, 1, 2])}

    graph, found, rank = fed(network, output, prepare)
    if rank == 3:
        found = found.op("Gather", [0], axis=1).op("Flatten")
    vectors = unit_length(found.op("GlobalAveragePool").op("Flatten") if rank == 4 else found)
    if not with_colours:
        return vectors
    return np.concatenate([colours_of(Tensor(graph, _INPUT, np.uint8), side), vectors], axis=1)
