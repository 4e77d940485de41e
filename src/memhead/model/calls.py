"""The methods of `Model` that do more than hand its state to one verb."""

# ruff: noqa: SLF001

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from memhead.data.schema import Reading
from memhead.encoders import Choice
from memhead.errors import MemheadError
from memhead.model import transaction
from memhead.model.ask import discovering, predicting
from memhead.model.feed import label_lists
from memhead.model.feed.inputs import Data, Progress
from memhead.model.holder import Holder, state_of, state_to_answer
from memhead.model.inspect import calibrating, evaluating, listing
from memhead.model.lesson import Lesson
from memhead.model.mend import weighting
from memhead.model.parts.options import check_unchanged, parse_options
from memhead.model.predictions import Predictions, with_columns
from memhead.model.state import State
from memhead.model.teach import (
    describing,
    first_rows,
    first_topics,
    learning,
)

AnyModel = TypeVar("AnyModel", bound=Holder)


def new_state(
    head: str, encoder: Choice | None, columns: Mapping[str, str] | None, settings: dict[str, Any]
) -> State:
    priors = settings.pop("priors", None)
    made_head, options = parse_options(head, encoder, columns, settings)
    state = State(made_head, options=options)
    return state if priors is None else weighting.set_priors(state, priors)


def load(path: Path, encoder: Choice | None) -> State:
    state = transaction.load(path, encoder)
    check_unchanged(state.head, state.vectorizer, state.options, {})
    return state


def save(model: Holder, path: Path, overwrite: bool) -> None:
    if model._transaction:
        raise MemheadError(
            "save() was called inside the block of Model.edit(), which saves the model by itself "
            "when the block ends. Remove the call, or move it after the block."
        )
    model._change(calibrating.with_target_renewed)
    model._change(transaction.save, path, overwrite)


@contextlib.contextmanager
def edit(
    make: Callable[..., AnyModel],
    path: Path,
    head: str | None,
    encoder: Choice | None,
    columns: Mapping[str, str] | None,
    settings: dict[str, Any],
) -> Iterator[AnyModel]:
    with transaction.transaction(path) as change:
        if path.exists():
            model, state = make(), change.load(encoder)
            priors = settings.pop("priors", None)
            if priors is not None:
                state = weighting.set_priors(state, priors, before_lesson=True)
            asked = {"head": head or state.head.name} | settings
            _, options = parse_options(asked["head"], encoder, columns, settings)
            fixed = replace(options, columns={}) if state.has_only_descriptions else options
            check_unchanged(state.head, state.vectorizer, fixed, asked)
            model._state = replace(state, options=options)
        else:
            model = make(head or "growing", encoder, columns=columns, **settings)
        model._transaction = change
        try:
            yield model
        finally:
            model._transaction = None
        if model._state.provenance.actions:
            model._change(calibrating.with_target_renewed)
            model._change(change.commit)


def learn(model: Holder, rows: Data, policy: learning.Policy) -> Lesson:
    """Inside `Model.edit`, the transaction knows which rows were learned before."""
    with model._changing:
        change = model._transaction
        if change and model._state.provenance.actions == ("priors",):
            policy = replace(policy, baseline=change.loaded)  # They are checked with it.
        if change and not change.skips_known:
            policy = replace(policy, skips_known=False)
        if change and not change.has_fair_rows:
            policy = replace(policy, warns=False)
        learned = change.log.learned if change and change.log else None
        learn = first_rows.learn if model._state.has_only_descriptions else learning.learn
        model._state, lesson = learn(model._state, rows, policy, learned)
    return lesson


def describe(
    model: Holder,
    labels: Any,
    remove: Iterable[Any] | str,
    reading: Reading,
    record: str | None,
    align: bool,
) -> Lesson:
    entries = [] if labels is None and remove else label_lists.read_labels(labels, reading)
    return model._change_with_result(describing.describe, entries, remove, record, align)


def descriptions(state: State) -> list[dict[str, str]]:
    found = sorted(describing.recorded(state), key=lambda it: it.label)
    return [{"label": it.label, "description": it.sentence, "read_as": it.text} for it in found]


def predict_chunks(
    model: Holder,
    data: Any,
    top: int,
    echo: bool,
    explain: int,
    progress: Progress | None,
    reading: Mapping[str, Any],
) -> Iterator[Predictions]:
    if top < 1:
        raise MemheadError(
            f"`top` must be at least 1, not {top}. Give 1 for the best label alone, or more to "
            "add the next best."
        )
    rows = Data.of(data, None, reading, progress, echo=echo)
    state, keep = state_to_answer(model), predicting.only_predictions
    chunks = predicting.answers(state, rows, top, keep, explain=explain)
    if top > 1 or echo or explain:
        columns = listing.answer_columns(state, top, explain)
        chunks = (with_columns(chunk, columns) for chunk in chunks)
    yield from chunks


def evaluate(
    model: Holder, rows: Data | None, errors: bool, progress: Progress | None
) -> dict[str, Any]:
    if rows is None:
        return evaluating.estimate(state_of(model), progress, errors)
    return evaluating.evaluate(state_of(model), rows, errors)


def discover(model: Holder, rows: Data, sort_into: str | os.PathLike[str] | None) -> dict[str, Any]:
    state, folder = state_of(model), Path(sort_into) if sort_into else None
    if not state.labels:
        return first_topics.discover(state, rows, folder)
    return discovering.discover(state, rows, folder)


def calibrate(
    model: Holder,
    rows: Data | None,
    keep: float,
    precision: float | None,
    progress: Progress | None,
) -> dict[str, Any] | None:
    wanted = (rows, keep, precision, progress)
    state = model._change(lambda it: calibrating.calibrate(it.with_fit(), *wanted))
    return state.target.to_json() if state.target else None
