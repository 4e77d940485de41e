"""Finished trials, one JSON line each, so that an interrupted run resumes."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from memhead.bench.streams.stream import digest

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def _code_version() -> str:
    """Changes with any code that shapes a result, so that a table never mixes old and new."""
    paths = (it for part in ("bench", "heads", "nn") for it in (_PACKAGE / part).rglob("*.py"))
    return digest(*(it.read_text("utf-8") for it in sorted(paths) if it.parent.name != "report"))


class Journal:
    """With `fresh`, earlier trials are run again, and the new results replace them."""

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path = path
        self.n_reused = 0
        self._results: dict[str, dict[str, Any]] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not fresh:
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # A kill may cut a line short.
                    key, result = json.loads(line)
                    self._results[key] = result
        self._earlier = set(self._results)

    def once(self, trial: object, run: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return the result of `trial`, which is JSON values that name all that shapes it."""
        key = digest(_code_version(), json.dumps(trial, sort_keys=True))
        self.n_reused += key in self._earlier
        if key not in self._results:
            self._results[key] = run()
            with self.path.open("a", encoding="utf-8") as file:
                # The break comes first, so that a cut line never spoils the next one.
                file.write("\n" + json.dumps([key, self._results[key]]))
        return self._results[key]
