"""The application: all routes, behind the guard, and how an error is answered."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from importlib import metadata
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from memhead.data.cells import as_text
from memhead.encoders import hub
from memhead.errors import MemheadError, MissingExtraError
from memhead.model.transaction import GoneError
from memhead.server.decision_routes import decision_routes
from memhead.server.guard import Guard
from memhead.server.inbox_routes import NoInboxError, inbox_routes
from memhead.server.page_routes import page_routes
from memhead.server.predict_routes import predict_routes
from memhead.server.record_routes import record_routes
from memhead.server.served import ReadOnlyError, ServedModel
from memhead.server.studio.history import OtherModelError
from memhead.server.studio.routes import studio_routes
from memhead.server.table_routes import table_routes
from memhead.server.teaching_routes import teaching_routes

_STATUSES: dict[type[Exception], int] = {
    ReadOnlyError: 403,
    NoInboxError: 409,
    GoneError: 410,
    OtherModelError: 412,
}


def create_app(served: ServedModel, token: str | None = None) -> FastAPI:
    """Return the ASGI application."""

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(served.finish)

    # FastAPI's own documentation pages fetch scripts from other sites.
    app = FastAPI(
        title="memhead",
        version=metadata.version("memhead"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.add_middleware(Guard, token=token)
    for kind in (MemheadError, MissingExtraError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.include_router(predict_routes(served))
    for routes in (teaching_routes, table_routes, inbox_routes, record_routes, decision_routes):
        app.include_router(routes(served))
    app.include_router(studio_routes(served))
    app.include_router(page_routes())

    @app.get("/info")
    def info() -> dict[str, Any]:
        """Describe the model, as `memhead info --json` does, and how it is served."""
        return served.model().info() | served.how_served()

    @app.get("/downloads")
    def downloads() -> dict[str, Any]:
        """List the encoders that are being fetched, with their bytes so far."""
        return {"downloads": hub.downloads()}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answer while the server is up."""
        return {"status": "ok"}

    return app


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
