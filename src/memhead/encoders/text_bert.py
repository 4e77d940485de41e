"""Texts to vectors through a BERT's safetensors, without PyTorch."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from memhead.encoders import bert
from memhead.encoders.hub import Place
from memhead.encoders.identity import TextOptions
from memhead.encoders.onnx_session import has_cuda, session_beside
from memhead.encoders.text import OnnxText
from memhead.encoders.text_recipe import plain_options
from memhead.encoders.text_torch import TorchText
from memhead.errors import import_extra


def text_weights_backend(
    place: Place, files: list[str], options: TextOptions
) -> BertText | TorchText:
    """Load a sentence-transformers model's safetensors, without PyTorch if that can be done."""
    plain = plain_options(place, files, options)
    return BertText(place, files, plain) if plain else TorchText(place, files, options)


class BertText(OnnxText):
    """Words are looked up outside the graph, since onnxruntime would copy the whole table."""

    _known_inputs = (bert.WORD_VECTORS, "attention_mask", "position_ids")

    def __init__(self, place: Place, files: list[str], options: TextOptions) -> None:
        table = bert.word_table(place)
        # A file in the Hub's cache never changes, but the user's own may be written over.
        self._words = table if place.revision else table.copy()
        self._on_gpu: Any = None
        super().__init__(place, files, options)

    def whole_graph(self) -> bytes:
        """The graph that takes ids. Its weights are in the file `graph`."""
        return bert.graph(self.place, self.options.inner_output, takes_ids=True)

    def use_gpu(self) -> None:
        if has_cuda() or not (find_spec("torch") and find_spec("transformers")):
            super().use_gpu()
        else:  # PyTorch's usual build has CUDA, and onnxruntime's has not.
            network = import_extra("transformers", "torch").AutoModel.from_pretrained(
                self.place.folder, local_files_only=True, use_safetensors=True
            )
            if self.place.tuning:
                self.place.tuning.apply_to_network(network)
            self._on_gpu, self._wide = network.float().eval().to("cuda"), None
            self.batch_tokens = TorchText.batch_tokens

    def _graph_file(self, place: Place, files: list[str]) -> Path:
        return place.folder / bert.WEIGHTS

    def _open_session(self, threads: int) -> Any:
        graph = bert.graph(self.place, self.options.inner_output, takes_ids=False)
        return session_beside(self.place, graph, self.graph, threads)

    def _outputs(self, session: Any, names: list[str], given: dict[str, Any]) -> Any:
        feed = {name: given[name].astype(np.int64) for name in ("attention_mask", "position_ids")}
        if self._on_gpu:
            return self._outputs_on_gpu(names, feed | {"input_ids": given["input_ids"]})
        words = self._words[given["input_ids"]].astype(np.float32, copy=False)
        return session.run(names, feed | {bert.WORD_VECTORS: words})

    def _outputs_on_gpu(self, names: list[str], feed: dict[str, Any]) -> Any:
        torch, network = import_extra("torch", "torch"), self._on_gpu
        tensors = {name: torch.tensor(it, device=network.device) for name, it in feed.items()}
        with torch.inference_mode():
            layers = network(**tensors, output_hidden_states=True).hidden_states
        found = {bert.layer_output(number): it for number, it in enumerate(layers)}
        return [(found | {bert.OUTPUT: layers[-1]})[name].cpu().numpy() for name in names]
