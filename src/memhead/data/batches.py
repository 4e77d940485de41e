"""Rows as a schema types them, with their ids, labels and places, from the reader to the answer."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from memhead.data.binding import NUMBERED_IN, Binding, bind
from memhead.data.cells import as_label, as_text, as_written, join_cells
from memhead.data.dates import read_dates
from memhead.data.labels import Labels, as_labels, as_learned
from memhead.data.own_files import with_cells_unescaped
from memhead.data.readers.base import Chunk, Source, empty_error, repeats_of
from memhead.data.schema import Reading, Schema
from memhead.data.spellings import Spellings, Vocabulary
from memhead.data.tables import read_categories, read_numbers
from memhead.errors import MemheadError, counted

_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Batch:
    """Some rows of one source. It is plain data, and can go to another process."""

    source: str
    place_prefix: str
    places: Sequence[Any]
    """Each row's line, row number or image file."""
    ids: Sequence[Any]
    """From the id column, or else the image's path, or the row's number in all sources from 1."""
    has_id_column: bool
    columns: dict[str, Any]
    """By the schema's names: strings, an array of numbers with NaN for none, images or items."""
    vectors: Any
    """An array in place of `columns`, for rows that came as vectors."""
    labels: Sequence[Labels] | None
    bad_rows: dict[int, str]
    """Why a row could not be parsed, by its index."""
    bad_cells: dict[int, str]
    done: float | None
    """The share of the source that has been read, where that is known."""
    echo: Sequence[tuple[str, Sequence[str]]] = ()
    """If asked for, each of the source's columns, with its name and its cells as text."""
    inner: Any = None
    """The encoder's inner layer, where that came with `vectors`."""
    letters: Any = None
    """Likewise."""
    declined: frozenset[int] = frozenset()
    """The rows whose labels a labelling tool has turned down. They have none here."""

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int) -> str:
        return f"{self.place_prefix}{self.places[row]}"

    def numbering(self) -> dict[str, list[str]]:
        """If the ids only number the rows, the column by which a later lesson can tell that."""
        return {} if isinstance(self.ids[0], str) else {NUMBERED_IN: [self.source] * len(self)}

    def without(self, dropped: Any) -> Batch:
        """Return the batch less the rows whose indices are in `dropped`."""
        if not dropped:
            return self
        rows = [row for row in range(len(self)) if row not in dropped]

        def kept(values: Any) -> Any:
            if isinstance(values, dict):
                return {new: values[row] for new, row in enumerate(rows) if row in values}
            if isinstance(values, np.ndarray):
                return values[rows]
            return values and [values[row] for row in rows]

        fields = ("places", "ids", "vectors", "inner", "letters", "labels", "bad_rows", "bad_cells")
        columns = {name: kept(cells) for name, cells in self.columns.items()}
        echo = [(name, kept(cells)) for name, cells in self.echo]
        declined = frozenset(kept(dict.fromkeys(self.declined)))
        others = {name: kept(getattr(self, name)) for name in fields}
        return replace(self, columns=columns, echo=echo, declined=declined, **others)

    def unlabelled(self, *, takes_several: bool = False) -> dict[int, str]:
        """The rows that could not be parsed, or have too few or too many labels."""
        blank = "its label is blank" if self.place_prefix else "it is in no label's subfolder"
        several = "it has several labels, which needs a model made with `multi_label=True`"
        rows = enumerate(self.labels or ())
        if takes_several:  # A picture that lies in no subfolder has not been looked at.
            rows = enumerate(() if self.place_prefix else (it[:1] for it in self.labels or ()))
        faults = {row: several if own else blank for row, own in rows if len(own) != 1}
        return (
            faults
            | self.bad_rows
            | dict.fromkeys(self.declined, "its label was rejected in the labelling tool")
        )


class Stream(NamedTuple):
    """A source that fits a schema, and the most rows of its batches."""

    source: Source
    binding: Binding
    size: int


@dataclass
class BatchReader:
    """Applies a schema to sources, one after another."""

    schema: Schema
    reading: Reading
    given: Sequence[Labels] | None = None
    """Labels for the rows of all sources, in place of their own."""
    echo: bool = False
    separator: str | None = None
    """What joins a row's labels, if it may have several."""
    known: Vocabulary = field(default_factory=Vocabulary)
    n_rows: int = 0
    """How many rows come before the next."""

    def open(self, source: Source, size: int, *, needs_labels: bool) -> Iterator[Batch]:
        """Check at once that the source fits, and return its batches."""
        if not source.columns:  # An empty list fits any model.
            return iter(())
        return self.read(Stream(source, self.bind(source, needs_labels), size))

    def bind(self, source: Source, needs_labels: bool) -> Binding:
        needs_column = needs_labels and self.given is None
        binding = bind(self.schema, source, self.reading, needs_labels=needs_column)
        if needs_labels and binding.verdict:
            _log.warning("%s", binding.verdict.note(source.name))
        return binding

    def read(self, stream: Stream) -> Iterator[Batch]:
        before, source = self.n_rows, stream.source
        yield from self.batches(stream, source.chunks(stream.size))
        if self.n_rows == before and source.file:
            raise empty_error(source.name)

    def batches(self, stream: Stream, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        return (self._batch(stream.source, stream.binding, chunk) for chunk in chunks)

    def finish(self) -> None:
        if self.given is not None and self.n_rows != len(self.given):
            raise MemheadError(
                f"The data has {counted(self.n_rows, 'row')} but "
                f"{counted(len(self.given), 'label')}. Give one for each."
            )

    def _batch(self, source: Source, binding: Binding, chunk: Chunk) -> Batch:
        first, self.n_rows = self.n_rows, self.n_rows + len(chunk)
        chunk = with_cells_unescaped(chunk) if binding.is_escaped else chunk
        labels = self.given[first : self.n_rows] if self.given is not None else None
        if labels is None and binding.label:
            labels = as_labels(chunk.columns[binding.label])
        elif self.given is not None and len(self.given) < self.n_rows:
            raise MemheadError(
                f"There are more rows than the {counted(len(self.given), 'label')}. Give one for "
                "each."
            )
        verdict = binding.verdict
        declined = verdict.declined(chunk.columns[verdict.column]) if verdict else frozenset()
        if labels and declined:
            labels = [() if row in declined else own for row, own in enumerate(labels)]
        if labels:
            labels = as_learned(labels, self.separator, self.known.labels)
        ids = list(map(as_label, chunk.columns[binding.id])) if binding.id else None
        columns: dict[str, Any] = {}
        bad_cells: dict[int, str] = {}
        for column in self.schema.columns if source.kind != "vectors" else ():
            name, given = column.name, [chunk.columns[it] for it in binding.inputs[column.name]]
            cells = given[0] if len(given) == 1 else join_cells(given) or [""] * len(chunk)
            if column.kind == "number":
                cells, faults = read_numbers(column, cells, binding.decimals[name])
                bad_cells = faults | bad_cells
            elif column.kind == "date":
                cells, faults = read_dates(name, cells, name in binding.days_first)
                bad_cells = faults | bad_cells
            elif column.kind in ("category", "code"):
                cells = read_categories(column, cells, self.known.categories.get(name, Spellings()))
            elif column.kind == "image":
                paths, cells = cells, [self._image(cell, source) for cell in cells]
                if ids is None and any(isinstance(image, Path) for image in cells):
                    ids = [str(path or "") for path in paths]
            columns[name] = list(map(as_text, cells)) if column.kind == "text" else cells
        is_folder = source.kind == "images"
        return Batch(
            source=source.name,
            place_prefix="" if is_folder else source.where(""),
            places=chunk.columns["input"] if is_folder else chunk.places,
            ids=ids or range(first + 1, self.n_rows + 1),
            has_id_column=binding.id is not None,
            columns=columns,
            vectors=chunk.columns["input"] if source.kind == "vectors" else None,
            labels=labels,
            bad_rows=chunk.problems,
            bad_cells=bad_cells,
            done=chunk.done,
            echo=self._echo(source, chunk) if self.echo else (),
            inner=chunk.columns["inner"] if source.inner else None,
            letters=chunk.columns["letters"] if source.letters else None,
            declined=declined,
        )

    def _echo(self, source: Source, chunk: Chunk) -> list[tuple[str, Sequence[str]]]:
        """The columns, under names by which a later lesson would find them."""
        groups = repeats_of(source.columns if source.kind != "vectors" else [])
        if source.kind != "table" and groups:
            groups = {self.schema.columns[0].name: groups.pop("input")} | groups
        pairs = ((first, chunk.columns[name]) for first, names in groups.items() for name in names)
        return [(name, list(map(as_written, cells))) for name, cells in pairs]

    def _image(self, cell: Any, source: Source) -> Any:
        """An image cell as a path, or as the bytes or the picture that it is."""
        if isinstance(cell, os.PathLike):
            return (source.folder or Path()) / cell
        if isinstance(cell, bytes) or hasattr(cell, "getbands"):
            return cell
        if not self.reading.opens_files:
            raise MemheadError("Images cannot be given by name here. Send the images themselves.")
        return (source.folder or Path()) / str(cell).strip() if as_text(cell) else None
