"""How time and memory grow with rows, on made-up clusters."""

from __future__ import annotations

import csv
import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.measuring import duration, print_table, run_python, side_by_side
from memhead import GrowingHeadClassifier, Model


def clusters(n_rows: int, n_classes: int, width: int) -> tuple[NDArray[Any], NDArray[Any]]:
    rng = np.random.default_rng(0)
    labels = rng.permutation(n_rows) % n_classes
    vectors = rng.standard_normal((n_rows, width), np.float32)
    vectors += rng.standard_normal((n_classes, width), np.float32)[labels]
    return vectors, labels


def learn(data: Any, labels: Any = None) -> None:
    Model().learn(data, labels, align=False)


def peak_of_command(data: Path) -> float:
    return run_python("-m", "memhead", "learn", f"{data}.memhead", data, "--no-align")


def parse(path: Path) -> None:
    deque(pd.read_csv(path, chunksize=16384), maxlen=0)


def rows_of_a_csv(folder: Path) -> None:
    rows = []
    for n_rows, is_quoted in ((100_000, False), (1_000_000, False), (1_000_000, True)):
        X, y = clusters(n_rows, 26, 16)
        path = folder / f"{n_rows}-{is_quoted}.csv"
        table = pd.DataFrame(X).add_prefix("x").assign(label=y)
        quoting = csv.QUOTE_ALL if is_quoted else csv.QUOTE_MINIMAL
        table.to_csv(path, index=False, float_format="%.4f", quoting=quoting)
        learn(X[:99], y[:99])  # This loads the compiled kernel.
        actions = {
            "head": partial(GrowingHeadClassifier().fit, X, y),
            "parser": partial(parse, path),
            "all": partial(learn, path),
        }
        times = side_by_side(actions, rounds=3)
        ratio = times["all"] / (times["head"] + times["parser"])
        peak = peak_of_command(path)
        name = f"{n_rows:,}" + ", all quoted" * is_quoted
        rows.append((name, *map(duration, times.values()), f"{ratio:.2f}", f"{peak:.0f}"))
    header = ("Rows", "Head alone", "pandas alone", "Whole file", "Whole / parts", "Peak, MB")
    print_table(header, rows)


def rows_of_vectors(folder: Path) -> None:
    paths = {f"{n_rows:,}": folder / f"{n_rows}.npz" for n_rows in (20_000, 200_000)}
    for name, path in paths.items():
        X, y = clusters(int(name.replace(",", "")), 10, 384)
        np.savez(path, X=X, y=y)
    times = side_by_side({name: partial(learn, path) for name, path in paths.items()}, rounds=2)
    least = min(times.values())
    print_table(
        ("Rows, 384 wide", "Time", "Growth", "Peak, MB"),
        [
            (name, duration(time), f"{time / least:.1f}×", f"{peak_of_command(paths[name]):.0f}")
            for name, time in times.items()
        ],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in (rows_of_vectors, rows_of_a_csv):
            part(Path(folder))


if __name__ == "__main__":
    main()
