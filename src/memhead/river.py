"""Both heads as River classifiers."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import astuple
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from memhead.errors import MemheadError, import_extra
from memhead.heads.base import LARGEST_VALUE, Floats
from memhead.heads.codes import category_code
from memhead.heads.growing import GrowingHead, GrowingSettings
from memhead.heads.growing.stream.head import StreamingHead
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.settings import revised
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

    _features: _Features
    _numbers: dict[Any, int]
    _labels: list[Any]

    def __init__(self) -> None:
        self._restore({"_features": {}, "_numbers": {}}, self._new_head())

    @property
    def _multiclass(self) -> bool:
        return True

    def _learn_one(self, x: dict[Any, Any], y: Any, weight: float) -> None:
        features = self._features
        if (row := features.usual_vector(x)) is None:
            features = features.with_those_of(x := _with_codes(x))
            row = features.vector(x)
        number = self._numbers.get(y, len(self._numbers))
        if not self._labels:  # Until the first row, any parameter may change.
            self._head = self._new_head()
        self._learn(row, number, weight, features is not self._features)
        self._features = features
        if number == len(self._labels):
            self._numbers[y] = number
            self._labels.append(y)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Return the probability of each label for one row.

        Parameters
        ----------
        x : dict
            The row, as each feature's name and value. A value is a finite number, or a string,
            which is taken as a category. An absent feature counts as zero.
        **kwargs
            Accepted for River's pipelines, and not used.

        Returns
        -------
        dict
            Each label learned so far, with its probability. It is empty before the first row.

        Raises
        ------
        MemheadError
            If a value is neither a finite number nor a string.

        Examples
        --------
        >>> from memhead.river import GrowingHeadClassifier
        >>> model = GrowingHeadClassifier()
        >>> model.learn_one({"size": 1.0}, "small")
        >>> model.learn_one({"size": 9.0}, "large")
        >>> shares = model.predict_proba_one({"size": 8.0})
        >>> list(shares), shares["large"] > 0.5
        (['small', 'large'], True)
        """
        if not self._labels:
            return {}
        return dict(zip(self._labels, self._probabilities(self._row(x)).tolist(), strict=True))

    def _row(self, x: dict[Any, Any]) -> Floats:
        row = self._features.usual_vector(x)
        return self._features.vector(_with_codes(x)) if row is None else row

    def _state(self, head: object) -> dict[str, Any]:
        """Return what a pickle holds: plain values, and `head` in place of our own."""
        state = {name: value for name, value in vars(self).items() if name != "_labels"}
        return state | {"_head": head, "_features": dict.fromkeys(self._features.order)}

    def _restore(self, state: dict[str, Any], head: Any) -> None:
        vars(self).update(state)
        self._head, self._features = head, _Features(state["_features"])
        self._numbers = dict(state["_numbers"])
        self._labels = list(self._numbers)

    def _new_head(self) -> Any:
        raise NotImplementedError

    def _learn(self, row: Floats, number: int, weight: float, is_wider: bool) -> None:
        raise NotImplementedError

    def _probabilities(self, row: Floats) -> Floats:
        raise NotImplementedError


class _Features:
    """The names of the features so far, in the order of their columns."""

    def __init__(self, order: Iterable[Hashable]) -> None:
        self.order = tuple(order)
        self.names = frozenset(self.order)
        # For a single name, `itemgetter` would give no tuple.
        self._get_all = operator.itemgetter(*self.order) if len(self.order) > 1 else None
        self._pack = struct.Struct(f"{len(self.order)}d").pack

    def with_those_of(self, x: Mapping[Any, Any]) -> _Features:
        if not (x or self.order):
            raise MemheadError("The first row has no features. Give it one or more.")
        # Sorted, so that the order of a dict's keys changes nothing.
        new = sorted(x.keys() - self.names, key=repr)
        return _Features([*self.order, *new]) if new else self

    def usual_vector(self, x: Mapping[Any, Any]) -> Floats | None:
        """The short way, for a dict of just these features in which all are sound numbers."""
        # Indexing a `defaultdict` would add to it.
        if self._get_all and type(x) is dict and len(x) == len(self.order):
            try:
                if math.hypot(*(values := self._get_all(x))) <= LARGEST_VALUE:
                    return np.frombuffer(self._pack(*values))
            except (KeyError, TypeError, OverflowError):
                pass
        return None

    def vector(self, x: Mapping[Any, Any]) -> Floats:
        values = [x.get(name, 0) for name in self.order]
        if not _are_sound(values):
            name, value = next(
                it for it in zip(self.order, values, strict=True) if not _are_sound(it[1:])
            )
            raise MemheadError(
                f"The feature {name!r} is {value!r}, not a finite number or a string. Put "
                "River's StatImputer before the classifier, or leave the feature out."
            )
        return np.frombuffer(self._pack(*values))  # Twice as fast as `np.array`.


def _with_codes(x: dict[Any, Any]) -> dict[Any, Any]:
    """Put a category's code in the place of each string. Any number of categories fit in that."""
    if not (strings := {name: it for name, it in x.items() if isinstance(it, str)}):
        return x
    coded = {name: it for name, it in x.items() if name not in strings}
    for name, value in strings.items():
        parts = enumerate(category_code(value, False).tolist())
        coded |= {(name, "category", place): it for place, it in parts}
    return coded


def _are_sound(values: Sequence[Any]) -> bool:
    try:
        return math.hypot(*values) <= LARGEST_VALUE or all(abs(v) <= LARGEST_VALUE for v in values)
    except (TypeError, OverflowError):
        return False


class GrowingHeadClassifier(_HeadClassifier):
    """The growing head as a River classifier, for a stream of single rows.

    It answers from the stored rows nearest to a new one, and a learned row counts at once.

    It follows drift by itself. Now and then it answers its newest rows again, each from the rows
    before it, and lets newer rows outweigh older ones near them by as much as that supports.

    Parameters
    ----------
    max_units : int, default 256
        The most units that a label holds. A unit is a group of like rows, of which it keeps the
        newest. More units are more accurate on a long stream, and slower.
    growth : float, default 7.0
        A label of N rows may hold `growth` · max(√N, N/7) units, up to `max_units`.

    Examples
    --------
    >>> from memhead.river import GrowingHeadClassifier
    >>> model = GrowingHeadClassifier()
    >>> model.learn_one({"legs": 4}, "cat")
    >>> model.learn_one({"legs": 2, "wings": 2}, "bird")
    >>> model.predict_one({"wings": 2, "legs": 1})
    'bird'
    """

    def __init__(
        self, max_units: int = _GROWING.max_units, growth: float = _GROWING.growth
    ) -> None:
        self.max_units = max_units
        self.growth = growth
        super().__init__()

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn one row.

        Parameters
        ----------
        x : dict
            The row, as each feature's name and value. A value is a finite number, or a string,
            which is taken as a category. An absent feature counts as zero.
        y : hashable
            Its label, which may be a new one.
        w : float, default 1.0
            How many rows it counts as. A row of weight 0 is passed over.

        Raises
        ------
        MemheadError
            If a value is neither a finite number nor a string, if the weight is negative, or
            if a parameter was changed after the first row.

        Examples
        --------
        >>> from memhead.river import GrowingHeadClassifier
        >>> model = GrowingHeadClassifier()
        >>> model.learn_one({"colour": "red"}, "stop", w=2)
        >>> model.learn_one({"colour": "green"}, "go")
        >>> model.predict_one({"colour": "green"})
        'go'
        """
        if not (isinstance(w, (float, Real)) and 0 <= w <= LARGEST_VALUE):
            raise MemheadError(f"A row's weight must be a finite number of 0 or more, not {w!r}.")
        if w:
            self._learn_one(x, y, float(w))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        """Return the likeliest label for one row. This is quicker than `predict_proba_one`.

        Parameters
        ----------
        x : dict
            The row, as each feature's name and value. A value is a finite number, or a string,
            which is taken as a category. An absent feature counts as zero.
        **kwargs
            Accepted for River's pipelines, and not used.

        Returns
        -------
        hashable or None
            The label, or None before the first row.

        Raises
        ------
        MemheadError
            If a value is neither a finite number nor a string.

        Examples
        --------
        >>> from memhead.river import GrowingHeadClassifier
        >>> model = GrowingHeadClassifier()
        >>> model.predict_one({"legs": 4}) is None
        True
        >>> model.learn_one({"legs": 4}, "cat")
        >>> model.predict_one({"legs": 4})
        'cat'
        """
        return self._labels[self._head.guess(self._row(x))] if self._labels else None

    def __getstate__(self) -> dict[str, Any]:
        stream = self._head
        return self._state((to_pickle(stream.head), [*stream.waiting], astuple(stream.watch)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if not isinstance(stream := state["_head"], tuple):
            stream = in_format_1(vars(stream)["_head"]), vars(stream)["_waiting"]
        self._restore(state, StreamingHead(from_pickle(stream[0]), *stream[1:]))

    def _new_head(self) -> StreamingHead:
        return StreamingHead(GrowingHead(GrowingSettings(self.max_units, self.growth)))

    def _learn(self, row: Floats, number: int, weight: float, is_wider: bool) -> None:
        settings = self._head.settings
        if self.max_units != settings.max_units or self.growth != settings.growth:
            revised(settings, vars(self))  # Both are fixed, so this can only refuse.
        self._head.learn(row, number, weight)

    def _probabilities(self, row: Floats) -> Floats:
        shares: Floats = self._head.probabilities(row)
        return shares


class MemoryHeadClassifier(_HeadClassifier):
    """The paper's Memory Head as a River classifier. `memhead.MemoryHeadClassifier` explains it.

    The defaults suit embeddings of about unit length. The Greek letters are the paper's.

    Parameters
    ----------
    n_units : int, default 256
        m, the number of units.
    top_k : int, default 3
        δ, how many units make an output.
    sharpness : float, default 25.0
        γ, which multiplies similarities before the softmax that blends the memories.
    key_rate : float, default 0.03
        β, the step that the winning key takes towards the row (Eq. 5).
    learning_rate : float, default 0.3
        ρ, the SGD step of the winning memory.
    match_threshold : float, default 0.85
        τα. A row that is less similar than this to every key takes over a weak unit.
    min_uses : int, default 8
        τμ. A unit is weak if it has won fewer rows than this, and none of the last `max_age`.
    max_age : int, default 500
        τη, for how many rows a unit must have won none before it can be weak.
    weight_decay : float, default 0.0
        L2 decay, applied to the winning memory alone.
    similarity : {"cosine", "dot", "rbf"}, default "cosine"
        How a row is compared with a key. "dot" is divided by √d, for d features.
    rbf_width : float, default 1.0
        σ in the RBF kernel exp(−‖x − k‖² / 2σ²).
    seed : int, default 0
        Seeds the first keys and memories.
    form : {"paper", "authors"}, default "paper"
        "paper" follows the printed algorithms. "authors" follows the authors' code
        (sailab-code/memory_head) under SGD, and suits settings that were chosen with that code,
        not the defaults. It divides cosines by √d, answers before the keys move, decays every
        unit, and has the kernel exp(−‖x − k‖² / σ√d).
    n_classes : int, default 0
        At least so many classes compete in learning from the first row, as a layer's outputs do.
        A stream names no classes ahead, so give this if you know it. More may come later.

    Examples
    --------
    >>> from memhead.river import MemoryHeadClassifier
    >>> model = MemoryHeadClassifier(n_classes=2)
    >>> for _ in range(5):
    ...     model.learn_one({"x": 1.0, "y": 0.0}, "east")
    ...     model.learn_one({"x": 0.0, "y": 1.0}, "north")
    >>> model.predict_one({"x": 0.1, "y": 0.9})
    'north'
    """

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
        form: str = _MEMORY.form,
        n_classes: int = _MEMORY.n_classes,
    ) -> None:
        # River reads each parameter back from the attribute of its name.
        settings = {name: value for name, value in locals().items() if name in vars(_MEMORY)}
        vars(self).update(settings)
        super().__init__()

    @property
    def _mutable_attributes(self) -> set[str]:
        return self._get_params().keys() - set(MemorySettings.FIXED)

    def __getstate__(self) -> dict[str, Any]:
        return self._state(to_pickle(self._head))

    def __setstate__(self, state: dict[str, Any]) -> None:
        head = state["_head"] if isinstance(state["_head"], tuple) else in_format_1(state["_head"])
        # Older pickles lack these two.
        self._restore({"form": "paper", "n_classes": 0} | state, from_pickle(head))

    def _new_head(self) -> MemoryHead:
        return MemoryHead(MemorySettings(**self._get_params()))

    def _revised_head(self) -> MemoryHead:
        """`mutate` and `clone` set the parameters' attributes, and tell us nothing."""
        head: MemoryHead = self._head
        head.settings = revised(head.settings, vars(self))
        return head

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn one row.

        Parameters
        ----------
        x : dict
            The row, as each feature's name and value. A value is a finite number, or a string,
            which is taken as a category. An absent feature counts as zero.
        y : hashable
            Its label, which may be a new one.

        Raises
        ------
        MemheadError
            If a value is neither a finite number nor a string, or if a fixed parameter was
            changed after the first row.

        Examples
        --------
        >>> from memhead.river import MemoryHeadClassifier
        >>> model = MemoryHeadClassifier()
        >>> model.learn_one({"x": 1.0, "y": 0.0}, "east")
        >>> model.predict_one({"x": 0.9, "y": 0.1})
        'east'
        """
        self._learn_one(x, y, 1.0)

    def _learn(self, row: Floats, number: int, weight: float, is_wider: bool) -> None:
        head = self._revised_head()
        if is_wider:  # The head may yet refuse the row.
            head = head.copy()
            head.widen(len(row))
        head.learn(row[None], [number])
        self._head = head

    def _probabilities(self, row: Floats) -> Floats:
        shares: Floats = self._revised_head().predict(row[None]).probabilities[0]
        return shares
