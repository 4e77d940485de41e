"""The short way from the guard to `POST /predict`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memhead.server.bodies import Question
from memhead.server.refusals import REFUSED, refusal


class Shortcut:
    """ASGI middleware that hands a sound question straight to the route's own function.

    FastAPI's layers would be a large part of a request's cost outside the model. It still gets
    any question that is not plainly sound, to read it or to say what is wrong.
    """

    def __init__(self, app: ASGIApp, predict: Callable[[Question], Awaitable[Response]]) -> None:
        self._app, self._predict = app, predict

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_question(scope):
            return await self._app(scope, receive, send)
        messages: list[Message] = []
        try:
            while not messages or messages[-1].get("more_body"):
                messages.append(await receive())
            question = _question_in(messages)
            response = question and await self._predict(question)
        except REFUSED as error:
            response = refusal(error)

        async def again() -> Message:
            return messages.pop(0) if messages else await receive()

        return await (response or self._app)(scope, again, send)


def _is_question(scope: Scope) -> bool:
    if (scope.get("method"), scope.get("path")) != ("POST", "/predict"):
        return False
    return Headers(scope=scope).get("content-type", "").partition(";")[0] == "application/json"


def _question_in(messages: list[Message]) -> Question | None:
    try:
        return Question.model_validate_json(b"".join([it.get("body", b"") for it in messages]))
    except ValidationError:
        return None
