"""Corrections to confidence and unknown, from rows that the head has not learned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Floats
from memhead.heads.growing.confidence import Correction, Outcomes, outcomes_of
from memhead.heads.growing.readout import Readout, chunks, measure_nearest, part_of, weigh

_PRIOR_DEVIATIONS = np.array([0.7, 0.25, 0.3])
"""How far the curve's fields are expected to move. A few rows cannot move them much further."""
_BOUNDS = [(-3.0, 3.0), (-0.6, 1.5), (-1.5, 1.5)]
ALL_TAUGHT = (
    "The model has learned every one of these rows, so they say nothing about new ones. "
    "Calibrate on rows that were held out."
)


class Corrections(NamedTuple):
    """One correction for the plain head and one for the aligned, whose energies differ.

    A correction is relative to the head's own defaults, which follow what it learns. So a stale
    one still leans the right way.
    """

    plain: Correction
    aligned: Correction | None
    stale: bool = False


class Trial(NamedTuple):
    """Rows of known class, and a read-out that has not learned them."""

    readout: Readout
    vectors: Floats
    gaps: Floats | None
    truth: NDArray[np.intp]

    def outcomes(self) -> tuple[Outcomes, Floats]:
        """Also return the rows' novelties."""
        parts, novelties, (readout, vectors, gaps, truth) = [], [], self
        for chunk in chunks(readout, vectors):
            evidence = weigh(readout, vectors[chunk], measure_nearest, part_of(gaps, chunk))
            energies, votes, levels, novelty = evidence
            # A row that was taught is answered by its votes, and says nothing about new rows.
            new = ~votes.any(axis=1)
            own = truth[chunk][new]
            parts.append(outcomes_of(energies[new], levels[new], own, readout.constants))
            novelties.append(novelty[new, 0])
        return Outcomes(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(novelties)


def fit_correction(trials: Sequence[Trial], keep: float) -> Correction:
    """Return the one correction that suits all the trials' read-outs."""
    from scipy.optimize import minimize  # Slow to import, and not needed to predict.

    outcomes, novelties = zip(*(trial.outcomes() for trial in trials), strict=True)
    ranked = np.sort(np.concatenate(novelties))
    if not len(ranked):
        raise MemheadError(ALL_TAUGHT)

    def loss(steps: NDArray[np.float64]) -> float:
        prior = float(np.sum((steps / _PRIOR_DEVIATIONS) ** 2)) / 2
        return prior + sum(
            float(own.loss(Correction(*steps).applied_to(readout.curve), readout.constants))
            for own, (readout, *_) in zip(outcomes, trials, strict=True)
        )

    steps = minimize(loss, np.zeros(3), method="L-BFGS-B", bounds=_BOUNDS).x.tolist()
    # A new row falls below the k-th of n with the probability k/(n + 1). The small addition
    # keeps the k-th itself, whatever rounding another batch brings.
    rank = min(int(np.ceil(keep * (len(ranked) + 1))), len(ranked))
    return Correction(*steps)._replace(limit=float(ranked[rank - 1]) + 1e-4)
