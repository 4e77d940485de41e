"""Step 1 of the read-out: the scale of each feature, derived from all classes' moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.outliers import tamed
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.units import ClassUnits

Doubles = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class FeatureScale:
    """Maps x to (x − centre)·factors, where a row lies about 1 from its class's nearest key."""

    centre: Doubles
    factors: Doubles
    limits: Doubles
    """How far from zero each scaled feature may lie."""
    dimensions: float
    """How many features count, in effect."""
    spread: float
    """The mean squared length of the scaled rows."""
    is_wild: bool = False
    """Whether even keys may lie past the limits."""

    def wideness(self, constants: ReadoutConstants) -> float:
        """Near 0 for a table of a few columns, and near 1 for an encoder's vectors."""
        return self.dimensions / (self.dimensions + constants.half_wide)

    def rows(self, vectors: Floats, dtype: np.dtype[Any]) -> Floats:
        # The centre is taken off in two parts, as float32 may not hold all of its digits.
        most = self.centre.astype(dtype)
        scaled: Floats = vectors.astype(dtype, copy=False) - most
        scaled -= (self.centre - most).astype(dtype)
        scaled *= self.factors.astype(dtype)
        return self._clipped(scaled)

    def keys(self, units: ClassUnits, dtype: np.dtype[Any]) -> Floats:
        scaled: Floats = units.keys * self.factors.astype(dtype)
        scaled += ((units.origin - self.centre) * self.factors).astype(dtype)
        return self._clipped(scaled) if self.is_wild else scaled

    def _clipped(self, scaled: Floats) -> Floats:
        limits = self.limits.astype(scaled.dtype)
        scaled = np.minimum(scaled, limits, out=scaled)
        return np.maximum(scaled, -limits, out=scaled)


class Statistics(NamedTuple):
    """What the classes' moments add up to. The last three are of the features that vary."""

    rows: float
    classes: int
    centre: Doubles
    varies: NDArray[np.bool_]
    variance: Doubles
    between: Doubles
    """The share of the variance that lies between classes."""
    local_scatter: Doubles

    def of_one_point(self, constants: ReadoutConstants) -> FeatureScale:
        """One point has no scale but its own length."""
        centre, least = self.centre, constants.least_deviation[1]
        length = max(float(np.linalg.norm(centre)), least) if centre.any() else 1.0
        length *= constants.prior_variance**0.5
        factors, limits = (np.full_like(centre, it) for it in (1 / length, constants.farthest))
        return FeatureScale(centre, factors, limits, len(centre), 1.0)

    def local_variance(self, constants: ReadoutConstants) -> Doubles:
        pairs, guess = self.rows - self.classes, constants.prior_rows * constants.prior_variance
        return (self.local_scatter + guess * self.variance) / (pairs + constants.prior_rows)

    def weights(self, constants: ReadoutConstants) -> Doubles:
        """Weigh features by the share of their variance between classes. The most is 1."""
        if self.classes in (1, self.rows):
            return np.ones_like(self.between)
        # A useless feature gets this share by chance. The excess is kept smoothly above zero.
        chance = (self.classes - 1) / (self.rows - 1)
        excess = self.between - chance
        relevance = excess + np.hypot(excess, chance * np.sqrt(2 / (self.classes - 1)))
        weights: Doubles = relevance / (relevance + constants.relevance_knee * relevance.mean())
        return weights / float(weights.max())

    def scale(self, weights: Doubles, constants: ReadoutConstants) -> FeatureScale:
        local = self.local_variance(constants)
        divisors = local + constants.variance_floor * self.variance
        divisors = _shrunk(divisors, self.rows - self.classes or self.rows - 1, constants)
        # A feature that has been constant gets a typical scale, so that a change in it looks far.
        squares = np.full_like(self.centre, np.exp(-np.log(divisors).mean()))
        squares[self.varies] = weights**2 / divisors
        squares /= local @ squares[self.varies]
        sizes = float(weights @ weights), float(self.variance @ squares[self.varies])
        limits = np.full_like(squares, constants.farthest)
        return FeatureScale(self.centre, np.sqrt(squares), limits, *sizes)


def fit_scaling(
    classes: Sequence[ClassUnits], layout: Layout, constants: ReadoutConstants
) -> FeatureScale:
    """Divide each feature by its local deviation, and weigh it by how well it tells classes."""
    classes, wild = tamed(classes, layout, constants)
    found = statistics(classes, constants)
    if not found.varies.any():
        return found.of_one_point(constants)
    scale = found.scale(found.weights(constants), constants)
    scale.limits[wild] = constants.wild_farthest
    return replace(scale, is_wild=len(wild) > 0)


def statistics(classes: Sequence[ClassUnits], constants: ReadoutConstants) -> Statistics:
    rows = np.array([units.rows for units in classes], np.float64)
    total = float(rows.sum())
    means = np.fromiter(
        (units.mean for units in classes), (float, len(classes[0].origin)), len(rows)
    )
    centre = rows @ means / total
    means -= centre
    between = rows @ np.square(means, out=means)
    del means  # Of many classes, it is large.
    scatter = between + np.sum([units.scatter for units in classes], axis=0)
    # Below this, a variance is what rounding left of a constant, or too small for float32 keys.
    share, least = constants.least_deviation
    varies = scatter > total * np.maximum(share * np.abs(centre), least) ** 2
    local = (rows - 1) @ np.stack([units.local_variance for units in classes])
    variance, shares = scatter[varies] / max(total - 1, 1), between[varies] / scatter[varies]
    return Statistics(total, len(classes), centre, varies, variance, shares, local[varies])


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
