"""Rows as a schema types them, with their ids, labels and places, from the reader to the answer."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from memhead.data.binding import Binding, bind
from memhead.data.cells import as_category, as_label, as_text
from memhead.data.readers.base import Chunk, Source, empty_error
from memhead.data.schema import Reading, Schema
from memhead.data.tables import read_numbers
from memhead.errors import MemheadError

Labels: TypeAlias = tuple[str, ...]
"""The labels of one row."""


@dataclass(frozen=True)
class Batch:
    """Some rows of one source. It is plain data, and can go to another process."""

    source: str
    place_prefix: str
    places: Sequence[Any]
    """Each row's line, row number or image file."""
    ids: Sequence[str]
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

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int) -> str:
        return f"{self.place_prefix}{self.places[row]}"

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

        fields = ("places", "ids", "vectors", "labels", "bad_rows", "bad_cells")
        columns = {name: kept(cells) for name, cells in self.columns.items()}
        return replace(self, columns=columns, **{it: kept(getattr(self, it)) for it in fields})

    def unlabelled(self) -> dict[int, str]:
        """The rows that could not be parsed or have no label."""
        is_table = bool(self.place_prefix)
        why = "its label is blank, or is a list" if is_table else "it is in no label's subfolder"
        return {row: why for row, own in enumerate(self.labels or ()) if not own} | self.bad_rows

    def single_labels(self) -> list[str]:
        """For what takes one label a row: the heads, their scores and an .npz file."""
        return [label for (label,) in (own or ("",) for own in self.labels or ())]


def as_labels(cells: Any) -> list[Labels]:
    return [(label,) if label else () for label in map(as_label, cells)]


@dataclass
class BatchReader:
    """Applies a schema to sources, one after another."""

    schema: Schema
    reading: Reading
    given: Sequence[Labels] | None = None
    """Labels for the rows of all sources, in place of their own."""
    _n_rows: int = 0

    def open(self, source: Source, size: int, *, needs_labels: bool) -> Iterator[Batch]:
        """Check at once that the source fits, and return its batches."""
        if not source.columns:  # An empty list fits any model.
            return iter(())
        needs_column = needs_labels and self.given is None
        binding = bind(self.schema, source, self.reading, needs_labels=needs_column)

        def batches() -> Iterator[Batch]:
            chunk = None
            for chunk in source.chunks(size):
                yield self._batch(source, binding, chunk)
            if chunk is None and source.file:
                raise empty_error(source.name)

        return batches()

    def finish(self) -> None:
        if self.given is not None and self._n_rows != len(self.given):
            raise MemheadError(
                f"There are {self._n_rows} rows but {len(self.given)} labels. Give one for each."
            )

    def _batch(self, source: Source, binding: Binding, chunk: Chunk) -> Batch:
        first, self._n_rows = self._n_rows, self._n_rows + len(chunk)
        labels = self.given[first : self._n_rows] if self.given is not None else None
        if labels is None and binding.label:
            labels = as_labels(chunk.columns[binding.label])
        elif self.given is not None and len(self.given) < self._n_rows:
            raise MemheadError(
                f"There are more rows than the {len(self.given)} labels. Give one for each."
            )
        ids = list(map(as_label, chunk.columns[binding.id])) if binding.id else None
        columns: dict[str, Any] = {}
        bad_cells: dict[int, str] = {}
        for column in self.schema.columns if source.kind != "vectors" else ():
            name, cells = column.name, chunk.columns[binding.inputs[column.name]]
            if column.kind == "number":
                signs = binding.number_formats[name]
                cells, faults = read_numbers(column, cells, signs, source.name, chunk.problems)
                bad_cells = faults | bad_cells
            elif column.kind == "category":
                texts = list(map(as_text, cells))
                values = {text: as_category(text, column.missing) for text in set(texts)}
                cells = [values[text] for text in texts]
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
            ids=ids or list(map(str, range(first + 1, self._n_rows + 1))),
            has_id_column=binding.id is not None,
            columns=columns,
            vectors=chunk.columns["input"] if source.kind == "vectors" else None,
            labels=labels,
            bad_rows=chunk.problems,
            bad_cells=bad_cells,
            done=chunk.done,
        )

    def _image(self, cell: Any, source: Source) -> Any:
        """An image cell as a path, or as the bytes or the picture that it is."""
        if isinstance(cell, os.PathLike):
            return (source.folder or Path()) / cell
        if isinstance(cell, bytes) or hasattr(cell, "getbands"):
            return cell
        if not self.reading.opens_files:
            raise MemheadError("Images cannot be given by name here. Send the images themselves.")
        return (source.folder or Path()) / str(cell).strip() if as_text(cell) else None
