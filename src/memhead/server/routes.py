"""The application: all routes, behind the guard, and how an error is answered."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from importlib import metadata

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from starlette.routing import Route

from memhead.data.cells import as_text
from memhead.errors import MemheadError, MissingExtraError
from memhead.model.transaction import GoneError
from memhead.server.decision_routes import decision_routes
from memhead.server.guard import Guard
from memhead.server.inbox_routes import NoInboxError, inbox_routes
from memhead.server.metrics import Metrics
from memhead.server.page_routes import page_routes
from memhead.server.predict_routes import predict_routes
from memhead.server.readiness import Readiness
from memhead.server.record_routes import record_routes
from memhead.server.served import ReadOnlyError, ServedModel
from memhead.server.status_routes import status_routes
from memhead.server.studio.history import OtherModelError
from memhead.server.studio.routes import studio_routes
from memhead.server.table_routes import table_routes
from memhead.server.teaching_routes import teaching_routes
from memhead.server.watch import Watch

_STATUSES: dict[type[Exception], int] = {
    ReadOnlyError: 403,
    NoInboxError: 409,
    GoneError: 410,
    OtherModelError: 412,
}


def create_app(
    served: ServedModel,
    token: str | None = None,
    origins: Collection[str] = (),
    log: Callable[[str], object] | None = None,
) -> FastAPI:
    """Return the ASGI application. `origins` may call it, and `log` takes each request's line."""
    metrics, readiness = Metrics(), Readiness(served)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        readiness.obstacle(patience=0)  # The first answer is prepared before anyone asks.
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
    for kind in (MemheadError, MissingExtraError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    routers = (
        predict_routes(served, metrics),
        teaching_routes(served, metrics),
        *(it(served) for it in (table_routes, inbox_routes, record_routes, decision_routes)),
        status_routes(served, metrics, readiness),
        studio_routes(served, metrics),
        page_routes(),
    )
    paths = [
        it.path for own in (app.router, *routers) for it in own.routes if isinstance(it, Route)
    ]
    for router in routers:
        app.include_router(router)
    # The last one added meets a request first.
    app.add_middleware(Guard, token=token, origins=origins)
    if origins:  # A preflight carries no token, and a page must be able to read a refusal.
        app.add_middleware(
            CORSMiddleware, allow_origins=[*origins], allow_methods=["*"], allow_headers=["*"]
        )
    app.add_middleware(Watch, metrics=metrics, paths=paths, log=log)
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
