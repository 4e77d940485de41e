"""local(x): a kernel regression on a row's δ nearest keys alone, which needs no fit.

With the kernel k from the row to those keys, and K among them,

    w = (K + diag(ridge / copies))⁻¹·k,    local(x) = w·residuals,    variance = k(x, x) − w·k,

where a key's residual is what `fitted` leaves unexplained of its labels. The export runs all this.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.distances import as_queries
from memhead.heads.growing.arrays import along_rows, gather, smallest, solve
from memhead.heads.growing.memory.examples import Mask, Places, golden
from memhead.heads.growing.readout.keys import Keys
from memhead.heads.growing.views.time import Clock, farther
from memhead.heads.growing.views.view import View, summed, weighted

NEIGHBOURS = 32
"""δ, with the one at the edge, which does not count."""
FADE = 0.005
"""A key fades out over this last share of the way to the edge, so rounding changes no score."""
JITTER = 0.1
"""In a table many keys are equally far. Each is taken to be farther by up to this fixed share."""
SAME_WIDE = 3e-5
"""Wide vectors are rounded, and within this squared distance are the same. Copies of one input with
other dates are each taken to be a fixed share of this away, or all would tie at the edge."""
_SAME_NARROW = 1e-11
"""Within this squared distance, a row repeats a key."""
LEAST_DISTANCE, _NO_KEY = 1e-12, 1e4
LEAST_NOISE = 7.5e-4
"""With less, float32 could not tell a point that two classes have from a singular system."""
LEAST_VARIANCE = 1e-6


class Near(NamedTuple):
    """Some rows' nearest keys. Shapes are (rows, δ), unless they say otherwise."""

    places: Places
    presence: Floats
    """1, or less at the edge."""
    copies: Floats
    edge: Floats
    """Shape (rows, 1): the squared distance of the farthest."""
    distances: list[Floats]
    """For each view."""
    among: list[Floats]
    """For each view, the squared distances between them, as (rows, δ, δ)."""
    freshness: Floats | None = None
    """None unless newer rows outweigh older ones."""

    def take(self, rows: slice) -> Near:
        return _combined([self], lambda arrays: arrays[0][rows])

    @classmethod
    def joined(cls, parts: Sequence[Near]) -> Near:
        return _combined(parts, np.concatenate)


def _combined(parts: Sequence[Near], how: Callable[[Any], Any]) -> Near:
    def of(own: Any) -> Any:
        if isinstance(own[0], list):
            return [*map(how, zip(*own, strict=True))]
        return None if own[0] is None else how(own)

    return Near._make(map(of, zip(*parts, strict=True)))


def nearest(
    views: Sequence[View],
    keys: Keys,
    points: Sequence[Floats],
    distances: Sequence[Floats] | None,
    clock: Clock | None = None,
) -> Near:
    """`distances` are those to all keys, unless they have an index."""
    candidates = None
    if distances is None:
        candidates, ranks = _from_index(views, keys, points)
    else:
        ranks = weighted(views, distances)
    shares = golden(keys.size) if candidates is None else gather(candidates, golden(keys.size))
    if not (are_narrow := all(view.is_narrow for view in views)):
        ranks = np.maximum(ranks, (SAME_WIDE * shares).astype(ranks.dtype))
    if clock:
        fresh = clock.freshness(keys.lags, candidates).astype(ranks.dtype)
        ranks = (ranks + clock.drift.width) * farther(fresh) - clock.drift.width
        if clock.lags is not None:
            ranks = ranks + (fresh < 0) * ranks.max(axis=1, keepdims=True)
    if are_narrow:
        ranks = (ranks + LEAST_DISTANCE) * (1 + JITTER * shares)
    places = smallest(ranks, count(keys))
    ranks = along_rows(ranks, places)
    edge = ranks.max(axis=1, keepdims=True)
    presence = np.clip((edge - ranks) / (FADE * np.abs(edge) + LEAST_DISTANCE / 1000), 0.0, 1.0)
    if keys.size <= NEIGHBOURS:
        presence = np.ones_like(ranks)
    if candidates is not None:
        places = along_rows(candidates, places)
        presence = presence * (places >= 0).astype(presence.dtype)
    copies = gather(places, keys.copies).astype(presence.dtype)
    near = Near(places, presence, copies, edge, [], [])
    if clock:
        fresh = clock.freshness(keys.lags, places).astype(presence.dtype)
        near = near._replace(
            copies=copies * (fresh >= 0).astype(fresh.dtype), freshness=np.maximum(fresh, 0.0)
        )
    for own, targets, spreads in zip(points, keys.targets, keys.spreads, strict=True):
        gaps = gaps_to(places, own, targets)
        near.distances.append(lengths := np.vecdot(gaps, gaps) + gather(places, spreads))
        products = gaps @ np.swapaxes(gaps, 1, 2)
        near.among.append(np.maximum(lengths[:, :, None] + lengths[:, None] - 2 * products, 0.0))
    return near


def gaps_to(places: Places, points: Floats, targets: Floats) -> Floats:
    """From each row to its keys. Of a small distance, one product leaves only rounding."""
    gaps: Floats = gather(places, targets)
    gaps -= np.concatenate([points, points[:, :1], points[:, :1]], axis=1)[:, None]
    return gaps[:, :, :-2]


def same_within(view: View, spacing: float) -> float:
    """The squared distance up to which a row repeats a key."""
    return _SAME_NARROW if view.is_narrow else min(SAME_WIDE, spacing / 1000)


def are_same(views: Sequence[View], distances: Sequence[Floats], spacing: float) -> Mask:
    """Whether a row repeats a key in every view. The distances are from `gaps_to`."""
    each = (own <= same_within(view, spacing) for view, own in zip(views, distances, strict=True))
    return functools.reduce(operator.and_, each)


def count(keys: Keys) -> int:
    return min(NEIGHBOURS, keys.finder.keys_a_row if keys.finder else keys.size)


def trusted(copies: Floats, ridge: float | Floats) -> Floats:
    """A key's noise is the ridge over this, which is never less than the least noise."""
    trust: Floats = ridge * copies / (ridge + LEAST_NOISE * (copies - 1))
    return trust


def weights_of(views: Sequence[View], near: Near, ridge: float, size: int) -> Floats:
    """Return w."""
    return _System.of(views, near, ridge, size).solved(near.freshness)


def regress(views: Sequence[View], near: Near, ridge: float, size: int) -> tuple[Floats, Floats]:
    """Return w, and the variance as a column. Keys explain a row however old they are."""
    system = _System.of(views, near, ridge, size)
    weights = system.solved(near.freshness)
    timeless = weights if near.freshness is None else system.solved(None)
    variance = own_kernel(views) - np.vecdot(timeless, system.kernel)[:, None]
    return weights, np.maximum(variance, LEAST_VARIANCE)


class _System(NamedTuple):
    """The equations for w. Scaling K in place of the ridge allows no copies."""

    scales: Floats
    matrices: Floats
    kernel: Floats
    noise: Floats

    @classmethod
    def of(cls, views: Sequence[View], near: Near, ridge: float, size: int) -> _System:
        scales = np.sqrt(trusted(near.copies, ridge)) * near.presence
        matrices = summed(views, near.among) * scales[:, :, None] * scales[:, None]
        kernel = summed(views, near.distances)
        return cls(scales, matrices, kernel, (ridge * np.eye(size)).astype(kernel.dtype))

    def solved(self, fresh: Floats | None) -> Floats:
        scales, matrices, kernel, noise = self
        if fresh is not None:
            matrices = matrices * (1 + np.minimum(fresh[:, :, None], fresh[:, None]))
            kernel = kernel * (1 + fresh)
        weights: Floats = scales * solve(matrices + noise, scales * kernel, len(noise))
        return weights


def own_kernel(views: Sequence[View]) -> float:
    return float(summed(views, [np.zeros(1) for _ in views])[0])


def _from_index(views: Sequence[View], keys: Keys, points: Sequence[Floats]) -> tuple[Any, Floats]:
    """Return each row's candidates, and their squared distances."""
    assert keys.finder
    queries, (means, blocks) = list(map(as_queries, points)), keys.finder
    to_means = [own @ targets.T for own, targets in zip(queries, means, strict=True)]
    chosen = gather(smallest(weighted(views, to_means), keys.finder.blocks_a_row), blocks)
    candidates = chosen.reshape(-1, keys.finder.keys_a_row)
    distances = [
        (gather(candidates, targets) @ own[:, :, None]).sum(axis=2)
        for own, targets in zip(queries, keys.targets, strict=True)
    ]
    ranks = weighted(views, distances)
    return candidates, np.where(candidates >= 0, ranks, ranks.max(axis=1, keepdims=True) + _NO_KEY)
