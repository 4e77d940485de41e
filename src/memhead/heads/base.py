"""What every head offers, and the check of the vectors that it is given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError, counted

Label: TypeAlias = Any
"""A hashable value that sorts with the head's other labels. `Model` uses strings."""

Floats: TypeAlias = NDArray[np.floating[Any]]
Arrays: TypeAlias = dict[str, NDArray[Any]]

LARGEST_VALUE = 1e15
"""Sums of squares are kept in float32, which ends at 3e38."""
MOST_SPARSE_FEATURES = 20_000
"""Keys are dense, so a head grows with the width, however few of a row's values are set."""
_DENSE_VALUES = 1 << 22


class Answer(NamedTuple):
    """A head's answer for n rows. The best guess is the most probable label."""

    probabilities: Floats
    """Shape (n, labels), in the order of `Head.labels`."""
    unknown: NDArray[np.bool_]
    """Shape (n,): true where a row fits no class."""


class Claims(NamedTuple):
    """How n rows stand to all labels together."""

    novelty: Floats
    """How little any label claims each. Above zero it is unknown, before any calibration."""
    is_taught: NDArray[np.bool_]
    nearest: NDArray[np.intp]
    """The column of the label that claims it most."""


class Head(Protocol):
    """A classifier of vectors that can be taught new rows and new labels at any time."""

    name: ClassVar[str]

    @property
    def settings(self) -> Any:
        """The frozen dataclass that the head was made with."""

    @property
    def n_features(self) -> int | None:
        """The width of its vectors, which the first lesson fixes."""

    @property
    def labels(self) -> list[Label]:
        """The labels learned so far, in an order that does not depend on their names."""

    @property
    def label_rows(self) -> dict[Label, int]:
        """How many rows each label has been taught."""

    @property
    def n_units(self) -> int:
        """How many units it holds."""

    @property
    def aligned(self) -> bool:
        """Whether it has been aligned since its last lesson."""

    def align(self) -> bool:
        """Fit the answers across all classes, and return whether there was anything to do."""

    def learn(self, vectors: Floats, labels: Sequence[Label]) -> None:
        """Learn rows in order. Bad input raises before anything changes."""

    def predict(self, vectors: Any) -> Answer:
        """Answer for each row. Several threads may call this at once."""

    def rename(self, old: Label, new: Label) -> None:
        """Give a label a name that the head does not have."""

    def copy(self) -> Self:
        """Return a head that can learn without changing this one."""

    def to_state(self) -> tuple[Arrays, dict[str, Any]]:
        """Return everything it knows, as arrays and JSON values."""

    @classmethod
    def from_state(cls, arrays: Mapping[str, NDArray[Any]], meta: Mapping[str, Any]) -> Self:
        """Rebuild a head from the result of `to_state`."""


def check_vectors(
    vectors: Any, n_features: int | None, first_row: int = 1, *, has_gaps: bool = False
) -> Floats:
    """Return `vectors` as a C-ordered float32 or float64 matrix that a head can take.

    With `has_gaps`, NaN stands for a missing number.
    """
    matrix = np.asarray(vectors)
    if matrix.dtype.kind not in "biuf":
        raise MemheadError(f"Vectors must hold real numbers, not {matrix.dtype} values.")
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise MemheadError(
            f"Vectors must have the shape (rows, features), not {matrix.shape}. "
            "Give a single vector as a list of one."
        )
    if n_features is not None and matrix.shape[1] != n_features:
        raise MemheadError(
            f"The model takes vectors of {counted(n_features, 'feature')}, but these have "
            f"{matrix.shape[1]}. Make them as before, or start a new model."
        )
    matrix = np.ascontiguousarray(matrix, np.result_type(matrix.dtype, np.float32))
    if matrix.dtype.itemsize > 8:
        matrix = matrix.astype(np.float64)
    # A NaN fails both comparisons.
    if matrix.size and not (matrix.max() <= LARGEST_VALUE and matrix.min() >= -LARGEST_VALUE):
        is_bad = np.abs(matrix) > LARGEST_VALUE if has_gaps else ~(np.abs(matrix) <= LARGEST_VALUE)
        if not is_bad.any():
            return matrix
        row, column = np.argwhere(is_bad)[0]
        value = float(matrix[row, column])
        found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        raise MemheadError(
            f"Row {row + first_row} holds {found} in feature {column + 1}. Values must be "
            f"finite and within ±{LARGEST_VALUE:g}: mend or remove that row."
        )
    return matrix


def check_lesson(
    vectors: Any, labels: Sequence[Label], n_features: int | None, *, has_gaps: bool = False
) -> Floats:
    """Like `check_vectors`, for rows that come with one label each."""
    matrix = check_vectors(vectors, n_features, has_gaps=has_gaps)
    if len(labels) != len(matrix):
        raise MemheadError(
            f"The data has {counted(len(matrix), 'row')} but {counted(len(labels), 'label')}. "
            "Give one label for each row."
        )
    return matrix


def dense_chunks(matrix: Any, multiple: int = 1) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Give a SciPy sparse matrix's rows as arrays, a `multiple` of them at a time."""
    if matrix.shape[1] > MOST_SPARSE_FEATURES:
        raise MemheadError(
            f"The sparse matrix has {matrix.shape[1]:,} features, and the limit is "
            f"{MOST_SPARSE_FEATURES:,}, since the model stores its vectors in full. Narrow it, as "
            "with TfidfVectorizer(max_features=5000) or TruncatedSVD."
        )
    rows, step = matrix.tocsr(), multiple * max(_DENSE_VALUES // (multiple * matrix.shape[1]), 1)
    for start in range(0, rows.shape[0], step):
        part = slice(start, start + step)
        yield part, check_vectors(rows[part].toarray(), None, start + 1)


def widened(array: NDArray[Any], n_features: int) -> NDArray[Any]:
    """Return `array` with zeros added along its last axis, up to `n_features`."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, n_features - array.shape[-1])])
