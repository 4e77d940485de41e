"""The view of a row's time, by which newer rows outweigh older ones near them.

What a label means is taken to wander, as a random walk, during the newest rows. So the kernel
between two rows is multiplied by 1 + min(r, r′), where a row's freshness r rises from 0 to 3 over
the last `horizon` rows. A question is asked now, and is as fresh as any row. Among rows that are
all older than the horizon nothing changes, so nothing is forgotten.

Time is counted in rows, which no unit and no mistyped year can upset.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.arrays import gather
from memhead.heads.growing.memory.examples import Examples, by_class

FRESHEST = 3.0


class Drift(NamedTuple):
    horizon: float
    width: float
    """Keys within about this squared distance count as equally near, and the fresher come first."""

    def freshness(self, lags: Floats) -> Floats:
        found: Floats = FRESHEST * np.clip(1 - lags / self.horizon, 0, 1)
        return found.astype(np.float32)


class Clock(NamedTuple):
    """When some rows are asked."""

    drift: Drift
    lags: Floats | None = None
    """As a column, for rows that are asked in the past. They see no key with a lesser lag."""

    def freshness(self, lags: Floats, places: Any = None) -> Any:
        """Of all keys, or of each row's. It is −1 for a key that is still to come."""
        if self.lags is None:
            own = self.drift.freshness(lags)
            return own if places is None else gather(places, own)
        ages = (lags if places is None else lags[places]) - self.lags
        return np.where(ages < 0, np.float32(-1), self.drift.freshness(ages))

    def of_rows(self, rows: slice) -> Clock:
        return self if self.lags is None else self._replace(lags=self.lags[rows])


def farther(freshness: Any) -> Any:
    """How many times as far a key seems, since it counts less than the freshest."""
    return (1 + FRESHEST) / (1 + np.maximum(freshness, 0.0))


def lags_of(examples: Examples) -> Floats:
    """How many rows are newer than each. One with no time is as new as its class's last before."""
    if examples.times is None:
        return np.zeros(len(examples), np.float32)
    times, every = examples.times.copy(), np.arange(len(examples))
    if (is_gap := np.isnan(times)).any():
        ages = examples.ages
        for own in by_class(examples.truth, every) if ages is None else [np.argsort(-ages)]:
            so_far = np.fmax.accumulate(np.append(-np.inf, times[own]))[1:]
            times[own] = np.where(is_gap[own], so_far, times[own])
    ranks = np.unique(-times, return_inverse=True)[1]
    sizes = np.bincount(ranks, examples.weights)
    lags: Floats = (np.cumsum(sizes) - sizes)[ranks].astype(np.float32)
    return lags
