"""The newest rows of each unit, which alignment learns from.

A mean of rows lies between a table's whole numbers and categories, and nearer to everything than
a real row does. A fit to means learns that in place of the classes. The newest few of a union are
among the newest few of its parts, so it does not matter where a lesson was cut into pieces.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.codes import CODE_WIDTH, codes_of
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.units import ClassUnits, Members


def members_of(units: ClassUnits, dense: int) -> Members:
    """Where no rows were kept, each key stands in for its unit's."""
    if units.members is not None:
        return units.members
    owners = np.arange(len(units.counts), dtype=np.int32)
    return Members(owners, units.keys[units.counts > 1, :dense], np.empty((len(owners), 0)))


def unfolded(units: ClassUnits, dense: int) -> Members:
    """Return the members with a vector for each, and not only for those of merged units."""
    members = members_of(units, dense)
    vectors = units.keys[members.owners, :dense]
    vectors[units.counts[members.owners] > 1] = members.vectors
    return members._replace(vectors=vectors)


def shares(units: ClassUnits, members: Members) -> Floats:
    """Return how many rows each member stands for."""
    found: Floats = (units.counts / np.bincount(members.owners))[members.owners]
    return found


def stand_ins(units: ClassUnits, members: Members) -> NDArray[np.bool_]:
    """Which members are keys, and no rows: those that are alone in a merged unit."""
    is_alone: NDArray[np.bool_] = (np.bincount(members.owners) == 1) & (units.counts > 1)
    return np.take(is_alone, members.owners)


def unit_variance(units: ClassUnits) -> Floats:
    """Each feature's variance within units: the part of the scatter that is not between keys."""
    between = units.counts @ np.square(units.keys - units.moments[0])
    found: Floats = (units.scatter - between).clip(0) / max(units.rows - len(units.counts), 1)
    return found


def without_fractions(units: ClassUnits, layout: Layout) -> ClassUnits:
    """Return the class as if its categories' codes had been those of formats 1 and 2."""
    if not (layout.categories and (members := units.members)):
        return units
    numbers, own = members.cells[:, layout.numbers :], slice(-CODE_WIDTH * layout.categories, None)
    moves = (codes_of(np.floor(numbers)) - codes_of(numbers)).reshape(len(numbers), -1)
    by_unit = np.zeros((len(units.counts), moves.shape[1]))
    np.add.at(by_unit, members.owners, moves / np.bincount(members.owners)[members.owners, None])
    keys, moments, cells = units.keys.copy(), units.moments.copy(), members.cells.copy()
    keys[:, own] += by_unit
    moments[0, own] += units.counts @ by_unit / units.rows
    cells[:, layout.numbers :] = np.floor(numbers)
    return units._replace(keys=keys, moments=moments, members=members._replace(cells=cells))


def newest(members: Members, counts: NDArray[np.int64], most: int) -> Members:
    """Keep the newest `most` of each unit's unfolded members, and fold them."""
    order = np.argsort(members.owners, kind="stable")
    ends = np.cumsum(np.bincount(members.owners))[members.owners[order]]
    kept = np.sort(order[ends - np.arange(len(order)) <= most])
    owners = members.owners[kept].astype(np.int32)
    return Members(owners, members.vectors[kept[counts[owners] > 1]], members.cells[kept])
