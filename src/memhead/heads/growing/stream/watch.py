"""Noticing that a stream has changed, from the guesses that were wrong."""

from __future__ import annotations

from dataclasses import dataclass

_MEMORY = 1000
"""The usual error is the mean over about so many rows."""
_RISE, _LEAST_RISE = 1.25, 0.02
"""Errors count as unusual beyond this factor of the usual share, plus the second number."""
_ALARM = 4.0
"""So many unusual errors are a change, and more the more errors vary by chance."""


@dataclass(slots=True)
class Watch:
    """A cumulative sum test: excess ← max(excess + error − allowed share, 0)."""

    n_rows: int = 0
    usual: float = 0.0
    excess: float = 0.0
    has_changed: bool = False

    def add(self, is_wrong: bool) -> None:
        self.n_rows += self.n_rows < _MEMORY
        self.usual += (is_wrong - self.usual) / self.n_rows
        excess = self.excess + is_wrong - _RISE * self.usual - _LEAST_RISE
        if excess > _ALARM + 30 * self.usual:
            self.has_changed, excess = True, 0.0
        self.excess = excess if excess > 0 else 0.0
