"""From energies to probabilities, and the fit of that curve to rows of known class."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.kriging import small_class_stretch
from memhead.heads.growing.readout import Readout

LEVELS = (-2.0, 1.0)
LEAST_LOG_ODDS = -60.0
"""Keeps every probability above zero in float32."""
_RIVALS = 64
"""A fit looks at so many runners-up of each row."""
_SURPRISE = 1e-4
"""A fit takes no outcome to be less likely than this, since a label may be wrong."""


class Curve(NamedTuple):
    """A class whose energy is `gap` above the lowest has log odds −(sharpness·gap)^power.

    The sharpness of a row is exp(log_sharpness + tilt·level), where the level says how far the
    row is from its nearest class. No curve changes the order of the classes.
    """

    log_sharpness: float
    power: float
    tilt: float

    def odds(self, gaps: Floats, levels: Floats) -> Floats:
        sharpness = np.exp(self.log_sharpness + self.tilt * levels)
        log_odds = -((gaps * sharpness[:, None]) ** self.power)
        odds: Floats = np.exp(np.maximum(log_odds, LEAST_LOG_ODDS))
        return odds


class Outcomes(NamedTuple):
    """What a curve is fitted to: how close each row's contest was, and whether it ended right."""

    rival_gaps: Floats
    levels: Floats
    right: NDArray[np.bool_]

    def loss(self, curve: Curve) -> float:
        """Return the negative log likelihood of which best guesses were right."""
        confidence = 1 / (1 + curve.odds(self.rival_gaps, self.levels).sum(axis=1))
        return float(-np.log(np.where(self.right, confidence, 1 - confidence) + _SURPRISE).sum())


def outcomes_of(energies: Floats, levels: Floats, truth: NDArray[np.intp]) -> Outcomes:
    """Reduce energies of the shape (rows, classes) to what a fit needs."""
    lowest = np.sort(energies, axis=1)[:, : _RIVALS + 1].astype(np.float64)
    return Outcomes(lowest[:, 1:] - lowest[:, :1], levels, energies.argmin(axis=1) == truth)


def levels_of(energies: Floats, readout: Readout) -> Floats:
    """Return how far each row is from its nearest class, given the plain energies."""
    levels: Floats = np.clip(energies.min(axis=1) + readout.usual_allowance, *LEVELS)
    return levels


def default_curve(readout: Readout) -> Curve:
    """Guess the curve from the head's sizes. The powers are a regression over many data sets."""
    constants, scaling, classes = readout.constants, readout.scaling, readout.classes
    units = sum(len(units.counts) for units in classes) / len(classes)
    sizes = np.log([scaling.dimensions, scaling.spread, units, len(classes)])
    log_sharpness = math.log(constants.sharpness) + float(sizes @ constants.sharpness_powers)
    rows = sum(units.rows for units in classes) / len(classes)
    # Where all classes are small, the stretch of their energies is no sign of certainty.
    stretch = small_class_stretch(rows, constants)
    log_sharpness -= math.log(stretch) / 2
    return Curve(log_sharpness, constants.gap_power, constants.tilt * scaling.wideness / stretch)


def refit_sharpness(guess: Curve, outcomes: Outcomes, trust: float) -> Curve:
    """Move the sharpness as far from the guess as the outcomes warrant.

    A step s in its logarithm must gain trust·s² in log likelihood.
    """
    steps = np.linspace(-2, 2, 33)
    losses = [outcomes.loss(guess._replace(log_sharpness=guess.log_sharpness + s)) for s in steps]
    step = posterior_mean(steps, np.array(losses) + trust * steps**2)
    return guess._replace(log_sharpness=guess.log_sharpness + step)


def posterior_mean(values: Floats, losses: Floats) -> float:
    """Average values by their likelihood. Unlike the best value, this never jumps."""
    return float(np.average(values, weights=np.exp(losses.min() - losses)))
