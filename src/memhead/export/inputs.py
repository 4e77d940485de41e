"""The start of an exported graph: the encoder, or a plain input of vectors."""

from __future__ import annotations

import io
import json
import warnings
from typing import Any

import numpy as np
import onnx

from memhead.encoders.image import OnnxImage, TorchImage
from memhead.encoders.text import OnnxText, TorchText
from memhead.errors import MemheadError, import_extra
from memhead.export.graph import Graph, Tensor
from memhead.heads.memory.readout import unit_length
from memhead.model.vectorizer import Vectorizer

_TOKEN_INPUTS = ("input_ids", "attention_mask")


def start(vectorizer: Vectorizer, width: int) -> tuple[Graph, Any, dict[str, str]]:
    """Return a graph, its vectors, and the notes that say how to prepare its inputs."""
    kinds, encoder = list(vectorizer.schema.kinds.values()), vectorizer.main_encoder
    notes = {"columns": json.dumps(vectorizer.schema.kinds)}
    backend = encoder.load() if encoder and (set(kinds) == {"text"} or kinds == ["image"]) else None
    if isinstance(backend, OnnxText | TorchText):
        graph, vectors, more = _text(backend)
        return graph, unit_length(vectors), notes | more
    if isinstance(backend, OnnxImage | TorchImage):
        graph, vectors = _image(backend)
        return graph, unit_length(vectors), notes | {"image_size": str(backend.options.image_size)}
    # A table's numbers may lie far from zero, where float32 would blur them.
    graph, dtype = Graph(), np.float64 if "number" in kinds else np.float32
    return graph, graph.input("X", dtype, ["rows", width]), notes


def _text(backend: OnnxText | TorchText) -> tuple[Graph, Any, dict[str, str]]:
    options = backend.options
    if isinstance(backend, OnnxText):
        network, output = onnx.load(backend.graph), backend.output
        tokenizer = backend.tokenizer_json()
    else:
        model = backend.model
        ids = import_extra("torch", "torch").tensor([[1, 2, 3, 1], [1, 2, 0, 0]])
        network = _converted(
            model,
            lambda *given: model(dict(zip(_TOKEN_INPUTS, given, strict=True)))[
                "sentence_embedding"
            ],
            dict(zip(_TOKEN_INPUTS, (ids, (ids > 0).long()), strict=True)),
            {0: "rows", 1: "tokens"},
        )
        output, tokenizer = "features", json.loads(model.tokenizer.backend_tokenizer.to_str())

    def prepare(graph: Graph) -> dict[str, Tensor]:
        ids, mask = (graph.input(name, np.int64, ["rows", "tokens"]) for name in _TOKEN_INPUTS)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}

    graph, hidden, rank = _fed(network, output, prepare)
    if rank == 3:
        mask = Tensor(graph, "attention_mask", np.int64).astype(np.float32).op("Unsqueeze", [2])
        if options.pooling == "cls":
            hidden = hidden.op("Gather", [0], axis=1).op("Flatten")
        elif options.pooling == "max":
            hidden = (hidden + (mask - 1.0) * 1e9).max(axis=1)
        else:
            hidden = (hidden * mask).sum(axis=1)

    # The tokenizer is stored ready to use: it cuts, pads and lowers case as the model did.
    cut = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
    tokenizer["truncation"] = cut | {"max_length": options.max_tokens}
    padding = {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"} | (tokenizer["padding"] or {})
    tokenizer["padding"] = padding | {
        "strategy": "BatchLongest",
        "direction": "Right",
        "pad_to_multiple_of": None,
    }
    if options.lowercase:
        steps = filter(None, [{"type": "Lowercase"}, tokenizer["normalizer"]])
        tokenizer["normalizer"] = {"type": "Sequence", "normalizers": list(steps)}
    return graph, hidden, {"tokenizer": json.dumps(tokenizer), "prefix": options.prefix}


def _image(backend: OnnxImage | TorchImage) -> tuple[Graph, Any]:
    options, side = backend.options, backend.options.image_size
    if isinstance(backend, OnnxImage):
        network, output = onnx.load(backend.graph), backend.output
    else:
        example = {"pixels": import_extra("torch", "images").zeros(2, 3, side, side)}
        network = _converted(backend.model, backend.features, example, {0: "rows"})
        output = "features"
    given = network.graph.input[0].name

    def prepare(graph: Graph) -> dict[str, Tensor]:
        image = graph.input("image", np.uint8, ["rows", side, side, 3]).astype(np.float32)
        scaled = (image - 255.0 * np.array(options.mean)) / (255.0 * np.array(options.std))
        return {given: scaled.op("Transpose", perm=[0, 3, 1, 2])}

    graph, found, rank = _fed(network, output, prepare)
    if rank == 3:
        found = found.op("Gather", [0], axis=1).op("Flatten")
    return graph, found.op("GlobalAveragePool").op("Flatten") if rank == 4 else found


def _fed(network: onnx.ModelProto, output: str, prepare: Any) -> tuple[Graph, Any, int]:
    """Put `prepare`'s nodes before a network. Also returns its output, and that output's rank."""
    found = next(it for it in network.graph.output if it.name == output)
    rank = len(found.type.tensor_type.shape.dim)
    graph = Graph(onnx.compose.add_prefix(network, "encoder/"))
    with graph.before() as needed:
        for name, tensor in prepare(graph).items():
            if f"encoder/{name}" in needed:
                graph.supply(f"encoder/{name}", tensor, needed[f"encoder/{name}"])
    return graph, Tensor(graph, f"encoder/{output}", np.float32).astype(np.float32), rank


def _converted(module: Any, forward: Any, example: dict[str, Any], axes: dict[int, str]) -> Any:
    """Trace a PyTorch encoder to ONNX."""
    torch = import_extra("torch", "torch")
    wrapper = torch.nn.Sequential(module)
    wrapper.forward = forward
    content = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                wrapper.eval(),
                tuple(example.values()),
                content,
                input_names=list(example),
                output_names=["features"],
                dynamic_axes=dict.fromkeys(example, axes) | {"features": {0: "rows"}},
                opset_version=17,
                dynamo=False,
            )
    except Exception as error:  # Tracing runs the network's own code, which may raise anything.
        raise MemheadError(
            f"The encoder does not convert to ONNX ({error}). Use memhead embed, and export a "
            "model learned from those vectors."
        ) from error
    return onnx.load_from_string(content.getvalue())
