"""The time that adapting may take, and how much of it is left."""

from __future__ import annotations

import math
import time
from numbers import Real

from memhead.errors import MemheadError
from memhead.model.feed.inputs import Progress

_LEAST_TUNING = 0.1
"""With a smaller share of the time, tuning would not be worth the rest."""
_MARGIN = 1.15


class Clock:
    def __init__(self, minutes: float | None, progress: Progress | None) -> None:
        is_number = isinstance(minutes, Real) and not isinstance(minutes, bool)
        if minutes is not None and not (is_number and 0 < minutes < math.inf):
            raise MemheadError(f"`minutes` must be a number above 0, not {minutes!r}.")
        self.minutes = None if minutes is None else float(minutes)
        self._progress, self._start = progress, time.monotonic()
        self._expected: float | None = None
        self._has_deadline = False
        self.after_tuning = 0.0
        """The seconds that are expected for the work that follows the tuning."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def deadline(self) -> float | None:
        """When the tuning must end, by `time.monotonic`."""
        if self.minutes is None:
            return None
        reserve = _MARGIN * self.after_tuning
        needed = (self.elapsed + reserve) / (1 - _LEAST_TUNING) / 60
        if needed > self.minutes:
            raise MemheadError(
                f"{self.minutes:g} minutes leave no time to tune: loading, encoding the rows "
                f"again and the estimates take most of {math.ceil(10 * needed) / 10:g}. Give more "
                "`minutes`, or leave that out."
            )
        self._has_deadline = True
        return self._start + 60 * self.minutes - reserve

    def encoded(self, _source: str, n_rows: int, _done: float | None) -> None:
        self.report("Encoding", n_rows)

    def tuned(self, n_rows: int, seconds_left: float) -> None:
        self._expected = self.elapsed + seconds_left + self.after_tuning
        self.report("Tuning", n_rows)

    def report(self, stage: str, n_rows: int) -> None:
        """The share that is reported is one of the whole time, once tuning has shown its pace."""
        if self.minutes and not self._has_deadline and self.elapsed > 60 * self.minutes:
            raise MemheadError(
                f"{self.minutes:g} minutes leave no time to tune: they ran out before it could "
                "start. Give several times as many `minutes`, or leave that out."
            )
        if self._progress:
            done = min(self.elapsed / self._expected, 0.99) if self._expected else None
            self._progress(stage, n_rows, done)
