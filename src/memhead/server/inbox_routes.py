"""The routes of inboxes: unlabelled rows that the server holds in memory, encoded."""

import base64
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from memhead.errors import MemheadError, counted
from memhead.model.ask.inbox import Inbox
from memhead.model.model import state_of
from memhead.model.state import State
from memhead.server import bodies
from memhead.server.served import ServedModel, version_of
from memhead.server.thumbnails import thumbnail

MOST_INBOXES = 8

_Start = Annotated[int, Query(ge=0, description="The first row's number. Rows it has are skipped.")]


class NoInboxError(MemheadError):
    """The client can mend this by sending the rows again."""


class Adding(bodies.Inputs):
    columns: dict[str, str] = Field({}, description="Their kinds, while the model is empty.")


class Asking(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rows: list[int]
    top: int = Field(1, ge=1)
    explain: int = Field(0, ge=0, le=10)


class Progress(BaseModel):
    model_config = ConfigDict(extra="forbid")

    labelled: list[int] = []


class Ordering(Progress):
    skipped: list[int] = []
    count: int = Field(10, ge=1, le=100)


class _Inboxes:
    """The one that was used longest ago makes room for a new one."""

    def __init__(self, served: ServedModel) -> None:
        self._served, self._by_name = served, OrderedDict[str, Inbox]()
        self._lock = threading.Lock()

    def get(self, name: str, least_rows: int = 1) -> tuple[Inbox, State]:
        state = state_of(self._served.model())
        if state.vectorizer is None:
            state = replace(state, options=replace(state.options, encoder=self._served.encoder))
        with self._lock:
            inbox = self._by_name.pop(name, Inbox())
            if not inbox.fits(state):
                inbox = Inbox()
            if inbox.rows:
                self._by_name[name] = inbox
        if len(inbox.rows) < least_rows:
            raise NoInboxError(
                f"The inbox has {counted(len(inbox.rows), 'row')}. Send the others again."
            )
        return inbox, state

    def add(self, name: str, start: int, rows: Sequence[Any], **reading: Any) -> dict[str, Any]:
        inbox, state = self.get(name, start)
        inbox = inbox.with_rows(state, rows[len(inbox.rows) - start :], **reading)
        with self._lock:
            # Two tabs may send the same rows at once. Whichever has got further stays.
            if len(inbox.rows) > len(self._by_name.get(name, Inbox()).rows):
                self._by_name[name] = inbox
            if len(self._by_name) > MOST_INBOXES:
                self._by_name.popitem(last=False)
        return _described(inbox)

    def drop(self, name: str) -> None:
        with self._lock:
            self._by_name.pop(name, None)


def inbox_routes(served: ServedModel) -> APIRouter:
    router, inboxes = APIRouter(prefix="/inboxes/{name}"), _Inboxes(served)

    @router.get("")
    def describe(name: str) -> dict[str, Any]:
        """Count its rows, and say why some cannot be read."""
        return _described(inboxes.get(name, 0)[0])

    @router.post("")
    def add(name: str, adding: Adding, start: _Start = 0) -> dict[str, Any]:
        """Add texts, rows or vectors."""
        return inboxes.add(name, start, adding.data(), columns=adding.columns)

    @router.post("/images")
    def add_images(name: str, images: list[UploadFile], start: _Start = 0) -> dict[str, Any]:
        """Add images, and give a small JPEG of each in base64. The images are not kept."""
        pictures = [image.file.read() for image in images]
        found = inboxes.add(name, start, pictures)
        small = (thumbnail(picture) for picture in pictures)
        return found | {"thumbnails": [it and base64.b64encode(it).decode() for it in small]}

    @router.post("/predict")
    def predict(name: str, asking: Asking) -> Any:
        """Label the rows with these numbers."""
        return served.consistently(lambda: answer(name, asking))

    def answer(name: str, asking: Asking) -> Any:
        inbox, state = inboxes.get(name, max(asking.rows, default=0) + 1)
        bodies.check_room(len(asking.rows), state.labels, asking.top + 4 * asking.explain)
        found = bodies.listed(inbox.answers(state, asking.rows, asking.top, asking.explain))
        is_open_ended = asking.explain or state.labelling.separator
        found = bodies.within_limit(found, served.shows_inputs) if is_open_ended else found
        return {"predictions": found, "model_version": version_of(state)}

    @router.post("/next")
    def next_rows(name: str, ordering: Ordering) -> dict[str, list[int]]:
        """Give the numbers of the rows that it would help most to label."""
        inbox, state = inboxes.get(name, max([0, *ordering.labelled, *ordering.skipped]) + 1)
        return {"rows": inbox.next_rows(state, ordering.labelled, ordering.skipped, ordering.count)}

    @router.post("/discover")
    def discover(name: str, progress: Progress) -> dict[str, Any]:
        """Find new topics among the rows that are not labelled."""
        inbox, state = inboxes.get(name, max(progress.labelled, default=0) + 1)
        return {"groups": inbox.discover(state, progress.labelled)}

    @router.delete("")
    def drop(name: str) -> dict[str, Any]:
        """Take it out of the server's memory."""
        inboxes.drop(name)
        return _described(Inbox())

    return router


def _described(inbox: Inbox) -> dict[str, Any]:
    return {"rows": len(inbox.rows), "problems": inbox.problems}
