"""The memory of a head with several labels a row: a sample of whole rows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from memhead.errors import MemheadError
from memhead.heads.base import Arrays, Floats, Label, check_lesson
from memhead.heads.growing.memory.blur import blurred_cells, blurred_letters
from memhead.heads.growing.memory.examples import Examples, Places
from memhead.heads.growing.memory.groups import summarised_sample
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.packing import pack_letters, unpack_letters
from memhead.heads.growing.memory.sample import (
    EARLIER_LESSON,
    EARLIER_ROW,
    HAS,
    LACKS,
    ROWS_A_UNIT,
    Marks,
    Sample,
)
from memhead.heads.growing.memory.units import Notes
from memhead.heads.growing.settings import GrowingSettings
from memhead.heads.letters import no_letters
from memhead.heads.vectors import Vectors

MOST_LABELS = 1000


@dataclass(frozen=True, eq=False)
class LabelSetMemory:
    """A value. A label is taken as looked for from its first row on."""

    takes_sets: ClassVar[bool] = True
    settings: GrowingSettings
    given_layout: Layout | None = None
    """With none, the vectors are taken for a plain array."""
    sample: Sample | None = None
    label_rows: dict[Label, int] = field(default_factory=dict)
    """In sorted order, which is that of the sample's marks."""
    n_rows: int = 0
    n_in_lesson: int = 0

    @property
    def n_features(self) -> int | None:
        return self.sample.vectors.shape[1] if self.sample else None

    @property
    def layout(self) -> Layout:
        return self.given_layout or Layout.of_array(self.n_features or 0)

    @property
    def labels(self) -> list[Label]:
        return list(self.label_rows)

    @property
    def has_corrections(self) -> bool:
        return bool(self.sample and self.sample.corrects.any())

    @property
    def sizes(self) -> Floats:
        return np.fromiter(self.label_rows.values(), np.float64, len(self.label_rows))

    @property
    def n_units(self) -> int:
        return len(self.sample.ages) if self.sample else 0

    def learned(
        self,
        vectors: Floats | Vectors,
        labels: Sequence[Collection[Label]],
        notes: Notes,
        threads: int | None,
    ) -> Self:
        """A missing number is NaN in `vectors`."""
        check_lesson(vectors, labels, self.n_features, has_gaps=True)
        if not len(labels):
            return self
        new = sorted({label for own in labels for label in own} - self.label_rows.keys())
        names = _within_limit(sorted([*self.label_rows, *new]))
        columns = {label: column for column, label in enumerate(names)}
        marks: Marks = np.full((len(labels), len(names)), LACKS, np.int8)
        for row, own in enumerate(labels):
            marks[row, [columns[label] for label in own]] = HAS
        for column in map(columns.__getitem__, new):
            marks[: marks[:, column].argmax(), column] = EARLIER_ROW
        layout = self.given_layout or Layout.of_array(Vectors.of(vectors).width)
        matrix: Floats = np.array(vectors, float if layout.numbers else np.float32, order="C")
        layout.check_letters(letters := Vectors.of(vectors).letters)
        sample, size = (
            Sample.of(Vectors(matrix, letters), marks, self.n_rows, notes),
            len(matrix),
        )
        if old := self.sample:
            unmarked = np.where(old.ages < self.n_in_lesson, EARLIER_ROW, EARLIER_LESSON)
            old = old._replace(marks=self._marks(names, unmarked), ages=old.ages + size)
            sample = old.joined(sample)
        added = zip(names, np.count_nonzero(marks == HAS, axis=0).tolist(), strict=True)
        memory = self._with(sample, {it: self.label_rows.get(it, 0) + n for it, n in added})
        return replace(memory, n_rows=self.n_rows + size, n_in_lesson=self.n_in_lesson + size)

    def for_new_lesson(self) -> Self:
        """From now on, all rows so far are of earlier lessons."""
        return replace(self, n_in_lesson=0)

    def emptied(self) -> Self:
        return type(self)(self.settings, self.given_layout)

    def without(self, labels: Iterable[Label]) -> Self:
        """As if it had been taught the same rows without these labels."""
        gone = set(labels)
        counts = {label: rows for label, rows in self.label_rows.items() if label not in gone}
        return self._with(self._rows._replace(marks=self._marks(list(counts))), counts)

    def renamed(self, names: Mapping[Label, Label]) -> Self:
        olds = sorted(self.label_rows, key=lambda label: names.get(label, label))
        counts = {names.get(label, label): self.label_rows[label] for label in olds}
        return self._with(self._rows._replace(marks=self._marks(olds)), counts)

    def joined(self, labels: Sequence[Label], new: Label) -> Self:
        """How many rows they shared is reckoned from the sample."""
        parts, rows = self._marks(labels), self.label_rows
        n_with_any = np.count_nonzero(parts.max(axis=1) == HAS)
        overlap = np.count_nonzero(parts == HAS) / n_with_any if n_with_any else 1
        counts = {label: count for label, count in rows.items() if label not in labels}
        counts[new] = round(sum(rows[label] for label in labels) / overlap)
        marks = self._marks(names := sorted(counts))
        marks[:, names.index(new)] = parts.max(axis=1)
        return self._with(self._rows._replace(marks=marks), {it: counts[it] for it in names})

    def merged(self, other: Self) -> Self:
        """A label that one memory lacks was not looked for in its rows."""
        if not (self.sample and other.sample):
            return other if other.sample else self
        if self.layout.inner != other.layout.inner:
            return self.without_inner().merged(other.without_inner())
        if self.layout.letters != other.layout.letters:
            shared = min(self.layout.letters, other.layout.letters)
            return self.with_letters(shared).merged(other.with_letters(shared))
        if (self.layout, self.n_features) != (other.layout, other.n_features):
            raise MemheadError(
                "The models take different vectors, so they cannot merge. Learn both with the "
                "same encoder and columns."
            )
        pair, names = (self, other), _within_limit(sorted(self.label_rows | other.label_rows))
        mine, theirs = (it._rows._replace(marks=it._marks(names)) for it in pair)
        counts = {label: sum(it.label_rows.get(label, 0) for it in pair) for label in names}
        return replace(self._with(mine.joined(theirs), counts), n_rows=self.n_rows + other.n_rows)

    def adopting(self, part: Self) -> Self:
        """Become a memory that was made again, less what this one has lost since."""
        part = part.with_letters(self.layout.letters)
        return part.without_inner() if part.layout.inner > self.layout.inner else part

    def without_inner(self) -> Self:
        """For the encoder's own vectors alone."""
        if not (inner := self.layout.inner):
            return self
        rows = self.sample and self.sample._replace(vectors=self.sample.vectors[:, inner:].copy())
        return replace(self, given_layout=self.layout.without_inner(), sample=rows)

    def with_letters(self, n_columns: int) -> Self:
        """With those of no more than the first so many columns."""
        if self.layout.letters <= n_columns:
            return self
        rows = self.sample and self.sample._replace(
            letters=self.sample.letters[:, :n_columns].copy()
        )
        return replace(self, given_layout=self.layout.with_letters(n_columns), sample=rows)

    def without_fractions(self) -> Self:
        """No format that lacks them has several labels a row."""
        return self

    def members(self) -> Examples:
        """Every row that it keeps, repeats too."""
        return self._rows.as_examples(self.layout)

    def examples(self) -> Examples:
        return self._rows.distinct(self.layout)

    def examples_since(self, earlier: Self) -> tuple[Examples | None, list[Label]]:
        """No label has rows of its own, so any may have changed."""
        return self.examples(), self.labels

    def blurred(self, least: int, other: float) -> Self:
        vectors, layout = self._rows.vectors.copy(), self.layout
        if layout.columns:
            cells = blurred_cells(layout.cells(vectors), layout, least, other)
            vectors[:, layout.dense(vectors.shape[1]) :] = layout.features(cells)
        letters = blurred_letters(self._rows.letters, least)
        return replace(self, sample=self._rows._replace(vectors=vectors, letters=letters))

    def summarised(self, groups: Places) -> Self:
        """Keep the mean of each group of rows."""
        return replace(self, sample=summarised_sample(self._rows, groups, self.layout))

    def to_state(self) -> tuple[Arrays, dict[str, Any]]:
        arrays = self.sample._asdict() if self.sample else {}
        arrays |= pack_letters("letters", arrays.pop("letters", no_letters(0)))
        if self.sample and (self.sample.weights == 1).all():
            del arrays["weights"]
        return arrays, {"label_rows": [*self.label_rows.values()], "rows": self.n_rows}

    @classmethod
    def from_state(
        cls, settings: GrowingSettings, layout: Layout | None, arrays: Arrays, meta: Any
    ) -> Self:
        sample = None
        if meta["rows"]:
            shape = len(arrays["ages"]), layout.letters if layout else 0
            own = {"weights": np.ones(shape[0], np.float32)} | arrays
            own |= {"letters": unpack_letters(arrays, "letters", shape)}
            sample = Sample._make(own[it] for it in Sample._fields)
        counts = dict(zip(meta["labels"], meta["label_rows"], strict=True))
        return cls(settings, layout, sample, counts, meta["rows"])

    @property
    def _rows(self) -> Sample:
        assert self.sample
        return self.sample

    def _with(self, sample: Sample, counts: dict[Label, int]) -> Self:
        thinned = sample.thinned(ROWS_A_UNIT * self.settings.max_units)
        return replace(self, sample=thinned, label_rows=counts)

    def _marks(self, labels: Sequence[Label], unmarked: Any = EARLIER_LESSON) -> Marks:
        """Return these labels' columns. One that it lacks is filled with `unmarked`."""
        own = np.column_stack([self._rows.marks, np.full(self.n_units, unmarked, np.int8)])
        columns = {label: column for column, label in enumerate(self.label_rows)}
        return own.take([columns.get(label, -1) for label in labels], axis=1)


def _within_limit(labels: list[Label]) -> list[Label]:
    if len(labels) > MOST_LABELS:
        raise MemheadError(
            f"That makes over {MOST_LABELS:,} labels, which is the limit with several a row. Check "
            "that `label` names the right column, and `label_separator` the right sign."
        )
    return labels
