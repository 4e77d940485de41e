"""MODEL.log/: a model's history, what it has learned from, and the copies that undo needs.

A change is committed here first, with the model's checksum before and after it, and the model
is replaced second. Whoever opens the log next compares the model with the last change, and
either finishes that change or drops it. So a kill at any moment leaves the two in step.
"""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from memhead import store
from memhead.errors import MemheadError

FORMAT_VERSION = 1
MOST_UNDOS = 5
MOST_UNDO_BYTES = 1 << 30

# `learned.epoch` is how many relabels had happened, so later ones can be applied to its label.
# A file has a row for each of its labels, and one with an empty label while none is forgotten.
_TABLES = f"""
BEGIN;
CREATE TABLE changes (seq INTEGER PRIMARY KEY, entry TEXT, before TEXT, after TEXT, undoes INT);
CREATE TABLE relabels (seq INT, old TEXT, new TEXT);
CREATE TABLE learned (key TEXT, label TEXT, epoch INT, seq INT);
CREATE INDEX learned_key ON learned (key);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_NOTHING = 0  # As `undoes`, it marks a change that only completes the one before it.
_log = logging.getLogger("memhead")


@dataclass
class Changes:
    """What has been done to a model since it was loaded or saved."""

    actions: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    relabels: list[tuple[str, str | None]] = field(default_factory=list)
    """Old and new names, in order. A forgotten label has no new name."""
    completes_last: bool = False
    """Whether this only finishes the change before it, and so is not listed or undone alone."""

    def add(self, action: str, *sources: str) -> None:
        self.actions += [action] * (action not in self.actions)
        self.sources += [source for source in sources if source not in self.sources]

    def relabel(self, labels: Sequence[str], new: str | None) -> None:
        self.relabels += [(label, new) for label in labels]
        self.sources.append(", ".join(labels) + (f" → {new}" if new else ""))


def log_folder(model: Path) -> Path:
    return Path(f"{model.resolve()}.log")


@contextlib.contextmanager
def open_journal(model: Path, changes: Changes) -> Iterator[Journal]:
    """Open the log for a change, under the model's lock. Without `commit`, nothing is kept."""
    folder = log_folder(model)
    current = store.stated_checksum(model)
    folder.mkdir(exist_ok=True)
    is_empty = False
    try:
        with _connected(folder) as database:
            journal = Journal(model, database, changes, current)
            try:
                yield journal
            finally:
                database.rollback()
                is_empty = not database.execute("SELECT 1 FROM changes").fetchone()
    finally:
        if is_empty:
            for file in folder.glob("log.sqlite*"):
                file.unlink()
            with contextlib.suppress(OSError):
                folder.rmdir()


def read_history(model: Path) -> list[dict[str, Any]]:
    """List the changes that led to the model, oldest first, without waiting for a writer."""
    current, folder = store.stated_checksum(model), log_folder(model)
    if current is None:
        store.read(model)  # It says that there is no model.
    if not (folder / "log.sqlite").exists():
        return []
    with _connected(folder) as database:
        rows = database.execute("SELECT seq, entry, after, undoes FROM changes").fetchall()
    while rows and rows[-1][2] != current:
        rows.pop()
    undone = {undoes for *_, undoes in rows}
    return [
        {"change": seq, **json.loads(entry), "undone": seq in undone}
        for seq, entry, _, undoes in rows
        if undoes != _NOTHING
    ]


@contextlib.contextmanager
def _connected(folder: Path) -> Iterator[sqlite3.Connection]:
    cure = "Delete that folder to go on without the history, undo and the list of learned rows"
    try:
        database = sqlite3.connect(
            folder / "log.sqlite", 30, isolation_level=None, check_same_thread=False
        )
        with contextlib.closing(database):
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise MemheadError(
                    f"{folder} is from a newer memhead. Upgrade memhead. Or: {cure}."
                )
            database.execute("PRAGMA secure_delete = ON")
            if version == 0:
                database.execute("PRAGMA journal_mode = WAL")
                database.executescript(_TABLES)
            yield database
    except sqlite3.Error as error:
        raise MemheadError(f"{folder} cannot be used ({error}). {cure}.") from error


class Journal:
    """The log, open for one change."""

    def __init__(
        self, model: Path, database: sqlite3.Connection, changes: Changes, current: str | None
    ) -> None:
        self._model, self._folder, self._current = model, log_folder(model), current
        self._sql, self._changes = database.execute, changes
        self._database = database
        self._catch_up()
        self._relabels = self._sql("SELECT old, new FROM relabels ORDER BY rowid").fetchall()
        self._seq: int = self._sql("SELECT coalesce(max(seq), 0) + 1 FROM changes").fetchone()[0]
        self._sql("BEGIN")

    def labels_of(self, key: str) -> list[str | None]:
        """Today's names of the labels that a row or file was learned under, oldest first.

        None stands for one that is forgotten.
        """
        rows = self._sql("SELECT label, epoch FROM learned WHERE key = ? ORDER BY rowid", [key])
        relabels = [*self._relabels, *self._changes.relabels]
        return [_renamed(label, relabels[epoch:]) for label, epoch in rows.fetchall()]

    def record(self, learned: Iterable[tuple[str, str]]) -> None:
        """Note the keys and labels of learned rows or files."""
        tail = (len(self._relabels) + len(self._changes.relabels), self._seq)
        rows = (pair + tail for pair in learned)
        self._database.executemany("INSERT INTO learned VALUES (?, ?, ?, ?)", rows)

    def retract(self, bad: Iterable[tuple[str, str]]) -> None:
        """Take back the last `record` of rows that could not be learned after all."""
        last = "SELECT max(rowid) FROM learned WHERE key = ? AND label = ?"
        self._database.executemany(f"DELETE FROM learned WHERE rowid = ({last})", bad)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[Callable[[], object]]:
        """Drop what is recorded inside this block if it raises, or calls the function given."""
        self._sql("SAVEPOINT attempt")
        drop = functools.partial(self._sql, "ROLLBACK TO attempt")
        try:
            yield drop
        except BaseException:
            drop()
            raise
        finally:
            self._sql("RELEASE attempt")

    def commit(self, stored: store.Stored, counts: dict[str, int]) -> None:
        """Save the model as the next change."""
        relabels = [(self._seq, *relabel) for relabel in self._changes.relabels]
        self._database.executemany("INSERT INTO relabels VALUES (?, ?, ?)", relabels)
        if self._current is not None and not self._changes.completes_last:
            copy = self._copy_before(self._seq)
            copy.unlink(missing_ok=True)
            try:
                os.link(self._model.resolve(), copy)  # A save replaces the file, never edits it.
            except OSError:
                shutil.copy2(self._model, copy)
        action, source = ", ".join(self._changes.actions), ", ".join(self._changes.sources)
        undoes = _NOTHING if self._changes.completes_last else None
        self._apply(stored, {"action": action, "source": source} | counts, undoes)

    def undo(self) -> dict[str, Any]:
        """Take back the last change that is still in force, and return its entry."""
        last = self._sql(f"{_IN_FORCE} LIMIT 1").fetchone()
        if last is None or not self._copy_before(last[0]).exists():
            raise MemheadError(
                f"There is nothing to undo for {self._model}. Undo reaches back {MOST_UNDOS} "
                "changes, but not past a forget or to before the model was made."
            )
        seq, entry = last[0], json.loads(last[1])
        counts = {"rows": entry["rows"] - entry["rows_added"], "rows_added": -entry["rows_added"]}
        counts |= {"labels": entry["labels"] - entry["labels_added"]}
        counts |= {"labels_added": -entry["labels_added"]}
        stored = store.read(self._copy_before(seq))
        self._apply(stored, {"action": "undo", "source": f"change {seq}"} | counts, seq)
        return {"change": seq, **entry}

    def _apply(self, stored: store.Stored, entry: dict[str, Any], undoes: int | None) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        row = [
            self._seq,
            json.dumps({"time": time} | entry),
            self._current,
            stored.checksum,
            undoes,
        ]
        self._sql("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", row)
        self._sql("COMMIT")
        store.write(self._model, stored)
        self._current = stored.checksum
        self._catch_up()

    def _catch_up(self) -> None:
        """Bring the log in step with the model. Every step may safely be done twice."""
        self._sql("BEGIN")
        while last := self._sql(
            "SELECT seq, before, after, undoes FROM changes ORDER BY seq DESC"
        ).fetchone():
            seq, before, after, undoes = last
            if after == self._current:
                if undoes:
                    self._delete(("relabels", "learned"), "seq = ?", undoes)
                self._purge_forgotten(seq)
                break
            if before != self._current and self._current is not None:
                _log.warning(
                    "%s was replaced by another model, so its log starts anew.", self._model
                )
            first_dropped = seq if before == self._current else 0
            self._delete(("changes", "relabels", "learned"), "seq >= ?", first_dropped)
        self._sql("COMMIT")
        self._prune_copies()

    def _delete(self, tables: Iterable[str], condition: str, value: int) -> None:
        for table in tables:
            self._sql(f"DELETE FROM {table} WHERE {condition}", [value])

    def _purge_forgotten(self, seq: int) -> None:
        if not self._sql("SELECT 1 FROM relabels WHERE seq = ? AND new IS NULL", [seq]).fetchone():
            return
        relabels = self._sql("SELECT old, new FROM relabels ORDER BY rowid").fetchall()
        for label, epoch in self._sql("SELECT DISTINCT label, epoch FROM learned").fetchall():
            if _renamed(label, relabels[epoch:]) is None:
                rows = "FROM learned WHERE label = ? AND epoch = ?"
                marks = f"DELETE FROM learned WHERE label = '' AND key IN (SELECT key {rows})"
                self._sql(marks, [label, epoch])
                self._sql(f"DELETE {rows}", [label, epoch])
        # Its names go too, from the history and from the relabels, which keep their places.
        rows_in_order = self._sql("SELECT rowid, seq FROM relabels ORDER BY rowid").fetchall()
        for place, (rowid, change) in enumerate(rows_in_order):
            if _renamed(relabels[place][0], relabels[place:]) is None:
                self._sql("UPDATE relabels SET old = ' ', new = NULL WHERE rowid = ?", [rowid])
                wipe = "json_set(entry, '$.source', '(forgotten)')"
                self._sql(f"UPDATE changes SET entry = {wipe} WHERE seq = ?", [change])

    def _prune_copies(self) -> None:
        """Keep the newest copies within the bounds, and none from before a forget."""
        (forgot,) = self._sql(
            "SELECT coalesce(max(seq), 0) FROM relabels WHERE new IS NULL"
        ).fetchone()
        kept: list[Path] = []
        size = 0
        for seq, _ in self._sql(f"{_IN_FORCE} LIMIT {MOST_UNDOS}").fetchall():
            copy = self._copy_before(seq)
            size += copy.stat().st_size if copy.exists() else 0
            if seq > forgot and (size <= MOST_UNDO_BYTES or not kept):
                kept.append(copy)
        for copy in set(self._folder.glob("before-*.memhead")) - set(kept):
            copy.unlink()

    def _copy_before(self, seq: int) -> Path:
        return self._folder / f"before-{seq}.memhead"


_IN_FORCE = """
SELECT seq, entry FROM changes WHERE undoes IS NULL
AND seq NOT IN (SELECT undoes FROM changes WHERE undoes IS NOT NULL) ORDER BY seq DESC
"""


def _renamed(label: str, relabels: Iterable[tuple[str, str | None]]) -> str | None:
    current: str | None = label
    for old, new in relabels:
        if current == old:
            current = new
    return current
