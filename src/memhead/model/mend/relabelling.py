"""`relabel`, and taking back one lesson: each edits the record, and relearns."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.labels import Labels
from memhead.errors import MemheadError, counted
from memhead.model.history.bases import with_bases
from memhead.model.history.evidence import with_record
from memhead.model.history.following import known_keys
from memhead.model.history.recorded import UNRECORDED, WAY_OUT, catalog_of, n_unrecorded
from memhead.model.history.scored_rows import judge_rows
from memhead.model.mend.relearning import mended
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Edit, Mask, Places
from memhead.record.keys import MOVED_FROM
from memhead.record.manifest import ALL_ROWS
from memhead.record.rows import Rows

_log = logging.getLogger("memhead")


def relabel(state: State, fixes: Mapping[str, Labels], align: bool) -> tuple[State, int]:
    """Also return how many rows moved."""
    catalog = catalog_of(state, "relabel rows")
    named = of_ids(state, catalog, list(fixes), catalog.live, "Nothing was relabelled.")
    wanted = dict(zip(codec.tags_of(fixes).tolist(), fixes.values(), strict=True))
    places = np.flatnonzero(named)
    for old in sorted(state.old_names.keys() & {it for own in fixes.values() for it in own}):
        note = "Rows labelled %r go to its new name, %r. To split them off, choose another name."
        _log.warning(note, old, state.old_names[old])
    tags = catalog.tags[places].tolist()
    news = [state.labelling.today(wanted[it], state.old_names) for it in tags]
    if state.labelling.separator:
        return _with_label_sets(
            state, catalog, dict(zip(places.tolist(), news, strict=True)), align
        )
    labels = state.labelling.classes(news)
    pairs = zip(places.tolist(), catalog.label_list(places), labels, strict=True)
    moves = {int(catalog.orders[place]): new for place, old, new in pairs if old != new}
    if not moves:
        return state, 0
    # A row keeps its place in the order, so it joins its new class as if it had been taught there.
    catalog.record = with_bases(catalog.record, state, moves.values())
    numbers, owners = catalog.record.manifest.owners, catalog.owners.copy()
    is_moved = np.isin(catalog.orders, np.array(list(moves), np.uint64))
    owners[is_moved] = [numbers[moves[order]] for order in catalog.orders[is_moved].tolist()]
    truths = {at: (moves[int(catalog.orders[at])],) for at in np.flatnonzero(is_moved).tolist()}
    record = catalog.rewritten(owners, _judging(state, truths))
    # An export that still has the old label, or has the new one too, is no news.
    learned = [(MOVED_FROM + key, owner) for key, owner in known_keys(catalog, is_moved)]
    catalog.owners, before = owners, catalog.owners
    learned += known_keys(catalog, is_moved)
    catalog.owners = before
    record = replace(record, learned=(*record.learned, *learned))
    state = mended(state, catalog, catalog.live, record)
    return noted(state, "relabel", len(moves), align), len(moves)


def _with_label_sets(
    state: State, catalog: Catalog, wanted: Mapping[int, Labels], align: bool
) -> tuple[State, int]:
    """`wanted` has the labels of some rows, by their places."""
    is_moved = np.isin(np.arange(len(catalog.live)), list(wanted))
    for group in catalog.groups(is_moved.copy()):
        pairs = zip(group.places.tolist(), catalog.labels_of(group), strict=True)
        is_moved[group.places] = [wanted[place] != own for place, own in pairs]
    if not (count := int(is_moved.sum())):
        return state, 0
    record = catalog.relabelled(is_moved, lambda place, _: wanted[place], _judging(state, wanted))
    after = Catalog(record)
    learned = known_keys(after, np.isin(after.orders, catalog.orders[is_moved]))
    record = replace(record, learned=(*record.learned, *learned))
    state = mended(state, catalog, catalog.live, record, ALL_ROWS)
    state = with_record(state, after, catalog.orders[is_moved])
    return noted(state, "relabel", count, align), count


def _judging(state: State, truths: Mapping[int, Labels]) -> Edit:
    """A row's score follows its label. `truths` has the new labels, by the rows' places."""

    def edit(rows: Rows, places: Places) -> None:
        chosen = np.flatnonzero(np.isin(places, list(truths)))
        judge_rows(rows, chosen, [truths[it] for it in places[chosen].tolist()], state.old_names)

    return edit


def take_back(state: State, entry: Mapping[str, Any]) -> State:
    """Become the model that never had the lesson of this entry of the history."""
    change = entry["change"]
    if {"learn", "describe"}.isdisjoint(entry["action"].split(", ")):
        raise MemheadError(
            f"Change {change} is no lesson but {entry['action']}, and such a change can be undone "
            "only while it is the last. Undo the later changes first, or mend it with relabel."
        )
    catalog = catalog_of(state, f"take back change {change}")
    if change in catalog.record.manifest.unreached or not (own := catalog.of_change(change)).any():
        raise MemheadError(
            f"The rows of change {change} are not all in the record. They are gone already, or "
            f"were never recorded. {UNRECORDED} {WAY_OUT}"
        )
    record = replace(catalog.rewritten(catalog.owners * ~own), takes_back=change)
    was_aligned = getattr(state.head, "aligned", False)
    state = mended(state, catalog, catalog.live, record)
    provenance = state.provenance.after("undo", f"change {change}")
    return replace(state, provenance=provenance, alignment_due=was_aligned)


def noted(state: State, action: str, count: int, align: bool) -> State:
    provenance = state.provenance.after(action, counted(count, "row"))
    return replace(state, provenance=provenance, alignment_due=align)


def of_ids(state: State, catalog: Catalog, ids: Sequence[str], among: Mask, outcome: str) -> Mask:
    tags = codec.tags_of(ids)
    found = np.isin(catalog.tags, tags) & among
    if len(missing := np.flatnonzero(~np.isin(tags, catalog.tags[found]))):
        more = f", nor {len(missing) - 1:,} more of those ids" * (len(missing) > 1)
        cure = "`Model.examples` lists those that it has."
        if count := n_unrecorded(state, catalog.record):
            cure += f" It lacks {count:,} of the model's rows. {UNRECORDED} {WAY_OUT}"
        raise MemheadError(f"The record has no row {ids[missing[0]]!r}{more}. {cure} {outcome}")
    return found
