"""From units to the arrays of the plain read-out."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing import kriging
from memhead.heads.growing.confidence import Curve
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.priors import automatic
from memhead.heads.growing.readout import Readout, fold
from memhead.heads.growing.scaling import FeatureScale
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.units import ClassUnits


def freeze(
    classes: Sequence[ClassUnits],
    layout: Layout,
    scaling: FeatureScale,
    constants: ReadoutConstants,
    dtype: Any,
) -> Readout:
    """Return the read-out of these classes, in this order, with the default curve."""
    if not layout.dense(len(scaling.centre)):
        constants = replace(constants, match_radius=constants.table_match_radius)
    starts = [0, *itertools.accumulate(len(units.counts) for units in classes)]

    @functools.cache
    def folded_keys() -> Floats:
        narrow = fold(scaling.centre[None], constants).shape[1]
        folded = np.empty((starts[-1], narrow + 2), dtype)
        for units, (start, end) in zip(classes, itertools.pairwise(starts), strict=True):
            folded[start:end, :-2] = fold(scaling.keys(units, dtype), constants)
        folded[:, -2], folded[:, -1] = 1, np.vecdot(folded[:, :-2], folded[:, :-2])
        folded.flags.writeable = False
        return folded

    counts = np.concatenate([units.counts for units in classes])
    noise = constants.noise / counts**constants.noise_decay
    # The newest keys count most, so that teaching a row again under another label corrects it.
    ages = np.repeat(starts[1:], np.diff(starts)) - np.arange(len(counts))
    votes = counts + constants.newest_votes / ages
    rows = np.array([units.rows for units in classes])
    slopes, offsets = small_class_terms(rows, constants)
    usual_offset = float(np.average(offsets, weights=rows))

    @functools.cache
    def system(index: int) -> kriging.System:
        own_noise = noise[starts[index] : starts[index + 1]]
        return kriging.solve(scaling.keys(classes[index], dtype), own_noise, constants)

    # From few rows, the spacing is an uncertain guess.
    n_rows, (for_a_class, for_the_head) = int(rows.sum()), constants.unknown_margins
    margin = max(for_a_class * (len(classes) / n_rows) ** 2, for_the_head / (n_rows + 2))
    usual_slope, _ = small_class_terms(n_rows / len(classes), constants)
    return Readout(
        constants=constants,
        layout=layout,
        scaling=scaling,
        classes=tuple(classes),
        rows=rows,
        usual_priors=automatic(rows, constants.new_label_rows),
        starts=starts,
        folded_keys=folded_keys,
        counts=counts,
        noise=noise,
        votes=votes.astype(dtype),
        slopes=slopes.astype(dtype),
        offsets=offsets.astype(dtype),
        usual_offset=usual_offset,
        system=system,
        curve=_default_curve(scaling, len(counts), len(classes), usual_slope, constants),
        unknown_energy=usual_slope * (constants.unknown_energy + margin) - usual_offset,
    )


def small_class_terms(rows: Any, constants: ReadoutConstants) -> tuple[Any, Any]:
    """Return the slope and the offset of the energy of a class of so many rows."""
    return 1 + constants.slope_rows / rows, np.log(1 + constants.small_class_rows / rows)


def _default_curve(
    scaling: FeatureScale,
    n_units: int,
    n_classes: int,
    usual_slope: float,
    constants: ReadoutConstants,
) -> Curve:
    """Guess the curve from the head's sizes. The powers are a regression over many data sets."""
    sizes = np.log([scaling.dimensions, scaling.spread, n_units / n_classes, n_classes])
    log_sharpness = math.log(constants.sharpness) + float(sizes @ constants.sharpness_powers)
    # Where all classes are small, the slope of their energies is no sign of certainty.
    log_sharpness -= math.log(usual_slope) / 2
    tilt = constants.tilt * scaling.wideness(constants) / usual_slope
    return Curve(log_sharpness, 1.0, tilt)
