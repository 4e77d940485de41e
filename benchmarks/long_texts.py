"""Long texts read in windows, beside the same texts cut to one window."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from benchmarks.measuring import duration, print_table, texts
from memhead import Model
from memhead.encoders import Encoder


def trial(folder: Path, most: int, **settings: int) -> tuple[NDArray[np.bool_], float, float]:
    """Return which test rows are answered rightly, the share of them cut, and seconds a text."""
    encoder, model = Encoder.create("text", None, settings), Model()
    lesson, labels = sample(folder / "train.csv", most)
    model.learn(encoder.encode(lesson).vectors, labels)
    queries, wanted = sample(folder / "test.csv", most)
    start = time.perf_counter()
    encoded = encoder.encode(queries)
    seconds = time.perf_counter() - start
    right = np.array(model.predict(encoded.vectors).labels) == wanted
    return right, encoded.n_cut / len(queries), seconds / len(queries)


def sample(path: Path, most: int) -> tuple[list[str], list[str]]:
    documents, labels = texts(path)
    rows = np.random.default_rng(0).permutation(len(labels))[:most]
    return [documents[row] for row in rows], [labels[row] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each with train.csv and test.csv")
    parser.add_argument("--rows", type=int, default=1000, help="the most to take from a file")
    given, rows = parser.parse_args(), []
    for folder in given.folders:
        cut, n_long, cut_time = trial(folder, given.rows, max_windows=1)
        whole, _, whole_time = trial(folder, given.rows)
        won, lost = int((whole & ~cut).sum()), int((cut & ~whole).sum())
        chance = binomtest(won, won + lost).pvalue if won + lost else 1.0  # McNemar's exact test.
        accuracies = (f"{100 * right.mean():.1f}" for right in (cut, whole))
        times = f"{duration(cut_time)}, {duration(whole_time)}"
        change = f"{won}, {lost} (p = {chance:.2g})"
        rows.append((folder.name, len(cut), f"{100 * n_long:.0f}", *accuracies, change, times))
    header = ("Data", "Test rows", "Over a window, %", "Cut, %", "Windows, %", "Rows won, lost")
    print_table((*header, "A text: cut, windows"), rows)


if __name__ == "__main__":
    main()
