"""The view of an encoder's features, or of any wide array."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import Examples
from memhead.heads.growing.memory.layout import WIDE, Layout
from memhead.heads.growing.views.scale import factors_of
from memhead.heads.growing.views.view import Kernel

FARTHEST = 1e6
"""Points are clipped here, so that their squares are finite in float32."""


class DenseView(NamedTuple):
    centre: Floats
    metric: Floats
    kernel: Kernel = Kernel()

    @property
    def sources(self) -> NDArray[np.int64]:
        return np.arange(len(self.centre))

    @property
    def is_narrow(self) -> bool:
        return len(self.centre) < WIDE

    @property
    def dtype(self) -> Any:
        """Among few features, neighbours are too close for float32 to tell them apart."""
        return np.float64 if self.is_narrow else self.metric.dtype.type

    @property
    def values_a_row(self) -> int:
        return len(self.centre)

    @property
    def width(self) -> int:
        return len(self.centre)

    def part(self, layout: Layout, vectors: Any, width: int) -> Floats:
        # The centre is taken off in two parts, as float32 may not hold all of its digits.
        most = self.centre.astype((values := vectors.values).dtype)
        own = values[:, : len(most)] if len(most) < width else values
        offsets: Floats = own - most - (self.centre - most).astype(values.dtype)
        return offsets.astype(self.dtype, copy=False)

    def part_of(self, examples: Examples) -> Floats:
        offsets: Floats = examples.dense + (examples.origin - self.centre).astype(self.dtype)
        return offsets

    def features(self, part: Floats) -> Floats:
        return part

    def points(self, part: Floats) -> Floats:
        points: Floats = np.clip(part * self.metric.astype(self.dtype), -FARTHEST, FARTHEST)
        return points

    def spreads(self, examples: Examples) -> Floats:
        if examples.variances is None:
            return np.zeros(len(examples), self.dtype)
        by_class = examples.variances @ np.square(self.metric, dtype=np.float64)
        found: Floats = (examples.spreads * by_class[examples.truth]).astype(self.dtype)
        return found


def dense_view(sample: Examples) -> DenseView:
    centre = sample.origin + sample.dense.mean(axis=0, dtype=np.float64)
    factors = factors_of(sample.dense, sample.truth)
    if not factors.any():  # One point has no scale but its own length.
        factors += 1 / max(float(np.linalg.norm(centre)) or 1.0, 1e-20)
    return DenseView(centre, factors.astype(np.float32))
