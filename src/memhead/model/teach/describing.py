"""`describe`: labels are taught by their names, and by a sentence about each."""

from __future__ import annotations

import contextvars
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from memhead.data.cells import is_one_value
from memhead.data.readers.base import Source, chunk_columns
from memhead.data.schema import Column, Reading, Schema
from memhead.errors import MemheadError, counted
from memhead.model.feed.inputs import Data
from memhead.model.feed.label_lists import Entry
from memhead.model.history.recorded import WAY_OUT, current_record
from memhead.model.lesson import Lesson
from memhead.model.mend.label_changes import existing
from memhead.model.mend.relearning import mended
from memhead.model.state import State
from memhead.model.teach import learning
from memhead.model.vocabulary import label_spellings
from memhead.record.catalog import Catalog
from memhead.record.descriptions import SOURCE, Description, as_words, descriptions_in
from memhead.record.record import Record

_PLAIN_TEXT = Schema((Column("input", "text"),))
_log = logging.getLogger("memhead")


def describe(
    state: State, entries: Sequence[Entry], removed: Iterable[Any], record: str | None, align: bool
) -> tuple[State, Lesson]:
    """Each label among `entries` gets just those descriptions, and each that is `removed` none."""
    state.mendable_copy("learn from descriptions")
    if state.vectorizer:
        check_reads_texts(state.vectorizer.schema, "The model", "Teach it rows with learn.")
    mode, had, wanted = _mode(state, record), _by_label(recorded(state)), _wanted(state, entries)
    if state.has_only_descriptions and state.head.label_rows.keys() - had.keys():
        raise MemheadError(
            f"The model's descriptions are in a log that is not beside it. {WAY_OUT}"
        )
    dropped = _to_remove(state, removed, had, wanted)
    changed = [label for label, own in wanted.items() if set(own) != set(had.get(label, ()))]
    n_known = sum(map(len, wanted.values())) - len(new := [d for it in changed for d in wanted[it]])
    old = _orders_of(state, {*changed, *dropped})
    if not (new or old):
        return state, Lesson(n_known=n_known)
    after, lesson = with_descriptions(state, new, mode) if new else (state, Lesson())
    _warn_of_doubts(lesson, state)
    if old:
        catalog = Catalog(current_record(after) or Record())
        kept = catalog.owners * ~np.isin(catalog.orders, np.array(old, np.uint64))
        after = mended(after, catalog, catalog.live, catalog.rewritten(kept))
    # Only a change that took nothing out can be taken back by its number, as a lesson can.
    action, count = "redescribe" if old else "describe", len(changed) + len(dropped)
    provenance = state.provenance.after(action, counted(count, "label"))
    lesson = replace(lesson, n_known=n_known, n_replaced=len(old))
    return replace(after, provenance=provenance, alignment_due=align), lesson


def recorded(state: State) -> list[Description]:
    """The descriptions in force, in the order in which they were learned."""
    record = current_record(state)
    found = descriptions_in(Catalog(record)) if record else {}
    return [it for own in found.values() for it in own]


def check_reads_texts(schema: Schema, subject: str, cure: str) -> None:
    if not schema.of("text") or schema.of("image", "item"):
        raise MemheadError(
            f"{subject} reads {schema.describe()}, and descriptions serve only where rows have a "
            f"text and no picture. {cure}"
        )


def with_descriptions(state: State, new: Sequence[Description], mode: str) -> tuple[State, Lesson]:
    """Learn each as a row that has its text in every column of text, and no other cell."""
    schema = state.vectorizer.schema if state.vectorizer else _PLAIN_TEXT
    cells = {
        column.name: [it.text if column.kind == "text" else "" for it in new]
        for column in schema.columns
    }
    cells[schema.id or "id"] = [it.id for it in new]
    cells[schema.label or "label"] = [it.label for it in new]
    source = Source(SOURCE, "table", list(cells), partial(chunk_columns, cells))
    data = Data([source], None, Reading(text=[it.name for it in schema.of("text")]), None)
    policy = learning.Policy(align=False, again=True, record=mode, warns=False)
    # The kinds that the caller gave to columns are meant for the real rows.
    plain = replace(state, options=replace(state.options, columns={}))
    # In a new context, which has no workers on Ray.
    after, lesson = contextvars.Context().run(learning.learn, plain, data, policy, None)
    head = after.mendable_copy("learn from descriptions")
    head.has_only_descriptions = state.has_only_descriptions or state.vectorizer is None
    return replace(after, head=head, options=state.options, provenance=state.provenance), lesson


def _mode(state: State, asked: str | None) -> str:
    record = current_record(state)
    mode = asked or (record and record.manifest.mode) or "vectors"
    if mode == "none":
        raise MemheadError(
            "Descriptions are kept in the record, so that they can be changed, and this model "
            "would keep none. Give `record='vectors'`, which holds for later lessons too."
        )
    return mode


def _wanted(state: State, entries: Sequence[Entry]) -> dict[str, list[Description]]:
    """An old name leads to today's label, but is read as it is written."""
    spellings, labelling, found = label_spellings(state), state.labelling, []
    for name, sentence in entries:
        labelling.check_name(own := spellings.settle(name))
        label = state.old_names.get(own, own)
        if labelling.separator and label == labelling.none_label:
            raise MemheadError(
                f"{label!r} is the name for rows with no label, so it takes no description. Leave "
                "it out."
            )
        found.append(Description.of(own, sentence)._replace(label=label))
    if mute := [it.label for it in found if not any(map(str.isalpha, it.text))]:
        note = "There are no words to go by in %s, such as %r. Give each such label a description."
        _log.warning(note, counted(len(mute), "name"), mute[0])
    return _by_label(found)


def _warn_of_doubts(lesson: Lesson, before: State) -> None:
    if lesson.n_unreadable:
        note = "The encoder cannot read %d of the descriptions. Make the model with an `encoder` "
        _log.warning(f"{note}for their language.", lesson.n_unreadable)
    known = {as_words(label): label for label in before.labels}
    for label in lesson.new_labels:
        if (twin := known.setdefault(as_words(label), label)) != label:
            note = "The labels %r and %r read the same, and are kept apart."
            _log.warning(f"{note} If they are one, use `Model.join`.", twin, label)


def _to_remove(
    state: State, names: Iterable[Any], had: Collection[str], wanted: Collection[str]
) -> list[str]:
    names = [names] if is_one_value(names) else list(names)
    labels = existing(state, names) if names else []
    for label in labels:
        if label in wanted:
            raise MemheadError(f"{label!r} is both described and removed. Keep one of the two.")
        if label not in had:
            raise MemheadError(
                f"The label {label!r} has no description. To remove its rows, use forget."
            )
    return labels


def _by_label(descriptions: Iterable[Description]) -> dict[str, list[Description]]:
    found = defaultdict(list)
    for it in dict.fromkeys(descriptions):
        found[it.label].append(it)
    return dict(found)


def _orders_of(state: State, labels: Collection[str]) -> list[int]:
    """Where the record has these labels' descriptions."""
    catalog = Catalog(current_record(state) or Record())
    found = descriptions_in(catalog).items()
    return [int(catalog.orders[at]) for at, own in found if any(it.label in labels for it in own)]
