"""The compiled read-out for one row: kriging on only the nearest keys of the nearest classes.

It solves no class's system, so it suits a head that changes between any two rows.

Keys lie in blocks of `KEY_LANES`, each of one class, so that a block is measured in one vector
register and a class can grow without moving another. `blocks` is (blocks, features + 1, lanes):
the scaled keys, and then their noise. A spare lane is at infinity. `owners` has each block's class,
and −1 for the spare blocks, which come last. `scale` is (2, features): the centre and the factors.
"""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

from memhead.heads.jit import kernel

Array: TypeAlias = NDArray[Any]

KEY_LANES = 16
_SUMS_AT_ONCE = 4
"""With a single sum, each addition would wait for the one before."""


@extending.intrinsic  # type: ignore[untyped-decorator]
def _measure_block(_: Any, blocks: Any, block: Any, point: Any, distances: Any) -> Any:
    """Set distances[block] to Σ_f (blocks[block, f] − point[f])², and return the least.

    Numba vectorises only an innermost loop, and so would keep these sums in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keys, row, out = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2, 3)
        )
        lanes = ir.VectorType(ir.FloatType(), KEY_LANES)
        orders = ir.VectorType(ir.IntType(types.int32.bitwidth), KEY_LANES)
        size, flags = np.dtype(np.float32).itemsize, ("contract",)

        def place(array: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, lanes.as_pointer()), [index])

        first = builder.mul(values[1], builder.extract_value(keys.shape, 1))
        totals = [cgutils.alloca_once(builder, lanes, zfill=True) for _ in range(_SUMS_AT_ONCE)]

        def add_square(feature: Any, total: Any) -> None:
            value = builder.load(builder.gep(row.data, [feature]))
            value = builder.insert_element(lanes(None), value, orders.element(0))
            value = builder.shuffle_vector(value, value, orders(None))
            key = builder.load(place(keys, builder.add(first, feature)), align=size)
            gap = builder.fsub(key, value)
            square = builder.fmul(gap, gap, flags=flags)
            builder.store(builder.fadd(builder.load(total), square, flags=flags), total)

        intp, width = first.type, row.nitems
        whole = builder.sub(width, builder.urem(width, intp(len(totals))))
        with cgutils.for_range_slice(builder, intp(0), whole, intp(len(totals))) as (feature, _):
            for at, total in enumerate(totals):
                add_square(builder.add(feature, intp(at)), total)
        with cgutils.for_range_slice(builder, whole, width, intp(1)) as (feature, _):
            add_square(feature, totals[0])
        least = functools.reduce(builder.fadd, map(builder.load, totals))
        builder.store(least, place(out, values[1]), align=size)
        half = KEY_LANES
        while half := half // 2:
            turned = orders([lane ^ half for lane in range(KEY_LANES)])
            other = builder.shuffle_vector(least, least, turned)
            least = builder.select(builder.fcmp_ordered("<", other, least), other, least)
        return builder.extract_element(least, orders.element(0))

    if all(it.dtype == types.float32 and it.layout == "C" for it in (blocks, point, distances)):
        return types.float32(blocks, types.intp, point, distances), generate
    return None


@kernel
def _scaled(value: float, centre: float, factor: float, farthest: float) -> float:
    return min(max((value - centre) * factor, -farthest), farthest)


@kernel
def lay_keys(blocks: Array, slot: int, keys: Array, noise: Array) -> None:
    """Write scaled keys into the lanes from `slot` on, counted through all the blocks."""
    for key in range(len(keys)):
        block, lane = divmod(slot + key, KEY_LANES)
        for f in range(keys.shape[1]):
            blocks[block, f, lane] = keys[key, f]
        blocks[block, -1, lane] = noise[key]


@kernel
def lay_row(
    row: Array, slot: int, blocks: Array, scale: Array, farthest: float, noise: float
) -> None:
    """Scale a row, and write it as a key."""
    block, lane = divmod(slot, KEY_LANES)
    for f in range(len(row)):
        blocks[block, f, lane] = _scaled(row[f], scale[0, f], scale[1, f], farthest)
    blocks[block, -1, lane] = noise


@kernel
def _insert(values: Array, places: Array, found: int, value: float, place: int) -> int:
    """Put a value into a short sorted list of `found`, and count again. Ties go to the earlier."""
    at = min(found, len(values) - 1)
    while at > 0 and values[at - 1] > value:
        values[at], places[at] = values[at - 1], places[at - 1]
        at -= 1
    values[at], places[at] = value, place
    return min(found + 1, len(values))


@kernel
def _error(
    blocks: Array, owners: Array, distances: Array, owner: int, neighbours: int, reach: float
) -> float:
    """Return `kriging`'s D for one class's nearest keys, as what is left of the point's variance.

    With C(a, b) = g(a, k₀) + g(b, k₀) − g(a, b) + λ₀ + λₐ[a = b] among the other keys and the
    point, D is the last pivot of C's elimination.
    """
    near, chosen = np.full(neighbours, np.float32(np.inf)), np.empty(neighbours, np.intp)
    size, width = 0, blocks.shape[1] - 1
    for block in range(len(owners)):
        if owners[block] == owner:
            for lane in range(KEY_LANES):
                if distances[block, lane] < near[neighbours - 1]:
                    slot = block * KEY_LANES + lane
                    size = _insert(near, chosen, size, distances[block, lane], slot)
    if not size:  # Every distance has overflowed.
        return np.inf
    local = np.zeros((-(-size // KEY_LANES), width + 1, KEY_LANES), np.float32)
    keys = np.empty((size, width + 1), np.float32)
    for a in range(size):
        block, lane = divmod(chosen[a], KEY_LANES)
        for f in range(width + 1):
            keys[a, f] = local[a // KEY_LANES, f, a % KEY_LANES] = blocks[block, f, lane]
    scale = 0.5 / math.log1p(1 / reach)
    g = np.empty((size + 1, size + 1))  # The point comes last.
    apart = np.empty((len(local), KEY_LANES), np.float32)
    g[size, size] = 0
    for a in range(size):
        g[a, a], g[size, a] = 0, scale * math.log(1 + near[a] / reach)
        for block in range(-(-a // KEY_LANES)):
            _measure_block(local, block, keys[a, :width], apart)
        for b in range(a):
            g[a, b] = scale * math.log(1 + apart[b // KEY_LANES, b % KEY_LANES] / reach)
    for a in range(1, size + 1):
        for b in range(1, a + 1):
            g[a, b] = g[a, 0] + g[b, 0] - g[a, b] + keys[0, width]
        if a < size:
            g[a, a] += keys[a, width]
    for pivot in range(1, size):
        for a in range(pivot + 1, size + 1):
            factor = g[a, pivot] / g[pivot, pivot]
            for b in range(pivot + 1, a + 1):
                g[a, b] -= factor * g[b, pivot]
    return float(g[size, size])


@kernel
def measure_row(
    row: Array,
    energies: Array,
    rows: Array,
    blocks: Array,
    owners: Array,
    scale: Array,
    farthest: float,
    attended: int,
    neighbours: int,
    reach: float,
    least_error: float,
    slope_rows: float,
    small_class_rows: float,
    contest: float,
) -> int:
    """Return the best class, and write each class's energy unless `energies` is empty.

    `rows` counts each class's rows. With s the squared distance to a class's nearest key, only a
    class whose s + 1 is within `contest` times the least can be the best. So most rows need few
    errors, or none, for the best class alone.
    """
    point = np.empty(len(row), np.float32)
    for f in range(len(row)):
        point[f] = _scaled(row[f], scale[0, f], scale[1, f], farthest)
    distances = np.empty((len(blocks), KEY_LANES), np.float32)
    nearest, used = np.full(len(rows), np.float32(np.inf)), 0
    while used < len(owners) and owners[used] >= 0:
        least = _measure_block(blocks, used, point, distances)
        nearest[owners[used]] = min(nearest[owners[used]], least)
        used += 1

    attended, found = min(attended, len(rows)), 0
    closest, classes = np.empty(attended, np.float32), np.empty(attended, np.intp)
    for c in range(len(rows)):
        if found < attended or nearest[c] < closest[attended - 1]:
            found = _insert(closest, classes, found, nearest[c], c)
    contenders = 1
    while contenders < attended and closest[contenders] + 1 <= contest * (closest[0] + 1):
        contenders += 1
    best, lowest, highest = classes[0], np.inf, -np.inf
    if contenders == 1 and not len(energies):
        return int(best)

    energies[:] = np.inf
    for place in range(attended if len(energies) else contenders):
        c = classes[place]
        error = _error(blocks, owners[:used], distances, c, neighbours, reach)
        slope, offset = 1 + slope_rows / rows[c], math.log(1 + small_class_rows / rows[c])
        energy = slope * math.log(max(error, least_error)) - offset
        if place < contenders and (energy < lowest or (energy == lowest and c < best)):
            best, lowest = c, energy
        elif place >= contenders and energy <= lowest:
            energy = lowest + math.log((nearest[c] + 1) / (nearest[best] + 1))
        if len(energies):
            energies[c], highest = energy, max(highest, energy)
    for c in range(len(energies)):
        if energies[c] == np.inf:
            energies[c] = highest + math.log((nearest[c] + 1) / (closest[attended - 1] + 1))
    return int(best)
