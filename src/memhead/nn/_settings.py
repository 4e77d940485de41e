"""The options of a memory layer."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

from memhead.errors import MemheadError, check_choice
from memhead.heads.memory.forms import FORMS, Form
from memhead.heads.memory.settings import PRESETS, SIMILARITIES
from memhead.heads.settings import settle_number

Settings = TypeVar("Settings")


@dataclasses.dataclass(frozen=True)
class LayerSettings:
    """`MemoryLinear` describes each field. The papers' symbols are on the right."""

    n_units: int = 10  # m
    top_k: int = 2  # δ
    sharpness: float = 5.0  # γ
    key_rate: float = 1e-3  # β
    match_threshold: float = 0.7  # τα
    min_uses: int = 50  # τμ
    max_age: int = 5000  # τη
    similarity: str = "cosine"
    rbf_width: float = 1.0  # σ
    keys_per_neuron: bool = False
    keys_by_gradient: bool = False  # MH_g
    winner_only: bool = True  # False is MH_M
    scramble: bool = True
    form: str = "paper"  # The settings in older pickles lack it, and so find this value.

    def __post_init__(self) -> None:
        for name, least in {"n_units": 1, "top_k": 1, "min_uses": 0, "max_age": 0}.items():
            settle_number(self, name, int, least)
        settle_number(self, "key_rate", float, 0)
        settle_number(self, "sharpness", float, 0, above=True)
        settle_number(self, "rbf_width", float, 0, above=True)
        settle_number(self, "match_threshold", float, -math.inf)
        check_choice("similarity", self.similarity, SIMILARITIES)
        check_choice("form", self.form, list(FORMS))
        for name in ("keys_per_neuron", "keys_by_gradient", "winner_only", "scramble"):
            check_flag(name, getattr(self, name))

    @property
    def attended(self) -> int:
        """How many units make an output."""
        return min(self.top_k, self.n_units)

    @property
    def switches(self) -> Form:
        return FORMS[self.form]


def with_preset(preset: str | None, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """An option that is given wins over the preset's."""
    if preset is None:
        return options
    check_choice("preset", preset, list(PRESETS))
    return {**PRESETS[preset], **options}


def parse_options(kind: type[Settings], options: Mapping[str, Any]) -> Settings:
    """Build the dataclass `kind`, with a hint for a name that it lacks."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    for name in options:
        check_choice("option", name, names)
    return kind(**options)


def check_flag(name: str, given: object) -> None:
    if not isinstance(given, bool):
        raise MemheadError(f"{name} must be True or False, not {given!r}.")


def check_count(name: str, given: Any) -> int:
    """Return `given` as an `int`, if it is a whole number above zero."""
    if isinstance(given, bool) or not hasattr(given, "__index__") or given < 1:
        raise MemheadError(f"{name} must be a whole number of at least 1, not {given!r}.")
    return int(given)
