"""The routes that score the model, set its precision target, and find new topics."""

import asyncio
from typing import Any

from fastapi import APIRouter, UploadFile

from memhead.model import Model
from memhead.model.model import state_of
from memhead.server import bodies
from memhead.server.blas import BLAS
from memhead.server.served import ServedModel


def calibrated(model: Model, *rows: Any, **options: Any) -> dict[str, Any] | None:
    """The rows are to be answered as they will be after the pause."""
    if state_of(model).growing and model.labels:
        with BLAS.on("all"):
            model.align()
    return model.calibrate(*rows, opens_files=False, **options)


def decision_routes(served: ServedModel) -> APIRouter:
    router = APIRouter()

    @router.post("/eval")
    def score(scoring: bodies.Scoring) -> Any:
        """Score the model on labelled texts, rows or vectors."""
        options: dict[str, Any] = {"errors": scoring.errors, "opens_files": False}
        report = served.model().evaluate(scoring.data(), scoring.labels, **options)
        return bodies.within_limit(report, True)

    @router.post("/calibrate")
    async def calibrate(asked: bodies.Calibrating) -> dict[str, Any]:
        """Refine confidence and unknown, and with `precision` set a target."""
        data, options = asked.data_if_any(), asked.model_dump(include={"keep", "precision"})
        saved = served.change(lambda it: calibrated(it, data, asked.labels, **options))
        return {"target": await asyncio.wrap_future(saved)}

    @router.post("/discover")
    def discover(inbox: bodies.Inputs) -> Any:
        """Find groups of texts, rows or vectors that are alike and that no label claims."""
        return bodies.within_limit(served.model().discover(inbox.data(), opens_files=False), True)

    @router.post("/discover/images")
    def discover_images(images: list[UploadFile]) -> Any:
        """The same for uploaded images, whose ids are their numbers from 1."""
        pictures = [image.file.read() for image in images]
        return bodies.within_limit(served.model().discover(pictures, opens_files=False), False)

    return router
