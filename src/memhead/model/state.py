"""Everything that a model knows, and how that is laid out in its file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from memhead import encoders
from memhead.data.schema import FIELD_KINDS
from memhead.errors import MemheadError
from memhead.heads.base import Arrays, Head
from memhead.heads.growing import GrowingHead
from memhead.model.parts.categories import Categories
from memhead.model.parts.findings import tell_findings
from memhead.model.parts.labelling import Labelling
from memhead.model.parts.missing import Totals
from memhead.model.parts.options import Options
from memhead.model.parts.precision import Target
from memhead.model.parts.provenance import Provenance
from memhead.model.parts.scores import WIDTH, Scores
from memhead.model.parts.vectorizer import Vectorizer
from memhead.record.manifest import ALL_ROWS
from memhead.record.record import Record
from memhead.storage.heads import pack_head, unpack_head
from memhead.storage.migrations import migrated


@dataclass(frozen=True)
class State:
    """A value: a verb takes one and returns another, and changes only a copy of the head."""

    head: Head
    vectorizer: Vectorizer | None = None
    """Fixed by the first lesson."""
    old_names: dict[str, str] = field(default_factory=dict)
    """Each name that was renamed or joined, with the label that it now stands for."""
    totals: Totals = field(default_factory=dict)
    options: Options = field(default_factory=Options)
    provenance: Provenance = field(default_factory=Provenance)
    alignment_due: bool = False
    categories: Categories = field(default_factory=dict)
    record: Record | None = None
    """None while it is as the log has it, if there is one. `recorded.record_of` gives it."""
    labelling: Labelling = field(default_factory=Labelling)
    target: Target | None = None
    evidence: Scores | None = None
    """Once it is calibrated, the newest scores on rows that it had not learned."""
    keep: float = 0.95
    """The share of those that is not to be unknown."""
    awaits_alignment: bool = False
    """Whether it was saved between a lesson and the alignment that was to follow."""

    @property
    def growing(self) -> GrowingHead | None:
        """The head, unless it is the memory head."""
        return self.head if isinstance(self.head, GrowingHead) else None

    @property
    def has_only_descriptions(self) -> bool:
        """Whether no real row has yet settled its columns."""
        return bool(self.growing and self.growing.has_only_descriptions)

    @property
    def needs_fit(self) -> bool:
        """Whether it answers as if aligned. A table without its fit is many points worse."""
        is_table = self.vectorizer and self.vectorizer.schema.of(*FIELD_KINDS)
        return bool(
            self.alignment_due or self.awaits_alignment or is_table or self.labelling.separator
        )

    @property
    def labels(self) -> dict[str, int]:
        """The rows of each label that can be an answer."""
        rows = self.head.label_rows
        rows.pop(self.labelling.none_label, None)
        return rows

    @property
    def classes(self) -> dict[str, int]:
        """The rows of each part of the head that can be learned again alone."""
        if self.growing and (memory := self.growing.memory).takes_sets:
            return {ALL_ROWS: memory.n_rows} if memory.n_rows else {}
        return self.head.label_rows

    @property
    def n_rows(self) -> int:
        return sum(self.classes.values())

    def without_evidence(self) -> State:
        """For a model so changed that its old scores say nothing. Any target is set anew."""
        evidence = None if self.evidence is None and not self.target else Scores.joined([])
        return replace(self, evidence=evidence, target=self.target and self.target.lapsed())

    def with_letters_of_head(self) -> State:
        """A head that has met rows or a model without some letters has lost them."""
        if not (self.vectorizer and self.growing):
            return self
        schema = self.vectorizer.schema.with_letters(self.growing.layout.letters)
        if self.vectorizer.schema.lettered and not schema.lettered:
            schema = replace(schema, letters=False)
        return replace(self, vectorizer=replace(self.vectorizer, schema=schema))

    def taught_vectorizer(self) -> Vectorizer:
        """The vectorizer of a model that has rows."""
        if self.vectorizer is None or not self.head.n_features:
            raise MemheadError("The model has no labels. Teach it some rows first, with learn.")
        return self.vectorizer

    def check_can_answer(self) -> None:
        self.taught_vectorizer()
        if not self.labels:
            raise MemheadError("None of the model's rows has a label. Teach it some that do.")

    def mendable_copy(self, action: str) -> GrowingHead:
        """A copy of the head, for an action that needs each label's state to be its own."""
        if not self.growing:
            raise MemheadError(
                f"The memory head cannot {action}: it stores all its labels mixed together. Make "
                "the model with the growing head, which is the default."
            )
        return self.growing.copy()

    def aligned_if_due(self) -> State:
        if not self.alignment_due:
            return self
        head = self.head
        # The memory head is the paper's, until a user first aligns it.
        if getattr(head, "was_aligned", True) and head.n_features and not head.aligned:
            head = head.copy()
            head.align()
            tell_findings(head)
        return self.with_aligned(head)

    def with_fit(self) -> State:
        """For what is kept of its answers, which must not depend on the order of past fits."""
        return (
            replace(self, alignment_due=True).aligned_if_due()
            if self.growing and self.needs_fit
            else self.aligned_if_due()
        )

    def with_aligned(self, head: Head) -> State:
        return replace(self, head=head, alignment_due=False, awaits_alignment=False)

    def describe(self) -> dict[str, Any]:
        head, vectorizer, rows = self.head, self.vectorizer, self.labels
        encoder = vectorizer.main_encoder if vectorizer else None
        priors = growing.priors if (growing := self.growing) else None
        tuned = vectorizer.tuned_encoder if vectorizer else None
        tuning = tuned.identity.tuning if tuned else None
        chosen = encoder.identity.settings if encoder else {}
        return {
            "head": head.name,
            "encoder": encoder.identity.name if encoder else None,
            "adapted": dict(tuning.notes) if tuning else None,
            "rows": self.n_rows,
            "units": head.n_units,
            "labels": dict(sorted(rows.items())),
            "features": head.n_features
            and head.n_features - (growing.layout.inner if growing else 0),
            "columns": vectorizer.schema.kinds if vectorizer else {},
            "label_column": vectorizer.schema.label if vectorizer else None,
            "aligned": getattr(head, "aligned", False),
            "calibration": "fresh" if self.evidence else getattr(head, "calibration", "none"),
            "time_column": vectorizer.schema.time if vectorizer else None,
            "settings": vars(head.settings)
            | ({} if priors in (None, "auto") else {"priors": priors})
            | {k: chosen[k] for k in encoders.OPTIONS if k in chosen},
            "letters": [it.name for it in vectorizer.schema.lettered] if vectorizer else [],
            "priors": priors,
            "old_names": dict(self.old_names),
            "multi_label": bool(self.labelling.separator),
            "label_separator": self.labelling.separator,
            "none_label": self.labelling.none_label,
            "none_rows": head.label_rows.get(self.labelling.none_label, 0),
            "target": self.target and self.target.to_json(),
        }

    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        """Return what the file holds, in today's format."""
        arrays, meta = pack_head(self.head)
        if self.totals:
            arrays["number_totals"] = np.stack([self.totals[it] for it in sorted(self.totals)])
        tuned, inputs = self.vectorizer.pack() if self.vectorizer else ({}, None)
        arrays |= tuned
        meta |= {"inputs": inputs, "old_names": self.old_names}
        if self.labelling != Labelling():
            meta["labelling"] = vars(self.labelling)
        if self.awaits_alignment and not self.head.aligned:
            meta["awaits_alignment"] = True
        if self.target:
            meta["target"] = self.target.to_json()
        if self.evidence is not None:
            arrays |= {"evidence": self.evidence.values, "evidence_keys": self.evidence.keys}
            meta["keep"] = self.keep
        return arrays, meta | {"categories": dict(sorted(self.categories.items()))}

    @classmethod
    def unpack(
        cls, version: int, arrays: Arrays, meta: dict[str, Any], encoder: encoders.Choice | None
    ) -> Self:
        arrays, meta = migrated(version, arrays, meta)
        head = unpack_head(arrays, meta)
        vectorizer = meta["inputs"] and Vectorizer.unpack(arrays, meta["inputs"], encoder)
        totals = dict(zip(sorted(head.labels), arrays.get("number_totals", ()), strict=False))
        names, categories = dict(meta["old_names"]), meta["categories"]
        state = cls(head, vectorizer, names, totals, Options(encoder), categories=categories)
        target = Target.from_json(meta["target"]) if "target" in meta else None
        if "evidence" in arrays:
            keys = arrays["evidence_keys"].reshape(-1, 3)
            state = replace(
                state, evidence=Scores(arrays["evidence"].reshape(len(keys), WIDTH), keys)
            )
            state = replace(state, keep=meta["keep"])
        elif target:
            state, target = replace(state, evidence=Scores.joined([])), target.lapsed()
        labelling, awaits = Labelling(**meta.get("labelling", {})), "awaits_alignment" in meta
        return replace(state, labelling=labelling, target=target, awaits_alignment=awaits)
