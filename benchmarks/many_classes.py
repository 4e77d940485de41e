"""Ten thousand made-up classes beside a hundred, and the shortlist's accuracy on real vectors."""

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
from memhead import Model
from memhead.encoders.base import to_unit_length
from memhead.heads.growing import GrowingHead
from memhead.heads.growing.readout import answer
from memhead.model.model import state_of

ROWS, ASKED, ASKED_ALONE, PAIRS = 20, 2000, 100, 2000


def same_answers(model: Model, queries: np.ndarray) -> float:
    """Return the share that the shortlist answers as a search of all the keys does."""
    head = state_of(model).head
    assert isinstance(head, GrowingHead)
    searched = answer(head.plain_readout(np.float32), queries, None).probabilities
    return float(np.mean(searched.argmax(axis=1) == head.predict(queries).probabilities.argmax(1)))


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
        same = "" if is_aligned else f"{100 * same_answers(model, queries):.1f}"
        size = f"{path.stat().st_size / 1e6:.0f}"
        rows[n_classes] = (f"{n_classes:,}", duration(learning), same, size, f"{peak:.0f}")
        actions[f"batch {n_classes}"] = partial(model.predict, queries)
        actions[f"alone {n_classes}"] = partial(one_by_one, model, queries)
    times = side_by_side(actions)
    print_table(
        (
            title,
            "Learn",
            "Same answers, %",
            "File, MB",
            "Peak, MB",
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
    found = {"A search of all keys": answer(head.plain_readout(np.float32), queries)}
    found["Shortlist, plain"] = head.predict(queries)
    head.align()
    found["Shortlist, aligned"] = head.predict(queries)
    guesses = {k: np.take(head.labels, it.probabilities.argmax(1)) for k, it in found.items()}
    searched = guesses["A search of all keys"]
    print_table(
        (f"{PAIRS:,} pairs of intents", "Accuracy, %", "As the search, %"),
        (
            (name, *(f"{100 * np.mean(own == it):.1f}" for it in (truth, searched)))
            for name, own in guesses.items()
        ),
    )


def main() -> None:
    accuracy(data_folder(__doc__))
    for title in ("Plain", "Aligned", "Aligned, unit length"):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), title)


if __name__ == "__main__":
    main()
