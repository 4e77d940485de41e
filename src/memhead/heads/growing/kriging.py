"""Step 3 of the read-out: the error that the best blend of one class's keys leaves of an input.

With the variogram g(s) = log(1 + s/reach) / (2·log(1 + 1/reach)) of a squared distance s, and a
noise λⱼ of each key, the error is the variance of ordinary kriging:

    D(x) = min over Σβ = 1 of  2·Σⱼ βⱼ g(x, kⱼ) − Σᵢⱼ βᵢβⱼ g(kᵢ, kⱼ) + Σⱼ λⱼβⱼ²  =  bᵀA⁻¹b,

where b = [g(x, k), 1] and A = [[g(k, k) − diag λ, 1], [1, 0]]. Were g linear, D would be the
squared distance to the flat hull of the keys. The logarithm leaves far keys out of the blend, so
a class may be curved, or lie in several places.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.settings import ReadoutConstants


class System(NamedTuple):
    """A⁻¹ of one class, in the form D = gᵀ·quadratic·g + linear·g + constant."""

    keys: Floats
    """Scaled, and from `as_targets`."""
    quadratic: Floats
    linear: Floats
    constant: Any
    left_out_errors: Floats
    """D at each key, if the class lacked it."""


def solve(keys: Floats, noise: Floats, constants: ReadoutConstants) -> System:
    """Invert A for scaled keys. The result has their precision."""
    size, (inverse, targets) = len(keys), bordered_inverse(keys, noise, constants)
    # The error at key j, were it left out, is −1/A⁻¹ⱼⱼ − λⱼ.
    errors = -1 / inverse.diagonal()[:size] - noise if size > 1 else np.ones(1)
    return System(
        targets,
        inverse[:-1, :-1].astype(keys.dtype),
        (inverse[-1, :-1] + inverse[:-1, -1]).astype(keys.dtype),
        float(inverse[-1, -1]),
        np.maximum(errors, constants.least_error),
    )


def bordered_inverse(
    keys: Floats, noise: Floats, constants: ReadoutConstants
) -> tuple[Floats, Floats]:
    """Return A⁻¹ in float64, and the keys from `as_targets`."""
    targets = as_targets(keys)
    matrix = np.ones((len(keys) + 1,) * 2)
    matrix[:-1, :-1] = variogram(squared_distances(as_queries(keys), targets), constants)
    np.fill_diagonal(matrix, np.append(-noise, 0))
    return np.linalg.inv(matrix), targets


def measure(system: System, distances: Floats, constants: ReadoutConstants) -> Floats:
    """Return D, given the squared distances to the class's keys along the last axis."""
    g = variogram(distances, constants)
    weighted = g @ system.quadratic
    weighted += system.linear
    errors: Floats = np.maximum(np.vecdot(weighted, g) + system.constant, constants.least_error)
    return errors


def variogram(distances: Floats, constants: ReadoutConstants) -> Floats:
    values: Floats = distances * (1 / constants.reach)
    values += 1
    values = np.log(values, out=values)  # Several times as fast as log1p.
    values *= 0.5 / math.log1p(1 / constants.reach)
    return values
