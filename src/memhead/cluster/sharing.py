"""One copy of a model on each node, from which all its workers answer."""

from __future__ import annotations

import copyreg
import functools
import inspect
import io
import pickle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.growing.pairs import PairMeasurer
from memhead.model.guesses import guess
from memhead.model.questions import question_of
from memhead.model.state import State


class Parcel(NamedTuple):
    """A pickle with its arrays apart, which Ray then maps from its store without a copy."""

    content: bytes
    arrays: list[NDArray[np.uint8]]

    def opened(self) -> Any:
        return pickle.loads(self.content, buffers=self.arrays)  # From this run's own command.


def packed(ray: Any, value: Any) -> Parcel:
    class Pickler(ray.cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            return _whole(part) or super().reducer_override(part)

    buffers: list[pickle.PickleBuffer] = []
    Pickler(content := io.BytesIO(), protocol=5, buffer_callback=buffers.append).dump(value)
    return Parcel(content.getvalue(), [np.frombuffer(it.raw(), np.uint8) for it in buffers])


def _whole(part: Any) -> tuple[Any, ...] | None:
    """A head's own pickle leaves out its read-out, which each worker would then derive again."""
    if hasattr(part, "cache_info") and "<locals>" in part.__qualname__:
        if part.cache_info().currsize and not inspect.signature(part).parameters:
            return functools.partial, (np.asarray, part())  # An array that was made on demand.
        return functools.cache, (part.__wrapped__,)
    if isinstance(part, PairMeasurer):  # It writes to its arrays, so each worker has its own.
        return None
    if isinstance(part, State):
        _derive_readout(part)
        fields = vars(part) | {"record": None}
    elif type(part).__module__.startswith("memhead.heads") and hasattr(part, "__dict__"):
        fields = vars(part)
    else:
        return None
    return copyreg.__newobj__, (type(part),), fields, None, None, _set_fields  # type: ignore[attr-defined]


def _set_fields(part: Any, fields: dict[str, Any]) -> None:
    vars(part).update(fields)


def _derive_readout(state: State) -> None:
    """A head does that for its first answer, in the precision of the question."""
    dtype = np.float64 if state.taught_vectorizer().schema.of("number") else np.float32
    guess(question_of(state, np.zeros((2, state.head.n_features or 0), dtype)), state.labelling)
