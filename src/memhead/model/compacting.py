"""`compact`: a model to ship, whose keys are all means of several rows."""

from __future__ import annotations

from dataclasses import replace

from memhead.errors import MemheadError
from memhead.model.provenance import Provenance
from memhead.model.state import State


def compact(state: State, min_rows: int) -> State:
    """The result has no record or target, and no tie to this model's file."""
    if type(min_rows) is not int or min_rows < 2:
        raise MemheadError(f"`min_rows` must be a whole number of at least 2, not {min_rows!r}.")
    state.taught_vectorizer()
    head = state.growing_copy("be compacted").compacted(min_rows)
    state = replace(state, head=head, target=None, alignment_due=False)
    return replace(state, provenance=Provenance(), record=None)
