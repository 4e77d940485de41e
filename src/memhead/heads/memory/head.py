"""The Memory Head's state, and its way in and out of the kernel."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Answer, Arrays, Floats, Label, check_lesson, check_vectors, widened
from memhead.heads.memory import alignment
from memhead.heads.memory.forms import FORMS, Form
from memhead.heads.memory.readout import Readout, answer, unit_length
from memhead.heads.memory.settings import SIMILARITIES, MemorySettings

_INITIAL_WEIGHT = 1e-3
_SAFE_PRODUCT = 1e36
"""Well within float32."""
_CACHE_LINE = 64
_MEMORIES = ("weights", "biases")
_CLASS_AXES = {"weights": 1, "biases": 1, "rows": 0, "sketches": 0, "sketched": 0}


class MemoryHead:
    """A fixed number of units, each a key and a linear classifier over all classes.

    A class takes the next free *slot* when its first row arrives. Slots that were declared by
    their number compete in learning before that, but have no share in an answer. The memories
    have spare slots beyond those, so that a new class seldom moves them.

    `form` takes the place of the one that the settings name. It is for experiments, and is not
    stored.
    """

    name: ClassVar[str] = "memory"

    def __init__(self, settings: MemorySettings | None = None, form: Form | None = None) -> None:
        self.settings = settings or MemorySettings()
        self._form = form or FORMS[self.settings.form]
        self._slots: dict[Label, int] = {}
        self._n_declared = 0
        self._n_outputs = 0
        """How many slots are in the softmax: those with a class, and the declared ones."""
        self._arrays: Arrays = {}
        self._unknown_deviations = 2.0
        self._largest: float | None = None
        """A bound on the keys and memories, once a lesson has needed it."""
        self._aligned_memories: Arrays = {}
        self.was_aligned = False
        """Whether it ever was, and so whether a `Model` aligns it again after a lesson."""

    @property
    def n_features(self) -> int | None:
        return int(self._arrays["keys"].shape[1]) if self._arrays else None

    @property
    def labels(self) -> list[Label]:
        """In their order of arrival."""
        return list(self._slots)

    @property
    def label_rows(self) -> dict[Label, int]:
        return {label: int(self._arrays["rows"][self._slots[label]]) for label in self.labels}

    @property
    def n_units(self) -> int:
        return self.settings.n_units

    @property
    def aligned(self) -> bool:
        return bool(self._aligned_memories)

    def align(self) -> bool:
        """Answer with copies of the memories that were retrained on all classes together.

        The keys stay. The next lesson drops the copies, and goes on from the memories as they
        were. Return whether anything changed.
        """
        if self.aligned or not self._slots:
            return False
        state = self._live_arrays()
        if unsketched := [it for it, slot in self._slots.items() if not state["sketched"][slot]]:
            raise MemheadError(
                f"The memory head has no statistics of {unsketched[0]!r} to align with: an "
                "earlier release or a PyTorch layer learned it. Teach it some rows of every label."
            )
        twin = self.copy()
        held: dict[str, Any] = {"key_rate": 0, "min_uses": 0, "weight_decay": 0, "batch_size": 1}
        sketches, sketched = (state[name][: len(self._slots)] for name in ("sketches", "sketched"))
        for rows, slots, rate in alignment.drawn_lessons(sketches, sketched, self.settings.seed):
            twin.settings = dataclasses.replace(self.settings, learning_rate=rate, **held)
            twin._descend(rows, slots, len(self._slots), self._n_outputs)
        self._aligned_memories = {name: twin._live_arrays()[name] for name in _MEMORIES}
        self.was_aligned = True
        return True

    def declaring(self, n_classes: int) -> Self:
        """Return a head whose next lesson has at least `n_classes` compete. This one stays."""
        if n_classes <= self._n_outputs:
            return self
        twin = self.copy()
        twin._n_declared = n_classes
        return twin

    def learn(self, vectors: Floats, labels: Sequence[Label]) -> None:
        """Run Algorithm 1, or 2 if `batch_size` is over 1. The last batch may be short."""
        rows = check_lesson(vectors, labels, self.n_features)
        if not len(rows):
            return
        # The kernel works in place. A copy would cost far more than a small lesson, so only a
        # lesson that might overflow is tried on one. No step moves a value by over 2·rate·size.
        settings = self._form.in_paper_terms(self.settings, rows.shape[1])
        size = max(float(np.abs(rows).max()), 1.0)
        width = min(settings.rbf_width, 1)
        rate = max(settings.learning_rate, settings.key_rate / width / width)
        largest = (self._largest or self._measure_largest()) + 2 * len(rows) * rate * size
        if largest * size * rows.shape[1] < _SAFE_PRODUCT:
            self._run(rows, labels)
            self._largest = max(largest, size)  # A scramble makes a row a key.
            return
        trial = self.copy()
        if not (trial._run(rows, labels) and np.isfinite(trial._measure_largest())):
            raise MemheadError(
                "The memory head's output overflowed, so it learned none of these rows. Scale the "
                "features to about 1, or start again with a lower learning_rate."
            )
        vars(self).update(vars(trial), _largest=None)

    def differentiate(self, vectors: Floats, labels: Sequence[Label], slopes: Arrays) -> None:
        """Learn the keys from one batch, and leave the memories' step to another optimiser.

        The loss's gradient is added to `slopes`, whose "weights" and "biases" have the shapes of
        those of `to_state`, which the optimiser changes in place. So `n_classes` must count all
        classes. If the output overflows, the head is of no more use.
        """
        self._largest = None
        if not self._run(check_lesson(vectors, labels, self.n_features), labels, slopes):
            raise FloatingPointError("the memory head's output overflowed")

    def _measure_largest(self) -> float:
        arrays = (self._arrays[name] for name in ("keys", "weights", "biases") if self._arrays)
        return float(np.max([1, *(np.maximum(array.max(), -array.min()) for array in arrays)]))

    def _run(self, rows: Floats, labels: Sequence[Label], slopes: Arrays | None = None) -> bool:
        """Learn in place, and return whether every output was finite."""
        from memhead.heads.memory import kernel

        slot_of = dict(self._slots)
        slots = np.array([slot_of.setdefault(label, len(slot_of)) for label in labels], np.int64)
        n_taught = len(self._slots)
        competing = max(self._n_outputs, self.settings.n_classes, self._n_declared)
        if not self._arrays:
            self._arrays = self._initial_arrays(rows.shape[1])
        self._add_outputs(max(competing, len(slot_of)), competing)
        self._slots, self._aligned_memories = slot_of, {}
        # Read-only rows would make Numba compile the kernel a second time.
        rows, state = np.require(rows, np.float32, ["C", "W", "A"]), self._arrays
        state["rows"] += np.bincount(slots, minlength=len(state["rows"]))
        kernel.sketch(rows, slots, state["sketches"], state["sketched"])
        return self._descend(rows, slots, n_taught, competing, slopes)

    def _descend(
        self,
        rows: Floats,
        slots: NDArray[np.int64],
        n_taught: int,
        competing: int,
        slopes: Arrays | None = None,
    ) -> bool:
        from memhead.heads.memory import kernel

        state, settings = self._arrays, self._form.in_paper_terms(self.settings, rows.shape[1])
        rules = vars(settings) | self._form._asdict()
        rules |= {"similarity": SIMILARITIES.index(settings.similarity), "top_k": settings.attended}
        if slopes:  # A step at the rate −1 adds the gradient.
            rules |= {"learning_rate": -1.0, "weight_decay": 0.0}
        learned = kernel.learn_stream(
            rows,
            slots,
            n_taught,
            competing,
            state["keys"],
            state["weights"],
            state["biases"],
            state["uses"],
            state["ages"],
            state["match_moments"],
            _fitting(slopes or state, "weights", state["weights"]),
            _fitting(slopes or state, "biases", state["biases"]),
            kernel.Rules(*(rules[name] for name in kernel.Rules._fields)),
        )
        return learned == len(rows)

    def predict(self, vectors: Floats) -> Answer:
        return answer(self.readout(), check_vectors(vectors, self.n_features))

    def readout(self) -> Readout:
        """Return the arrays that answer. They are views, which the next lesson changes."""
        if not self._slots:
            raise MemheadError("The head has learned nothing yet. Teach it some rows first.")
        # A row is unknown if its match is both loose (under τα) and unusually low for the data.
        # The paper has no such rule. τα alone would flag many known rows once the units run out.
        state, least = self._live_arrays() | self._aligned_memories, self.settings.match_threshold
        count, total, squares = state["match_moments"].tolist()
        if count >= 2:
            deviation = max(0, squares / count - (total / count) ** 2) ** 0.5
            least = min(least, total / count - self._unknown_deviations * deviation)
        settings = self._form.in_paper_terms(self.settings, state["keys"].shape[1])
        weights, biases = (state[name][:, : len(self._slots)] for name in _MEMORIES)
        return Readout(settings, state["keys"], weights, biases, state["uses"] > 0, least)

    def rename(self, old: Label, new: Label) -> None:
        self._slots = {new if label == old else label: slot for label, slot in self._slots.items()}

    def widen(self, n_features: int) -> None:
        """Add features, which were zero in all past rows."""
        for name in ("keys", "weights", "sketches") if self._arrays else ():
            self._arrays[name] = _aligned_copy(widened(self._arrays[name], n_features))
        if aligned := self._aligned_memories:
            self._aligned_memories = aligned | {"weights": widened(aligned["weights"], n_features)}

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._arrays = {name: _aligned_copy(array) for name, array in self._arrays.items()}
        return twin

    def to_state(self) -> tuple[Arrays, dict[str, Any]]:
        """Classes are in slot order, along axis 1 of the memories. Declared slots come last."""
        meta: dict[str, Any] = {
            "settings": dataclasses.asdict(self.settings),
            "labels": self.labels,
        }
        meta |= {"unknown_deviations": self._unknown_deviations, "was_aligned": self.was_aligned}
        aligned = {f"aligned.{name}": it for name, it in self._aligned_memories.items()}
        return self._live_arrays() | aligned, meta

    @classmethod
    def from_state(cls, arrays: Mapping[str, NDArray[Any]], meta: Mapping[str, Any]) -> Self:
        head = cls(MemorySettings(**meta["settings"]))
        head._slots = {label: slot for slot, label in enumerate(meta["labels"])}
        head._unknown_deviations = meta["unknown_deviations"]
        head.was_aligned = meta.get("was_aligned", False)
        if not head._slots:
            return head
        head._arrays = head._initial_arrays(arrays["keys"].shape[-1])
        head._n_outputs = max(len(head._slots), arrays["rows"].size)
        head._make_room(head._n_outputs)
        for name, blank in head._arrays.items():
            # Earlier releases kept no sketches.
            if name in arrays or not name.startswith("sketch"):
                blank[...] = _fitting(arrays, name, blank)
        for name in _MEMORIES if "aligned.weights" in arrays else ():
            stored = _fitting(arrays, f"aligned.{name}", head._arrays[name])
            head._aligned_memories[name] = _aligned_copy(stored)
        return head

    def _live_arrays(self) -> Arrays:
        """Views of the state without the spare slots."""
        return {name: _first_slots(name, it, self._n_outputs) for name, it in self._arrays.items()}

    def _initial_arrays(self, width: int) -> Arrays:
        """Random keys, all weak: μ = 0 and η = τη (Appendix A)."""
        m = self.n_units
        draws = np.random.default_rng([self.settings.seed, 0]).uniform(-1, 1, (m, width))
        draws /= math.sqrt(width) if self._form.drawn_by_size else 1
        keys = unit_length(draws) if self.settings.similarity == "cosine" else draws
        return {
            "keys": _aligned_copy(keys.astype(np.float32)),
            "weights": np.zeros((m, 0, width), np.float32),
            "biases": np.zeros((m, 0), np.float32),
            "uses": np.zeros(m, np.int64),
            "ages": np.full(m, self.settings.max_age, np.int64),
            "rows": np.zeros(0, np.int64),
            "match_moments": np.zeros(3, np.float64),
            "sketches": np.zeros((0, alignment.GROUPS, width), np.float32),
            "sketched": np.zeros(0, np.int64),
        }

    def _make_room(self, n_slots: int) -> None:
        for name, axis in _CLASS_AXES.items():
            old = self._arrays[name]
            new = _aligned_zeros((*old.shape[:axis], n_slots, *old.shape[axis + 1 :]), old.dtype)
            _first_slots(name, new, old.shape[axis])[...] = old
            self._arrays[name] = new

    def _add_outputs(self, needed: int, declared: int) -> None:
        m, room, width = self._arrays["weights"].shape
        if needed > room:
            self._make_room(max(needed, room + room // 2))
        first, self._n_outputs = self._n_outputs, needed
        for slot in range(first, needed):
            # Drawn from the seed and the slot, so that where the stream is cut changes nothing.
            generator = np.random.default_rng([self.settings.seed, 1, slot])
            size = max(declared, slot + 1) * (width + 1)
            bound = 1 / math.sqrt(size) if self._form.drawn_by_size else _INITIAL_WEIGHT
            draws = (generator.random((m, width + 1), np.float32) - 0.5) * (2 * bound)
            self._arrays["weights"][:, slot] = draws[:, :-1]
            self._arrays["biases"][:, slot] = draws[:, -1]


def _first_slots(name: str, array: NDArray[Any], count: int) -> NDArray[Any]:
    if name not in _CLASS_AXES:
        return array
    return array[:, :count] if _CLASS_AXES[name] else array[:count]


def _fitting(arrays: Mapping[str, NDArray[Any]], name: str, like: NDArray[Any]) -> NDArray[Any]:
    """The kernel does not check its indices, so the shapes must be right."""
    if arrays[name].shape != like.shape or arrays[name].dtype != like.dtype:
        raise ValueError(f"the array {name!r} does not fit the settings")
    return arrays[name]


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that start on a cache line, so that the kernel's vector loads do not straddle two."""
    size = int(np.prod(shape)) * dtype.itemsize
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def _aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    aligned = _aligned_zeros(array.shape, array.dtype)
    aligned[...] = array
    return aligned
