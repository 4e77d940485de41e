"""The Memory Head's settings."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from memhead.errors import MemheadError, check_choice, choices_hint
from memhead.heads.memory.forms import FORMS
from memhead.heads.settings import settle_number

SIMILARITIES = ("cosine", "dot", "rbf")

_TABLE_4 = ("n_units", "top_k", "sharpness", "key_rate", "match_threshold", "min_uses", "max_age")
# The Memory Head paper's best settings. The similarities are from its Section 4.2.
PRESETS: dict[str, dict[str, Any]] = {
    name: dict(zip((*_TABLE_4, "similarity"), values, strict=True))
    for name, values in {
        "cifar100": (10, 1, 1.0, 1e-3, 0.95, 500, 15_000, "cosine"),
        "modes": (8, 2, 25.0, 1e-2, 0.95, 50, 50, "rbf"),
        "ns-imagenet": (25, 5, 1.0, 1e-4, 0.7, 500, 5000, "cosine"),
    }.items()
}


@dataclass(frozen=True)
class MemorySettings:
    """`MemoryHeadClassifier` describes each field. The paper's symbols are on the right."""

    n_units: int = 256  # m
    top_k: int = 3  # δ
    sharpness: float = 25.0  # γ
    key_rate: float = 0.03  # β
    learning_rate: float = 0.3  # ρ
    match_threshold: float = 0.85  # τα
    min_uses: int = 8  # τμ
    max_age: int = 500  # τη
    weight_decay: float = 0.0
    similarity: str = "cosine"
    rbf_width: float = 1.0  # σ
    batch_size: int = 1  # b
    seed: int = 0
    form: str = "paper"
    n_classes: int = 0

    FIXED: ClassVar[tuple[str, ...]] = (
        "n_units", "similarity", "rbf_width", "seed", "form", "n_classes"
    )  # fmt: skip
    """The units, and what is known of their matches, hold only for these values."""

    def __post_init__(self) -> None:
        for name in ("n_units", "top_k", "batch_size"):
            settle_number(self, name, int, 1)
        for name in ("min_uses", "max_age", "seed", "n_classes"):
            settle_number(self, name, int, 0)
        for name in ("key_rate", "learning_rate", "weight_decay"):
            settle_number(self, name, float, 0)
        for name in ("sharpness", "rbf_width"):
            settle_number(self, name, float, 0, above=True)
        settle_number(self, "match_threshold", float, -math.inf)
        if self.similarity not in SIMILARITIES:
            hint = choices_hint(str(self.similarity), SIMILARITIES)
            raise MemheadError(f"There is no similarity {self.similarity!r}. {hint}")
        check_choice("form", self.form, list(FORMS))
        if self.learning_rate * self.weight_decay >= 1:
            raise MemheadError(
                "learning_rate times weight_decay must be under 1, or each step would wipe a "
                "memory. Lower one of them."
            )

    @property
    def attended(self) -> int:
        """How many units make an output: δ, or all of them where there are fewer."""
        return min(self.top_k, self.n_units)
