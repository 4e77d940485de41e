"""Both heads as River classifiers."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from memhead.errors import MemheadError, import_extra
from memhead.heads.base import LARGEST_VALUE, Floats
from memhead.heads.growing import GrowingHead, GrowingSettings
from memhead.heads.growing.streaming import StreamingHead
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.storage.heads import from_pickle, to_pickle
from memhead.storage.legacy_pickles import in_format_1

if TYPE_CHECKING:
    from river import base
else:
    base = import_extra("river.base", "river")

__all__ = ["GrowingHeadClassifier", "MemoryHeadClassifier"]

_GROWING, _MEMORY = GrowingSettings(), MemorySettings()


class _HeadClassifier(base.Classifier):
    """Turns dicts into vectors and labels into numbers. An absent feature counts as zero."""

    def __init__(self, head: Any) -> None:
        self._head = head
        self._features: dict[Hashable, None] = {}
        self._numbers: dict[Any, int] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        features = self._features
        if not x.keys() <= features.keys():
            # Sorted, so that the order of a dict's keys changes nothing.
            features = features | dict.fromkeys(sorted(x.keys() - features.keys(), key=repr))
        if not features:
            raise MemheadError("The first row has no features. Give it one or more.")
        number = self._numbers.get(y, len(self._numbers))
        self._learn(_vector(x, features), number, features is not self._features)
        self._features, self._numbers[y] = features, number

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        if not self._numbers:
            return {}
        shares = self._probabilities(_vector(x, self._features))
        return dict(zip(self._numbers, shares.tolist(), strict=True))

    def _learn(self, row: Floats, number: int, is_wider: bool) -> None:
        raise NotImplementedError

    def _probabilities(self, row: Floats) -> Floats:
        raise NotImplementedError


def _vector(x: Mapping[Any, Any], features: Mapping[Hashable, None]) -> Floats:
    values = [x.get(name, 0) for name in features]
    if not _are_sound(values):
        name, value = next(
            it for it in zip(features, values, strict=True) if not _are_sound(it[1:])
        )
        raise MemheadError(
            f"The feature {name!r} is {value!r}, not a finite number. Put River's OneHotEncoder "
            "or StatImputer before the classifier."
        )
    return np.array(values, np.float64)


def _are_sound(values: Sequence[Any]) -> bool:
    try:
        return math.hypot(*values) <= LARGEST_VALUE or all(abs(v) <= LARGEST_VALUE for v in values)
    except (TypeError, OverflowError):
        return False


class GrowingHeadClassifier(_HeadClassifier):
    """The growing head. `memhead.GrowingHeadClassifier` describes its parameters.

    Examples
    --------
    >>> model = GrowingHeadClassifier()
    >>> model.learn_one({"legs": 4}, "cat")
    >>> model.learn_one({"legs": 2, "wings": 2}, "bird")
    >>> model.predict_one({"wings": 2, "legs": 1})
    'bird'
    """

    def __init__(self, max_units: int = _GROWING.max_units, growth: float = _GROWING.growth):
        self.max_units = max_units
        self.growth = growth
        super().__init__(StreamingHead(GrowingHead(GrowingSettings(max_units, growth))))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_head": (to_pickle(self._head.head), list(self._head.waiting))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if not isinstance(stream := state["_head"], tuple):
            stream = in_format_1(vars(stream)["_head"]), vars(stream)["_waiting"]
        vars(self).update(state, _head=StreamingHead(from_pickle(stream[0]), stream[1]))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        if not self._numbers:
            return None
        return list(self._numbers)[self._head.energies(_vector(x, self._features)).argmin()]

    def _learn(self, row: Floats, number: int, is_wider: bool) -> None:
        if is_wider:
            self._head.widen(len(row))
        self._head.learn(row, number)

    def _probabilities(self, row: Floats) -> Floats:
        shares: Floats = self._head.probabilities(row)
        return shares


class MemoryHeadClassifier(_HeadClassifier):
    """The paper's Memory Head. `memhead.MemoryHeadClassifier` describes its parameters."""

    def __init__(
        self,
        n_units: int = _MEMORY.n_units,
        top_k: int = _MEMORY.top_k,
        sharpness: float = _MEMORY.sharpness,
        key_rate: float = _MEMORY.key_rate,
        learning_rate: float = _MEMORY.learning_rate,
        match_threshold: float = _MEMORY.match_threshold,
        min_uses: int = _MEMORY.min_uses,
        max_age: int = _MEMORY.max_age,
        weight_decay: float = _MEMORY.weight_decay,
        similarity: str = _MEMORY.similarity,
        rbf_width: float = _MEMORY.rbf_width,
        seed: int = _MEMORY.seed,
    ):
        # River reads each parameter back from the attribute of its name.
        settings = {name: value for name, value in locals().items() if name in vars(_MEMORY)}
        vars(self).update(settings)
        super().__init__(MemoryHead(MemorySettings(**settings)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_head": to_pickle(self._head)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        head = state["_head"] if isinstance(state["_head"], tuple) else in_format_1(state["_head"])
        vars(self).update(state, _head=from_pickle(head))

    def _learn(self, row: Floats, number: int, is_wider: bool) -> None:
        head = self._head
        if is_wider:  # The head may yet refuse the row.
            head = head.copy()
            head.widen(len(row))
        head.learn(row[None], [number])
        self._head = head

    def _probabilities(self, row: Floats) -> Floats:
        shares: Floats = self._head.predict(row[None]).probabilities[0]
        return shares
