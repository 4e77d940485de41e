"""Asking a read-out about vectors, a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Answer, Claims, Floats
from memhead.heads.growing.decision.calibration import contests_of
from memhead.heads.growing.decision.evidence import Evidence, Labels
from memhead.heads.growing.memory.examples import Mask
from memhead.heads.growing.readout.readout import Readout, precision, weigh
from memhead.heads.growing.readout.update import Memory
from memhead.heads.growing.views.gaps import Filler
from memhead.heads.growing.views.view import View, in_parts, shares_of
from memhead.heads.vectors import Vectors


class Answerer(NamedTuple):
    """Vectors have been checked, and have NaN for a missing number."""

    readout: Readout
    labels: Labels
    memory: Memory
    spare: dict[Any, Any]
    """What few questions need, once it has been made."""

    @property
    def threshold(self) -> float | None:
        """With several labels a row, a label is given from this probability on."""
        sets = self.readout.fit.label_set
        return sets.threshold if sets else None

    def answer(self, vectors: Vectors) -> Answer:
        """The probabilities have the vectors' precision."""
        probabilities = np.empty((len(vectors), len(self.labels.rows)), vectors.values.dtype)
        unknown = np.empty((len(vectors), 1), np.bool_)
        for chunk, evidence in self.evidence(vectors):
            probabilities[chunk], unknown[chunk] = self.readout.fit.decision.decide(
                evidence, self.labels
            )
        return Answer(probabilities, unknown[:, 0])

    def tested(self, vectors: Vectors) -> tuple[Answer, Floats, Mask]:
        """Return the answer, each row's contest, and whether it repeats a row that was taught."""
        decision, labels, parts = self.readout.fit.decision, self.labels, []
        for _, evidence in self.evidence(vectors):
            shares, unknown = decision.decide(evidence, labels)
            contests = contests_of(decision, evidence, labels)
            parts.append((shares, unknown[:, 0], contests, evidence.is_taught[:, 0]))
        shares, unknown, contests, is_taught = map(np.concatenate, zip(*parts, strict=True))
        return Answer(shares.astype(vectors.values.dtype), unknown), contests, is_taught

    def log_odds(self, vectors: Vectors) -> Floats:
        """Return those of each label, before calibration and corrections."""
        decision = self.readout.fit.decision
        return np.vstack([decision.log_odds(it, self.labels) for _, it in self.evidence(vectors)])

    def claims(self, vectors: Vectors) -> Claims:
        """A row like those of none is nothing new, so for novelty none counts as a label."""
        decision, labels, parts = self.readout.fit.decision, self.labels, []
        for _, evidence in self.evidence(vectors):
            log_odds = decision.log_odds(evidence, labels)
            log_odds[:, np.arange(len(labels.rows)) == labels.none] = -np.inf
            novelty = decision.novelty(evidence, labels._replace(none=None))
            parts.append((novelty[:, 0], evidence.is_taught[:, 0], log_odds.argmax(axis=1)))
        return Claims(*map(np.concatenate, zip(*parts, strict=True)))

    def compared(self, vectors: Vectors) -> Floats:
        """Return rows as points in the metric in which it compares them."""
        return self._points(self.readout.fit.views, vectors)

    def placed(self, vectors: Vectors) -> Floats:
        """Like `compared`. But a new topic may differ in a column that tells no labels apart."""
        return self.as_they_are(vectors) if self.memory.layout.columns else self.compared(vectors)

    def as_they_are(self, vectors: Vectors) -> Floats:
        """Return rows as points in a metric that alignment has not bent to the labels."""
        from memhead.heads.growing.readout.align import plain_views  # SciPy is slow to import.

        if "views" not in self.spare:
            fit = plain_views(self.memory.examples(), self.memory.layout)
            self.spare["views"] = fit._replace(
                columns=fit.columns and fit.columns.without_ranks()
            ).views
        return self._points(self.spare["views"], vectors)

    def evidence(self, vectors: Vectors) -> Iterator[tuple[slice, Evidence]]:
        readout = self.for_type(vectors.values.dtype)
        self.memory.layout.check_letters(vectors.letters)
        for chunk in readout.chunks(len(vectors)):
            parts = [self._part(view, vectors[chunk]) for view in readout.fit.views]
            yield chunk, weigh(readout, parts, self.times(vectors.values[chunk]))

    def times(self, values: Any) -> Floats | None:
        """As a column, if they matter. The export runs this too."""
        layout, width = self.memory.layout, self.memory.n_features or 0
        if not (layout.is_dated and self.readout.keys.corrects.any()):
            return None
        times: Any = layout.times(layout.cells_of_width(values.astype(np.float64), width))
        return times[:, None]  # type: ignore[no-any-return]

    def for_type(self, dtype: Any) -> Readout:
        """The read-out for vectors of this type."""
        if dtype != np.float64 or precision(self.readout.fit) == np.float64:
            return self.readout
        if self.spare.get("doubled", [None])[0] is not self.readout:
            self.spare["doubled"] = self.readout, self.readout.in_float64()
        doubled: Readout = self.spare["doubled"][1]
        return doubled

    def filler(self, view: View) -> Filler:
        found: Filler | None = self.spare.get(type(view))
        if not (found and found.view is view):
            found = self.spare[type(view)] = Filler.of(view, self.memory.examples())
        return found

    def _part(self, view: View, vectors: Vectors) -> Floats:
        part = view.part(self.memory.layout, vectors, vectors.width)
        if isinstance(part, np.ndarray) and len(rows := np.flatnonzero(np.isnan(part).any(axis=1))):
            filler = self.filler(view)
            for some in np.array_split(rows, -(-len(rows) // 256)):
                part[some] = filler.filled(part[some])
        return part

    def _points(self, views: list[View], vectors: Vectors) -> Floats:
        parts = (
            in_parts(it.points, self._part(it, vectors)) * share**0.5
            for it, share in zip(views, shares_of(views), strict=True)
        )
        return np.hstack(list(parts))
