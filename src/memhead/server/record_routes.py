"""The routes that work on the model's record of examples."""

import asyncio
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Response

from memhead import encoders
from memhead.errors import MemheadError
from memhead.model import Model
from memhead.model.inspect import listing
from memhead.model.model import state_of
from memhead.server import bodies
from memhead.server.served import ReadOnlyError, ServedModel
from memhead.server.thumbnails import thumbnail

T = TypeVar("T")
_Limit = Annotated[int, Query(ge=1, le=10_000, description="The most rows to give.")]


class _ModelFile(Response):
    media_type = "application/octet-stream"


class _Jpeg(Response):
    media_type = "image/jpeg"


def record_routes(served: ServedModel) -> APIRouter:
    """A read-only server hands out no model, and shows kept inputs only if it is told to."""
    router, shows_inputs = APIRouter(), served.shows_inputs

    def read(question: Callable[[Model], T]) -> T:
        return served.consistently(lambda: question(served.model()))

    @router.get("/history")
    def history() -> dict[str, Any]:
        """List the changes, oldest first."""
        return {"changes": served.history()}

    @router.get("/examples")
    def examples(
        label: str | None = None,
        change: int | None = None,
        search: str | None = None,
        offset: Annotated[int, Query(ge=0, le=2**53)] = 0,
        limit: _Limit = 1000,
    ) -> Any:
        """List the recorded rows, oldest first."""
        if search and not shows_inputs:
            raise ReadOnlyError("This server is read-only, so it does not search kept inputs.")

        def listed(model: Model) -> list[dict[str, Any]]:
            found = listing.examples(state_of(model), label, change, search)
            return list(itertools.islice(found, offset, offset + limit + 1))

        rows = read(listed)
        return bodies.within_limit({"rows": rows[:limit], "cut": len(rows) > limit}, shows_inputs)

    @router.post("/examples/labels")
    def labels_by_id(naming: bodies.Naming) -> Any:
        """Give the labels that these rows have now. Those that are gone are left out."""
        found = read(lambda it: listing.labels_by_id(state_of(it), naming.ids))
        return {"labels": bodies.within_limit(found, True)}

    @router.get("/examples/thumbnail", response_class=_Jpeg)
    def picture(id: str) -> Response:
        """Give a small JPEG of a row's kept picture."""
        if not shows_inputs:
            raise ReadOnlyError("This server is read-only, so it does not show kept inputs.")
        if not (small := thumbnail(read(lambda it: listing.picture(state_of(it), id)))):
            raise MemheadError(f"The record keeps no picture of the row {id!r}.")
        return _Jpeg(small, headers={"Cache-Control": "no-store"})

    @router.post("/erase")
    async def erase(erasing: bodies.Erasing) -> dict[str, int | str]:
        """Remove rows for good."""

        def change(model: Model) -> dict[str, int | str]:
            n_erased = model.erase(erasing.ids, before=erasing.before, align=False)
            return {"erased": n_erased, **bodies.note_on_removal(model)}

        return dict(await asyncio.wrap_future(served.change(change)))

    @router.post("/relabel")
    async def relabel(relabelling: bodies.Relabelling) -> dict[str, int]:
        """Move rows to other labels."""
        change = served.change(lambda it: it.relabel(relabelling.fixes, align=False))
        return {"relabelled": await asyncio.wrap_future(change)}

    @router.get("/audit")
    def audit(limit: _Limit = 1000) -> Any:
        """List the rows most likely to be mislabelled, and the labels that may be one."""
        report = read(Model.audit)
        report |= {"rows": report["rows"][:limit], "cut": len(report["rows"]) > limit}
        return bodies.within_limit(report, shows_inputs)

    @router.get("/eval")
    def evaluate(errors: bool = False) -> Any:
        """Estimate accuracy by leaving recorded rows out."""
        return bodies.within_limit(read(lambda it: it.evaluate(errors=errors)), shows_inputs)

    @router.post("/rebuild", response_class=_ModelFile)
    def rebuild(rebuilding: bodies.Rebuilding) -> Response:
        """Give the file of a model made again from the record. The served one stays."""
        served.require_writable()
        own = {*served.model().info()["settings"], "priors", *encoders.OPTIONS}
        for key in rebuilding.settings.keys() - own:  # So that no request names an encoder's file.
            raise MemheadError(f"There is no setting {key!r}. They are {', '.join(sorted(own))}.")
        return _as_file(
            read(lambda it: it.rebuild(columns=rebuilding.columns, **rebuilding.settings))
        )

    @router.post("/compact", response_class=_ModelFile)
    def compact(min_rows: int = 5) -> Response:
        """Give the file of a compact model. The served one stays."""
        served.require_writable()
        return _as_file(read(lambda it: it.compact(min_rows)))

    return router


def _as_file(model: Model) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.memhead"))
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return _ModelFile(path.read_bytes(), headers=headers)
