"""scikit-learn's digits, taught one class at a time to three heads."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize

from memhead import plots
from memhead.estimators import GrowingHeadClassifier, MemoryHeadClassifier


def accuracy_as_classes_arrive() -> dict[str, list[float]]:
    """For each head, the test accuracy on the classes so far, after each class."""
    images, digits = load_digits(return_X_y=True)
    train, test, train_digits, test_digits = train_test_split(
        normalize(images), digits, test_size=0.25, stratify=digits, random_state=0
    )
    heads = {
        "growing head": GrowingHeadClassifier(),
        "memory head": MemoryHeadClassifier(),
        # One unit is a plain linear layer under SGD (Proposition 1 of the paper).
        "linear head": MemoryHeadClassifier(n_units=1),
    }
    curves: dict[str, list[float]] = {name: [] for name in heads}
    for digit in np.unique(digits):
        lesson, so_far = train_digits == digit, test_digits <= digit
        for name, head in heads.items():
            head.partial_fit(train[lesson], train_digits[lesson])
            curves[name].append(head.score(test[so_far], test_digits[so_far]))
    return curves


def draw(curves: dict[str, list[float]], path: Path) -> None:
    """Plot each head's accuracy against the number of classes taught."""
    with plots.figure(path, (7.5, 3.8)) as figure:
        axes = figure.subplots()
        colours = (plots.BLUE, plots.ORANGE, plots.GREY)
        for (name, curve), colour in zip(curves.items(), colours, strict=True):
            taught = range(1, len(curve) + 1)
            label = f"{name}: {curve[-1]:.1%}"
            axes.plot(taught, 100 * np.array(curve), "o-", color=colour, label=label, clip_on=False)
        axes.set(
            title="Handwritten digits, taught one class at a time",
            xlabel="classes taught",
            ylabel="accuracy on those classes, %",
            xticks=taught,
            ylim=(0, 102),
        )
        axes.grid(axis="y", alpha=0.3)
        axes.legend(loc="center right")
