"""Keeping a few huge values from setting a column's scale, and so hiding all else in it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memhead.heads.growing.layout import Layout
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.units import ClassUnits


def tamed(
    classes: Sequence[ClassUnits], layout: Layout, constants: ReadoutConstants
) -> tuple[Sequence[ClassUnits], NDArray[np.intp]]:
    """Return the classes with the moments of clipped values in such features, and the features."""
    if not layout.numbers:
        return classes, np.empty(0, np.intp)
    by_class = [units.members.cells[:, : layout.numbers] for units in classes if units.members]
    cells = np.concatenate(by_class)
    wild, ranges = [], []
    for column, own in enumerate(cells.T):
        values = own[~np.isnan(own)]
        tail = max(int(len(values) * constants.wild_share), 1)
        if len(values) > 2 * tail + 2:
            ends = np.partition(values, [tail, -tail - 1])[[tail, -tail - 1]]
            if ends[0] < ends[1] and values.std() > constants.wild_ratio * values.clip(*ends).std():
                wild.append(column)
                ranges.append(ends)
    features = layout.dense(len(classes[0].origin)) + np.array(wild, np.intp)
    if not wild:
        return classes, features
    changed = []
    for units, own in zip(classes, by_class, strict=True):
        clipped = np.ma.masked_invalid(own[:, wild].clip(*np.transpose(ranges)))
        origin, moments = units.origin.copy(), units.moments.copy()
        origin[features] = clipped.mean(axis=0).filled(np.mean(ranges, axis=1))
        variance = clipped.var(axis=0).filled(0)
        moments[:, features] = [0 * variance, units.rows * variance, variance]
        changed.append(units._replace(origin=origin, moments=moments))
    return changed, features
