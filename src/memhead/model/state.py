"""Everything that a model knows, and how that is laid out in its file."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memhead import encoders, store
from memhead.errors import MemheadError, choices_hint
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead, GrowingSettings
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.model.features import Features
from memhead.model.gaps import Totals, fill_queries

HEADS: dict[str, tuple[Any, Any]] = {
    "growing": (GrowingHead, GrowingSettings),
    "memory": (MemoryHead, MemorySettings),
}
_log = logging.getLogger("memhead")


@dataclass
class State:
    """A model changes a `copy` and then swaps it in, so readers always see a whole state."""

    head: Head
    features: Features | None = None
    """Fixed by the first lesson."""
    old_names: dict[str, str] = field(default_factory=dict)
    """Each name that was renamed or joined, with the label that it now stands for."""
    totals: Totals = field(default_factory=dict)
    alignment_due: bool = False

    def copy(self) -> State:
        return dataclasses.replace(
            self, head=self.head.copy(), old_names=dict(self.old_names), totals=dict(self.totals)
        )

    def learned_features(self) -> Features:
        """The features of a model that can answer."""
        if self.features is None or not self.head.labels:
            raise MemheadError("The model has no labels. Teach it some rows first, with learn.")
        return self.features

    def growing_head(self, action: str) -> GrowingHead:
        """The head, for an action that needs each class's state to be its own."""
        if not isinstance(self.head, GrowingHead):
            raise MemheadError(
                f"The memory head cannot {action}: all its labels share the same units. "
                "Make the model with the growing head, which is the default."
            )
        return self.head

    def filled(self, vectors: NDArray[Any]) -> NDArray[Any]:
        """Return the vectors of some queries, with any missing numbers filled in."""
        numbers = self.learned_features().number_features(vectors.shape[1])
        return fill_queries(self.head, self.totals, vectors, numbers)

    def aligned_if_due(self) -> State:
        """Return the state with any alignment that is due done. This one stays as it is."""
        if not self.alignment_due:
            return self
        head = self.head
        if isinstance(head, GrowingHead) and head.labels and not head.aligned:
            if head.worth_aligning:
                head = head.copy()
                head.align()
            else:
                _log.warning("The model is too large to align by itself. Use memhead align.")
        return dataclasses.replace(self, head=head, alignment_due=False)

    def describe(self) -> dict[str, Any]:
        head, features, rows = self.head, self.features, self.head.label_rows
        used = list(features.encoders.values()) if features else []
        settings = dataclasses.asdict(head.settings)
        if used:
            options = used[0].identity["options"]
            settings |= {key: options[key] for key in encoders.OPTIONS if key in options}
        return {
            "head": head.name,
            "encoder": used[0].name if used else None,
            "rows": sum(rows.values()),
            "units": head.n_units,
            "labels": rows,
            "features": head.n_features,
            "columns": dict(features.layout.columns) if features else {},
            "aligned": getattr(head, "aligned", False),
            "calibration": getattr(head, "calibration", "none"),
            "settings": settings,
            "old_names": dict(self.old_names),
        }

    def pack(self) -> store.Stored:
        head_arrays, head_meta = self.head.to_state()
        arrays = {f"head.{name}": array for name, array in head_arrays.items()}
        if self.totals:
            arrays["number_totals"] = np.stack([self.totals[label] for label in self.head.labels])
        meta = {
            "head": self.head.name,
            "head_state": head_meta,
            "features": self.features and self.features.to_meta(),
            "old_names": self.old_names,
        }
        return store.pack(arrays, meta)

    @classmethod
    def unpack(cls, stored: store.Stored, path: Path, encoder: encoders.Choice | None) -> Self:
        arrays, meta = stored.arrays, stored.meta
        head_arrays = {
            k.removeprefix("head."): v for k, v in arrays.items() if k.startswith("head.")
        }
        try:
            head = HEADS[meta["head"]][0].from_state(head_arrays, meta["head_state"])
            features = meta["features"] and Features.from_meta(meta["features"], encoder)
            totals = dict(zip(head.labels, arrays.get("number_totals", ()), strict=False))
            return cls(head, features, dict(meta["old_names"]), totals)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise MemheadError(
                f"{path} does not hold a model that this memhead can read ({error!r}). "
                "Upgrade memhead, or learn the model again."
            ) from error


def new_head(name: str, settings: Mapping[str, Any]) -> tuple[Head, dict[str, Any]]:
    """Make a head from its share of `settings`, and return it with the encoder's share."""
    if name not in HEADS:
        raise MemheadError(f"There is no head {name!r}. {choices_hint(str(name), HEADS)}")
    make_head, make_settings = HEADS[name]
    own = _setting_names(name)
    for key, value in settings.items():
        if key not in own and key not in encoders.OPTIONS:
            owner = next((other for other in HEADS if key in _setting_names(other)), None)
            hint = choices_hint(key, [*own, *encoders.OPTIONS], most=20)
            hint = f"It belongs to the {owner} head: add --head {owner}." if owner else hint
            raise MemheadError(f"The {name} head has no setting {key!r}. {hint}")
        kind = encoders.OPTIONS.get(key)
        if kind and (type(value) is not kind or (isinstance(value, int) and value < 4)):
            what = "a whole number of at least 4" if kind is int else "text"
            raise MemheadError(f"{key} must be {what}, not {value!r}.")
    head = make_head(make_settings(**{key: settings[key] for key in own if key in settings}))
    return head, {key: value for key, value in settings.items() if key not in own}


def _setting_names(head: str) -> list[str]:
    return [setting.name for setting in dataclasses.fields(HEADS[head][1])]
