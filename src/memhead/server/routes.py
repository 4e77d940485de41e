"""The HTTP routes."""

import asyncio
import functools
import json
import shutil
import tempfile
from collections.abc import Iterator
from importlib import metadata, resources
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Form, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from memhead.data.cells import as_text
from memhead.data.detection import TEXT_NAMES, detect_kinds
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, Source, empty_error
from memhead.errors import MemheadError, MissingExtraError
from memhead.model import Model
from memhead.server import bodies
from memhead.server.decision_routes import decision_routes
from memhead.server.guard import Guard
from memhead.server.predict_routes import answer, predict_routes
from memhead.server.record_routes import record_routes
from memhead.server.served import GoneError, ReadOnlyError, ServedModel

MOST_REVIEW_ROWS = 5000
MOST_REVIEW_CHARACTERS = 16_000_000

_LABELLING = ("multi_label", "label_separator", "none_label")
_STATUSES: dict[type[Exception], int] = {ReadOnlyError: 403, GoneError: 410}
_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_PAGE_HEADERS = {
    # No other site may frame the page and borrow a visitor's clicks.
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(served: ServedModel, token: str | None = None) -> FastAPI:
    """Return the ASGI application."""
    # FastAPI's own documentation pages fetch scripts from other sites.
    app = FastAPI(
        title="memhead", version=metadata.version("memhead"), docs_url=None, redoc_url=None
    )
    app.add_middleware(Guard, token=token)
    for kind in (MemheadError, MissingExtraError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)

    async def teach(data: list[Any], labels: list[Any] | None, **reading: Any) -> bodies.Learned:
        options: dict[str, Any] = {"align": False, "again": True, "opens_files": False} | reading
        change = served.change(lambda model: model.learn(data, labels, **options))
        lesson = await asyncio.wrap_future(change)
        return bodies.Learned(rows=lesson.rows, labels=lesson.labels, new_labels=lesson.new_labels)

    @app.post("/learn")
    async def learn(teaching: bodies.Teaching) -> bodies.Learned:
        """Learn texts, rows or vectors. The answer comes once the lesson is on disk."""
        return await teach(
            teaching.data(),
            teaching.labels,
            **teaching.model_dump(include={"columns", "record", "correct", *_LABELLING}),
        )

    @app.post("/learn/images")
    async def learn_images(
        images: list[UploadFile],
        labels: Annotated[list[str], Form()],
        record: str | None = None,
        correct: bool = False,
        multi_label: bool = False,
        label_separator: str | None = None,
        none_label: str | None = None,
    ) -> bodies.Learned:
        """Learn uploaded images, with a label for each."""
        options = dict(zip(_LABELLING, (multi_label, label_separator, none_label), strict=True))
        pictures = [await image.read() for image in images]
        return await teach(pictures, labels, record=record, correct=correct, **options)

    @app.post("/review")
    def review(table: UploadFile, top: Annotated[int, Query(ge=1)] = 3) -> dict[str, Any]:
        """Read an uploaded table, and return its rows with their answers, the least sure first."""
        model = served.model()
        rows, is_cut = _read_rows(table, model)
        if not model.labels:
            # One row is too little to tell the columns' kinds from, so the page sends these along.
            sample = {name: [row[name] for row in rows] for name in rows[0] if name != "label"}
            columns = dict.fromkeys(sample, "ignore") | detect_kinds(sample)[0]
            unanswered = [{"row": row, "prediction": None} for row in rows]
            return {"rows": unanswered, "cut": is_cut, "columns": columns}
        most = bodies.most_rows(model.labels, top)
        rows, is_cut = rows[:most], is_cut or len(rows) > most
        pairs = zip(rows, answer(served, rows, top), strict=True)
        ranked = sorted(pairs, key=lambda pair: (not pair[1]["unknown"], pair[1]["confidence"]))
        return {"rows": [{"row": row, "prediction": it} for row, it in ranked], "cut": is_cut}

    @app.post("/forget")
    async def forget(forgetting: bodies.Forgetting) -> dict[str, list[str]]:
        """Remove labels for good."""
        labels = list(map(as_text, forgetting.labels))
        await asyncio.wrap_future(served.change(lambda model: model.forget(*labels, align=False)))
        return {"forgotten": labels}

    @app.post("/undo")
    def undo(change: int | None = None) -> dict[str, Any]:
        """Take back the last save, or one lesson, and return its entry in the history."""
        return served.undo(change)

    app.include_router(predict_routes(served))
    app.include_router(record_routes(served))
    app.include_router(decision_routes(served))

    @app.get("/info")
    def info() -> dict[str, Any]:
        """Describe the model, as `memhead info --json` does."""
        return served.model().info() | {"read_only": served.read_only}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answer while the server is up."""
        return {"status": "ok"}

    for path, (name, media_type) in _PAGE_FILES.items():
        content = (resources.files("memhead.server") / "page" / name).read_bytes()
        app.router.add_route(
            path, functools.partial(_page_file, content, media_type), include_in_schema=False
        )
    return app


async def _page_file(content: bytes, media_type: str, _: Request) -> Response:
    return Response(content, media_type=media_type, headers=_PAGE_HEADERS)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}. See /openapi.json."
        return JSONResponse({"detail": as_text(detail)}, 422)
    if isinstance(error, OSError):
        cause = f"{error.strerror}." if error.strerror else as_text(str(error))
        return JSONResponse({"detail": f"The model could not be saved: {cause}"}, 500)
    detail = as_text(str(error)).replace(", or use `skip_bad=True`", "")
    return JSONResponse({"detail": detail}, _STATUSES.get(type(error), 400))


def _read_rows(table: UploadFile, model: Model) -> tuple[list[dict[str, str]], bool]:
    """Return the first rows of an uploaded table, and whether it has more."""
    rows: list[dict[str, str]] = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")  # The client's name for the file is never used as a path.
        with path.open("wb") as file:
            shutil.copyfileobj(table.file, file)
        try:
            with open_sources(path, Hints([*model.info()["columns"], *TEXT_NAMES])) as (source,):
                if source.kind != "table":
                    raise MemheadError(f"{path} is not a table. Upload CSV, JSON, Parquet or XLSX.")
                room = MOST_REVIEW_CHARACTERS
                for row in _rows_of(source):
                    room -= len(json.dumps(row, ensure_ascii=False))
                    if rows and (room < 0 or len(rows) == MOST_REVIEW_ROWS):
                        return rows, True
                    rows.append(row)
            if not rows:
                raise empty_error(str(path))
        except MemheadError as error:
            raise MemheadError(str(error).replace(str(path), "The file")) from error
    return rows, False


def _rows_of(source: Source) -> Iterator[dict[str, str]]:
    for chunk in source.chunks(MOST_REVIEW_ROWS + 1):
        for row, problem in chunk.problems.items():
            raise MemheadError(f"{source.where(chunk.places[row])}: {problem}. Mend it.")
        for cells in zip(*chunk.columns.values(), strict=True):
            yield dict(zip(chunk.columns, map(as_text, cells), strict=True))
