"""Predict-then-learn on letter, one row at a time through River's interface."""

from __future__ import annotations

import time

from river import forest, metrics, neighbors, tree

from benchmarks.measuring import data_folder, features, print_table
from memhead.river import GrowingHeadClassifier


def main() -> None:
    X, y = features(data_folder(__doc__) / "features/letter/train.npz")
    rows = [(dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)]
    rows = rows[:8000]  # The forest and kNN take several minutes for these.
    warm = GrowingHeadClassifier()  # Loading the compiled kernels is no part of a row's cost.
    warm.learn_one(*rows[0])
    warm.predict_one(rows[0][0])
    models = {
        "memhead": GrowingHeadClassifier(),
        "Hoeffding tree": tree.HoeffdingTreeClassifier(),
        "Hoeffding tree, quicker to split": tree.HoeffdingTreeClassifier(100, tau=0.2),
        "Adaptive random forest": forest.ARFClassifier(seed=0),
        "kNN": neighbors.KNNClassifier(),
    }
    results = {}
    for name, model in models.items():
        accuracy, start = metrics.Accuracy(), time.perf_counter()
        for x, label in rows:
            accuracy.update(label, model.predict_one(x))
            model.learn_one(x, label)
        results[name] = accuracy.get(), (time.perf_counter() - start) / len(rows)
    ours = results["memhead"][1]
    print_table(
        ("Classifier", "Accuracy", "µs a row", "Times ours"),
        [(n, f"{a:.1%}", f"{1e6 * t:,.0f}", f"{t / ours:.1f}") for n, (a, t) in results.items()],
    )


if __name__ == "__main__":
    main()
