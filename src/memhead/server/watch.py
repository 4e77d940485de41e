"""Each request is timed, counted and logged, in words that no client can choose."""

from __future__ import annotations

import re
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime

from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memhead.server.guard import PAGE_FOLDER
from memhead.server.metrics import Metrics

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))


class Watch:
    """ASGI middleware. `paths` are the routes' templates, and `log` takes each request's line.

    It finds the route by itself, since a request that the guard refuses reaches no router.
    """

    def __init__(
        self,
        app: ASGIApp,
        metrics: Metrics,
        paths: Iterable[str],
        log: Callable[[str], object] | None,
    ) -> None:
        self._app, self._metrics, self._log = app, metrics, log
        self._fixed: dict[str, str] = {}
        self._patterns: dict[str, re.Pattern[str]] = {}
        for path in paths:
            if "{" in path:
                self._patterns[path] = compile_path(path)[0]
            else:
                self._fixed[path] = PAGE_FOLDER + "{file}" if path.startswith(PAGE_FOLDER) else path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500  # What the client gets if the route raises.

        def noting(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            return await self._app(scope, receive, noting)
        finally:
            seconds, route = time.perf_counter() - start, self._route(scope["path"])
            method = scope["method"] if scope["method"] in _METHODS else "OTHER"
            self._metrics.count_request(method, route, status, seconds)
            if self._log:
                now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
                self._log(f"{now} {method} {route} {status} {1000 * seconds:.1f}ms")

    def _route(self, path: str) -> str:
        return self._fixed.get(path) or next(
            (name for name, pattern in self._patterns.items() if pattern.match(path)), "other"
        )
