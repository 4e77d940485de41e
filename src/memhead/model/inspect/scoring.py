"""Answering labelled rows, and noting how that went."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from memhead.data.labels import Labels
from memhead.model.ask.guesses import guess
from memhead.model.ask.questions import Question
from memhead.model.parts.scores import Scores, answers_of
from memhead.model.state import State

_ROWS_AT_ONCE = 1024


def scored(
    state: State,
    question: Question,
    truths: Sequence[Labels],
    places: Any,
    unreadable: Any,
    unmarked: Sequence[set[str]] = (),
) -> Scores:
    """`unmarked` has, for each row, those of several labels that nobody looked for in it."""
    parts, labelling, target = [], state.labelling, state.target
    known, none = question.head.label_rows.keys(), (labelling.none_label,)
    for rows in (slice(it, it + _ROWS_AT_ONCE) for it in range(0, len(truths), _ROWS_AT_ONCE)):
        some, own = question.of_rows(rows), truths[rows]
        answer, contests, is_taught = some.answerer.tested(some.vectors)
        # To the encoder, a row that it was tuned on is not new, even if the head lacks it.
        is_taught = is_taught | some.growing.tuned_on.among(
            some.vectors.values, some.growing.layout
        )
        found = guess(some, labelling, answer).without(unmarked[rows])
        labels, unknown = found.as_scored(), found.unknown | unreadable[rows]
        is_void = unknown if labelling.separator else unreadable[rows] | [not it for it in labels]
        fields = {
            "place": places[rows],
            "answer": answers_of(labels),
            "confidence": found.confidence,
            "target": target.precision if target else 0,
            "is_right": [a == b for a, b in zip(own, labels, strict=True)],
            "unknown": unknown,
            "is_void": is_void,
            "is_none": [it == none for it in own],
            "is_new": ~is_taught,
            "has_known_label": [it == none or not (it and known.isdisjoint(it)) for it in own],
            "is_alone": ~target.review(found.confidence, unknown) if target else np.False_,
        }
        parts.append(Scores.of(contests, **fields))
    return Scores.joined(parts)
