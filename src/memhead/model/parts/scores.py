"""How some labelled rows were answered by a model that had not learned them."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memhead.data.labels import Labels
from memhead.heads.base import Floats
from memhead.heads.growing.decision.calibration import CONTEST_WIDTH, confidence_of
from memhead.heads.growing.decision.confidence import Correction

Mask = NDArray[np.bool_]

_FLAGS = ("is_right", "unknown", "is_void", "is_none", "is_new", "has_known_label", "is_alone")
"""An answer `is_void` if it is unknown at any limit. A row `is_none` if it belongs to no label, and
`is_new` unless it repeats a taught one. `is_alone` is false too where the model had no target."""
_FIELDS = ("place", "flags", "answer", "confidence", "target")
"""The row's place in its lesson, the bits of `_FLAGS`, a hash of the labels that it was given,
their confidence, and the precision that was asked for then, or 0. Its contest follows."""
WIDTH = len(_FIELDS) + CONTEST_WIDTH

ALL_SCORED = 4096
"""Of a longer lesson, an even sample of about so many rows counts."""
_FEW_LABELS, _BY_CHANCE = 0.6, 1e-3


@dataclass(frozen=True)
class Scores:
    """The oldest lesson comes first."""

    values: Floats
    """Shape (rows, `WIDTH`)."""
    keys: NDArray[np.uint64]
    """Shape (rows, 3): a number for its lesson, its place in the record's order, and for a row that
    is not learned its input's digest. The last two may be 0."""

    @classmethod
    def of(cls, contests: Floats, **fields: Any) -> Self:
        fields["flags"] = sum(
            np.asarray(fields.get(it, 0), int) << at for at, it in enumerate(_FLAGS)
        )
        values = np.empty((len(contests), WIDTH), np.float32)
        for at, name in enumerate(_FIELDS):
            values[:, at] = fields.get(name, 0)
        values[:, len(_FIELDS) :] = contests
        return cls(values, np.zeros((len(values), 3), np.uint64))

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Self:
        values = np.vstack([np.empty((0, WIDTH), np.float32), *(it.values for it in parts)])
        return cls(values, np.vstack([np.empty((0, 3), np.uint64), *(it.keys for it in parts)]))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Scores:
        return Scores(self.values[rows], self.keys[rows])

    def flag(self, name: str) -> Mask:
        return np.asarray(self.field("flags").astype(int) >> _FLAGS.index(name) & 1, bool)

    def field(self, name: str) -> Floats:
        return self.values[:, _FIELDS.index(name)].astype(np.float64)

    @property
    def contests(self) -> Floats:
        return self.values[:, len(_FIELDS) :]

    @property
    def lessons(self) -> NDArray[np.uint64]:
        return self.keys[:, 0]

    @property
    def orders(self) -> NDArray[np.uint64]:
        return self.keys[:, 1]

    @property
    def digests(self) -> NDArray[np.uint64]:
        return self.keys[:, 2]

    @property
    def is_correct(self) -> Mask:
        """A row that belongs to no label is answered correctly if it is unknown."""
        return self.flag("is_right") | (self.flag("is_none") & self.flag("unknown"))

    def under(self, correction: Correction) -> tuple[Floats, Mask]:
        """Each row's confidence and whether it is unknown, had the model had this correction."""
        confidence = confidence_of(self.contests, correction)
        confidence = np.where(np.isnan(confidence), self.field("confidence"), confidence)
        return confidence, self.flag("is_void") | (self.contests[:, 0] > correction.limit)

    def judged_by(self, truths: Sequence[Labels], old_names: Mapping[str, str]) -> Scores:
        """For rows whose labels have been put right. They may have been answered by older names."""
        values, is_right = self.values.copy(), self.field("answer") == answers_of(truths)
        for old, new in old_names.items():
            then = [tuple(old if it == new else it for it in own) for own in truths]
            is_right |= self.field("answer") == answers_of(then)
        values[:, _FIELDS.index("flags")] += is_right.astype(int) - self.flag("is_right")
        return Scores(values, self.keys)

    def fair_rows(self) -> Mask:
        """Of one lesson: an even sample, or none if the lesson only brings new labels."""
        places = self.field("place")
        return is_sampled(places, places.max(initial=0)) & self.flag("has_known_label").any()

    def summary(self) -> dict[str, Any]:
        is_alone, has_target = self.flag("is_alone"), self.field("target").any()
        return {
            "tested": len(self),
            "accuracy": float(self.is_correct.mean()),
            "unknown": float(self.flag("unknown").mean()),
            "alone": float(is_alone.mean()) if has_target else None,
            "precision": float(self.flag("is_right")[is_alone].mean()) if is_alone.any() else None,
        }


def is_sampled(places: Any, last: Any) -> Mask:
    """Whether each row is in the sample of a lesson that ends at `last`, which never gains one."""
    found: Mask = places * (5**0.5 - 1) / 2 % 1 * (last + 1) < ALL_SCORED
    return found


def answers_of(labels: Sequence[Labels]) -> Floats:
    """Hashes of 24 bits, which float32 holds exactly."""
    texts = ("\n".join(sorted(own)).encode(errors="surrogatepass") for own in labels)
    return np.array([zlib.crc32(it) >> 8 for it in texts], np.float64)


def is_lopsided(truths: Sequence[Labels], label_rows: Mapping[str, int]) -> bool:
    """Whether a lesson has far fewer of the model's labels than a fair sample would have."""
    labels = [it for own in truths for it in own if it in label_rows]
    shares, present = np.array([*label_rows.values()]) / sum(label_rows.values()), set(labels)
    covered = sum(label_rows[it] for it in present) / sum(label_rows.values())
    expected = np.sum(1 - (1 - shares) ** len(labels))
    return bool(len(present) <= _FEW_LABELS * expected and covered ** len(labels) < _BY_CHANCE)
