"""Class Alignment (Zhang et al., 2023): retrain the memories on rows drawn from class Gaussians.

A covariance takes features² numbers, so a class keeps a sketch in its place: its rows are dealt
in turn to `GROUPS` groups, and each group keeps its mean. A mean of n rows has the covariance
Σ/n, so the groups' spread estimates Σ, without bias, and exactly while each has one row.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats

GROUPS = 32
# SLCA's 5 epochs of 256 draws a class, in smaller rounds, so that few are in memory at once.
_ROUNDS, _DRAWS = 40, 32
_STEP = 8.0
"""How far a wrong answer moves its logit at first, whatever the rows' length."""


def gaussians(sketches: Floats, sketched: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Return each class's mean, and its F of shape (groups, features) with FᵀF ≈ Σ."""
    sizes = (sketched[:, None, None] + np.arange(GROUPS)[::-1, None]) // GROUPS
    means = (sizes * sketches).sum(axis=1, keepdims=True) / sketched[:, None, None]
    freedom = np.clip(sketched - 1, 1, GROUPS - 1)[:, None, None]
    factors = (sketches - means) * np.sqrt(sizes / freedom)
    return means[:, 0].astype(np.float32), factors.astype(np.float32)


def drawn_lessons(
    sketches: Floats, sketched: NDArray[np.int64], seed: int
) -> Iterator[tuple[Floats, NDArray[np.int64], float]]:
    """Give shuffled rows, as many of each class, with their slots and a rate that decays."""
    means, factors = gaussians(sketches, sketched)
    squares = sum(np.square(it, dtype=np.float64).sum() for it in (means, factors)) / len(means)
    generator = np.random.default_rng([seed, 2])
    for number in range(_ROUNDS):
        noise = generator.standard_normal((len(means), _DRAWS, GROUPS), np.float32)
        rows = (means[:, None] + noise @ factors).reshape(-1, means.shape[1])
        order = generator.permutation(len(rows))
        decay = (1 + math.cos(math.pi * number / _ROUNDS)) / 2
        yield rows[order], order // _DRAWS, float(decay * _STEP / (squares + 1))  # 1 is the bias's.
