"""`predict`: an answer for every row, sound or not."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from memhead.data.batches import Batch
from memhead.errors import MemheadError
from memhead.heads.base import Answer, Floats
from memhead.model.explaining import Explainer
from memhead.model.inputs import Data, opened
from memhead.model.predictions import Predictions
from memhead.model.questions import Asker
from memhead.model.state import State

_MOST_WARNINGS = 10
_MOST_PROBABILITIES = 1 << 23
_MOST_GUESSES = 1 << 16
_log = logging.getLogger("memhead")


class Scores(NamedTuple):
    labels: list[str]
    probabilities: Floats
    """Shape (rows, labels)."""


def answers(
    state: State, data: Data, top: int, *, labelled: bool = False, explain: int = 0
) -> Iterator[tuple[Batch, slice, Scores, Predictions]]:
    """Answer a few rows of a batch at a time, since each has a probability for every label."""
    schema, n_labels, n_unread = state.taught_vectorizer().schema, len(state.head.labels), 0
    top, pictures = min(top, n_labels), schema.of("image")
    size = max(1, min(_MOST_PROBABILITIES // n_labels, _MOST_GUESSES // top))
    asker, explainer = Asker(state), Explainer(state, explain) if explain else None
    with opened(state, data, keep_empty=not labelled) as inputs:
        if data.echo and len({tuple(source.columns) for source in inputs.sources}) > 1:
            raise MemheadError("`echo` needs the same columns in all files. Give one at a time.")
        for batch, encoded in inputs.every_row(labelled=labelled):
            for row in sorted(encoded.problems)[: max(0, _MOST_WARNINGS - n_unread)]:
                why = encoded.problems[row]
                _log.warning("%s: %s. It is answered as unknown.", batch.where(row), why)
            n_unread += len(encoded.problems)
            unread = np.zeros(len(batch), bool)
            unread[list(encoded.problems)] = True
            unknown = unread.copy()
            unknown[list(encoded.unreadable)] = True
            images = batch.columns.get(pictures[0].name) if pictures else None
            files = [it if isinstance(it, Path) else None for it in images or [None] * len(batch)]
            question = asker.question(batch, encoded)
            names = question.head.labels
            for rows in (slice(start, start + size) for start in range(0, len(batch), size)):
                answer = question.answer(rows)
                answer.unknown[unknown[rows]] = True
                best, shares = _ranked(answer, top)
                shares[unread[rows]] = 0
                labels = [names[column] for column in best[:, 0].tolist()]
                pairs = zip(best[:, 1:].tolist(), shares[:, 1:].tolist(), strict=True)
                others = [[(names[c], p) for c, p in zip(*pair, strict=True)] for pair in pairs]
                found = (
                    labels,
                    shares[:, 0],
                    answer.unknown,
                    list(map(str, batch.ids[rows])),
                    others,
                )
                echo = [(name, list(cells[rows])) for name, cells in batch.echo]
                reasons = []
                if explainer:
                    reasons = explainer.explain(
                        question.of_rows(rows), _ranked(answer, 2)[0], unread[rows]
                    )
                yield (
                    batch,
                    rows,
                    Scores(names, answer.probabilities),
                    Predictions(*found, files[rows], inputs=echo, explanations=reasons),
                )
    if n_unread > _MOST_WARNINGS:
        _log.warning("In all, %d rows could not be read, and are unknown.", n_unread)


def _ranked(answer: Answer, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best columns and their probabilities. Ties go by the head's own order."""
    if top == 1:
        best = answer.probabilities.argmax(axis=1)[:, None]
    else:
        best = np.argsort(-answer.probabilities, axis=1, kind="stable")[:, :top]
    return best, np.take_along_axis(answer.probabilities, best, axis=1).astype(np.float64)
