"""The routes that tell how the server and its model are doing."""

from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse

from memhead.encoders import hub
from memhead.model.model import state_of
from memhead.server.metrics import MEDIA_TYPE, Metrics
from memhead.server.readiness import Readiness
from memhead.server.served import ServedModel, version_of


def status_routes(served: ServedModel, metrics: Metrics, readiness: Readiness) -> APIRouter:
    router = APIRouter()

    @router.get("/info")
    def info() -> dict[str, Any]:
        """Describe the model, as `memhead info --json` does, and how it is served."""
        model = served.model()
        return model.info() | served.how_served() | {"model_version": version_of(state_of(model))}

    @router.get("/downloads")
    def downloads() -> dict[str, Any]:
        """List the encoders that are being fetched, with their bytes so far."""
        return {"downloads": hub.downloads()}

    @router.head("/health", include_in_schema=False)
    @router.get("/health")
    async def health() -> dict[str, str]:
        """Answer while the server is up."""
        return {"status": "ok"}

    @router.head("/ready", include_in_schema=False)
    @router.get("/ready", responses={503: {"description": "The model cannot answer yet."}})
    def ready() -> dict[str, str]:
        """Answer once the model can."""
        if obstacle := readiness.obstacle():
            raise HTTPException(503, obstacle)
        return {"status": "ready"}

    @router.get("/metrics", response_class=PlainTextResponse)
    def scrape() -> Response:
        """Give the counts of requests, answers and lessons, for Prometheus."""
        is_ready = not readiness.obstacle(patience=0)  # It also picks up a changed file.
        return Response(metrics.scrape(served.last_model, is_ready), media_type=MEDIA_TYPE)

    return router
