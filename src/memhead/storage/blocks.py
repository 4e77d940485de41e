"""The record's tables: blocks of rows, which never change, and a manifest for each version.

A block lives from the change that wrote it to the one that dropped it. So the record as of any
change can be read, and a change that a kill cut short can be taken out again. A dropped block that
undo cannot reach is deleted, and leaves a trace: which rows it had, and nothing of what they were.
"""

from __future__ import annotations

import json
import weakref
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.storage import manifests
from memhead.storage.database import Database, read_only, reading

UNSAVED = 0
"""The number of the change that is still to be saved."""


class Block(NamedTuple):
    """Rows of one class that came in one batch, or the base of a class."""

    id: int
    kind: str
    """One of "rows" and "base", or "corrections" of an input, or "replacements" of an id.

    Those two become "settled" where the rows that they replaced stay behind, as in a merge.
    """
    owner: int
    """The number of its class, which no rename changes."""
    start: int
    """Where its batch begins, in the order of all that the record holds."""
    change: int
    time: str
    source: str
    keys: bytes
    """Three 64-bit numbers a row: its place in that order, and hashes of its id and its input."""


class Packed(NamedTuple):
    block: Block
    content: bytes
    pictures: bytes


class Trace(NamedTuple):
    """A block that is deleted. Its rows may live on in others, where time and order name them."""

    born: int
    died: int | None
    id: int
    owner: int
    time: str
    orders: NDArray[np.uint64]
    by_erase: bool
    """Whether an erase dropped it."""


class RecordChange(NamedTuple):
    """What a save does to the record."""

    manifest: str
    added: Iterable[Packed]
    dropped: Collection[int] | None
    """None for all that it had."""
    is_final: bool
    """Whether nothing may be kept from before."""
    freed: Collection[str]
    """Keys that no longer count as learned."""
    takes_back: int | None


_FIELDS = ", ".join(Block._fields)
_IN_LIST = "IN (SELECT value FROM json_each(?))"
_ALIVE = "(born <= {0} AND (died IS NULL OR died > {0}))"


class Saved(NamedTuple):
    """The record in a log, as of one change. Reading it takes no lock."""

    folder: Path
    seq: int

    def manifest(self) -> str | None:
        with reading(self.folder) as database:
            return manifests.manifest_at(database, self.seq)

    def blocks(self) -> list[Block]:
        query = f"SELECT {_FIELDS} FROM blocks WHERE {_ALIVE.format(self.seq)}"
        return list(map(Block._make, read_only(self.folder, query)))

    def other_blocks(self) -> list[Block]:
        """Those of the record's other versions, such as undo needs, the oldest first."""
        query = f"SELECT {_FIELDS} FROM blocks WHERE NOT {_ALIVE.format(self.seq)} ORDER BY born"
        return list(map(Block._make, read_only(self.folder, query)))

    def is_whole(self) -> bool:
        """Whether none of its blocks has been deleted since."""
        query = f"SELECT 1 FROM traces WHERE {_ALIVE.format(self.seq)} LIMIT 1"
        return not read_only(self.folder, query)

    def traces(self) -> list[Trace]:
        """Those of its own blocks and of later ones, in the order in which they were dropped."""
        query = "SELECT * FROM traces WHERE died IS NULL OR died > ? ORDER BY died IS NULL, died"
        found = map(Trace._make, read_only(self.folder, query, self.seq))
        return [it._replace(orders=_expanded(it.orders)) for it in found]

    def contents(self, ids: Sequence[int], pictures: bool) -> list[Any]:
        return read_only(self.folder, _contents_query(pictures), json.dumps(ids))


class Scratch:
    """Blocks that wait for a save, in a temporary file that has no name. It only grows.

    Each verb writes a layer of its own, so the copies of a model can share one scratch.
    """

    def __init__(self) -> None:
        self._database = Database("", Path("The temporary file of new rows"))
        weakref.finalize(self, self._database.close)
        self._database.run("PRAGMA journal_mode = OFF")
        self._database.run(f"CREATE TABLE blocks (layer, {_FIELDS}, content, pictures)")
        self._database.run("CREATE INDEX blocks_id ON blocks (id)")

    def put(self, layer: int, blocks: Iterable[Packed]) -> None:
        rows = [(layer, *it.block, it.content, it.pictures) for it in blocks]
        self._database.run_each(f"INSERT INTO blocks VALUES ({', '.join('?' * 11)})", rows)

    def ids(self, layers: Sequence[int]) -> list[int]:
        query = f"SELECT id FROM blocks WHERE layer {_IN_LIST}"
        return [it for (it,) in self._database.run(query, json.dumps(layers))]

    def blocks(self, layers: Sequence[int]) -> list[Block]:
        query = f"SELECT {_FIELDS} FROM blocks WHERE layer {_IN_LIST}"
        return list(map(Block._make, self._database.run(query, json.dumps(layers))))

    def contents(self, ids: Sequence[int], pictures: bool) -> list[Any]:
        return self._database.run(_contents_query(pictures), json.dumps(ids))

    def packed(self, ids: Iterable[int]) -> Iterator[Packed]:
        for own in ids:
            query = f"SELECT {_FIELDS}, content, pictures FROM blocks WHERE id = ?"
            ((*block, content, pictures),) = self._database.run(query, own)
            yield Packed(Block(*block), content, pictures)


def _contents_query(pictures: bool) -> str:
    return (
        f"SELECT id, content, {'pictures' if pictures else 'NULL'} FROM blocks WHERE id {_IN_LIST}"
    )


class StaleError(MemheadError):
    """The log has moved on from the version that a model in memory descends from."""


def stale_error(folder: Path) -> StaleError:
    return StaleError(
        f"{folder.with_suffix('')} has changed since this model was loaded, and so has its record. "
        "Load it again, or work inside Model.edit(path)."
    )


def keys_of(stored: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(stored, "<u8").reshape(-1, 3)


def write(database: Database, seq: int, change: RecordChange) -> None:
    if change.dropped is None:
        database.run("UPDATE blocks SET died = ? WHERE died IS NULL", seq)
    else:
        dropping = f"UPDATE blocks SET died = ? WHERE died IS NULL AND id {_IN_LIST}"
        database.run(dropping, seq, json.dumps(list(change.dropped)))
    rows = (
        (seq, *block._replace(change=block.change or seq), content, pictures)
        for block, content, pictures in change.added
    )
    database.run_each(f"INSERT INTO blocks VALUES (?, NULL, {', '.join('?' * 10)})", rows)
    _end_version(database, seq, change.manifest)
    database.run_each("INSERT INTO freed VALUES (?, ?)", ((seq, key) for key in change.freed))


def restore(database: Database, seq: int, earlier: int) -> None:
    """Make the change `seq` bring back the record as of an earlier one."""
    run, then = database.run, _ALIVE.format(earlier)
    run(
        f"INSERT INTO blocks SELECT ?, NULL, {_FIELDS}, content, pictures FROM blocks WHERE {then} "
        "AND id NOT IN (SELECT id FROM blocks WHERE died IS NULL)",
        seq,
    )
    run(
        "UPDATE blocks SET died = ? WHERE died IS NULL "
        f"AND id NOT IN (SELECT id FROM blocks WHERE {then})",
        seq,
    )
    _end_version(database, seq, manifests.manifest_at(database, earlier))


def take_out(database: Database, first: int) -> None:
    """Remove all that the changes from `first` on did to the record."""
    for table in ("blocks", "traces"):
        database.run(f"DELETE FROM {table} WHERE born >= ?", first)
        database.run(f"UPDATE {table} SET died = NULL WHERE died >= ?", first)
    database.run("DELETE FROM freed WHERE seq >= ?", first)
    manifests.take_out(database, first)


def purge(database: Database, kept: Sequence[int], keeping: Sequence[int]) -> None:
    """Delete all but the record as of the `kept` changes, and the blocks that `keeping` dropped.

    SQLite overwrites what it frees.
    """
    spare = f"died IS NOT NULL AND NOT ({' OR '.join(_ALIVE.format(seq) for seq in kept)})"
    spare += f" AND died NOT IN ({', '.join(map(str, keeping))})"
    by_erase = "coalesce((SELECT is_final FROM changes WHERE seq = died), 0)"
    query = f"SELECT born, died, id, owner, time, keys, {by_erase} FROM blocks WHERE {spare}"
    for row in database.run(query):
        _leave(database, Trace._make(row)._replace(orders=keys_of(row[5])[:, 0]))
    database.run(f"DELETE FROM blocks WHERE {spare}")
    manifests.retire(database, kept)
    database.run("DELETE FROM learned WHERE key IN (SELECT key FROM freed)")
    database.run("DELETE FROM freed WHERE true")


def cut(database: Database, old: Block, new: Packed | None) -> None:
    """Erase rows from every version of the record at once. `new` has the block's other rows."""
    gone = np.setdiff1d(keys_of(old.keys)[:, 0], keys_of(new.block.keys if new else b"")[:, 0])
    for born, died in database.run("SELECT born, died FROM blocks WHERE id = ?", old.id):
        _leave(database, Trace(born, died, old.id, old.owner, old.time, gone, True))
        if new:
            row = (born, died, *new.block, new.content, new.pictures)
            database.run(f"INSERT INTO blocks VALUES ({', '.join('?' * 12)})", *row)
    database.run("DELETE FROM blocks WHERE id = ?", old.id)


def _end_version(database: Database, seq: int, manifest: str | None) -> None:
    """A version that is written is whole, so no trace is part of it."""
    database.run("UPDATE traces SET died = ? WHERE died IS NULL", seq)
    manifests.write(database, seq, manifest)


def _leave(database: Database, trace: Trace) -> None:
    steps = np.diff(trace.orders, prepend=np.uint64(0)).astype("<u8")
    row = (*trace[:5], zlib.compress(steps.tobytes()), trace.by_erase)
    database.run("INSERT INTO traces VALUES (?, ?, ?, ?, ?, ?, ?)", *row)


def _expanded(steps: Any) -> NDArray[np.uint64]:
    return np.frombuffer(zlib.decompress(steps), "<u8").cumsum()
