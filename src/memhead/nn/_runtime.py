"""What a layer must know of the machinery around it: modes, autocast, replicas, checkpointing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.module_tracker import ModuleTracker

_TRACKER = ModuleTracker()


@contextlib.contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put `model` in eval mode, and then each of its modules back as it was."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def is_recomputing() -> bool:
    """A forward pass inside a backward pass is activation checkpointing's second run."""
    return bool(_TRACKER.is_bw)


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """Return what autocast would make of `tensor` for a matrix product, if it would cast it."""
    kind = tensor.device.type
    if kind == "meta" or tensor.dtype == torch.float64 or not torch.is_autocast_enabled(kind):
        return None
    return torch.get_autocast_dtype(kind)


def fastest_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Where the hardware lacks it, it is emulated, and far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and bool(has_instructions())


def without_autocast(tensor: Tensor) -> contextlib.AbstractContextManager[object]:
    if autocast_dtype(tensor) is None:
        return contextlib.nullcontext()
    return torch.autocast(tensor.device.type, enabled=False)


@contextlib.contextmanager
def without_cached_casts() -> Iterator[None]:
    """Autocast keeps its copy of a weight until its block ends, and so would miss every step."""
    was_enabled = torch.is_autocast_cache_enabled()
    torch.clear_autocast_cache()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(was_enabled)


def gather_replicas(rows: Tensor) -> tuple[Tensor, slice]:
    """Return the rows of every DistributedDataParallel replica, and where our own lie in them.

    Asking for the running wrapper, and not merely for a process group, leaves alone a layer that
    one rank trains by itself. PyTorch has no public way to ask.
    """
    wrapper = DistributedDataParallel._get_active_ddp_module()  # type: ignore[no-untyped-call]
    if wrapper is None:
        return rows, slice(None)
    group = wrapper.process_group
    rank = distributed.get_rank(group)
    counts = torch.zeros(distributed.get_world_size(group), dtype=torch.int64, device=rows.device)
    counts[rank] = len(rows)
    distributed.all_reduce(counts, group=group)
    start = int(counts[:rank].sum())
    own = slice(start, start + len(rows))
    # A sum over blocks of zeros is a gather that takes batches of unequal sizes on any backend.
    gathered = rows.new_zeros(int(counts.sum()), rows.shape[1])
    gathered[own] = rows
    distributed.all_reduce(gathered, group=group)
    return gathered, own
