"""Texts to vectors through sentence-transformers."""

from __future__ import annotations

import functools
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.encoders.base import to_unit_length
from memhead.encoders.hub import Place
from memhead.encoders.identity import TextOptions
from memhead.encoders.text import TextBackend
from memhead.encoders.text_recipe import check_modules
from memhead.encoders.tokens import Ids, Tokenizer
from memhead.errors import import_extra


class TorchText(TextBackend):
    """For models that have no ONNX file and are no plain BERT, or have layers after the pooling.

    A text of one window goes to the library's own `encode`, and the windows of others go as ids.
    """

    batch_tokens = 4096

    def __init__(self, place: Place, files: list[str], options: TextOptions) -> None:
        check_modules(place)
        library = import_extra("sentence_transformers", "torch")
        import_extra("transformers", "torch").logging.disable_progress_bar()
        self.model = library.SentenceTransformer(
            str(place.folder),
            device="cpu",
            local_files_only=True,
            model_kwargs={"use_safetensors": True},
        ).eval()
        if place.tuning:
            place.tuning.apply_to_network(self.model)
        super().__init__(options, self._set_up(place, options.max_tokens))

    def use_gpu(self) -> None:
        self.model.to("cuda")

    def tokenizer_json(self) -> Any:
        return json.loads(self.model.tokenizer.backend_tokenizer.to_str())

    def forward(self, ids: Any, mask: Any) -> Any:
        """The model on PyTorch tensors."""
        features = {"input_ids": ids, "attention_mask": mask}
        if self.options.prefix:  # Some models leave it out of their pooling.
            features["prompt_length"] = self.windows.n_opening
        return self.model(features)["sentence_embedding"][:, : self.model.truncate_dim]

    @functools.cached_property
    def takes_ids(self) -> bool:
        """False for a model that does more to a text than tokenize it, as a chat template does."""
        ids, _ = self.tokenizer([self.options.prefix + "a"])
        try:
            found = to_unit_length(self._run_ids(ids, np.ones(ids.shape, bool)))
            return bool(np.abs(found - to_unit_length(self._encode(["a"]))).max() < 1e-3)
        except Exception:  # The model's own code may raise anything for an input that it lacks.
            return False

    def run(self, ids: Ids, mask: NDArray[np.bool_]) -> Any:
        if self.takes_ids:
            return self._run_ids(ids, mask)
        in_body = self.windows.in_body(mask.sum(axis=1)[:, None], np.arange(ids.shape[1]))
        bodies = (row[own].tolist() for row, own in zip(ids, in_body, strict=True))
        return self._encode([self.model.tokenizer.decode(body) for body in bodies])

    def _set_up(self, place: Place, max_tokens: int) -> Tokenizer:
        self.model.max_seq_length = max_tokens
        return Tokenizer.from_transformers(self.model.tokenizer)

    def _embed(self, texts: list[str], ids: Ids, lengths: Ids) -> NDArray[Any]:
        is_long = self.windows.count(lengths) > 1
        short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
        parts = []
        if len(short):
            parts.append(to_unit_length(self._encode([texts[row] for row in short]))[:, None])
        if len(long):
            parts.append(super()._embed([texts[row] for row in long], ids[long], lengths[long]))
        return np.concatenate(parts)[np.argsort(np.concatenate([short, long]))]

    def _encode(self, texts: list[str]) -> Any:
        return self.model.encode(texts, prompt=self.options.prefix, show_progress_bar=False)

    def _run_ids(self, ids: Ids, mask: NDArray[np.bool_]) -> Any:
        torch = import_extra("torch", "torch")
        given = (torch.tensor(it, device=self.model.device).long() for it in (ids, mask))
        with torch.inference_mode():
            return self.forward(*given).float().cpu().numpy()


class StaticText(TorchText):
    """For a `StaticEmbedding`, as model2vec makes: the mean of vectors that are looked up."""

    def tokenizer_json(self) -> Any:
        return json.loads(self.model.tokenizer.to_str()) | {"post_processor": None}

    def forward(self, ids: Any, mask: Any) -> Any:
        first, *others = self.model
        total = (first.embedding.weight[ids] * mask[..., None]).sum(1)
        features = {"sentence_embedding": total / mask.sum(1, keepdim=True).clamp(min=1)}
        for module in others:
            features = module(features)
        return features["sentence_embedding"][:, : self.model.truncate_dim]

    def _set_up(self, place: Place, max_tokens: int) -> Tokenizer:
        self.model.float().tokenizer.enable_truncation(max_tokens)
        folder = place.folder / place.settings("modules.json")[0]["path"]
        return Tokenizer.from_file(folder / "tokenizer.json", special_tokens=False)
