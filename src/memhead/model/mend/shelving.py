"""Taking rows out by their ids, and putting them back from the blocks that the log has kept."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from memhead.data.labels import Labels
from memhead.model.history.bases import with_bases
from memhead.model.history.following import known_keys
from memhead.model.history.recorded import catalog_of, current_record
from memhead.model.mend.relearning import mended
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Mask
from memhead.record.descriptions import are_descriptions
from memhead.record.record import Record
from memhead.storage.blocks import UNSAVED, Packed


def without_rows(state: State, ids: Collection[str]) -> State:
    """Become the model that never had these rows. Unlike an erase, it leaves older copies alone."""
    catalog = catalog_of(state, "take rows out")
    gone = catalog.live & np.isin(catalog.tags, codec.tags_of(ids))
    return mended(state, catalog, catalog.live, catalog.rewritten(catalog.owners * ~gone))


def with_rows(state: State, shelf: Catalog, wanted: Mapping[str, Labels], *, anew: bool) -> State:
    """Learn again, under these labels, the rows of an earlier version of the record.

    They come last in the record's order, since an undo may have given their places to others.
    With `anew` they belong to this change, and else to the lessons that first taught them.
    """
    labels_by_tag = dict(zip(codec.tags_of(wanted).tolist(), wanted.values(), strict=True))
    before, classes = Catalog(current_record(state) or Record()), state.labelling.classes
    chosen = _newest(shelf, np.isin(shelf.tags, codec.tags_of(wanted)))
    record = with_bases(before.record, state, classes(list(wanted.values()))).with_layer()
    start = first = record.manifest.next_order
    for rows, places in shelf.groups(chosen, True):
        labels = [labels_by_tag[tag] for tag in shelf.tags[places].tolist()]
        if state.labelling.separator:
            rows.columns[codec.LABELS] = list(labels)
        rows.keys[:, 0] = start + np.arange(len(places))
        owners = np.array([record.manifest.owners[it] for it in classes(labels)])
        for block, *contents in shelf.as_blocks(rows, places, owners):
            moved = block._replace(start=start, change=UNSAVED if anew else block.change)
            record.put([Packed(moved, *contents)])
        start += len(places)
    after = Catalog(record := record.noting(next_order=start))
    record = replace(record, learned=(*record.learned, *known_keys(after, after.orders >= first)))
    head = state.mendable_copy("put rows back")
    head.has_only_descriptions &= bool(are_descriptions(shelf)[chosen].all())
    return mended(replace(state, head=head), before, before.live, record)


def _newest(catalog: Catalog, rows: Mask) -> Mask:
    """Of the rows that share an id, only the last."""
    places = np.flatnonzero(rows)
    places = places[np.argsort(catalog.orders[places])[::-1]]
    newest = np.zeros_like(rows)
    newest[places[np.unique(catalog.tags[places], return_index=True)[1]]] = True
    return newest
