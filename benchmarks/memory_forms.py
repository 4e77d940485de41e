"""What each difference between the paper's Memory Head and its authors' code is worth."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import data_folder, print_table
from benchmarks.memory_alignment import PLANE, in_stream_order
from benchmarks.splits import Split
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.memory.forms import FORMS

_SEEDS = range(3)
_DIFFERENCES = {
    "Attention over cosine/√d": ("flat_attention",),
    "τα against cosine/√d": ("loose_matches",),
    "The old winner learns": ("keeps_winner",),
    "And the output comes first": ("keeps_winner", "answers_first"),
    "A rougher key step": ("rough_key_step",),
    "Other first values": ("drawn_by_size",),
    "Their RBF": ("rbf_by_width",),
}
_SHARED = {"top_k": 2, "sharpness": 25, "key_rate": 0.01, "match_threshold": 0.7}
_VARIED = ("n_units", "learning_rate", "min_uses", "max_age")
SETTINGS = [
    _SHARED | dict(zip(_VARIED, values, strict=True))
    for values in ((25, 0.01, 50, 500), (100, 0.01, 50, 50), (100, 0.1, 8, 500))
]
_STREAMS: dict[str, dict[str, Any]] = {
    f"features/{name}": {} for name in ("cifar100-dinov2", "banking77", "clinc150", "pacs-resnet50")
} | {f"plane/{name}-cdi": {"n_units": 8} | PLANE for name in ("modes", "moons")}

Case = tuple[Split, dict[str, Any]]


def accuracy(case: Case, switches: tuple[str, ...] = (), declared: bool = True) -> float:
    """The mean over seeds, in percent, of the paper's form with these switches on."""
    (split, settings), scores = case, []
    form = FORMS["paper"]._replace(**dict.fromkeys(switches, True))
    n_classes = len(np.unique(split.labels)) if declared else 0
    for seed in _SEEDS:
        head = MemoryHead(MemorySettings(**settings, seed=seed, n_classes=n_classes), form)
        head.learn(split.vectors, split.labels.tolist())
        best = head.predict(split.test_vectors).probabilities.argmax(axis=1)
        scores.append(np.mean(np.array(head.labels)[best] == split.test_labels))
    return 100 * float(np.mean(scores))


def column(case: Case) -> list[str]:
    """Each difference is added by itself to the paper's form with declared classes."""
    usual, theirs = accuracy(case), tuple(k for k, on in FORMS["authors"]._asdict().items() if on)
    return [
        f"{accuracy(case, declared=False):.1f}",
        f"{usual:.1f}",
        *(f"{accuracy(case, switches) - usual:+.1f}" for switches in _DIFFERENCES.values()),
        f"{accuracy(case, theirs):.1f}",
        f"{accuracy(case, theirs, declared=False):.1f}",
    ]


def thirty_classes(folder: Path) -> Split:
    """The first 30 classes of CIFAR-100, one after another, at length 10."""
    split = in_stream_order(folder, validation=False)
    first = np.unique(split.labels)[:30]
    split = split.learning(np.isin(split.labels, first)).testing(np.isin(split.test_labels, first))
    return split._replace(vectors=10 * split.vectors, test_vectors=10 * split.test_vectors)


def main() -> None:
    data = data_folder(__doc__)
    thirty = thirty_classes(data / "features/cifar100-dinov2")
    tested = {", ".join(str(it[name]) for name in _VARIED): (thirty, it) for it in SETTINGS}
    validated = {
        name: (in_stream_order(data / name, validation=True), settings)
        for name, settings in _STREAMS.items()
    }
    names = ["Paper, undeclared", "Paper", *_DIFFERENCES, "Authors", "Authors, undeclared"]
    for title, cases in {"Test; m, ρ, τμ, τη": tested, "Validation": validated}.items():
        print_table((title, *cases), zip(names, *map(column, cases.values()), strict=True))


if __name__ == "__main__":
    main()
