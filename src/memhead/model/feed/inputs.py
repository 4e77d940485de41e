"""The first part of every verb that takes data: from the caller's rows to encoded batches."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Generic, Self, TypeAlias, TypeVar

from memhead.data.batches import Batch, BatchReader, Stream
from memhead.data.binding import Binding
from memhead.data.detection import LABEL_NAMES, TEXT_NAMES
from memhead.data.labels import Labels, given_labels
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, Source, column_key
from memhead.data.readers.cursors import fetched
from memhead.data.readers.index import without_index
from memhead.data.readers.parts import as_one_table
from memhead.data.schema import NO_TIME, Reading, Schema
from memhead.data.settling import settle
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError, choices_hint, counted
from memhead.model.feed.encoder_choice import first_vectorizer
from memhead.model.feed.screening import Faults, Screening
from memhead.model.feed.workers import WORKERS, Held
from memhead.model.parts.labelling import Labelling
from memhead.model.parts.options import Options
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State
from memhead.model.vocabulary import vocabulary

T = TypeVar("T")

Progress: TypeAlias = Callable[[str, int, float | None], None]
"""Takes a source's name, the rows just done, and the share of the source done, if known."""

LACKING = (
    "These vectors lack something else that the model reads (the texts' letters, the encoder's "
    "inner layer or the photos' colours), "
)
KEEPING = "To use those, give the texts or photos, or a new file from `Model.embed_to`."
_FOR_USERS = ("label", "id", "text", "only", "columns", "time", "decimal", "encoding")
_ONE_COLUMN = {
    "label": "A model has one label column. Learn a model for each, or put a row's labels in one "
    "column, with `multi_label=True`.",
    "id": "A row has one id. Join those columns into one.",
}
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Data:
    """What a caller hands to a verb."""

    rows: Any
    labels: list[Labels] | None
    reading: Reading
    progress: Progress | None
    echo: bool = False
    skip_bad: bool = False
    is_lesson: bool = False
    """Only a lesson chooses the encoder by its language, since no other verb keeps the choice."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", fetched(self.rows))  # A verb may open them twice.

    @classmethod
    def of(
        cls,
        rows: Any,
        labels: Any,
        reading: Mapping[str, Any],
        progress: Progress | None = None,
        **options: bool,
    ) -> Self:
        for name in reading.keys() - {it.name for it in fields(Reading)}:
            raise MemheadError(f"There is no option {name!r}. {choices_hint(name, _FOR_USERS)}")
        for option, cure in _ONE_COLUMN.items():
            if isinstance(names := reading.get(option), list | tuple | set):
                raise MemheadError(f"`{option}` takes one column's name, not {names!r}. {cure}")
        given = None if labels is None else given_labels(labels)
        return cls(rows, given, Reading(**reading), progress, **options)

    @classmethod
    def if_any(
        cls,
        rows: Any,
        labels: Any,
        reading: Mapping[str, Any],
        progress: Progress | None = None,
        **options: bool,
    ) -> Self | None:
        """For a verb that can do without data. A mistyped option is refused then too."""
        if rows is None and labels is not None:
            raise MemheadError("Labels were given with no data. Give their rows too, or neither.")
        data = cls.of(rows, labels, reading, progress, **options)
        return None if rows is None else data


class Inputs:
    """Data that is open for one reading by one model. A new model's schema is settled here."""

    def __init__(self, state: State, data: Data, sources: list[Source]) -> None:
        self.data, self.sources = data, sources
        self.vectorizer = state.vectorizer or _new_vectorizer(sources, data, state.options)
        self.labelling, schema = state.labelling, self.vectorizer.schema
        named, own = data.reading.time, schema.time or NO_TIME
        if named and column_key(named) != column_key(own) and not state.has_only_descriptions:
            raise MemheadError(
                f"The model's `time` is {own!r}, not {named!r}, and was fixed when the model was "
                "made. Leave the option out, or make a copy that has it, with `Model.rebuild`."
            )
        separator, known = self.labelling.separator, vocabulary(state)
        self.reader = BatchReader(schema, data.reading, data.labels, data.echo, separator, known)
        self.workers, self._old_names = WORKERS.get(), state.old_names

    @property
    def extras(self) -> tuple[int, int]:
        """Those that all sources have: see `Encoded.extras`."""
        pairs = [self.vectorizer.extras(source) for source in self.sources] or [(0, 0)]
        return min(inner for inner, _ in pairs), min(letters for _, letters in pairs)

    def settled_schema(self, letters: bool) -> Schema:
        """The schema that a new model takes from these rows."""
        data = self.data
        return settle(_to_settle_from(self.sources, data), data.reading, data.labels, letters)

    def streams(self, *, labelled: bool) -> list[Stream]:
        """Check that all sources fit, so that a missing column does not wait for a long file."""
        sizes = [(it, self.vectorizer.batch_rows(it)) for it in self.sources if it.columns]
        calls = [(it.file, partial(_bound, self.reader, it, labelled)) for it, _ in sizes]
        pairs = zip(sizes, self.workers.at_files(calls), strict=True)
        return [Stream(source, binding, size) for (source, size), binding in pairs]

    def read(
        self, streams: Iterable[Stream], look: Callable[[Batch], T], *, labelled: bool
    ) -> Iterator[tuple[Stream, Held, T]]:
        """Give each batch, and what `look` finds in it. Needed labels get today's names."""
        labelling = self.labelling
        renames = labelled and (self._old_names or (labelling.separator and labelling.none_label))
        looking = _Looking(look, labelling if renames else None, self._old_names)
        return self.workers.read(self.reader, streams, looking)

    def each(
        self,
        work: Callable[[Batch, Encoded], Iterable[T]],
        *,
        labelled: bool = False,
        runs_here: bool = False,
    ) -> Iterator[tuple[Faults, Iterable[T]]]:
        """Have the workers encode each batch and work on it. Give its unread rows and results."""
        if runs_here and self.workers.are_remote:
            for unread, (pair,) in self.each(_as_they_are, labelled=labelled):
                yield unread, work(*pair)
            return
        labelling, workers = self.labelling if labelled else None, self.workers
        step = Screening(self.vectorizer, labelling, self.data.skip_bad, work, workers.are_remote)
        batches = self.read(self.streams(labelled=labelled), len, labelled=labelled)
        jobs, skipped = ((held,) for _, held, _ in batches), Faults()
        for _, screened in workers.map(step, jobs, self.vectorizer.encoders.values()):
            for fault in skipped.add(screened.skipped):
                _log.info("Skipped %s.", fault)
            yield screened.unread, screened.results
            self.report(*screened.progress)
        self.reader.finish()
        if skipped.count:
            _log.warning("Skipped %s.", counted(skipped.count, "bad row"))

    def every_row(self, *, labelled: bool = False) -> Iterator[tuple[Batch, Encoded]]:
        """Bring all rows here, with their vectors."""
        return (pair for _, pairs in self.each(_as_they_are, labelled=labelled) for pair in pairs)

    def report(self, source: str, n_rows: int, done: float | None) -> None:
        if self.data.progress and n_rows:
            self.data.progress(source, n_rows, done)


def _new_vectorizer(sources: list[Source], data: Data, options: Options) -> Vectorizer:
    source = _to_settle_from(sources, data)
    schema = settle(source, data.reading, data.labels, options.letters)
    return first_vectorizer(schema, source, options, by_language=data.is_lesson)


def _to_settle_from(sources: list[Source], data: Data) -> Source:
    """The first table as a whole, however many parts it has, and without an index of pandas."""
    reading = data.reading
    labels = [reading.label] if reading.label else ["label", *LABEL_NAMES]
    table = as_one_table(sources, labels)
    own = set(map(column_key, table.columns)) - set(map(column_key, table.index))
    named = [reading.label, reading.id, *reading.text, *reading.only, *reading.columns, "id"]
    # With no other column that could hold the labels, an index may.
    has_labels = data.labels is not None or not own.isdisjoint(labels)
    return without_index(table, [*filter(None, named), *([] if has_labels else labels)])


def _bound(reader: BatchReader, source: Source, labelled: bool) -> Binding:
    """A part is bound as a copy, so that the first rows of thousands do not all stay in memory."""
    return reader.bind(source if source.partition is None else replace(source), labelled)


def _as_they_are(batch: Batch, encoded: Encoded) -> list[tuple[Batch, Encoded]]:
    return [(batch, encoded)]


@dataclass
class _Looking(Generic[T]):
    look: Callable[[Batch], T]
    labelling: Labelling | None
    """None if no label is to be renamed."""
    old_names: Mapping[str, str]
    redirected: set[str] = field(default_factory=set)

    def __call__(self, batch: Batch) -> tuple[Batch, T]:
        if self.labelling:
            names, labels = self.old_names, batch.labels or ()
            for old in sorted(
                {it for own in labels for it in own if it in names} - self.redirected
            ):
                self.redirected.add(old)
                _log.warning("Rows labelled %r go to its new name, %r.", old, names[old])
            batch = replace(batch, labels=[self.labelling.today(own, names) for own in labels])
        return batch, self.look(batch)


@contextlib.contextmanager
def opened(state: State, data: Data, *, keep_empty: bool = False) -> Iterator[Inputs]:
    vectorizer, columns = state.vectorizer, {**state.options.columns, **data.reading.columns}
    reading = replace(data.reading, columns=columns, joins_texts=state.has_only_descriptions)
    data = replace(data, reading=reading)
    schema = vectorizer.schema if vectorizer else None
    is_text = schema is not None and set(schema.needed_kinds) == {"text"}
    takes_lines = is_text and not (data.reading.text or data.reading.id)
    hints = Hints(
        names=data.reading.expected_names(schema),
        encoding=data.reading.encoding,
        keep_empty=keep_empty,
        text_names=(*TEXT_NAMES, "id") if takes_lines else (),
        takes_items="any" in vectorizer.encoders if vectorizer else callable(state.options.encoder),
        inputs=list(schema.kinds) if schema else (),
    )
    with open_sources(data.rows, hints, WORKERS.get().at_files) as sources:
        yield Inputs(state, data, sources)
