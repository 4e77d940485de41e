"""The route that reads an uploaded table."""

from typing import Any

from fastapi import APIRouter, UploadFile

from memhead.server.served import ServedModel
from memhead.server.uploaded_tables import described, hints_for


def table_routes(served: ServedModel) -> APIRouter:
    router = APIRouter()

    @router.post("/table")
    def read_table(table: UploadFile) -> dict[str, Any]:
        """Give an uploaded table's columns, with the kind that each seems to be, and its rows."""
        return described(table, hints_for(table, served.model().info()["columns"]))

    return router
