"""The keys of the files, ids and images that a model has learned, so that they can be skipped."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from memhead.storage.blocks import Saved
from memhead.storage.database import Database, read_only, reading

Relabel: TypeAlias = tuple[str, str | None]
"""An old name and a new one. A forgotten label has no new name."""
UNDOABLY_FORGOTTEN = ""
"""The new name of a label that is forgotten, but whose copies for undo stay."""
ERASED = "erased:"
"""Starts the key that stands for an erased row. No undo and no backup takes such a key back."""

_MOVED_FROM = "was:"
"""As in `record.keys`, which lies above this module."""
_IS_ERASED = f"(key >= '{ERASED}' AND key < '{ERASED[:-1]};')"
_UNDONE = "SELECT undoes FROM changes WHERE undoes IS NOT NULL AND seq <= ?1"
_SPANS = f"""
SELECT takes_back, seq FROM changes WHERE takes_back IS NOT NULL AND seq <= ?1
AND seq NOT IN ({_UNDONE})
"""
"""Each earlier lesson that is taken back, with the change that did so."""
_TAKEN_BACK = f"SELECT takes_back FROM ({_SPANS}) UNION {_UNDONE}"
_RELABELS = (
    f"SELECT old, new FROM relabels WHERE seq <= ?1 AND seq NOT IN ({_UNDONE}) ORDER BY rowid"
)


class Learned:
    """The keys of a log as of the change `seq`, and those that wait for the next."""

    def __init__(self, log: Database, seq: int) -> None:
        self._log, self._seq = log, seq
        self._relabels: list[Relabel] = []
        self._freed: Collection[str] = ()
        self._taken_back = {it for (it,) in log.run(_TAKEN_BACK, seq)}
        self._spans = log.run(_SPANS, seq)
        # New rows wait outside the log's file, so that a long lesson locks no reader out of it.
        self._pending = Database("", Path("The temporary file of new rows"))
        self._pending.run("CREATE TABLE learned (key TEXT, label TEXT, epoch INT, seq INT)")
        self._pending.run("CREATE INDEX learned_key ON learned (key)")
        self.close = self._pending.close

    def lesson(
        self, unsaved: Sequence[Relabel], freed: Collection[str]
    ) -> contextlib.AbstractContextManager[Callable[[], object]]:
        """Drop what the block records if it raises, or calls the function given."""
        self._relabels, self._freed = [*self._log.run(_RELABELS, self._seq), *unsaved], freed
        return self._pending.atomically()

    def labels_of(self, key: str, *, may_overlap: bool = False) -> list[str | None]:
        """Today's names of the labels that a row or file was learned under, oldest first.

        None stands for one that is forgotten. A file that `may_overlap` may have had rows skipped
        for an earlier lesson's sake, so it no longer counts as learned once that is taken back.
        """
        found = "SELECT label, epoch, seq FROM learned WHERE key = ? AND seq <= ? ORDER BY rowid"
        rows = self._log.run(found, key, self._seq) + self._pending.run(found, key, self._seq + 1)
        if may_overlap:
            rows = [it for it in rows if not any(a < it[2] < b for a, b in self._spans)]
        standing = (
            row for row in rows if row[2] not in self._taken_back and key not in self._freed
        )
        return [renamed(label, self._relabels[epoch:]) for label, epoch, _ in standing]

    def record(self, learned: Iterable[tuple[str, str]]) -> None:
        """Note the keys and labels of learned rows or files."""
        rows = ((*pair, len(self._relabels), self._seq + 1) for pair in learned)
        self._pending.run_each("INSERT INTO learned VALUES (?, ?, ?, ?)", rows)

    def retract(self, bad: Iterable[tuple[str, str]]) -> None:
        """Take back the last `record` of rows that could not be learned after all."""
        last = "SELECT max(rowid) FROM learned WHERE key = ? AND label = ?"
        self._pending.run_each(f"DELETE FROM learned WHERE rowid = ({last})", bad)

    def write(self, database: Database, relabels: Sequence[Relabel]) -> None:
        rows = self._pending.each("SELECT * FROM learned ORDER BY rowid")
        database.run_each("INSERT INTO learned VALUES (?, ?, ?, ?)", rows)
        changes = ((self._seq + 1, *it) for it in relabels)
        database.run_each("INSERT INTO relabels VALUES (?, ?, ?)", changes)


def read_learned(
    saved: Saved, unsaved: Sequence[Relabel], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """Give the keys of the learned rows and files that begin so, with today's labels."""
    standing = f"{_IS_ERASED} OR (seq <= ?1 AND seq NOT IN ({_TAKEN_BACK}))"
    with reading(saved.folder) as log:
        relabels = [*log.run(_RELABELS, saved.seq), *unsaved]
        query = f"SELECT * FROM learned WHERE ({standing}) AND key GLOB ?2 ORDER BY rowid"
        rows = log.run(query, saved.seq, f"{prefix}*")
    for key, label, epoch, _ in rows:
        if (today := renamed(label, relabels[epoch:])) is not None:
            yield key, today


def read_erased(folder: Path) -> list[str]:
    return [key for (key,) in read_only(folder, f"SELECT key FROM learned WHERE {_IS_ERASED}")]


def erase(database: Database, keys: Iterable[str], marks: Iterable[str]) -> None:
    """Put the marks of erased rows in the place of their keys, in every version at once."""
    database.run_each("DELETE FROM learned WHERE key = ?", ((key,) for key in keys))
    database.run_each("INSERT INTO learned VALUES (?, '', 0, 0)", ((mark,) for mark in marks))


def take_out(database: Database, first: int, *, keeps_erased: bool) -> None:
    if keeps_erased:
        database.run(f"UPDATE learned SET seq = 0 WHERE {_IS_ERASED}")
    for table in ("relabels", "learned"):
        database.run(f"DELETE FROM {table} WHERE seq >= ?", first)


def purge_taken_back(database: Database, now: int) -> None:
    """Delete the keys of lessons that were taken back, once nothing can bring those back."""
    database.run(f"DELETE FROM learned WHERE seq IN ({_TAKEN_BACK}) AND NOT {_IS_ERASED}", now)


def purge_forgotten(database: Database) -> None:
    """Delete the keys of forgotten labels. Their names go too, also from the history."""
    run = database.run
    rows = run("SELECT old, new, rowid, seq FROM relabels ORDER BY rowid")
    relabels = [row[:2] for row in rows]
    _purge_earlier_labels(database, relabels)
    for label, epoch in run("SELECT DISTINCT label, epoch FROM learned"):
        if renamed(label, relabels[epoch:]) is None:
            own = "FROM learned WHERE label = ? AND epoch = ?"
            run(f"DELETE FROM learned WHERE label = '' AND key IN (SELECT key {own})", label, epoch)
            run(f"DELETE {own}", label, epoch)
    for place, (old, _, rowid, change) in enumerate(rows):  # The relabels keep their places.
        if renamed(old, relabels[place:]) is None:
            run("UPDATE relabels SET old = ' ', new = NULL WHERE rowid = ?", rowid)
            wipe = "json_set(entry, '$.source', '(forgotten)')"
            run(f"UPDATE changes SET entry = {wipe} WHERE seq = ?", change)


def _purge_earlier_labels(database: Database, relabels: Sequence[Relabel]) -> None:
    """A row that was moved into a forgotten label is also known under those that it came from."""
    query = "SELECT rowid, label, epoch FROM learned WHERE key = ? ORDER BY rowid"

    def entries(key: str) -> list[tuple[int, str | None]]:
        return [(at, renamed(it, relabels[epoch:])) for at, it, epoch in database.run(query, key)]

    marks = database.run("SELECT DISTINCT key FROM learned WHERE key GLOB ?", f"{_MOVED_FROM}*")
    for (mark,) in marks:
        own = entries(mark.removeprefix(_MOVED_FROM))
        if not own or own[-1][1] is None:
            left = entries(mark)
            earlier = {label for _, label in left}
            gone = ((at,) for at, label in (*own, *left) if label in earlier)
            database.run_each("DELETE FROM learned WHERE rowid = ?", gone)


def renamed(label: str, relabels: Iterable[Relabel]) -> str | None:
    current: str | None = label
    for old, new in relabels:
        if current == old:
            current = None if new == UNDOABLY_FORGOTTEN else new
    return current
