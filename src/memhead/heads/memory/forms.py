"""Where a Memory Head may part from the paper's algorithms, and the forms that have names."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple, TypeVar

Settings = TypeVar("Settings", bound=Any)


class Form(NamedTuple):
    """With every switch off, the head follows Algorithms 1 and 2 as printed.

    A user names one of `FORMS`. The benchmarks turn single switches, to find what each is worth.
    """

    flat_attention: bool = False
    """Attention sees a cosine divided by √d."""
    loose_matches: bool = False
    """So does the test against τα, which every row then fails once √d > 1/τα."""
    rbf_by_width: bool = False
    """The RBF is exp(−‖x − k‖² / σ√d)."""
    rough_key_step: bool = False
    """Eq. 5 adds βx̂ for a cosine, not only its part across the key, and half of β∇sim for RBF."""
    keeps_winner: bool = False
    """A unit that is taken over does not win the row, and so stays old and weak until it wins one.
    In a batch of several rows, wins are counted anew once the keys have moved."""
    answers_first: bool = False
    """The output comes from the keys and memories as the batch found them."""
    drawn_by_size: bool = False
    """First values lie within ±1/√n, for a key or a memory of n numbers."""
    decays_all: bool = False
    """Weight decay reaches every unit at every step."""
    keys_by_gradient: bool = False
    """MH_g: the loss trains the δ attended keys at the rate β, with no Eq. 5 and no scramble."""
    all_memories: bool = False
    """MH_M: all δ attended memories learn."""

    def in_paper_terms(self, settings: Settings, width: int) -> Settings:
        """Return the γ, τα, σ and β with which the paper's formulas give this form's values."""
        root, changes = math.sqrt(width), {}
        if settings.similarity == "cosine":
            if self.flat_attention:
                changes["sharpness"] = settings.sharpness / root
            if self.loose_matches:  # No cosine lies outside ±2, and the product stays finite.
                changes["match_threshold"] = min(max(settings.match_threshold * root, -2), 2)
        elif settings.similarity == "rbf":
            if self.rbf_by_width:
                changes["rbf_width"] = math.sqrt(settings.rbf_width * root / 2)
            if self.rough_key_step:
                changes["key_rate"] = settings.key_rate / 2
        return dataclasses.replace(settings, **changes) if changes else settings


FORMS = {
    "paper": Form(),
    # `mh.layers.Linear` of sailab-code/memory_head, with shared keys, under `torch.optim.SGD`.
    "authors": Form(
        flat_attention=True,
        loose_matches=True,
        rbf_by_width=True,
        rough_key_step=True,
        keeps_winner=True,
        answers_first=True,
        drawn_by_size=True,
        decays_all=True,
    ),
}
