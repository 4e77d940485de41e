"""The user's own function as an encoder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from memhead.encoders.base import Encoded
from memhead.errors import MemheadError


class CustomBackend:
    """Calls `function` with a list of inputs. Images reach it as Pillow RGB images."""

    def __init__(self, function: Callable[..., Any], takes_images: bool) -> None:
        # A SentenceTransformer can be called, but it is `encode` that takes texts.
        self._function = getattr(function, "encode", function)
        self._takes_images = takes_images

    def __call__(self, inputs: Sequence[Any]) -> Encoded:
        items, problems = list(inputs), {}
        if self._takes_images:
            from memhead.encoders import pictures

            for row, item in enumerate(items):
                try:
                    items[row] = pictures.read_picture(item)
                except pictures.UnreadablePictureError as error:
                    items[row], problems[row] = pictures.probe_picture(), str(error)
        result = self._function(items)
        vectors = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
        if vectors.ndim != 2 or len(vectors) != len(items) or vectors.dtype.kind not in "biuf":
            raise MemheadError(
                f"An encoder takes a list of inputs and returns one vector for each. Given "
                f"{len(items)}, this one returned {vectors.dtype} in the shape {vectors.shape}."
            )
        return Encoded(vectors, problems)
