"""`align` and `calibrate`: the fits of the read-out, which leave the units as they are."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.model.inputs import Data, Inputs, opened, refuse
from memhead.model.questions import Asker
from memhead.model.state import State, warn_if_useless

_MOST_ROWS = 50_000
_log = logging.getLogger("memhead")


def align(state: State) -> State:
    state.taught_vectorizer()
    head, provenance = state.growing_copy("be aligned"), state.provenance
    if head.align():
        provenance = provenance.after("align")
        warn_if_useless(head)
    return replace(state, head=head, provenance=provenance, alignment_due=False)


def calibrate(state: State, data: Data, keep: float) -> State:
    if not 0 < keep < 1:
        raise MemheadError(f"`keep` is a share between 0 and 1, such as 0.95, not {keep}.")
    head = state.growing_copy("be calibrated")
    state.taught_vectorizer()
    with opened(state, data) as inputs:
        if head.layout.inner > min(map(inputs.vectorizer.inner_width, inputs.sources), default=0):
            head = head.for_own_vectors().copy()
            _log.warning(
                "These vectors lack the encoder's inner layer, so the model goes on without it. "
                "To keep it, calibrate on the texts, or on a new file from `Model.embed_to`."
            )
        vectors, gaps, truths = _held_out(replace(state, head=head), inputs)
    if len(truths) * (1 - keep) < 2:
        _log.warning("%d rows are too few to keep that share well. Give more.", len(truths))
    head.calibrate(vectors, truths, keep, gaps)
    provenance = state.provenance.after("calibrate", *(source.name for source in inputs.sources))
    return replace(state, head=head, provenance=provenance)


def _held_out(state: State, inputs: Inputs) -> tuple[NDArray[Any], NDArray[Any], list[str]]:
    """The whole rows with a label that the model has, thinned evenly if there are many."""
    known, asker = state.head.label_rows, Asker(state)
    kept: list[tuple[NDArray[Any], NDArray[Any], str]] = []
    n_usable, n_others, stride = 0, 0, 1
    for batch, encoded in inputs.every_row(labelled=True):
        refuse(batch, encoded.problems)
        _, vectors, gaps = asker.question(batch, encoded)
        for vector, own_gaps, label in zip(vectors, gaps, batch.single_labels(), strict=True):
            n_others += label not in known
            if label in known:
                if n_usable % stride == 0:
                    kept.append((vector.copy(), own_gaps.copy(), label))
                n_usable += 1
        if len(kept) > _MOST_ROWS:
            kept, stride = kept[::2], 2 * stride
    if not kept:
        raise MemheadError("No row has a label that the model knows. Give held-out rows that do.")
    if n_others:
        _log.warning("Left out %d rows whose labels the model does not have.", n_others)
    vectors_kept, gaps_kept, labels = zip(*kept, strict=True)
    return np.array(vectors_kept), np.array(gaps_kept), list(labels)
