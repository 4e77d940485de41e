"""Whether a head that has dropped rows would answer better had it kept more of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import Labels
from memhead.heads.growing.memory.examples import Examples, Mask, Places, golden
from memhead.heads.growing.readout import leave_one_out as left
from memhead.heads.growing.readout.kernel_ridge import fit_regression
from memhead.heads.growing.readout.readout import Headroom, Readout, key_order

_MOST_KEPT = 0.5
"""Only then is there a doubling to be had."""
_LEAST_GAIN, _NO_CHANCE = 0.01, 2.0
"""A gain counts from a point on, if it is so many standard errors."""


def headroom(
    readout: Readout,
    examples: Examples,
    places: Places,
    held: left.Held,
    labels: Labels,
    scores: tuple[Any, Floats | None],
) -> Headroom | None:
    """What the last doubling of the keys gained is the guess at what the next one would.

    The examples at `places` are the held ones. `scores` are the two of `tests_of`.
    """
    fit, near, (fitted, trees) = readout.fit, held.near, scores
    decision, kept = fit.one_label, examples.n_kept / labels.n_rows
    is_in_half = golden(len(examples)) * 7 % 1 < 0.5  # Not the numbers that break ties.
    if not decision or kept > _MOST_KEPT or not (is_tested := is_in_half[places]).any():
        return None

    def is_right(copies: Floats, fitted: Any) -> Mask:
        own = held._replace(near=near._replace(copies=copies))
        tests = left.tests_of(readout, own, fitted, trees)
        found: Mask = decision.log_odds(tests.evidence, labels).argmax(axis=1) == tests.truth
        return found[is_tested]

    with_all = is_right(near.copies, fitted)
    if fit.regression and len(fit.regression.centres) == len(examples):  # It has room to grow.
        half, fitted = np.flatnonzero(is_in_half), fitted.copy()
        own = half.searchsorted(places[is_tested])
        fitted[is_tested] = fit_regression(fit, examples.take(half), len(labels.rows), own)[1]
    is_key = is_in_half[key_order(fit, len(examples))[near.places]]
    gains = with_all.astype(float) - is_right(near.copies * is_key, fitted)
    truth = held.examples.truth[is_tested]
    shares = labels.rows[truth] / np.bincount(truth)[truth]
    gain = float(np.average(gains, weights=shares))
    error = np.linalg.norm(shares * (gains - gain)) / shares.sum()
    return Headroom(kept, gain) if gain >= max(_LEAST_GAIN, _NO_CHANCE * error) else None
