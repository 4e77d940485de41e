"""The multi-label head's public face."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Answer, Arrays, Claims, Floats, Label, check_lesson, check_vectors
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.settings import GrowingSettings
from memhead.heads.multi_label.distance import Distance
from memhead.heads.multi_label.readout import Fit, Readout, decide, weigh
from memhead.heads.multi_label.sample import (
    EARLIER_LESSON,
    EARLIER_ROW,
    HAS,
    LACKS,
    ROWS_A_UNIT,
    Marks,
    Sample,
)

MOST_LABELS = 1000
_CLAIM = 2.0
_ROWS_AT_ONCE = 1024


class MultiLabelHead:
    """Each row has any number of labels. A label is taken as looked for from its first row on.

    It keeps a bounded sample of rows, and answers by a regression that is derived from those.

    >>> head, points = MultiLabelHead(), np.array([[0, 0], [0, 5], [5, 0], [5, 5]] * 3, float)
    >>> head.learn(points, [[], ["north"], ["east"], ["north", "east"]] * 3)
    >>> head.labels, head.choose(np.array([[4.9, 4.8], [0.1, 4.9]]))[1].tolist()
    (['east', 'north'], [[True, True], [False, True]])
    """

    name: ClassVar[str] = "growing"
    _sample: Sample | None
    _counts: dict[Label, int]
    _fit: Fit | None
    # What is derived when it is first needed.
    _readout: Readout | None
    _distance: Distance | None
    _reduced: MultiLabelHead | None

    def __init__(self, settings: GrowingSettings | None = None) -> None:
        self.settings = settings or GrowingSettings()
        self.n_rows = 0
        self._layout: Layout | None = None
        self._n_in_lesson = 0
        self._change(None, {})

    @property
    def n_features(self) -> int | None:
        return self._sample.vectors.shape[1] if self._sample else None

    @property
    def layout(self) -> Layout:
        """Set it before the first lesson, or the vectors are taken for a plain array."""
        return self._layout or Layout.of_array(self.n_features or 0)

    @layout.setter
    def layout(self, layout: Layout | None) -> None:
        assert not self._sample
        self._layout = layout

    @property
    def labels(self) -> list[Label]:
        return list(self._counts)

    @property
    def label_rows(self) -> dict[Label, int]:
        return dict(self._counts)

    @property
    def n_units(self) -> int:
        return len(self._sample.ages) if self._sample else 0

    @property
    def aligned(self) -> bool:
        """Whether the fit is stored. If not, the first answer waits for the same fit."""
        return self._fit is not None

    @property
    def threshold(self) -> float:
        """A label is given from this probability on."""
        return self.readout().fit.threshold

    def begin_lesson(self) -> None:
        """From now on, all rows so far are of earlier lessons."""
        self._n_in_lesson = 0

    def learn(self, vectors: Floats, labels: Sequence[Collection[Label]]) -> None:
        """Learn rows in order, with NaN for a missing number. Bad input changes nothing."""
        check_lesson(_without_gaps(vectors), labels, self.n_features)
        if not len(labels):
            return
        new = sorted({label for own in labels for label in own} - self._counts.keys())
        names = _within_limit(sorted([*self._counts, *new]))
        columns = {label: column for column, label in enumerate(names)}
        marks: Marks = np.full((len(labels), len(names)), LACKS, np.int8)
        for row, own in enumerate(labels):
            marks[row, [columns[label] for label in own]] = HAS
        for column in map(columns.__getitem__, new):
            marks[: marks[:, column].argmax(), column] = EARLIER_ROW
        layout = self._layout or Layout.of_array(np.shape(vectors)[1])
        matrix: Floats = np.array(vectors, float if layout.numbers else np.float32, order="C")
        sample = Sample.of(matrix, marks, self.n_rows)
        if old := self._sample:
            unmarked = np.where(old.ages < self._n_in_lesson, EARLIER_ROW, EARLIER_LESSON)
            old = old._replace(marks=self._marks(names, unmarked), ages=old.ages + len(matrix))
            sample = old.joined(sample)
        added = zip(names, np.count_nonzero(marks == HAS, axis=0).tolist(), strict=True)
        self._change(sample, {label: self._counts.get(label, 0) + n for label, n in added})
        self.n_rows, self._n_in_lesson = self.n_rows + len(matrix), self._n_in_lesson + len(matrix)

    def forget(self, labels: Iterable[Label]) -> None:
        """Become the head that was taught the same rows without these labels."""
        assert self._sample
        gone = set(labels)
        counts = {label: rows for label, rows in self._counts.items() if label not in gone}
        self._change(self._sample._replace(marks=self._marks(list(counts))), counts)

    def rename(self, old: Label, new: Label) -> None:
        """Give a label a name that the head does not have. The fit stays."""
        fit, names = self._fit, [new if label == old else label for label in self._counts]
        self.join([old], new)
        self._fit = fit and fit.of_labels([names.index(label) for label in self._counts])

    def join(self, labels: Sequence[Label], new: Label) -> None:
        """Make one label of several. How many rows they shared is reckoned from the sample."""
        assert self._sample
        parts = self._marks(labels)
        overlap = np.count_nonzero(parts == HAS) / np.count_nonzero(parts.max(axis=1) == HAS)
        counts = {label: rows for label, rows in self._counts.items() if label not in labels}
        counts[new] = round(sum(self._counts[label] for label in labels) / overlap)
        marks = self._marks(names := sorted(counts))
        marks[:, names.index(new)] = parts.max(axis=1)
        self._change(self._sample._replace(marks=marks), {label: counts[label] for label in names})

    def merge(self, other: MultiLabelHead) -> None:
        """Add the other's rows. A label that one head lacks was not looked for in its rows."""
        if self.settings != other.settings:
            raise MemheadError(
                "The models were made with different settings. Use the same to merge them."
            )
        if not (self._sample and other._sample):
            vars(self).update(vars(other) if other._sample else {})
            return
        pair = [self, other]
        if self.layout.inner != other.layout.inner:
            pair = [head.without_inner() for head in pair]
        if len({(head.layout, head.n_features) for head in pair}) > 1:
            raise MemheadError("The models take different vectors. Only those of the same merge.")
        names = _within_limit(sorted(self._counts | other._counts))
        mine, theirs = (it._sample._replace(marks=it._marks(names)) for it in pair if it._sample)
        counts = {label: sum(head._counts.get(label, 0) for head in pair) for label in names}
        self._layout, self.n_rows = pair[0]._layout, self.n_rows + other.n_rows
        self._change(mine.joined(theirs), counts)

    def emptied(self) -> Self:
        """Return a head for the same vectors that has learned nothing."""
        head = type(self)(self.settings)
        head._layout = self._layout
        return head

    def without_inner(self) -> Self:
        """Return a copy that takes the encoder's own vectors alone."""
        head, inner = self.copy(), self.layout.inner
        if inner and self._sample:
            head._layout = replace(self.layout, inner=0)
            vectors = self._sample.vectors[:, inner:].copy()
            head._change(self._sample._replace(vectors=vectors), self._counts)
        return head

    def for_own_vectors(self) -> MultiLabelHead:
        """Return `without_inner`. It is kept until this head changes."""
        self._reduced = self._reduced or self.without_inner()
        return self._reduced

    def align(self) -> bool:
        """Store the fit. Return whether that was to do."""
        if self.aligned or not self._counts:
            return False
        self._fit = self.readout().fit
        return True

    def readout(self) -> Readout:
        """Return the arrays that answer. Two threads may both make them."""
        if not (self._sample and self._counts):
            raise MemheadError("The model has no labels. Teach it some rows that have one.")
        if self._readout is None:
            from memhead.heads.multi_label.fitting import fit  # SciPy is slow to import.

            fitted = self._fit or fit(self._sample, self.layout)
            self._readout = Readout.of(fitted, self.layout, self._sample.vectors)
        return self._readout

    def choose(self, vectors: Floats) -> tuple[Floats, NDArray[np.bool_], Floats]:
        """Return `decide` of the rows."""
        shares, chosen, confidence = self._in_parts(decide, vectors)
        return shares, chosen, confidence

    def predict(self, vectors: Floats) -> Answer:
        """A row is unknown if it gets no label."""
        shares, chosen, _ = self.choose(vectors)
        return Answer(shares, chosen.sum(axis=1) == 0)

    def energies(self, vectors: Floats) -> Floats:
        """Return minus each label's log odds, with no votes."""
        return -self._in_parts(weigh, vectors)[0]

    def is_taught(self, vectors: Floats) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._in_parts(weigh, vectors)[2].sum(axis=1) > 0
        return found

    def claims(self, vectors: Floats) -> Claims:
        """A row is novel if it is far from all kept rows, and the more so if it gets no label."""
        shares, distance = self.choose(vectors)[0], self._distance_from_sample()
        (far,) = self._in_parts(lambda _, rows: [distance.novelty(rows)], vectors)
        novelty = far + _CLAIM * (1 - shares.max(axis=1))
        return Claims(novelty, self.is_taught(vectors), shares.argmax(axis=1))

    def placed(self, vectors: Floats) -> Floats:
        """Return rows as points in which topics may differ in any feature."""
        return self._distance_from_sample().points(vectors)

    def compared(self, vectors: Floats) -> Floats:
        """Return rows as points in the metric in which the head compares them."""
        readout = self.readout()
        pairs = zip(readout.compared(vectors), readout.fit.experts, strict=True)
        return np.hstack([points / np.sqrt(expert.kernel.width) for points, expert in pairs])

    def copy(self) -> Self:
        """Return a head that can learn without changing this one. The two share their rows."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def to_state(self) -> tuple[Arrays, dict[str, Any]]:
        """Return everything it knows, as arrays and JSON values."""
        fitted, numbers = self._fit.packed() if self._fit else ({}, None)
        arrays = {f"aligned.{name}": it for name, it in fitted.items()}
        arrays |= self._sample._asdict() if self._sample else {}
        meta = {"settings": asdict(self.settings), "layout": self._layout and asdict(self._layout)}
        sizes = {"labels": self.labels, "label_rows": [*self._counts.values()], "rows": self.n_rows}
        return arrays, meta | sizes | {"aligned": numbers}

    @classmethod
    def from_state(cls, arrays: Mapping[str, NDArray[Any]], meta: Mapping[str, Any]) -> Self:
        """Rebuild a head from the result of `to_state`. It keeps the arrays: leave them alone."""
        head = cls(GrowingSettings(**meta["settings"]))
        head._layout, head.n_rows = meta["layout"] and Layout(**meta["layout"]), meta["rows"]
        head._sample = Sample._make(arrays[it] for it in Sample._fields) if head.n_rows else None
        head._counts = dict(zip(meta["labels"], meta["label_rows"], strict=True))
        fitted = {name.removeprefix("aligned."): it for name, it in arrays.items()}
        head._fit = meta["aligned"] and Fit.unpacked(fitted, meta["aligned"])
        return head

    def _change(self, sample: Sample | None, counts: dict[Label, int]) -> None:
        """`counts` has the labels in sorted order, which is that of the marks."""
        self._sample = sample and sample.thinned(ROWS_A_UNIT * self.settings.max_units)
        self._counts = counts
        self._fit = self._readout = self._distance = self._reduced = None

    def _distance_from_sample(self) -> Distance:
        assert self._sample
        self._distance = self._distance or Distance.of(self._sample.vectors, self.layout)
        return self._distance

    def _marks(self, labels: Sequence[Label], unmarked: Any = EARLIER_LESSON) -> Marks:
        """Return these labels' columns. One that the head lacks is filled with `unmarked`."""
        assert self._sample
        own = np.column_stack([self._sample.marks, np.full(self.n_units, unmarked, np.int8)])
        columns = {label: column for column, label in enumerate(self._counts)}
        return own.take([columns.get(label, -1) for label in labels], axis=1)

    def _in_parts(self, function: Any, vectors: Floats) -> list[NDArray[Any]]:
        readout = self.readout()
        check_vectors(_without_gaps(vectors), self.n_features)
        matrix = np.asarray(vectors, np.float64 if self.layout.numbers else np.float32)
        parts = np.array_split(matrix, len(matrix) // _ROWS_AT_ONCE + 1)
        return [*map(np.concatenate, zip(*(function(readout, it) for it in parts), strict=True))]


def _without_gaps(vectors: Floats) -> Floats:
    return np.nan_to_num(vectors, posinf=np.inf, neginf=-np.inf)


def _within_limit(labels: list[Label]) -> list[Label]:
    if len(labels) > MOST_LABELS:
        raise MemheadError(
            f"That makes over {MOST_LABELS:,} labels, which is the limit with several a row. Check "
            "that `label` names the right column, and `label_separator` the right sign."
        )
    return labels
