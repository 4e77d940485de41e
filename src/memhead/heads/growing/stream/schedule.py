"""How many rows of a stream wait for the next fit."""

from __future__ import annotations

from dataclasses import dataclass

from memhead.heads.growing.views.time import Drift

_TOO_FEW, _ENOUGH = 16, 1000
"""Between these numbers of examples, the features' scales gain most from each new fit."""
_SHORT, _WITH_DRIFT, _LONG = 64, 256, 4096
_MEMORY = 1000
"""The usual error is the mean over about so many rows."""
_RISE, _LEAST_RISE = 1.25, 0.02
"""Errors are allowed up to this factor of their usual share, plus the second number."""
_ALARM, _BY_CHANCE = 4.0, 30.0
"""So many errors beyond that are a change, plus the second number times their usual share."""
_DELAY = 24
"""A fit needs so many more rows to see what the change was."""


def shortest_wait(n_units: int) -> int:
    """After a change. A fit takes longer the more units there are."""
    return max(n_units // 4, _SHORT)


def longest_wait(n_examples: int) -> int:
    """The memory keeps a bounded number of examples, and so this is bounded too."""
    return min(3 * n_examples, max(n_examples // 4, _LONG))


def usual_wait(n_examples: int, shortest: int, drift: Drift | None, is_steady: bool) -> int:
    """While no `Watch` sees a change. `is_steady` if the last fit found clearly no drift."""
    longest = longest_wait(n_examples)
    if drift:  # After a sudden change, the best horizon grows with the rows since.
        return min(max(int(drift.horizon), _WITH_DRIFT, shortest), n_examples, longest)
    if n_examples < _TOO_FEW or (is_steady and n_examples >= _ENOUGH):
        return longest
    return min(n_examples, longest)


@dataclass(slots=True)
class Watch:
    """Notices a change by a new label, or by a cumulative sum of the wrong guesses.

    With each row, excess ← max(excess + error − allowed share, 0).
    """

    n_rows: int = 0
    usual: float = 0.0
    excess: float = 0.0
    since_alarm: int = 0
    """The rows since the first alarm that no fit has followed, with that row. Else 0."""

    def add(self, is_wrong: bool, is_new: bool) -> bool:
        """Note a guess, and whether its row has a new label. Return whether a fit is due."""
        self.n_rows += self.n_rows < _MEMORY
        self.usual += (is_wrong - self.usual) / self.n_rows
        excess = self.excess + is_wrong - _RISE * self.usual - _LEAST_RISE
        is_alarm = is_new or excess > _ALARM + _BY_CHANCE * self.usual
        self.excess = 0.0 if is_alarm or excess < 0 else excess
        self.since_alarm += is_alarm or self.since_alarm > 0
        return self.since_alarm > _DELAY
