"""From labelled data to a stream: held-out rows, a part of the whole, and tasks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from memhead.bench.streams.stream import Array, Rows, Stream
from memhead.errors import MemheadError

SPLITS = ("train", "val", "test")

# NS-ImageNet is 70% training, 10% validation and 20% test: validation is an eighth of the rest.
_TEST_SHARE, _VAL_SHARE = 1 / 5, 1 / 8
_USUAL_TASKS = 10


class Labelled(NamedTuple):
    """Inputs and their labels as text. `interval` names each row's interval, or is all blank."""

    X: Array
    labels: Array
    interval: Array

    @classmethod
    def of(cls, X: Array, labels: Array) -> Labelled:
        return cls(X, np.asarray(labels).astype(str), np.full(len(labels), ""))

    def take(self, which: Array) -> Labelled:
        return Labelled(self.X[which], self.labels[which], self.interval[which])

    def groups(self) -> list[Array]:
        """The row numbers of each class in each interval."""
        found: dict[tuple[str, str], list[int]] = {}
        for row, key in enumerate(zip(self.labels.tolist(), self.interval.tolist(), strict=True)):
            found.setdefault(key, []).append(row)
        return [np.array(rows) for rows in found.values()]


@dataclass(frozen=True)
class Part:
    """How much of the data to use. None is all of it."""

    per_class: int | None = None
    test_per_class: int | None = None
    """A class gets at most half as many validation rows."""
    classes: int | None = None


def three_splits(
    given: Mapping[str, Labelled], part: Part, seed: int, *, validate: bool = True
) -> list[Labelled]:
    """Return the training, validation and test rows. Those not `given` come out of training."""
    rng = np.random.default_rng([seed, 0])
    splits = dict(given)
    for name, share in (("test", _TEST_SHARE), ("val", _VAL_SHARE * validate)):
        if name not in splits:
            splits["train"], splits[name] = _hold_out(splits["train"], share, rng)
    if part.classes:
        kept = rng.permutation(np.unique(splits["train"].labels))[: part.classes]
        splits = {name: rows.take(np.isin(rows.labels, kept)) for name, rows in splits.items()}
    val_per_class = part.test_per_class and max(1, part.test_per_class // 2)
    limits = (part.per_class, val_per_class, part.test_per_class)
    return [_at_most(splits[name], most, rng) for name, most in zip(SPLITS, limits, strict=True)]


def class_incremental(name: str, splits: list[Labelled], tasks: int | None, seed: int) -> Stream:
    """Deal the classes at random into tasks of nearly equal size, and shuffle each task's rows."""
    rng = np.random.default_rng([seed, 1])
    classes = rng.permutation(np.unique(splits[0].labels))
    if len(classes) < 2:
        raise MemheadError(f"{name} has fewer than two classes. Give data with more labels.")
    tasks = tasks or max(2, min(_USUAL_TASKS, len(classes) // 2))
    if tasks > len(classes):
        raise MemheadError(
            f"{name} has {len(classes)} classes, too few for {tasks} tasks. Lower --tasks."
        )
    task_of = {
        label: str(task)
        for task, labels in enumerate(np.array_split(classes, tasks))
        for label in labels.tolist()
    }
    dealt = []
    for rows in splits:
        interval = np.array([task_of.get(label, "-1") for label in rows.labels.tolist()], str)
        order = np.lexsort((rng.random(len(interval)), interval.astype(int)))
        dealt.append(rows._replace(interval=interval).take(order))
    return in_given_order(name, dealt)


def in_given_order(name: str, splits: list[Labelled]) -> Stream:
    """Number the intervals and the classes as they come, so that a task's classes are adjacent."""
    train = splits[0]
    labels = list(dict.fromkeys(train.labels.tolist()))
    intervals = list(dict.fromkeys(train.interval.tolist()))
    numbered = [
        Rows(
            rows.X,
            _numbers(rows.labels, labels, f"{name} holds out rows of the label"),
            _numbers(rows.interval, intervals, f"{name} holds out rows of the interval"),
        )
        for rows in splits
    ]
    if (np.diff(numbered[0].interval) < 0).any():
        raise MemheadError(
            f"The training rows of {name} return to an earlier interval. Keep each interval's "
            "rows together, or pass --tasks to split by class."
        )
    return Stream(name, labels, *numbered)


def _numbers(values: Array, known: list[str], complaint: str) -> Array:
    number_of = {value: number for number, value in enumerate(known)}
    if strangers := set(values.tolist()) - number_of.keys():
        raise MemheadError(
            f"{complaint} {min(strangers)!r}, which has no training rows. Add some, or remove it."
        )
    return np.array([number_of[value] for value in values.tolist()], np.int64)


def _hold_out(rows: Labelled, share: float, rng: np.random.Generator) -> tuple[Labelled, Labelled]:
    held = np.zeros(len(rows.labels), bool)
    for group in rows.groups() if share else ():
        count = min(max(1, round(share * len(group))), len(group) - 1)
        held[rng.choice(group, count, replace=False)] = True
    return rows.take(~held), rows.take(held)


def _at_most(rows: Labelled, most: int | None, rng: np.random.Generator) -> Labelled:
    if most is None:
        return rows
    kept = np.zeros(len(rows.labels), bool)
    for group in rows.groups():
        kept[rng.permutation(group)[:most]] = True
    return rows.take(kept)
