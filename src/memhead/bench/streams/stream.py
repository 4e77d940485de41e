"""What every suite runs on."""

from __future__ import annotations

import functools
import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError

Array: TypeAlias = NDArray[Any]


class Rows(NamedTuple):
    """Inputs, with the number of each one's class and interval."""

    X: Array
    y: Array
    interval: Array

    def take(self, which: Array) -> Rows:
        return Rows(self.X[which], self.y[which], self.interval[which])

    def during(self, interval: int) -> Rows:
        return self.take(self.interval == interval)


@dataclass(frozen=True)
class Stream:
    """`train` is in stream order. `val` and `test` are never learned."""

    name: str
    labels: list[str]
    train: Rows
    val: Rows
    test: Rows

    def __post_init__(self) -> None:
        if len(np.unique(self.train.y)) < 2 or self.n_intervals < 2:
            raise MemheadError(
                f"{self.name} has fewer than two classes or intervals, so there is nothing to "
                "forget. Give data with more."
            )
        self.require_rows(self.test, "test", self.n_intervals)

    @property
    def n_intervals(self) -> int:
        return int(self.train.interval.max(initial=-1)) + 1

    @property
    def half(self) -> int:
        """How many intervals a method learns before its settings are judged."""
        return self.n_intervals // 2

    @property
    def on_plane(self) -> bool:
        """The papers give 2-D data its own similarity, grids and buffer."""
        return self.train.X.shape[1:] == (2,)

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(*self.train, *self.val, *self.test)

    def classes_during(self, interval: int) -> list[int]:
        return list(np.unique(self.train.y[self.train.interval == interval]).tolist())

    def domain_ends(self) -> list[int]:
        """The last interval of each domain. A domain ends when its classes start over."""
        ends, shown = [], set[int]()
        for interval in range(self.n_intervals):
            classes = self.classes_during(interval)
            if shown.issuperset(classes):
                ends.append(interval - 1)
                shown.clear()
            shown.update(classes)
        return [*ends, self.n_intervals - 1]

    def require_rows(self, rows: Rows, kind: str, n_intervals: int) -> None:
        """Refuse held-out rows that miss one of the first `n_intervals`."""
        if missing := set(range(n_intervals)) - set(rows.interval.tolist()):
            raise MemheadError(
                f"{self.name} has no {kind} rows for interval {min(missing) + 1}, which teaches "
                f"{self.labels[self.classes_during(min(missing))[0]]!r}. Give more rows of it."
            )

    def describe(self) -> dict[str, Any]:
        """Describe it in JSON values."""
        return {
            "name": self.name,
            "fingerprint": self.fingerprint,
            "shape": list(self.train.X.shape[1:]),
            "rows": {"train": len(self.train.y), "val": len(self.val.y), "test": len(self.test.y)},
            "labels": self.labels,
            "intervals": [
                [self.labels[number] for number in self.classes_during(interval)]
                for interval in range(self.n_intervals)
            ],
        }


def digest(*parts: Array | str) -> str:
    """A short name for this exact content."""
    total = hashlib.sha256()
    for part in parts:
        array = np.ascontiguousarray(part)
        total.update(f"{array.dtype}{array.shape}".encode())
        total.update(array.reshape(-1).view(np.uint8).data)
    return total.hexdigest()[:16]
