"""What is checked before a request reaches a route: who sent it, and how large it is."""

from __future__ import annotations

import asyncio
import functools
import hmac
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memhead.server.access import is_local

MOST_BODY_BYTES = 32_000_000
MOST_SILENT_SECONDS = 30
OPEN_PATHS = ("/", "/health", "/ready", "/openapi.json")
PAGE_FOLDER = "/page/"
"""These tell nothing of the model, and the page must load before it can ask for the token."""

_READ_HEADERS = frozenset((b"authorization", b"content-length", b"host", b"origin"))
_TOO_LARGE = f"A request may have {MOST_BODY_BYTES // 10**6} MB. Send the data in parts."


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, token: str | None, origins: Collection[str] = ()) -> None:
        self._app, self._token, self._origins = app, token, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, detail = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return await JSONResponse({"detail": detail}, status, headers)(scope, receive, send)
        received, is_whole = 0, False

        async def counted() -> Message:  # A body sent in chunks states no length.
            nonlocal received, is_whole
            try:
                async with asyncio.timeout(None if is_whole else MOST_SILENT_SECONDS):
                    message = await receive()
            except (TimeoutError, asyncio.CancelledError) as error:  # A shutdown cancels.
                if is_whole:
                    raise
                raise HTTPException(408, "The request's body stalled. Send it again.") from error
            is_whole = not message.get("more_body")
            received += len(message.get("body", b""))
            if received > MOST_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        return await self._app(scope, counted, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = {
            name.decode(): value.decode("latin-1")
            for name, value in reversed(scope["headers"])  # Of two, the first counts.
            if name in _READ_HEADERS
        }
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.encode("latin-1"), self._token.encode())
            is_open = scope["path"] in OPEN_PATHS or scope["path"].startswith(PAGE_FOLDER)
            if not is_open and not (is_right and scheme.lower() == "bearer"):
                return 401, "Send the server's token, as the header Authorization: Bearer TOKEN."
        elif not _names_this_machine(host):
            # Another site can point its own name at this machine, and would then pass as the page.
            return (
                403,
                "Without a token, the server answers only to the name localhost. Use that name, "
                "or start it with a token.",
            )
        elif origin not in (None, *self._origins) and str(origin).partition("://")[2] != host:
            return (
                403,
                "Pages of other sites may not use this server without --allow-origin.",
            )
        length = headers.get("content-length", "")
        if length.isdecimal() and float(length) > MOST_BODY_BYTES:
            return 413, _TOO_LARGE
        return None


@functools.lru_cache(maxsize=8)
def _names_this_machine(host: str) -> bool:
    try:
        return is_local(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
