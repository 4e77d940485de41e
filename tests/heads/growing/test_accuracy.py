"""The least accuracy that the defaults must reach on public data."""

import numpy as np
import pytest

from benchmarks.splits import accuracy, load, plain_and_aligned, taught
from tests.shared_data import shared_file


@pytest.mark.parametrize(
    ("name", "least_plain", "least_aligned"),
    [
        ("features/banking77", 93.3, 93.8),
        ("features/pacs-resnet50", 73, 80.5),
        ("features/cifar100-dinov2", 68, 73),
        ("features/letter", 96.5, 97.7),
        ("features/shuttle", 99.8, 99.8),
        ("plane/modes-cdid", 99.5, 99.5),
        ("plane/moons-cdid", 99.5, 99.5),
    ],
)
def test_accuracy(name, least_plain, least_aligned):
    split = load(shared_file(name), validation=False)
    plain, aligned = (accuracy(head, split) for head in plain_and_aligned(split))
    assert plain >= least_plain
    assert aligned >= max(least_aligned, plain - 0.2)


def test_merging_shared_labels_costs_under_half_a_point():
    split = load(shared_file("features/banking77"), validation=False)
    head = taught(split.vectors[::2], split.labels[::2])
    head.merge(taught(split.vectors[1::2], split.labels[1::2]))
    assert accuracy(head, split) > accuracy(taught(split.vectors, split.labels), split) - 0.5


def test_requests_out_of_scope_are_flagged():
    folder = shared_file("features/clinc150")
    split = load(folder, validation=False)
    head = taught(split.vectors, split.labels)
    assert accuracy(head, split) >= 93.4
    head.calibrate(split.test_vectors, split.test_labels, keep=0.95)
    with np.load(folder / "unknown.npz") as strangers:
        assert head.predict(strangers["X"]).unknown.mean() >= 0.86
