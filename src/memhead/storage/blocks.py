"""The record's tables: blocks of rows, which never change, and a manifest for each version.

A block lives from the change that wrote it to the one that dropped it. So the record as of any
change can be read, and a change that a kill cut short can be taken out again.
"""

from __future__ import annotations

import functools
import json
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from memhead.errors import MemheadError
from memhead.storage.database import Database, read_only

UNSAVED = 0
"""The number of the change that is still to be saved."""


class Block(NamedTuple):
    """Rows of one class that came in one batch, or the base of a class."""

    id: int
    kind: str
    """One of "rows", "corrections" and "base"."""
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
_MANIFEST = "SELECT manifest FROM manifests WHERE seq <= ? ORDER BY seq DESC LIMIT 1"


class Saved(NamedTuple):
    """The record in a log, as of one change. Reading it takes no lock."""

    folder: Path
    seq: int

    def manifest(self) -> str | None:
        return manifest_at(functools.partial(read_only, self.folder), self.seq)

    def blocks(self) -> list[Block]:
        query = f"SELECT {_FIELDS} FROM blocks WHERE {_ALIVE.format(self.seq)}"
        return list(map(Block._make, read_only(self.folder, query)))

    def held_for_undo(self) -> list[Block]:
        query = f"SELECT {_FIELDS} FROM blocks WHERE died IS NOT NULL"
        return list(map(Block._make, read_only(self.folder, query)))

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


def saved_record(folder: Path, checksum: str) -> Saved | None:
    """The record of the model with this checksum. One later change may be on its way."""
    last = "SELECT seq, before, after FROM changes ORDER BY seq DESC LIMIT 1"
    for seq, before, after in read_only(folder, last):
        if checksum not in (before, after):
            raise stale_error(folder)
        return Saved(folder, seq if after == checksum else seq - 1)
    return None


def manifest_at(run: Callable[..., list[Any]], seq: int) -> str | None:
    found = run(_MANIFEST, seq)
    return found[0][0] if found else None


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
    database.run("INSERT INTO manifests VALUES (?, ?)", seq, change.manifest)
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
    run("INSERT INTO manifests VALUES (?, ?)", seq, manifest_at(run, earlier))


def take_out(database: Database, first: int) -> None:
    """Remove all trace of the changes from `first` on, which never reached the model."""
    database.run("DELETE FROM blocks WHERE born >= ?", first)
    database.run("UPDATE blocks SET died = NULL WHERE died >= ?", first)
    for table in ("manifests", "freed"):
        database.run(f"DELETE FROM {table} WHERE seq >= ?", first)


def purge(database: Database, kept: Sequence[int]) -> None:
    """Delete all but the record as of these changes. SQLite overwrites what it frees."""
    needed = " OR ".join(_ALIVE.format(seq) for seq in kept)
    database.run(f"DELETE FROM blocks WHERE died IS NOT NULL AND NOT ({needed})")
    newest = ", ".join(
        f"(SELECT coalesce(max(seq), 0) FROM manifests WHERE seq <= {it})" for it in kept
    )
    database.run(f"DELETE FROM manifests WHERE seq NOT IN ({newest})")
    database.run("DELETE FROM learned WHERE key IN (SELECT key FROM freed)")
    database.run("DELETE FROM freed WHERE true")
