"""Finding a row's nearest keys among very many, by way of the means of blocks of keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.distances import as_queries, as_targets, squared_distances
from memhead.heads.growing.big_arrays import appended
from memhead.heads.growing.memory.examples import Mask, Places, by_class, evenly

_LEAST_BLOCKS, _MOST_BLOCKS, _VALUES_A_ROW = 8, 64, 2**16
"""A row looks into as many blocks as hold so many numbers, since narrow keys are cheap."""
_MOST_IN_A_BLOCK = 32
_RADIUS = 2.0
"""A block is split if a key's squared distance from its mean is so many times the usual one."""
_TRIED_CLASSES, _TRIED_KEYS = 64, 256


class Index(NamedTuple):
    """A row looks at the keys of the blocks with the nearest means."""

    means: tuple[Floats, ...]
    """For each view, from `as_targets`."""
    blocks: NDArray[np.int64]
    """The keys of each. A block that is not full is filled up with −1."""

    @property
    def blocks_a_row(self) -> int:
        values = self.blocks.shape[1] * sum(it.shape[1] for it in self.means)
        return min(max(_VALUES_A_ROW // values, _LEAST_BLOCKS), _MOST_BLOCKS, len(self.blocks))

    @property
    def keys_a_row(self) -> int:
        return self.blocks_a_row * int(self.blocks.shape[1])

    def with_keys(self, points: Sequence[Floats], places: Places) -> Index:
        """Each is a block of its own, so that it is never missed."""
        blocks = np.full((len(places), self.blocks.shape[1]), -1)
        blocks[:, 0] = places
        means = (
            appended(old, as_targets(new)) for old, new in zip(self.means, points, strict=True)
        )
        return Index(tuple(means), appended(self.blocks, blocks))


def make_index(targets: Sequence[Floats], classes: Places, is_alone: Mask) -> Index:
    """A class of an encoder's vectors most often needs only one block for each 32 rows."""
    ends = np.cumsum([it.shape[1] - 2 for it in targets])

    def points(places: Places) -> Floats:
        return np.hstack([own[places, :-2] for own in targets])

    groups = by_class(classes, np.argsort(classes, kind="stable"))
    some = (groups[at] for at in evenly(len(groups), _TRIED_CLASSES))
    gaps = [_to_nearest(points(it[evenly(len(it), _TRIED_KEYS)])) for it in some if len(it) > 1]
    radius = _RADIUS * np.concatenate(gaps).mean() if gaps else np.inf
    found, centres = [], []
    for group in groups:
        for places in _blocks(own := points(group), np.arange(len(group)), radius):
            found.append(group[places])
            centres.append(own[places].mean(axis=0))
    blocks = np.full((len(found), max(map(len, found))), -1)
    for block, places in zip(blocks, found, strict=True):
        block[: len(places)] = places
    by_view = zip(np.split(np.array(centres), ends[:-1], axis=1), targets, strict=True)
    index = Index(
        tuple(as_targets(it.astype(own.dtype, copy=False)) for it, own in by_view), blocks
    )
    alone = np.flatnonzero(is_alone)
    return index.with_keys([own[alone, :-2] for own in targets], alone) if len(alone) else index


def _to_nearest(points: Floats) -> Floats:
    distances = squared_distances(as_queries(points), as_targets(points))
    np.fill_diagonal(distances, np.inf)
    nearest: Floats = distances.min(axis=1)
    return nearest


def _blocks(points: Floats, places: Places, radius: float) -> Iterator[Places]:
    """Split along the line from the mean to the farthest key, until all blocks are tight."""
    gaps = points[places] - points[places].mean(axis=0)
    distances = np.vecdot(gaps, gaps)
    is_tight = distances.max() <= radius
    if len(places) == 1 or (is_tight and len(places) <= _MOST_IN_A_BLOCK):
        yield places
        return
    along = gaps @ gaps[distances.argmax()]
    cut = len(places) // 2 if is_tight else np.count_nonzero(along < distances.max() / 2)
    for part in np.split(places[np.argsort(along, kind="stable")], [cut]):
        yield from _blocks(points, part, radius)
