"""Texts and images to vectors, by an encoder that is proved to be the same each time. Internal."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeAlias

import numpy as np

from memhead.encoders import hub
from memhead.encoders.base import Backend, Encoded
from memhead.encoders.custom import CustomBackend
from memhead.encoders.image import OnnxImage, TorchImage, image_recipe
from memhead.encoders.text import OnnxText, TorchText
from memhead.encoders.text_recipe import text_recipe
from memhead.errors import MemheadError, MissingExtraError

Choice: TypeAlias = str | os.PathLike[str] | Callable[..., Any]

OPTIONS = {"pooling": str, "prefix": str, "max_tokens": int, "image_size": int}
"""What a user may set, in place of what the encoder's own files say."""

_BACKENDS: dict[str, Callable[..., Backend]] = {
    "text-onnx": OnnxText,
    "text-torch": TorchText,
    "image-onnx": OnnxImage,
    "image-torch": TorchImage,
}
_PROBE_TEXT = "My new card has not arrived. Où est-elle? Order no. 4,711!"
# Between vectors of unit length, this distance is a cosine of 0.999.
_PROBE_TOLERANCE = (2 * 0.001) ** 0.5
_RUIN = "The model cannot learn its old rows again, so it works only with the same encoder."


class Encoder:
    """An encoder's identity, which a model saves, and its backend, which loads on first use."""

    def __init__(self, identity: dict[str, Any], choice: Choice | None = None) -> None:
        """`choice` is where the encoder is now, if not where the identity says."""
        self.identity = identity
        self.choice = choice
        self._backend: Backend | None = None
        self._loading = threading.Lock()

    @classmethod
    def create(cls, kind: str, choice: Choice | None, options: Mapping[str, Any]) -> Self:
        """Load an encoder for a new model. `kind` is "text", "image" or, for a callable, "any"."""
        identity: dict[str, Any] = {"kind": kind, "revision": None, "probe": None}
        if callable(choice):
            name = getattr(choice, "__name__", type(choice).__name__)
            identity |= {"backend": "callable", "name": name, "files": {}}
            defaults: dict[str, Any] = {}
        else:
            default = hub.DEFAULT_TEXT if kind == "text" else hub.DEFAULT_IMAGE
            place = hub.find_new(os.fspath(choice or default))
            backend, files, defaults = (text_recipe if kind == "text" else image_recipe)(place)
            identity |= {"backend": backend, "name": place.name, "revision": place.revision}
            identity["files"] = place.hashes(files)
        if unused := sorted(options.keys() - defaults.keys()):
            raise MemheadError(f"The encoder {identity['name']} has no {unused[0]}. Leave it out.")
        identity["options"] = defaults | dict(options)
        encoder = cls(identity, choice)
        if callable(choice):
            encoder._backend = CustomBackend(choice, kind == "image")
            # A function may know only the user's own inputs, as a look-up table does.
            with contextlib.suppress(Exception):
                identity["probe"] = None if kind == "any" else _probe(encoder._backend, kind)
        else:
            encoder._backend, identity["probe"] = encoder._start(place)
        return encoder

    @property
    def name(self) -> str:
        return str(self.identity["name"])

    @property
    def fingerprint(self) -> str:
        """Equal for encoders with the same files and options, wherever those lie."""
        parts = [self.identity[key] for key in ("kind", "backend", "options")]
        parts.append(sorted(self.identity["files"].values()))
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def matches(self, other: Encoder) -> bool:
        """Whether both give the same vectors, as far as their identities can tell."""
        mine, theirs = self.identity["probe"], other.identity["probe"]
        if mine is None or theirs is None:
            return mine is theirs and self.name == other.name
        return self.fingerprint == other.fingerprint and _is_near(mine, theirs)

    def reuse(self, other: Encoder) -> None:
        """Take over the backend of the same encoder, which spares loading it again."""
        if self._backend is None and self.matches(other):
            self._backend = other._backend

    def encode(self, inputs: Sequence[Any]) -> Encoded:
        """Return one vector for each of one or more inputs."""
        return self.load()(inputs)

    def load(self) -> Backend:
        """Load the backend if that is still to do, and refuse one that has changed."""
        with self._loading:
            if self._backend is None:
                self._backend = self._verified_backend()
            return self._backend

    def _verified_backend(self) -> Backend:
        identity, choice = self.identity, self.choice
        if (identity["backend"] == "callable") != callable(choice):
            cure = "Leave the encoder out"
            if identity["backend"] == "callable":
                cure = "Load it in Python, with Model.load(path, encoder=that_function)"
            raise MemheadError(f"The model was made with the encoder {self.name}. {cure}.")
        backend: Backend
        if callable(choice):
            backend, moved = CustomBackend(choice, identity["kind"] == "image"), {}
            probe = identity["probe"] and _probe(backend, identity["kind"])
        else:
            place = self._place(None if choice is None else os.fspath(choice))
            moved = {"name": place.name, "revision": None} if place.revision is None else {}
            with ThreadPoolExecutor(1) as pool:  # Hashing takes about as long as loading.
                hashing = pool.submit(place.hashes, identity["files"])
                backend, probe = self._start(place)
            for file, digest in hashing.result().items():
                if digest != identity["files"][file]:
                    raise MemheadError(
                        f"{place.folder / file} has changed since the model was made. {_RUIN} "
                        "Put the old file back, or start a new model."
                    )
        if identity["probe"] and not _is_near(identity["probe"], probe):
            raise MemheadError(
                f"The encoder {self.name} gives other vectors than when the model was made. "
                f"{_RUIN} Go back to that encoder and its libraries, or start a new model."
            )
        if identity["revision"] is None:  # A copy of a Hub model leaves the Hub as its home.
            self.identity = identity | moved
        return backend

    def _place(self, choice: str | None) -> hub.Place:
        name, revision, files = (self.identity[key] for key in ("name", "revision", "files"))
        if choice in (None, name, f"{name}@{revision}"):
            return hub.find_known(name, revision, files)
        assert choice is not None
        if not os.path.exists(choice):  # noqa: PTH110
            raise MemheadError(
                f"The model was made with the encoder {name}, not {choice}. {_RUIN} "
                "Leave the encoder out, or start a new model."
            )
        return hub.find_known(choice, None, files)

    def _start(self, place: hub.Place) -> tuple[Backend, list[float]]:
        """Load the backend, and run it once."""
        identity = self.identity
        try:
            make = _BACKENDS[identity["backend"]]
            backend = make(place, list(identity["files"]), identity["options"])
            return backend, _probe(backend, identity["kind"])
        except (MemheadError, MissingExtraError):
            raise
        except Exception as error:  # Whatever a library raises for a model that does not fit.
            raise MemheadError(
                f"The encoder {place.name} does not work on {identity['kind']} input "
                f"({type(error).__name__}: {error}). Choose another, or check its settings."
            ) from error


def _probe(backend: Backend, kind: str) -> list[float]:
    probe: Any = _PROBE_TEXT
    if kind == "image":
        from memhead.encoders.pictures import probe_picture

        probe = probe_picture()
    return [float(f"{value:.5g}") for value in backend([probe]).vectors[0]]


def _is_near(saved: list[float], found: list[float]) -> bool:
    if len(saved) != len(found):
        return False
    distance = np.linalg.norm(np.subtract(saved, found))
    return bool(distance <= _PROBE_TOLERANCE * np.linalg.norm(saved))
