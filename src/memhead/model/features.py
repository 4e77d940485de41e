"""Rows to vectors, by a model's layout and encoders."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memhead.encoders import Choice, Encoder
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError
from memhead.heads.base import LARGEST_VALUE
from memhead.model.columns import Binding, Layout, Reading, bind, lone_kind
from memhead.readers.base import Chunk, Source, empty_error
from memhead.readers.cells import MISSING, as_label, as_numbers, as_text

CATEGORY_WIDTH = 16
"""A category is this many bits of its hash. It is part of the file format."""

_CHUNK_ROWS = {"image": 128, "text": 1024, "any": 1024}
_PLAIN_CHUNK_ROWS = 16384


@dataclass(frozen=True)
class Batch:
    """A chunk of a source, with what is needed to read it."""

    source: Source
    binding: Binding
    chunk: Chunk

    def __len__(self) -> int:
        return len(self.chunk)

    def cells(self, name: str) -> Any:
        """The cells of one of the layout's columns."""
        return self.chunk.columns[self.binding.inputs.get(name, "input")]

    def texts(self, column: str | None) -> list[str] | None:
        """The cells of the source's label or id column, if it has one."""
        return None if column is None else list(map(as_label, self.chunk.columns[column]))

    def image(self, name: str, row: int) -> Any:
        """An image cell as a path, or as the bytes or the picture that it is."""
        cell = self.cells(name)[row]
        if isinstance(cell, os.PathLike):
            return (self.source.folder or Path()) / cell
        if isinstance(cell, bytes) or hasattr(cell, "getbands"):
            return cell
        if not self.binding.opens_files:
            raise MemheadError("Images cannot be given by name here. Send the images themselves.")
        return (self.source.folder or Path()) / str(cell).strip() if as_text(cell) else None

    def where(self, row: int) -> str:
        return self.source.where(self.chunk, row)


@dataclass(frozen=True)
class Features:
    """A vector is the text's embedding, then each image's, the numbers, and the categories."""

    layout: Layout
    encoders: Mapping[str, Encoder]
    """By kind: "text", "image" or "any"."""
    made_by: str | None = None
    """For a model of vectors, the fingerprint that its first file had, if any."""

    @classmethod
    def create(cls, layout: Layout, choice: Choice | None, options: Mapping[str, Any]) -> Self:
        """The chosen encoder is for the text, or, where there is none, for the images."""
        needs = {"text": "text", "image": "image", "item": "any"}
        kinds = [needs[kind] for kind in needs if layout.named(kind)]
        if layout.named("item") and not callable(choice):
            raise MemheadError(
                "The inputs are not texts, images, vectors or rows. Give Model an encoder: a "
                "function that turns a list of them into vectors."
            )
        if not kinds and (choice or options):
            raise MemheadError(
                f"The data holds {layout.describe()}, which need no encoder. Leave it out, or "
                "name a text column with --text."
            )
        encoders = {kind: Encoder.create(kind, choice, options) for kind in kinds[:1]}
        return cls(layout, encoders | {kind: Encoder.create(kind, None, {}) for kind in kinds[1:]})

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any], choice: Choice | None) -> Self:
        columns = tuple((name, kind) for name, kind in meta["columns"])
        encoders = {
            identity["kind"]: Encoder(identity, None if place else choice)
            for place, identity in enumerate(meta["encoders"])
        }
        return cls(
            Layout(columns, meta["label"], meta["id"], meta["decimal"]), encoders, meta["made_by"]
        )

    def to_meta(self) -> dict[str, Any]:
        return vars(self.layout) | {
            "encoders": [e.identity for e in self.encoders.values()],
            "made_by": self.made_by,
        }

    def describe(self) -> str:
        names = " and ".join(encoder.name for encoder in self.encoders.values())
        labels = f", with labels from {self.layout.label!r}" * bool(self.layout.label)
        return self.layout.describe() + f", through {names}" * bool(names) + labels

    def load_encoders(self, previous: Features | None) -> None:
        for kind, encoder in self.encoders.items():
            if previous and kind in previous.encoders:
                encoder.reuse(previous.encoders[kind])
            encoder.load()

    def with_id(self, column: str) -> Features:
        return dataclasses.replace(self, layout=dataclasses.replace(self.layout, id=column))

    @property
    def fingerprint(self) -> str:
        """Marks vectors that were made this way."""
        return self.made_by or "+".join(encoder.fingerprint for encoder in self.encoders.values())

    @property
    def takes_items(self) -> bool:
        """Whether Python values go to the encoder unread."""
        return "any" in self.encoders

    def number_features(self, width: int) -> slice:
        """Where the numbers lie in a vector. Only they can be missing."""
        stop = width - CATEGORY_WIDTH * len(self.layout.named("category"))
        return slice(stop - len(self.layout.named("number")), stop)

    def batches(self, source: Source, reading: Reading, *, needs_labels: bool) -> Iterator[Batch]:
        """Check that a source fits, and return its chunks."""
        if not source.columns:  # An empty list fits any model.
            return iter(())
        self._check_kind(source)
        binding = bind(self.layout, source, reading, needs_labels=needs_labels)
        size = min((_CHUNK_ROWS[kind] for kind in self.encoders), default=_PLAIN_CHUNK_ROWS)

        def read() -> Iterator[Batch]:
            chunk = None
            for chunk in source.chunks(_PLAIN_CHUNK_ROWS if source.kind == "vectors" else size):
                yield Batch(source, binding, chunk)
            if chunk is None and source.file:
                raise empty_error(source.name)

        return read()

    def encode(self, batch: Batch, rows: Sequence[int]) -> Encoded:
        """Return the vectors of some rows, with NaN for a missing number.

        Problems are keyed by the position in `rows`, and those rows' vectors are still usable.
        """
        if batch.source.kind == "vectors":
            vectors = batch.cells("input")
            return _checked(Encoded(vectors if len(rows) == len(vectors) else vectors[rows]))

        def cells(name: str) -> Any:
            column = batch.cells(name)
            return column if len(rows) == len(column) else [column[row] for row in rows]

        parts, filled = [], np.zeros(len(rows), bool)
        if names := self.layout.named("text"):
            pieces = zip(*(map(as_text, cells(name)) for name in names), strict=True)
            texts = ["\n".join(filter(None, piece)) for piece in pieces]
            parts.append(_checked(self.encoders["text"].encode(texts)))
            filled |= [bool(text) for text in texts]
        for name in self.layout.named("image"):
            images = [batch.image(name, row) for row in rows]
            parts.append(_checked(self.encoders["image"].encode(images)))
            filled[:] = True
        for name in self.layout.named("item"):
            parts.append(_checked(self.encoders["any"].encode(cells(name))))
            filled[:] = True
        for name in self.layout.named("number"):
            parts.append(_numbers(name, cells(name), batch.binding.decimal))
            filled |= ~np.isnan(parts[-1].vectors[:, 0])
        for name in self.layout.named("category"):
            parts.append(Encoded(np.array([_category_code(as_text(c)) for c in cells(name)])))
            filled |= parts[-1].vectors[:, 0] != 0

        problems = dict.fromkeys(np.flatnonzero(~filled).tolist(), "its input is empty")
        for part in reversed(parts):
            problems |= part.problems
        vectors = np.hstack([part.vectors for part in parts])
        return Encoded(vectors, problems, sum(part.n_cut for part in parts))

    def _check_kind(self, source: Source) -> None:
        kinds = [kind for _, kind in self.layout.columns]
        if source.kind == "vectors" and self.layout.named("number", "category"):
            raise MemheadError(
                f"The model matches columns by name ({self.layout.describe()}), but "
                f"{source.name} has no names. Give a table, a frame or dicts."
            )
        if source.encoder and self.fingerprint and source.encoder != self.fingerprint:
            raise MemheadError(
                f"The vectors of {source.name} are from another encoder than the model's. "
                "Make them with the same one, or give the texts or images themselves."
            )
        if source.kind in ("images", "items"):
            found = lone_kind(source)
            # Strings may be image paths, and any other value may be written as text.
            is_text = found != "image" and set(kinds) == {"text"}
            is_image = found != "item" and kinds == ["image"]
            if not (is_text or is_image or kinds == ["item"]):
                raise MemheadError(
                    f"The model reads {self.layout.describe()}, but {source.name} holds {found}s. "
                    "Give data like that which it learned, or start a new model."
                )


def _checked(encoded: Encoded) -> Encoded:
    """Note the rows that hold NaN, infinity or a huge value, and put zeros in their place."""
    vectors = encoded.vectors.astype(np.result_type(encoded.vectors.dtype, np.float32), copy=False)
    sound = np.abs(vectors) <= LARGEST_VALUE
    if sound.all():
        return Encoded(vectors, encoded.problems, encoded.n_cut)
    problems = {}
    for row in np.flatnonzero(~sound.all(axis=1)).tolist():
        feature = int(sound[row].argmin())
        value = vectors[row, feature]
        found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        problems[row] = f"feature {feature + 1} is {found}, not a number within ±{LARGEST_VALUE:g}"
    return Encoded(np.where(sound, vectors, 0), problems | encoded.problems, encoded.n_cut)


def _numbers(name: str, cells: Sequence[Any], mark: str) -> Encoded:
    values = as_numbers(cells, mark)
    bad = np.flatnonzero(np.abs(values) > LARGEST_VALUE).tolist()
    values[bad] = np.nan
    problems = {
        row: f"{as_text(cells[row])[:40]!r} in the column {name!r} is not a finite number within "
        f"±{LARGEST_VALUE:g} with the decimal mark {mark!r}"
        for row in bad
    }
    return Encoded(values[:, None], problems)


@functools.lru_cache(maxsize=4096)
def _category_code(value: str) -> NDArray[np.float32]:
    """±1 for each bit of the value's hash, scaled to unit length, or zeros if it is missing.

    Two values share a code once in 65,536 pairs, and a new one needs no room of its own.
    """
    if value.lower() in MISSING:
        return np.zeros(CATEGORY_WIDTH, np.float32)
    spelling = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    digest = hashlib.sha256(spelling.encode()).digest()
    bits = np.unpackbits(np.frombuffer(digest, np.uint8))[:CATEGORY_WIDTH]
    return np.asarray((2.0 * bits - 1) / CATEGORY_WIDTH**0.5, np.float32)
