"""How a model answers the held-out rows, and how long it takes to find that out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.batches import BatchReader
from memhead.data.readers.base import Source
from memhead.data.schema import Reading
from memhead.model.adapt.clock import Clock
from memhead.model.adapt.split import Split
from memhead.model.inspect.folds import FOLDS, Fold, not_tuned_on
from memhead.model.inspect.left_out import left_out_by
from memhead.model.inspect.scoreboard import Scoreboard
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State
from memhead.model.teach.rebuilding import whole_catalog
from memhead.record.catalog import Catalog
from memhead.record.descriptions import are_descriptions

_HALVES = 2
_TIMED_ROWS = 32


def estimate(state: State, clock: Clock) -> dict[str, Any]:
    """Each half of the rows is answered by a model that is fitted to the other half."""
    scores, catalog = Scoreboard(state), whole_catalog(state, "be adapted")
    for part in left_out_by(_halves(state, catalog), state, catalog, None):
        scores.add(part.truths, part.guesses(state.labelling))
        clock.report("Scoring", len(part.truths))
    return scores.report()


def timed_estimate(state: State, rows: Split, clock: Clock) -> dict[str, Any]:
    """Also tell the clock how long the work after the tuning will take."""
    start = clock.elapsed
    report = estimate(state, clock)
    an_alignment = (clock.elapsed - start) / _HALVES
    # The new model's own, about as long again to learn and save it, and those of any target.
    n_alignments = _HALVES + 2 + FOLDS * bool(state.target)
    n_rows = state.n_rows + sum(map(len, rows.strangers))
    a_row = _seconds_a_row(state.taught_vectorizer(), rows.source, state.n_rows, clock)
    clock.after_tuning += n_rows * a_row + n_alignments * an_alignment
    return report


def _halves(state: State, catalog: Catalog) -> list[Fold]:
    """They go by labels and digests alone, and so are the same under both encoders."""
    rows = not_tuned_on(state, catalog, catalog.live & ~are_descriptions(catalog))
    places, halves = np.flatnonzero(rows), np.full(len(rows), -1)
    classes = np.unique(catalog.label_list(places), return_inverse=True)[1]
    keys = np.column_stack([classes.astype(np.uint64), catalog.digests[places]])
    halves[places] = np.unique(keys, axis=0, return_inverse=True)[1] % _HALVES
    return [Fold(halves == it, catalog.live & (halves != it), False) for it in range(_HALVES)]


def _seconds_a_row(vectorizer: Vectorizer, source: Source, n_rows: int, clock: Clock) -> float:
    """The timed rows are spread over all, since a class may have longer texts than the others."""
    step, schema = -(-n_rows // _TIMED_ROWS), replace(vectorizer.schema, id=None)
    seconds, n_timed, n_seen = 0.0, 0, 0
    for batch in BatchReader(schema, Reading()).open(source, 1024, needs_labels=False):
        some = batch.without({it for it in range(len(batch)) if (n_seen + it) % step})
        n_seen, n_timed, start = n_seen + len(batch), n_timed + len(some), clock.elapsed
        if len(some):
            vectorizer.encode(some)
        seconds += clock.elapsed - start
    return seconds / n_timed
