"""What a user may set, and the constants that are the same for all data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memhead.heads.settings import settle_number


@dataclass(frozen=True)
class GrowingSettings:
    """How much a class may keep. More units are more accurate, larger and slower."""

    max_units: int = 256
    """The most units that a class holds, however many rows it sees."""
    growth: float = 7.0
    """A class of N rows may hold growth·max(√N, N/13) units, up to `max_units`."""

    def __post_init__(self) -> None:
        settle_number(self, "max_units", int, 1)
        settle_number(self, "growth", float, 0, above=True)


@dataclass(frozen=True)
class Constants:
    """Every other number that shapes an answer. A saved head keeps those it was made with.

    Squared distances are in spacings. One spacing is the mean squared distance from a row to
    the nearest key of its class.
    """

    # Learning
    free_values: int = 4096
    """A class need not merge until its keys hold this many numbers: narrow keys are cheap."""
    rows_for_growth: float = 13.0
    """A large class may hold `growth` units for each so many rows, up to the ceiling."""
    least_protected: int = 12
    """A class's newest rows stay units of their own: this many, or more if keys are narrow."""
    metric_period: int = 128
    """The rows between two measurements of a class's feature ranges."""

    # Scaling
    relevance_knee: float = 0.3
    """A feature with this share of the mean relevance gets half weight."""
    least_weight: float = 0.1
    """A feature may matter although its mean is the same in all classes."""
    variance_floor: float = 0.01
    """The share of a feature's total variance that is added to its local variance."""
    kinship: float = 4.0
    """In wide vectors, this much variance among the features' log variances is taken for chance."""
    prior_rows: float = 0.25
    """The weight, in rows, of the guess at the local variance that serves before any is seen."""
    prior_variance: float = 0.8
    """That guess, as a share of the total variance."""

    # Read-out
    attended: int = 8
    """How many of the nearest classes are measured in full."""
    screen_width: int = 128
    """Wide vectors are folded, to no less than this width, to find the nearest classes."""
    reach: float = 3.0
    """Keys are blended as if on a flat surface within about this squared distance."""
    noise: float = 0.5
    """How far a key of one row is doubted."""
    noise_decay: float = 0.75
    """The doubt of a key of n rows is noise / n^noise_decay."""
    small_class_rows: float = 5.0
    """A class of N rows is allowed 1 + small_class_rows / N times the error."""
    stretch_rows: float = 1.0
    """Its log errors differ less, so they are multiplied by 1 + stretch_rows / N."""
    looseness: float = 0.05
    """A class is allowed its own leave-one-out error, to this power, times the error."""
    prior_keys: float = 30.0
    """That error is first averaged with this many errors of 1."""
    match_radius: float = 1e-4
    """Within this squared distance, an input is a row that was taught."""

    # Confidence and unknown
    sharpness: float = 1.57
    """How fast the odds of a class fall with its energy, before the powers below."""
    sharpness_powers: tuple[float, float, float, float] = (0.21, -0.28, 0.2, 0.11)
    """Of the dimensions, the spread, the units of a class, and the classes."""
    gap_power: float = 1.05
    """Odds fall with this power of a gap in energy."""
    tilt: float = 0.8
    """In wide vectors, a gap counts for more where even the nearest class is far."""
    most_rehearsed_classes: int = 16
    """A plain head with no more classes fits its sharpness to its own keys, each left out."""
    unknown_energy: float = 0.15
    """Above this energy a row is unknown."""
    unknown_margins: tuple[float, float] = (0.6, 1.8)
    """What is added to that when a class has few rows, and when the whole head has."""

    # Alignment
    most_centres: int = 6144
    """Alignment solves one linear system, of at most this many equations."""
    kernel_width: float = 5.0
    """The squared distance at which the kernel is one half."""
    ridge: tuple[float, float] = (0.02, 0.6)
    """The ridge, and what is added to it for the share of left-out keys that are missed."""
    score_weight: float = 0.7
    """The first guess at what a class's aligned score takes from its energy."""

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Constants:
        """Undo `asdict`, after JSON has turned tuples into lists."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in values.items()
        }
        return cls(**fields)
