"""The page's changes, each with the detail by which it can be told and undone at any later time."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from memhead.data.cells import as_text
from memhead.data.readers.objects import open_rows
from memhead.errors import MemheadError
from memhead.model import Model
from memhead.model.history.recorded import describe_record
from memhead.model.holder import apply, state_of, transaction_of
from memhead.model.lesson import Lesson
from memhead.model.mend.label_changes import existing
from memhead.model.mend.label_options import with_options
from memhead.model.state import State
from memhead.record.descriptions import are_descriptions
from memhead.server.decision_routes import calibrated
from memhead.server.studio import requests
from memhead.server.studio.history import History, grouped, moves_between
from memhead.server.studio.ledger import Ledger, unrecorded_keys

MOST_MOVES = 50_000
"""A change of more rows does not list them, and so only the log's copy can undo it."""
FOR_EVER = 1 << 40

_ID = "memhead_row_id"
_FALL = "The model had expected other labels for many of them. Upkeep lists those that look wrong."


class Outcome(NamedTuple):
    detail: dict[str, Any]
    remark: str = ""
    """What the user should know beyond that it was done."""
    lessons: Sequence[Lesson] = ()


def edit(
    model: Model, request: requests.Edit, history: History, pictures: Sequence[bytes]
) -> Outcome:
    match request:
        case requests.Teach():
            return _teach(model, request, history, pictures)
        case requests.Move():
            return _move(model, request.rows)
        case requests.Describe():
            return _describe(model, request)
        case requests.Rename():
            return change_label(model, request.kind, request.old, request.new)
        case requests.Remove(kind="remove"):
            return change_label(model, "remove", request.old)
        case requests.Target():
            earlier = target.precision if (target := state_of(model).target) else 0
            calibrated(model, precision=request.precision)
            return Outcome({"precisions": [earlier, request.precision]})
        case requests.Remove():
            model.forget(request.old, align=False)
        case requests.Erase():
            model.erase(request.ids, align=False)
    return Outcome({})


def change_label(model: Model, kind: str, old: str, new: str = "") -> Outcome:
    """Rename, join or remove it."""
    before = state_of(model)
    (old,) = existing(before, [old])
    if kind == "rename":
        model.rename(old, new)
        return Outcome({"names": [old, state_of(model).old_names[old]]})
    ledger, size = Ledger(before), before.head.label_rows[old]
    ids = ledger.ids(ledger.catalog.having(old)) if size <= MOST_MOVES else []
    if kind == "join":
        (new,) = existing(before, [new])
        model.join(old, into=new, align=False)
        detail: dict[str, Any] = {"names": [old, new]}
    else:
        model.forget(old, align=False, undoable=True)
        detail = {"names": [old], "keeps": FOR_EVER, "shape": shape_of(before)}
    if len(set(ids)) == size:
        moves = moves_between(ledger.labels(ids), Ledger(state_of(model)).labels(ids))
        detail |= {"moves": grouped(moves), "was_none": old == before.labelling.none_label}
    return Outcome(detail)


def as_written(model: Model, names: Iterable[str]) -> None:
    """A name that the user gives means itself, even if it once led to another label."""
    given = set(names)

    def freed(state: State) -> State:
        kept = {old: new for old, new in state.old_names.items() if old not in given}
        return replace(state, old_names=kept)

    apply(model, freed)


def shape_of(state: State) -> str:
    """Recorded vectors fit any model that has the same."""
    if not (vectorizer := state.vectorizer):
        return ""
    columns = [
        (it.name, it.kind, it.has_letters, it.has_meaning) for it in vectorizer.schema.columns
    ]
    facts = (vectorizer.fingerprint, columns, vectorizer.schema.time, state.labelling.separator)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _move(model: Model, rows: Sequence[requests.Row]) -> Outcome:
    ids = [row.id for row in rows]
    if len(before := Ledger(state_of(model)).labels(ids)) < len(set(ids)):
        raise MemheadError("The model no longer has all of these examples. Choose them again.")
    _relabel(model, rows)
    return Outcome({"moves": grouped(moves_between(before, Ledger(state_of(model)).labels(ids)))})


def _relabel(model: Model, rows: Sequence[requests.Row]) -> None:
    if rows:
        as_written(model, (label for row in rows for label in row.labels))
        model.relabel({row.id: row.labels for row in rows}, align=False)


def _describe(model: Model, request: requests.Describe) -> Outcome:
    if (before := state_of(model)).n_rows:
        raise MemheadError("The model has been taught meanwhile. Add the labels by examples.")
    apply(model, lambda it: with_options(it, request.multi_label, None, None))
    as_written(model, request.descriptions)
    model.describe(request.descriptions, align=False)
    ledger = Ledger(state_of(model))
    moves = moves_between({}, ledger.labels(ledger.ids(are_descriptions(ledger.catalog))))
    return Outcome({"moves": grouped(moves)} | _of_lesson(before, state_of(model)))


def _teach(
    model: Model, request: requests.Teach, history: History, pictures: Sequence[bytes]
) -> Outcome:
    """A row that the record has is moved, so no id ever stands for two examples."""
    before, ids = state_of(model), [row.id for row in request.rows]
    request = _named_as_in(before, request)
    inputs: list[dict[str, Any]] = [row.cells for row in request.rows]
    if pictures:
        inputs = [dict.fromkeys(request.columns, it) for it in pictures]
    if len(set(ids)) != len(ids) or len(inputs) != len(ids):
        raise MemheadError("Each row needs an id and an input of its own. Reload the page.")
    ledger = Ledger(before)
    recorded, unrecorded = ledger.labels(ids), ledger.unrecorded_labels(ids, history.log)
    _relabel(model, [row for row in request.rows if row.id in recorded])
    new = [
        (row, cells)
        for row, cells in zip(request.rows, inputs, strict=True)
        if row.id not in recorded and unrecorded.get(row.id) != tuple(sorted(row.labels))
    ]
    as_written(model, (label for row, _ in new for label in row.labels))
    if not before.growing or (request.record or describe_record(before)["keeps"]) == "none":
        return _teach_unrecorded(model, request, new, unrecorded)
    runs = ([it for it in new if it[0].corrects == corrects] for corrects in (False, True))
    lessons = [_learn(model, request, own, own[0][0].corrects, len(ids) > 1) for own in runs if own]
    moves = moves_between(recorded, Ledger(state_of(model)).labels(ids))
    remarks = [
        _counted(sum(it.n_bad for it in lessons), "Left out as unreadable"),
        _counted(sum(it.n_erased for it in lessons), "Left out as erased before"),
        _still_counting(moves.keys() & unrecorded.keys()),
        _FALL * any(it.tested and it.tested["has_fallen"] for it in lessons),
    ]
    detail = {"moves": grouped(moves)} | _of_lesson(before, state_of(model))
    return Outcome(detail, " ".join(filter(None, remarks)), lessons)


def _named_as_in(state: State, request: requests.Teach) -> requests.Teach:
    """A lone text or photo may come under any name, since the model may have had none till now."""
    (name, kind), *others = request.columns.items()
    own = state.vectorizer.schema.kinds if state.vectorizer else {}
    fitting = [it for it in own if own[it] == kind]
    if others or kind not in ("text", "image") or len(fitting) != 1:
        return request
    cells = ({fitting[0]: row.cells.get(name)} for row in request.rows)
    rows = [
        row.model_copy(update={"cells": it}) for row, it in zip(request.rows, cells, strict=True)
    ]
    return request.model_copy(update={"rows": rows, "columns": {fitting[0]: kind}})


def _teach_unrecorded(
    model: Model,
    request: requests.Teach,
    new: Sequence[tuple[requests.Row, dict[str, Any]]],
    earlier: Collection[str],
) -> Outcome:
    """Only a failure would tell which row is bad, so none is skipped."""
    if not new:
        return Outcome({})
    if (lesson := _learn(model, request, new, False, False)).n_erased:
        raise MemheadError("Some of these rows were erased before. Label them one at a time.")
    state, log = state_of(model), transaction_of(model).log
    assert log
    taught = {row.id: tuple(sorted(row.labels)) for row, _ in new}
    with log.learned.lesson(state.provenance.relabels, ()):
        log.learned.record(it for pair in taught.items() for it in unrecorded_keys(state, *pair))
    detail = {"unrecorded": grouped(moves_between({}, taught))}
    return Outcome(detail, _still_counting(taught.keys() & set(earlier)), [lesson])


def _learn(
    model: Model,
    request: requests.Teach,
    rows: Sequence[tuple[requests.Row, dict[str, Any]]],
    corrects: bool,
    skips_bad: bool,
) -> Lesson:
    """The ids come in a column that no input can be mistaken for, and that the model forgets."""
    state = state_of(model)
    own_id = state.vectorizer.schema.id if state.vectorizer else None
    is_open = state.vectorizer is None or state.has_only_descriptions
    apply(model, lambda it: _with_id_column(it, _ID))
    # Accepted guesses would pass for a test that the model has got all right.
    transaction_of(model).has_fair_rows = request.source is not None
    source = open_rows([cells | {_ID: row.id} for row, cells in rows])
    lesson = model.learn(
        [replace(source, name=as_text(request.source) or "the page")],
        [row.labels for row, _ in rows],
        align=request.source is not None,  # A test then waits for the fit that it needs.
        skip_bad=skips_bad,
        again=request.source is None,
        record=request.record,
        correct=corrects,
        multi_label=request.multi_label,
        id=_ID,
        columns=request.columns if is_open else {},
        opens_files=False,
    )
    apply(model, lambda it: replace(_with_id_column(it, own_id), alignment_due=False))
    return lesson


def _with_id_column(state: State, name: str | None) -> State:
    if not (vectorizer := state.vectorizer):
        return state
    return replace(
        state, vectorizer=replace(vectorizer, schema=replace(vectorizer.schema, id=name))
    )


def _of_lesson(before: State, after: State) -> dict[str, Any]:
    return {"is_first": before.vectorizer is None, "shape": shape_of(after)}


def _counted(count: int, what: str) -> str:
    return f"{what}: {count:,}." if count else ""


def _still_counting(ids: Collection[str]) -> str:
    return (
        "The earlier label is in no record, so it cannot be taken out, and still counts too."
        if ids
        else ""
    )
