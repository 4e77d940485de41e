"""All rows of a record as flat arrays, which a mask picks from. Their contents stay on disk."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.record import rows as codec
from memhead.record.manifest import ALL_ROWS
from memhead.record.record import Record, new_id
from memhead.record.rows import Rows
from memhead.storage.blocks import UNSAVED, Block, Packed, keys_of

Mask = NDArray[np.bool_]
Places = NDArray[np.intp]
Edit = Callable[[Rows, Places], None]
"""Changes some rows in place, before they are written anew."""

_ROWS_AT_ONCE, _PICTURES_AT_ONCE = 4096, 8


class Group(NamedTuple):
    """Some rows in their order, with their places in the catalog."""

    rows: Rows
    places: Places


class Catalog:
    """A row is live unless a later correction has its id, or has no id and has its input."""

    def __init__(self, record: Record) -> None:
        self.record, blocks = record, record.blocks()
        self.bases = [block for block in blocks if block.kind == "base"]
        self.blocks = sorted((it for it in blocks if it.kind != "base"), key=lambda it: it.start)
        self.orders, self.tags, self.digests = keys_of(b"".join(it.keys for it in self.blocks)).T
        sizes = [len(block.keys) // 24 for block in self.blocks]
        self._firsts = [0, *itertools.accumulate(sizes)]
        self.block_of = np.repeat(np.arange(len(sizes)), sizes)
        self.labels = record.manifest.labels()
        self.owners = self.of_blocks([block.owner for block in self.blocks], np.int64)
        self.corrects = self.of_blocks([it.kind != "rows" for it in self.blocks], bool)
        self._by_id = self.of_blocks(
            [it.kind not in ("rows", "settled") for it in self.blocks], bool
        )
        self._by_input = self.of_blocks([it.kind == "corrections" for it in self.blocks], bool)
        self.live = self.live_among(np.ones(len(self.orders), bool))

    def of_blocks(self, values: Sequence[Any], dtype: Any) -> NDArray[Any]:
        """Give each row the value of its block."""
        return np.take(np.array(values, dtype), self.block_of)

    def of_labels(self, labels: Collection[str]) -> Mask:
        return np.isin(self.owners, [own for own, label in self.labels.items() if label in labels])

    def of_change(self, change: int) -> Mask:
        return self.of_blocks([block.change == change for block in self.blocks], bool)

    def label_list(self, places: Places) -> list[str]:
        return [self.labels[owner] for owner in self.owners[places].tolist()]

    def times(self, places: Places) -> list[str]:
        """When each row's lesson began."""
        return [self.blocks[at].time for at in self.block_of[places].tolist()]

    def row_times(self, wanted: Mask) -> NDArray[np.float64]:
        """Each row's own time in seconds. It is NaN if it has none, or is not wanted."""
        found = np.full(len(wanted), np.nan)
        for rows, places in self.groups(wanted):
            found[places] = rows.times
        return found

    def labels_of(self, group: Group) -> list[tuple[str, ...]]:
        """Each row's labels, whether it has one or may have several."""
        several = group.rows.columns.get(codec.LABELS)
        return (
            [*map(tuple, several)] if several else [(it,) for it in self.label_list(group.places)]
        )

    def having(self, label: str) -> Mask:
        """The rows with this label, whether it is their class or one of several."""
        if ALL_ROWS not in self.record.manifest.owners:
            return self.of_labels({label})
        found = np.zeros(len(self.live), bool)
        found[self._places_by_label.get(label, [])] = True
        return found

    @functools.cached_property
    def _places_by_label(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for group in self.groups(self.live):
            for place, labels in zip(group.places.tolist(), self.labels_of(group), strict=True):
                for label in labels:
                    places.setdefault(label, []).append(place)
        return places

    def relabelled(
        self,
        rows: Mask,
        change: Callable[[int, list[str]], Iterable[str]],
        edit: Edit | None = None,
    ) -> Record:
        """Return the record with each of these rows' labels changed, given its place and them."""
        touched, record = np.unique(self.block_of[rows]), self.record.with_layer()
        for found, places in self.groups(np.isin(self.block_of, touched), True):
            pairs = zip(places.tolist(), found.columns[codec.LABELS], strict=True)
            labels = [sorted(set(change(at, own))) if rows[at] else own for at, own in pairs]
            found.columns[codec.LABELS] = labels
            if edit:
                edit(found, places)
            record.put(self.as_blocks(found, places, self.owners[places]))
        return replace(record, dropped=record.dropped | {self.blocks[at].id for at in touched})

    def live_among(self, kept: Mask) -> Mask:
        """Which rows would be live if there were only these."""
        live = kept.copy()
        for keys, replaces in ((self.tags, self._by_id), (self.digests, self._by_input)):
            if not len(corrections := np.flatnonzero(kept & replaces)):
                continue
            newest_first = corrections[np.argsort(self.orders[corrections])[::-1]]
            known, firsts = np.unique(keys[newest_first], return_index=True)
            at = np.searchsorted(known, keys).clip(max=len(known) - 1)
            live &= (known[at] != keys) | (self.orders[newest_first[firsts[at]]] <= self.orders)
        return live

    def with_replaced(self, rows: Mask, spared: Mask | None = None) -> Mask:
        """Add the rows that only these keep out of the model, but for the `spared`."""
        gone, stay = rows.copy(), self.live if spared is None else self.live | spared
        while (revived := self.live_among(~gone) & ~stay).any():
            gone |= revived
        return gone

    def groups(self, wanted: Mask, pictures: bool = False) -> Iterator[Group]:
        """Read rows in their order, a few batches at a time. No group spans an event."""
        cuts = [event.order for event in self.record.manifest.events]
        most = _PICTURES_AT_ONCE if pictures and self._has_pictures else _ROWS_AT_ONCE
        batches = itertools.groupby(
            np.unique(self.block_of[wanted]).tolist(), lambda at: self.blocks[at].start
        )
        gathered: list[int] = []
        n_rows = stretch = 0
        for start, batch in batches:
            now = int(np.searchsorted(cuts, start)) if cuts else 0
            if gathered and (n_rows >= most or now != stretch):
                yield self._group(gathered, wanted, pictures)
                gathered, n_rows = [], 0
            stretch = now
            for at in batch:
                gathered.append(at)
                n_rows += self._firsts[at + 1] - self._firsts[at]
        if gathered:
            yield self._group(gathered, wanted, pictures)

    def rewritten(
        self, owners: NDArray[np.int64], edit: Edit | None = None, edited: Any = False
    ) -> Record:
        """Return the record with these classes for its rows. A row with 0 leaves it.

        `edit` gets the rows of each block in which a row moves, or is among the `edited`.
        """
        touched = np.unique(self.block_of[(owners != self.owners) | edited])
        record = self.record.with_layer()
        for rows, places in self.groups(np.isin(self.block_of, touched) & (owners > 0), True):
            if edit:
                edit(rows, places)
            record.put(self.as_blocks(rows, places, owners[places]))
        return replace(record, dropped=record.dropped | {self.blocks[at].id for at in touched})

    def as_blocks(self, rows: Rows, places: Places, owners: NDArray[Any]) -> Iterator[Packed]:
        """Pack rows as new blocks, each like the one that its rows came from."""
        for own in split_by(self.block_of[places] * (owners.max() + 1) + owners):
            like = self.blocks[self.block_of[places[own[0]]]]
            yield packed(rows.take(own), like._replace(owner=int(owners[own[0]])))

    @property
    def _has_pictures(self) -> bool:
        return any(name.startswith(codec.PICTURE) for name in self.record.manifest.columns)

    def _group(self, numbers: list[int], wanted: Mask, pictures: bool) -> Group:
        found = self.record.read([self.blocks[at] for at in numbers], pictures)
        rows = codec.joined([Rows.unpack(it.block.keys, it.content, it.pictures) for it in found])
        places = np.concatenate([np.arange(*self._firsts[at : at + 2]) for at in numbers])
        chosen = np.flatnonzero(wanted[places])
        chosen = chosen[np.argsort(self.orders[places[chosen]])]
        return Group(rows.take(chosen), places[chosen])


def packed(rows: Rows, like: Block) -> Packed:
    block = like._replace(id=new_id(), keys=rows.keys.astype("<u8").tobytes())
    return Packed(block, *rows.pack())


def split_by(values: NDArray[Any]) -> list[Places]:
    """Return the places of each distinct value."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def settled(block: Block) -> Block:
    """For a new record, which lacks the rows that corrections replaced."""
    return block._replace(
        kind=block.kind if block.kind in ("rows", "base") else "settled", change=UNSAVED
    )
