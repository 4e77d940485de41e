"""Rows for the tests of decisions."""

import numpy as np

from memhead import Model

NAMES = np.array(list("abcdef"))


def marked(n_rows, seed=0, width=130, noise=0.25):
    """Each of a row's labels adds its own direction to the row. Some rows have none."""
    directions = np.random.default_rng(99).normal(size=(len(NAMES), width)) * 3 / width**0.5
    rng = np.random.default_rng(seed)
    marks = rng.random((n_rows, len(NAMES))) < 0.25
    vectors = marks @ directions + noise * rng.normal(size=(n_rows, width))
    return vectors.astype(np.float32), [NAMES[own].tolist() for own in marks]


def overlapping(n_rows, seed, width=4):
    """Three classes, of which about a tenth of the rows cannot be told apart."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=n_rows)
    return rng.normal(size=(n_rows, width)) + 2.4 * np.eye(3, width)[labels], NAMES[labels].tolist()


def without(labels, *gone):
    return [[it for it in own if it not in gone] for own in labels]


def taught(*lessons, settings=None, **options):
    model = Model(**settings or {})
    for lesson in lessons:
        model.learn(*lesson, **options)
    return model
