"""A test with no held-out rows: keys that are still whole rows are each left out in turn."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.confidence import levels_of, outcomes_of, refit_sharpness
from memhead.heads.growing.freezing import small_class_terms
from memhead.heads.growing.readout import Readout, compare, measure_nearest


class LeftOut(NamedTuple):
    """Some units, and the energies and levels that their keys would have had as new rows."""

    units: NDArray[np.intp]
    truth: NDArray[np.intp]
    energies: Floats
    levels: Floats


def leave_one_out(readout: Readout, most: int) -> LeftOut:
    """Measure up to `most` keys, each against its own class without it and against all others."""
    fair = [fair_keys(units.counts) for units in readout.classes]
    truth = np.repeat(np.arange(len(fair)), [len(places) for places in fair])
    chosen = np.linspace(0, len(truth) - 1, min(most, len(truth))).astype(np.intp)
    truth, places = truth[chosen], np.concatenate(fair)[chosen]
    units = np.array(readout.starts)[truth] + places

    keys = [readout.keys(index)[places[truth == index]] for index in range(len(fair))]
    energies, _ = measure_nearest(readout, np.concatenate(keys))
    for index in np.unique(truth).tolist():
        own, system = truth == index, readout.system(index)
        slope, offset = small_class_terms(readout.classes[index].rows - 1, readout.constants)
        errors = system.left_out_errors[places[own]]
        energies[own, index] = compare(errors, slope, offset)
    lowest = energies.min(axis=1, keepdims=True)
    levels = levels_of(lowest, readout.usual_offset, readout.constants)
    return LeftOut(units, truth, energies, levels)


def with_fitted_sharpness(readout: Readout, wide_trust: float = 0) -> Readout:
    """Fit a plain read-out's sharpness if that is cheap: any input needs most of a few classes."""
    constants = readout.constants
    if not 1 < len(readout.classes) <= constants.most_refitted_classes:
        return readout
    _, truth, energies, levels = leave_one_out(readout, constants.left_out_keys)
    trust = constants.sharpness_trust + wide_trust * readout.scaling.wideness(constants)
    outcomes = outcomes_of(energies, levels, truth, constants)
    return replace(readout, curve=refit_sharpness(readout.curve, outcomes, trust, constants))


def fair_keys(counts: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return the keys that are newer than any merged one.

    An older key of one row is no fair sample: it has stayed whole because it is unusual.
    """
    if len(counts) <= 2:  # A lone key would be left.
        return np.empty(0, np.intp)
    merged = np.flatnonzero(counts > 1)
    return np.arange(merged[-1] + 1 if len(merged) else 0, len(counts))
