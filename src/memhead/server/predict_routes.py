"""The routes that label rows."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response, UploadFile
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from memhead.encoders.cores import crowded
from memhead.encoders.onnx_session import usable_cores
from memhead.model.model import state_of
from memhead.server import bodies
from memhead.server.batching import Batcher
from memhead.server.blas import BLAS
from memhead.server.metrics import Metrics
from memhead.server.served import ServedModel, version_of

_MOST_BATCHED_TEXTS = 8
_MOST_BATCHED_TOP = 10
_LINGER_SECONDS = 0.002


class _DirectRoute(APIRoute):
    """Hands a sound question straight to its endpoint. FastAPI reads any other, and says why not.

    That spares its second pass over the JSON, and its search for dependencies that there are not.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        general = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if request.headers.get("content-type", "").partition(";")[0] != "application/json":
                return await general(request)
            try:
                question = bodies.Question.model_validate_json(await request.body())
            except ValidationError:
                return await general(request)
            except ClientDisconnect:
                return Response(status_code=400)
            response: Response = await self.endpoint(question)
            return response

        return handle


def _answer(served: ServedModel, data: list[Any], top: int, explain: int) -> dict[str, Any]:
    model = served.model()
    state = state_of(model)
    bodies.check_room(len(data), state.labels, top + 4 * explain)
    found = bodies.listed(model.predict(data, top=top, explain=explain, opens_files=False))
    if explain or (found and "labels" in found[0]):
        found = bodies.within_limit(found, served.shows_inputs)
    return {"predictions": found, "model_version": version_of(state)}


def predict_routes(served: ServedModel, metrics: Metrics) -> APIRouter:
    router = APIRouter()

    def answer(data: list[Any], top: int, explain: int = 0) -> dict[str, Any]:
        """Return the form of `bodies.Answers`."""
        found = served.consistently(lambda: _answer(served, data, top, explain))
        metrics.count_answers(found["predictions"])
        return found

    def answer_together(questions: list[bodies.Question]) -> list[Any]:
        texts = [text for question in questions for text in question.data()]
        with contextlib.ExitStack() as stack:
            if short_questions.n_running > 1:
                stack.enter_context(crowded())
                stack.enter_context(BLAS.on("one"))
            whole = answer(texts, max(question.top for question in questions))
        answers, parts = iter(whole["predictions"]), []
        for question in questions:
            own = list(itertools.islice(answers, len(question.data())))
            for it in own:
                del it["runners_up"][question.top - 1 :]
            parts.append(whole | {"predictions": own})
        return parts

    short_questions: Batcher[bodies.Question] = Batcher(
        answer_together, usable_cores(), _LINGER_SECONDS
    )

    async def predict(question: bodies.Question) -> Response:
        """Label texts, rows or vectors."""
        data = question.data()
        if (
            question.texts
            and not question.explain
            and len(data) <= _MOST_BATCHED_TEXTS
            and question.top <= _MOST_BATCHED_TOP
        ):
            return JSONResponse(await asyncio.wrap_future(short_questions.submit(question)))
        return JSONResponse(await asyncio.to_thread(answer, data, question.top, question.explain))

    router.add_api_route(
        "/predict",
        predict,
        methods=["POST"],
        response_model=bodies.Answers,
        route_class_override=_DirectRoute,
    )

    @router.post(
        "/predict/images", response_model=bodies.Answers, response_model_exclude_unset=True
    )
    def predict_images(
        images: list[UploadFile],
        top: Annotated[int, Query(ge=1)] = 1,
        explain: Annotated[int, Query(ge=0, le=10)] = 0,
    ) -> Any:
        """Label uploaded images."""
        return answer([image.file.read() for image in images], top, explain)

    return router
