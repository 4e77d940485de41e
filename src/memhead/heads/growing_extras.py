"""Relabelling and missing features for the growing head."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np

from memhead.heads import growing
from memhead.heads.base import Floats, Label, widened
from memhead.heads.growing.imputation import impute
from memhead.heads.growing.predictor import Correction, Predictor


class GrowingHead(growing.GrowingHead):
    def rename(self, old: Label, new: Label) -> None:
        """Give a label a name that the head does not have."""
        was_aligned, calibration = self.aligned, self._calibration
        classes = {new if label == old else label: units for label, units in self._classes.items()}
        self._change(classes, sorted(classes))
        self._calibration = calibration
        if was_aligned:  # Alignment lists the classes in their sorted order.
            self.align()

    def join(self, labels: Sequence[Label], new: Label) -> None:
        """Make one class of several. Its units merge down to the budget."""
        from memhead.heads.growing.learning import Learner

        self._require_labels(labels)
        learner = Learner(self._settings, self._constants, self._n_features or 0)
        classes = dict(self._classes)
        joined, *others = (classes.pop(label) for label in sorted(labels))
        for units in others:
            joined = learner.join(joined, units)
        self._change(classes | {new: joined}, sorted([*classes, new]))

    def restate(self, label: Label, features: Sequence[int], values: Floats) -> None:
        """Give all past rows of `label` these values, in features that were constant so far."""
        origin = self._classes[label].origin.copy()
        origin[features] = values
        restated = self._classes[label]._replace(origin=origin)
        self._change(self._classes | {label: restated}, self.labels)

    def impute(self, vectors: Floats) -> Floats:
        """Return the vectors with a guess in place of each NaN."""
        readout = self._predictor(vectors.dtype).readout
        return impute(vectors, readout.classes, readout.scaling)

    def widen(self, n_features: int) -> None:
        """Add features, which were zero in all past rows."""
        parts = ("origin", "moments", "metric", "keys")
        classes = {
            label: units._replace(**{p: widened(getattr(units, p), n_features) for p in parts})
            for label, units in self._classes.items()
        }
        self._n_features = n_features
        self._change(classes, self.labels)

    def answering(self) -> tuple[Predictor, Correction]:
        """Return what `predict` works with on float32 vectors, for a read-out written elsewhere."""
        correction = self._calibration.correction(self.aligned) if self._calibration else None
        return self._predictor(np.dtype(np.float32)), correction or Correction()

    def only(self, labels: Collection[Label]) -> Self:
        """Return a head with those of these classes that it has, to learn apart from the rest."""
        part = self.copy()
        part._change(self._classes, [label for label in self._classes if label in labels])
        return part

    def adopt(self, parts: Sequence[Self]) -> None:
        """Take the classes of heads that `only` gave, in place of its own."""
        for part in parts:
            classes, self._n_features = self._classes | part._classes, part._n_features
            self._change(classes, sorted(classes))
