"""Boosted trees as arrays, and their scores. The export runs `tree_scores` on ONNX tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.arrays import along_rows, gather


class Trees(NamedTuple):
    """A row goes to a node's second child if low < cell ≤ high. A leaf is its own first child."""

    roots: NDArray[np.int32]
    columns: NDArray[np.int32]
    lows: Floats
    highs: Floats
    children: NDArray[np.int32]
    """The first child of each node. The second is the node after that."""
    values: Floats
    """Shape (leaves, classes), in the order of the nodes."""
    depth: int


def laid_out(trees: Trees) -> Trees:
    """Return the trees with indices of the machine's own size, and a row of values a node."""
    values = np.zeros((len(trees.children), trees.values.shape[1]), np.float32)
    values[trees.children == np.arange(len(values))] = trees.values
    indices: Any = (it.astype(np.int64) for it in (trees.roots, trees.columns, trees.children))
    roots, columns, children = indices
    return Trees(roots, columns, trees.lows, trees.highs, children, values, trees.depth)


def tree_scores(trees: Trees, cells: Floats) -> Floats:
    """Return (rows, classes) log odds, from trees that are laid out."""
    nodes = np.take(cells > 0, 0 * trees.roots, axis=1).astype(np.int64) * 0 + trees.roots
    for _ in range(trees.depth):
        found = along_rows(cells, gather(nodes, trees.columns))
        is_inside = (found > gather(nodes, trees.lows)) & (found <= gather(nodes, trees.highs))
        nodes = gather(nodes, trees.children) + is_inside.astype(np.int64)
    scores: Floats = gather(nodes, trees.values).sum(axis=1)
    return scores
