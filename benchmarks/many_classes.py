"""Ten thousand classes beside a hundred, on made-up clusters of 20 rows that are 384 wide."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import duration, print_table, run_python, seconds, side_by_side
from benchmarks.scaling import clusters, learn
from memhead import Model
from memhead.heads.growing import GrowingHead
from memhead.heads.growing.readout import answer
from memhead.model.model import state_of

ROWS, ASKED, ASKED_ALONE = 20, 2000, 100


def same_answers(model: Model, queries: np.ndarray) -> float:
    """Return the share that the shortlist answers as a search of all the keys does."""
    head = state_of(model).head
    assert isinstance(head, GrowingHead)
    searched = answer(head.plain_readout(np.float32), queries, None).probabilities
    return float(np.mean(searched.argmax(axis=1) == head.predict(queries).probabilities.argmax(1)))


def one_by_one(model: Model, queries: np.ndarray) -> None:
    for row in queries[:ASKED_ALONE]:
        model.predict(row[None])


def compare(folder: Path, is_aligned: bool) -> None:
    rows, actions = {}, {}
    for n_classes in (100, 10_000):
        X, y = clusters(ROWS * n_classes + ASKED, n_classes, 384)
        model, queries, path = Model(), X[:ASKED], folder / f"{n_classes}-{is_aligned}.memhead"
        learn(X[:99], y[:99])  # This loads the compiled kernel.
        learning = seconds(partial(model.learn, X[ASKED:], y[ASKED:], align=False))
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
            "Aligned" if is_aligned else "Plain",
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


def main() -> None:
    for is_aligned in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), is_aligned)


if __name__ == "__main__":
    main()
