"""What every view offers. The export runs `part`, `features`, `points` and `Kernel.of`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import Examples
from memhead.heads.growing.memory.layout import Layout

_VALUES_AT_ONCE = 2**16


class Kernel(NamedTuple):
    """Of a squared distance s, it is width / (width + s), or else exp(−√((s + blur) / width))."""

    width: float = 1.0
    blur: float = 0.0
    """Above zero for the second, which suits tables. It rounds a peak that float32 would garble."""
    weight: float = 1.0
    """What it is multiplied by. Those of a row's views add up to 1, with the product below."""
    joint: float = 0.0
    """So much of its product with the sum of the views before it is added, to let them interact."""

    @property
    def contrast(self) -> float:
        """How much more alike a row is to itself than to a usual other one."""
        if self.blur:
            near, far = (math.exp(-math.sqrt((it + self.blur) / self.width)) for it in (0, 1))
            return self.weight * (near - far)
        return self.weight / (1 + self.width)

    def of(self, distances: Floats) -> Floats:
        values: Floats = distances + (self.blur or self.width)
        if not self.blur:
            return np.divide(self.weight * self.width, values, out=values)
        values = np.sqrt(values, out=values)
        values *= -(self.width**-0.5)
        values = np.exp(values, out=values)
        return values if self.weight == 1 else values * self.weight


class View(Protocol):
    """A part of a row, as a point. Two rows have a mean squared distance of 1."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def metric(self) -> Floats:
        """What the features are multiplied by: a factor for each, or a matrix."""

    @property
    def sources(self) -> NDArray[np.int64]:
        """The column of its part that each feature is made from."""

    @property
    def is_narrow(self) -> bool:
        """Whether rows may tie, or differ only a little, as a table's do."""

    @property
    def dtype(self) -> Any: ...

    @property
    def values_a_row(self) -> int:
        """The size of its largest working array."""

    @property
    def width(self) -> int:
        """The size of a point."""

    def part(self, layout: Layout, vectors: Any, width: int) -> Floats:
        """Return what it reads of some `Vectors`, with NaN in a gap."""

    def part_of(self, examples: Examples) -> Floats: ...

    def features(self, part: Floats) -> Floats: ...

    def points(self, part: Floats) -> Floats: ...

    def spreads(self, examples: Examples) -> Floats:
        """The mean squared distance from each example that is a mean to its rows, or else 0.

        It is added to every squared distance to that example. Otherwise a mean of many wide rows
        is nearer to everything than any real row is.
        """


def summed(views: Sequence[View], distances: Sequence[Any]) -> Floats:
    """Return the kernel between rows, from their squared distances in each view."""
    total = views[0].kernel.of(distances[0])
    for view, own in zip(views[1:], distances[1:], strict=True):
        values, joint = view.kernel.of(own), view.kernel.joint
        total = values + (total * (1 + joint * values) if joint else total)
    return total


def shares_of(views: Sequence[View]) -> list[float]:
    """How much each view counts when rows are ranked by their distance."""
    contrasts = [view.kernel.contrast for view in views]
    return [it / sum(contrasts) for it in contrasts]


def weighted(views: Sequence[View], distances: Sequence[Floats]) -> Floats:
    """Return one squared distance for all views."""
    if len(views) == 1:
        return distances[0]
    first, *others = (it * share for share, it in zip(shares_of(views), distances, strict=True))
    return sum(others, first)


def applied(metric: Floats, features: Floats) -> Floats:
    return features * metric if metric.ndim == 1 else features @ metric


def in_parts(function: Callable[[Floats], Floats], part: Floats) -> Floats:
    """A table's features pass through arrays that are many times their size."""
    step = max(len(part) * _VALUES_AT_ONCE // max(part.size, 1), 1)
    starts = range(0, max(len(part), 1), step)
    return np.concatenate([function(part[start : start + step]) for start in starts])


def points_of(view: View, examples: Examples) -> Floats:
    return in_parts(view.points, view.part_of(examples))
