"""The record of a model that is older than its log, as a backup is once it is put back.

The log deletes a block once undo cannot reach it, but a fix copies the block's other rows into a
new one. So the trace of an old block says which rows to look for, and the later blocks have them.
"""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from memhead.errors import counted
from memhead.model.history.bases import read_base, without_labels
from memhead.model.state import State
from memhead.record.catalog import Catalog, packed
from memhead.record.manifest import Manifest
from memhead.record.record import Record
from memhead.record.rows import Rows
from memhead.storage.blocks import Block, Packed, Saved, Trace, keys_of

_log = logging.getLogger("memhead")


def record_at(state: State, saved: Saved) -> Record:
    """Return what the log still has of this model's rows.

    A class that lacks only erased rows keeps its others. One that lacks more is left out whole,
    since learning it again from the record would lose rows that nobody asked to be rid of.
    """
    manifest = Manifest.from_json(saved.manifest())
    unreached = tuple(it for it in manifest.unreached if it <= saved.seq)
    record = Record(replace(manifest, unreached=unreached), saved).with_layer()
    labels, traces = manifest.labels(), defaultdict[str, list[Trace]](list)
    later = defaultdict[str, list[Block]](list)
    for trace in saved.traces():
        traces[trace.time].append(trace)
    for block in saved.other_blocks():
        later[block.time].append(block)
    lost, erased = set[str](), set[str]()
    for trace in (it for own in traces.values() for it in own):
        if trace.born <= saved.seq and (label := labels.get(trace.owner)) is not None:
            if same := [it for it in later[trace.time] if it.id == trace.id][:1]:
                record.put(record.read(same, True))
                continue
            record.put(found := list(_rows_of(trace, later[trace.time], record)))
            orders = keys_of(b"".join(it.block.keys for it in found))[:, 0]
            missing = np.setdiff1d(trace.orders, orders)
            is_sound = _is_as_it_was(trace, missing, traces[trace.time], state)
            lost |= set() if is_sound else {label}
            erased |= {label} if len(missing) else set()
    strays = {block.id for block in record.blocks() if block.owner not in labels}
    catalog, had = Catalog(record := replace(record, dropped=frozenset(strays))), state.classes
    held = rows_held(catalog)
    lost |= {
        label
        for label in manifest.owners
        if not (
            held[label] == had.get(label) or (label in erased and held[label] < had.get(label, 0))
        )
    }
    record = without_labels(record.noting(n_rows=int(catalog.live.sum())), lost)[0]
    gaps = sorted(lost | (had.keys() - manifest.owners.keys()))
    return replace(record, gaps=(sum(had[it] - held[it] for it in erased - lost), tuple(gaps)))


def rows_held(catalog: Catalog) -> Counter[str]:
    """How many rows of each class the record has, with those of its bases."""
    held = Counter(catalog.label_list(np.flatnonzero(catalog.live)))
    for base in catalog.bases:
        held[catalog.labels[base.owner]] += read_base(catalog.record, base).n_rows
    return held


def warn_of_gaps(path: Path, record: Record) -> None:
    n_erased, labels = record.gaps
    if n_erased:
        _log.warning(
            "%s is from before an erase, and still holds %d of the erased rows. Erase those ids "
            "again to remove them now. Otherwise they go when their labels are next mended.",
            path,
            n_erased,
        )
    if labels:
        _log.warning(
            "The log does not have all the rows that %s has of %s, such as %r. They stay in the "
            "model, but cannot be listed or mended.",
            path,
            counted(len(labels), "label"),
            labels[0],
        )


def _rows_of(trace: Trace, later: list[Block], record: Record) -> Iterator[Packed]:
    """Find a deleted block's rows, each in the oldest block that has it."""
    wanted = trace.orders
    for block in later:
        orders = keys_of(block.keys)[:, 0]
        if len(places := np.flatnonzero(np.isin(orders, wanted))):
            ((_, content, pictures),) = record.read([block], True)
            rows = Rows.unpack(block.keys, content, pictures).take(places)
            yield packed(rows, block._replace(owner=trace.owner))
            wanted = np.setdiff1d(wanted, orders)


def _is_as_it_was(trace: Trace, missing: np.ndarray, traces: list[Trace], state: State) -> bool:
    """Whether the rows that were found are unchanged, and an erase was the end of the others."""
    if not len(trace.orders):  # A base.
        return False
    for later in reversed(traces):
        # Several labels are written in each row, so only an erase copies a row as it is.
        at_stake = trace.orders if state.labelling.separator else missing
        if not later.by_erase and np.isin(at_stake, later.orders).any():
            return False
        missing = np.setdiff1d(missing, later.orders)
    return True
