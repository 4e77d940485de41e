"""`merge`: one model that knows what several know."""

from __future__ import annotations

import functools
import logging
from dataclasses import replace

from memhead.data.spellings import Spellings
from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead
from memhead.model.history.following import after_merging
from memhead.model.history.recorded import warn_if_left_behind
from memhead.model.mend.label_changes import rename
from memhead.model.mend.label_options import with_labelling
from memhead.model.parts.categories import united
from memhead.model.parts.labelling import Labelling
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State

_log = logging.getLogger("memhead")


def merge(state: State, others: list[State], align: bool) -> State:
    for other in others:
        warn_if_left_behind(other)
    provenance = state.provenance.after(
        "merge", *filter(None, (it.provenance.home for it in others))
    ).made_from(*(it.provenance for it in others))
    state = functools.reduce(merged, others, state).without_evidence()
    return replace(state, provenance=provenance, alignment_due=align)


def merged(state: State, other: State) -> State:
    other = _spelled_like(other, state)
    labelling = _labelling(state, other)
    if state.vectorizer and other.vectorizer:
        _check_same_inputs(state.vectorizer, other.vectorizer)
    has_older_codes = _has_older_codes(state) or _has_older_codes(other)
    state, other = _with_shared_letters(state, other), _with_shared_letters(other, state)
    head = _merged_head(state, other, has_older_codes)
    first, second = (other, state) if state.has_only_descriptions else (state, other)
    vectorizer = first.vectorizer or second.vectorizer
    categories = {
        label: united(it.categories.get(label, {}) for it in (state, other))
        for label in state.categories.keys() | other.categories.keys()
    }
    if has_older_codes:
        vectorizer, categories = vectorizer and _with_older_codes(vectorizer), {}
    added = {label: state.totals.get(label, 0) + sums for label, sums in other.totals.items()}
    known, old_names = head.label_rows, other.old_names | state.old_names
    for old in sorted(old_names.keys() & known):
        note = "One model renamed %r to %r, and another still has it, so both are kept."
        _log.warning(f"{note} If they are one, use `Model.join`.", old, old_names[old])
    state = replace(
        state,
        head=head,
        target=state.target or other.target,
        record=after_merging(state, other),
        vectorizer=vectorizer,
        categories=categories,
        totals=state.totals | added,
        old_names={old: new for old, new in old_names.items() if old not in known},
    )
    return with_labelling(state.with_letters_of_head(), labelling)


def _with_shared_letters(state: State, other: State) -> State:
    """Keep those of the first columns, as far as both models have them."""
    if not (state.vectorizer and other.vectorizer and state.growing):
        return state
    mine, theirs = (
        [at for at, column in enumerate(it.schema.columns) if column.has_letters]
        for it in (state.vectorizer, other.vectorizer)
    )
    n_shared = max(n for n in range(len(mine) + 1) if mine[:n] == theirs[:n])
    if n_shared == len(mine):
        return state
    lost = ", ".join(repr(it.name) for it in state.vectorizer.schema.lettered[n_shared:])
    note = (
        "Only one model has the letters of %s, so the merged one does not use that spelling. Any "
        "record still "
    )
    _log.warning(f"{note}holds that model's letters, until it is rebuilt.", lost)
    head = state.growing.copy()
    head.memory = head.memory.with_letters(n_shared)
    return replace(state, head=head)


def _spelled_like(other: State, state: State) -> State:
    """One model's TRUE is the other's true."""
    mine = Spellings(sorted(state.head.label_rows))
    for label in sorted(other.head.label_rows):
        if (same := mine.of(label)) != label and same not in other.head.label_rows:
            other = rename(other, label, same)
            old_names = {old: new for old, new in other.old_names.items() if old != label}
            other = replace(other, old_names=old_names)
    return other


def _merged_head(state: State, other: State, has_older_codes: bool) -> GrowingHead:
    head, other_head = state.mendable_copy("be merged"), other.mendable_copy("be merged")
    if not other.n_rows and other.vectorizer is None:
        return head
    if state.vectorizer is None:
        priors, head = head.priors, GrowingHead(other_head.settings)
        head.priors = other_head.priors if priors == "auto" else priors
    elif other.vectorizer and other_head.priors not in ("auto", head.priors):
        _log.warning("The models' priors differ, and the first's are kept: %s.", head.priors)
    if has_older_codes:
        for own in (head, other_head):
            own.memory = own.memory.without_fractions()
    head.merge(other_head)
    return head


def _labelling(state: State, other: State) -> Labelling:
    mine, theirs = state.labelling, other.labelling
    if not other.n_rows:
        return mine
    if state.n_rows and mine.separator != theirs.separator:
        raise MemheadError(
            "The models differ in `multi_label` or `label_separator`. Learn both with the same."
        )
    if mine.none_label and theirs.none_label not in (None, mine.none_label):
        raise MemheadError(
            f"One model calls its rows with no label {mine.none_label!r}, and another "
            f"{theirs.none_label!r}. Rename one."
        )
    none = mine.none_label or theirs.none_label
    if none in state.labels | other.labels:
        raise MemheadError(
            f"In one model {none!r} is a label, and in another it is the name for rows with no "
            "label. Rename one, or learn both with `none_label`."
        )
    return Labelling(theirs.separator, none)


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
            f"{theirs.schema.describe()}. Only models with the same columns can be merged. Learn "
            "both with each column's kind stated, by `columns`."
        )
    if mine.schema.time_place != theirs.schema.time_place:
        raise MemheadError(
            "The models take their rows' time from different columns. Give both the same `time`."
        )
    if mine.made_by and theirs.made_by and mine.made_by != theirs.made_by:
        raise MemheadError("The models' vectors are from different encoders. Use one for both.")
    for kind, encoder in mine.encoders.items():
        if not encoder.identity.matches(other := theirs.encoders[kind].identity):
            raise MemheadError(
                f"The models have different encoders, or settings for them: "
                f"{encoder.identity.name} and {other.name}. Learn both with the same one."
            )
