"""Classifiers that keep learning.

Start with `Model`, which learns from texts, photos, tables or vectors, and takes new rows and new
labels at any time. `GrowingHeadClassifier` and `MemoryHeadClassifier` are its two heads as
scikit-learn classifiers. `memhead.nn` has layers for PyTorch, and `memhead.river` has classifiers
for River.

The names here and in those two modules are public. Every other module is internal.
"""

import importlib

# Not from `typing`, whose import would slow the command's start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from memhead.errors import MemheadError, NoGainError
    from memhead.estimators import GrowingHeadClassifier, MemoryHeadClassifier
    from memhead.model import Lesson, Model, Predictions

_MODULES = {
    "GrowingHeadClassifier": "memhead.estimators",
    "Lesson": "memhead.model",
    "MemheadError": "memhead.errors",
    "MemoryHeadClassifier": "memhead.estimators",
    "Model": "memhead.model",
    "NoGainError": "memhead.errors",
    "Predictions": "memhead.model",
}

__all__ = [
    "GrowingHeadClassifier",
    "Lesson",
    "MemheadError",
    "MemoryHeadClassifier",
    "Model",
    "NoGainError",
    "Predictions",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("memhead")
    if name not in _MODULES:
        raise AttributeError(f"module 'memhead' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
