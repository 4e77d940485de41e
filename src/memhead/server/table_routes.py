"""The routes that read an uploaded table."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, UploadFile

from memhead.data.cells import as_text
from memhead.data.detection import TEXT_NAMES, detect_kinds
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, Source, empty_error
from memhead.errors import MemheadError
from memhead.model import inbox
from memhead.server import bodies
from memhead.server.predict_routes import answer
from memhead.server.served import ServedModel

MOST_REVIEW_ROWS = 5000

_Row = tuple[dict[str, Any], str | None]
"""A row's cells, and what is wrong with it, if anything."""


def table_routes(served: ServedModel) -> APIRouter:
    router = APIRouter()

    def expected_names() -> list[str]:
        return [*served.model().info()["columns"], *TEXT_NAMES]

    @router.post("/table")
    def read_table(table: UploadFile) -> dict[str, Any]:
        """Give an uploaded table's columns, with the kind that each seems to be, and its rows."""
        is_plain = (table.filename or "").lower().endswith(".txt")
        lines = (*TEXT_NAMES, "id") if is_plain else ()
        with _opened(table, Hints(expected_names(), keep_empty=True, text_names=lines)) as source:
            rows, is_cut = _first_rows(source, inbox.MOST_ROWS)
        kinds = _kinds([cells for cells, problem in rows if not problem] or [rows[0][0]])
        if source.kind == "lines":
            kinds["input"] = "text"
        titles = map(as_text, source.header or source.columns)
        return {
            "columns": [
                {"name": name, "title": title, "kind": kinds.get(name, "ignore")}
                for name, title in zip(source.columns, titles, strict=True)
            ],
            "rows": [[*map(_as_written, cells.values())] for cells, _ in rows],
            "problems": {row: problem for row, (_, problem) in enumerate(rows) if problem},
            "cut": is_cut,
        }

    @router.post("/review")
    def review(table: UploadFile, top: Annotated[int, Query(ge=1)] = 3) -> dict[str, Any]:
        """Read an uploaded table, and return its rows with their answers, the least sure first."""
        model = served.model()
        with _opened(table, Hints(expected_names())) as source:
            found, is_cut = _first_rows(source, MOST_REVIEW_ROWS)
        for problem in filter(None, (problem for _, problem in found)):
            raise MemheadError(f"The file, {problem}. Mend it.")
        rows = [{name: as_text(cell) for name, cell in cells.items()} for cells, _ in found]
        if not model.labels:
            # One row is too little to tell the columns' kinds from, so a lesson sends these along.
            unanswered = [{"row": row, "prediction": None} for row in rows]
            return {"rows": unanswered, "cut": is_cut, "columns": _kinds(rows)}
        most = bodies.most_rows(model.labels, top)
        rows, is_cut = rows[:most], is_cut or len(rows) > most
        pairs = zip(rows, answer(served, rows, top), strict=True)
        ranked = sorted(pairs, key=lambda pair: (not pair[1]["unknown"], pair[1]["confidence"]))
        return {"rows": [{"row": row, "prediction": it} for row, it in ranked], "cut": is_cut}

    return router


@contextlib.contextmanager
def _opened(table: UploadFile, hints: Hints) -> Iterator[Source]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")  # The client's name for the file is never used as a path.
        with path.open("wb") as file:
            shutil.copyfileobj(table.file, file)
        try:
            with open_sources(path, hints) as (source,):
                if source.kind != "table" and not (hints.text_names and source.kind == "lines"):
                    raise MemheadError(f"{path} is not a table. Upload CSV, JSON, Parquet or XLSX.")
                yield source
        except MemheadError as error:
            raise MemheadError(str(error).replace(str(path), "The file")) from error


def _first_rows(source: Source, most: int) -> tuple[list[_Row], bool]:
    """Also return whether there are more."""
    rows, room = list[_Row](), inbox.MOST_CHARACTERS
    for chunk in source.chunks(most + 1):
        for row, values in enumerate(zip(*chunk.columns.values(), strict=True)):
            cells = dict(zip(chunk.columns, values, strict=True))
            room -= inbox.characters_of(cells)
            if rows and (room < 0 or len(rows) == most):
                return rows, True
            why = chunk.problems.get(row)
            rows.append((cells, why and as_text(f"{source.place} {chunk.places[row]}: {why}")))
    if not rows:
        raise empty_error(source.name)
    return rows, False


def _kinds(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    sample = {name: [as_text(row[name]) for row in rows] for name in rows[0] if name != "label"}
    return dict.fromkeys(sample, "ignore") | detect_kinds(sample)[0]


def _as_written(cell: Any) -> str:
    """Keep a text's outer spaces, since the row may be written out again."""
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else as_text(cell)
