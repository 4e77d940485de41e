"""Texts and images to vectors, by an encoder that is proved to be the same each time. Internal."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from memhead.encoders import hub
from memhead.encoders.base import Backend, Encoded
from memhead.encoders.custom import CustomBackend
from memhead.encoders.identity import Identity, Kind, TextOptions
from memhead.encoders.image import OnnxImage, image_recipe, weights_backend
from memhead.encoders.text import OnnxText, TextBackend
from memhead.encoders.text_bert import text_weights_backend
from memhead.encoders.text_recipe import plain_options, text_recipe
from memhead.encoders.text_torch import StaticText
from memhead.encoders.tuning import Tuning
from memhead.errors import MemheadError, MissingExtraError

Choice: TypeAlias = str | os.PathLike[str] | Callable[..., Any]

OPTIONS = {
    "pooling": str,
    "prefix": str,
    "max_tokens": int,
    "max_windows": int,
    "quoted": str,
    "image_size": int,
    "quantization": str,
}
"""What a user may set, in place of what the encoder's own files say."""
LEAST = {"max_tokens": 4, "max_windows": 1, "image_size": 4}
"""The smallest value of each of those that is a number."""

_BACKENDS: dict[str, Callable[..., Backend]] = {
    "text-onnx": OnnxText,
    "text-torch": text_weights_backend,
    "text-static": StaticText,
    "image-onnx": OnnxImage,
    "image-torch": weights_backend,
}
_PROBE_TEXT = "My new card has not arrived. Où est-elle? Order no. 4,711!"
_RUIN = "The model cannot learn its old rows again, so it works only with the same encoder."


class Encoder:
    """An encoder's identity, which a model saves, and its backend, which loads on first use."""

    def __init__(
        self, identity: Identity, choice: Choice | None = None, bundled: Path | None = None
    ) -> None:
        """`choice` is the function, or where the files are now if not where the identity says.

        `bundled` is a copy of the files that came with the model. Unlike a choice, it is never
        stored as their new place.
        """
        is_path = isinstance(choice, str | os.PathLike) and Path(choice).exists()
        self.identity, self.choice = identity, Path(str(choice)).absolute() if is_path else choice
        self.bundled = bundled
        self._backend: Backend | None = None
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.identity, self.choice, self.bundled)

    @classmethod
    def create(cls, kind: Kind, choice: Choice | None, settings: Mapping[str, Any]) -> Self:
        """Load an encoder for a new model. Only a function can be of the kind "any"."""
        if callable(choice):
            name = getattr(choice, "__name__", type(choice).__name__)
            identity = Identity(kind, "callable", name, None, {}, None)
        else:
            default = hub.DEFAULT_TEXT if kind == "text" else hub.DEFAULT_IMAGE
            place = hub.find_new(os.fspath(choice or default))
            backend, files, options = (text_recipe if kind == "text" else image_recipe)(place)
            hashes = place.hashes(files)
            identity = Identity(kind, backend, place.name, place.revision, hashes, options)
        optional = {"quantization"} if identity.backend == "image-torch" else set()
        if identity.backend == "text-torch" and "pooling" in settings:
            assert isinstance(options, TextOptions)
            optional = {"pooling"} if plain_options(place, files, options) else set()
        if unused := sorted(settings.keys() - identity.settings.keys() - optional):
            raise MemheadError(f"The encoder {identity.name} has no {unused[0]}. Leave it out.")
        probe = None
        if callable(choice):
            encoder = cls(identity, choice)
            encoder._backend = CustomBackend(choice, kind == "image")
            # A function may know only the user's own inputs, as a look-up table does.
            with contextlib.suppress(Exception):
                probe = None if kind == "any" else _probe(encoder._backend, kind)
        else:
            encoder = cls(replace(identity, options=replace(options, **settings)))
            encoder._backend, probe = encoder._start(place)
        encoder.identity = replace(encoder.identity, probe=probe)
        return encoder

    def tuned(self, tuning: Tuning | None) -> Encoder:
        """Return the encoder of the same files and options, with this tuning in place of any."""
        self.load()  # That proves the files.
        if tuning is self.identity.tuning:
            return self
        other = Encoder(replace(self.identity, tuning=tuning), self.choice, self.bundled)
        other._backend, probe = other._start(self.place())
        other.identity = replace(other.identity, probe=probe)
        return other

    def reuse(self, other: Encoder) -> None:
        """Take over the backend of the same encoder, which spares loading it again."""
        mine, theirs = self.identity, other.identity
        if self._backend is None and mine.matches(theirs) and mine.options == theirs.options:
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
        if (identity.backend == "callable") != callable(choice):
            cure = "Leave `encoder` out"
            if identity.backend == "callable":
                cure = "Load it in Python, with Model.load(path, encoder=that_function)"
            raise MemheadError(f"The model was made with the encoder {identity.name}. {cure}.")
        backend: Backend
        if callable(choice):
            backend = CustomBackend(choice, identity.kind == "image")
            probe = _probe(backend, identity.kind) if identity.probe else None
        else:
            place = self.place()
            if identity.revision is None:  # A copy of a Hub model leaves the Hub as its home.
                identity = replace(identity, name=place.name)
            with ThreadPoolExecutor(1) as pool:  # Hashing takes about as long as loading.
                hashing = pool.submit(place.hashes, identity.files)
                backend, probe = self._start(place)
            for file, digest in hashing.result().items():
                if digest != identity.files[file]:
                    raise MemheadError(
                        f"{place.folder / file} has changed since the model was made. {_RUIN} "
                        "Put the old file back, or start a new model."
                    )
        if not identity.agrees_with(probe):
            raise MemheadError(
                f"The encoder {identity.name} gives other vectors than when the model was made. "
                f"{_RUIN} Go back to that encoder and its libraries, or start a new model."
            )
        self.identity = identity
        return backend

    def place(self) -> hub.Place:
        """Find its files. A function has none."""
        assert not callable(self.choice)
        choice = None if self.choice is None else os.fspath(self.choice)
        name, revision, files = self.identity.name, self.identity.revision, self.identity.files
        if choice is None or choice in (name, f"{name}@{revision}"):
            if self.bundled:
                return hub.find_bundled(name, self.bundled, files)
            return hub.find_known(name, revision, files)
        if not Path(choice).exists():
            raise MemheadError(
                f"The model was made with the encoder {name}, not {choice}. {_RUIN} "
                "Leave `encoder` out, or start a new model."
            )
        return hub.find_known(choice, None, files)

    def needed_files(self) -> dict[str, Path]:
        """All that it reads, by their names within its folder. They are proved the same first."""
        self.load()
        place, names = self.place(), list(self.identity.files)
        # An older model's identity lists only the first part of a graph's weights.
        names += [part for it in hub.ONNX_FILES if it in names for part in place.parts(it)]
        return {name: place.folder / name for name in names}

    def _start(self, place: hub.Place) -> tuple[Backend, list[float]]:
        """Load the backend, and run it once."""
        identity = self.identity
        try:
            make = _BACKENDS[identity.backend]
            backend = make(
                replace(place, tuning=identity.tuning), list(identity.files), identity.options
            )
            return backend, _probe(backend, identity.kind)
        except (MemheadError, MissingExtraError):
            raise
        except Exception as error:  # Whatever a library raises for a model that does not fit.
            raise MemheadError(
                f"The encoder {place.name} does not work on {identity.kind} input "
                f"({type(error).__name__}: {error}). Choose another, or check its settings."
            ) from error


def probe_input(kind: str) -> Any:
    """The fixed input whose vector tells encoders apart."""
    if kind != "image":
        return _PROBE_TEXT
    from memhead.encoders.pictures import probe_picture

    return probe_picture()


def _probe(backend: Backend, kind: str) -> list[float]:
    if isinstance(backend, TextBackend):  # Even a small `max_tokens` gives one probe for all.
        backend = backend.with_one_window()
    return [float(f"{value:.5g}") for value in backend([probe_input(kind)]).vectors[0]]
