"""Unlabelled rows that are encoded once, and answered again and again as the model learns."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from memhead.data.batches import Batch
from memhead.data.readers.base import column_key
from memhead.data.schema import Column
from memhead.data.tables import number_features
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError
from memhead.model.ask import discovering, ordering, predicting
from memhead.model.feed.inputs import Data, opened
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.predictions import Predictions, joined
from memhead.model.state import State

MOST_ROWS = 20_000
MOST_CHARACTERS = 16_000_000

_PICTURE = b" "
"""Stands in for a picture's bytes, which are not kept."""


@dataclass(frozen=True)
class Inbox:
    """A value. Its rows are numbered from 0, in the order in which they were added."""

    vectorizer: Vectorizer | None = None
    """The model's, or while that is empty, one like that which its first lesson will make."""
    rows: Sequence[Any] = ()
    parts: tuple[Encoded, ...] = ()
    problems: Mapping[int, str] = field(default_factory=dict)
    """Why a row cannot be read. It keeps its number, and is never offered for labelling."""
    n_characters: int = 0

    def fits(self, state: State) -> bool:
        """Whether the model would give these rows the same vectors."""
        mine, its = self.vectorizer, state.vectorizer
        if mine is None or its is None:
            return True
        return (mine.fingerprint, _columns(mine)) == (its.fingerprint, _columns(its))

    def with_rows(self, state: State, rows: Sequence[Any], **reading: Any) -> Inbox:
        kept = [_PICTURE if isinstance(row, bytes) else row for row in rows]
        size = self.n_characters + sum(map(characters_of, kept))
        if len(self.rows) + len(rows) > MOST_ROWS or size > MOST_CHARACTERS:
            raise MemheadError(
                f"An inbox holds up to {MOST_ROWS:,} rows and {MOST_CHARACTERS:,} characters. "
                "Work through the rows in parts."
            )
        if not rows:
            return self
        state = replace(state, vectorizer=state.vectorizer or self.vectorizer)
        parts, problems, first = list(self.parts), dict(self.problems), len(self.rows)
        with opened(state, _data(rows, **reading), keep_empty=True) as inputs:
            for batch, encoded in inputs.every_row():
                problems |= {first + row: why for row, why in encoded.problems.items()}
                parts.append(encoded)
                if _reads_one_text(inputs.vectorizer) and batch.vectors is None:
                    # It may have come in a row under any name, and the next may come bare.
                    (texts,), at = batch.columns.values(), first - len(self.rows)
                    kept[at : at + len(batch)] = texts
                first += len(batch)
        return Inbox(inputs.vectorizer, [*self.rows, *kept], tuple(parts), problems, size)

    def answers(self, state: State, rows: Sequence[int], top: int, explain: int = 0) -> Predictions:
        state, data = self._recalled(state, rows)
        keep = predicting.only_predictions
        return joined(predicting.answers(state, data, top, keep, explain=explain))

    def next_rows(
        self, state: State, labelled: Collection[int], skipped: Collection[int], count: int
    ) -> list[int]:
        """The other rows that it would help most to label, in order."""
        self._check([*labelled, *skipped])
        left = self._readable_without([*labelled, *skipped])
        if not (left and self.vectorizer):
            return []
        doubt = np.ones(len(left))
        if len(state.labels) > 1:
            state, data = self._recalled(state, left)
            found = predicting.answers(state, data, 1, lambda _, it, __: ordering.doubt_of(it))
            doubt = np.concatenate([*found])
        vectors = np.concatenate([part.vectors for part in self.parts])
        numbers = number_features(self.vectorizer.schema, vectors.shape[1])
        points = ordering.as_points(vectors, numbers)
        chosen = ordering.next_rows(points[left], doubt, points[list(labelled)], count)
        return [left[at] for at in chosen]

    def discover(self, state: State, labelled: Collection[int]) -> list[dict[str, Any]]:
        """The groups of `Model.discover` among the other rows, each with its rows' numbers."""
        if not (left := self._readable_without(labelled)):
            return []
        state, data = self._recalled(state, left)
        if isinstance(data.rows[0], dict):  # Without their own ids, they get numbers.
            unwanted = {"id", column_key(state.taught_vectorizer().schema.id or "id")}
            rows = [{k: it[k] for k in it if column_key(k) not in unwanted} for it in data.rows]
            data = replace(data, rows=rows)
        groups = discovering.discover(state, data, None)["groups"]
        return [it | {"rows": [left[int(row["id"]) - 1] for row in it["rows"]]} for it in groups]

    def _readable_without(self, rows: Iterable[int]) -> list[int]:
        return sorted(set(range(len(self.rows))) - {*rows, *self.problems})

    def _check(self, rows: Iterable[int]) -> None:
        for row in rows:
            if not 0 <= row < len(self.rows):
                raise MemheadError(
                    f"The inbox has no row {row}. It has {len(self.rows):,}, numbered from 0."
                )

    def _recalled(self, state: State, rows: Sequence[int]) -> tuple[State, Data]:
        """Return these rows as data, and a state that reads them once without encoding."""
        self._check(rows)
        state.check_can_answer()
        known = [(part, row) for part in self.parts for row in range(len(part.vectors))]
        own = state.taught_vectorizer()
        recall = _Recall(own.schema, own.encoders, own.made_by, (known[row] for row in rows))
        return replace(state, vectorizer=recall), _data([self.rows[row] for row in rows])


@dataclass(frozen=True)
class _Recall(Vectorizer):
    coming: Iterable[tuple[Encoded, int]] = ()
    """Where each row's vector is, in the order in which the rows will be read."""

    def encode(self, batch: Batch) -> Encoded:
        own = list(itertools.islice(self.coming, len(batch)))
        inner = [part.inner[row] for part, row in own if part.inner is not None]
        letters = [part.letters[[row]] for part, row in own if part.letters is not None]
        return Encoded(
            np.array([part.vectors[row] for part, row in own]),
            {at: part.problems[row] for at, (part, row) in enumerate(own) if row in part.problems},
            unreadable=[at for at, (part, row) in enumerate(own) if row in part.unreadable],
            inner=np.array(inner) if inner else None,
            letters=np.concatenate(letters) if letters else None,
        )


def _reads_one_text(vectorizer: Vectorizer) -> bool:
    return list(vectorizer.schema.kinds.values()) == ["text"]


def _columns(vectorizer: Vectorizer) -> list[Column]:
    """A lone text may go by any name."""
    columns = vectorizer.schema.columns
    return [replace(columns[0], name="")] if _reads_one_text(vectorizer) else list(columns)


def characters_of(row: Any) -> int:
    """About what a row takes in JSON."""
    if isinstance(row, dict):
        return sum(len(name) + len(str(cell)) + 6 for name, cell in row.items())
    return len(row)


def _data(rows: Sequence[Any], **reading: Any) -> Data:
    return Data.of(rows, None, reading | {"opens_files": False})
