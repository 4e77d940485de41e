"""Texts to vectors of unit length: what all backends share, and the one for onnxruntime."""

from __future__ import annotations

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memhead.encoders.base import Encoded, to_unit_length
from memhead.encoders.cores import WideSession, is_crowded
from memhead.encoders.hub import Place
from memhead.encoders.identity import TextOptions
from memhead.encoders.markup import shown_text
from memhead.encoders.onnx_session import move_to_gpu, open_session, usable_cores
from memhead.encoders.quotes import QUOTED, own_text
from memhead.encoders.text_recipe import POOLINGS, output_for, truncation
from memhead.encoders.tokens import Ids, Tokenizer
from memhead.errors import MemheadError, choices_hint

# Far more than a token ever spans. Cutting there saves tokenizing megabytes that are then dropped.
_MOST_CHARACTERS_A_TOKEN = 64
_CHARACTERS_AT_ONCE = 2**19
_TOKENS_A_CALL = 12
"""A call of onnxruntime costs about as much as so many tokens do, since it reads every weight."""
_GRAPH_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


class TextBackend(ABC):
    """A text's vector is the mean of its windows' unit vectors, scaled to unit length."""

    batch_tokens = 512
    """A batch of this size stays within the processor's cache."""

    def __init__(self, options: TextOptions, tokenizer: Tokenizer) -> None:
        if options.quoted not in (None, *QUOTED):
            hint = choices_hint(str(options.quoted), QUOTED)
            raise MemheadError(f"quoted cannot be {options.quoted!r}. {hint}")
        self.options, self.tokenizer, self.windows = options, tokenizer, tokenizer.windows(options)
        self.max_characters = (
            options.max_tokens * self.windows.max_windows * _MOST_CHARACTERS_A_TOKEN
        )

    def __call__(self, texts: Sequence[str]) -> Encoded:
        options, most = self.options, self.max_characters
        shown = [as_read(text, options) for text in texts]
        is_cut = np.array([has_more or len(text) > most for text, has_more in shown])
        read = [text[:most] for text, _ in shown]
        unreadable: list[int] = []

        def embed(rows: Ids) -> NDArray[Any]:
            group = [read[row] for row in rows]
            ids, lengths = self.tokens(group)
            is_cut[rows] |= lengths > self.windows.longest
            unreadable.extend(rows[self._is_unreadable(ids, lengths)].tolist())
            return self._embed(group, ids, lengths)

        sizes = np.array([len(options.prefix) + len(text) for text in read])
        vectors = _in_batches(sizes, _CHARACTERS_AT_ONCE, embed)
        unreadable = [row for row in sorted(unreadable) if texts[row]]
        own, *inner = (np.ascontiguousarray(view) for view in vectors.swapaxes(0, 1))
        return Encoded(own, {}, int(is_cut.sum()), unreadable, next(iter(inner), None), read=read)

    def tokens(self, read: Sequence[str]) -> tuple[Ids, Ids]:
        """Return the padded ids of texts as they were read, and each one's length."""
        whole = [self.options.prefix + text for text in read]
        return self.tokenizer([it.lower() for it in whole] if self.options.lowercase else whole)

    def with_one_window(self) -> Self:
        """The same encoder, reading only the start of a text."""
        other = copy.copy(self)
        other.windows = replace(self.windows, max_windows=1)
        return other

    @abstractmethod
    def run(self, ids: Ids, mask: NDArray[np.bool_]) -> NDArray[Any]:
        """Return a vector for each window."""

    def _views(self, ids: Ids, mask: NDArray[np.bool_]) -> NDArray[Any]:
        """Return (windows, views, features): each window's vector, and any inner layer's."""
        return self.run(ids, mask)[:, None]

    def _lone_views(self, ids: Ids, mask: NDArray[np.bool_]) -> NDArray[Any]:
        """`_views`, when one window is all there is to do."""
        return self._views(ids, mask)

    def _threads(self) -> int:
        """How many batches run at once."""
        return 1

    def _most_padding(self) -> float:
        """How many tokens one text may add to those before it. That changes vectors' last bits."""
        return math.inf

    def _embed(self, texts: list[str], ids: Ids, lengths: Ids) -> NDArray[Any]:
        counts = self.windows.count(lengths)
        owners, firsts = np.repeat(np.arange(len(ids)), counts)[:, None], counts.cumsum() - counts
        numbers = np.arange(len(owners))[:, None] - firsts[owners]
        columns = np.arange(min(ids.shape[1], self.options.max_tokens))
        places, mask = self.windows.places(lengths[owners], numbers, columns)
        tokens, sizes = ids[owners, np.minimum(places, ids.shape[1] - 1)], mask.sum(axis=1)

        def run(rows: Ids) -> NDArray[Any]:
            width = max(1, sizes[rows].max())
            views = self._lone_views if len(sizes) == 1 else self._views
            return views(tokens[rows, :width], mask[rows, :width])

        vectors = _in_batches(sizes, self.batch_tokens, run, self._threads(), self._most_padding())
        vectors = to_unit_length(vectors)
        if len(vectors) == len(ids):
            return vectors
        sums = np.add.reduceat(vectors, firsts)
        return np.where(counts[:, None, None] > 1, to_unit_length(sums), sums)

    def _is_unreadable(self, ids: Ids, lengths: Ids) -> NDArray[np.bool_]:
        """Whether each text is mostly unknown tokens, or has none at all."""
        in_body = self.windows.in_body(lengths[:, None], np.arange(ids.shape[1]))
        unreadable: NDArray[np.bool_] = ~in_body.any(axis=1)
        for row in np.flatnonzero((in_body & (ids == self.tokenizer.unknown_id)).any(axis=1)):
            unreadable[row] = self.tokenizer.worth(ids[row, in_body[row]].tolist()).sum() < 0
        return unreadable


class OnnxText(TextBackend):
    """Each core runs its own batch."""

    _known_inputs: tuple[str, ...] = _GRAPH_INPUTS

    def __init__(self, place: Place, files: list[str], options: TextOptions) -> None:
        if options.pooling not in POOLINGS:
            hint = choices_hint(str(options.pooling), POOLINGS)
            raise MemheadError(f"There is no pooling {options.pooling!r}. {hint}")
        super().__init__(options, Tokenizer.from_file(place.folder / "tokenizer.json"))
        self.place, self.graph = place, self._graph_file(place, files)
        self.tokenizer_json = functools.partial(place.settings, "tokenizer.json")
        self._session = self._open_session(1)
        paths = [place.folder / file for file in files]
        self._wide: WideSession | None = WideSession(self._open_session, paths)
        self._inputs = {it.name: it.type for it in self._session.get_inputs()}
        if other := [name for name in self._inputs if name not in self._known_inputs]:
            raise MemheadError(
                f"{self.graph} takes {other[0]}, and a text encoder is given only "
                f"{', '.join(_GRAPH_INPUTS)}. Export it for feature extraction, or choose another."
            )
        outputs = [output.name for output in self._session.get_outputs()]
        if (output := output_for(options.pooling, outputs)) is None:
            raise MemheadError(
                f"{self.graph} has no output sentence_embedding, so it does not pool by itself. "
                "Choose another pooling."
            )
        self.output, self.width = output, truncation(place, files)

    def use_gpu(self) -> None:
        move_to_gpu(self._session)
        self._wide = None

    def run(self, ids: Ids, mask: NDArray[np.bool_]) -> NDArray[Any]:
        return self._views(ids, mask)[:, 0]

    def _graph_file(self, place: Place, files: list[str]) -> Path:
        return place.folder / next(file for file in files if file.endswith(".onnx"))

    def _open_session(self, threads: int) -> Any:
        return open_session(self.place, self.graph, threads, self.options.inner_output)

    def _lone_views(self, ids: Ids, mask: NDArray[np.bool_]) -> NDArray[Any]:
        return self._views(ids, mask, self._wide and self._wide.if_it_pays())

    def _views(self, ids: Ids, mask: NDArray[np.bool_], session: Any = None) -> NDArray[Any]:
        given = graph_inputs(ids, mask, np.arange(ids.shape[1]), self.options)
        names = [name for name in (self.output, self.options.inner_output) if name]
        outputs = self._outputs(session or self._session, names, given)
        layers = zip(outputs, (self.options.pooling, "mean"), strict=False)
        views = [_pooled(hidden, mask, pooling)[:, : self.width] for hidden, pooling in layers]
        return np.stack(views, axis=1)

    def _outputs(self, session: Any, names: list[str], given: dict[str, Any]) -> Any:
        feed = {
            name: given[name].astype(np.int32 if "int32" in kind else np.int64)
            for name, kind in self._inputs.items()
        }
        return session.run(names, feed)

    def _threads(self) -> int:
        return 1 if is_crowded() else usable_cores()

    def _most_padding(self) -> float:
        return _TOKENS_A_CALL if is_crowded() else 0


def as_read(text: str, options: TextOptions) -> tuple[str, bool]:
    """Return what HTML shows, less quoted replies, and whether the HTML was too long to read."""
    text, has_more = shown_text(text) if options.html else (text, False)
    return own_text(text) if options.quoted == "drop" else text, has_more


def _pooled(hidden: NDArray[Any], mask: NDArray[np.bool_], pooling: str | None) -> NDArray[Any]:
    if hidden.ndim == 2:  # The graph has pooled already.
        return hidden
    if pooling == "cls":
        return hidden[:, 0]
    if pooling == "max":
        return np.asarray(hidden.max(axis=1, where=mask[..., None], initial=-1e9))
    # A sum, since scaling to unit length makes it the mean's direction.
    return np.asarray(mask[:, None, :].astype(hidden.dtype) @ hidden)[:, 0]


def graph_inputs(ids: Any, mask: Any, columns: Any, options: TextOptions) -> dict[str, Any]:
    """All that an encoder's graph may take, as arrays or as an exported graph's tensors."""
    zeros = ids * 0
    positions = zeros + columns + (options.first_position or 0)
    return dict(zip(_GRAPH_INPUTS, (ids, mask, zeros, positions), strict=True))


def _in_batches(
    sizes: Ids,
    most: int,
    embed: Callable[[Ids], NDArray[Any]],
    threads: int = 1,
    padding: float = math.inf,
) -> NDArray[Any]:
    """Embed rows of like size together, so that little is padded, and put them back in order."""
    order = np.argsort(sizes, kind="stable")
    batches = np.split(order, list(_batch_starts(sizes[order].tolist(), most, padding)))
    if len(batches) == 1 or threads == 1:
        parts = list(map(embed, batches))
    else:
        with ThreadPoolExecutor(threads) as pool:
            parts = list(pool.map(embed, batches))
    return np.concatenate(parts)[np.argsort(order)]


def _batch_starts(sizes: list[int], most: int, padding: float) -> Iterator[int]:
    start = 0
    for row, size in enumerate(sizes):
        added = (row - start) * (size - sizes[row - 1])
        if row > start and ((row - start + 1) * size > most or added > padding):
            yield (start := row)
