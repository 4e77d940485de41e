"""`predict`: an answer for every row, sound or not."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.data.binding import NUMBERED_IN
from memhead.data.labels import Labels
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError
from memhead.model.ask.explaining import Explainer
from memhead.model.ask.guesses import Guesses, guess
from memhead.model.ask.questions import Asker
from memhead.model.feed.inputs import Data, opened
from memhead.model.predictions import Predictions
from memhead.model.sorting import files_of
from memhead.model.state import State

T = TypeVar("T")
Keep: TypeAlias = Callable[[Sequence[Labels] | None, Guesses, Predictions], T]
"""Makes what the caller needs of some rows' labels and answers, in the process that answered."""

_MOST_WARNINGS = 10
_MOST_PROBABILITIES = 1 << 21
_MOST_GUESSES = 1 << 16
_log = logging.getLogger("memhead")


def answers(
    state: State, data: Data, top: int, keep: Keep[T], *, labelled: bool = False, explain: int = 0
) -> Iterator[T]:
    state.check_can_answer()
    n_unread, explainer = 0, Explainer(state, explain) if explain else None
    answer = partial(_answered, state, top, Asker(state), explainer, keep)
    with opened(state, data, keep_empty=not labelled) as inputs:
        if data.echo and len({tuple(source.columns) for source in inputs.sources}) > 1:
            raise MemheadError("`echo` needs the same columns in all files. Give one at a time.")
        # Only this process has the record, from which explanations come.
        for unread, results in inputs.each(answer, labelled=labelled, runs_here=bool(explainer)):
            for fault in unread.first[: max(0, _MOST_WARNINGS - n_unread)]:
                _log.warning("%s. It is answered as unknown.", fault)
            n_unread += unread.count
            yield from results
    if n_unread > _MOST_WARNINGS:
        _log.warning("In all, %d rows could not be read, and are unknown.", n_unread)


def only_predictions(truths: object, found: Guesses, predictions: Predictions) -> Predictions:
    return predictions


def _answered(
    state: State,
    top: int,
    asker: Asker,
    explainer: Explainer | None,
    keep: Keep[T],
    batch: Batch,
    encoded: Encoded,
) -> Iterator[T]:
    """Answer a few rows of a batch at a time, since each has a probability for every label."""
    schema, n_labels = state.taught_vectorizer().schema, len(state.labels)
    top, target = min(top, n_labels), state.target
    size = max(1, min(_MOST_PROBABILITIES // n_labels, _MOST_GUESSES // top))
    unread = np.zeros(len(batch), bool)
    unread[list(encoded.problems)] = True
    unknown = unread.copy()
    unknown[list(encoded.unreadable)] = True
    files = files_of(batch, schema)
    whole = asker.question(batch, encoded)
    echo = list(batch.echo)
    if echo and NUMBERED_IN not in dict(echo):
        echo += batch.numbering().items()
    for rows in (slice(start, start + size) for start in range(0, len(batch), size)):
        found = guess(question := whole.of_rows(rows), state.labelling)
        found.unknown[unknown[rows]] = True
        found.confidence[unread[rows]] = 0
        for row in np.flatnonzero(unknown[rows]).tolist() if state.labelling.separator else ():
            found.labels[row] = ()
        runners_up, label_sets = _listed(found, top, unread[rows])
        pairs = _with_rivals(found, n_labels) if explainer else np.empty(0, np.intp)
        reasons = explainer.explain(question, pairs, unread[rows]) if explainer else []
        if explainer:
            reasons = explainer.with_words(reasons, batch, rows.start, found, unread[rows])
        predictions = Predictions(
            list(map(state.labelling.text, found.labels)),
            found.confidence,
            found.unknown,
            list(map(str, batch.ids[rows])),
            runners_up,
            files[rows],
            inputs=[(name, list(cells[rows])) for name, cells in echo],
            explanations=reasons,
            review=target.review(found.confidence, found.unknown) if target else None,
            label_sets=label_sets,
        )
        yield keep(batch.labels and batch.labels[rows], found, predictions)


def _with_rivals(found: Guesses, n_labels: int) -> NDArray[np.intp]:
    """Return each row's best column and, if there is one, the best that it was not given."""
    places = np.array([(0, np.clip(len(own), 1, n_labels - 1)) for own in found.labels])
    return np.take_along_axis(found.ranked(places.max() + 1)[0], places[:, :n_labels], axis=1)


def _listed(
    found: Guesses, top: int, unread: NDArray[np.bool_]
) -> tuple[list[list[tuple[str, float]]], list[dict[str, float]] | None]:
    """Return the runners-up, and where a row may have several labels, those with their shares."""
    takes_several = bool(found.labelling.separator)
    if top == 1 and not takes_several:
        return [[] for _ in unread], None
    best, shares = found.ranked(top - 1 + max(map(len, found.labels)))
    shares[unread] = 0
    others, sets = [], []
    for labels, columns, own in zip(found.labels, best.tolist(), shares.tolist(), strict=True):
        ranked = {found.names[column]: share for column, share in zip(columns, own, strict=True)}
        sets.append({label: ranked.pop(label) for label in labels})
        others.append(list(ranked.items())[: top - 1])
    return others, sets if takes_several else None
