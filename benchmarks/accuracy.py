"""The growing head's accuracy, calibration, unknown and merging, after one pass with defaults."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.measuring import print_table
from benchmarks.splits import Split, accuracy, arguments, few_rows, load, plain_and_aligned, taught
from memhead.heads.growing import GrowingHead

FULL_SETS = ("banking77", "clinc150", "pacs-resnet50", "letter", "shuttle")
STREAMS = [f"{shape}-{order}" for shape in ("modes", "moons") for order in ("ci", "cdi", "cdid")]


def calibration_error(confidence: NDArray[Any], right: NDArray[np.bool_]) -> float:
    """Return the expected calibration error over 15 equal bins, in percent."""
    bins = np.minimum((confidence * 15).astype(int), 14)
    return float(100 * np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def calibration_errors(head: GrowingHead, split: Split) -> str:
    """Before and after calibration. Each half of the rows is calibrated on the other half."""
    probabilities = head.predict(split.test_vectors).probabilities
    right = np.array(head.labels)[probabilities.argmax(axis=1)] == split.test_labels
    half = np.random.default_rng(0).permutation(len(right)) % 2 == 0
    refined = np.empty(len(right))
    for rows in (half, ~half):
        twin = head.copy()
        twin.calibrate(split.test_vectors[~rows], split.test_labels[~rows])
        refined[rows] = twin.predict(split.test_vectors[rows]).probabilities.max(axis=1)
    before = calibration_error(probabilities.max(axis=1), right)
    return f"{before:.1f}, {calibration_error(refined, right):.1f}"


def merged(split: Split) -> GrowingHead:
    """Merge two heads that each learned every other row, so that they share all labels."""
    head = taught(split.vectors[::2], split.labels[::2])
    head.merge(taught(split.vectors[1::2], split.labels[1::2]))
    return head


def full_sets(data: Path, validation: bool) -> None:
    rows = []
    for name in FULL_SETS:
        split = load(data / "features" / name, validation)
        heads = plain_and_aligned(split)
        scores = [f"{accuracy(head, split):.2f}" for head in (*heads, merged(split))]
        errors = [calibration_errors(head, split) for head in heads]
        rows.append([name, heads[0].n_units, *scores, *errors])
    errors = ["Calibration error, plain: before, after", "Aligned: before, after"]
    print_table(["Data", "Units", "Plain", "Aligned", "Merged halves, plain", *errors], rows)


def class_means(split: Split) -> float:
    names = np.unique(split.labels)
    means = np.stack([split.vectors[split.labels == name].mean(axis=0) for name in names])
    nearness = 2 * split.test_vectors @ means.T - (means**2).sum(axis=1)
    return float(100 * np.mean(names[nearness.argmax(axis=1)] == split.test_labels))


def five_rows(data: Path, validation: bool) -> None:
    whole = load(data / "features" / "banking77", validation)
    draws = [few_rows(whole, 5, seed) for seed in range(5)]
    scores = [
        [*(accuracy(head, draw) for head in plain_and_aligned(draw)), class_means(draw)]
        for draw in draws
    ]
    row = ["banking77, 5 rows a class, 5 draws", *(f"{s:.2f}" for s in np.mean(scores, axis=0))]
    print_table(["Data", "Plain", "Aligned", "Class means"], [row])


def streams(data: Path, validation: bool) -> None:
    rows = []
    for name in STREAMS:
        split = load(data / "plane" / name, validation)
        rows.append([name, *(f"{accuracy(head, split):.1f}" for head in plain_and_aligned(split))])
    print_table(["Stream", "Plain", "Aligned"], rows)


def out_of_scope(data: Path, validation: bool) -> None:
    folder = data / "features" / "clinc150"
    whole = load(folder, validation)
    if validation:  # Every fifth class stands in for requests that fit no class.
        left_out = np.unique(whole.labels)[::5]
        learned, known = ~np.isin(whole.labels, left_out), ~np.isin(whole.test_labels, left_out)
        strangers = whole.test_vectors[~known]
        whole = whole.learning(learned).testing(known)
    else:
        with np.load(folder / "unknown.npz") as arrays:
            strangers = arrays["X"].astype(np.float32)

    rows = []
    for name, split in (("all rows", whole), ("5 rows a class", few_rows(whole, 5, 0))):
        for state, head in zip(("plain", "aligned"), plain_and_aligned(split), strict=True):
            kept = 100 * np.mean(~head.predict(split.test_vectors).unknown)
            flagged = 100 * np.mean(head.predict(strangers).unknown)
            head.calibrate(split.test_vectors, split.test_labels, keep=0.95)
            at_95 = 100 * np.mean(head.predict(strangers).unknown)
            rows.append([f"{name}, {state}", *(f"{s:.1f}" for s in (kept, flagged, at_95))])
    print_table(["clinc150", "Known kept", "Out of scope flagged", "Flagged at 95% kept"], rows)


def main() -> None:
    data, validation = arguments(__doc__)
    for part in (full_sets, five_rows, streams, out_of_scope):
        part(data, validation)


if __name__ == "__main__":
    main()
