"""A test with no held-out rows: keys that are still whole rows are each left out in turn."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.readout import Readout


class Rehearsal(NamedTuple):
    """Some keys, and the energies that they would have had as new rows."""

    units: NDArray[np.intp]
    """Which units they are, counting through all classes in order."""
    truth: NDArray[np.intp]
    energies: Floats


def rehearse(readout: Readout, most: int) -> Rehearsal:
    """Measure up to `most` keys, each against its own class without it and against all others."""
    sizes = np.array([len(units.counts) for units in readout.classes])
    starts = np.cumsum(sizes) - sizes
    fair = [_fair_keys(units.counts) for units in readout.classes]
    truth = np.repeat(np.arange(len(fair)), [len(places) for places in fair])
    chosen = np.linspace(0, len(truth) - 1, min(most, len(truth))).astype(np.intp)
    truth, places = truth[chosen], np.concatenate(fair)[chosen]

    points = np.empty((len(truth), len(readout.scaling.factors)), readout.dtype)
    left_out = np.empty(len(truth))
    for index in np.unique(truth).tolist():
        own = truth == index
        points[own] = readout.scaling.keys(readout.classes[index], readout.dtype)[places[own]]
        left_out[own] = readout.shape(index).left_out[places[own]]
    energies, _ = readout.measure(points)
    energies[np.arange(len(truth)), truth] = left_out
    return Rehearsal(starts[truth] + places, truth, energies)


def _fair_keys(counts: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return the keys that are newer than any merged one.

    An older key of one row is no fair sample: it has stayed whole because it is unusual.
    """
    if len(counts) < 3:  # Too little of the class would be left.
        return np.empty(0, np.intp)
    merged = np.flatnonzero(counts > 1)
    return np.arange(merged[-1] + 1 if len(merged) else 0, len(counts))
