"""The application: all routes, behind the guard."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from importlib import metadata

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp

from memhead.server.decision_routes import decision_routes
from memhead.server.guard import Guard
from memhead.server.inbox_routes import inbox_routes
from memhead.server.metrics import Metrics
from memhead.server.page_routes import page_routes
from memhead.server.predict_routes import Answering, predict_routes
from memhead.server.readiness import Readiness
from memhead.server.record_routes import record_routes
from memhead.server.refusals import REFUSED, refusal
from memhead.server.served import ServedModel
from memhead.server.shortcut import Shortcut
from memhead.server.status_routes import status_routes
from memhead.server.studio.routes import studio_routes
from memhead.server.table_routes import table_routes
from memhead.server.teaching_routes import teaching_routes
from memhead.server.watch import Watch


def create_app(
    served: ServedModel,
    token: str | None = None,
    origins: Collection[str] = (),
    log: Callable[[str], object] | None = None,
) -> ASGIApp:
    """Return the ASGI application. `origins` may call it, and `log` takes each request's line."""
    metrics, readiness = Metrics(), Readiness(served)
    answering = Answering(served, metrics)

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
    for kind in REFUSED:
        app.add_exception_handler(kind, _refuse)
    routers = (
        predict_routes(answering),
        teaching_routes(served, metrics),
        *(it(served) for it in (table_routes, inbox_routes, record_routes, decision_routes)),
        status_routes(served, metrics, readiness),
        studio_routes(served, metrics),
        page_routes(),
    )
    routes = [it for router in (app.router, *routers) for it in router.routes]
    for router in routers:
        app.include_router(router)

    # A request meets the last of these first.
    outer: ASGIApp = Guard(Shortcut(app, answering.predict), token, origins)
    if origins:  # A preflight carries no token, and a page must be able to read a refusal.
        outer = CORSMiddleware(outer, [*origins], allow_methods=["*"], allow_headers=["*"])
    return Watch(outer, metrics, [it.path for it in routes if isinstance(it, Route)], log)


async def _refuse(_: Request, error: Exception) -> Response:
    return refusal(error)
