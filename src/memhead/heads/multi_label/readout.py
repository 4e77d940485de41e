"""A multi-label head's fit as it is stored, and its answers. The export runs `decide` too."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Arrays, Floats
from memhead.heads.growing.columns import GAP, Columns, features
from memhead.heads.growing.distances import as_queries, as_targets
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.readout import KEYS_AT_ONCE
from memhead.heads.growing.regression import Kernel, applied

_FARTHEST = 1e9
"""Scaled values are clipped here, so that their squares are finite in float32."""


class Space(NamedTuple):
    """Where rows are compared: by their dense features, or with `columns` by their cells."""

    centre: Floats
    metric: Floats
    """A factor for each feature, or a matrix."""
    columns: Columns | None

    def points(self, layout: Layout, vectors: Floats, width: int) -> Floats:
        """In float32 the root of a small distance is mostly noise, so cells stay in float64."""
        if self.columns:
            cells = layout.cells_of_width(vectors.astype(np.float64), width)
            found = features(self.columns, np.where(np.isnan(cells), GAP, cells)) - self.centre
            return applied(self.metric.astype(np.float64), found)
        if len(self.centre) < width:
            vectors = np.take(vectors, np.arange(len(self.centre)), axis=1)
        moved = np.where(np.isnan(vectors), 0.0, (vectors - self.centre) * self.metric)
        return np.clip(moved, -_FARTHEST, _FARTHEST).astype(np.float32)


class Expert(NamedTuple):
    """A kernel regression, whose scores are (kernel − usual)·weights + bias."""

    space: Space
    kernel: Kernel
    usual: float
    weights: Floats
    bias: Floats
    radius: float
    """Within this squared distance, an input is a row that was taught."""


class Fit(NamedTuple):
    """A label's log odds are slope·(score − midpoint). It is given from `threshold` on."""

    rows: Any
    """Those of the sample that the regressions are centred on."""
    experts: tuple[Expert, ...]
    votes: Floats
    """Shape (2, rows, labels): how often each was taught with a label, and with or without."""
    slopes: Floats
    midpoints: Floats
    threshold: float
    score_votes: float = 0.05
    """What the scores count for, beside the votes of a taught row."""

    def of_labels(self, order: Any) -> Fit:
        experts = (
            it._replace(weights=it.weights[:, order], bias=it.bias[order]) for it in self.experts
        )
        slopes, midpoints, votes = self.slopes[order], self.midpoints[order], self.votes[..., order]
        return self._replace(experts=(*experts,), votes=votes, slopes=slopes, midpoints=midpoints)

    def packed(self) -> tuple[Arrays, dict[str, Any]]:
        arrays = {name: getattr(self, name) for name in ("rows", "votes", "slopes", "midpoints")}
        for at, (space, _, _, weights, bias, _) in enumerate(self.experts):
            own = {"centre": space.centre, "metric": space.metric, "weights": weights, "bias": bias}
            own |= space.columns._asdict() if space.columns else {}
            arrays |= {f"{at}.{name}": it for name, it in own.items()}
        experts = [[*it.kernel, it.usual, it.radius] for it in self.experts]
        numbers = {"threshold": self.threshold, "score_votes": self.score_votes}
        return arrays, numbers | {"experts": experts}

    @classmethod
    def unpacked(cls, arrays: Arrays, meta: dict[str, Any]) -> Fit:
        experts = []
        for at, (width, blur, usual, radius) in enumerate(meta["experts"]):
            own = {k.removeprefix(f"{at}."): it for k, it in arrays.items()}
            columns = Columns._make(map(own.get, Columns._fields)) if "fills" in own else None
            space, kernel = Space(own["centre"], own["metric"], columns), Kernel(width, blur)
            experts.append(Expert(space, kernel, usual, own["weights"], own["bias"], radius))
        curves = (arrays["slopes"], arrays["midpoints"], meta["threshold"], meta["score_votes"])
        return cls(arrays["rows"], tuple(experts), arrays["votes"], *curves)


class Readout(NamedTuple):
    """A fit, laid out to answer."""

    fit: Fit
    layout: Layout
    width: int
    targets: tuple[Floats, ...]
    """Each expert's centres."""

    @classmethod
    def of(cls, fit: Fit, layout: Layout, vectors: Floats) -> Readout:
        width, centres = vectors.shape[1], vectors[fit.rows]
        targets = tuple(as_targets(it.space.points(layout, centres, width)) for it in fit.experts)
        for own, expert in zip(targets, fit.experts, strict=True):
            own[:, -1] += expert.kernel.added
        return cls(fit, layout, width, targets)

    def compared(self, vectors: Floats) -> list[Floats]:
        return [it.space.points(self.layout, vectors, self.width) for it in self.fit.experts]


def weigh(readout: Readout, vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the log odds, the votes for, and all votes, each as (rows, labels)."""
    fit, queries = readout.fit, list(map(as_queries, readout.compared(vectors)))
    scores: Any = sum(it.bias for it in fit.experts).astype(np.float32)  # type: ignore[union-attr]
    ayes: Any = 0.0
    votes: Any = 0.0
    for start in range(0, len(fit.rows), KEYS_AT_ONCE):
        block, matches = slice(start, start + KEYS_AT_ONCE), list[Any]()
        for expert, own, targets in zip(fit.experts, queries, readout.targets, strict=True):
            values = expert.kernel.between(own, targets[block])
            edge = np.array([[expert.kernel.added + expert.radius]])
            matches.append(values >= expert.kernel.between(edge, np.ones((1, 1))).item())
            scores = scores + ((values - expert.usual) @ expert.weights[block]).astype(np.float32)
        is_same = (matches[0] & matches[-1]).astype(np.float32)
        ayes, votes = ayes + is_same @ fit.votes[0, block], votes + is_same @ fit.votes[1, block]
    return fit.slopes * (scores - fit.midpoints), ayes, votes


def decide(readout: Readout, vectors: Floats) -> tuple[Floats, Any, Floats]:
    """Return the probabilities, the labels given, and the probability that just those are right."""
    (log_odds, ayes, votes), fit = weigh(readout, vectors), readout.fit
    guesses = 1 / (1 + np.exp(-np.clip(log_odds, -30.0, 30.0)))
    shares = (ayes + fit.score_votes * guesses) / (votes + fit.score_votes)
    chosen = shares >= fit.threshold
    rights = np.maximum(np.where(chosen, shares, 1 - shares), 1e-30)
    return shares, chosen, np.exp(np.log(rights).sum(axis=1))
