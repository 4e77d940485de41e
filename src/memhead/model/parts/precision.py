"""A precision target: the confidence from which answers given alone are right often enough."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Floats

RISK = 0.05
"""The chance, over the choice of held-out rows, of a limit that does not keep its promise."""


NO_LIMIT = 2.0
"""No confidence reaches it."""
_LAPSED = (
    "The model has no scores on new rows since it was merged, rebuilt or upgraded, so all rows go "
    "to review until its next lesson, or until `Model.calibrate` gets held-out rows."
)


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


def set_target(precision: float, outcomes: Outcomes, has_changed: bool) -> Target:
    """Lower the limit for as long as an exact binomial test rules out a lower precision.

    Tests in a fixed order that stop at the first failure need no correction for their number. A
    few early mistakes would stop them too soon, so they start at several places, which share the
    risk (Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test", 2021).

    An inbox repeats taught rows too, but repeats here may have leaked from the lessons. So the
    tests must pass both with them and without.
    """
    from scipy.special import bdtr  # Slow to import, and not needed to predict.

    confidence, unknown, is_right, is_new = outcomes
    order = np.flatnonzero(~unknown)[np.argsort(-confidence[~unknown], kind="stable")]
    ends = np.flatnonzero(np.diff(confidence[order], append=-1.0))  # Equals stay together.
    # For the new rows and for all: how many are answered from each limit on, and how many wrongly.
    counted = np.array([is_new[order], np.ones(len(order), bool)])
    sizes, wrong = (
        np.cumsum(it, 1, np.intp)[:, ends] for it in (counted, counted & ~is_right[order])
    )
    starts = [int(counted[0].sum()) // 2]
    while starts[-1] // 2 >= rows_needed(precision, RISK / (len(starts) + 1)):
        starts.append(starts[-1] // 2)
    starts[0] = max(starts[0], rows_needed(precision))
    passes = (bdtr(wrong, sizes, 1 - precision) <= RISK / len(starts)).all(axis=0)
    firsts = [it for it in np.searchsorted(sizes[0], starts).tolist() if it < len(ends)]
    runs = ((first, int(np.append(passes[first:], False).argmin())) for first in firsts)
    if not (lasts := [first + run - 1 for first, run in runs if run]):
        tried = [(int(sizes[0, it]), float(np.max(wrong[:, it] / sizes[:, it]))) for it in firsts]
        return Target(precision, reason=str(_refusal(precision, int(is_new.sum()), tried)))
    limit, covered = confidence[order[ends[max(lasts)]]], sizes[1, max(lasts)]
    return Target(precision, float(limit), float(covered / len(confidence)), len(confidence))


def _refusal(precision: float, n_rows: int, tried: list[tuple[int, float]]) -> MemheadError:
    """`tried` has the number of answers at each start, and the share of them that is wrong."""
    from scipy.special import bdtr

    promise = f"to promise a precision of {precision:g} with {1 - RISK:.0%} confidence"
    if not tried:
        return MemheadError(
            f"{n_rows:,} held-out rows are too few {promise}. That needs at least "
            f"{rows_needed(precision):,} that are not unknown and are all answered rightly, and "
            "more if some are wrong. Give more, or lower `precision`."
        )
    n_surest, wrong = min(tried, key=lambda it: it[1])
    found = f"Of the {n_surest:,} surest answers, {1 - wrong:.1%} are right"
    for growth in 1.25 ** np.arange(1, 32) if wrong < 1 - precision else ():
        size = int(growth * n_surest)
        if bdtr(math.ceil(wrong * size), size, 1 - precision) <= RISK / 4:
            return MemheadError(
                f"{n_rows:,} held-out rows are too few {promise}. {found}, and at that rate it "
                f"needs about {int(growth * n_rows):,} rows. Give more, or lower `precision`."
            )
    return MemheadError(
        f"The model is not right often enough {promise}. {found}. Lower `precision`, teach it "
        "more, or check the held-out rows' labels."
    )
