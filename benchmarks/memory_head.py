"""The compiled Memory Head: its accuracy, and its speed beside a PyTorch loop of Algorithm 1."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.measuring import data_folder, features, print_table, seconds, side_by_side
from memhead import MemoryHeadClassifier
from memhead.heads.jit import kernel


def pytorch_loop(X: NDArray[Any], slots: NDArray[Any], o: dict[str, Any]) -> None:
    """Algorithm 1, a row at a time, with autograd for the winner alone and no blended weights."""
    m, is_cosine = o["n_units"], o["similarity"] == "cosine"
    keys = torch.nn.functional.normalize(torch.randn(m, X.shape[1]))
    memories = 1e-3 * torch.randn(m, int(slots.max()) + 1, X.shape[1] + 1)
    uses, ages = torch.zeros(m, dtype=torch.long), torch.full((m,), o["max_age"])
    inputs = torch.from_numpy(np.column_stack([X, np.ones(len(X), X.dtype)]))
    n_classes = 2

    def similarity(query: torch.Tensor) -> torch.Tensor:
        if is_cosine:
            return keys @ query
        return torch.exp(-(keys - query).square().sum(1) / (2 * o["rbf_width"] ** 2))

    for x, target in zip(inputs, torch.from_numpy(slots), strict=True):
        n_classes = max(n_classes, int(target) + 1)
        query = x[:-1] / x[:-1].norm() if is_cosine else x[:-1]
        match, winner = similarity(query).max(0)
        if match < o["match_threshold"]:
            weak = (uses < o["min_uses"]) & (ages >= o["max_age"])
            if weak.any():
                oldest = (ages * weak).argmax()
                keys[oldest], memories[oldest], uses[oldest] = query, memories[winner], 0
                match, winner = torch.tensor(1.0), oldest
        key = keys[winner]
        if is_cosine:
            key += o["key_rate"] * (query - match * key)
            key /= key.norm()
        else:
            key += o["key_rate"] * match * (query - key) / o["rbf_width"] ** 2
        uses[winner] += 1
        ages[winner] = 0
        ages += 1
        matches, top = similarity(query).topk(o["top_k"])
        attention = torch.softmax(o["sharpness"] * matches, 0)
        memory = memories[top[0], :n_classes].clone().requires_grad_()
        output = attention[0] * (memory @ x) + attention[1:] @ (memories[top[1:], :n_classes] @ x)
        torch.nn.functional.cross_entropy(output, target).backward()
        memories[top[0], :n_classes] -= o["learning_rate"] * memory.grad


@kernel
def read_over_and_over(block: NDArray[np.float32], passes: int) -> float:
    """Sum a block in four streams: as fast as one core reads a working set of that size."""
    total = np.float32(0)
    for _ in range(passes):
        for i in range(block.shape[1]):
            total += (block[0, i] + block[1, i]) + (block[2, i] + block[3, i])
    return float(total)


def read_bandwidth(n_bytes: int) -> float:
    buffer = np.ones(n_bytes // 4 + 16, np.float32)
    start, width = -buffer.ctypes.data % 64 // 4, n_bytes // 256 * 16
    block = buffer[start : start + 4 * width].reshape(4, width)
    times = side_by_side({"read": lambda: read_over_and_over(block, 2000)})
    return 2000 * block.nbytes / times["read"]


def in_order_of_arrival(labels: NDArray[Any]) -> NDArray[np.int64]:
    slots: dict[Any, int] = {}
    return np.array([slots.setdefault(label, len(slots)) for label in labels.tolist()])


def learn_undeclared(head: MemoryHeadClassifier, X: NDArray[Any], y: NDArray[Any]) -> None:
    """As in the loop, a class enters with its first row. `fit` would declare them all."""
    MemoryHeadClassifier(**head.get_params()).partial_fit(X, y)


def main() -> None:
    data = data_folder(__doc__)
    torch.set_num_threads(1)  # Two threads are slower on rows this small.
    X, y = features(data / "features/banking77/train.npz")
    test = features(data / "features/banking77/test.npz")
    scores = {m: MemoryHeadClassifier(m).fit(X, y).score(*test) for m in (1, 25, 256, 1024)}
    print_table(("Units", "Banking77 accuracy"), [(m, f"{it:.1%}") for m, it in scores.items()])

    wide = MemoryHeadClassifier(25, top_k=5)
    flat = MemoryHeadClassifier(8, top_k=2, similarity="rbf", rbf_width=0.3)
    shuffled = np.random.default_rng(0).permutation(len(y))
    streams = {
        "Banking77, class by class": (wide, X, y),
        "Banking77, shuffled": (wide, X[shuffled], y[shuffled]),
        "MODES": (flat, *features(data / "plane/modes-cdi/train.npz")),
        "MOONS": (flat, *features(data / "plane/moons-cdi/train.npz")),
    }
    pytorch_loop(X[:50], np.zeros(50, np.int64), wide.get_params())  # Its first call is slow.
    rows = []
    for name, (head, vectors, labels) in streams.items():
        slots, options = in_order_of_arrival(labels), head.get_params()
        (ours_time,) = side_by_side(
            {name: partial(learn_undeclared, head, vectors, labels)}
        ).values()
        loop_time = seconds(partial(pytorch_loop, vectors, slots, options))
        share = "–"
        if head is wide:
            # A row reads every key and the live classes of δ memories, then rewrites one memory.
            memory = 4 * vectors.shape[1] * (np.maximum.accumulate(slots) + 1)
            touched = 4 * vectors.shape[1] * 25 + 5 * memory
            reached, best = (
                (touched + 2 * memory).sum() / ours_time,
                read_bandwidth(int(touched.mean())),
            )
            share = f"{reached / 1e9:.0f} of {best / 1e9:.0f} GB/s ({reached / best:.0%})"
        rates = (f"{len(labels) / time:,.0f}" for time in (ours_time, loop_time))
        rows.append((name, *rates, f"{loop_time / ours_time:.0f}×", share))
    print_table(("Stream", "memhead, rows/s", "PyTorch, rows/s", "Ratio", "Cache bandwidth"), rows)


if __name__ == "__main__":
    main()
