"""What a user may set, and the constants that are the same for all data."""

from __future__ import annotations

from dataclasses import dataclass

from memhead.heads.settings import settle_number


@dataclass(frozen=True)
class GrowingSettings:
    """How much a class may keep. More units are more accurate, larger and slower."""

    max_units: int = 256
    """The most units that a class holds, however many rows it sees."""
    growth: float = 7.0
    """A class of N rows may hold growth·√N units, up to `max_units`."""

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
    prior_rows: float = 0.25
    """The weight, in rows, of the guess at the local variance that serves before any is seen."""
    prior_variance: float = 0.8
    """That guess, as a share of the total variance."""

    # Read-out
    attended: int = 8
    """How many of the nearest classes are measured in full."""
    screen_width: int = 128
    """Wide vectors are folded, to no less than this width, to find the nearest classes."""
    reach: float = 2.5
    """Keys are blended as if on a flat surface within about this squared distance."""
    noise: float = 0.6
    """How far a key of one row is doubted."""
    noise_decay: float = 0.75
    """The doubt of a key of n rows is noise / n^noise_decay."""
    small_class_rows: float = 4.0
    """A class of N rows is allowed 1 + small_class_rows / N times the error."""
    looseness: float = 0.07
    """A class is allowed its own leave-one-out error, to this power, times the error."""
    match_radius: float = 1e-4
    """Within this squared distance, an input is a row that was taught."""

    # Confidence and unknown
    sharpness: float = 10.0
    aligned_sharpness: float = 6.0
    unknown_energy: float = 0.5

    # Alignment
    most_centres: int = 6144
    """Alignment solves one linear system, of at most this many equations."""
    kernel_width: float = 4.0
    ridge: float = 0.12
    score_weight: float = 0.7
    """What a class's aligned score takes from its energy."""
