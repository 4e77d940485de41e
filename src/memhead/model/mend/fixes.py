"""Reading the ids for `erase` and the fixes for `relabel`, from any table that a lesson takes."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from memhead.data.binding import column_of, verdict_of
from memhead.data.cells import as_label
from memhead.data.labels import Labels, as_labels, as_learned
from memhead.data.own_files import unescaped
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, column_key
from memhead.data.readers.text import TextFile
from memhead.data.schema import Schema
from memhead.errors import MemheadError
from memhead.model.state import State
from memhead.model.vocabulary import label_spellings
from memhead.record.rows import plain_id

_ONLY_TABLES = (".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_log = logging.getLogger("memhead")


def read_fixes(
    state: State, fixes: Any, label: str | None, encoding: str | None
) -> dict[str, Labels]:
    """`fixes` maps ids to labels, or is a table of the two."""
    if isinstance(fixes, Mapping):
        fixes = [{"id": key, label or "label": value} for key, value in fixes.items()]
    schema, found = state.taught_vectorizer().schema, dict[str, Labels]()
    wanted = [("id", schema.id), (label,) if label else ("label", schema.label)]
    separator, text = state.labelling.separator, state.labelling.text
    known = label_spellings(state)
    for where, (id_cell, cell) in _cells(fixes, wanted, encoding, schema):
        row_id, (new,) = as_label(id_cell), as_learned(as_labels([cell]), separator, known)
        if not (row_id and (new or separator)):
            raise MemheadError(f"{where}: its {'label' if row_id else 'id'} is blank. Fill it in.")
        if len(new) > 1 and not separator:
            raise MemheadError(
                f"{where}: it has several labels, and the model takes one. Keep one."
            )
        if (old := found.setdefault(plain_id(row_id), new)) != new:
            raise MemheadError(
                f"{where}: the id {row_id!r} has the labels {text(old)!r} and {text(new)!r}. "
                "Keep one."
            )
    return found


def read_ids(state: State, path: os.PathLike[str], encoding: str | None) -> list[str]:
    """A table with a column of ids, or else a text file with one id on each line."""
    names = ("id", state.taught_vectorizer().schema.id)
    try:
        return [it for _, (cell,) in _cells(path, [names], encoding) if (it := as_label(cell))]
    except MemheadError:
        if not Path(path).is_file() or Path(path).suffix.lower() in _ONLY_TABLES:
            raise
    with (text := TextFile(Path(path), str(path), encoding)).open() as file:
        return [it for line in text.lines(file) if (it := line.strip().strip('"'))]


def _cells(
    data: Any,
    wanted: Sequence[tuple[str | None, ...]],
    encoding: str | None,
    schema: Schema | None = None,
) -> Iterator[tuple[str, list[Any]]]:
    """Give each row's place and cells, from the first of each tuple's names that is a column.

    With a `schema` they are labelled rows, and those that a labelling tool declined are left out.
    """
    names = [[name for name in group if name] for group in wanted]
    with open_sources(data, Hints([it for group in names for it in group], encoding)) as sources:
        for source in (it for it in sources if it.columns):
            has = set(map(column_key, source.columns))
            columns = [
                column_of(source, next((it for it in group if column_key(it) in has), group[0]))
                for group in names
            ]
            for name in source.unusable.keys() & columns:
                raise MemheadError(source.unusable[name])
            if verdict := schema and verdict_of(source, {*columns, *schema.kinds}, schema):
                _log.warning("%s", verdict.note(source.name))
            for chunk in source.chunks(4096):
                declined = verdict.declined(chunk.columns[verdict.column]) if verdict else ()
                for row, place in enumerate(chunk.places):
                    if row in chunk.problems:
                        raise MemheadError(
                            f"{source.where(place)}: {chunk.problems[row]}. Mend it."
                        )
                    if row not in declined:
                        cells = [chunk.columns[it][row] for it in columns]
                        yield (
                            source.where(place),
                            [*map(unescaped, cells)] if source.file else cells,
                        )
