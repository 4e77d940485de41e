"""From energies to probabilities, and the fit of that curve to rows of known class."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.settings import ReadoutConstants


class Curve(NamedTuple):
    """A class whose energy is `gap` above the lowest has log odds −(sharpness·gap)^power.

    The sharpness of a row is exp(log_sharpness + tilt·level), where the level says how far the
    row is from its nearest class. No curve changes the order of the classes.
    """

    log_sharpness: float
    power: float
    tilt: float

    def odds(self, gaps: Floats, levels: Floats, constants: ReadoutConstants) -> Floats:
        log_odds = -((gaps * np.exp(self.log_sharpness + self.tilt * levels)) ** self.power)
        odds: Floats = np.exp(np.maximum(log_odds, constants.least_log_odds))
        return odds


class Correction(NamedTuple):
    """What calibration adds to each field of the curve, and to the limit of unknown."""

    log_sharpness: float = 0.0
    power: float = 0.0
    tilt: float = 0.0
    limit: float = 0.0

    def applied_to(self, curve: Curve, share: Any = 1) -> Curve:
        """`share` may be a column, which gives each row a curve of its own."""
        pairs = zip(curve, self, strict=False)
        return Curve(*(value + share * step if step else value for value, step in pairs))


class Outcomes(NamedTuple):
    """What a curve is fitted to: how close each row's contest was, and whether it ended right."""

    rival_gaps: Floats
    levels: Floats
    right: NDArray[np.bool_]

    def loss(self, curve: Curve, constants: ReadoutConstants) -> float:
        """Return the negative log likelihood of which best guesses were right."""
        confidence = 1 / (1 + curve.odds(self.rival_gaps, self.levels, constants).sum(axis=1))
        likelihoods = np.where(self.right, confidence, 1 - confidence)
        return float(-np.log(likelihoods + constants.least_likelihood).sum())


def outcomes_of(
    energies: Floats, levels: Floats, truth: NDArray[np.intp], constants: ReadoutConstants
) -> Outcomes:
    """Reduce energies of the shape (rows, classes) to what a fit needs."""
    lowest = np.sort(energies, axis=1)[:, : constants.rivals + 1].astype(np.float64)
    return Outcomes(lowest[:, 1:] - lowest[:, :1], levels, energies.argmin(axis=1) == truth)


def levels_of(lowest: Floats, usual_offset: float, constants: ReadoutConstants) -> Floats:
    """Return how far each row is from its nearest class, given its lowest plain energy."""
    levels: Floats = np.clip(lowest + usual_offset, *constants.levels)
    return levels


def refit_sharpness(
    guess: Curve, outcomes: Outcomes, trust: float, constants: ReadoutConstants
) -> Curve:
    """Move the sharpness as far from the guess as the outcomes warrant.

    A step s in its logarithm must gain trust·s² in log likelihood.
    """
    steps = np.linspace(*constants.sharpness_steps)
    losses = [outcomes.loss(Correction(step).applied_to(guess), constants) for step in steps]
    return Correction(posterior_mean(steps, losses + trust * steps**2)).applied_to(guess)


def posterior_mean(values: Floats, losses: Floats) -> float:
    """Average values by their likelihood. Unlike the best value, this never jumps."""
    return float(np.average(values, weights=np.exp(losses.min() - losses)))
