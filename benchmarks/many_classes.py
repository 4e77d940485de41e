"""Ten thousand made-up classes beside a hundred, and the accuracy of 2,000 on real vectors."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import (
    data_folder,
    duration,
    features,
    print_table,
    run_python,
    seconds,
    side_by_side,
)
from benchmarks.scaling import clusters, learn
from benchmarks.splits import aligned, guesses
from memhead import Model
from memhead.encoders.base import to_unit_length
from memhead.heads.growing import GrowingHead

ROWS, ASKED, ASKED_ALONE, PAIRS = 20, 2000, 100, 2000


def one_by_one(model: Model, queries: np.ndarray) -> None:
    for row in queries[:ASKED_ALONE]:
        model.predict(row[None])


def compare(folder: Path, title: str) -> None:
    rows, actions, is_aligned = {}, {}, title != "Plain"
    for n_classes in (100, 10_000):
        X, y = clusters(ROWS * n_classes + ASKED, n_classes, 384)
        if "unit" in title:  # Such vectors, an encoder's, are stored in half the room.
            X /= np.linalg.norm(X, axis=1, keepdims=True)
        model, queries, path = Model(), X[:ASKED], folder / f"{n_classes}-{is_aligned}.memhead"
        by_label = ASKED + np.argsort(y[ASKED:], kind="stable")
        learn(X[:99], y[:99])  # This loads the compiled kernel.
        learning = seconds(partial(model.learn, X[by_label], y[by_label], align=False))
        learning += seconds(model.align) if is_aligned else 0
        model.save(path)
        np.savez(folder / "queries.npz", X=queries)
        peak = run_python("-m", "memhead", "predict", path, folder / "queries.npz")
        sizes = f"{(size := path.stat().st_size / 1e6):.0f}", f"{peak:.0f}", f"{peak / size:.2f}"
        rows[n_classes] = (f"{n_classes:,}", duration(learning), *sizes)
        actions[f"batch {n_classes}"] = partial(model.predict, queries)
        actions[f"alone {n_classes}"] = partial(one_by_one, model, queries)
    times = side_by_side(actions, rounds=3)
    print_table(
        (
            title,
            "Learn",
            "File, MB",
            "Peak, MB",
            "Over the file",
            "A row of 2,000",
            "A row alone",
        ),
        [
            (
                *row,
                f"{1e6 * times[f'batch {n}'] / ASKED:.0f} µs",
                duration(times[f"alone {n}"] / ASKED_ALONE),
            )
            for n, row in rows.items()
        ],
    )


def pairs_of_intents(data: Path, split: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A class is an intent of Banking77 with one of CLINC150, and a row the sum of two vectors."""
    rng, parts = np.random.default_rng(0), []
    pairs = np.divmod(rng.choice(77 * 150, PAIRS, replace=False), 150)
    for name, intents in zip(("banking77", "clinc150"), pairs, strict=True):
        X, y = features(data / f"features/{name}/{split}.npz")
        rows = [np.flatnonzero(y == it) for it in np.unique(y)]
        parts.append(X[np.concatenate([rng.choice(rows[it], n_rows) for it in intents])])
    return to_unit_length(parts[0] + parts[1]), np.repeat(np.arange(PAIRS), n_rows)


def accuracy(data: Path) -> None:
    head, (queries, truth) = GrowingHead(), pairs_of_intents(data, "test", 2)
    head.learn(*pairs_of_intents(data, "train", ROWS))
    found = {"Plain": guesses(head, queries), "Aligned": guesses(aligned(head), queries)}
    print_table(
        (f"{PAIRS:,} pairs of intents", "Accuracy, %"),
        ((name, f"{100 * np.mean(own == truth):.1f}") for name, own in found.items()),
    )


def main() -> None:
    accuracy(data_folder(__doc__))
    for title in ("Plain", "Aligned", "Aligned, unit length"):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), title)


if __name__ == "__main__":
    main()
