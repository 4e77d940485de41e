"""The plain energies that members would have had as new rows."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.distances import as_queries, squared_distances
from memhead.heads.growing.examples import Examples
from memhead.heads.growing.freezing import small_class_terms
from memhead.heads.growing.kriging import bordered_inverse, variogram
from memhead.heads.growing.members import members_of
from memhead.heads.growing.readout import (
    Readout,
    chunks,
    compare,
    horizon_of,
    measure_nearest,
    part_of,
    rank_unattended,
    shortfalls,
)


def left_out_energies(
    readout: Readout, examples: Examples, held: NDArray[np.intp], scores: Floats | None
) -> Floats:
    """Measure each held example against its own class without it, and against all others."""
    truth, (points, owners) = examples.truth[held], points_of(readout, examples, held)
    groups = {index: np.flatnonzero(truth == index) for index in np.unique(truth).tolist()}
    narrowed = points.astype(readout.dtype)
    energies = np.concatenate(
        [
            measure_nearest(readout, narrowed[part], part_of(scores, part))[0]
            for part in chunks(readout, points)
        ]
    )
    for index, own in groups.items():
        # The allowance for a whole row fewer is more than the loss, and gives the class away.
        slope, offset = small_class_terms(readout.rows[index] - 0.5, readout.constants)
        errors = _left_out_errors(readout, index, points[own], owners[own])
        energies[own, index] = compare(errors, slope, offset)
    if scores is None:
        return energies
    nearest = shortfalls(scores).T
    horizon = horizon_of(nearest, readout.constants)
    return rank_unattended(np.where(nearest <= horizon, energies.T, -np.inf), nearest, horizon).T


def points_of(
    readout: Readout, examples: Examples, held: NDArray[np.intp]
) -> tuple[Floats, NDArray[np.intp]]:
    """Return the held examples as scaled rows, and the unit of each."""
    truth, dense = examples.truth[held], examples.points.shape[1]
    points, owners = np.empty((len(held), len(readout.scaling.centre))), np.empty_like(held)
    for index in np.unique(truth).tolist():
        own = np.flatnonzero(truth == index)
        owners[own] = members_of(readout.classes[index], dense).owners[examples.places[held[own]]]
        points[own] = readout.keys(index)[owners[own]]
    points[:, :dense], scaling = examples.points[held], readout.scaling
    table = readout.layout.features(examples.cells[held]) - scaling.centre[dense:]
    table = (table * scaling.factors[dense:]).clip(-scaling.limits[dense:], scaling.limits[dense:])
    points[:, dense:] = np.where(np.isnan(table), points[:, dense:], table)  # Gaps keep the key's.
    return points, owners


def _left_out_errors(
    readout: Readout, index: int, points: Floats, owners: NDArray[np.intp]
) -> Floats:
    """Return kriging's error at each point, once it is taken out of its unit.

    Without the unit's key, errors have the covariance C(a, b) = b(a)ᵀA⁻¹b(b) − g(a, b). The mean m
    of the unit's other rows then takes C(x, m)² / (C(m, m) + its noise) from C(x, x).
    """
    constants, keys = readout.constants, readout.keys(index).astype(np.float64)
    if len(keys) == 1:  # Its key is taken for what the others would have made.
        alone = variogram(np.square(points - keys).sum(axis=1), constants) * 2
        alone += readout.noise[0]
        return alone
    inverse, targets = bordered_inverse(keys, readout.noise[readout.units(index)], constants)
    n_others = readout.classes[index].counts[owners] - 1
    means = keys[owners] + (keys[owners] - points) / np.maximum(n_others, 1)[:, None]
    sides = [
        np.column_stack(
            [variogram(squared_distances(as_queries(it), targets), constants), np.ones(len(it))]
        )
        for it in (points, means)
    ]
    solved, rows = [side @ inverse for side in sides], np.arange(len(points))

    def form(a: int, b: int) -> Floats:
        without = solved[a][rows, owners] * solved[b][rows, owners] / inverse[owners, owners]
        found: Floats = np.vecdot(solved[a], sides[b]) - without
        return found

    shared = form(0, 1) - variogram(np.square(points - means).sum(axis=1), constants)
    noise = constants.noise / np.maximum(n_others, 1) ** constants.noise_decay
    explained = shared**2 / (form(1, 1) + noise)
    errors: Floats = np.maximum(form(0, 0) - explained * (n_others > 0), constants.least_error)
    return errors
