"""Undo and redo of one part of a step: by the log's copy if that fits, and else row by row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.labels import Labels
from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead
from memhead.model import Model
from memhead.model.history.recorded import current_record
from memhead.model.holder import apply, state_of, transaction_of
from memhead.model.mend import relabelling, shelving
from memhead.model.mend.label_options import with_labelling
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.server.decision_routes import calibrated
from memhead.server.studio import editing
from memhead.server.studio.history import (
    FINAL,
    LESSONS,
    Change,
    History,
    Part,
    Step,
    grouped,
    moves_between,
    moves_of,
)
from memhead.server.studio.ledger import Ledger

REDO_CHANGES = 200
"""For so many changes, the log keeps the rows of a lesson that was undone."""


class OvertakenError(MemheadError):
    """All that a part did has been changed again."""


def may_turn(step: Step, history: History) -> bool:
    """Whether it is worth a try. Only the try shows whether later changes are in the way."""
    part = step.newest_part
    if step.kind in FINAL or history.has_copy_for(part):
        return step.kind not in FINAL
    if "precisions" in step.first.detail:
        return True
    if step.kind not in LESSONS:
        return bool(part.told or (step.names and (step.kind == "rename" or not part.is_done)))
    if part.is_done:
        return "unrecorded" not in step.first.detail
    return bool(part.told and "keeps" in part.changes[-1].detail)


def turn(model: Model, history: History, step: Step, part: Part, note: dict[str, Any]) -> str:
    """Undo it if it is done, and else redo it. Return any remark."""
    opened, detail = transaction_of(model), _kept_rows(state_of(model), step, part)
    opened.note = note | {"reverses": part.changes[-1].number, "detail": detail}
    # The copy from before a first lesson has no columns, so a redo could not learn its rows.
    is_first = part.is_done and part.changes[0].detail.get("is_first")
    if history.has_copy_for(part) and not is_first:
        opened.undo()
        return ""
    remark = ""
    if step.names and not part.is_done:
        _check_names(history, step.names, part.changes[-1])
        detail |= editing.change_label(model, step.kind, *step.names).detail
    elif step.names and step.kind == "rename":
        old, new = step.names
        _check_names(history, [new], part.changes[-1])
        model.rename(new, old)
        editing.as_written(model, [new])
    elif precisions := step.first.detail.get("precisions"):
        calibrated(model, precision=precisions[not part.is_done])
    elif told := part.told:
        remark = _move_rows(model, history, step, part, told)
    elif step.kind in LESSONS and part.is_done and "unrecorded" not in step.first.detail:
        entry = part.made.entry | {"change": part.made.number}
        apply(model, lambda it: replace(relabelling.take_back(it, entry), alignment_due=False))
    else:
        raise MemheadError(_why_not(step, part))
    if part.is_done:
        apply(model, lambda it: _as_undo(_unsettled(it) if is_first else it, part.made.number))
    return remark


def _kept_rows(state: State, step: Step, part: Part) -> dict[str, Any]:
    """The detail by which the rows that this turn takes out can be put back."""
    if step.kind == "remove" and not part.is_done:
        return {"keeps": editing.FOR_EVER, "shape": editing.shape_of(state)}
    if step.kind not in LESSONS or not part.is_done:
        return {}
    detail: dict[str, Any] = {"keeps": REDO_CHANGES, "shape": editing.shape_of(state)}
    if part.told:
        return detail
    ledger = Ledger(state)
    rows = ledger.catalog.of_change(part.made.number)
    if not 0 < rows.sum() <= editing.MOST_MOVES:
        return {}
    return detail | {"moves": grouped(moves_between({}, ledger.labels(ledger.ids(rows))))}


def _move_rows(model: Model, history: History, step: Step, part: Part, told: Change) -> str:
    """Only rows that are as the step left them move, so that no later label is lost."""
    state, moves = state_of(model), moves_of(told)
    now, today = Ledger(state).labels(moves), history.renaming_since(told.number)
    wanted: dict[str, Labels | None] = {}
    for row_id, pair in moves.items():
        start, end = (_renamed(it, today) for it in (pair[::-1] if part.is_done else pair))
        aliased = _renamed(start, lambda it: state.old_names.get(it, it))
        if now.get(row_id) in (start, aliased):
            wanted[row_id] = end
    if not wanted:
        raise OvertakenError("Its examples have been changed again since. Undo that first.")
    editing.as_written(model, (label for own in wanted.values() for label in own or ()))
    if told.detail.get("was_none") and not state.labelling.none_label:
        labelling = replace(state.labelling, none_label=today(step.names[0]))
        apply(model, lambda it: with_labelling(it, labelling))
    if back := {it: own for it, own in wanted.items() if own is not None and it not in now}:
        apply(model, lambda it: _with_shelved(it, history, part, back))
    if moved := {it: own for it, own in wanted.items() if own is not None and it in now}:
        apply(model, lambda it: relabelling.relabel(it, moved, False)[0])
    if gone := [it for it, own in wanted.items() if own is None]:
        apply(model, lambda it: shelving.without_rows(it, gone))
    if state_of(model).head is state.head:
        raise OvertakenError("Its labels have been joined since. Undo that first.")
    n_left = len(moves) - len(wanted)
    return f"Left as they are, since they were changed again: {n_left:,}." if n_left else ""


def _with_shelved(state: State, history: History, part: Part, rows: dict[str, Labels]) -> State:
    record, last = current_record(state), part.changes[-1]
    shelf = history.shelf(part, record.manifest.columns if record else ())
    if "keeps" not in last.detail or not np.isin(codec.tags_of(rows), shelf.tags).all():
        raise MemheadError("The server no longer keeps its examples. Teach them again.")
    if last.detail["shape"] != editing.shape_of(state):
        raise MemheadError(
            "The model no longer reads what it read then. Redo its first lesson before this one, "
            "or teach the examples again."
        )
    state = shelving.with_rows(state, shelf, rows, anew=not part.is_done)
    return relabelling.noted(state, "learn", len(rows), False)


def _renamed(labels: Labels | None, today: Callable[[str], str]) -> Labels | None:
    return labels and tuple(sorted(set(map(today, labels))))


def _check_names(history: History, names: list[str], since: Change) -> None:
    today = history.renaming_since(since.number)
    for name in names:
        if today(name) != name:
            raise MemheadError(f"{name!r} has become {today(name)!r} since. Undo that first.")


def _unsettled(state: State) -> State:
    """Without its only lesson, a model is open to any kind of input again."""
    if state.n_rows or not (state.growing and state.record):
        return state
    head = GrowingHead(state.growing.settings)
    head.priors = state.growing.priors
    record = state.record.noting(columns=(), fields=())
    return State(head, options=state.options, provenance=state.provenance, record=record)


def _as_undo(state: State, change: int) -> State:
    """Word it for the history that the command shows."""
    provenance = replace(state.provenance, actions=("undo",), sources=(f"change {change}",))
    record = state.record and replace(state.record, takes_back=change)
    return replace(state, provenance=provenance, record=record)


def _why_not(step: Step, part: Part) -> str:
    if step.kind in FINAL:
        return "That change was for good, and cannot be undone."
    if not part.is_done:
        return "The server no longer keeps what that needs. Do it again by hand."
    return (
        "The server has no list of the examples that it changed, so only its last few changes can "
        "be undone, the newest first, and none from before something was erased for good."
    )
