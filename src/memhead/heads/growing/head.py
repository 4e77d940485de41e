"""The growing head's public face: a memory, and the read-out that is derived from it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError, choices_hint
from memhead.heads.base import Answer, Arrays, Floats, Label, check_lesson, check_vectors
from memhead.heads.growing import stored
from memhead.heads.growing.answerer import Answerer
from memhead.heads.growing.decision.calibration import fit_confidence, unknown_limit
from memhead.heads.growing.decision.confidence import NONE_UNKNOWN, Correction
from memhead.heads.growing.decision.evidence import Labels
from memhead.heads.growing.decision.priors import Priors, checked_priors, relabelled, shifts
from memhead.heads.growing.memory.classes import ClassMemory
from memhead.heads.growing.memory.examples import Examples, Mask
from memhead.heads.growing.memory.label_sets import LabelSetMemory
from memhead.heads.growing.memory.labels import plain_labels
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.tuned_rows import TunedRows
from memhead.heads.growing.memory.units import Notes
from memhead.heads.growing.readout.readout import Fit, Headroom, Readout
from memhead.heads.growing.readout.update import Basis, Memory, updated
from memhead.heads.growing.settings import GrowingSettings
from memhead.heads.growing.views.columns import with_borrowed_values
from memhead.heads.vectors import Vectors


@dataclass
class _Derived:
    """What is made from one memory when it is first needed. Copies of a head share it."""

    fit: Fit | None = None
    aligned: Basis | None = None
    nearly: Basis | None = None
    plain: Readout | None = None
    reduced: dict[tuple[int, int], GrowingHead] = field(default_factory=dict)
    spare: dict[Any, Any] = field(default_factory=dict)
    """For `Answerer`."""
    fitting: Any = field(default_factory=threading.RLock)
    updating: Any = field(default_factory=threading.RLock)
    """Two locks, so that answers go on from the last fit while a new one is made."""


class GrowingHead:
    """A classifier that learns in one pass, in any order of classes, and forgets nothing.

    Each class keeps a bounded number of units, each the mean of some of its rows. An input is
    answered by a regression on the rows nearest to it, and once aligned by one on all rows too.

    >>> head = GrowingHead()
    >>> head.learn(np.array([[0.0, 0.0], [0.0, 1.0], [5.0, 5.0], [5.0, 6.0]]), list("aabb"))
    >>> answer = head.predict(np.array([[5.0, 5.5], [-90.0, 40.0]]))
    >>> head.labels[answer.probabilities[0].argmax()], answer.unknown.tolist()
    ('b', [False, True])

    With `takes_sets`, each row has a list of labels, and a row that gets none is unknown.
    `threads` is how many classes are learned at once: by default, one for each core.
    """

    name: ClassVar[str] = "growing"

    def __init__(
        self,
        settings: GrowingSettings | None = None,
        threads: int | None = None,
        *,
        takes_sets: bool = False,
    ) -> None:
        self.threads = threads
        kind = LabelSetMemory if takes_sets else ClassMemory
        self._memory: Memory = kind(settings or GrowingSettings())
        self._priors: Priors = "auto"
        self._none_label: Label | None = None
        self._correction: Correction | None = None
        self._is_stale = self._is_aligned = self._expects_fit = False
        self.has_only_descriptions = False
        """Whether it has only the labels' names, which cannot show how far off real rows lie."""
        self.tuned_on = TunedRows()
        """The rows that its encoder was tuned on, to which no decision is fitted."""
        self._is_unsaved = False
        """Whether it was stored as aligned in an earlier format, whose fit has to be made anew."""
        self._derived = _Derived()
        self._earlier: GrowingHead | None = None
        """The last version that had a fit, which may take in the changes since."""
        self._compact: tuple[Fit, Memory] | None = None
        """The last fit with its memory, if it was made to rows that are gone."""

    @property
    def memory(self) -> Memory:
        """All that it was taught. Setting another drops what was derived from this one."""
        return self._memory

    @memory.setter
    def memory(self, memory: Memory) -> None:
        if memory is not self._memory:
            self.follow(self)
            if fit := self._derived.fit:
                self._compact = (fit, self._memory) if fit.lost_rows else None
            self._compact = self._compact if memory.n_rows else None
            self._memory, self._derived, self._is_aligned = memory, _Derived(), False
            self._correction, self._is_stale = self._correction if memory.n_rows else None, True

    @property
    def classes(self) -> ClassMemory:
        """The memory of a head with one label a row."""
        assert isinstance(self._memory, ClassMemory)
        return self._memory

    @property
    def settings(self) -> GrowingSettings:
        return self._memory.settings

    @property
    def n_features(self) -> int | None:
        return self._memory.n_features

    @property
    def layout(self) -> Layout:
        """Set it before the first lesson, or the vectors are taken for a plain array."""
        return self._memory.layout

    @layout.setter
    def layout(self, layout: Layout | None) -> None:
        assert not self.n_features
        self.memory = replace(self._memory, given_layout=layout)

    @property
    def labels(self) -> list[Label]:
        return list(self._memory.labels)

    @property
    def label_rows(self) -> dict[Label, int]:
        return self._memory.label_rows.copy()

    @property
    def n_units(self) -> int:
        return self._memory.n_units

    @property
    def priors(self) -> Priors:
        """How common each label is taken to be. Changing it needs no new alignment."""
        return self._priors if isinstance(self._priors, str) else dict(self._priors)

    @priors.setter
    def priors(self, priors: Priors) -> None:
        if (checked := checked_priors(priors)) != self._priors:
            self._priors, self._is_stale = checked, True

    @property
    def none_label(self) -> Label | None:
        """The class of rows that belong to no label. Rows like them are unknown."""
        return self._none_label

    @none_label.setter
    def none_label(self, label: Label | None) -> None:
        if label != self._none_label and self._memory.label_rows.keys() & {label, self._none_label}:
            self.memory, self._earlier = replace(self._memory), None
        self._none_label = label

    @property
    def aligned(self) -> bool:
        """Whether `align` has run since the last change."""
        return self._is_aligned

    @property
    def is_useless(self) -> bool:
        """Whether alignment found it no better than always giving the commonest label."""
        return bool(self._derived.fit and self._derived.fit.decision.is_useless)

    @property
    def headroom(self) -> Headroom | None:
        """What alignment found that keeping more rows would gain, if anything."""
        return self._derived.fit and self._derived.fit.headroom

    @property
    def calibration(self) -> Literal["none", "fresh", "stale"]:
        """Whether `calibrate` has run, and on the head as it now answers."""
        return "none" if self._correction is None else "stale" if self._is_stale else "fresh"

    @property
    def correction(self) -> Correction | None:
        """What calibration adds to its own confidence and limit of unknown."""
        return self._correction

    @correction.setter
    def correction(self, correction: Correction) -> None:
        self._correction, self._is_stale = correction, False

    @property
    def has_fit_at_hand(self) -> bool:
        """Whether it can answer as an aligned head without waiting for a new fit."""
        return bool(self._derived.fit or self._nearly())

    def learn(
        self,
        vectors: Floats | Vectors,
        labels: Sequence[Any],
        gaps: Mask | None = None,
        corrects: bool = False,
        weights: Floats | None = None,
        stamp: float | None = None,
    ) -> None:
        """Learn rows in order. Bad input raises before anything changes.

        `gaps` marks the layout's numbers that were missing, and have been filled in. A row that
        `corrects` wins outright when it is asked again, and carries to its near-copies. A row
        counts as so many rows as its weight, which is above zero. `stamp` is from `next_stamp`.
        """
        notes = Notes(gaps, corrects, weights, np.full(len(labels), stamp) if stamp else None)
        self.memory = self._memory.learned(vectors, labels, notes, self.threads)

    def next_stamp(self, corrects: bool) -> float | None:
        """For all rows of the next lesson, so that a correction can tell newer rows from older.

        It is the number of the last lesson of corrections. A dated row, or one with several labels,
        has an order of its own.
        """
        if self._memory.takes_sets or self.layout.is_dated:
            return None
        return self.classes.last_correction + corrects or None

    def begin_lesson(self) -> None:
        """From now on, all rows so far are of earlier lessons. No answer changes."""
        self._memory = self._memory.for_new_lesson()

    def forget(self, labels: Iterable[Label]) -> None:
        """Become the head that never saw these labels."""
        if unwanted := self.known(labels):
            self.memory, self._earlier = self._memory.without(unwanted), None
            self._priors = relabelled(self._priors, unwanted, None)

    def rename(self, old: Label, new: Label) -> None:
        """Give a label a name that the head does not have. No answer changes."""
        places = {new if it == old else it: at for at, it in enumerate(self._memory.labels)}
        fit = self._fit() if self._compact else self._derived.fit
        self._memory, self._compact = self._memory.renamed({old: new}), None
        columns = np.array([places[label] for label in self._memory.labels])
        self._derived, self._earlier = _Derived(fit and fit.of_labels(columns)), None
        self._priors = relabelled(self._priors, [old], new)
        self._none_label = new if self._none_label == old else self._none_label

    def join(self, labels: Sequence[Label], new: Label) -> None:
        """Make one label of several."""
        self.memory = self._memory.joined(self.known(labels), new)
        self._priors = relabelled(self._priors, labels, new)

    def merge(self, other: GrowingHead) -> None:
        """Add what `other` knows."""
        if self.settings != other.settings:
            raise MemheadError(
                "The models were made with different settings. Use the same to merge them."
            )
        if other.n_features:
            is_bare = self.has_only_descriptions or not self.n_features
            self.has_only_descriptions = is_bare and other.has_only_descriptions
            self.tuned_on = self.tuned_on or other.tuned_on
            mine: Any = self._memory
            self.memory = mine.merged(other._memory) if self.n_features else other._memory

    def adopt(self, part: GrowingHead) -> None:
        """Take over what a head has learned that `only` gave, or that was emptied."""
        self.memory = self._memory.adopting(part._memory)  # type: ignore[arg-type]

    def only(self, labels: Collection[Label]) -> Self:
        """Return a head with those of these classes that it has, to learn apart from the rest."""
        return self.with_memory(self.classes.only(labels))

    def with_memory(self, memory: Memory) -> Self:
        """Return a head that owes nothing to this one's fit."""
        head = self.copy()
        head._memory, head._derived, head._earlier = memory, _Derived(), None
        head._is_aligned, head._correction, head._compact = False, None, None
        return head

    def limited_to(self, inner: int, letters: int) -> GrowingHead:
        """Return a head for rows with so wide an inner layer, and so many columns' letters."""
        if inner >= self.layout.inner and letters >= self.layout.letters:
            return self
        with (derived := self._derived).updating:
            if (inner, letters) not in derived.reduced:
                memory = (
                    self._memory if inner >= self.layout.inner else self._memory.without_inner()
                )
                derived.reduced[inner, letters] = self.with_memory(memory.with_letters(letters))
        head, reduced = self.copy(), derived.reduced[inner, letters]
        head._memory, head._derived = reduced._memory, reduced._derived
        head._earlier, head._compact, head._is_stale = None, None, True
        return head

    def follow(self, earlier: GrowingHead) -> None:
        """Let the fit of an earlier version of this head take in the changes since."""
        if earlier._derived.fit or earlier._derived.nearly:
            earlier = earlier.copy()
            earlier._earlier, self._earlier = None, earlier
        else:
            self._earlier = earlier._earlier

    def align(self) -> bool:
        """Learn what sets the labels apart, from the memory. Return whether that was to do."""
        if (self._is_aligned and not self._is_unsaved) or not self._memory.label_rows:
            return False
        self._aligned()
        self._is_stale = self._is_stale or not self._is_aligned
        self._is_aligned, self._is_unsaved, self._earlier = True, False, None
        return True

    def expecting_fit(self) -> Self:
        """Return a copy that answers as an aligned head would, though it stores no fit.

        After a small change the last fit takes that in. Else the first answer waits for a new one.
        """
        head = self.copy()
        head._expects_fit = True
        return head

    def compacted(self, min_rows: int, other: float) -> tuple[Self, Floats]:
        """Return an aligned head in which every key is the mean of at least so many rows.

        Also return the cells that it was made from, where a rarer category has become `other`.
        """
        from memhead.heads.growing.readout.compact import compact  # SciPy is slow to import.

        labels = self.fitted_labels()
        memory, fit, cells = compact(self._memory, labels, min_rows, other, self.tuned_on)
        head = self.with_memory(memory)
        head.tuned_on = TunedRows()  # They would tell of single rows.
        head._derived.fit, head._is_aligned, head._is_unsaved = fit, True, False
        return head, cells

    def calibrate(
        self, vectors: Floats | Vectors, labels: Sequence[Label], keep: float = 0.95
    ) -> None:
        """Refine confidence and unknown from rows that were not learned.

        About the share `keep` of such rows is then not flagged. No best guess changes.
        """
        if not len(labels):
            raise MemheadError("There are no rows to calibrate on. Give some that were held out.")
        matrix = check_lesson(vectors, labels, self.n_features, has_gaps=True)
        truth, rows = self.known(labels), Vectors(matrix, Vectors.of(vectors).letters)
        answer, contests, is_taught = self.answerer().tested(rows)
        is_right = np.array(self.labels, object)[answer.probabilities.argmax(axis=1)] == np.array(
            truth, object
        )
        limit = unknown_limit(contests[~is_taught], keep)
        self.correction = fit_confidence(contests[~is_taught], is_right[~is_taught], limit)

    def predict(self, vectors: Floats | Vectors) -> Answer:
        """Answer for each row, in which NaN is a missing number. Threads may call this at once."""
        matrix = check_vectors(vectors, self.n_features, has_gaps=True)
        return self.answerer().answer(Vectors.of(matrix, getattr(vectors, "letters", None)))

    def answerer(self) -> Answerer:
        """Return all that it answers from."""
        if not (memory := self._memory).label_rows:
            raise MemheadError("The model has learned nothing yet. Teach it some rows first.")
        labels = self.fitted_labels()
        moved = shifts(self._priors, memory.labels, labels.rows, memory.takes_sets)
        usual = (
            NONE_UNKNOWN if self.has_only_descriptions and len(labels.rows) > 1 else Correction()
        )
        labels = labels._replace(shifts=moved, correction=self._correction or usual)
        return Answerer(self._readout(), labels, memory, self._derived.spare)

    def known(self, labels: Iterable[Label]) -> list[Label]:
        """Return these labels as it has them, or say which it lacks."""
        for label in (given := plain_labels(labels)):
            if label not in self._memory.label_rows:
                known = sorted(map(str, self._memory.labels))
                hint = choices_hint(str(label), known) if known else "It has none yet."
                raise MemheadError(f"The model has no label {label!r}. {hint}")
        return given

    def copy(self) -> Self:
        """Return a head that can learn without changing this one. The two share their memory."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Leave the read-outs out of what goes to another process."""
        return vars(self) | {"_derived": self._derived.fit, "_earlier": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _derived=_Derived(state.get("_derived")))

    def to_state(self) -> tuple[Arrays, dict[str, Any]]:
        """Return everything it knows, as arrays and JSON values."""
        (arrays, meta), priors = self._memory.to_state(), self._priors
        meta |= {
            "takes_sets": self._memory.takes_sets,
            "settings": asdict(self.settings),
            "layout": asdict(self.layout) if self.n_features else None,
            "labels": self.labels,
            "priors": priors if isinstance(priors, str) else sorted(map(list, priors.items())),
            "none_label": self._none_label,
            "calibration": self._correction
            and self._correction._asdict() | {"stale": self._is_stale},
        }
        meta |= {"has_only_descriptions": True} if self.has_only_descriptions else {}
        arrays |= {"tuned_on": self.tuned_on.prints} if self.tuned_on else {}
        has_fit = self._is_aligned or self._compact
        return arrays | (stored.pack_fit(self._fit()) if has_fit else {}), meta

    @classmethod
    def from_state(cls, arrays: Mapping[str, NDArray[Any]], meta: Mapping[str, Any]) -> Self:
        """Rebuild a head from the result of `to_state`. It keeps the arrays: leave them alone."""
        head = cls(GrowingSettings(**meta["settings"]), takes_sets=meta["takes_sets"])
        layout = meta["layout"] and Layout(**meta["layout"])
        head._memory = head._memory.from_state(head.settings, layout, dict(arrays), meta)
        head._priors = meta["priors"] if isinstance(meta["priors"], str) else dict(meta["priors"])
        head._none_label = meta["none_label"]
        head.has_only_descriptions = meta.get("has_only_descriptions", False)
        head.tuned_on = TunedRows(arrays.get("tuned_on", head.tuned_on.prints))
        if found := meta["calibration"]:
            head._correction = Correction(**{k: it for k, it in found.items() if k != "stale"})
            head._is_stale = found["stale"]
        head._derived.fit = stored.unpack_fit(arrays, head._memory, head.fitted_labels())
        head._is_unsaved = meta.get("was_aligned", False)
        head._is_aligned = head._is_unsaved or bool(head._derived.fit)
        return head

    def _readout(self) -> Readout:
        derived = self._derived
        if (
            self._expects_fit
            and not (self._is_aligned or derived.fit)
            and (basis := self._nearly())
        ):
            return basis.readout
        if self._is_aligned or self._expects_fit or self._compact or self._memory.takes_sets:
            return self._aligned().readout
        with derived.updating:
            if not derived.plain:
                from memhead.heads.growing.readout.align import fit_plainly

                derived.plain = fit_plainly(self._examples(), self.layout, self.fitted_labels())
            return derived.plain

    def _nearly(self) -> Basis | None:
        with (derived := self._derived).updating:
            if not derived.nearly and (earlier := self._earlier):
                basis = earlier._aligned() if earlier._derived.fit else earlier._derived.nearly
                derived.nearly = basis and updated(basis, self._memory, self.fitted_labels().rows)
            return derived.nearly

    def _aligned(self) -> Basis:
        with (derived := self._derived).fitting:
            if not derived.aligned:
                examples, labels = self._examples(), self.fitted_labels()
                if self._compact and not derived.fit:
                    from memhead.heads.growing.readout.inherit import inherited

                    derived.fit = inherited(*self._compact, self._memory, examples)
                if derived.fit:
                    readout = Readout.of(
                        stored.fitting(derived.fit, examples), examples, labels.rows
                    )
                else:
                    from memhead.heads.growing.readout.align import (
                        align,
                    )  # SciPy is slow to import.

                    derived.fit, readout = align(examples, self.layout, labels)
                derived.aligned = Basis.of(readout, self._memory)
            return derived.aligned

    def _fit(self) -> Fit:
        if not self._derived.fit:
            self._aligned()
        assert self._derived.fit
        return self._derived.fit

    def _examples(self) -> Examples:
        return with_borrowed_values(self.tuned_on.marked(self._memory.examples(), self.layout))

    def fitted_labels(self) -> Labels:
        """The labels as a fit takes them, with no priors or correction."""
        labels, rows = self._memory.labels, self._memory.label_rows
        none = labels.index(self._none_label) if self._none_label in rows else None
        return Labels(self._memory.sizes, self._memory.n_rows, none=none)
