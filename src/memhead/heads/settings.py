"""Checks shared by the heads' settings."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

from memhead.errors import MemheadError


def settle_number(
    settings: Any, name: str, kind: type[int] | type[float], least: float, *, above: bool = False
) -> None:
    """Check one field of a frozen dataclass, and store it as a plain `int` or `float`."""
    value = getattr(settings, name)
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    in_range = is_number and math.isfinite(value) and (value > least if above else value >= least)
    if not in_range or (kind is int and value >= 2**62):
        what = "a whole number" if kind is int else "a number"
        bound = "" if least == -math.inf else f" {'above' if above else 'of at least'} {least:g}"
        raise MemheadError(f"{name} must be {what}{bound}, not {value!r}.")
    object.__setattr__(settings, name, kind(value))
