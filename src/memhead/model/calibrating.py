"""`align` and `calibrate`: the fits of the read-out, which leave the units as they are."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.model.inputs import Data, Inputs, opened, refuse
from memhead.model.missing import fill_queries
from memhead.model.state import State

_MOST_ROWS = 50_000
_log = logging.getLogger("memhead")


def align(state: State) -> State:
    state.taught_vectorizer()
    head = state.growing_copy("be aligned")
    provenance = state.provenance.after("align") if head.align() else state.provenance
    return replace(state, head=head, provenance=provenance, alignment_due=False)


def calibrate(state: State, data: Data, keep: float) -> State:
    if not 0 < keep < 1:
        raise MemheadError(f"`keep` is a share between 0 and 1, such as 0.95, not {keep}.")
    head = state.growing_copy("be calibrated")
    state.taught_vectorizer()
    with opened(state, data) as inputs:
        vectors, truths = _held_out(state, inputs)
    if len(truths) * (1 - keep) < 2:
        _log.warning("%d rows are too few to keep that share well. Give more.", len(truths))
    head.calibrate(vectors, truths, keep)
    provenance = state.provenance.after("calibrate", *(source.name for source in inputs.sources))
    return replace(state, head=head, provenance=provenance)


def _held_out(state: State, inputs: Inputs) -> tuple[NDArray[Any], list[str]]:
    """The whole rows with a label that the model has, thinned evenly if there are many."""
    known, schema = state.head.label_rows, inputs.vectorizer.schema
    kept: list[tuple[NDArray[Any], str]] = []
    n_usable, n_others, stride = 0, 0, 1
    for batch, encoded in inputs.every_row(labelled=True):
        refuse(batch, encoded.problems)
        vectors = fill_queries(state.head, state.totals, encoded.vectors, schema)
        for vector, label in zip(vectors, batch.single_labels(), strict=True):
            n_others += label not in known
            if label in known:
                if n_usable % stride == 0:
                    kept.append((vector.copy(), label))
                n_usable += 1
        if len(kept) > _MOST_ROWS:
            kept, stride = kept[::2], 2 * stride
    if not kept:
        raise MemheadError("No row has a label that the model knows. Give held-out rows that do.")
    if n_others:
        _log.warning("Left out %d rows whose labels the model does not have.", n_others)
    return np.array([vector for vector, _ in kept]), [label for _, label in kept]
