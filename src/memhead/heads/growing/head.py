"""The growing head's public face."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from memhead.errors import MemheadError, choices_hint
from memhead.heads.base import Answer, Arrays, Floats, Label, check_lesson, check_vectors
from memhead.heads.growing.alignment import Alignment, fit_alignment
from memhead.heads.growing.calibration import Calibration, fit_calibration
from memhead.heads.growing.imputation import impute
from memhead.heads.growing.labels import plain_labels, sorted_labels
from memhead.heads.growing.predictor import Correction, Predictor
from memhead.heads.growing.readout import Readout
from memhead.heads.growing.scaling import Scaling, fit_scaling
from memhead.heads.growing.settings import Constants, GrowingSettings
from memhead.heads.growing.state import pack, unpack
from memhead.heads.growing.units import ClassUnits

_MOST_CLASSES_WORTH_ALIGNING = 1000


class GrowingHead:
    """A classifier that learns in one pass, in any order of classes, and forgets nothing.

    Each class keeps a bounded number of units, each the mean of some of its rows. An input
    belongs to the class whose units, blended, come nearest to it.

    >>> head = GrowingHead()
    >>> head.learn(np.array([[0.0, 0.0], [0.0, 1.0], [5.0, 5.0], [5.0, 6.0]]), list("aabb"))
    >>> answer = head.predict(np.array([[5.0, 5.5], [-90.0, 40.0]]))
    >>> head.labels[answer.probabilities[0].argmax()], answer.unknown.tolist()
    ('b', [False, True])

    `threads` is how many classes are learned at once: by default, one for each core.
    """

    name: ClassVar[str] = "growing"

    def __init__(self, settings: GrowingSettings | None = None, threads: int | None = None) -> None:
        self.threads = threads
        self._settings = settings or GrowingSettings()
        self._constants = Constants()
        self._n_features: int | None = None
        self._calibration: Calibration | None = None
        # Copies share `_classes`, so it is replaced and never changed.
        self._classes: dict[Label, ClassUnits] = {}
        self._alignment: Alignment | None = None
        # What `predict` has prepared, until the next change.
        self._fitted_scaling: Scaling | None = None
        self._predictors: dict[np.dtype[Any], Predictor] = {}

    @property
    def settings(self) -> GrowingSettings:
        return self._settings

    @property
    def threads(self) -> int | None:
        return self._threads

    @threads.setter
    def threads(self, threads: int | None) -> None:
        if threads is not None and not (isinstance(threads, int | np.integer) and threads >= 1):
            raise MemheadError(f"threads must be a whole number of at least 1, not {threads!r}.")
        self._threads = threads and int(threads)

    @property
    def n_features(self) -> int | None:
        return self._n_features

    @property
    def labels(self) -> list[Label]:
        return list(self._classes)

    @property
    def label_rows(self) -> dict[Label, int]:
        return {label: units.rows for label, units in self._classes.items()}

    @property
    def n_units(self) -> int:
        return sum(len(units.counts) for units in self._classes.values())

    @property
    def aligned(self) -> bool:
        """Whether `align` has run since the last change."""
        return self._alignment is not None

    @property
    def worth_aligning(self) -> bool:
        """False past 1,000 classes, where alignment sees too few units of each to help."""
        return len(self._classes) <= _MOST_CLASSES_WORTH_ALIGNING

    @property
    def calibration(self) -> Literal["none", "fresh", "stale"]:
        """Whether `calibrate` has run, and on the head as it now answers."""
        if self._calibration is None:
            return "none"
        return "fresh" if self._calibration.is_fresh(self.aligned) else "stale"

    def learn(self, vectors: Floats, labels: Sequence[Label]) -> None:
        """Learn rows in order. Bad input raises before anything changes."""
        matrix = check_lesson(vectors, labels, self._n_features)
        if not len(matrix):
            return
        positions: dict[Label, list[int]] = {}
        for position, label in enumerate(plain_labels(labels)):
            positions.setdefault(label, []).append(position)
        order = sorted_labels(self._classes, positions)

        from memhead.heads.growing.learning import Learner  # Numba takes a second to load.

        learner = Learner(self._settings, self._constants, matrix.shape[1])
        lessons = [(self._classes.get(label), np.array(at)) for label, at in positions.items()]
        learned = dict(zip(positions, learner.learn(matrix, lessons, self.threads), strict=True))
        self._n_features = matrix.shape[1]
        self._change(self._classes | learned, order)

    def forget(self, labels: Iterable[Label]) -> None:
        """Become the head that never saw these labels."""
        unwanted = set(plain_labels(labels))
        self._require_labels(unwanted)
        if unwanted:
            self._change(self._classes, [label for label in self._classes if label not in unwanted])

    def merge(self, other: GrowingHead) -> None:
        """Add what `other` knows. The units of a label that both have merge down to its budget."""
        if (self._settings, self._constants) != (other._settings, other._constants):
            raise MemheadError(
                "The models were made with different settings, or by versions of memhead with "
                "different constants. Make both in the same way to merge them."
            )
        width = other._n_features
        if width is None:
            return
        if self._n_features not in (None, width):
            raise MemheadError(
                f"One model takes vectors of {self._n_features} features and the other {width}. "
                "Only models of the same vectors can merge."
            )
        order = sorted_labels(self._classes, other._classes)
        classes = self._classes | other._classes
        if shared := self._classes.keys() & other._classes.keys():
            from memhead.heads.growing.learning import Learner

            learner = Learner(self._settings, self._constants, width)
            for label in shared:
                classes[label] = learner.join(self._classes[label], other._classes[label])
        self._n_features = width
        self._change(classes, order)

    def align(self) -> None:
        """Learn what sets the classes apart, from their units. Any change drops the result."""
        if self.aligned or not self._classes:
            return
        readout = self._predictor(np.dtype(np.float32)).readout
        self._alignment = fit_alignment(readout)
        self._predictors = {readout.dtype: Predictor(readout, self._alignment)}

    def calibrate(self, vectors: Floats, labels: Sequence[Label], keep: float = 0.95) -> None:
        """Refine confidence and unknown from rows that were not learned.

        About the share `keep` of such rows is then not flagged. No best guess changes.
        """
        matrix = check_lesson(vectors, labels, self._n_features)
        if not 0 < keep <= 1:
            raise MemheadError(f"keep must be a share above 0 and at most 1, not {keep!r}.")
        predictor = self._predictor(matrix.dtype)
        labels = plain_labels(labels)
        self._require_labels(labels)
        places = {label: place for place, label in enumerate(self._classes)}
        truth = np.array([places[label] for label in labels], np.intp)
        self._calibration = fit_calibration(predictor, matrix, truth, keep)

    def predict(self, vectors: Floats) -> Answer:
        """Answer for each row. Several threads may call this at once."""
        matrix = check_vectors(vectors, self._n_features)
        predictor, correction = self.answering(matrix.dtype)
        return predictor.answer(matrix, correction)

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
        classes = {label: units.widened(n_features) for label, units in self._classes.items()}
        self._n_features = n_features
        self._change(classes, self.labels)

    def answering(self, dtype: DTypeLike = np.float32) -> tuple[Predictor, Correction]:
        """Return what `predict` works with, given vectors of this type."""
        correction = self._calibration.correction(self.aligned) if self._calibration else None
        return self._predictor(np.dtype(dtype)), correction or Correction()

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

    def copy(self) -> Self:
        """Return a head that can learn without changing this one. The two share their units."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def to_state(self) -> tuple[Arrays, dict[str, Any]]:
        """Return everything it knows, as arrays and JSON values."""
        meta = {
            "settings": asdict(self._settings),
            "constants": asdict(self._constants),
            "n_features": self._n_features,
            "labels": self.labels,
            "calibration": self._calibration and asdict(self._calibration),
        }
        return pack(list(self._classes.values()), self._alignment), meta

    @classmethod
    def from_state(cls, arrays: Mapping[str, NDArray[Any]], meta: Mapping[str, Any]) -> Self:
        """Rebuild a head from the result of `to_state`. It keeps the arrays: leave them alone."""
        head = cls(GrowingSettings(**meta["settings"]))
        head._constants = Constants.from_json(meta["constants"])
        head._n_features = meta["n_features"]
        if meta["calibration"] is not None:
            head._calibration = Calibration.from_json(meta["calibration"])
        classes, head._alignment = unpack(arrays, len(meta["labels"]), meta["n_features"])
        head._classes = dict(zip(meta["labels"], classes, strict=True))
        return head

    def __getstate__(self) -> dict[str, Any]:
        """Leave out of a pickle what `predict` has prepared."""
        return self.__dict__ | {"_predictors": {}, "_fitted_scaling": None}

    def _set(self, classes: dict[Label, ClassUnits], alignment: Alignment | None) -> None:
        self._classes, self._alignment = classes, alignment
        self._fitted_scaling, self._predictors = None, {}

    def _change(self, classes: Mapping[Label, ClassUnits], labels: Sequence[Label]) -> None:
        self._set({label: classes[label] for label in labels}, None)
        self._calibration = self._calibration and self._calibration.made_stale()
        if not labels:
            self._n_features = self._calibration = None

    def _scaling(self) -> Scaling:
        if self._fitted_scaling is None:
            self._fitted_scaling = fit_scaling(list(self._classes.values()), self._constants)
        return self._fitted_scaling

    def _predictor(self, input_dtype: np.dtype[Any]) -> Predictor:
        if not self._classes:
            raise MemheadError("The model has learned nothing yet. Teach it some rows first.")
        scaling = self._scaling()
        dtype = scaling.precision(input_dtype)
        if dtype not in self._predictors:
            readout = Readout(list(self._classes.values()), scaling, self._constants, dtype)
            self._predictors[dtype] = Predictor(readout, self._alignment)
        return self._predictors[dtype]

    def _require_labels(self, labels: Iterable[Label]) -> None:
        for label in labels:
            if label not in self._classes:
                known = map(str, self._classes)
                hint = choices_hint(str(label), known) if self._classes else "It has none yet."
                raise MemheadError(f"The model has no label {label!r}. {hint}")
