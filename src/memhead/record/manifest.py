"""What the record holds beside its blocks: which class each label is, and how classes met."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

MODES = ("none", "vectors", "inputs")

ALL_ROWS = " rows"
"""With several labels a row, the record and the log hold all rows as this one class. No label has
an outer space."""


class Event(NamedTuple):
    """A "join" of classes, the "open" of a merged model's own history, or its "merge"."""

    order: int
    kind: str
    parts: tuple[int, ...] = ()
    into: int = 0


@dataclass(frozen=True)
class Manifest:
    """A label that is listed here can be made again from its blocks. No other has any."""

    mode: str | None = None
    """What lessons keep. None before the first."""
    owners: Mapping[str, int] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    next_order: int = 1
    """Bases have the order 0, since they come before any row."""
    next_owner: int = 1
    n_rows: int = 0
    """How many of the model's rows it holds."""
    columns: tuple[str, ...] = ()
    """The names of the cells that have been kept."""
    fields: tuple[str, ...] = ()
    """A table's input columns in the order of its first file, for a form to follow."""
    unreached: tuple[int, ...] = ()
    """The changes that taught rows which it does not hold."""
    stamp: str = ""
    """Tells this version from all others."""

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        values = json.loads(text or "{}")
        events = [
            Event(at, kind, tuple(of), into) for at, kind, of, into in values.pop("events", ())
        ]
        values = {key: tuple(it) if isinstance(it, list) else it for key, it in values.items()}
        return cls(**values, events=tuple(events))

    def labels(self) -> dict[int, str]:
        """Today's label of each class, also of those that were joined into another."""
        labels = {owner: label for label, owner in self.owners.items()}
        for event in reversed(self.events):
            labels |= {part: labels[event.into] for part in event.parts if event.into in labels}
        return labels

    def with_labels(self, *labels: str) -> Self:
        new = [label for label in dict.fromkeys(labels) if label not in self.owners]
        if not new:
            return self
        owners = {**self.owners, **{label: self.next_owner + at for at, label in enumerate(new)}}
        return replace(self, owners=owners, next_owner=self.next_owner + len(new))

    def with_event(self, kind: str, parts: tuple[int, ...] = (), into: int = 0) -> Self:
        events = (*self.events, Event(self.next_order, kind, parts, into))
        return replace(self, events=events, next_order=self.next_order + 1)

    def without(self, *labels: str) -> Self:
        gone = set(labels)
        return replace(self, owners={k: it for k, it in self.owners.items() if k not in gone})
