"""`merge`: one model that knows what several know."""

from __future__ import annotations

import functools
import logging
from dataclasses import replace

from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead
from memhead.model.categories import united
from memhead.model.following import after_merging
from memhead.model.state import State
from memhead.model.vectorizer import Vectorizer

_log = logging.getLogger("memhead")


def merge(state: State, others: list[State], align: bool) -> State:
    provenance = state.provenance.after(
        "merge", *filter(None, (it.provenance.home for it in others))
    )
    return replace(
        functools.reduce(merged, others, state), provenance=provenance, alignment_due=align
    )


def merged(state: State, other: State) -> State:
    head, other_head = state.growing_copy("be merged"), other.growing_copy("be merged")
    if state.vectorizer is None:
        priors, head = head.priors, GrowingHead(other_head.settings)
        head.priors = other_head.priors if priors == "auto" else priors
    elif other.vectorizer:
        if other_head.priors not in ("auto", head.priors):
            _log.warning("The models' priors differ, and the first's are kept: %s.", head.priors)
        _check_same_inputs(state.vectorizer, other.vectorizer)
    vectorizer = state.vectorizer or other.vectorizer
    categories = {
        label: united(it.categories.get(label, {}) for it in (state, other))
        for label in state.categories.keys() | other.categories.keys()
    }
    if _has_older_codes(state) or _has_older_codes(other):
        head, other_head = head.without_fractions(), other_head.without_fractions()
        vectorizer, categories = vectorizer and _with_older_codes(vectorizer), {}
    head.merge(other_head)
    added = {label: state.totals.get(label, 0) + sums for label, sums in other.totals.items()}
    known, old_names = head.label_rows, other.old_names | state.old_names
    for old in sorted(old_names.keys() & known):
        note = "One model renamed %r to %r, and another still has it, so both are kept."
        _log.warning(f"{note} If they are one, use `Model.join`.", old, old_names[old])
    return replace(
        state,
        head=head,
        record=after_merging(state, other),
        vectorizer=vectorizer,
        categories=categories,
        totals=state.totals | added,
        old_names={old: new for old, new in old_names.items() if old not in known},
    )


def _has_older_codes(state: State) -> bool:
    columns = state.vectorizer.schema.of("category") if state.vectorizer else []
    return not all(column.has_fractions for column in columns)


def _with_older_codes(vectorizer: Vectorizer) -> Vectorizer:
    columns = tuple(replace(column, has_fractions=False) for column in vectorizer.schema.columns)
    return replace(vectorizer, schema=replace(vectorizer.schema, columns=columns))


def _check_same_inputs(mine: Vectorizer, theirs: Vectorizer) -> None:
    if not mine.schema.matches(theirs.schema):
        raise MemheadError(
            f"The models read different columns: {mine.schema.describe()}, and "
            f"{theirs.schema.describe()}. Only models with the same columns can be merged."
        )
    if mine.made_by and theirs.made_by and mine.made_by != theirs.made_by:
        raise MemheadError("The models' vectors are from different encoders. Use one for both.")
    for kind, encoder in mine.encoders.items():
        if not encoder.identity.matches(other := theirs.encoders[kind].identity):
            raise MemheadError(
                f"The models have different encoders, or settings for them: "
                f"{encoder.identity.name} and {other.name}. Learn both with the same one."
            )
