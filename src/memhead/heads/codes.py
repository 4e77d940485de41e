"""A category as one number, and as the features that stand for it in a vector.

The number's whole part gives the features' signs, and its fraction gives their sizes. So a new
category needs no room of its own, and two are the same once in 2³⁶ pairs. Models of formats 1 and 2
have no fraction.
"""

from __future__ import annotations

import functools
import hashlib
from typing import Any

import numpy as np

from memhead.heads.base import Floats

CODE_WIDTH = 16
FRACTIONS = 2**20
"""A fraction is a multiple of one over this, which float32 holds exactly in a size."""
_SPREAD = 0.125
NO_CATEGORY = -1 / _SPREAD
"""The number of an empty cell, whose code is zeros."""


def codes_of(numbers: Floats) -> Floats:
    """Add a last axis of features, each ±(1 + t/8)/4, where the first t is the fraction."""
    numbers, places = numbers[..., None], np.arange(CODE_WIDTH)
    signs = 2 * (numbers // 2.0**places % 2) - 1
    sizes = 1 + _SPREAD * (numbers % 1 * 3.0**places % 1)
    return np.where(numbers < 0, 0, signs * sizes / CODE_WIDTH**0.5).astype(np.float32)


@functools.lru_cache(maxsize=4096)
def category_code(value: str, has_fraction: bool) -> Floats:
    """The signs are the first bits of the value's hash, and the fraction is from the next."""
    digest = hashlib.sha256(value.encode(errors="surrogatepass")).digest()
    bits = np.unpackbits(np.frombuffer(digest, np.uint8))[:CODE_WIDTH]
    fraction = int.from_bytes(digest[2:6]) % FRACTIONS / FRACTIONS
    number = bits @ 2.0 ** np.arange(CODE_WIDTH) + fraction * has_fraction
    return codes_of(np.array(number if value else NO_CATEGORY))


def numbers_of(vectors: Any, starts: Any) -> Floats:
    """Undo `codes_of`, for the codes that start at these features. The export runs this too."""
    signs = np.take(vectors, starts[:, None] + np.arange(CODE_WIDTH), axis=1) > 0
    sizes = np.abs(np.take(vectors, starts, axis=1)) * CODE_WIDTH**0.5
    whole = np.vecdot(signs.astype(np.float64), 2.0 ** np.arange(CODE_WIDTH))
    numbers: Floats = whole + (sizes - 1) / _SPREAD
    return numbers


def without_fractions(codes: Floats) -> Floats:
    """Return the codes that formats 1 and 2 have for the same categories."""
    older: Floats = np.sign(codes) / CODE_WIDTH**0.5
    return older
