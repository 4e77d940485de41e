"""The memory of a head with one label a row: the units of each class."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from memhead.errors import MemheadError, counted
from memhead.heads.base import Arrays, Floats, Label, check_lesson
from memhead.heads.growing.memory import packing
from memhead.heads.growing.memory.blur import blurred_classes
from memhead.heads.growing.memory.examples import (
    MOST_EXAMPLES,
    Examples,
    Places,
    largest_quota,
)
from memhead.heads.growing.memory.groups import summarised
from memhead.heads.growing.memory.labels import check_new_labels, plain_labels
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.members import (
    examples_of,
    n_members,
    total_weight,
    with_letters,
    without_fractions,
)
from memhead.heads.growing.memory.units import ClassUnits, Notes
from memhead.heads.growing.settings import GrowingSettings
from memhead.heads.vectors import Vectors

if TYPE_CHECKING:
    from memhead.heads.growing.memory.learning import Learner

MOST_FITTED_CLASSES = 1024
"""With more, there is no regression across them, whose size would limit the examples."""
_EXAMPLES_OF_MANY = 256


@dataclass(frozen=True, eq=False)
class ClassMemory:
    """A value. Each class's units depend on that class's own rows, in their order, alone."""

    takes_sets: ClassVar[bool] = False
    settings: GrowingSettings
    given_layout: Layout | None = None
    """With none, the vectors are taken for a plain array."""
    classes: Mapping[Label, ClassUnits] = field(default_factory=dict)
    is_weighted: bool = False

    @property
    def n_features(self) -> int | None:
        return next((len(units.origin) for units in self.classes.values()), None)

    @property
    def layout(self) -> Layout:
        return self.given_layout or Layout.of_array(self.n_features or 0)

    @functools.cached_property
    def labels(self) -> list[Label]:
        """In an order that follows from the classes' rows, so that no answer depends on a name."""
        return sorted(sorted(self.classes), key=lambda label: self._facts[label].rank)

    @functools.cached_property
    def label_rows(self) -> dict[Label, int]:
        return {label: units.rows for label, units in self.classes.items()}

    @functools.cached_property
    def sizes(self) -> Floats:
        """How many rows each label counts as, in their order."""
        rows = np.array([self.classes[it].rows for it in self.labels], float)
        if not self.is_weighted:
            return rows
        sizes: Floats = np.maximum(self._weights * self.scale, np.minimum(rows, 2))
        return sizes

    @property
    def n_rows(self) -> int:
        return sum(self.label_rows.values())

    @property
    def has_corrections(self) -> bool:
        return any(it.last_correction is not None for it in self._facts.values())

    @functools.cached_property
    def last_correction(self) -> float:
        """The greatest stamp of any correction, or 0."""
        return max((it.last_correction or 0.0 for it in self._facts.values()), default=0.0)

    @property
    def n_units(self) -> int:
        return sum(len(units.counts) for units in self.classes.values())

    def learned(
        self,
        vectors: Floats | Vectors,
        labels: Sequence[Label],
        notes: Notes,
        threads: int | None,
    ) -> Self:
        matrix = check_lesson(vectors, labels, self.n_features)
        if not len(matrix):
            return self
        positions: dict[Label, list[int]] = {}
        for position, label in enumerate(plain_labels(labels)):
            positions.setdefault(label, []).append(position)
        check_new_labels(self.classes, positions)
        lessons = [(self.classes.get(label), np.array(at)) for label, at in positions.items()]
        self.layout.check_letters(letters := Vectors.of(vectors).letters)
        made = self._learner(matrix.shape[1]).learn(
            Vectors(matrix, letters), lessons, threads, notes
        )
        memory = self if notes.weights is None else replace(self, is_weighted=True)
        return memory._with(dict(zip(positions, made, strict=True)))

    def for_new_lesson(self) -> Self:
        return self

    def only(self, labels: Collection[Label]) -> Self:
        return replace(self, classes={k: it for k, it in self.classes.items() if k in labels})

    def emptied(self) -> Self:
        return self.only(())

    def without(self, labels: Iterable[Label]) -> Self:
        return self.only(self.classes.keys() - set(labels))

    def renamed(self, names: Mapping[Label, Label]) -> Self:
        return self._in_this_order({names.get(it, it): self.classes[it] for it in self.labels})

    def joined(self, labels: Sequence[Label], new: Label) -> Self:
        """The units merge down to the budget."""
        parts = sorted((self.classes[label] for label in labels), key=_rank)
        joined = functools.reduce(self._learner(len(parts[0].origin)).join, parts)
        return self.without(labels)._with({new: joined})

    def merged(self, other: Self) -> Self:
        """The units of a label that both have merge down to its budget."""
        if not (self.classes and other.classes):
            return other if other.classes else self
        if self.layout.inner != other.layout.inner:
            return self.without_inner().merged(other.without_inner())
        if self.layout.letters != other.layout.letters:
            shared = min(self.layout.letters, other.layout.letters)
            return self.with_letters(shared).merged(other.with_letters(shared))
        if (width := other.n_features or 0) != self.n_features:
            raise MemheadError(
                f"One model takes vectors of {counted(self.n_features or 0, 'feature')} and the "
                f"other {width}. Only models of the same vectors can merge."
            )
        if self.layout != other.layout:
            return self._without_cells().merged(other._without_cells())
        check_new_labels(self.classes, other.classes)
        join, both = self._learner(width).join, self.classes.keys() & other.classes.keys()
        joined = {label: join(self.classes[label], other.classes[label]) for label in both}
        return self._with({**other.classes, **joined})

    def adopting(self, part: Self) -> Self:
        """Take the classes of a memory that `only` gave, less what this one has lost since."""
        if self.given_layout and part.layout.inner > self.layout.inner:
            part = part.without_inner()
        if self.given_layout:
            part = part.with_letters(self.layout.letters)
        if self.given_layout and part.classes and part.layout != self.layout:
            part = part.without_fractions()._without_cells()
        return self._with(part.classes)

    def restated(self, label: Label, features: Sequence[int], values: Floats) -> Self:
        """Give all past rows of `label` these values, in features that were constant so far."""
        origin = self.classes[label].origin.copy()
        origin[features] = values
        return self._with({label: self.classes[label]._replace(origin=origin)})

    def widened(self, n_features: int) -> Self:
        """Add dense features, which were zero in all past rows."""
        return self._with({k: units.widened(n_features) for k, units in self.classes.items()})

    def without_inner(self) -> Self:
        """For the encoder's own vectors alone."""
        if not (inner := self.layout.inner):
            return self
        classes = {label: units.without_first(inner) for label, units in self.classes.items()}
        return replace(self, given_layout=self.layout.without_inner(), classes=classes)

    def with_letters(self, n_columns: int) -> Self:
        """With those of no more than the first so many columns."""
        if self.layout.letters <= n_columns:
            return self
        classes = {label: with_letters(units, n_columns) for label, units in self.classes.items()}
        return replace(self, given_layout=self.layout.with_letters(n_columns), classes=classes)

    def without_fractions(self) -> Self:
        """With the codes that formats 1 and 2 have for categories."""
        return self._with({k: without_fractions(it, self.layout) for k, it in self.classes.items()})

    def members(self) -> Examples:
        """Every row that it keeps, repeats too."""
        return examples_of(self._in_order(), self.layout, None, self.scale)

    def examples(self) -> Examples:
        is_lazy = len(self.classes) > MOST_FITTED_CLASSES and self.n_units > MOST_EXAMPLES
        classes = self._in_order()
        return examples_of(classes, self.layout, self._quota, self.scale, is_lazy).distinct()

    def examples_since(self, earlier: Self) -> tuple[Examples | None, list[Label]]:
        """Return the examples of the classes that differ from the earlier ones, and those."""
        changed = [it for it in self.labels if self.classes[it] is not earlier.classes.get(it)]
        if not changed:
            return None, changed
        classes = [self.classes[it] for it in changed]
        own = examples_of(classes, self.layout, self._quota, self.scale).distinct()
        columns = {label: column for column, label in enumerate(self.labels)}
        truth, variances = np.array([columns[it] for it in changed]), None
        if own.variances is not None:
            variances = np.zeros((len(columns), own.variances.shape[1]))
            variances[truth] = own.variances
        return replace(own, truth=truth[own.truth], variances=variances), changed

    def blurred(self, least: int, other: float) -> Self:
        made = blurred_classes(self._in_order(), self.layout, least, other)
        return self._in_this_order(dict(zip(self.labels, made, strict=True)))

    def summarised(self, groups: Places) -> Self:
        """Keep the mean of each group of units. The groups are numbered class by class."""
        ends = np.cumsum([len(units.counts) for units in self._in_order()])
        pairs = zip(self.labels, np.split(groups, ends[:-1]), strict=True)
        made = {k: summarised(self.classes[k], own - own.min(), self.layout) for k, own in pairs}
        return self._in_this_order(made)

    def __getstate__(self) -> dict[str, Any]:
        """The order of the labels is that of the fit, and may be older than their rows."""
        own = {
            name: vars(self)[name]
            for name in ("settings", "given_layout", "classes", "is_weighted")
        }
        return own | {"labels": self.labels}

    def to_state(self) -> tuple[Arrays, dict[str, Any]]:
        return packing.pack(self._in_order()), {"n_features": self.n_features}

    @classmethod
    def from_state(
        cls, settings: GrowingSettings, layout: Layout | None, arrays: Arrays, meta: Any
    ) -> Self:
        labels = meta["labels"]
        classes = packing.unpack(arrays, len(labels), meta["n_features"], layout or Layout())
        return cls(settings, layout, {}, "member_weights" in arrays)._in_this_order(
            dict(zip(labels, classes, strict=True))
        )

    @functools.cached_property
    def _facts(self) -> dict[Label, _Facts]:
        """A lesson of one row is not to go through the arrays of every class."""
        known = vars(self).pop("_earlier_facts", {})
        return {
            label: it if (it := known.get(label)) and it.units is units else _Facts.of(units)
            for label, units in self.classes.items()
        }

    @functools.cached_property
    def _weights(self) -> Floats:
        return np.array([total_weight(it) for it in self._in_order()])

    @property
    def scale(self) -> float:
        """Weights that add up to 1, as boosting gives them, would leave no evidence."""
        return max(self.n_rows / self._weights.sum(), 1.0) if self.is_weighted else 1.0

    @property
    def _quota(self) -> int:
        """The most examples of one class. It rises with `max_units`, or that would buy nothing."""
        factor = max(self.settings.max_units / GrowingSettings.max_units, 1)
        if len(self.classes) > MOST_FITTED_CLASSES:
            return int(factor * _EXAMPLES_OF_MANY)
        sizes = np.array(list(map(n_members, self.classes.values())))
        return largest_quota(sizes, int(factor * MOST_EXAMPLES))

    def _without_cells(self) -> Self:
        """A table of formats 1 and 2 has none, and its features are taken for dense ones."""
        classes = {label: units._replace(members=None) for label, units in self.classes.items()}
        return replace(self, given_layout=Layout(self.layout.inner), classes=classes)

    def _with(self, classes: Mapping[Label, ClassUnits]) -> Self:
        memory, own = replace(self, classes={**self.classes, **classes}), vars(self)
        vars(memory)["_earlier_facts"] = own.get("_facts") or own.get("_earlier_facts", {})
        return memory

    def _in_this_order(self, classes: dict[Label, ClassUnits]) -> Self:
        memory = replace(self, classes=classes)
        vars(memory)["labels"] = list(classes)
        return memory

    def _in_order(self) -> list[ClassUnits]:
        return [self.classes[label] for label in self.labels]

    def _learner(self, width: int) -> Learner:
        from memhead.heads.growing.memory.learning import Learner  # Numba takes a second to load.

        return Learner(self.settings, width, self.given_layout or Layout.of_array(width))


class _Facts(NamedTuple):
    units: ClassUnits
    rank: tuple[float, int]
    last_correction: float | None
    """None if it has no correction."""

    @classmethod
    def of(cls, units: ClassUnits) -> _Facts:
        stamps = units.members.stamps[units.members.corrects] if units.members else ()
        last = float(np.nanmax(np.append(stamps, 0.0))) if len(stamps) else None
        return cls(units, _rank(units), last)


def _rank(units: ClassUnits) -> tuple[float, int]:
    """Any order would do. A sum comes first since, unlike a hash, rounding seldom reorders it."""
    return float(units.origin.sum()), zlib.crc32(units.origin.tobytes() + units.moments.tobytes())
