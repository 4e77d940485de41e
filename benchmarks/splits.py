"""What the accuracy benchmarks share: splits of the data, and heads that have learned them."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.measuring import features
from memhead.heads.growing import GrowingHead


class Split(NamedTuple):
    vectors: NDArray[np.float32]
    labels: NDArray[Any]
    test_vectors: NDArray[np.float32]
    test_labels: NDArray[Any]

    def learning(self, rows: NDArray[Any]) -> Split:
        """Return the split with only these rows to learn."""
        return self._replace(vectors=self.vectors[rows], labels=self.labels[rows])

    def testing(self, rows: NDArray[Any]) -> Split:
        """Return the split with only these rows to test on."""
        return Split(self.vectors, self.labels, self.test_vectors[rows], self.test_labels[rows])


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder that docs/figures/speed.md describes")
    parser.add_argument(
        "--validation",
        action="store_true",
        help="test on a fifth of the training rows, and never read the test rows",
    )
    return parser


def arguments(description: str | None) -> tuple[Path, bool]:
    given = command_line(description).parse_args()
    return given.data, given.validation


def held_out(n_rows: int) -> NDArray[np.bool_]:
    return np.random.default_rng(0).permutation(n_rows) % 5 == 0


def load(folder: Path, validation: bool) -> Split:
    def read(name: str) -> tuple[NDArray[np.float32], NDArray[Any]]:
        vectors, labels = features(folder / name)
        if folder.name.startswith("pacs"):  # The image encoder gives vectors of unit length.
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors, labels

    vectors, labels = read("train.npz")
    if not validation:
        return Split(vectors, labels, *read("test.npz"))
    held = held_out(len(labels))
    return Split(vectors[~held], labels[~held], vectors[held], labels[held])


def few_rows(split: Split, count: int, seed: int) -> Split:
    rng = np.random.default_rng(seed)
    by_class = (np.flatnonzero(split.labels == name) for name in np.unique(split.labels))
    return split.learning(np.concatenate([rng.permutation(rows)[:count] for rows in by_class]))


def taught(vectors: NDArray[np.float32], labels: Any) -> GrowingHead:
    head = GrowingHead()
    head.learn(vectors, labels)
    return head


def aligned(head: GrowingHead) -> GrowingHead:
    twin = head.copy()
    twin.align()
    return twin


def plain_and_aligned(split: Split) -> tuple[GrowingHead, GrowingHead]:
    head = taught(split.vectors, split.labels)
    return head, aligned(head)


def guesses(head: GrowingHead, vectors: NDArray[np.float32]) -> NDArray[Any]:
    return np.array(head.labels)[head.predict(vectors).probabilities.argmax(axis=1)]


def accuracy(head: GrowingHead, split: Split) -> float:
    return float(100 * np.mean(guesses(head, split.test_vectors) == split.test_labels))
