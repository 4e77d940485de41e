"""The routes that teach rows, change labels, and take a change back."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile

from memhead.data.cells import as_text
from memhead.model import Model
from memhead.model.inspect import listing
from memhead.model.lesson import Lesson
from memhead.model.model import state_of
from memhead.server import bodies
from memhead.server.metrics import Metrics
from memhead.server.served import Saved, ServedModel, version_of

_LABELLING = ("multi_label", "label_separator", "none_label")


def teaching_routes(served: ServedModel, metrics: Metrics) -> APIRouter:
    router = APIRouter()

    async def save(change: Callable[[Model], Any], *, alone: bool) -> tuple[Any, dict[str, Any]]:
        """Return the result, and for the answer the number of a change that was saved alone."""
        if not alone:
            return await asyncio.wrap_future(served.change(change)), {}
        saved: Saved = await asyncio.wrap_future(served.change_alone(change))
        return saved.result, {"change": saved.change}

    async def teach(
        data: list[Any], labels: list[Any] | None, *, alone: bool, **reading: Any
    ) -> bodies.Learned:
        options: dict[str, Any] = {"align": False, "opens_files": False} | reading

        def change(model: Model) -> tuple[Model, Lesson, dict[str, Any]]:
            lesson = model.learn(data, labels, **options)
            found = {"rows": lesson.rows, "labels": lesson.labels, "new_labels": lesson.new_labels}
            if lesson.n_erased:
                found["erased"] = lesson.n_erased
            if lesson.tested:
                found["tested"] = lesson.tested
            if alone and lesson.rows:
                found["ids"] = listing.newest_ids(state_of(model), lesson.rows)
            return model, lesson, found

        (saved, lesson, found), number = await save(change, alone=alone)
        metrics.count_lesson(lesson)
        found["model_version"] = version_of(state_of(saved))
        return bodies.Learned(**found, **(number if lesson.rows else {}))

    @router.post("/learn", response_model_exclude_unset=True)
    async def learn(teaching: bodies.Teaching) -> bodies.Learned:
        """Learn texts, rows or vectors. The answer comes once the lesson is on disk."""
        options = {"columns", "record", "correct", "again", "alone", *_LABELLING}
        return await teach(teaching.data(), teaching.labels, **teaching.model_dump(include=options))

    @router.post("/learn/images", response_model_exclude_unset=True)
    async def learn_images(
        images: list[UploadFile],
        labels: Annotated[list[str], Form()],
        record: str | None = None,
        correct: bool = False,
        multi_label: bool = False,
        label_separator: str | None = None,
        none_label: str | None = None,
        alone: bool = False,
    ) -> bodies.Learned:
        """Learn uploaded images, with a label for each."""
        options = dict(zip(_LABELLING, (multi_label, label_separator, none_label), strict=True))
        pictures = [await image.read() for image in images]
        return await teach(pictures, labels, record=record, correct=correct, alone=alone, **options)

    @router.post("/forget")
    async def forget(forgetting: bodies.Forgetting) -> dict[str, Any]:
        """Remove labels: for good, unless it is to be `undoable`."""
        labels, undoable = list(map(as_text, forgetting.labels)), forgetting.undoable

        def change(model: Model) -> dict[str, str]:
            model.forget(*labels, align=False, undoable=undoable)
            return bodies.note_on_removal(model)

        note, number = await save(change, alone=undoable)
        return {"forgotten": labels, **note, **number}

    @router.post("/rename")
    async def rename(renaming: bodies.Renaming) -> dict[str, int]:
        """Rename a label."""
        return (await save(lambda it: it.rename(renaming.old, renaming.new), alone=True))[1]

    @router.post("/join")
    async def join(joining: bodies.Joining) -> dict[str, int]:
        """Make several labels one."""
        labels, into = joining.labels, joining.into
        return (await save(lambda it: it.join(*labels, into=into, align=False), alone=True))[1]

    @router.post("/undo")
    def undo(change: int | None = None) -> dict[str, Any]:
        """Take back the last save, or one lesson, and return its entry in the history."""
        return served.undo(change)

    return router
