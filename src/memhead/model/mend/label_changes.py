"""`forget`, `rename` and `join`."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from memhead.data.cells import is_one_value
from memhead.data.spellings import spelled
from memhead.errors import MemheadError, choices_hint
from memhead.heads.base import Head
from memhead.model.history.evidence import with_record
from memhead.model.history.far_numbers import without_rare
from memhead.model.history.following import after_relabelling
from memhead.model.mend.label_options import with_labelling
from memhead.model.parts.categories import united
from memhead.model.state import State
from memhead.model.vocabulary import label_spellings
from memhead.record.catalog import Catalog
from memhead.storage.learned import UNDOABLY_FORGOTTEN

_log = logging.getLogger("memhead")


def forget(state: State, names: Iterable[Any], align: bool, undoable: bool = False) -> State:
    labels = existing(state, names)
    head = state.mendable_copy("forget a label exactly")
    head.forget(labels)
    warn_of_tuning(state)
    after = _relabelled(replace(state, alignment_due=align), head, "forget", labels, None)
    if undoable:
        relabels = (*state.provenance.relabels, *((label, UNDOABLY_FORGOTTEN) for label in labels))
        after = replace(after, provenance=replace(after.provenance, relabels=relabels))
    after = with_record(after, Catalog(after.record)) if after.record and after.evidence else after
    return without_rare(after, 1, state)


def tuning_note(state: State) -> str | None:
    """What to say when rows are taken away from an adapted model."""
    if not (state.vectorizer and state.vectorizer.tuned_encoder):
        return None
    return (
        "The encoder's tuned weights have seen the rows that it was adapted on, and may keep "
        "traces of any that are removed now. Adapting again removes those traces: run "
        "`Model.adapt`, and delete this model."
    )


def warn_of_tuning(state: State) -> None:
    if note := tuning_note(state):
        _log.warning("%s", note)


def rename(state: State, old: Any, new: Any) -> State:
    (label,), name = existing(state, [old]), _name(state, new)
    if (same := label_spellings(state).of(new)) != label and same in state.head.label_rows:
        name = same
    if name in state.head.label_rows:
        raise MemheadError(f"The model has {name!r} already. To make them one, use join.")
    head = state.head.copy()
    head.rename(label, name)
    return _relabelled(state, head, "rename", [label], name)


def join(state: State, names: Iterable[Any], into: Any, align: bool) -> State:
    name = _name(state, label_spellings(state).of(into))
    labels = existing(state, [*names, *[name] * (name in state.head.label_rows)])
    if len(labels) < 2:
        raise MemheadError("Joining takes two labels or more. To rename one, use rename.")
    head = state.mendable_copy("join labels exactly")
    head.join(labels, name)
    return _relabelled(replace(state, alignment_due=align), head, "join", labels, name)


def _relabelled(
    state: State, head: Head, action: str, labels: Sequence[str], new: str | None
) -> State:
    """Make all else follow the new head. Old names lead to `new` from now on, or nowhere."""
    totals = {label: sums for label, sums in state.totals.items() if label not in labels}
    if new and state.totals:
        first, *others = sorted((state.totals[label] for label in labels), key=bytes)
        totals[new] = sum(others, first)
    categories = {label: own for label, own in state.categories.items() if label not in labels}
    if new and state.categories and not state.labelling.separator:
        categories[new] = united(state.categories[label] for label in labels)
    moved = {old: new if now in labels else now for old, now in state.old_names.items()}
    moved |= dict.fromkeys(labels, new)
    old_names = {old: now for old, now in moved.items() if now and old != new}
    provenance = state.provenance.after_relabelling(action, labels, new)
    record = after_relabelling(state, labels, new)
    state = replace(state, head=head, totals=totals, categories=categories, record=record)
    labelling = state.labelling
    if labelling.none_label in labels and labelling.none_label != new:
        labelling = replace(labelling, none_label=new if action == "rename" else None)
    return with_labelling(replace(state, old_names=old_names, provenance=provenance), labelling)


def _name(state: State, new: Any) -> str:
    if not (name := str(spelled(new))):
        raise MemheadError("A label cannot be blank. Give a name.")
    state.labelling.check_name(name)
    if name == state.labelling.none_label and name not in state.head.label_rows:
        raise MemheadError(f"{name!r} is the name of rows with no label. Choose another.")
    return name


def existing(state: State, names: Iterable[Any]) -> list[str]:
    """Return the labels that `names` spell, each once, or say which is not in the model."""
    flat = (name for it in names for name in ([it] if is_one_value(it) else it))
    labels, known = list(dict.fromkeys(map(label_spellings(state).of, flat))), state.head.label_rows
    if not labels:
        raise MemheadError("No label was named. Name one or more.")
    for label in labels:
        if label not in known:
            hint = choices_hint(label, sorted(known)) if known else "It has none at all."
            if label == state.labelling.none_label:
                hint = "That is the name for rows with no label, and no row is kept under it."
            if label in state.old_names:
                hint = f"That is now called {state.old_names[label]!r}."
            raise MemheadError(f"The model has no label {label!r}. {hint}")
    return labels
