"""What `adapt` has changed in an encoder's weights. It is small, and is kept in the model's file.

Each tuned weight is W + up·down, with a few columns in `up` (LoRA: Hu et al., 2022). The sum is
made in memory as the encoder loads, so its files stay as they are and it runs no slower.
"""

from __future__ import annotations

import functools
import hashlib
import json
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_DTYPES = ("<f4", "<f2")


class Spot(NamedTuple):
    """Where a weight lies in one of the encoder's files, whose hashes keep it there."""

    file: str
    offset: int
    dtype: str
    is_transposed: bool


class Change(NamedTuple):
    weight: str
    """The digest of W, by which PyTorch finds it. Its name may differ between releases."""
    spot: Spot | None
    """None in an encoder that PyTorch runs."""
    up: NDArray[np.float16]
    down: NDArray[np.float16]

    def step(self) -> NDArray[np.float32]:
        """A sum in float32 would have other last bits on other threads."""
        return (self.up.astype(np.float64) @ self.down.astype(np.float64)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Tuning:
    changes: tuple[Change, ...]
    notes: Mapping[str, Any] = field(default_factory=dict)
    """How it came about, as `Model.info` shows that."""

    @functools.cached_property
    def digest(self) -> str:
        found = hashlib.sha256()
        for change in self.changes:
            found.update(json.dumps([change.weight, change.spot]).encode())
            found.update(change.up.tobytes() + change.down.tobytes())
        return found.hexdigest()

    def apply_to_file(self, file: str, content: NDArray[np.uint8]) -> None:
        """Change a copy of a file's bytes."""
        for change in self.changes:
            if (spot := change.spot) and spot.file == file:
                step = change.step().T if spot.is_transposed else change.step()
                weight = np.ndarray(step.shape, spot.dtype, content, spot.offset)
                weight += step

    def apply_to_network(self, network: Any) -> None:
        """Change a PyTorch module that has just been loaded."""
        changes = {change.weight: change for change in self.changes}
        sizes = {len(change.up) * change.down.shape[1] for change in self.changes}
        for weight in network.parameters():
            if weight.numel() in sizes:
                plain = weight.detach().float().numpy()
                if change := changes.get(digest_of(plain)):
                    weight.data = weight.new_tensor(plain + change.step().reshape(plain.shape))

    def pack(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for number, change in enumerate(self.changes):
            arrays |= {f"{number}.up": change.up, f"{number}.down": change.down}
        weights = [[it.weight, it.spot and list(it.spot)] for it in self.changes]
        return arrays, {"weights": weights, "notes": dict(self.notes)}

    @classmethod
    def unpack(cls, arrays: Mapping[str, NDArray[Any]], meta: Mapping[str, Any]) -> Tuning:
        """Raise a ValueError for one that `pack` cannot have given."""
        changes = tuple(
            Change(weight, spot and Spot(*spot), arrays[f"{number}.up"], arrays[f"{number}.down"])
            for number, (weight, spot) in enumerate(meta["weights"])
        )
        for _, spot, up, down in changes:
            # NumPy would read a file's bytes as any type that is named, even as pointers.
            is_placed = not spot or (spot.dtype in _DTYPES and operator.index(spot.offset) >= 0)
            if not (is_placed and up.ndim == down.ndim == 2 and up.shape[1] == len(down)):
                raise ValueError("the encoder's tuning is not a change to a matrix of floats")
        return cls(changes, meta["notes"])


def digest_of(weight: NDArray[np.float32]) -> str:
    return hashlib.sha256(weight.tobytes()).hexdigest()[:16]


def spot_of(weight: NDArray[np.float32], files: Mapping[str, bytes]) -> Spot | None:
    """Find a weight by its values. An ONNX graph has lost its name, and often transposed it."""
    matrix = weight.reshape(len(weight), -1)
    for dtype in _DTYPES:
        for is_transposed in (False, True):
            wanted = (matrix.T if is_transposed else matrix).astype(dtype).tobytes()
            for file, content in files.items():
                offset = -1
                # A search for the whole would first index all its megabytes.
                while (offset := content.find(wanted[:64], offset + 1)) >= 0:
                    if content.startswith(wanted, offset):
                        return Spot(file, offset, dtype, is_transposed)
    return None
