"""Checks of the labels and weights that a classifier is given."""

from __future__ import annotations

from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.multiclass import unique_labels

from memhead.errors import MemheadError
from memhead.heads.base import LARGEST_VALUE

FLOATS = (np.float64, np.float32)
Weights: TypeAlias = NDArray[np.float64] | None


def with_weight(X: Any, y: NDArray[Any], given: Any) -> tuple[Any, NDArray[Any], Weights]:
    """Return the rows whose weight is above zero, with their weights."""
    if given is None:
        return X, y, None
    weights = np.full(len(y), given, float) if isinstance(given, Real) else np.asarray(given, float)
    if weights.shape != (len(y),):
        raise MemheadError(
            f"`sample_weight` has the shape {weights.shape}, but there are {len(y)} rows. "
            "Give one weight for each row."
        )
    if not (is_valid := (weights >= 0) & (weights <= LARGEST_VALUE)).all():
        row = int(is_valid.argmin())
        raise MemheadError(
            f"Row {row + 1} has the `sample_weight` {weights[row]:g}. "
            f"Give each row a weight from 0 to {LARGEST_VALUE:g}."
        )
    if not (kept := weights.astype(np.float32) > 0).any():
        raise MemheadError(
            "Every `sample_weight` is zero, so there is nothing to learn. "
            "Give at least one row a weight above zero."
        )
    return X[kept], y[kept], weights[kept]


def sorted_union(groups: list[NDArray[Any]]) -> NDArray[Any]:
    groups = [group for group in groups if len(group)]  # NumPy gives an empty one floats.
    if len(groups) > 1:
        # This refuses a mix of strings and numbers, which NumPy would turn into strings.
        unique_labels(*(group[:1] for group in groups))
    return np.unique(np.concatenate(groups))


def indicator_matrix(y: Any) -> NDArray[np.bool_] | None:
    """Any other matrix is left for scikit-learn's checks to refuse."""
    if isinstance(y, list) and len({len(it) for it in y if isinstance(it, list | tuple | set)}) > 1:
        raise MemheadError(
            "`y` holds lists of labels. Give it as an indicator matrix, with a column of 0 and 1 "
            "for each label, as scikit-learn's MultiLabelBinarizer makes."
        )
    matrix = y.toarray() if issparse(y) else np.asarray(y)
    is_marks = matrix.ndim == 2 and matrix.shape[1] > 1 and np.isin(matrix, (0, 1)).all()
    return matrix.astype(bool) if is_marks else None
