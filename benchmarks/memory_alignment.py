"""What Class Alignment buys the Memory Head, on streams that teach one class after another."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table
from benchmarks.splits import Split, arguments, load
from memhead import MemoryHeadClassifier

PLANE = {"top_k": 2, "key_rate": 0.01, "learning_rate": 0.1, "similarity": "rbf"}
PLANE |= {"match_threshold": 0.95, "min_uses": 50, "max_age": 50}  # The paper's, for MODES.
_RUNS = [
    *(
        (f"features/{name}", {"n_units": m})
        for name in ("cifar100-dinov2", "banking77", "pacs-resnet50", "letter")
        for m in (25, 256)
    ),
    *((f"plane/{name}-cdi", {"n_units": 8} | PLANE) for name in ("modes", "moons")),
]


def in_stream_order(folder: Path, validation: bool) -> Split:
    """One class after another, unless the rows have an order of their own."""
    split = load(folder, validation)
    if "interval" in np.load(folder / "train.npz"):
        return split
    return split.learning(np.argsort(split.labels, kind="stable"))


def main() -> None:
    data, validation = arguments(__doc__)
    rows = []
    for name, settings in _RUNS:
        split = in_stream_order(data / name, validation)
        head = MemoryHeadClassifier(**settings).fit(split.vectors, split.labels)
        before = 100.0 * (head.predict(split.test_vectors) == split.test_labels)
        after = 100.0 * (head.align().predict(split.test_vectors) == split.test_labels)
        gain = f"{(after - before).mean():+.1f} ± {(after - before).std() / len(after) ** 0.5:.1f}"
        rows.append(
            (name, settings["n_units"], f"{before.mean():.1f}", f"{after.mean():.1f}", gain)
        )
    print_table(("Stream", "Units", "Unaligned", "Aligned", "Gain ± standard error"), rows)


if __name__ == "__main__":
    main()
