"""Where the page's changes are taken in: each only once, and only by the model that it names."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from memhead.errors import MemheadError
from memhead.model import Model
from memhead.model.history.recorded import describe_record
from memhead.model.holder import all_or_nothing, state_of, transaction_of
from memhead.server.metrics import Metrics
from memhead.server.served import ServedModel
from memhead.server.studio import editing, requests, turning
from memhead.server.studio.history import History
from memhead.server.studio.telling import Teller

T = TypeVar("T")

_MOST_REMEMBERED = 10_000


class Desk:
    def __init__(self, served: ServedModel, metrics: Metrics) -> None:
        self._served, self._metrics = served, metrics
        # These leave no note in the log, and must not take effect if they come again later.
        self._cancelled = deque[str](maxlen=_MOST_REMEMBERED)
        self._idle = deque[tuple[str, int, int]](maxlen=_MOST_REMEMBERED)

    async def take(
        self, request: requests.AnyRequest, pictures: Sequence[bytes] = ()
    ) -> dict[str, Any]:
        """Answer with the `step` as the log now has it, if it has it, and any `remark`."""
        remarks: list[str] = []
        if isinstance(request, requests.Cancel):
            self._cancelled.append(request.key)
            await self._in_turn(request, lambda *_: None)  # It may be under way.
        elif isinstance(request, requests.Turn):
            skipped = dict[int, MemheadError]()
            while (
                it := await self._in_turn(request, partial(_turn, request, skipped))
            ) is not None:
                remarks.append(it)
            remarks += [
                "Some of its examples were changed again since, and stay as they are."
            ] * bool(skipped)
        else:
            if isinstance(request, requests.Teach) and await asyncio.to_thread(self._lacks_record):
                await self._in_turn(request, partial(self._make_way, request))
            outcome = await self._in_turn(request, partial(self._edit, request, pictures))
            remarks.append(outcome.remark)
            # Accepted guesses would pass for a test that the model has got all right.
            is_fair = isinstance(request, requests.Teach) and request.source is not None
            for lesson in outcome.lessons:
                self._metrics.count_lesson(lesson if is_fair else replace(lesson, tested=None))
        answer = await asyncio.to_thread(self._served.consistently, partial(self._answer, request))
        return answer | {"remark": " ".join(dict.fromkeys(filter(None, remarks)))}

    async def _in_turn(self, request: requests.Request, work: Callable[[Model, History], T]) -> T:
        def change(model: Model) -> T:
            history = History(state_of(model), self._served.path)
            history.check_model(request.model)
            return work(model, history)

        result: T = (await asyncio.wrap_future(self._served.change_alone(change))).result
        return result

    def _is_settled(self, request: requests.Request, history: History) -> bool:
        is_saved = any(it["part"] == request.part for it in history.notes_of(request.key))
        return is_saved or _extent(request) in self._idle

    def _edit(
        self, request: requests.Edit, pictures: Sequence[bytes], model: Model, history: History
    ) -> editing.Outcome:
        if self._is_settled(request, history):
            return editing.Outcome({})
        outcome = editing.edit(model, request, history, pictures)
        if request.key in self._cancelled:
            raise MemheadError("It was cancelled.")
        if not state_of(model).provenance.actions:
            self._idle.append(_extent(request))
        note = request.model_dump(include={"key", "tab", "kind", "part"})
        transaction_of(model).note = note | {"size": _extent(request)[-1], "detail": outcome.detail}
        return outcome

    def _lacks_record(self) -> bool:
        state = state_of(self._served.model())
        return not state.growing or describe_record(state)["keeps"] == "none"

    def _make_way(self, request: requests.Teach, model: Model, history: History) -> None:
        """A row that is in no record cannot be moved, but its lesson may be the one to undo."""
        if len(request.rows) != 1 or self._is_settled(request, history):
            return
        (row,) = request.rows
        for step in history.steps.values():
            groups, part = step.first.detail.get("unrecorded", ()), step.parts[0]
            is_alone = [ids for *_, ids in groups] == [[row.id]] and len(step.parts) == 1
            is_other = is_alone and groups[0][1] != sorted(row.labels)
            if is_other and part.is_done and history.has_copy_for(part):
                turning.turn(model, history, step, part, {})

    def _answer(self, request: requests.Request) -> dict[str, Any]:
        state = state_of(self._served.model())
        history = History(state, self._served.path)
        notes = history.notes_of(request.key)
        step = history.steps.get(notes[0].get("step", request.key)) if notes else None
        return {
            "step": step and Teller(state, history, True).tell(step),
            # An earlier try may have sent more rows at once than this one.
            "reached": max((it["part"] + it.get("size", 0) for it in notes), default=0),
        }


def _extent(request: requests.Request) -> tuple[str, int, int]:
    """Its key, the number of its first row, and how many it has. Another try may have more."""
    return request.key, request.part, len(getattr(request, "rows", ()))


def _turn(
    request: requests.Turn, skipped: dict[int, MemheadError], model: Model, history: History
) -> str | None:
    """Turn the next part that is due, and return any remark. None means that all are through."""
    if not (step := history.steps.get(request.step)):
        raise MemheadError("The model’s history does not have it, so nothing was changed.")
    is_undo, turned = request.kind == "undo", {it["part"] for it in history.notes_of(request.key)}
    parts = list(enumerate(step.parts))
    for number, part in reversed(parts) if is_undo else parts:
        if part.is_done == is_undo and number not in turned and number not in skipped:
            note = request.model_dump(include={"key", "tab", "step"}) | {"part": number}
            try:
                with all_or_nothing(model):
                    return turning.turn(model, history, step, part, note)
            except turning.OvertakenError as error:
                skipped[number] = error
    if not turned:
        already = (
            "It is undone already." if is_undo else "It is not undone, so there is nothing to redo."
        )
        raise next(iter(skipped.values()), MemheadError(already))
    return None
