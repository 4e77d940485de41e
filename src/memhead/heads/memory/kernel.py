"""Algorithms 1 and 2 of the paper, as one compiled loop over the stream.

Algorithm 1 is Algorithm 2 with batches of one row. Shapes: m units, c class slots, d features;
`keys` is (m, d), `weights` is (m, c, d) and `biases` is (m, c), all float32.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.jit import kernel

Array: TypeAlias = NDArray[Any]

COSINE, DOT, RBF = range(3)  # Positions in `settings.SIMILARITIES`.

# Arithmetic on denormal floats is many times slower, so what would become one is taken as zero.
_LEAST_GRADIENT = 1e-10
_LEAST_WEIGHT = np.float32(1e-20)
_ZERO = np.float32(0)


class Rules(NamedTuple):
    """`MemorySettings` in a form that Numba takes."""

    similarity: int
    top_k: int
    batch_size: int
    min_uses: int
    max_age: int
    sharpness: float
    key_rate: float
    learning_rate: float
    match_threshold: float
    weight_decay: float
    rbf_width: float


@kernel
def _similarity(queries: Array, row: int, keys: Array, unit: int, rules: Rules) -> float:
    total = _ZERO
    if rules.similarity == RBF:
        for i in range(keys.shape[1]):
            gap = queries[row, i] - keys[unit, i]
            total += gap * gap
        return math.exp(-total / (2 * rules.rbf_width**2))
    for i in range(keys.shape[1]):
        total += queries[row, i] * keys[unit, i]
    return float(total) / (math.sqrt(keys.shape[1]) if rules.similarity == DOT else 1.0)


@kernel
def _to_unit_length(vectors: Array, row: int) -> None:
    squares = 0.0
    for i in range(vectors.shape[1]):
        squares += np.float64(vectors[row, i]) ** 2
    if squares > 1e-60:
        scale = np.float32(1 / math.sqrt(squares))
        for i in range(vectors.shape[1]):
            vectors[row, i] *= scale


@kernel
def _oldest_weak_unit(uses: Array, ages: Array, rules: Rules) -> int:
    """Return the oldest of the units with μ < τμ and η ≥ τη, or -1 if there is none."""
    oldest, oldest_age = -1, rules.max_age - 1
    for unit in range(len(uses)):
        if uses[unit] < rules.min_uses and ages[unit] > oldest_age:
            oldest, oldest_age = unit, ages[unit]
    return oldest


@kernel
def _key_step(steps: Array, queries: Array, row: int, keys: Array, unit: int, rules: Rules) -> None:
    """Eq. 5: β∇sim, which for each similarity is a mix of the query and the key."""
    match = _similarity(queries, row, keys, unit, rules)
    if rules.similarity == COSINE:  # x̂ − (x̂·k)k
        toward, away = 1.0, match
    elif rules.similarity == DOT:  # x/√d
        toward, away = 1 / math.sqrt(keys.shape[1]), 0.0
    else:  # sim·(x − k)/σ²
        toward = away = match / rules.rbf_width**2 if match > _LEAST_GRADIENT else 0.0
    of_query, of_key = np.float32(rules.key_rate * toward), np.float32(rules.key_rate * away)
    for i in range(keys.shape[1]):
        steps[row, i] = of_query * queries[row, i] - of_key * keys[unit, i]


@kernel
def _attend(matches: Array, row: int, top: Array, attention: Array, sharpness: float) -> None:
    """Eq. 4: fill `top` with the δ best units, ties to the first, and softmax over them."""
    filled = 0
    for unit in range(matches.shape[1]):
        match = matches[row, unit]
        if filled < len(top):
            filled += 1
        elif match <= attention[filled - 1]:
            continue
        place = filled - 1
        while place > 0 and attention[place - 1] < match:
            top[place], attention[place] = top[place - 1], attention[place - 1]
            place -= 1
        top[place], attention[place] = unit, match
    _softmax(attention, len(top), sharpness)


@kernel
def _softmax(values: Array, count: int, sharpness: float) -> None:
    largest = values[0]
    for i in range(count):
        largest = max(largest, values[i])
    total = 0.0
    for i in range(count):
        exponent = sharpness * (values[i] - largest)
        values[i] = 0.0 if exponent < -40 else math.exp(exponent)
        total += values[i]
    for i in range(count):
        values[i] /= total


@kernel
def _products(out: Array, matrices: Array, which: int, count: int, rows: Array, row: int) -> None:
    """Multiply the first `count` rows of `matrices[which]` by `rows[row]`."""
    # Four at a time share each load of x, and keep four streams from the cache busy. Indices are
    # passed in place of views, which would each cost two atomic counts of references.
    blocked = count - count % 4
    for c in range(0, blocked, 4):
        first = second = third = fourth = _ZERO
        for i in range(rows.shape[1]):
            first += matrices[which, c, i] * rows[row, i]
            second += matrices[which, c + 1, i] * rows[row, i]
            third += matrices[which, c + 2, i] * rows[row, i]
            fourth += matrices[which, c + 3, i] * rows[row, i]
        out[c], out[c + 1], out[c + 2], out[c + 3] = first, second, third, fourth
    for c in range(blocked, count):
        total = _ZERO
        for i in range(rows.shape[1]):
            total += matrices[which, c, i] * rows[row, i]
        out[c] = total


@kernel
def _decay(weights: Array, biases: Array, n_classes: int, kept: np.float32) -> None:
    for c in range(n_classes):
        for i in range(weights.shape[1]):
            weights[c, i] = weights[c, i] * kept if abs(weights[c, i]) > _LEAST_WEIGHT else _ZERO
        biases[c] *= kept


@kernel
def _descend(
    weights: Array, biases: Array, gradient: Array, x: Array, n_classes: int, rate: float
) -> None:
    for c in range(n_classes):
        if abs(gradient[c]) > _LEAST_GRADIENT:
            step = np.float32(rate * gradient[c])
            for i in range(len(x)):
                weights[c, i] -= step * x[i]
            biases[c] -= step


@kernel
def learn_stream(
    rows: Array,
    slots: Array,
    n_classes: int,
    keys: Array,
    weights: Array,
    biases: Array,
    uses: Array,
    ages: Array,
    match_moments: Array,
    rules: Rules,
) -> int:
    """Learn `rows` in place, and return how many: fewer than all if an output overflowed.

    `slots` gives each row's class. The first `n_classes` are in the softmax already, and later
    ones, numbered in order of arrival, enter it with their first row's batch.
    `match_moments` gathers Σ1, Σs and Σs² of the best similarity s of each row of a known class.
    """
    n_units, width = keys.shape
    largest_batch = min(rules.batch_size, len(rows))
    queries = np.empty((largest_batch, width), np.float32)
    key_steps = np.empty((largest_batch, width), np.float32)
    matches = np.empty((largest_batch, n_units), np.float64)
    gradients = np.empty((largest_batch, weights.shape[1] + 1), np.float64)
    winners = np.empty(largest_batch, np.int64)
    moved = np.empty(largest_batch, np.int64)  # The distinct winners.
    top = np.empty(rules.top_k, np.int64)
    attention = np.empty(rules.top_k, np.float64)
    products = np.empty(max(n_units, weights.shape[1]), np.float32)
    key_matrix = keys.reshape(1, n_units, width)
    product_scale = 1 / math.sqrt(width) if rules.similarity == DOT else 1.0

    for start in range(0, len(rows), rules.batch_size):
        size = min(rules.batch_size, len(rows) - start)

        loosest = 0
        for h in range(size):
            for i in range(width):
                queries[h, i] = rows[start + h, i]
            if rules.similarity == COSINE:
                _to_unit_length(queries, h)
            if rules.similarity == RBF:
                for unit in range(n_units):
                    matches[h, unit] = _similarity(queries, h, keys, unit, rules)
            else:
                _products(products, key_matrix, 0, n_units, queries, h)
                for unit in range(n_units):
                    matches[h, unit] = products[unit] * product_scale
            winner = 0
            for unit in range(n_units):
                if matches[h, unit] > matches[h, winner]:
                    winner = unit
            winners[h] = winner
            if matches[h, winner] < matches[loosest, winners[loosest]]:
                loosest = h
            if slots[start + h] < n_classes:
                match_moments[0] += 1
                match_moments[1] += matches[h, winner]
                match_moments[2] += matches[h, winner] ** 2
            else:
                n_classes += 1

        # Scramble: the worst matched row takes over a weak unit, warm-started from its winner.
        winner = winners[loosest]
        if matches[loosest, winner] < rules.match_threshold:
            weak = _oldest_weak_unit(uses, ages, rules)
            if weak >= 0:
                for i in range(width):
                    keys[weak, i] = queries[loosest, i]
                for c in range(n_classes):
                    for i in range(width):
                        weights[weak, c, i] = weights[winner, c, i]
                    biases[weak, c] = biases[winner, c]
                uses[weak] = 0
                winners[loosest] = weak

        # Every step is taken from the keys as the batch found them, so its order is irrelevant.
        for h in range(size):
            _key_step(key_steps, queries, h, keys, winners[h], rules)
            ages[winners[h]] = -1  # Marks a winner that is not yet in `moved`.
        n_moved = 0
        for h in range(size):
            winner = winners[h]
            for i in range(width):
                keys[winner, i] += key_steps[h, i]
            if ages[winner] < 0:
                moved[n_moved] = winner
                n_moved += 1
            uses[winner] += 1
            ages[winner] = 0
        for unit in range(n_units):
            ages[unit] += size
        for j in range(n_moved):
            if rules.similarity == COSINE:
                _to_unit_length(keys, moved[j])
            for h in range(size):
                matches[h, moved[j]] = _similarity(queries, h, keys, moved[j], rules)

        # Cross-entropy: ∂loss/∂M† = α†(softmax(output) − target)φᵀ, averaged over the batch.
        for h in range(size):
            _attend(matches, h, top, attention, rules.sharpness)
            gradient = gradients[h]
            for c in range(n_classes):
                gradient[c] = 0.0
            winner_share = 0.0
            for j in range(len(top)):
                # Eq. 2 as Σ αⱼ(Mⱼφ): the blended weights of Eq. 3 are never built.
                _products(products, weights, top[j], n_classes, rows, start + h)
                for c in range(n_classes):
                    gradient[c] += attention[j] * (products[c] + biases[top[j], c])
                if top[j] == winners[h]:
                    winner_share = attention[j]
            # A softmax of one class has no gradient, so a first class that came alone would never
            # be learned. It is given a rival with output 0, which is how the next class enters.
            gradient[n_classes] = 0.0
            _softmax(gradient, max(n_classes, 2), 1.0)
            if not math.isfinite(gradient[0]):
                return start
            gradient[slots[start + h]] -= 1
            for c in range(n_classes):
                gradient[c] *= winner_share

        if rules.weight_decay > 0:
            kept = np.float32(1 - rules.learning_rate * rules.weight_decay)
            for j in range(n_moved):
                _decay(weights[moved[j]], biases[moved[j]], n_classes, kept)
        rate = rules.learning_rate / size
        for h in range(size):
            winner, x = winners[h], rows[start + h]
            _descend(weights[winner], biases[winner], gradients[h], x, n_classes, rate)
    return len(rows)


@kernel
def sketch(rows: Array, slots: Array, sketches: Array, sketched: Array) -> None:
    """Add each row to the mean of its class's next group. `alignment` reads these."""
    for row in range(len(rows)):
        slot = slots[row]
        earlier, group = divmod(sketched[slot], sketches.shape[1])
        share = np.float32(1 / (earlier + 1))
        for i in range(rows.shape[1]):
            sketches[slot, group, i] += share * (rows[row, i] - sketches[slot, group, i])
        sketched[slot] += 1
