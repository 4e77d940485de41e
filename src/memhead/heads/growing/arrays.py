"""The steps of an answer that NumPy cannot hand over to the export's tensors by itself.

The export registers its own form of each, for a tensor as the first argument.
"""

from __future__ import annotations

from functools import singledispatch
from typing import Any

import numpy as np

from memhead.heads.base import Floats

_GROUP = 16
_MANY = 20_000
"""For more than this, a table is quicker than a search."""


@singledispatch
def gather(places: Any, array: Any) -> Any:
    """Return the rows of a fixed array at these places."""
    return array.take(places, axis=0)


@singledispatch
def product(rows: Any, matrix: Any) -> Any:
    """Multiply some rows by a large fixed matrix.

    One row is not given to BLAS. Its threads would gain little, since reading the matrix is all the
    work, and would go on spinning while the encoder needs the cores for the next row.
    """
    if len(rows) != 1:
        return rows @ matrix
    if matrix.strides[0] < matrix.strides[1]:
        return np.vecdot(matrix.T, rows[0])[None]
    return np.einsum("ij,jk->ik", rows, matrix)


@singledispatch
def smallest(values: Any, count: int) -> Any:
    """Return the places of so many of each row's least values, in any order."""
    n_rows, width = values.shape
    if (n_groups := width // _GROUP) < 4 * count:
        return np.argpartition(values, count - 1, axis=1)[:, :count]
    # They lie in the groups with the least values, which are several times quicker to find.
    whole = _GROUP * n_groups
    groups = smallest(values[:, :whole].reshape(n_rows, _GROUP, n_groups).min(axis=1), count)
    places = (groups[:, :, None] + np.arange(0, whole, n_groups)).reshape(n_rows, -1)
    places = np.hstack([places, np.tile(np.arange(whole, width), (n_rows, 1))])
    best = np.argpartition(along_rows(values, places), count - 1, axis=1)
    return along_rows(places, best[:, :count])


@singledispatch
def along_rows(values: Any, places: Any) -> Any:
    """Return each row's values at that row's places, as `np.take_along_axis` does more slowly."""
    return values[np.arange(len(values))[:, None], places]


@singledispatch
def mixed_rows(values: Any, rows: Any, places: Any, n_rows: Any, matrix: Any) -> Any:
    """Like `sparse_product`, for an array whose last row is zeros. One row reads little of it."""
    if n_rows != 1:
        return densely_mixed_rows(values, rows, places, n_rows, matrix)
    is_used = places < len(matrix) - 1
    entries = values[is_used], places[is_used], [0, np.count_nonzero(is_used)]
    from scipy import sparse  # Slow to import, and only letters need it.

    return sparse.csr_array(entries, (1, len(matrix))) @ matrix


def densely_mixed_rows(values: Any, rows: Any, places: Any, n_rows: Any, matrix: Any) -> Any:
    width = len(matrix)
    return sum_at(values, rows * width + places, n_rows * width).reshape(-1, width) @ matrix


@singledispatch
def solve(matrices: Any, vectors: Any, size: int) -> Any:
    """Solve one positive definite system of `size` equations for each row."""
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]


@singledispatch
def sum_by_class(values: Any, classes: Any, n_classes: int) -> Any:
    """Return (rows, classes), from values of the shape (rows, neighbours)."""
    return _by_class(np.add, values, classes, n_classes)


@singledispatch
def most_by_class(values: Any, classes: Any, n_classes: int) -> Any:
    """Like `sum_by_class`, for values that are not negative."""
    return _by_class(np.maximum, values, classes, n_classes)


@singledispatch
def sum_at(values: Any, places: Any, size: Any) -> Any:
    """Return the sum of the values that belong to each of so many places."""
    return np.bincount(places, values, size).astype(values.dtype)


@singledispatch
def look_up(wanted: Any, listed: Any) -> Any:
    """Return each one's place in a fixed list that is in order, or else the list's length."""
    if not len(listed):
        return 0 * wanted
    if len(wanted) > _MANY:
        table = np.full(max(listed[-1], wanted.max()) + 1, len(listed), np.int32)
        table[listed] = np.arange(len(listed))
        return table.take(wanted)
    places = np.searchsorted(listed, wanted.astype(listed.dtype, copy=False))
    return np.where(listed.take(places, mode="clip") == wanted, places, len(listed))


@singledispatch
def sparse_product(values: Any, rows: Any, columns: Any, n_rows: Any, matrix: Any) -> Any:
    """Multiply some entries, which come row by row, by a fixed SciPy matrix. Return an array."""
    ends = np.searchsorted(rows, np.arange(n_rows + 1, dtype=rows.dtype))
    indices = (it.astype(matrix.indices.dtype, copy=False) for it in (columns, ends))
    return (type(matrix)((values, *indices), (n_rows, matrix.shape[0])) @ matrix).toarray()


def _by_class(how: np.ufunc, values: Floats, classes: Any, n_classes: int) -> Floats:
    found = np.zeros(len(values) * n_classes, values.dtype)
    how.at(found, (np.arange(len(values))[:, None] * n_classes + classes).ravel(), values.ravel())
    return found.reshape(-1, n_classes)
