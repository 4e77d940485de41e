"""Keeping the record in step with the verbs that need none: forget, rename, join and merge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from memhead.model.history.bases import as_base, read_base, with_bases, without_labels
from memhead.model.history.recorded import record_of
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Mask, settled
from memhead.record.keys import id_key
from memhead.record.manifest import ALL_ROWS, Event
from memhead.record.record import Record, new_id
from memhead.storage.blocks import Block, Packed
from memhead.storage.learned import read_learned


def after_relabelling(state: State, labels: Sequence[str], new: str | None) -> Record | None:
    """Follow a forget, a rename or a join, given the state from before it."""
    record = record_of(state)
    if record and ALL_ROWS in record.manifest.owners:
        return _with_rows_relabelled(record, labels, new)
    if record is None or record.manifest.owners.keys().isdisjoint([*labels, new]):
        return state.record if record is None or record.saved else record
    if new is None:
        return without_labels(record, labels)[0]
    if len(labels) == 1 and new not in record.manifest.owners:
        pairs = record.manifest.owners.items()
        return record.noting(owners={new if it == labels[0] else it: own for it, own in pairs})
    record = with_bases(record, state, [*labels, new])
    others, owners = [label for label in labels if label != new], record.manifest.owners
    manifest = record.manifest.with_event("join", tuple(owners[it] for it in others), owners[new])
    return replace(record, manifest=manifest.without(*others))


def _with_rows_relabelled(record: Record, labels: Sequence[str], new: str | None) -> Record:
    """With several labels a row, the rows stay, and each one's labels are written anew."""
    catalog, names = Catalog(record), dict.fromkeys(labels, new)
    everything = np.ones_like(catalog.live)
    record = catalog.relabelled(everything, lambda _, own: filter(None, map(names.get, own, own)))
    for block in catalog.bases:
        base = read_base(catalog.record, block)
        assert base.growing
        if known := [label for label in labels if label in base.labels]:
            base.growing.join(known, new) if new else base.growing.forget(known)
            record.put([as_base(block._replace(id=new_id()), base)])
            record = replace(record, dropped=record.dropped | {block.id})
    learned = [
        (key, names.get(it, it) if isinstance(it, str) else it) for key, it in record.learned
    ]
    return replace(record, learned=tuple((key, it) for key, it in learned if it is not None))


def after_merging(state: State, other: State) -> Record | None:
    """The other's history follows this one's, between two events, as a single change."""
    mine, theirs = record_of(state), record_of(other) or Record()
    if mine is None and not theirs.manifest.mode:
        return None
    mine = mine or Record()
    shared = [label for label in other.classes if label in mine.manifest.owners]
    theirs = with_bases(theirs, other, shared)
    mine = with_bases(mine, state, theirs.manifest.owners).with_layer()
    catalog, first, second = Catalog(theirs), mine.manifest, theirs.manifest
    numbers = np.arange(second.next_owner) + first.next_owner
    numbers[list(second.owners.values())] = [first.owners[label] for label in second.owners]
    offset = first.next_order

    def moved(block: Block) -> Block:
        return settled(block)._replace(start=block.start + offset)

    for base in catalog.bases:
        ((_, *contents),) = theirs.read([base], True)
        mine.put(
            [Packed(moved(base)._replace(id=new_id(), owner=int(numbers[base.owner])), *contents)]
        )
    for rows, places in catalog.groups(catalog.live, True):
        rows.keys[:, 0] += offset
        rows.columns.pop(codec.SCORE, None)  # They are another model's.
        blocks = catalog.as_blocks(rows, places, numbers[catalog.owners[places]])
        mine.put(it._replace(block=moved(it.block)) for it in blocks)
    events = [
        Event(at + offset, kind, tuple(numbers[list(parts)].tolist()), int(numbers[into]))
        for at, kind, parts, into in second.events
    ]
    manifest = replace(
        first,
        mode=first.mode or second.mode,
        events=(*first.with_event("open").events, *events),
        next_order=offset + second.next_order,
        next_owner=first.next_owner + second.next_owner,
        n_rows=first.n_rows + second.n_rows,
        columns=tuple(dict.fromkeys(first.columns + second.columns)),
    )
    learned = [
        (key, own if isinstance(own, str) else own and int(numbers[own]))
        for key, own in all_known_keys(other, catalog)
    ]
    return replace(mine, manifest=manifest.with_event("merge"), learned=(*mine.learned, *learned))


def all_known_keys(state: State, catalog: Catalog) -> list[tuple[str, int | str]]:
    """All that another log must skip, erased photos too. A whole file has the class 0."""
    record = catalog.record
    owners: dict[str, int | str] = {it: it for it in state.labels if state.labelling.separator}
    owners |= {**record.manifest.owners, "": 0}
    noted = read_learned(record.saved, state.provenance.relabels) if record.saved else ()
    found = [(key, owners[it]) for key, it in noted if it in owners and key not in record.freed]
    keys = {key for key, _ in found}
    unnoted = [pair for pair in known_keys(catalog, catalog.live) if pair[0] not in keys]
    return [*found, *unnoted, *record.learned]


def known_keys(catalog: Catalog, wanted: Mask) -> Iterator[tuple[str, int | str]]:
    """Give the keys by which the log knows these rows, each with its class and any labels."""
    for rows, places in catalog.groups(wanted):
        blank = [None] * len(places)
        ids, marks = (rows.columns.get(name, blank) for name in (codec.ID, codec.MARK))
        several = rows.columns.get(codec.LABELS, [()] * len(places))
        owners = catalog.owners[places].tolist()
        for row_id, mark, owner, labels in zip(ids, marks, owners, several, strict=True):
            if mark or row_id:
                key = mark or id_key(row_id)
                yield from ((key, it) for it in (owner, *labels))
