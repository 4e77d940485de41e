"""The routes that label rows."""

import asyncio
import contextlib
import itertools
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response, UploadFile
from fastapi.responses import JSONResponse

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


class Answering:
    """Gives the form of `bodies.Answers`. Short questions that wait together share one call."""

    def __init__(self, served: ServedModel, metrics: Metrics) -> None:
        self._served, self._metrics = served, metrics
        self._short_questions = Batcher(self._answer_together, usable_cores())

    async def predict(self, question: bodies.Question) -> Response:
        """Label texts, rows or vectors."""
        data, top, explain = question.data(), question.top, question.explain
        is_short = len(data) <= _MOST_BATCHED_TEXTS and top <= _MOST_BATCHED_TOP and not explain
        if question.texts and is_short:
            return JSONResponse(await self._short_questions.result(question))
        return JSONResponse(await asyncio.to_thread(self.answer, data, top, explain))

    def answer(self, data: list[Any], top: int, explain: int = 0) -> dict[str, Any]:
        found = self._served.consistently(lambda: self._answer(data, top, explain))
        self._metrics.count_answers(found["predictions"])
        return found

    def _answer(self, data: list[Any], top: int, explain: int) -> dict[str, Any]:
        model = self._served.model()
        state = state_of(model)
        bodies.check_room(len(data), state.labels, top + 4 * explain)
        found = bodies.listed(model.predict(data, top=top, explain=explain, opens_files=False))
        if explain or (found and "labels" in found[0]):
            found = bodies.within_limit(found, self._served.shows_inputs)
        return {"predictions": found, "model_version": version_of(state)}

    def _answer_together(self, questions: list[bodies.Question]) -> list[Any]:
        texts = [question.data() for question in questions]
        with contextlib.ExitStack() as stack:
            if self._short_questions.n_running > 1:
                stack.enter_context(crowded())
                stack.enter_context(BLAS.on("one"))
            whole = self.answer([*itertools.chain(*texts)], max(it.top for it in questions))
        answers, parts = iter(whole["predictions"]), []
        for question, own_texts in zip(questions, texts, strict=True):
            own = list(itertools.islice(answers, len(own_texts)))
            for it in own:
                del it["runners_up"][question.top - 1 :]
            parts.append(whole | {"predictions": own})
        return parts


def predict_routes(answering: Answering) -> APIRouter:
    router = APIRouter()
    router.post("/predict", response_model=bodies.Answers)(answering.predict)

    @router.post(
        "/predict/images", response_model=bodies.Answers, response_model_exclude_unset=True
    )
    def predict_images(
        images: list[UploadFile],
        top: Annotated[int, Query(ge=1)] = 1,
        explain: Annotated[int, Query(ge=0, le=10)] = 0,
    ) -> Any:
        """Label uploaded images."""
        return answering.answer([image.file.read() for image in images], top, explain)

    return router
