"""A precision target: the confidence from which answers given alone are right often enough."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.errors import counted
from memhead.heads.base import Floats

RISK = 0.05
"""The chance, over the choice of held-out rows, of a limit that does not keep its promise."""
_SPARE_RISK = RISK / 5


NO_LIMIT = 2.0
"""No confidence reaches it."""
_LAPSED = (
    "The model has no scores on new rows since it was merged, rebuilt, upgraded or given other "
    "priors, so all rows go to review until its next lesson, or until `Model.calibrate` gets "
    "held-out rows."
)
"""Stored models hold these very words, and `Target.from_json` knows a lapse by them."""


@dataclass(frozen=True)
class Target:
    precision: float
    limit: float = NO_LIMIT
    coverage: float = 0.0
    """The share of the scored rows that would go alone."""
    rows: int = 0
    assurance: float = 1 - RISK
    reason: str | None = None
    """Why no row goes alone, if none does."""
    is_due: bool = field(default=False, compare=False, repr=False)
    """Whether it has lapsed, and has not been tried again."""

    def lapsed(self) -> Target:
        return Target(self.precision, reason=_LAPSED, is_due=True)

    def to_json(self) -> dict[str, Any]:
        return {k: it for k, it in vars(self).items() if k != "is_due"} | {"stale": False}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Target:
        own = {name: value for name, value in values.items() if name != "stale"}
        return cls(**own, is_due=own.get("reason") == _LAPSED)

    def review(self, confidence: Any, unknown: Any) -> Any:
        """The export runs this on ONNX tensors."""
        return unknown | (confidence < self.limit)


def rows_needed(precision: float, risk: float = RISK) -> int:
    """So many answers, all right, would be that rare were the true precision any lower."""
    return math.ceil(math.log(risk) / math.log(precision))


def rows_wanted(precision: float) -> int:
    """How many of the newest scores count."""
    return round(200 / (1 - max(precision, 0.9)))


class Outcomes(NamedTuple):
    """How some held-out rows were answered."""

    confidence: Floats
    unknown: NDArray[np.bool_]
    is_right: NDArray[np.bool_]
    is_new: NDArray[np.bool_]
    """False for a repeat of a row that was taught."""


def set_target(precision: float, outcomes: Outcomes, has_fallen: bool) -> Target:
    """If no limit keeps the promise, no row goes alone, and the target has the reason.

    `has_fallen` says that the outcomes are only those since a clear fall.
    """
    counts, n_rows = _Counts.of(outcomes), len(outcomes.confidence)
    if (end := counts.last_passing(precision)) is None:
        reason = _reason(precision, counts, int(outcomes.is_new.sum()), has_fallen)
        return Target(precision, rows=n_rows, reason=reason)
    # Scores are kept as float32, so the last row that passed may be answered a hair under its own.
    last, below = np.append(counts.limits, 0.0)[end : end + 2].tolist()
    limit = max(last - 1e-6, (last + below) / 2)
    return Target(precision, limit, float(counts.sizes[1, end] / n_rows), n_rows)


class _Counts(NamedTuple):
    """For each limit, from the highest down, what would go alone: of the new rows, and of all.

    An inbox repeats taught rows too, but repeats here may have leaked from the lessons. So a test
    must pass both with them and without.
    """

    limits: Floats
    sizes: NDArray[np.intp]
    wrong: NDArray[np.intp]
    expected: Floats
    """How many of the new rows should be wrong, going by their confidence."""

    @classmethod
    def of(cls, outcomes: Outcomes) -> _Counts:
        confidence, unknown, is_right, is_new = outcomes
        order = np.flatnonzero(~unknown)[np.argsort(-confidence[~unknown], kind="stable")]
        ends = np.flatnonzero(np.diff(confidence[order], append=-1.0))  # Equals stay together.
        included = np.array([is_new[order], np.ones(len(order), bool)])
        sizes, wrong = (
            np.cumsum(it, 1, np.intp)[:, ends] for it in (included, included & ~is_right[order])
        )
        expected = np.cumsum(included[0] * (1 - confidence[order]))[ends]
        return cls(confidence[order[ends]], sizes, wrong, expected)

    def last_passing(self, precision: float) -> int | None:
        """Lower the limit for as long as an exact binomial test rules out a lower precision.

        Tests in a fixed order that stop at the first failure need no correction for their number
        (Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test", 2021). One run starts where
        the confidences alone give a test the best chance. In case they mislead, another starts
        at half as many rows, and the two share the risk.
        """
        from scipy.special import bdtr  # Slow to import, and not needed to predict.

        sizes, lasts = self.sizes[0], []
        if not len(sizes) or sizes[-1] < (needed := rows_needed(precision)):
            return None
        room = ((1 - precision) * sizes - self.expected) / np.sqrt(sizes + 1)
        best = sizes[np.where(sizes >= needed, room, -np.inf).argmax()]
        runs = [(best, RISK)]
        if best // 2 >= rows_needed(precision, _SPARE_RISK):
            runs = [(best, RISK - _SPARE_RISK), (best // 2, _SPARE_RISK)]
        chances = bdtr(self.wrong, self.sizes, 1 - precision).max(axis=0)
        for size, risk in runs:
            first = int(np.searchsorted(sizes, size))
            if n_passed := int(np.append(chances[first:] <= risk, False).argmin()):
                lasts.append(first + n_passed - 1)
        return max(lasts, default=None)


def _reason(precision: float, counts: _Counts, n_rows: int, has_fallen: bool) -> str:
    rows = counted(n_rows, "tested row") + " since the model's accuracy clearly fell" * has_fallen
    promise = f"a precision of {precision:g} with {1 - RISK:.0%} certainty"
    lower = (it / 100 for it in range(math.ceil(100 * precision - 1e-9) - 1, 0, -1))
    passing = next((it for it in lower if counts.last_passing(it) is not None), None)
    too_few = f"{rows} {'is' if n_rows == 1 else 'are'} too few to promise {promise}."
    cure = f"A `precision` of {passing:g} would pass." if passing else "No `precision` would pass."
    if not len(counts.limits) or counts.sizes[0, -1] < rows_needed(precision):
        return (
            f"{too_few} That needs at least {rows_needed(precision):,} that are not unknown and "
            f"are all answered rightly, and more if some are wrong. {cure}"
        )
    at = int(
        np.searchsorted(counts.sizes[0], max(rows_needed(precision), counts.sizes[0, -1] // 4))
    )
    errors = counts.wrong[:, at] / counts.sizes[:, at]
    size, error = counts.sizes[0, at], errors.max()
    n_surest, n_wrong = (it[errors.argmax(), at] for it in (counts.sizes, counts.wrong))
    found = (
        f"Among its {counted(n_surest, 'answer')} with the highest confidence, the model got "
        f"{n_surest - n_wrong:,} right ({1 - error:.1%})"
    )
    if error < 1 - precision and (growth := _growth_needed(precision, size, error)):
        return (
            f"{too_few} {found}, and at that rate it needs about {int(growth * n_rows):,} rows. "
            f"{cure}"
        )
    return (
        f"On {rows}, the model is not right often enough to promise {promise}. {found}. Teach it "
        f"more, or check those rows' labels. {cure}"
    )


def _growth_needed(precision: float, size: int, error: float) -> float | None:
    """How many times as many rows would pass at this rate of errors."""
    from scipy.special import bdtr

    for growth in (1.25 ** np.arange(1, 32)).tolist():
        grown = int(growth * size)
        if bdtr(math.ceil(error * grown), grown, 1 - precision) <= _SPARE_RISK:
            return float(growth)
    return None
