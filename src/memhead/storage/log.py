"""MODEL.log/: a model's history, its record of examples, and the copies that undo needs.

A change is committed here first, with the model's checksum before and after it, and the model
is replaced second. Whoever opens the log next compares the model with the last change, and
either finishes that change or drops it. So a kill at any moment leaves the two in step.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from memhead.errors import MemheadError
from memhead.storage import blocks, container
from memhead.storage.database import FILE, Database, read_only
from memhead.storage.files import after_saving
from memhead.storage.migrations import FORMAT

MOST_UNDOS = 5
MOST_UNDO_BYTES = 1 << 30

Relabel: TypeAlias = tuple[str, str | None]
"""An old name and a new one. A forgotten label has no new name."""
SET_ASIDE = ""
"""The new name of a label that is forgotten, but whose copies for undo stay."""

_IN_FORCE = """
SELECT seq, entry FROM changes WHERE listed AND undoes IS NULL
AND seq NOT IN (SELECT undoes FROM changes WHERE undoes IS NOT NULL) ORDER BY seq DESC LIMIT ?
"""
_CHANGES = "SELECT seq, entry, after, undoes, takes_back, listed FROM changes"
_LAST_FINAL = """
SELECT coalesce(max(seq), 0) FROM
(SELECT seq FROM relabels WHERE new IS NULL UNION SELECT seq FROM changes WHERE is_final)
"""
_TAKEN_BACK = """
SELECT takes_back FROM changes WHERE takes_back IS NOT NULL
AND seq NOT IN (SELECT undoes FROM changes WHERE undoes IS NOT NULL)
"""
_log = logging.getLogger("memhead")


def log_folder(model: Path) -> Path:
    return Path(f"{model.resolve()}.log")


def has_log(model: Path) -> bool:
    return (log_folder(model) / FILE).exists()


def read_history(model: Path) -> list[dict[str, Any]]:
    """List the changes that led to the model, oldest first. This writes nothing."""
    current = container.stated_checksum(model, FORMAT) or container.read(model, FORMAT).checksum
    return _history(read_only(log_folder(model), _CHANGES) if has_log(model) else [], current)


def read_learned(folder: Path, unsaved: Sequence[Relabel]) -> Iterator[tuple[str, str]]:
    """Give the keys of the learned rows and files, with today's labels."""
    relabels = [*read_only(folder, "SELECT old, new FROM relabels ORDER BY rowid"), *unsaved]
    query = f"SELECT key, label, epoch FROM learned WHERE seq NOT IN ({_TAKEN_BACK}) ORDER BY rowid"
    for key, label, epoch in read_only(folder, query):
        if (today := _renamed(label, relabels[epoch:])) is not None:
            yield key, today


def _history(rows: list[Any], current: str | None) -> list[dict[str, Any]]:
    while rows and rows[-1][2] != current:
        rows.pop()
    undone = {undoes for *_, undoes, _, _ in rows}
    undone |= {taken for seq, *_, taken, _ in rows if seq not in undone}
    return [
        {"change": seq, **json.loads(entry), "undone": seq in undone}
        for seq, entry, *_, listed in rows
        if listed
    ]


@contextlib.contextmanager
def open_log(model: Path) -> Iterator[Log]:
    """Open the log for one change, under the model's lock. Without `commit`, nothing is kept."""
    folder, is_empty = log_folder(model), not has_log(model)
    current = container.stated_checksum(model, FORMAT)
    folder.mkdir(exist_ok=True)
    try:
        with contextlib.closing(Database(folder / FILE, folder)) as database:
            database.migrate()
            yield Log(model, database, current)
    finally:
        with contextlib.suppress(OSError, MemheadError):
            if is_empty and container.stated_checksum(model, FORMAT) == current:
                (folder / FILE).unlink(missing_ok=True)
                folder.rmdir()


class Log:
    """The log, open for one change."""

    def __init__(self, model: Path, database: Database, current: str | None) -> None:
        self._model, self._current = model, current
        self._database, self._run = database, database.run
        self._catch_up()
        self._relabels: list[Relabel] = []
        self._freed: Collection[str] = ()
        self._taken_back = {seq for (seq,) in self._run(_TAKEN_BACK)}
        ((self._seq,),) = self._run("SELECT coalesce(max(seq), 0) + 1 FROM changes")
        # New rows wait outside the log's file, so that a long lesson locks no reader out of it.
        self._run("CREATE TEMP TABLE pending AS SELECT * FROM learned LIMIT 0")
        self._run("CREATE INDEX pending_key ON pending (key)")

    @property
    def next_change(self) -> int:
        return int(self._seq)

    @property
    def is_older(self) -> bool:
        """Whether its file has a format from before the record."""
        return self._database.is_migrating

    def history(self) -> list[dict[str, Any]]:
        return _history(self._run(_CHANGES), self._current)

    def manifest(self) -> str | None:
        return blocks.manifest_at(self._run, self._seq)

    def can_undo(self, change: int) -> bool:
        """Whether `undo` would take back just this change."""
        is_last = [seq for seq, _ in self._run(_IN_FORCE, 1)] == [change]
        return is_last and self._copy_before(change).exists()

    def lesson(
        self, unsaved: Sequence[Relabel], freed: Collection[str]
    ) -> contextlib.AbstractContextManager[Callable[[], object]]:
        """Drop what the block records if it raises, or calls the function given."""
        self._relabels = [*self._run("SELECT old, new FROM relabels ORDER BY rowid"), *unsaved]
        self._freed = freed
        return self._database.atomically()

    def labels_of(self, key: str) -> list[str | None]:
        """Today's names of the labels that a row or file was learned under, oldest first.

        None stands for one that is forgotten.
        """
        found = "SELECT label, epoch, seq FROM {} WHERE key = ? ORDER BY rowid"
        rows = self._run(found.format("learned"), key) + self._run(found.format("pending"), key)
        standing = (
            row for row in rows if row[2] not in self._taken_back and key not in self._freed
        )
        return [_renamed(label, self._relabels[epoch:]) for label, epoch, _ in standing]

    def record(self, learned: Iterable[tuple[str, str]]) -> None:
        """Note the keys and labels of learned rows or files."""
        rows = ((*pair, len(self._relabels), self._seq) for pair in learned)
        self._database.run_each("INSERT INTO pending VALUES (?, ?, ?, ?)", rows)

    def retract(self, bad: Iterable[tuple[str, str]]) -> None:
        """Take back the last `record` of rows that could not be learned after all."""
        last = "SELECT max(rowid) FROM pending WHERE key = ? AND label = ?"
        self._database.run_each(f"DELETE FROM pending WHERE rowid = ({last})", bad)

    def commit(
        self,
        stored: container.Stored,
        entry: dict[str, Any],
        relabels: Sequence[Relabel],
        record: blocks.RecordChange | None,
    ) -> None:
        """Save the model as the next change. One with no action only completes the last."""
        if self._current is not None and entry["action"]:
            copy = self._copy_before(self._seq)
            copy.unlink(missing_ok=True)
            try:
                os.link(self._model.resolve(), copy)  # A save replaces the file, never edits it.
            except OSError:
                shutil.copy2(self._model, copy)
        self._apply(stored, entry, relabels, None, record)

    def undo(self) -> dict[str, Any]:
        """Take back the last change that is still in force, and return its entry."""
        last = self._run(_IN_FORCE, 1)
        if not last or not self._copy_before(last[0][0]).exists():
            raise MemheadError(
                f"There is nothing to undo for {self._model}. Undo reaches back {MOST_UNDOS} "
                "changes, but not past a forget or an erase, or to before the model was made. "
                "`change` takes back one lesson of any age."
            )
        seq, entry = last[0][0], json.loads(last[0][1])
        undoing: dict[str, Any] = {"action": "undo", "source": f"change {seq}"}
        for count in ("rows", "labels"):
            added = entry[f"{count}_added"]
            undoing |= {count: entry[count] - added, f"{count}_added": -added}
        # The copy goes back in its own format, since the log knows it by its checksum.
        self._apply(container.read(self._copy_before(seq), FORMAT), undoing, (), seq, None)
        return {"change": seq, **entry}

    def _apply(
        self,
        stored: container.Stored,
        entry: dict[str, Any],
        relabels: Sequence[Relabel],
        undoes: int | None,
        record: blocks.RecordChange | None,
    ) -> None:
        text = json.dumps({"time": datetime.now(UTC).isoformat(timespec="seconds")} | entry)
        row = (self._seq, text, self._current, stored.checksum, undoes, bool(entry["action"]))
        more = (record.is_final, record.takes_back) if record else (False, None)
        with self._database.atomically():
            self._run("INSERT INTO learned SELECT * FROM pending ORDER BY rowid")
            for old, new in relabels:
                self._run("INSERT INTO relabels VALUES (?, ?, ?)", self._seq, old, new)
            self._run("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row, *more)
            if record:
                blocks.write(self._database, self._seq, record)
            elif undoes:
                blocks.restore(self._database, self._seq, undoes - 1)
        self._database.commit()
        container.write(self._model, stored)
        self._current = stored.checksum
        loss = "until its next change its log keeps traces of what was forgotten, erased or undone"
        with after_saving(self._model, loss):
            self._prune_copies()  # First, since it frees the room that the rest may need.
            self._catch_up()

    def _catch_up(self) -> None:
        """Bring the log in step with the model. Every step may safely be done twice."""
        newest = "SELECT seq, before, after, undoes FROM changes ORDER BY seq DESC LIMIT 1"
        with self._database.atomically():
            while last := self._run(newest):
                seq, before, after, undoes = last[0]
                if after == self._current:
                    for table in ("relabels", "learned") if undoes else ():
                        self._run(f"DELETE FROM {table} WHERE seq = ?", undoes)
                    self._purge_forgotten(seq)
                    break
                if before != self._current and self._current is not None:
                    note = "%s was replaced by another model, so its log starts anew."
                    _log.warning(note, self._model)
                first_dropped = seq if before == self._current else 0
                for table in ("changes", "relabels", "learned"):
                    self._run(f"DELETE FROM {table} WHERE seq >= ?", first_dropped)
                blocks.take_out(self._database, first_dropped)
        undoable = self._prune_copies()
        with self._database.atomically():
            now = last[0][0] if last else 0
            blocks.purge(self._database, [now, *(seq - 1 for seq in undoable)])

    def _purge_forgotten(self, seq: int) -> None:
        if not self._run("SELECT 1 FROM relabels WHERE seq = ? AND new IS NULL", seq):
            return
        rows = self._run("SELECT old, new, rowid, seq FROM relabels ORDER BY rowid")
        relabels = [row[:2] for row in rows]
        for label, epoch in self._run("SELECT DISTINCT label, epoch FROM learned"):
            if _renamed(label, relabels[epoch:]) is None:
                own = "FROM learned WHERE label = ? AND epoch = ?"
                marks = f"DELETE FROM learned WHERE label = '' AND key IN (SELECT key {own})"
                self._run(marks, label, epoch)
                self._run(f"DELETE {own}", label, epoch)
        # Its names go too, from the history and from the relabels, which keep their places.
        for place, (old, _, rowid, change) in enumerate(rows):
            if _renamed(old, relabels[place:]) is None:
                self._run("UPDATE relabels SET old = ' ', new = NULL WHERE rowid = ?", rowid)
                wipe = "json_set(entry, '$.source', '(forgotten)')"
                self._run(f"UPDATE changes SET entry = {wipe} WHERE seq = ?", change)

    def _prune_copies(self) -> list[int]:
        """Keep the newest copies within the bounds, and none from before a forget or an erase.

        Return the changes that can still be undone.
        """
        ((forgot,),) = self._run(_LAST_FINAL)
        kept: list[int] = []
        size = 0
        for seq, _ in self._run(_IN_FORCE, MOST_UNDOS):
            copy = self._copy_before(seq)
            size += copy.stat().st_size if copy.exists() else 0
            if seq > forgot and (size <= MOST_UNDO_BYTES or not kept):
                kept.append(seq)
        for copy in set(log_folder(self._model).glob("before-*.memhead")) - {
            *map(self._copy_before, kept)
        }:
            copy.unlink()
        return kept

    def _copy_before(self, seq: int) -> Path:
        return log_folder(self._model) / f"before-{seq}.memhead"


def _renamed(label: str, relabels: Iterable[Relabel]) -> str | None:
    current: str | None = label
    for old, new in relabels:
        if current == old:
            current = None if new == SET_ASIDE else new
    return current
