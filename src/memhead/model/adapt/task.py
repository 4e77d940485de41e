"""The rows to tune on, in the form that the tuner takes."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from memhead.data.batches import Batch
from memhead.data.schema import Column
from memhead.encoders.identity import Kind
from memhead.errors import MemheadError
from memhead.heads.base import Floats
from memhead.model.adapt.split import Split
from memhead.model.parts.vectorizer import cells_to_encode
from memhead.model.state import State

if TYPE_CHECKING:
    from memhead.nn._tuner import Task
    from memhead.nn._twins import Item, Twin

_NO_LABEL = ""


def tuned_kind(state: State) -> Kind:
    """A model of both texts and photos has its text encoder tuned."""
    schema = state.taught_vectorizer().schema
    if not schema.of("text", "image"):
        raise MemheadError(
            f"The model reads {schema.describe()}, so it has no encoder of texts or photos to "
            "adapt. Leave it as it is."
        )
    return "text" if schema.of("text") else "image"


def task_of(state: State, split: Split, twin: Twin) -> Task:
    """The encoder of `state` is not tuned."""
    from memhead.nn._tuner import Task

    vectorizer, kind = state.taught_vectorizer(), tuned_kind(state)
    name = hashlib.sha256(vectorizer.encoders[kind].identity.fingerprint.encode())
    rows: list[Any] = []
    labels = []
    for batch in split.batches(state):
        rows += _items_of(state, twin, batch)
        labels += [own or (_NO_LABEL,) for own in batch.labels or ()]
    for row, own in zip(rows, labels, strict=True):
        name.update(json.dumps(own).encode() + b"".join(item.tobytes() for item in row))
    numbers = {it: at for at, it in enumerate(sorted({it for own in labels for it in own}))}
    if len(numbers) < 2:
        raise MemheadError("The rows to tune on all have one label. Adapting needs two or more.")
    targets = [[numbers[label] for label in own] for own in labels]
    return Task(rows, targets, *_means(state, split, numbers), name.hexdigest())


def marks_of(state: State, twin: Twin, batch: Batch) -> list[bytes]:
    """Rows have the same mark if the tuning cannot tell them apart."""
    rows = _items_of(state, twin, batch)
    return [b"".join(hashlib.sha256(item.tobytes()).digest() for item in row) for row in rows]


def _items_of(state: State, twin: Twin, batch: Batch) -> Iterator[tuple[Item, ...]]:
    return zip(*(twin.items(cells_to_encode(it, batch)) for it in _columns(state)), strict=True)


def _columns(state: State) -> list[list[Column]]:
    """What the tuned encoder reads, for each of its vectors. Categories are not tuned on."""
    schema = state.taught_vectorizer().schema
    if tuned_kind(state) == "image":
        return [[it] for it in schema.of("image")]
    return [it for it in schema.passages if it[0].kind == "text"]


def _means(state: State, split: Split, numbers: dict[str, int]) -> tuple[Floats, Floats]:
    """Return each label's mean less the centre, and that. Held-out rows have no say in them."""
    vectorizer, head = state.taught_vectorizer(), state.mendable_copy("be adapted")
    assert head.n_features
    width = len(vectorizer.encoders[tuned_kind(state)].identity.probe or ())
    spans = vectorizer.spans(head.n_features)
    parts = (" + ".join(it.name for it in columns) for columns in _columns(state))
    features = np.concatenate([spans[name][-width:] for name in parts])
    sums, counts = np.zeros((len(numbers), len(features))), np.zeros((len(numbers), 1))
    for vectors, labels in split.recorded(state, split.catalog.live & ~split.is_held):
        for vector, names in zip(vectors[:, features], labels, strict=True):
            own = [numbers[it] for it in names or (_NO_LABEL,) if it in numbers]
            sums[own] += vector
            counts[own] += 1
    centre = sums.sum(axis=0) / max(counts.sum(), 1)
    return (sums / np.maximum(counts, 1) - centre).astype(np.float32), centre.astype(np.float32)
