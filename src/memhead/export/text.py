"""The start of a text model's graph."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from memhead.encoders.text import OnnxText, TorchText
from memhead.errors import import_extra
from memhead.export.graph import Graph, Tensor
from memhead.export.networks import converted, fed, loaded

_TOKEN_INPUTS = ("input_ids", "attention_mask")


def text_graph(backend: OnnxText | TorchText) -> tuple[Graph, Any, dict[str, str]]:
    options = backend.options
    if isinstance(backend, OnnxText):
        network, output = loaded(backend.graph), backend.output
        tokenizer = backend.tokenizer_json()
    else:
        model = backend.model
        ids = import_extra("torch", "torch").tensor([[1, 2, 3, 1], [1, 2, 0, 0]])
        network = converted(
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

    graph, hidden, rank = fed(network, output, prepare)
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
