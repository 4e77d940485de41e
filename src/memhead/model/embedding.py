"""`embed` and `embed_to`: the vectors that the head is given."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.data.labels import SEPARATOR
from memhead.data.readers.npz import write_npz
from memhead.model.inputs import Data, Inputs, opened, refuse
from memhead.model.state import State
from memhead.storage.files import replacing

_log = logging.getLogger("memhead")


def embed(state: State, data: Data) -> NDArray[Any]:
    with opened(state, data) as inputs:
        parts = [part["X"] for part in _embedded(inputs)]
    return np.concatenate(parts) if parts else np.empty((0, state.head.n_features or 0))


def embed_to(state: State, data: Data, out: Path) -> tuple[int, int]:
    with replacing(out) as file, opened(state, data) as inputs:
        _log.info("Reading %s.", inputs.vectorizer.describe())
        return write_npz(file, _embedded(inputs), inputs.vectorizer.fingerprint)


def _embedded(inputs: Inputs) -> Iterator[dict[str, Any]]:
    for batch, encoded in inputs.every_row():
        refuse(batch, encoded.problems)
        separator = inputs.labelling.separator or SEPARATOR
        labels = None if batch.labels is None else list(map(separator.join, batch.labels))
        ids = batch.ids if batch.has_id_column else None
        yield {"X": encoded.vectors, "inner": encoded.inner, "y": labels, "id": ids}
