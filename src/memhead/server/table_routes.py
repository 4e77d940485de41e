"""The routes that read an uploaded table."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, UploadFile

from memhead.data.cells import as_text
from memhead.data.detection import TEXT_NAMES
from memhead.data.readers.base import Hints
from memhead.errors import MemheadError
from memhead.server import bodies
from memhead.server.predict_routes import answer
from memhead.server.served import ServedModel
from memhead.server.uploaded_tables import described, first_rows, kinds_of, opened

MOST_REVIEW_ROWS = 5000


def table_routes(served: ServedModel) -> APIRouter:
    router = APIRouter()

    def expected_names() -> list[str]:
        return [*served.model().info()["columns"], *TEXT_NAMES]

    @router.post("/table")
    def read_table(table: UploadFile) -> dict[str, Any]:
        """Give an uploaded table's columns, with the kind that each seems to be, and its rows."""
        is_plain = (table.filename or "").lower().endswith(".txt")
        lines = (*TEXT_NAMES, "id") if is_plain else ()
        return described(table, Hints(expected_names(), keep_empty=True, text_names=lines))

    @router.post("/review")
    def review(table: UploadFile, top: Annotated[int, Query(ge=1)] = 3) -> dict[str, Any]:
        """Read an uploaded table, and return its rows with their answers, the least sure first."""
        model = served.model()
        with opened(table, Hints(expected_names())) as source:
            found, is_cut = first_rows(source, MOST_REVIEW_ROWS)
        for problem in filter(None, (problem for _, problem in found)):
            raise MemheadError(f"The file, {problem}. Mend it.")
        rows = [{name: as_text(cell) for name, cell in cells.items()} for cells, _ in found]
        if not model.labels:
            # One row is too little to tell the columns' kinds from, so a lesson sends these along.
            unanswered = [{"row": row, "prediction": None} for row in rows]
            return {"rows": unanswered, "cut": is_cut, "columns": kinds_of(rows)}
        most = bodies.most_rows(model.labels, top)
        rows, is_cut = rows[:most], is_cut or len(rows) > most
        pairs = zip(rows, answer(served, rows, top), strict=True)
        ranked = sorted(pairs, key=lambda pair: (not pair[1]["unknown"], pair[1]["confidence"]))
        return {"rows": [{"row": row, "prediction": it} for row, it in ranked], "cut": is_cut}

    return router
