"""Step 1 of the read-out: the scale of each feature, derived from all classes' moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.units import ClassUnits

Doubles = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class FeatureScale:
    """Maps x to (x − centre)·factors, where a row lies about 1 from its class's nearest key."""

    centre: Doubles
    factors: Doubles
    dimensions: float
    """How many features count, in effect."""
    spread: float
    """The mean squared length of the scaled rows."""

    def wideness(self, constants: ReadoutConstants) -> float:
        """Near 0 for a table of a few columns, and near 1 for an encoder's vectors."""
        return self.dimensions / (self.dimensions + constants.half_wide)

    def rows(self, vectors: Floats, dtype: np.dtype[Any], farthest: float) -> Floats:
        # The centre is taken off in two parts, as float32 may not hold all of its digits.
        most = self.centre.astype(dtype)
        scaled: Floats = vectors.astype(dtype, copy=False) - most
        scaled -= (self.centre - most).astype(dtype)
        scaled *= self.factors.astype(dtype)
        return np.clip(scaled, -farthest, farthest, out=scaled)

    def keys(self, units: ClassUnits, dtype: np.dtype[Any]) -> Floats:
        scaled: Floats = units.keys * self.factors.astype(dtype)
        scaled += ((units.origin - self.centre) * self.factors).astype(dtype)
        return scaled


def fit_scaling(classes: Sequence[ClassUnits], constants: ReadoutConstants) -> FeatureScale:
    """Divide each feature by its local deviation, and weigh it by how well it tells classes."""
    rows = np.array([units.rows for units in classes], np.float64)
    total_rows = float(rows.sum())
    means = np.stack([units.mean for units in classes])
    centre = rows @ means / total_rows
    between = rows @ (means - centre) ** 2
    scatter = between + np.sum([units.scatter for units in classes], axis=0)
    # Below this, a variance is what rounding left of a constant, or too small for float32 keys.
    share, least = constants.least_deviation
    varies = scatter > total_rows * np.maximum(share * np.abs(centre), least) ** 2
    if not varies.any():
        # One point has no scale but its own length.
        length = max(float(np.linalg.norm(centre)), least) if centre.any() else 1.0
        factors = np.full_like(centre, 1 / (length * constants.prior_variance**0.5))
        return FeatureScale(centre, factors, len(centre), 1.0)

    variance = scatter[varies] / (total_rows - 1)
    pairs = total_rows - len(classes)
    local = ((rows - 1) @ np.stack([units.local_variance for units in classes]))[varies]
    local += constants.prior_rows * constants.prior_variance * variance
    local /= pairs + constants.prior_rows
    divisors = _shrunk(
        local + constants.variance_floor * variance, pairs or total_rows - 1, constants
    )
    weights = _weights(between[varies] / scatter[varies], len(classes), total_rows, constants)

    # A feature that has been constant gets a typical scale, so that a change in it looks far.
    squares = np.full_like(centre, np.exp(-np.log(divisors).mean()))
    squares[varies] = weights**2 / divisors
    squares /= local @ squares[varies]
    return FeatureScale(
        centre, np.sqrt(squares), float(weights @ weights), float(variance @ squares[varies])
    )


def _shrunk(variances: Doubles, samples: float, constants: ReadoutConstants) -> Doubles:
    """Pull variances together by as much of their spread as sampling would explain."""
    logs = np.log(variances)
    sampling = 2 / samples + 3 / samples**2  # The variance of log χ², nearly.
    # The features of a wide vector are mostly of one kind, and those that are seldom active
    # have variances far less certain than χ² says.
    by_chance, half_width = constants.variance_shrinkage
    sampling += by_chance * len(logs) / (len(logs) + half_width)
    kept = 1 - sampling / max(float(logs.var()), sampling)
    shrunk: Doubles = np.exp(logs.mean() + kept * (logs - logs.mean()))
    return shrunk


def _weights(shares: Doubles, classes: int, rows: float, constants: ReadoutConstants) -> Doubles:
    """Weigh features by the share of their variance that lies between classes. The most is 1."""
    if classes == 1 or rows == classes:
        return np.ones_like(shares)
    # A useless feature gets this share by chance. The excess is kept smoothly above zero.
    chance = (classes - 1) / (rows - 1)
    excess = shares - chance
    relevance = excess + np.hypot(excess, chance * np.sqrt(2 / (classes - 1)))
    weights = relevance / (relevance + constants.relevance_knee * relevance.mean())
    floored: Doubles = weights / weights.max() + constants.least_weight
    return floored / (1 + constants.least_weight)
