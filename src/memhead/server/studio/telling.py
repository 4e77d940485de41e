"""A step as the page tells it: which examples went from which label to which."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from memhead.model.state import State
from memhead.server.studio.editing import shape_of
from memhead.server.studio.history import (
    LESSONS,
    History,
    Moves,
    Step,
    grouped,
    moves_between,
    moves_of,
)
from memhead.server.studio.ledger import Ledger, cells_of
from memhead.server.studio.turning import may_turn

_MOST_GROUPS, _MOST_EXAMPLES, _MOST_CHARACTERS = 6, 3, 300
_MOST_LOOKED_UP = 1000
"""A larger lesson from elsewhere is only counted."""


class Teller:
    def __init__(self, state: State, history: History, shows_inputs: bool) -> None:
        self._state, self._history, self._shows_inputs = state, history, shows_inputs
        self._ledger = Ledger(state)

    def tell(self, step: Step) -> dict[str, Any]:
        moves, entry = self._moves(step), step.first.entry
        groups = sorted(grouped(moves), key=lambda it: -len(it[2]))
        shown = [
            (old, new, len(ids), ids[:_MOST_EXAMPLES]) for old, new, ids in groups[:_MOST_GROUPS]
        ]
        cells = self._cells(step, [it for *_, ids in shown for it in ids])
        n_added = sum(before is None for before, _ in moves.values())
        if not moves and step.kind in LESSONS:
            n_added = sum(it.changes[0].entry["rows_added"] for it in step.parts)
        return {
            "key": step.key,
            "kind": step.kind,
            "change": step.first.number,
            **{name: entry[name] for name in ("time", "action", "source")},
            "names": step.names,
            "precision": step.first.detail.get("precisions", [None])[-1],
            "undone": not step.last.is_forward,
            "may_turn": may_turn(step, self._history),
            "added": n_added,
            "moved": sum(before is not None for before, _ in moves.values()),
            "groups": [
                {
                    "from": before,
                    "to": after,
                    "count": count,
                    "examples": [{"id": it, "input": cells.get(it, {})} for it in ids],
                }
                for before, after, count, ids in shown
            ],
        }

    def _moves(self, step: Step) -> Moves:
        moves: Moves = {}
        for part in step.parts:
            if told := part.told:
                moves |= moves_of(told)
            elif groups := part.changes[0].detail.get("unrecorded"):
                moves |= {it: (None, tuple(labels)) for _, labels, ids in groups for it in ids}
            elif step.kind in LESSONS:
                rows = self._ledger.catalog.of_change(part.made.number)
                ids = self._ledger.ids(rows) if rows.sum() <= _MOST_LOOKED_UP else []
                moves |= moves_between({}, self._ledger.labels(ids))
        return moves

    def _cells(self, step: Step, ids: Collection[str]) -> dict[str, dict[str, str]]:
        if not (ids and self._shows_inputs and self._state.vectorizer):
            return {}
        schema = self._state.vectorizer.schema
        found = cells_of(self._ledger.catalog, ids, schema)
        part = step.parts[0]
        if part.changes[-1].detail.get("shape") == shape_of(self._state) and len(found) < len(ids):
            found = cells_of(self._history.shelf(part), ids, schema) | found
        return {
            row_id: {name: str(cell)[:_MOST_CHARACTERS] for name, cell in own.items()}
            for row_id, own in found.items()
        }
