"""A slow learner's tensors and notes, in one checked safetensors file that is replaced whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from memhead.errors import MemheadError
from memhead.storage import container
from memhead.storage.access import Limit
from memhead.storage.files import lock

_FORMAT = 1
_KEY = "slow_learner"


def write(
    path: Path, tensors: Mapping[str, Tensor], notes: dict[str, Any], limits: Sequence[Limit] = ()
) -> None:
    # NumPy has no bfloat16. float32 holds it exactly, and loading casts it back.
    arrays = {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        for name, tensor in tensors.items()
    }
    with lock(path):
        container.write(path, container.pack(_FORMAT, arrays, {_KEY: notes}), limits)


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise MemheadError(f"There is no checkpoint at {path}. Check the path.")
    try:
        _, arrays, meta, _ = container.read(path, _FORMAT)
        notes = meta[_KEY]
    except (MemheadError, KeyError) as error:
        raise MemheadError(
            f"{path} is damaged, or is not a checkpoint that this version of SlowLearner can "
            "read. Check the path, or give a new one to start afresh."
        ) from error
    return {name: torch.from_numpy(array) for name, array in arrays.items()}, notes


def check_writable(path: Path) -> None:
    """Fail now, and not after the first task's hours of training."""
    with lock(path):
        pass


def check_same_recipe(path: Path, saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if saved.get(name) != value:
            raise MemheadError(
                f"{path} was made with {name} = {saved.get(name)!r}, not {value!r}. Build the "
                "learner as before, or give a new path to start afresh."
            )


def check_same_shapes(path: Path, saved: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> None:
    for name in sorted(saved.keys() | own.keys()):
        if name not in saved or name not in own or saved[name].shape != own[name].shape:
            raise MemheadError(
                f"{path} was made with another backbone or head: they differ at {name}. Build "
                "the learner as before, or give a new path to start afresh."
            )
