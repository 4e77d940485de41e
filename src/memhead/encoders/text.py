"""Texts to vectors of unit length, through onnxruntime or sentence-transformers."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.encoders.base import Encoded, to_unit_length
from memhead.encoders.hub import Place
from memhead.encoders.identity import TextOptions
from memhead.encoders.onnx_session import move_to_gpu, open_session, usable_cores
from memhead.encoders.text_recipe import POOLINGS, check_modules
from memhead.errors import MemheadError, choices_hint, import_extra

_BATCH_TOKENS = 512
# Far more than a token ever spans. Cutting there saves tokenizing megabytes that are then dropped.
_MOST_CHARACTERS_A_TOKEN = 64


class OnnxText:
    """Batches hold texts of like length, so little is padded, and each core runs its own batch."""

    def __init__(self, place: Place, files: list[str], options: TextOptions) -> None:
        if options.pooling not in POOLINGS:
            hint = choices_hint(str(options.pooling), POOLINGS)
            raise MemheadError(f"There is no pooling {options.pooling!r}. {hint}")
        self.options = options
        self._tokenizer = _open_tokenizer(place)
        self._n_closing = _closing_tokens(self._tokenizer)
        self.graph = place.folder / next(file for file in files if file.endswith(".onnx"))
        self.tokenizer_json = functools.partial(place.settings, "tokenizer.json")
        self._session = open_session(self.graph, threads=1)
        self._inputs = {
            graph_input.name: graph_input.type for graph_input in self._session.get_inputs()
        }
        outputs = [output.name for output in self._session.get_outputs()]
        self.output = next((n for n in outputs if "hidden" in n or "token" in n), outputs[0])

    def __call__(self, texts: Sequence[str]) -> Encoded:
        most = self.options.max_tokens
        prepared = _prepared(texts, self.options)
        whole = [encoding.ids for encoding in self._tokenizer.encode_batch(prepared)]
        tokens = [
            ids
            if len(ids) <= most
            else ids[: most - self._n_closing] + ids[len(ids) - self._n_closing :]
            for ids in whole
        ]
        order = sorted(range(len(tokens)), key=lambda row: len(tokens[row]))
        batches = list(_batches([tokens[row] for row in order]))
        if len(batches) == 1:
            parts = [self._run(batches[0])]
        else:
            with ThreadPoolExecutor(usable_cores()) as pool:
                parts = list(pool.map(self._run, batches))
        vectors = to_unit_length(np.concatenate(parts))[np.argsort(order)]
        return Encoded(vectors, n_cut=sum(len(ids) > most for ids in whole))

    def use_gpu(self) -> None:
        move_to_gpu(self._session)

    def _run(self, batch: list[list[int]]) -> NDArray[Any]:
        lengths = np.array([len(ids) for ids in batch])
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = np.concatenate(batch)
        given = {"input_ids": padded, "attention_mask": mask, "token_type_ids": padded * 0}
        feed = {
            name: given[name].astype(np.int32 if "int32" in kind else np.int64)
            for name, kind in self._inputs.items()
        }
        hidden: NDArray[Any] = self._session.run([self.output], feed)[0]
        if hidden.ndim == 2:  # The graph has pooled already.
            return hidden
        if self.options.pooling == "cls":
            return hidden[:, 0]
        if self.options.pooling == "max":
            return np.asarray(hidden.max(axis=1, where=mask[..., None], initial=-1e9))
        # A sum, since scaling to unit length makes it the mean's direction.
        return np.asarray(mask[:, None, :].astype(hidden.dtype) @ hidden)[:, 0]


class TorchText:
    """For models with no ONNX file, or with layers after the pooling."""

    def __init__(self, place: Place, files: list[str], options: TextOptions) -> None:
        check_modules(place)
        library = import_extra("sentence_transformers", "torch")
        import_extra("transformers", "torch").logging.disable_progress_bar()
        self.options = options
        self.model = library.SentenceTransformer(
            str(place.folder),
            device="cpu",
            local_files_only=True,
            model_kwargs={"use_safetensors": True},
        )
        self.model.max_seq_length = options.max_tokens

    def __call__(self, texts: Sequence[str]) -> Encoded:
        prefix, most = self.options.prefix, self.options.max_tokens
        prepared = _prepared(texts, replace(self.options, prefix=""))
        vectors = self.model.encode(prepared, prompt=prefix, show_progress_bar=False)
        long = [prefix + text for text in prepared if len(prefix + text) > most // 4]
        tokens = self.model.tokenizer(long, verbose=False)["input_ids"] if long else []
        return Encoded(to_unit_length(vectors), n_cut=sum(len(ids) > most for ids in tokens))

    def use_gpu(self) -> None:
        self.model.to("cuda")


def _prepared(texts: Sequence[str], options: TextOptions) -> list[str]:
    most = options.max_tokens * _MOST_CHARACTERS_A_TOKEN
    prepared = (options.prefix + text[:most] for text in texts)
    return [text.lower() if options.lowercase else text for text in prepared]


def _open_tokenizer(place: Place) -> Any:
    """Return a tokenizer that neither pads nor cuts, whatever its file asks for."""
    import tokenizers

    path = place.folder / "tokenizer.json"
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # Before 1.0, tokenizers raises a bare Exception.
        raise MemheadError(f"{path} is not a tokenizer ({error}). Fetch it again.") from error
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0; transformers may still need an older one.
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _closing_tokens(tokenizer: Any) -> int:
    """How many special tokens, such as [SEP], follow a text. A cut text keeps them."""
    bare, dressed = (tokenizer.encode("a", add_special_tokens=on).ids for on in (False, True))
    return int(dressed[::-1].index(bare[-1])) if bare else 0


def _batches(tokens: list[list[int]]) -> Iterator[list[list[int]]]:
    """Group texts, shortest first, so that a padded batch stays within the processor's cache."""
    batch: list[list[int]] = []
    for ids in tokens:
        if batch and (len(batch) + 1) * len(ids) > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(ids)
    yield batch
