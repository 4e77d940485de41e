"""How kernels are compiled. Import this only to learn: Numba takes a second to load."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# These two flags let sums vectorise. Full `fastmath` would also assume that nothing is NaN.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "nogil": True,
    "error_model": "numpy",
}


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk where that is possible.

    Numba's cache does not notice edits in other files, so a kernel calls only kernels of its
    own file.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder can be written.
        return cast(Function, numba.njit(**_OPTIONS)(function))
