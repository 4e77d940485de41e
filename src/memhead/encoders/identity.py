"""What a model stores of its encoder: enough to find it again, and to prove it the same."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from memhead.encoders.colours import N_COLOURS
from memhead.encoders.tuning import Tuning

Kind: TypeAlias = Literal["text", "image", "any"]

QUANTIZATIONS = ("none", "int8")

# Between vectors of unit length, this distance is a cosine of 0.999.
_PROBE_TOLERANCE = (2 * 0.001) ** 0.5
# In int8, another processor's last bits tip values to other levels. This is a cosine of 0.99.
_INT8_PROBE_TOLERANCE = (2 * 0.01) ** 0.5
# Vectors lie in the same space with or without these, so models and files of both sorts can mix.
_UNMARKED = ("max_windows", "html", "quoted", "first_position", "inner_output")


@dataclass(frozen=True)
class TextOptions:
    """sentence-transformers applies a model's own pooling and case, so those are then None."""

    prefix: str
    max_tokens: int
    pooling: str | None = None
    lowercase: bool | None = None
    max_windows: int | None = None
    """None in a model that was stored without it, which reads one window."""
    html: bool | None = None
    """Whether HTML is read as the text that it shows."""
    first_position: int | None = None
    """Where an ONNX graph's `position_ids` start, if not at 0."""
    inner_output: str | None = None
    """The name, in an ONNX graph, of an inner layer whose mean is given beside the vector."""
    quoted: str | None = None
    """Whether a mail's quoted replies are to "drop" or "keep". None keeps them."""


@dataclass(frozen=True)
class ImageOptions:
    image_size: int
    mean: Sequence[float]
    std: Sequence[float]
    bgr: bool | None = None
    """True for a network that takes its channels in that order. `mean` and `std` are RGB."""
    mean_of_patches: bool | None = None
    """True for a transformer that has neither a class token nor a pooler."""
    quantization: str | None = None
    """One of `QUANTIZATIONS`, or None if the user did not choose."""


@dataclass(frozen=True)
class Identity:
    kind: Kind
    backend: str
    """Such as "text-onnx", or "callable" for the user's function.

    It is in the fingerprint, so "image-torch" and "text-torch" stand for the weights of a
    transformers model, whichever library runs them.
    """
    name: str
    revision: str | None
    """None for the user's own folder, file or function."""
    files: Mapping[str, str]
    """The SHA-256 of each."""
    options: TextOptions | ImageOptions | None
    probe: Sequence[float] | None = None
    """The vector of one fixed input."""
    tuning: Tuning | None = None
    """What `adapt` has changed in the weights of those files. `to_json` leaves it out."""

    @property
    def settings(self) -> dict[str, Any]:
        """The options that this encoder has."""
        options = vars(self.options) if self.options else {}
        return {name: value for name, value in options.items() if value is not None}

    @property
    def inner_width(self) -> int:
        """That of `Encoded.inner`."""
        if self.kind == "image" and self.backend != "callable":
            return N_COLOURS
        return len(self.probe or ()) if "inner_output" in self.settings else 0

    @property
    def fingerprint(self) -> str:
        """Equal for encoders with the same files and options, wherever those lie."""
        settings = {name: it for name, it in self.settings.items() if name not in _UNMARKED}
        if settings.get("quantization") == "none":
            del settings["quantization"]
        parts = [self.kind, self.backend, settings, sorted(self.files.values())]
        parts += [self.tuning.digest] if self.tuning else []
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def matches(self, other: Identity) -> bool:
        """Whether both give vectors of the same space, as far as their identities can tell."""
        if self.probe is None or other.probe is None:
            return self.probe is other.probe and self.name == other.name
        return self.fingerprint == other.fingerprint and self.agrees_with(other.probe)

    def agrees_with(self, probe: Sequence[float] | None) -> bool:
        if self.probe is None or probe is None or len(self.probe) != len(probe):
            return self.probe is None
        distance = np.linalg.norm(np.subtract(self.probe, probe))
        in_int8 = self.settings.get("quantization") == "int8"
        tolerance = _INT8_PROBE_TOLERANCE if in_int8 else _PROBE_TOLERANCE
        return bool(distance <= tolerance * np.linalg.norm(self.probe))

    def to_json(self) -> dict[str, Any]:
        values = {name: it for name, it in vars(self).items() if name != "tuning"}
        return values | {"options": self.settings}

    @classmethod
    def from_json(cls, values: Mapping[str, Any], tuning: Tuning | None = None) -> Identity:
        make = TextOptions if values["kind"] == "text" else ImageOptions
        options = make(**values["options"]) if values["options"] else None
        return cls(**{**values, "options": options}, tuning=tuning)
