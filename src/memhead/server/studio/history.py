"""The log's changes as steps: one for each thing that someone did, however often it was undone."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from memhead.data.labels import Labels
from memhead.errors import MemheadError
from memhead.model.state import State
from memhead.record.catalog import Catalog
from memhead.record.manifest import Manifest
from memhead.record.record import Record
from memhead.storage import notes
from memhead.storage.blocks import Saved
from memhead.storage.places import find_place
from memhead.storage.upkeep import copy_before

Moves: TypeAlias = dict[str, tuple[Labels | None, Labels | None]]
"""By id, a row's labels before and after. None where the model does not have the row."""

LESSONS = ("teach", "describe", "lesson")
"""The kinds of step that add rows. The last is one that was made elsewhere."""
FINAL = ("erase", "forget")


class OtherModelError(MemheadError):
    """A change was meant for a model that is no longer served."""


class Change(NamedTuple):
    number: int
    entry: dict[str, Any]
    note: dict[str, Any]
    is_forward: bool
    """Whether it does its part, or else undoes it."""
    is_copy: bool
    """Whether it put back the copy from before another change."""

    @property
    def detail(self) -> dict[str, Any]:
        return self.note.get("detail") or {}


@dataclass
class Part:
    """A change, and then all that undid and redid it."""

    changes: list[Change]

    @property
    def is_done(self) -> bool:
        return self.changes[-1].is_forward

    @property
    def made(self) -> Change:
        """The change by which its rows last came in as a lesson's."""
        return [it for it in self.changes if it.is_forward and not it.is_copy][-1]

    @property
    def told(self) -> Change | None:
        """The newest that says which rows the part moves."""
        return next((it for it in reversed(self.changes) if "moves" in it.detail), None)


@dataclass
class Step:
    key: str
    parts: list[Part] = field(default_factory=list)

    @property
    def first(self) -> Change:
        return self.parts[0].changes[0]

    @property
    def newest_part(self) -> Part:
        return max(self.parts, key=lambda it: it.changes[-1].number)

    @property
    def last(self) -> Change:
        return self.newest_part.changes[-1]

    @property
    def kind(self) -> str:
        is_lesson = not {"learn", "describe"}.isdisjoint(self.first.entry["action"].split(", "))
        return str(self.first.note.get("kind") or ("lesson" if is_lesson else "other"))

    @property
    def names(self) -> list[str]:
        """The label that it renames, joins or removes, and any new one."""
        return list(self.first.detail.get("names", ()))


class History:
    """As of one version of the model."""

    def __init__(self, state: State, path: Path) -> None:
        checksum, origin = state.provenance.versions[str(path.resolve())][0], None
        self.log: Saved | None = None
        with contextlib.suppress(MemheadError, OSError):  # A model answers without its log.
            if place := find_place(path, checksum):
                self.log, origin = Saved(place.folder, place.seq), notes.read_origin(place.folder)
        self.model = hashlib.sha256((origin or checksum).encode()).hexdigest()[:16]
        self.version = f"{self.model}-{self.log.seq if self.log else 0}-{checksum[:16]}"

    def check_model(self, name: str) -> None:
        if name != self.model:
            raise OtherModelError("It was meant for another model than the server has now.")

    @functools.cached_property
    def _noted(self) -> list[notes.Noted]:
        return notes.read_noted(*self.log) if self.log else []

    @functools.cached_property
    def steps(self) -> dict[str, Step]:
        """By key, the oldest first. A change from elsewhere has its number and time for one."""
        steps, known = dict[str, Step](), dict[int, tuple[Part, Change]]()
        for number, entry, note, undoes, takes_back in self._noted:
            if (earlier := note.get("reverses") or undoes or takes_back) in known:
                part, reversed_change = known[earlier]
                change = Change(number, entry, note, not reversed_change.is_forward, bool(undoes))
                part.changes.append(change)
            else:
                part = Part([change := Change(number, entry, note, True, False)])
                if entry["action"] != "create":
                    key = note.get("key") or f"{number} {entry['time']}"
                    steps.setdefault(key, Step(key)).parts.append(part)
            known[number] = part, change
        return steps

    def notes_of(self, key: str) -> list[dict[str, Any]]:
        return [it.note for it in self._noted if it.note.get("key") == key]

    def stacks(self, tab: str) -> tuple[list[Step], list[Step]]:
        """What Undo and Redo would take in this tab, the next one last."""
        steps = self.steps.values()
        made = [it for it in steps if it.first.note.get("tab") == tab]
        newest = max((it.first.number for it in made), default=0)
        final = max((it.first.number for it in made if it.kind in FINAL), default=0)
        own = [it for it in steps if it.last.note.get("tab") == tab and it.last.number > final]
        own.sort(key=lambda it: it.last.number)
        undone = [it for it in own if not it.last.is_forward and it.last.number > newest]
        return [it for it in own if it.last.is_forward], undone

    def has_copy_for(self, part: Part) -> bool:
        """Whether the log's newest copy is from just before the part came to be as it is."""
        own = (it for it in part.changes if it.is_forward == part.is_done)
        return any(it.number == self._last_with_copy for it in own)

    @functools.cached_property
    def _last_with_copy(self) -> int | None:
        undone = {it.undoes for it in self._noted}
        in_force = [it.number for it in self._noted if not it.undoes and it.number not in undone]
        is_kept = self.log and in_force and copy_before(self.log.folder, in_force[-1]).exists()
        return in_force[-1] if is_kept else None

    def shelf(self, part: Part, columns: tuple[str, ...] = ()) -> Catalog:
        """What is left of the record from before the part's last change."""
        assert self.log
        saved = Saved(self.log.folder, part.changes[-1].number - 1)
        return Catalog(Record(Manifest(columns=columns), saved))

    def renaming_since(self, number: int) -> Callable[[str], str]:
        """Return what gives today's name for one that a label had at that change."""
        applied: dict[str, list[str]] = {}
        for change, step in sorted(self._renames(number), key=lambda it: it[0].number):
            if applied.pop(step.key, None) is None:  # An undo and a redo cancel out.
                # No name tells which of a label's rows an undone join has taken back.
                backward = step.names[::-1] if step.kind == "rename" else ["", ""]
                applied[step.key] = step.names if change.is_forward else backward

        def today(name: str) -> str:
            for old, new in applied.values():
                name = new if name == old else name
            return name

        return today

    def _renames(self, since: int) -> Iterator[tuple[Change, Step]]:
        for step in self.steps.values():
            if step.kind in ("rename", "join") and step.names:
                yield from ((it, step) for it in step.parts[0].changes if it.number > since)


def moves_between(before: Mapping[str, Labels], after: Mapping[str, Labels]) -> Moves:
    pairs = {it: (before.get(it), after.get(it)) for it in {**before, **after}}
    return {row_id: pair for row_id, pair in pairs.items() if pair[0] != pair[1]}


def grouped(moves: Moves) -> list[list[Any]]:
    """As a note has them: the labels before, those after, and the ids."""
    groups = defaultdict(list)
    for row_id, pair in moves.items():
        groups[pair].append(row_id)
    return [[*pair, ids] for pair, ids in groups.items()]


def moves_of(change: Change) -> Moves:
    def labels(own: list[str] | None) -> Labels | None:
        return None if own is None else tuple(own)

    groups = change.detail["moves"]
    return {it: (labels(before), labels(after)) for before, after, ids in groups for it in ids}
