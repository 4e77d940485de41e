"""What each difference between the paper's Memory Head and its authors' code is worth."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import data_folder, print_table
from benchmarks.memory_alignment import PLANE, in_stream_order
from benchmarks.splits import Split
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.memory.forms import FORMS, Form

_SEEDS = range(3)
_DIFFERENCES = {
    "Attention over cosine/√d": Form(flat_attention=True),
    "τα against cosine/√d": Form(loose_matches=True),
    "The old winner learns": Form(keeps_winner=True),
    "That, and the output comes first": Form(keeps_winner=True, answers_first=True),
    "Their key step": Form(rough_key_step=True),
    "Their first values": Form(drawn_by_size=True),
    "Their RBF": Form(rbf_by_width=True),
    "All of them": FORMS["authors"],
}
_SHARED = {"top_k": 2, "sharpness": 25, "key_rate": 0.01, "match_threshold": 0.7}
_VARIED = ("n_units", "learning_rate", "min_uses", "max_age")
SETTINGS = [
    _SHARED | dict(zip(_VARIED, values, strict=True))
    for values in ((25, 0.01, 50, 500), (100, 0.01, 50, 50), (100, 0.1, 8, 500))
]


def accuracy(split: Split, settings: dict[str, Any], form: Form, declared: bool = True) -> float:
    """The mean over seeds, in percent."""
    n_classes, scores = len(np.unique(split.labels)) if declared else 0, []
    for seed in _SEEDS:
        head = MemoryHead(MemorySettings(**settings, seed=seed, n_classes=n_classes), form)
        head.learn(split.vectors, split.labels.tolist())
        best = head.predict(split.test_vectors).probabilities.argmax(axis=1)
        scores.append(np.mean(np.array(head.labels)[best] == split.test_labels))
    return 100 * float(np.mean(scores))


def gains(split: Split, settings: dict[str, Any]) -> list[float]:
    """The paper's form undeclared, what declaring adds, and what each difference adds to that."""
    undeclared, usual = (accuracy(split, settings, Form(), it) for it in (False, True))
    others = (accuracy(split, settings, form) - usual for form in _DIFFERENCES.values())
    return [undeclared, usual - undeclared, *others]


def thirty_classes(folder: Path) -> Split:
    """The first 30 classes of CIFAR-100, one after another, at length 10."""
    split = in_stream_order(folder, validation=False)
    first = np.unique(split.labels)[:30]
    split = split.learning(np.isin(split.labels, first)).testing(np.isin(split.test_labels, first))
    return split._replace(vectors=10 * split.vectors, test_vectors=10 * split.test_vectors)


def validation_runs(data: Path) -> Iterator[tuple[Split, dict[str, Any]]]:
    for name in ("cifar100-dinov2", "banking77", "clinc150", "pacs-resnet50"):
        split = in_stream_order(data / "features" / name, validation=True)
        shuffled = split.learning(np.random.default_rng(0).permutation(len(split.labels)))
        yield from ((it, {"n_units": m}) for it in (split, shuffled) for m in (25, 256))
    for folder in sorted(data.glob("plane/*")):
        yield in_stream_order(folder, validation=True), {"n_units": 8} | PLANE


def main() -> None:
    data = data_folder(__doc__)
    thirty = thirty_classes(data / "features/cifar100-dinov2")
    tested = np.array([gains(thirty, it) for it in SETTINGS]).T
    validated = np.array([gains(*run) for run in validation_runs(data)]).T
    rows = [("Paper, undeclared", *(f"{it:.1f}" for it in (*tested[0], validated[0].mean())), "")]
    for name, test, own in zip(("Declared", *_DIFFERENCES), tested[1:], validated[1:], strict=True):
        spread = f"{own.min():+.1f} to {own.max():+.1f}"
        rows.append((name, *(f"{it:+.1f}" for it in (*test, own.mean())), spread))
    names = (", ".join(str(it[name]) for name in _VARIED) for it in SETTINGS)
    print_table(("m, ρ, τμ, τη", *names, f"Mean of {validated.shape[1]}", "Range"), rows)


if __name__ == "__main__":
    main()
