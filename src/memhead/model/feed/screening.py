"""What is done to one batch, wherever that runs: its bad rows are found, and the rest encoded."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from memhead.data.batches import Batch
from memhead.data.labels import joining_sign
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError
from memhead.heads.vectors import Vectors
from memhead.model.feed.encoder_choice import sample_of
from memhead.model.feed.lesson_notes import Compared, compared
from memhead.model.feed.training import Examples
from memhead.model.parts.labelling import Labelling
from memhead.model.parts.vectorizer import Vectorizer

T = TypeVar("T")

MOST_BAD_ROWS_LISTED = 1000
_TEXTS_TOLD = 32


@dataclass
class Faults:
    """How many rows are bad, with the place and the fault of the first."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, batch: Batch, problems: Mapping[int, str]) -> Faults:
        rows = sorted(problems)[:MOST_BAD_ROWS_LISTED]
        return cls(len(problems), [f"{batch.where(row)}: {problems[row]}" for row in rows])

    def add(self, more: Faults) -> list[str]:
        """Return those that are listed."""
        listed = more.first[: MOST_BAD_ROWS_LISTED - len(self.first)]
        self.count += more.count
        self.first += listed
        return listed


class Screened(NamedTuple, Generic[T]):
    progress: tuple[str, int, float | None]
    skipped: Faults
    unread: Faults
    """The rows that are kept, though their vectors mean nothing."""
    results: Iterable[T]


@dataclass
class Screening(Generic[T]):
    """Encodes all rows, sound or not. Vectors come from programs, so a bad one is an error."""

    vectorizer: Vectorizer
    labelling: Labelling | None
    """None if the rows need no labels."""
    skip_bad: bool
    work: Callable[[Batch, Encoded], Iterable[T]]
    is_remote: bool

    def __call__(self, batch: Batch) -> tuple[None, Screened[T]]:
        progress, encoded = (batch.source, len(batch), batch.done), self.vectorizer.encode(batch)
        bad = unlabelled(batch, self.labelling) if self.labelling else {}
        if self.skip_bad or batch.vectors is not None:
            bad = encoded.problems | bad
        faults = _not_declined(batch, bad) if self.labelling else bad
        if not self.skip_bad:
            refuse(batch, faults)
        skipped = Faults.of(batch, faults)
        if bad:
            kept = np.delete(np.arange(len(batch)), list(bad))
            places = {row: place for place, row in enumerate(kept.tolist())}
            unreadable = [places[row] for row in encoded.unreadable if row in places]
            problems = {places[row]: it for row, it in encoded.problems.items() if row in places}
            batch, encoded = batch.without(bad), encoded.without(bad)
            encoded = replace(encoded, problems=problems, unreadable=unreadable)
        unread, results = Faults.of(batch, encoded.problems), self.work(batch, encoded)
        return None, Screened(progress, skipped, unread, [*results] if self.is_remote else results)


@dataclass
class Prepared:
    """What a lesson is told of one batch."""

    progress: tuple[str, int, float | None]
    bad: Faults
    n_known: int
    unencoded: Collection[int] = ()
    """The rows that only encoding showed to be bad."""
    n_cut: int = 0
    n_unreadable: int = 0
    shape: tuple[int, int] = (0, 0)
    """Of the vectors that are to be learned."""
    labels: Counter[str] = field(default_factory=Counter)
    compared: Compared | None = None
    some_texts: list[str] = field(default_factory=list)
    to_record: tuple[Batch, Vectors, Encoded] | None = None


@dataclass
class Preparing:
    """Encodes the rows of a lesson that are sound and new."""

    vectorizer: Vectorizer
    labelling: Labelling
    skip_bad: bool
    extras: tuple[int, int]
    """Of the head: see `Encoded.extras`."""
    records: bool
    """Whether all rows go back to the lesson."""
    is_remote: bool

    def __call__(
        self,
        whole: Batch,
        known: set[int],
        known_labels: set[str | None],
        n_compared: int,
        most_sent: float,
    ) -> tuple[Examples | None, Prepared]:
        """Rows are known by their index, or by their labels.

        Rows that go into no record are sent back for a test, up to `most_sent` values.
        """
        bad = unlabelled(whole, self.labelling)
        faults = self._faults(whole, _not_declined(whole, bad))
        if known_labels:
            rows = enumerate(whole.labels or ())
            known = known | {row for row, own in rows if known_labels.issuperset(own)}
        batch = whole.without(dropped := known | bad.keys())
        told = Prepared((whole.source, len(whole), whole.done), faults, len(dropped) - len(bad))
        if not len(batch):
            return None, told
        encoded = self.vectorizer.encode(batch)
        told.n_cut, told.n_unreadable = encoded.n_cut, len(encoded.unreadable)
        if bad := encoded.problems:
            faults.add(self._faults(batch, bad))
            told.unencoded = set(np.delete(np.arange(len(whole)), [*dropped])[[*bad]].tolist())
        sound, kept = batch.without(bad), encoded.without(bad)
        if not len(sound):
            return None, told
        is_unreadable = np.isin(np.arange(len(batch)), list(encoded.unreadable))
        kept = replace(kept, unreadable=np.flatnonzero(np.delete(is_unreadable, [*bad])).tolist())
        vectors, labels = kept.for_head(*self.extras), list(sound.labels or ())
        told.some_texts = sample_of(sound.columns, self.vectorizer.schema, _TEXTS_TOLD)
        if n_compared:
            told.compared = compared(sound, kept.vectors, n_compared, is_remote=self.is_remote)
        told.shape, told.labels = (
            vectors.values.shape,
            Counter(itertools.chain.from_iterable(labels)),
        )
        is_sent = self.records or vectors.values.size <= most_sent
        told.to_record = (sound, vectors, kept) if is_sent else None
        cells = {it.name: sound.columns[it.name] for it in self.vectorizer.schema.of("category")}
        taught = labels if self.labelling.separator else self.labelling.classes(labels)
        return Examples(vectors, list(taught), cells), told

    def _faults(self, batch: Batch, problems: dict[int, str]) -> Faults:
        faults = Faults.of(batch, problems)
        if problems and not self.skip_bad:
            cure = "Mend it, or use `skip_bad=True`"
            if not self.labelling.separator and joining_sign(batch.labels or ()):
                cure += ". Some labels look joined: if so, use `multi_label=True` instead"
            raise MemheadError(f"{faults.first[0]}. {cure}. Nothing was learned.")
        return faults


def unlabelled(batch: Batch, labelling: Labelling) -> dict[int, str]:
    return batch.unlabelled(takes_several=bool(labelling.separator))


def _not_declined(batch: Batch, problems: Mapping[int, str]) -> dict[int, str]:
    """A row that a labelling tool has turned down is left out, but is no fault of its file."""
    return {row: problem for row, problem in problems.items() if row not in batch.declined}


def refuse(batch: Batch, problems: Mapping[int, str]) -> None:
    if problems:
        row = min(problems)
        raise MemheadError(f"{batch.where(row)}: {problems[row]}. Mend it, or take it out.")
