"""Sharing the examples out among regressions, when one cannot take them all."""

from __future__ import annotations

import numpy as np

from memhead.heads.growing.memory.examples import (
    Mask,
    Places,
    Truth,
    by_class,
    evenly,
    golden,
    largest_quota,
)


def draws_of(truth: Truth, held: Places, most: int, size: int) -> list[Places]:
    """Return draws of up to `size` examples, and up to `most` in all.

    Each class has the same quota in a draw. A smaller class is whole in every draw, or averaging
    would weaken it, and a larger one is shared out among them. A draw ends with those of `held`
    that it has, in that order.
    """
    draws = [every := np.arange(len(truth))]
    ranks = np.full(len(truth), -1)
    ranks[held] = np.arange(len(held))
    if truth.ndim == 1 and len(every) > size:
        classes, count = by_class(truth, every), -(-min(len(every), most) // size)
        quota = largest_quota(np.array(list(map(len, classes))), size)
        parts = [_shared_out(own, ranks[own] >= 0, quota, count) for own in classes]
        draws = [np.concatenate(it) for it in zip(*parts, strict=True)]
    return [draw[np.argsort(ranks[draw], kind="stable")] for draw in draws]


def _shared_out(own: Places, is_held: Mask, quota: int, count: int) -> list[Places]:
    """Return a class's part of each draw, spread from its oldest example to its newest."""
    # One that has too many leaves out its held examples first, so that they test `local`.
    free = own[~is_held]
    used = np.append(free[evenly(len(free), count * quota)], own[is_held])[: count * quota]
    used = used[np.argsort(golden(len(used)))]
    return [np.sort(np.roll(used, -(len(used) * at // count))[:quota]) for at in range(count)]
