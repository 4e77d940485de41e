"""How many threads NumPy's matrix products use, which is one setting for the whole process."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from threadpoolctl import ThreadpoolController


class Blas:
    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._wishes: Counter[str] = Counter()
        self._limit: Any = None
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def on(self, threads: Literal["one", "all"]) -> Iterator[None]:
        """One thread suits callers that have a core each, of which idle threads would take half.

        A wish for all goes first. An alignment needs them, for the last bits of a command's.
        """
        self._count(threads, 1)
        try:
            yield
        finally:
            self._count(threads, -1)

    def _count(self, threads: str, step: int) -> None:
        with self._lock:
            self._wishes[threads] += step
            if self._wishes["one"] and not self._wishes["all"]:
                self._limit = self._limit or self._libraries.limit(limits=1)
            elif self._limit:
                self._limit.restore_original_limits()
                self._limit = None


BLAS = Blas()
