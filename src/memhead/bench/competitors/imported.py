"""A user's own classifier, named by its import path."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from memhead.bench.method import Grid
from memhead.bench.streams.stream import Array, digest
from memhead.errors import MemheadError

_SEED_NAMES = ("random_state", "seed")


def import_maker(path: str) -> Callable[..., Any]:
    """Import `module:name`, from the current folder if it is not installed."""
    module, name = _module_and_name(path)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with _blaming(path):
        maker: Callable[..., Any] = getattr(importlib.import_module(module), name)
    return maker


def grid_of(maker: Callable[..., Any], path: str) -> Grid:
    """Its `grid` attribute. Trials are stored under their settings, so the values must be JSON."""
    grid = getattr(maker, "grid", {})
    try:
        if any(isinstance(values, str) or not len(values) for values in grid.values()):
            raise TypeError("a keyword has no list of values")
        plain: Grid = {
            name: [value.item() if isinstance(value, np.generic) else value for value in values]
            for name, values in grid.items()
        }
        json.dumps(plain, sort_keys=True)
    except (AttributeError, TypeError) as error:
        raise MemheadError(
            f"The grid of {path} cannot be searched ({error}). Give each keyword a list of numbers "
            "or strings, as in {'rate': [0.1, 0.01]}. For a class or function, list its name."
        ) from error
    return plain


def source_version(maker: Callable[..., Any]) -> str:
    """Changes when the file that defines `maker` does, so that an edit is never resumed past."""
    try:
        return digest(inspect.getsource(sys.modules[maker.__module__]))
    except (OSError, TypeError, KeyError):
        return ""


class Imported:
    """Teaches the classifier by row or by interval, with `classes` and a seed if it takes them."""

    def __init__(
        self, path: str, n_classes: int, seed: int, settings: dict[str, Any], by_row: bool = True
    ) -> None:
        self.path, self.by_row, maker = path, by_row, import_maker(path)
        with _blaming(path):
            seeds = {name: seed for name in _SEED_NAMES if _takes(maker, name)}
            self.classifier = maker(**seeds | settings)
            takes_classes = _takes(self.classifier.partial_fit, "classes")
        self._first_call = {"classes": np.arange(n_classes)} if takes_classes else {}

    def partial_fit(self, X: Array, y: Array) -> Self:
        with _blaming(self.path):
            for rows in (slice(i, i + 1) for i in range(len(y))) if self.by_row else [slice(None)]:
                self.classifier.partial_fit(X[rows], y[rows], **self._first_call)
                self._first_call = {}
        return self

    def predict(self, X: Array) -> Array:
        with _blaming(self.path):
            return np.asarray(self.classifier.predict(X)).reshape(len(X))

    @property
    def n_bytes(self) -> int:
        """Its own `n_bytes`, or else the size of all the arrays that it holds."""
        return int(getattr(self.classifier, "n_bytes", None) or _array_bytes(self.classifier, {}))


def _module_and_name(path: str) -> tuple[str, str]:
    module, _, name = path.rpartition(":" if ":" in path else ".")
    return module, name


def _takes(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters


def _array_bytes(value: Any, visited: dict[int, Any]) -> int:
    if id(value) in visited or inspect.ismodule(value) or inspect.isclass(value):
        return 0
    visited[id(value)] = value
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    if isinstance(value, list | tuple | set):
        return sum(_array_bytes(part, visited) for part in value)
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return sum(_array_bytes(part, visited) for part in parts.values())


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        with np.errstate(all="warn", under="ignore"):  # NumPy's defaults, which its author expects.
            yield
    except Exception as error:  # Whatever the user's code raises.
        frames = traceback.extract_tb(error.__traceback__)
        module = getattr(sys.modules.get(_module_and_name(path)[0]), "__file__", None)
        own = [it for it in frames if it.filename == module]
        cure = (
            "It must be written module:name, and make an object with partial_fit(X, y) and "
            "predict(X)."
        )
        if own:
            cure = f"The fault arose at {own[-1].filename}, line {own[-1].lineno}: {own[-1].line}"
        raise MemheadError(f"{path} failed ({type(error).__name__}: {error}). {cure}") from error
