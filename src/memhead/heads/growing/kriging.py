"""How far an input is from one class: the error of the best blend of the class's keys.

With g(s) = log(1 + s/reach) / (2·log(1 + 1/reach)) of a squared distance s, and a doubt λⱼ of
each key, the error is the variance of ordinary kriging:

    D(x) = min over Σβ = 1 of  2·Σⱼ βⱼ g(x, kⱼ) − Σᵢⱼ βᵢβⱼ g(kᵢ, kⱼ) + Σⱼ λⱼβⱼ²  =  bᵀA⁻¹b,

where b = [g(x, k), 1] and A = [[g(k, k) − diag λ, 1], [1, 0]]. Were g linear, D would be the
squared distance to the flat hull of the keys. The logarithm leaves far keys out of the blend, so
a class may be curved, or lie in several places.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.settings import Constants
from memhead.heads.growing.units import ClassUnits

LEAST_ERROR = 1e-6


class ClassShape(NamedTuple):
    """One class, made ready to measure inputs."""

    targets: Floats
    """The scaled keys, from `as_targets`."""
    inverse: Floats
    """A⁻¹."""
    stretch: float
    """What the log of its error is multiplied by."""
    allowance: float
    """The log of the error that is normal for this class, beside others."""
    votes: Floats
    """What each key counts for when an input repeats it."""
    left_out: Floats
    """The energy of each key if the class lacked it. Meaningless for a lone key."""


def shape_class(units: ClassUnits, keys: Floats, constants: Constants) -> ClassShape:
    """Prepare a class from its scaled keys, at their precision."""
    size = len(keys)
    targets = as_targets(keys)
    doubts = constants.noise / units.counts**constants.noise_decay
    system = _variogram(squared_distances(as_queries(keys), targets), constants)
    system = np.vstack([system, np.ones(size + 1)])
    np.fill_diagonal(system, np.append(-doubts, 0))
    inverse = np.linalg.inv(system)

    # The error at key j, were it left out, is −1/A⁻¹ⱼⱼ − λⱼ.
    errors = -1 / inverse.diagonal()[:size] - doubts if size > 1 else np.ones(1)
    errors = np.maximum(errors, LEAST_ERROR)
    prior = constants.prior_keys
    looseness = constants.looseness * math.log((errors.sum() + prior) / (size + prior))
    allowance = looseness + math.log(small_class_factor(units.rows, constants))
    fewer = max(units.rows - 1, 1)
    left_out = small_class_stretch(fewer, constants) * np.log(errors) - looseness
    left_out -= math.log(small_class_factor(fewer, constants))

    # The newest keys count most, so that teaching a row again under another label corrects it.
    votes = units.counts + 2 / np.arange(size, 0, -1)
    return ClassShape(
        targets,
        inverse.astype(keys.dtype),
        small_class_stretch(units.rows, constants),
        allowance,
        votes.astype(keys.dtype),
        left_out,
    )


def small_class_factor(rows: int, constants: Constants) -> float:
    """Return how many times the error of a large class is normal for a class of so many rows."""
    return 1 + constants.small_class_rows / rows


def small_class_stretch(rows: float, constants: Constants) -> float:
    """Return how much less the log errors of a class of so many rows differ, near it and far."""
    return 1 + constants.stretch_rows / rows


def krige(shape: ClassShape, queries: Floats, constants: Constants) -> tuple[Floats, Floats]:
    """Return each query's energy, stretch·log D − allowance, and the votes of keys it repeats."""
    distances = squared_distances(queries, shape.targets)
    repeats = distances <= constants.match_radius
    votes = repeats @ shape.votes if repeats.any() else np.zeros(len(queries), queries.dtype)
    terms = _variogram(distances, constants)
    errors = np.einsum("ij,ij->i", terms @ shape.inverse, terms)
    return shape.stretch * np.log(np.maximum(errors, LEAST_ERROR)) - shape.allowance, votes


def _variogram(distances: Floats, constants: Constants) -> Floats:
    """Return [g(distances), 1]."""
    values = distances * (1 / constants.reach)
    values += 1
    np.log(values, out=values)  # Several times as fast as log1p.
    terms = np.empty((len(distances), distances.shape[1] + 1), distances.dtype)
    terms[:, -1] = 1
    np.multiply(values, 0.5 / math.log1p(1 / constants.reach), out=terms[:, :-1])
    return terms
