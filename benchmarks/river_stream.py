"""Predict, then learn, one row at a time through River's interface."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from river import base, forest, neighbors, tree
from sklearn.datasets import load_digits, make_classification

from benchmarks.measuring import data_folder, features, print_table, side_by_side
from memhead.river import GrowingHeadClassifier

Rows = list[tuple[dict[int, float], Any]]
Makers = dict[str, Callable[[], base.Classifier]]

MOST_ROWS = 8000  # The forest and kNN are slow on more.
PAIR: Makers = {"memhead": GrowingHeadClassifier, "Hoeffding tree": tree.HoeffdingTreeClassifier}
OTHERS: Makers = {
    "Hoeffding tree, quicker to split": partial(tree.HoeffdingTreeClassifier, 100, tau=0.2),
    "Adaptive random forest": partial(forest.ARFClassifier, seed=0),
    "kNN": neighbors.KNNClassifier,
}


def as_rows(X: Any, y: Any, most: int = MOST_ROWS) -> Rows:
    pairs = zip(X[:most].tolist(), y[:most].tolist(), strict=True)
    return [(dict(enumerate(x)), label) for x, label in pairs]


def wider_streams(folder: Path) -> Iterator[tuple[str, Rows]]:
    made_up = make_classification(MOST_ROWS, 32, n_informative=16, random_state=0)
    yield "Made-up clusters", as_rows(*made_up)
    yield "Digits", as_rows(*load_digits(return_X_y=True))
    X, y = features(folder / "features/banking77/train.npz")
    order = np.random.default_rng(0).permutation(len(y))
    yield "Banking77, cut", as_rows(X[order, :32], y[order])
    yield "Banking77", as_rows(X[order], y[order], 3000)


def race(makers: Makers, rows: Rows, rounds: int) -> dict[str, tuple[float, float]]:
    """Return each classifier's accuracy in percent, and its microseconds for a row."""
    right = {}

    def run(name: str) -> None:
        model, count = makers[name](), 0
        for x, label in rows:
            count += model.predict_one(x) == label
            model.learn_one(x, label)
        right[name] = count

    times = side_by_side({name: partial(run, name) for name in makers}, rounds)
    return {name: (100 * right[name] / len(rows), 1e6 * times[name] / len(rows)) for name in makers}


def main() -> None:
    folder = data_folder(__doc__)
    made_up = make_classification(MOST_ROWS, 36, n_informative=16, n_classes=6, random_state=0)
    tables = {
        "Letter": as_rows(*features(folder / "features/letter/train.npz")),
        "Made-up table": as_rows(*made_up),
    }
    race(PAIR, tables["Letter"][:100], 1)  # Loading the kernels is no part of a row's cost.
    table = []
    for name, rows in [*tables.items(), *wider_streams(folder)]:
        (ours, our_time), (theirs, their_time) = race(
            PAIR, rows, 3 if name in tables else 1
        ).values()
        sizes = f"{len(rows):,}", len(rows[0][0]), len({label for _, label in rows})
        figures = f"{ours:.1f}; {theirs:.1f}", f"{our_time:,.0f}; {their_time:,.0f}"
        table.append((name, *sizes, *figures, f"{their_time / our_time:.2f}"))
    header = ("Accuracy, %: memhead; tree", "µs a row", "Our rate over the tree's")
    print_table(("Stream", "Rows", "Features", "Classes", *header), table)
    results = [race(OTHERS, rows, 1) for rows in tables.values()]
    print_table(
        ("Accuracy, %; µs a row", *tables),
        [(name, *("{:.1f}; {:,.0f}".format(*it[name]) for it in results)) for name in OTHERS],
    )


if __name__ == "__main__":
    main()
