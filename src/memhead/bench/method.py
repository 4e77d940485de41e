"""A method as the protocol sees it: how to make it, and which settings to try."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from memhead.bench.streams.stream import Array
from memhead.errors import MemheadError, choices_hint

Settings: TypeAlias = dict[str, Any]
Grid: TypeAlias = dict[str, Sequence[Any]]

_MOST_COMBINATIONS = 10_000


class Learner(Protocol):
    """The one interface. Classes are numbered from 0, and a call teaches one interval."""

    def partial_fit(self, X: Array, y: Array) -> object: ...

    def predict(self, X: Array) -> Array: ...

    @property
    def n_bytes(self) -> int:
        """All that it must keep to go on learning: weights, buffers and statistics."""


@dataclass(frozen=True)
class Method:
    make: Callable[..., Learner]
    """Takes `seed`, and one value for each name in `grid`."""
    grid: Grid = field(default_factory=dict)
    suggested: Sequence[Settings] = ()
    """The papers' own best settings. They are drawn first, and so win ties."""
    is_random: bool = True
    """If not, one run stands for all seeds."""
    answers_midway: bool = True
    """If not, it is asked only after the last interval."""
    refits: bool = False
    """Whether it is fitted anew before it answers, and so is asked only at a full test."""
    version: str = ""
    """Whatever else shapes its results, so that a trial is never mistaken for another."""

    def draws(self, count: int) -> list[Settings]:
        """Up to `count` distinct settings, the same each time. A larger count only adds more.

        The values of the grid's first setting take turns, so that a few draws still try every
        learning rate.
        """
        drawn = [it for i, it in enumerate(self.suggested) if it not in self.suggested[:i]]
        if not self.grid:
            return drawn[:count] or [{}]
        rng = np.random.default_rng(0)
        leading, *others = self.grid
        values = self.grid[leading]
        for combinations in zip(*(self._combinations(others, rng) for _ in values), strict=True):
            for value, rest in zip(values, combinations, strict=True):
                if (settings := {leading: value} | rest) not in drawn:
                    drawn.append(settings)
            if len(drawn) >= count:
                break
        return drawn[:count]

    def _combinations(self, names: list[str], rng: np.random.Generator) -> Iterator[Settings]:
        """Every combination of these settings, in a random order."""
        sizes = [len(self.grid[name]) for name in names]
        total = math.prod(sizes)
        for number in rng.choice(total, min(total, _MOST_COMBINATIONS), replace=False):
            places = np.unravel_index(number, sizes) if sizes else ()
            yield {name: self.grid[name][int(i)] for name, i in zip(names, places, strict=True)}


def fixed(settings: Mapping[str, Any]) -> Grid:
    """The grid that holds only `settings`."""
    return {name: (value,) for name, value in settings.items()}


def check_names(wanted: Iterable[str], known: Sequence[str]) -> list[str]:
    """Return the `wanted` names once each, or all the `known` ones if none is wanted."""
    names = list(dict.fromkeys(wanted))
    for name in names:
        if name not in known:
            hint = choices_hint(name, known, most=len(known))
            raise MemheadError(f"This suite has no method {name!r}. {hint}")
    return names or list(known)
