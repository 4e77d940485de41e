"""Whether accuracy keeps rising with the rows, on made-up tasks, and whether learn says so."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.measuring import duration, print_table, seconds
from benchmarks.splits import guesses
from memhead.heads.growing import GrowingHead, GrowingSettings

FEW, MANY, ASKED, WIDTH, LABELS = 30_000, 300_000, 3000, 8, 5
RUNS = ((FEW, 256), (MANY, 256), (MANY, 1024), (MANY, 2048))


def patches(n_patches: int) -> tuple[Any, Any]:
    """Each row lies near one of so many points, each of which has a label at random."""
    rng = np.random.default_rng(0)
    centres, labels = rng.standard_normal((n_patches, WIDTH)), rng.integers(LABELS, size=n_patches)
    own = rng.integers(n_patches, size=MANY + ASKED)
    return centres[own] + 0.25 * rng.standard_normal((len(own), WIDTH)), labels[own]


def measure(X: Any, y: Any, n_rows: int, units: int) -> tuple[str, ...]:
    head, lesson = GrowingHead(GrowingSettings(units)), (X[ASKED:][:n_rows], y[ASKED:][:n_rows])
    learning = seconds(partial(head.learn, *lesson)) + seconds(head.align)
    ours = np.mean(guesses(head, X[:ASKED]) == y[:ASKED])
    peers = (KNeighborsClassifier(k, weights="distance").fit(*lesson) for k in (1, 5, 15))
    theirs = max(it.score(X[:ASKED], y[:ASKED]) for it in peers)
    return (
        f"{n_rows:,}",
        f"{units:,}",
        f"{head.answerer().readout.keys.size:,}",
        f"{100 * ours:.1f}",
        f"{100 * theirs:.1f}",
        f"{100 * head.headroom.gain:.0f} points" if head.headroom else "no",
        duration(learning),
        f"{1e6 * seconds(partial(head.predict, X[:ASKED])) / ASKED:.0f} µs",
    )


def main() -> None:
    header = ("Rows", "`max_units`", "Keys", "Accuracy, %", "kNN's", "Advice", "Learn", "A row")
    for n_patches, runs in ((20_000, RUNS), (200, RUNS[1:2])):
        print(f"{n_patches:,} patches\n")
        print_table(header, (measure(*patches(n_patches), *it) for it in runs))


if __name__ == "__main__":
    main()
