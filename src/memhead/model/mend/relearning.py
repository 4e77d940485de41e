"""Making classes again from the record, by the same steps that made them the first time."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.schema import Schema
from memhead.heads.codes import without_fractions
from memhead.heads.growing import GrowingHead
from memhead.heads.vectors import Vectors
from memhead.model.feed.training import Part, learn_part
from memhead.model.history.bases import read_base
from memhead.model.history.evidence import with_record
from memhead.model.mend import label_changes, merging
from memhead.model.parts.categories import note_categories
from memhead.model.parts.labelling import Labelling
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Group, Mask
from memhead.record.manifest import ALL_ROWS, Event
from memhead.record.record import Record
from memhead.storage.blocks import Block


def mended(state: State, before: Catalog, was_live: Mask, record: Record, *also: str) -> State:
    """Give the state this record, and relearn the classes whose rows differ, and `also`."""
    after, span = Catalog(record), record.manifest.next_owner
    pairs = ((before, was_live), (after, after.live))
    moves = np.setxor1d(
        *(it.orders[on].astype(np.int64) * span + it.owners[on] for it, on in pairs)
    )
    labels = {after.labels[owner] for owner in np.unique(moves % span).tolist()} | set(also)
    state = relearned(state, after, labels, after.live)
    held = {after.labels[block.owner] for block in (*after.blocks, *after.bases)}
    manifest = record.manifest.without(*(record.manifest.owners.keys() - held))
    record = replace(record, manifest=replace(manifest, n_rows=int(after.live.sum())))
    known = state.head.label_rows
    old_names = {old: new for old, new in state.old_names.items() if new in known}
    moved = (moves // span).astype(np.uint64)
    return with_record(replace(state, record=record, old_names=old_names), after, moved)


def relearned(state: State, catalog: Catalog, labels: Collection[str], rows: Mask) -> State:
    """Return the state with these labels made from their bases and those of `rows` they have."""
    if not labels:
        return state
    made = _replayed(state, catalog, labels, rows & catalog.of_labels(labels))
    head, part = state.mendable_copy("be mended"), made.mendable_copy("be mended")
    if state.labelling.separator:
        head.adopt(part)
        return replace(state, head=head, categories=made.categories)
    names = {name: catalog.labels[int(name)] for name in part.label_rows}
    head.adopt(part.with_memory(part.memory.renamed(names)))
    head.forget((set(labels) - set(names.values())) & head.label_rows.keys())

    def with_made(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        kept = {label: it for label, it in old.items() if label not in labels}
        return kept | {names[name]: it for name, it in new.items()}

    totals = with_made(state.totals, made.totals)
    return replace(
        state, head=head, totals=totals, categories=with_made(state.categories, made.categories)
    )


def as_learned(vectors: Vectors, head: GrowingHead, schema: Schema) -> Vectors:
    """A model that has met older vectors or an older model has less than was recorded."""
    vectors = vectors.within(head.n_features, head.layout.letters)
    if older := sum(it.code_width for it in schema.columns if not it.has_fractions):
        vectors.values[:, -older:] = without_fractions(vectors.values[:, -older:])
    return vectors


def _replayed(state: State, catalog: Catalog, labels: Collection[str], rows: Mask) -> State:
    """In the result, each class has its number for a name, if a row has one label."""
    head = state.mendable_copy("be mended")
    head = head.with_memory(head.memory.emptied())
    head.priors, head.none_label = "auto", None
    blank = State(head, state.vectorizer, labelling=Labelling(state.labelling.separator))
    lesson = ""
    bases = [it for it in catalog.bases if catalog.labels[it.owner] in labels]
    steps: Iterable[tuple[int, Any]] = heapq.merge(
        ((event.order, event) for event in catalog.record.manifest.events),
        sorted(((base.start, base) for base in bases), key=lambda step: step[0]),
        ((int(group.rows.keys[0, 0]), group) for group in catalog.groups(rows)),
        key=lambda step: step[0],
    )
    models = [blank]  # The last is the one that was learning at that time.
    for _, step in steps:
        if isinstance(step, Group) and state.labelling.separator:
            models[-1], lesson = _taught_sets(models[-1], catalog, step, state, lesson)
        elif isinstance(step, Group):
            models[-1] = _taught(models[-1], catalog, step, state)
        elif isinstance(step, Block) and state.labelling.separator:
            base = read_base(catalog.record, step)
            (own := head.copy()).adopt(base.mendable_copy("be mended"))
            base = replace(blank, head=own, categories=base.categories)
            models[-1] = merging.merged(models[-1], base)
        elif isinstance(step, Block):
            models[-1] = _with_base(models[-1], catalog.record, step)
        elif step.kind == "open":
            models.append(blank)
        elif step.kind == "merge":
            models[-2:] = [merging.merged(*models[-2:])]
        else:
            models[-1] = _joined(models[-1], step)
    return models[0]


def _taught(model: State, catalog: Catalog, group: Group, whole: State) -> State:
    assert model.vectorizer
    schema, head, totals = model.vectorizer.schema, model.head.copy(), dict(model.totals)
    names, categories = (
        list(map(str, catalog.owners[group.places].tolist())),
        dict(model.categories),
    )
    note_categories(categories, names, group.rows.named(codec.CATEGORY), schema)
    vectors = as_learned(group.rows.vectors, whole.mendable_copy("be mended"), schema)
    stamps = group.rows.columns.get(codec.STAMP) or [None] * len(names)
    for kind, rows in _runs(zip(catalog.corrects[group.places].tolist(), stamps, strict=True)):
        learn_part(head, Part.of(vectors[rows], names[rows], totals, schema), *kind)
    return replace(model, head=head, totals=totals, categories=categories)


def _taught_sets(
    model: State, catalog: Catalog, group: Group, whole: State, lesson: str
) -> tuple[State, str]:
    """A lesson is known by its time. Also return that of the last row's."""
    assert model.vectorizer
    head, schema, categories = (
        model.mendable_copy("be mended"),
        model.vectorizer.schema,
        dict(model.categories),
    )
    vectors = as_learned(group.rows.vectors, whole.mendable_copy("be mended"), schema)
    labels, corrections = catalog.labels_of(group), catalog.corrects[group.places].tolist()
    note_categories(categories, [ALL_ROWS] * len(labels), group.rows.named(codec.CATEGORY), schema)
    for (time, corrects), rows in _runs(zip(catalog.times(group.places), corrections, strict=True)):
        if time != lesson:
            head.begin_lesson()
        head.learn(vectors[rows], labels[rows], corrects=corrects)
        lesson = time
    return replace(model, head=head, categories=categories), lesson


def _runs(values: Iterable[Any]) -> Iterator[tuple[Any, slice]]:
    start = 0
    for value, own in itertools.groupby(values):
        yield value, slice(start, start := start + len(list(own)))


def _with_base(model: State, record: Record, block: Block) -> State:
    base, name = read_base(record, block), str(block.owner)
    head, part = model.mendable_copy("be mended"), base.mendable_copy("be mended")
    part.rename("", name)
    head.adopt(part)
    assert model.vectorizer
    has_names = any(column.has_fractions for column in model.vectorizer.schema.columns)
    categories = model.categories | (
        {name: base.categories[""]} if base.categories and has_names else {}
    )
    totals = model.totals | ({name: base.totals[""]} if base.totals else {})
    return replace(model, head=head, totals=totals, categories=categories)


def _joined(model: State, event: Event) -> State:
    known, into = model.head.label_rows, str(event.into)
    parts = [name for name in map(str, event.parts) if name in known]
    if len(parts) + (into in known) > 1:
        return label_changes.join(model, parts, into, align=False)
    return label_changes.rename(model, parts[0], into) if parts else model
