"""The page's own routes."""

import contextlib
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Body, Form, Query, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from memhead import plots
from memhead.errors import MemheadError
from memhead.model.history.recorded import describe_record, record_of
from memhead.model.inspect import reporting
from memhead.model.model import state_of
from memhead.model.parts.categories import united
from memhead.model.state import State
from memhead.server import bodies, headless
from memhead.server.metrics import Metrics
from memhead.server.served import ServedModel
from memhead.server.studio import requests
from memhead.server.studio.desk import Desk
from memhead.server.studio.editing import MOST_MOVES
from memhead.server.studio.history import History
from memhead.server.studio.ledger import Ledger, cells_of
from memhead.server.studio.telling import Teller
from memhead.server.uploaded_tables import described, hints_for

T = TypeVar("T")

_MOST_STACKED, _STEPS_A_PAGE, _MOST_VALUES = 100, 15, 1000
_DRAWING = threading.Lock()
"""Matplotlib's settings belong to the whole process."""


def studio_routes(served: ServedModel, metrics: Metrics) -> APIRouter:
    router, desk = APIRouter(prefix="/studio", include_in_schema=False), Desk(served, metrics)

    def read(question: Callable[[State, History], T]) -> T:
        def ask() -> T:
            state = state_of(served.model())
            return question(state, History(state, served.path))

        return served.consistently(ask)

    @router.get("/model")
    def model(tab: str, known: str = "") -> dict[str, Any]:
        """Only its `version`, if that is the `known` one."""

        def view(state: State, history: History) -> dict[str, Any]:
            facts = {"id": history.model, "version": history.version} | served.how_served()
            if history.version == known:
                return facts
            for name, steps in zip(("undo", "redo"), history.stacks(tab), strict=True):
                facts[name] = [it.key for it in steps[-_MOST_STACKED:]]
                if steps:
                    teller = Teller(state, history, served.shows_inputs)
                    facts[f"next_{name}"] = teller.tell(steps[-1])
            facts["id_column"] = state.vectorizer and state.vectorizer.schema.id
            facts |= {"most_moves": MOST_MOVES, "fields": _fields(state)}
            return state.describe() | {"record": describe_record(state)} | facts

        return read(view)

    @router.post("/labels")
    def labels(naming: bodies.Naming) -> Any:
        """In the order of the ids, with null for a row that the model does not have."""

        def look_up(state: State, history: History) -> list[Any]:
            ledger = Ledger(state)
            found = ledger.unrecorded_labels(naming.ids, history.log) | ledger.labels(naming.ids)
            return list(map(found.get, naming.ids))

        return JSONResponse(read(look_up))

    @router.post("/cells")
    def cells(naming: bodies.Naming) -> Any:
        def look_up(state: State, _: History) -> dict[str, Any]:
            return cells_of(Ledger(state).catalog, naming.ids, state.taught_vectorizer().schema)

        return bodies.within_limit(read(look_up), True) if served.shows_inputs else {}

    @router.post("/alike")
    def alike(given: bodies.Inputs) -> Any:
        """The examples that read the same as these texts or rows."""
        if not served.shows_inputs:
            raise MemheadError("This server does not show what its model was taught.")
        return JSONResponse(read(lambda state, _: Ledger(state).alike(given.data())))

    @router.get("/categories")
    def categories() -> dict[str, list[str]]:
        """The values that each column has been taught."""
        taught = state_of(served.model()).categories.values() if served.shows_inputs else ()
        return {name: [*filter(None, own)][:_MOST_VALUES] for name, own in united(taught).items()}

    @router.get("/steps")
    def steps(offset: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any]:
        """The newest first."""

        def page(state: State, history: History) -> dict[str, Any]:
            older = list(history.steps.values())[::-1][offset:]
            told = map(Teller(state, history, served.shows_inputs).tell, older[:_STEPS_A_PAGE])
            return {"steps": list(told), "cut": len(older) > _STEPS_A_PAGE}

        return read(page)

    @router.get("/report")
    def report() -> dict[str, Any]:
        return read(lambda state, _: reporting.report(state))

    @router.get("/report.png")
    def plot() -> Response:
        found = report()
        with _DRAWING, tempfile.TemporaryDirectory() as folder:
            plots.draw_report(found, path := Path(folder, "report.png"))
            return Response(path.read_bytes(), media_type="image/png")

    @router.post("/changes")
    async def change(request: Annotated[requests.AnyRequest, Body()]) -> dict[str, Any]:
        return await desk.take(request)

    @router.post("/changes/images")
    async def teach_images(
        images: list[UploadFile], change: Annotated[str, Form()]
    ) -> dict[str, Any]:
        try:
            request = requests.Teach.model_validate_json(change)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error
        return await desk.take(request, [await image.read() for image in images])

    @router.post("/table")
    def read_table(table: UploadFile, has_header: bool | None = None) -> dict[str, Any]:
        """Like /table. It adds `has_header`, as given or guessed, for a file that may lack one."""
        hints = hints_for(table, served.model().info()["columns"])
        if not (table.filename or "").lower().endswith(headless.SUFFIXES):
            return described(table, hints)
        if has_header is not None:
            return described(table, hints, has_header=has_header) | {"has_header": has_header}
        usual = described(table, hints)
        if [it["title"] for it in usual["columns"]] == ["input"]:  # Bare lines of text.
            return usual
        if not headless.has_known_title(usual, hints.names):
            whole = described(table, hints, has_header=False)
            if headless.starts_with_data(whole):
                return whole | {"has_header": False}
        return usual | {"has_header": True}

    return router


def _fields(state: State) -> tuple[str, ...]:
    with contextlib.suppress(MemheadError, OSError):  # A model answers without its log.
        return record.manifest.fields if (record := record_of(state)) else ()
    return ()
