"""Batches to vectors, by a model's schema and encoders."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from memhead.data.batches import Batch
from memhead.data.readers.base import Source
from memhead.data.schema import CELL_KINDS, Column, Schema
from memhead.data.tables import as_features, number_features
from memhead.encoders import Choice, Encoder
from memhead.encoders.base import Encoded
from memhead.encoders.identity import Identity, Kind
from memhead.encoders.tuning import Tuning
from memhead.errors import MemheadError
from memhead.heads.base import LARGEST_VALUE, Arrays
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.letters import letters_of

_ENCODER_KINDS: dict[Any, Kind] = {"text": "text", "image": "image", "item": "any"}
_BATCH_ROWS = {"image": 128, "text": 1024, "any": 1024}
_TUNING = "tuning."
_VECTOR_BATCH_ROWS = 16384
_TABLE_BATCH_VALUES = 1 << 20
_MOST_RANKED_NUMBERS = 512
"""More numbers than this are measurements of one kind, and are taken as an encoder's would be."""


@dataclass(frozen=True)
class Vectorizer:
    """A vector is each text's embedding, each image's, the numbers, dates and categories."""

    schema: Schema
    encoders: Mapping[Kind, Encoder]
    made_by: str | None = None
    """For a model of vectors, the fingerprint that its first file had, if any."""

    @classmethod
    def create(
        cls, schema: Schema, choice: Choice | None, settings: Mapping[str, Any], made_by: str | None
    ) -> Self:
        """The chosen encoder is for the text, or, where there is none, for the images."""
        kinds = _encoder_kinds(schema)
        if schema.of("item") and not callable(choice):
            raise MemheadError(
                "The inputs are not texts, images, vectors or rows. Give Model an encoder: a "
                "function that turns a list of them into vectors."
            )
        if not kinds and (choice or settings):
            raise MemheadError(
                f"The data holds {schema.describe()}, which need no encoder. Leave it out, or "
                "name a text column with `text`."
            )
        encoders = {kind: Encoder.create(kind, choice, settings) for kind in kinds[:1]}
        encoders |= {kind: Encoder.create(kind, None, {}) for kind in kinds[1:]}
        return cls(schema, encoders, made_by)

    def for_schema(self, schema: Schema) -> Self:
        """Return one for other columns, with the same encoders where they serve."""
        kinds = _encoder_kinds(schema)
        encoders = {it: self.encoders.get(it) or Encoder.create(it, None, {}) for it in kinds}
        return type(self)(schema, encoders)

    @classmethod
    def unpack(cls, arrays: Arrays, values: Mapping[str, Any], choice: Choice | None) -> Self:
        own = {k.removeprefix(_TUNING): it for k, it in arrays.items() if k.startswith(_TUNING)}
        tuned = values.get("tuning")
        tunings = {tuned["kind"]: Tuning.unpack(own, tuned)} if tuned else {}
        identities = (Identity.from_json(it, tunings.get(it["kind"])) for it in values["encoders"])
        encoders = {
            it.kind: Encoder(it, None if at else choice) for at, it in enumerate(identities)
        }
        return cls(Schema.from_json(values["schema"]), encoders, values["made_by"])

    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        encoders = [encoder.identity.to_json() for encoder in self.encoders.values()]
        values = {"schema": self.schema.to_json(), "encoders": encoders, "made_by": self.made_by}
        if not (tuned := self.tuned_encoder):
            return {}, values
        assert tuned.identity.tuning
        arrays, meta = tuned.identity.tuning.pack()
        values["tuning"] = meta | {"kind": tuned.identity.kind}
        return {_TUNING + name: it for name, it in arrays.items()}, values

    def with_tuning(self, kind: Kind, tuning: Tuning | None) -> Self:
        """Return one in which only the encoder of this kind is tuned, if any is."""
        own = self.encoders.items()
        encoders = {at: it.tuned(tuning if at == kind else None) for at, it in own}
        return replace(self, encoders=encoders)

    @property
    def tuned_encoder(self) -> Encoder | None:
        return next((it for it in self.encoders.values() if it.identity.tuning), None)

    @property
    def main_encoder(self) -> Encoder | None:
        """The one that the user chooses and sets."""
        return next(iter(self.encoders.values()), None)

    @property
    def fingerprint(self) -> str:
        """Marks vectors that were made this way."""
        return self.made_by or "+".join(it.identity.fingerprint for it in self.encoders.values())

    def describe(self) -> str:
        names = " and ".join(encoder.identity.name for encoder in self.encoders.values())
        labels = f", with labels from {self.schema.label!r}" * bool(self.schema.label)
        return self.schema.describe() + f", through {names}" * bool(names) + labels

    def load(self, previous: Vectorizer | None) -> None:
        """Load the encoders now, or take them from an earlier version of the model."""
        for kind, encoder in self.encoders.items():
            if previous and kind in previous.encoders:
                encoder.reuse(previous.encoders[kind])
            encoder.load()

    def extras(self, source: Source) -> tuple[int, int]:
        """The width of the inner layers that a source's rows have, and their columns of letters."""
        if source.kind == "vectors":
            return source.inner, source.letters
        return sum(self._inner_widths), len(self.schema.lettered)

    def layout(self, inner: int, letters: int) -> Layout | None:
        """What a new head is told of the vectors, if they are more than a plain array."""
        numbers = sum(it.n_features for it in self.schema.of("number", "date"))
        categories = len(self.schema.of("category"))
        widths = [len(it.identity.probe or ()) for it, _ in self._encoded_columns]
        parts = [*filter(None, self._inner_widths)] * bool(inner) + widths
        if not (inner or letters or numbers or categories or len(widths) > 1):
            return None
        return Layout(
            inner,
            numbers if numbers <= _MOST_RANKED_NUMBERS else 0,
            categories,
            letters,
            letters if self.schema.of("vector") else min(len(self.schema.of("text")), letters),
            tuple(parts) if len(widths) > 1 and all(widths) else (),
            len(self.schema.of("date")) if numbers <= _MOST_RANKED_NUMBERS else 0,
            self.schema.time_place if numbers <= _MOST_RANKED_NUMBERS else None,
        )

    def spans(self, width: int) -> dict[str, list[int]]:
        """The features of each column, in a head's vectors. Some columns may count as one."""
        n_dense = number_features(self.schema, width).start
        names = [" + ".join(it.name for it in columns) for _, columns in self._encoded_columns]
        widths = [len(it.identity.probe or ()) for it, _ in self._encoded_columns]
        runs = list(zip(names, widths, strict=True))
        if not all(widths):
            runs = [(" + ".join(names), n_dense)]
        elif sum(widths) < n_dense:
            runs = [*zip(names, self._inner_widths, strict=True), *runs]
        runs += [(it.name, it.n_features) for it in self.schema.of(*CELL_KINDS)]
        spans, start = {it.name: list[int]() for it in self.schema.of("code")}, 0
        for name, size in runs:
            spans.setdefault(name, []).extend(range(start, start := start + size))
        return spans

    @property
    def _encoded_columns(self) -> list[tuple[Encoder, list[Column]]]:
        """For each run of dense features, its encoder and what that reads."""
        texts = [(self.encoders["text"], it) for it in self.schema.passages]
        others = self.schema.of("image", "item")
        return texts + [(self.encoders[_ENCODER_KINDS[it.kind]], [it]) for it in others]

    @property
    def _inner_widths(self) -> list[int]:
        """A category is too short to need an inner layer."""
        return [
            encoder.identity.inner_width * (columns[0].kind != "category")
            for encoder, columns in self._encoded_columns
        ]

    def batch_rows(self, source: Source) -> int:
        """How many rows to take at once. Refuses a source of another encoder's vectors."""
        if source.encoder and self.fingerprint and source.encoder != self.fingerprint:
            raise MemheadError(
                f"The vectors of {source.name} are from another encoder than the model's. "
                "Make them with the same one, or give the texts or images themselves."
            )
        if source.kind == "vectors":
            return _VECTOR_BATCH_ROWS
        width = sum(column.n_features for column in self.schema.columns)
        most = max(_TABLE_BATCH_VALUES // max(width, 16), 1)
        return min((_BATCH_ROWS[kind] for kind in self.encoders), default=most)

    def encode(self, batch: Batch) -> Encoded:
        """Return a vector for every row, even a bad one, with NaN for a missing number."""
        if batch.vectors is not None:
            own = replace(_checked(Encoded(batch.vectors)), letters=batch.letters)
            if batch.inner is None:
                return own
            more = _checked(Encoded(batch.inner))
            return replace(own, inner=more.vectors, problems=more.problems | own.problems)
        schema, parts, strings = self.schema, [], dict(batch.columns)
        for encoder, columns in self._encoded_columns:
            parts.append(_checked(_encoded(encoder, columns, batch)))
            strings[columns[0].name] = parts[-1].read or strings[columns[0].name]
        inner = [it.inner for it, width in zip(parts, self._inner_widths, strict=True) if width]
        has_input = np.full(len(batch), bool(schema.of("image", "item")))
        for column in schema.columns:
            if column.kind in CELL_KINDS:
                features, has_value = as_features(column, batch.columns[column.name])
                parts.append(Encoded(features))
            else:
                has_value = np.array(
                    [isinstance(it, str) and it != "" for it in batch.columns[column.name]], bool
                )
            has_input |= has_value & (column.kind != "date" or "date" in schema.needed_kinds)

        problems = dict.fromkeys(np.flatnonzero(~has_input).tolist(), "its input is empty")
        problems |= batch.bad_cells
        for part in reversed(parts):
            problems |= part.problems
        lettered = [strings[it.name] for it in schema.lettered]
        numbered = [it.is_numbered for it in schema.lettered]
        return Encoded(
            np.ascontiguousarray(np.hstack([part.vectors for part in parts])),
            problems | batch.bad_rows,
            sum(part.n_cut for part in parts),
            () if lettered else _unreadable(parts, schema, batch),
            np.hstack(inner) if inner else None,  # type: ignore[arg-type]
            letters_of(lettered, len(batch), numbered) if lettered else None,
        )


def _encoder_kinds(schema: Schema) -> list[Kind]:
    kinds = [kind for column_kind, kind in _ENCODER_KINDS.items() if schema.of(column_kind)]
    return [*kinds, "text"] if schema.passages and "text" not in kinds else kinds


def _encoded(encoder: Encoder, columns: list[Column], batch: Batch) -> Encoded:
    cells = cells_to_encode(columns, batch)
    if columns[0].kind == "category":
        names = {name: place for place, name in enumerate(dict.fromkeys(cells))}
        return Encoded(encoder.encode(list(names)).vectors[[names[it] for it in cells]])
    return encoder.encode(cells)


def cells_to_encode(columns: list[Column], batch: Batch) -> Any:
    """Several columns are read as one text."""
    if len(columns) == 1:
        return batch.columns[columns[0].name]
    rows = zip(*(batch.columns[it.name] for it in columns), strict=True)
    return ["\n".join(filter(None, pieces)) for pieces in rows]


def _unreadable(parts: list[Encoded], schema: Schema, batch: Batch) -> list[int]:
    """The rows of which the encoder can read no text."""
    pairs = [it for it in zip(parts, schema.passages, strict=False) if it[1][0].kind == "text"]
    suspects = sorted({row for part, _ in pairs for row in part.unreadable})
    for part, columns in pairs:
        own, cells = set(part.unreadable), batch.columns[columns[0].name]
        suspects = [row for row in suspects if row in own or not cells[row]]
    return suspects


def _checked(encoded: Encoded) -> Encoded:
    """Note the rows that hold NaN, infinity or a huge value, and put zeros in their place."""
    vectors = encoded.vectors.astype(np.result_type(encoded.vectors.dtype, np.float32), copy=False)
    sound = np.abs(vectors) <= LARGEST_VALUE
    if sound.all():
        return replace(encoded, vectors=vectors)
    problems = {}
    for row in np.flatnonzero(~sound.all(axis=1)).tolist():
        feature = int(sound[row].argmin())
        value = vectors[row, feature]
        found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        problems[row] = f"feature {feature + 1} is {found}, not a number within ±{LARGEST_VALUE:g}"
    return replace(
        encoded, vectors=np.where(sound, vectors, 0), problems=problems | encoded.problems
    )
