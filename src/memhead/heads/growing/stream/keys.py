"""A plain read-out in arrays that have room for more keys, as the compiled kernels take it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision import confidence, one_label, priors
from memhead.heads.growing.decision.evidence import Evidence
from memhead.heads.growing.decision.unknown import Unknown
from memhead.heads.growing.memory.examples import Examples, Places, golden
from memhead.heads.growing.readout import local
from memhead.heads.growing.readout.readout import LEAST_COPIES, Fit
from memhead.heads.growing.stream import kernels
from memhead.heads.growing.views.dense import FARTHEST
from memhead.heads.growing.views.time import FRESHEST, lags_of

_CONSTANTS = {
    "farthest": FARTHEST,
    "fade": local.FADE,
    "least_gap": local.LEAST_DISTANCE / 1000,
    "least_noise": local.LEAST_NOISE,
    "least_variance": local.LEAST_VARIANCE,
    "least_copies": LEAST_COPIES,
    "freshest": FRESHEST,
    "few_rows": priors.FEW_ROWS,
    "enough_rows": one_label.ENOUGH_ROWS,
    "usual_dissent": confidence.USUAL_DISSENT,
    "most_noise": confidence.MOST_NOISE,
    "least_log_odds": confidence.LEAST_LOG_ODDS,
}
_OF_VIEW = ("floor", "least_distance", "jitter")
_OF_FIT = ("width", "ridge", "spacing", "horizon")
_OF_DECISION = (*confidence.Curve._fields, *Unknown._fields)
_RULE = np.dtype(
    [
        *((name, float) for name in (*_CONSTANTS, *_OF_VIEW, *_OF_FIT, *_OF_DECISION, "now")),
        ("levels", float, 2),
        ("weights", float, len(one_label.GUESSES)),
        ("neighbours", np.int64),
        ("size", np.int64),
    ],
    align=True,
)
_NO_SHARES = np.empty(0)


class Neighbours(NamedTuple):
    """Those of some keys that are `asked` as if they were rows."""

    asked: Places
    places: Places
    near: Floats
    """Shape (rows, 5, δ), as `kernels` describes."""

    @property
    def distances(self) -> Floats:
        return self.near[:, kernels.DISTANCE]

    @property
    def copies(self) -> Floats:
        return self.near[:, kernels.COPIES]


class StreamKeys:
    """The examples as keys, with `room` for more. `rows` is how many each label has.

    The arrays are those that `kernels` describes, which checks no index.
    """

    def __init__(self, fit: Fit, examples: Examples, rows: Floats, room: int) -> None:
        view, size = fit.dense, len(examples)
        assert view
        width = -(-view.width // kernels.AT_ONCE) * kernels.AT_ONCE
        # Columns that lay a power of two apart would push each other out of the cache.
        most = (size + room) // 32 * 32 + 48
        self.frame, self.room = np.array([view.centre, view.metric]), room
        self.points = np.zeros((most, width), np.float32)
        self.points[:size, : view.width] = view.points(view.part_of(examples))
        self.columns = np.zeros((width, most), np.float32)
        self.columns[:, :size] = self.points[:size].T
        self.marks, self.facts = np.zeros((3, most), np.float32), np.zeros((most, 2))
        self.marks[kernels.SPREAD, :size] = view.spreads(examples)
        self.marks[kernels.STAMP, :size] = -lags_of(examples)
        self.marks[kernels.GOLDEN] = golden(most)
        self.facts[:size] = np.column_stack([examples.truth, examples.copies])
        starts = np.flatnonzero(np.diff(examples.truth, prepend=-1))
        masses = np.add.reduceat(examples.weights, starts)
        sums = np.add.reduceat(self.points[:size] * examples.weights[:, None], starts)
        self.classes = np.zeros((len(rows), kernels.MEAN + width))
        self.classes[examples.truth[starts], 1:] = np.column_stack([masses, sums / masses[:, None]])
        self.classes[:, kernels.ROWS] = rows
        self.rules = np.zeros(1, _RULE)
        self._set(**_CONSTANTS, levels=confidence.LEVELS, neighbours=local.NEIGHBOURS, size=size)
        if view.is_narrow:
            self._set(least_distance=local.LEAST_DISTANCE, jitter=local.JITTER)
        else:
            self._set(floor=local.SAME_WIDE)
        self.use(fit)
        self.calibration: Callable[[], one_label.OneLabel] | None = None
        """Makes the whole decision, which is slow, when probabilities are first asked for."""

    def use(self, fit: Fit) -> None:
        """Answer by this fit from now on. It has the centre and metric of the first."""
        horizon, width = fit.drift.horizon if fit.drift else np.inf, fit.views[0].kernel.width
        self._set(width=width, ridge=fit.ridge, spacing=fit.spacing, horizon=horizon)
        self.fit = fit

    def weigh_by(self, weights: Floats) -> None:
        """Take a decision's weights, which are all that a guess needs of it."""
        self._set(weights=weights)

    def renumber(self, numbers: Places) -> None:
        """Give each label this number."""
        self.facts[:, kernels.TRUTH] = numbers[self.facts[:, kernels.TRUTH].astype(np.intp)]
        self.classes = self.classes[np.argsort(numbers)]

    def append(self, row: Floats, label: int, weight: float) -> None:
        """A new label is the next number. The row has the view's width."""
        assert self.room > 0
        assert label <= len(self.classes)
        self.room -= 1
        if label == len(self.classes):
            self.classes = np.vstack([self.classes, np.zeros(self.classes.shape[1])])
        kernels.append(
            row, label, weight, self.frame, self.points, self.columns, self.marks, self.facts,
            self.classes, self.rules,
        )  # fmt: skip

    def probabilities(self, row: Floats) -> tuple[Floats, int]:
        """Also return the likeliest label."""
        if calibration := self.calibration:
            decision = calibration()
            self._set(**decision.curve._asdict(), **decision.unknown._asdict())
            self.calibration = None
        return (shares := np.empty(len(self.classes))), self.guess(row, shares)

    def guess(self, row: Floats, shares: Floats = _NO_SHARES) -> int:
        """Return the likeliest label. `shares` gets each one's probability, if it is given."""
        return kernels.answer(
            row, shares, self.frame, self.points, self.columns, self.marks, self.facts,
            self.classes, self.rules,
        )  # fmt: skip

    def neighbours(self, asked: Places, lags: Floats, horizons: list[float]) -> list[Neighbours]:
        """For each horizon. A key that is asked at a lag sees none with a lesser one."""
        shape = len(horizons), len(asked)
        count = min(local.NEIGHBOURS, self.rules["size"].item())
        places, near = np.empty((*shape, count), np.int64), np.empty((*shape, 5, count))
        asked, times = np.ascontiguousarray(asked, np.int64), -lags.astype(float).ravel()
        arrays = self.points, self.columns, self.marks, self.facts, self.rules
        kernels.find_neighbours(asked, times, np.array(horizons, float), *arrays, places, near)
        near[:, :, kernels.DISTANCE] += self.marks[kernels.SPREAD, asked, None]
        return [Neighbours(asked, *own) for own in zip(places, near, strict=True)]

    def scores(self, found: Neighbours) -> Floats:
        scores = np.zeros((len(found.asked), len(self.classes)))
        kernels.score_keys(*found, self.points, self.marks, self.facts, self.rules, scores)
        return scores

    def evidence(self, found: Neighbours) -> Evidence:
        n_rows = len(found.asked)
        values, variances = np.empty((n_rows, 4, len(self.classes))), np.empty(n_rows)
        kernels.weigh_keys(
            *found, self.points, self.marks, self.facts, self.classes, self.rules, True, values,
            variances,
        )  # fmt: skip
        scores, support, nearness, to_means = np.ascontiguousarray(values.swapaxes(0, 1))
        edge, none = found.near[:, kernels.RANK, -1:] / self.fit.spacing, np.zeros((n_rows, 1))
        is_same = found.distances <= local.same_within(self.fit.views[0], self.fit.spacing)
        is_taught = (is_same & (found.copies > LEAST_COPIES)).any(axis=1, keepdims=True)
        corrections = np.asarray(is_taught), 0 * scores, none
        return Evidence(
            scores, variances[:, None], *corrections, None, support, nearness, to_means, edge
        )

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            self.rules[name] = value
