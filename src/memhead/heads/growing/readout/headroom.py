"""Whether a head that has dropped rows would answer better had it kept more of them."""

from __future__ import annotations

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import Labels
from memhead.heads.growing.memory.examples import Examples, Mask, golden
from memhead.heads.growing.readout import leave_one_out as left
from memhead.heads.growing.readout.readout import Headroom, Readout

_MOST_KEPT = 0.5
"""Only then is there a doubling to be had."""
_LEAST_GAIN, _NO_CHANCE = 0.01, 2.0
"""A gain counts from a point on, if it is so many standard errors."""


def headroom(
    readout: Readout,
    examples: Examples,
    held: left.Held,
    labels: Labels,
    fitted: Floats | float,
    trees: Floats | None,
) -> Headroom | None:
    """What the last doubling of the keys gained is the guess at what the next one would.

    `fitted` and `trees` are as in `tests_of`. They are held, since their size has a ceiling.
    """
    decision, near = readout.fit.one_label, held.near
    if not decision or (kept := float(examples.tests.sum()) / labels.n_rows) > _MOST_KEPT:
        return None

    def is_right(copies: Floats) -> Mask:
        own = held._replace(near=near._replace(copies=copies))
        tests = left.tests_of(readout, own, fitted, trees)
        found: Mask = decision.log_odds(tests.evidence, labels).argmax(axis=1) == tests.truth
        return found

    is_in_half = (golden(readout.keys.size) * 7 % 1 < 0.5)[near.places]  # Not the jitter's own.
    gains = is_right(near.copies).astype(float) - is_right(near.copies * is_in_half)
    truth = held.examples.truth
    shares = labels.rows[truth] / np.bincount(truth)[truth]
    gain = float(np.average(gains, weights=shares))
    error = np.linalg.norm(shares * (gains - gain)) / shares.sum()
    return Headroom(kept, gain) if gain >= max(_LEAST_GAIN, _NO_CHANCE * error) else None
