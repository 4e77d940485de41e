"""A model as one ONNX file, which runs without memhead. Internal: use `memhead export`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from memhead.errors import MemheadError
from memhead.heads.growing.decision.label_set import choose
from memhead.model.ask.questions import Question
from memhead.model.model import Model, state_of
from memhead.storage.access import limits_of
from memhead.storage.files import replacing

_MOST_BYTES = 2**31 - 2**20  # Protocol Buffers hold under 2 GiB.
_PLAIN_NOTES = ("prefix", "label_separator")
"""All other entries of the metadata are JSON."""


def notes_file(path: Path) -> Path:
    """Where an export's metadata lies again, for the runtimes that cannot read it in the file."""
    return Path(f"{path}.json")


def export_onnx(model: Model, path: Path) -> list[str]:
    """Write the model as it now answers, and return the names of the graph's inputs."""
    import onnx  # Slow to import.

    from memhead.export import heads, inputs

    state = state_of(model).with_fit()
    state.check_can_answer()
    head, vectors, notes, unreadable, unread, strings = inputs.start(state)
    graph, labels = vectors.graph, model.labels
    order = np.array([head.labels.index(label) for label in labels])
    shares, unknown = heads.answer(
        head, vectors, strings, state.taught_vectorizer().schema, state.totals
    )
    if state.labelling.separator:
        chosen, confidence = choose(shares, Question(head, vectors).answerer.threshold or 0)
        for refused in (it for it in (unreadable, unread) if it is not None):
            chosen = chosen & ~refused[:, None]
        unknown, first = ~chosen.any(axis=1), {"chosen": (chosen, ["rows", len(labels)])}
        notes["label_separator"] = state.labelling.separator or ""
    else:
        names, best = np.array(head.labels, object), shares.op("ArgMax", axis=1, keepdims=0)
        confidence = shares.max(axis=1)
        first = {"label": (graph.op("Gather", object, names, best), ["rows"])}
    shares = shares.astype(np.float32).op("Gather", order, axis=1)
    if unreadable is not None:
        unknown = unknown | unreadable
    if unread is not None:
        unknown, shares = unknown | unread, np.where(unread[:, None], 0.0, shares)
        confidence = np.where(unread, 0.0, confidence)
    outputs: dict[str, Any] = first | {
        "confidence": (confidence.astype(np.float32), ["rows"]),
        "unknown": (unknown, ["rows"]),
        "probabilities": (shares, ["rows", len(labels)]),
    }
    if target := state.target:
        outputs["review"] = (target.review(confidence, unknown), ["rows"])
        notes["target"] = json.dumps(target.to_json())
    if graph.n_bytes > _MOST_BYTES:
        raise MemheadError(
            "The ONNX file would be over 2 GB, which is that format's limit, so nothing was "
            "written. Run the model with `memhead serve`, or in Python."
        )
    exported = graph.finish(outputs)
    notes["labels"] = json.dumps(labels)
    onnx.helper.set_model_props(exported, notes)
    values = {name: it if name in _PLAIN_NOTES else json.loads(it) for name, it in notes.items()}
    limits = (*state.provenance.limits_for(str(path.resolve())), *limits_of(path))
    # Both are written before either replaces its old file, so that a full disk leaves a pair.
    with replacing(notes_file(path), limits) as beside, replacing(path, limits) as file:
        beside.write(json.dumps(values).encode())
        beside.flush()
        file.write(exported.SerializeToString())
    return [given.name for given in exported.graph.input]
