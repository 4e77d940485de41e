"""`evaluate`: scores on labelled rows, or on recorded rows that are left out, and the mistakes."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.readers.base import column_key
from memhead.errors import MemheadError
from memhead.model.ask.guesses import Guesses
from memhead.model.ask.predicting import answers
from memhead.model.feed.inputs import Data, Progress
from memhead.model.history.recorded import catalog_of, warn_of_unrecorded
from memhead.model.inspect.left_out import left_out
from memhead.model.inspect.listing import listed
from memhead.model.inspect.scoreboard import Scoreboard
from memhead.model.state import State

_log = logging.getLogger("memhead")


def evaluate(state: State, data: Data, lists_errors: bool = False) -> dict[str, Any]:
    scores, errors = Scoreboard(state), list[dict[str, Any]]()
    label_column = data.reading.label or state.taught_vectorizer().schema.label
    left = {"id", "label", column_key(label_column)} - state.taught_vectorizer().schema.kinds.keys()
    data = replace(data, echo=lists_errors)
    for truths, found, predictions in answers(state, data, 1, lambda *it: it, labelled=True):
        wrong = scores.add(truths := truths or (), found)
        inputs = [(name, cells) for name, cells in predictions.inputs if name not in left]
        for row in np.flatnonzero(wrong).tolist() if lists_errors else ():
            own = {"id": predictions.ids[row], "label": state.labelling.text(truths[row])}
            errors.append(own | _answer(found, row) | {"input": {n: it[row] for n, it in inputs}})
    if not scores.n_rows:
        raise MemheadError("There are no rows to evaluate. Give one or more.")
    report = scores.report()
    if strangers := sorted(report["labels"].keys() - state.labels):
        note = (
            "The model lacks %d of these labels, such as %r. Rows with such a label count as wrong."
        )
        _log.warning(note, len(strangers), strangers[0])
    return report | ({"errors": _surest_first(errors)} if lists_errors else {})


def estimate(state: State, progress: Progress | None, lists_errors: bool) -> dict[str, Any]:
    """Score the recorded rows, each by a model that was made again without it."""
    catalog, scores = catalog_of(state, "be scored without data"), Scoreboard(state)
    warn_of_unrecorded(state, catalog.record, "are not scored")
    mistakes: dict[int, dict[str, Any]] = {}
    for part in left_out(state, catalog, progress):
        is_forward = part.is_forward
        wrong = scores.add(part.truths, found := part.guesses(state.labelling))
        for row in np.flatnonzero(wrong).tolist() if lists_errors else ():
            mistakes[int(catalog.orders[part.places[row]])] = _answer(found, row)
    wanted = np.isin(catalog.orders, np.array(list(mistakes), np.uint64))
    errors = [
        {"id": row["id"], "label": row["label"]} | mistakes[order] | {"input": row["input"]}
        for order, row in zip(sorted(mistakes), listed(state, catalog, wanted), strict=True)
    ]
    report = scores.report() | {"left_out": True, "forward": is_forward}
    return report | ({"errors": _surest_first(errors)} if lists_errors else {})


def _answer(found: Guesses, row: int) -> dict[str, Any]:
    predicted, confidence = found.labelling.text(found.labels[row]), float(found.confidence[row])
    return {"predicted": predicted, "confidence": confidence, "unknown": bool(found.unknown[row])}


def _surest_first(errors: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(errors, key=lambda row: -row["confidence"])
