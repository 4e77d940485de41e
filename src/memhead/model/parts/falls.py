"""Whether a model has got clearly worse, going by its scores."""

from __future__ import annotations

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.confidence import Correction
from memhead.model.parts.scores import Mask, Scores

_LEAST_ROWS = 20
_SLACK, _FIRST_SLACK = 0.05, 0.03
"""A lesser fall is let pass. With no earlier scores, confidence may also be that much too high."""
_NO_CHANCE, _NO_CHANCE_ANYWHERE = 2.0, 2.5
"""In standard errors: for one lesson, and for the likeliest of all places for a fall to begin."""
_RARE = 0.01


def has_fallen(rows: Scores, earlier: Scores, n_learned: int) -> bool:
    """Whether these rows were clearly less often right, for their confidence, than earlier ones.

    Wrong labels and change both show most where the model was sure. New labels are no fall.
    """
    now, before = (_terms(it).sum(axis=1) for it in (rows, earlier))
    if before[3] < _LEAST_ROWS:  # Its confidence was then fitted to its own rows.
        before = np.array([1 - _FIRST_SLACK, 1, 1 / max(n_learned, 1), _LEAST_ROWS])
    return bool(_fall(now, before) > _NO_CHANCE)


def may_have_fallen(rows: Scores) -> bool:
    """Whether `has_fallen` holds for any earlier rows, which need not be read if not."""
    return bool(_fall(_terms(rows).sum(axis=1), np.array([1, 1, 0, _LEAST_ROWS])) > _NO_CHANCE)


def start_of_fall(scores: Scores) -> int:
    """The first row of the lesson since which the scores are clearly worse, or 0."""
    starts, terms = _starts(scores), _terms(scores)
    since = _from_each(terms, starts)
    falls = _fall(since, terms.sum(axis=1, keepdims=True) - since)
    return int(starts[falls.argmax()]) if falls.max(initial=0) > _NO_CHANCE_ANYWHERE else 0


def start_of_misses(scores: Scores, is_alone: Mask, precision: float) -> int:
    """The first row of the lesson since which these rows clearly miss the precision, or 0."""
    from scipy.special import bdtr  # Slow to import, and not needed to predict.

    starts = _starts(scores)
    sizes, right = _from_each(np.array([is_alone, is_alone & scores.flag("is_right")]), starts)
    chances = np.where(sizes >= _LEAST_ROWS, bdtr(right, sizes, precision), 1)
    return int(starts[chances.argmin()]) if chances.min(initial=1) < _RARE else 0


def _starts(scores: Scores) -> np.ndarray:
    return np.flatnonzero(np.diff(scores.lessons)) + 1


def _from_each(terms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each term's sum from each of the starts to the end."""
    return np.cumsum(terms[:, ::-1], axis=1)[:, ::-1][:, starts]


def _terms(rows: Scores) -> Floats:
    """For each row: whether it was right, its confidence, the variance of those, and 1.

    The first three are weighted. It is the head's own confidence, which no fall has yet lowered.
    """
    counts = rows.flag("has_known_label") & ~rows.flag("is_none") & ~rows.flag("is_void")
    confidence = rows.under(Correction())[0]
    variances = confidence * (1 - confidence)
    weights = counts * confidence / (variances + _SLACK)
    spreads = weights**2 * (variances + _SLACK / 2)
    return np.array([weights * rows.flag("is_right"), weights * confidence, spreads, counts])


def _fall(now: Floats, before: Floats) -> Floats:
    """By how many standard errors the right answers over the expected ones have fallen."""
    with np.errstate(all="ignore"):
        gaps = np.minimum(before[0] / before[1], 1) * (1 - _SLACK) - now[0] / now[1]
        errors = np.sqrt(now[2] / now[1] ** 2 + before[2] / before[1] ** 2 / 4)
        return np.where(np.minimum(now[3], before[3]) >= _LEAST_ROWS, gaps / errors, 0)
