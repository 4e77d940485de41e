"""An uploaded table: opened by the library's readers, and given back as it was written."""

from __future__ import annotations

import contextlib
import logging
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from fastapi import UploadFile

from memhead.data.binding import shown_marks
from memhead.data.cells import as_number, as_text, doubtful_sign
from memhead.data.detection import TEXT_NAMES, detect_kinds
from memhead.data.labels import as_labels, joining_sign
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, Source, empty_error
from memhead.data.spellings import value_key
from memhead.data.verdicts import find_verdict
from memhead.errors import MemheadError
from memhead.model.ask import inbox
from memhead.server.headless import headless

Row = tuple[dict[str, Any], str | None]
"""A row's cells, and what is wrong with it, if anything."""

_SAMPLE_ROWS = 4096
_MOST_LABEL_CHARACTERS = 500
_log = logging.getLogger("memhead")


def hints_for(upload: UploadFile, columns: Iterable[str]) -> Hints:
    """`columns` are those that the model reads."""
    is_plain = (upload.filename or "").lower().endswith(".txt")
    lines = (*TEXT_NAMES, "id") if is_plain else ()
    return Hints([*columns, *TEXT_NAMES], keep_empty=True, text_names=lines)


@contextlib.contextmanager
def _opened(upload: UploadFile, hints: Hints, has_header: bool) -> Iterator[Source]:
    with tempfile.TemporaryDirectory() as folder:
        # The client's name for the file is never used as a path.
        is_lines = (upload.filename or "").lower().endswith((".jsonl", ".ndjson"))
        path = Path(folder, "table.jsonl" if is_lines else "table")
        with path.open("wb") as file:
            upload.file.seek(0)
            shutil.copyfileobj(upload.file, file)
        try:
            with open_sources(path, hints) as (source,):
                if source.kind != "table" and not (hints.text_names and source.kind == "lines"):
                    raise MemheadError(f"{path} is not a table. Upload CSV, JSON, Parquet or XLSX.")
                if has_header:
                    yield source
                else:
                    with headless(source, path) as whole:
                        yield whole
        except MemheadError as error:
            raise MemheadError(str(error).replace(str(path), "The file")) from error


def _first_rows(source: Source) -> tuple[list[Row], bool]:
    """Also return whether there are more."""
    rows, room = list[Row](), inbox.MOST_CHARACTERS
    for chunk in source.chunks(inbox.MOST_ROWS + 1):
        for row, values in enumerate(zip(*chunk.columns.values(), strict=True)):
            cells = dict(zip(chunk.columns, values, strict=True))
            room -= inbox.characters_of(cells)
            if rows and (room < 0 or len(rows) == inbox.MOST_ROWS):
                return rows, True
            why = chunk.problems.get(row)
            rows.append((cells, why and as_text(f"{source.place} {chunk.places[row]}: {why}")))
    if not rows:
        raise empty_error(source.name)
    return rows, False


def _kinds_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    sample = {name: [as_text(row[name]) for row in rows] for name in rows[0] if name != "label"}
    return dict.fromkeys(sample, "ignore") | detect_kinds(sample)[0]


def described(upload: UploadFile, hints: Hints, *, has_header: bool = True) -> dict[str, Any]:
    """The answer of `POST /table`."""
    with _warnings() as warnings, _opened(upload, hints, has_header) as source:
        rows, is_cut = _first_rows(source)
    if source.kind == "lines":
        rows = [(it | {"input": it["input"].rstrip("\r\n")}, why) for it, why in rows]
    sound = [cells for cells, why in rows if not why] or [rows[0][0]]
    columns = _with_verdict(_columns(source, sound), [cells for cells, _ in rows])
    warnings += source.unusable.values()
    notes = (it.replace(source.name, "the file") for it in dict.fromkeys(warnings))
    return {
        "columns": columns,
        "rows": [[*map(_as_written, cells.values())] for cells, _ in rows],
        "problems": {row: why for row, (_, why) in enumerate(rows) if why},
        "notes": [as_text(it[0].upper() + it[1:]) for it in notes],
        "cut": is_cut,
    }


def _columns(source: Source, rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    kinds = dict.fromkeys(source.columns, "ignore") | _kinds_of(rows)
    if source.kind == "lines":
        kinds["input"] = "text"
    cells = {name: [row[name] for row in rows] for name in kinds if kinds[name] != "text"}
    shown = shown_marks({name: cells[name] for name in cells if kinds[name] == "number"})
    return [
        {"name": name, "title": as_text(title), "kind": kinds[name]}
        | _doubtful_numbers(cells.get(name, ()), shown.get(name), source.usual_decimal or ".")
        | _joined_labels([row[name] for row in rows[:_SAMPLE_ROWS]])
        for name, title in zip(source.columns, source.header or source.columns, strict=True)
    ]


def _joined_labels(cells: Sequence[Any]) -> dict[str, Any]:
    """Any column of short cells may be chosen as the labels."""
    rows = as_labels(cells)
    if any(len(label) > _MOST_LABEL_CHARACTERS for own in rows for label in own):
        return {}
    return {"separator": sign} if (sign := joining_sign(set(rows))) else {}


def _with_verdict(
    columns: list[dict[str, Any]], rows: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """A labelling tool's verdict is no input, and comes with the rows that it has `declined`."""
    kinds = {column["name"]: column["kind"] for column in columns if column["name"] != "label"}
    cells = {name: [row[name] for row in rows] for name in kinds}
    if not (verdict := find_verdict(kinds, lambda: cells, kinds.values())):
        return columns
    marks = {"kind": "ignore", "declined": sorted(verdict.declined(cells[verdict.column]))}
    return [column | marks if column["name"] == verdict.column else column for column in columns]


def _doubtful_numbers(cells: Sequence[Any], shown: str | None, usual: str) -> dict[str, Any]:
    """What 1,234 means shows only in the whole file, and a row may be sent on by itself.

    So each such cell comes with its value under either decimal mark, and its column with the mark,
    unless the file leaves that open.
    """
    doubtful = {_as_written(cell): cell for cell in cells if doubtful_sign(as_text(cell))}
    if not doubtful:
        return {}
    is_usual = {*map(doubtful_sign, doubtful.values())} <= {usual, ""}
    values = {text: {it: as_number(cell, it) for it in ".,"} for text, cell in doubtful.items()}
    return {"decimal": shown or (usual if is_usual else None), "doubtful": values}


def _as_written(cell: Any) -> str:
    """Keep a text's outer spaces, since the row may be written out again."""
    if isinstance(cell, Decimal):
        return value_key(str(cell))
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else as_text(cell)


@contextlib.contextmanager
def _warnings() -> Iterator[list[str]]:
    """Collect this thread's, for a client that cannot see the server's log."""
    found, thread = list[str](), threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.WARNING:
            found.append(record.getMessage())
        return True

    _log.addFilter(collect)
    try:
        yield found
    finally:
        _log.removeFilter(collect)
