"""Time and peak memory of the PyTorch layers: python -m benchmarks.layers [--device cuda]

Each figure is one training step's forward and backward pass, with a gradient for the input too.
The contenders take turns, so that a busy moment of the machine slows them all alike.
"""

from __future__ import annotations

import argparse
import copy
import ctypes
import platform
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from memhead.nn import MemoryConv2d, MemoryLinear, costs

Step = Callable[[], None]


class PlainLinear(MemoryLinear):
    """Eq. 3 and then Eq. 2: build each sample's weights. The keys are handled by our code."""

    def _output(self, input: Tensor, learn: bool) -> Tensor:
        learning, resting = self._attention(input, learn).spread(self.settings.n_units)
        shares = (learning + resting)[:, 0], learning[:, 0]
        weights, biases = (_Blend.apply(memory, *shares) for memory in (self.weight, self.bias))
        return torch.baddbmm(biases[:, None], input[:, None], weights.mT)[:, 0]


class _Blend(torch.autograd.Function):
    """One matrix product each way, and no copy of the blended weights beyond their gradient."""

    @staticmethod
    def forward(ctx, memory: Tensor, shares: Tensor, learning: Tensor) -> Tensor:
        ctx.save_for_backward(learning)
        return torch.tensordot(shares, memory, 1)

    @staticmethod
    def backward(ctx, gradient: Tensor):
        return torch.tensordot(ctx.saved_tensors[0].T, gradient, 1), None, None


def training_step(layer: nn.Module, inputs: Tensor) -> Step:
    inputs = inputs.clone().requires_grad_()
    upstream = torch.randn_like(layer(inputs))

    def step() -> None:
        layer(inputs).backward(upstream)
        layer.zero_grad()
        inputs.grad = None
        if inputs.is_cuda:
            torch.cuda.synchronize()

    return step


def median_milliseconds(steps: dict[str, Step], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            step()  # Untimed, so that each meets the caches as it left them.
            start = time.perf_counter()
            step()
            times[name].append(1e3 * (time.perf_counter() - start))
    return {name: statistics.median(taken) for name, taken in times.items()}


def peak_megabytes(step: Step, device: str = "cpu") -> float:
    """The most that the step holds at once, by PyTorch's allocator, gradients included."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        step()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return torch.tensor(changes).cumsum(0).max().item() / 1e6


def compare(
    steps: dict[str, Step], rounds: int, device: str
) -> tuple[dict[str, float], dict[str, float]]:
    times = median_milliseconds(steps, rounds)
    peaks = {name: peak_megabytes(step, device) for name, step in steps.items()}
    for name in steps:
        print(f"  {name:<30}{times[name]:8.2f} ms{peaks[name]:8.1f} MB")
    return times, peaks


def verdict(claim: str, met: bool) -> None:
    print(f"  {claim}: {'met' if met else 'MISSED'}")


def linear(rounds: int, device: str = "cpu") -> None:
    print("MemoryLinear: 768 inputs, 100 outputs, 25 units, top 5, batch 128")
    rows = torch.randn(128, 768)
    ours, plain = (kind(768, 100, n_units=25, top_k=5) for kind in (MemoryLinear, PlainLinear))
    plain.load_state_dict(ours.state_dict())
    torch.testing.assert_close(plain(rows), ours(rows))
    layers = {"MemoryLinear": ours, "plain": plain, "nn.Linear": nn.Linear(768, 100)}
    rows = rows.to(device)
    steps = {name: training_step(layer.to(device), rows) for name, layer in layers.items()}
    times, peaks = compare(steps, rounds, device)
    speed, space = (figures["plain"] / figures["MemoryLinear"] for figures in (times, peaks))
    verdict(f"{speed:.1f} times as fast as plain (target 5)", speed >= 5)
    verdict(f"1/{space:.1f} of its peak memory (target 1/5)", space >= 5)
    weights = sum(parameter.nbytes for parameter in ours.parameters()) / 1e6
    with_weights = (peaks["plain"] + weights) / (peaks["MemoryLinear"] + weights)
    print(f"  1/{with_weights:.1f} if the {weights:.1f} MB of weights count on both sides")
    beside_classic(times, ours, rows)


def large_linear(rounds: int, device: str) -> None:
    print("MemoryLinear: 4,096 inputs, 4,096 outputs, 25 units, top 5, batch 8,192")
    rows = torch.randn(8192, 4096, device=device)
    ours = MemoryLinear(4096, 4096, device=device, n_units=25, top_k=5, key_rate=1e-4)
    layers = {"MemoryLinear": ours, "nn.Linear": nn.Linear(4096, 4096, device=device)}
    steps = {name: training_step(layer, rows) for name, layer in layers.items()}
    beside_classic(compare(steps, rounds, device)[0], ours, rows)


def beside_classic(times: dict[str, float], ours: MemoryLinear, rows: Tensor) -> None:
    multiple = times["MemoryLinear"] / times["nn.Linear"]
    verdict(f"{multiple:.1f} times the time of nn.Linear (target 8)", multiple <= 8)
    print(f"  R_C is {costs(ours, rows).compute_ratio:.2f}")


def convolution(rounds: int, device: str = "cpu") -> None:
    print("MemoryConv2d: 64 to 64 channels, 3×3 on 32×32, 10 units, top 2, batch 64")
    images = torch.randn(64, 64, 32, 32, device=device)
    classic = nn.Conv2d(64, 64, 3, padding=1, device=device)
    ours = MemoryConv2d(64, 64, 3, padding=1, device=device, n_units=10, top_k=2)
    last = {"memory_format": torch.channels_last}
    steps = {
        "MemoryConv2d": training_step(ours, images),
        "nn.Conv2d": training_step(classic, images),
        "nn.Conv2d, channels last": training_step(
            copy.deepcopy(classic).to(**last), images.contiguous(**last)
        ),
    }
    times, _ = compare(steps, rounds, device)
    multiple = times.pop("MemoryConv2d") / min(times.values())
    verdict(f"{multiple:.2f} times the time of the faster nn.Conv2d (target 2)", multiple <= 2)
    print(f"  R_C is {costs(ours, images).compute_ratio:.3f}")


def keep_freed_memory() -> None:
    """glibc gives large blocks back, so the plain version spends most of its time on page faults.

    This spares it those, as jemalloc or tcmalloc would.
    """
    trim_threshold, most_mappings = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
    libc = ctypes.CDLL(None)
    libc.mallopt(most_mappings, 0)
    libc.mallopt(trim_threshold, 2**31 - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    on_gpu = options.device == "cuda"
    where = torch.cuda.get_device_name() if on_gpu else f"{options.threads} threads"
    print(f"PyTorch {torch.__version__}, {where}, float32")
    linear(4 * options.rounds, options.device)
    convolution(options.rounds, options.device)
    if on_gpu:  # So small a layer leaves a GPU idle, and times only the calls.
        large_linear(options.rounds, options.device)
    elif platform.libc_ver()[0] == "glibc":
        print("\nAgain, with an allocator that keeps freed memory")
        keep_freed_memory()
        linear(4 * options.rounds)
        convolution(options.rounds)


if __name__ == "__main__":
    main()
