"""Algorithms 1 and 2 of the paper, as one compiled loop over the stream.

Algorithm 1 is Algorithm 2 with batches of one row, and `forms` describes the switches. Shapes:
m units, c class slots, d features; `keys` is (m, d), `weights` is (m, c, d) and `biases` is
(m, c), all float32.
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
    """`MemorySettings` and the switches of a `Form`, as Numba takes them."""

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
    rough_key_step: bool
    keeps_winner: bool
    answers_first: bool
    decays_all: bool
    keys_by_gradient: bool
    all_memories: bool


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
def _best_unit(matches: Array, row: int) -> int:
    best = 0
    for unit in range(matches.shape[1]):
        if matches[row, unit] > matches[row, best]:
            best = unit
    return best


@kernel
def _key_slope(match: float, width: int, rules: Rules) -> tuple[float, float]:
    """∇sim, which for each similarity is `toward`·x − `away`·k."""
    if rules.similarity == COSINE:  # x̂ − (x̂·k)k
        return 1.0, 0.0 if rules.rough_key_step else match
    if rules.similarity == DOT:  # x/√d
        return 1 / math.sqrt(width), 0.0
    pull = match / rules.rbf_width**2 if match > _LEAST_GRADIENT else 0.0  # sim·(x − k)/σ²
    return pull, pull


@kernel
def _step_keys(
    keys: Array, queries: Array, matches: Array, units: Array, pulls: Array, rules: Rules
) -> None:
    """Eq. 5: row h moves the key `units[h, j]` by β·`pulls[h, j]`·∇sim. Refresh `matches`."""
    (size, count), width = units.shape, keys.shape[1]
    # Every step is taken from the keys as the batch found them, so its order is irrelevant.
    steps = np.empty((size, count, width), np.float32)
    for h in range(size):
        for j in range(count):
            unit, rate = units[h, j], rules.key_rate * pulls[h, j]
            toward, away = _key_slope(matches[h, unit], width, rules)
            of_query, of_key = np.float32(rate * toward), np.float32(rate * away)
            for i in range(width):
                steps[h, j, i] = of_query * queries[h, i] - of_key * keys[unit, i]
    for h in range(size):
        for j in range(count):
            unit = units[h, j]
            for i in range(width):
                keys[unit, i] += steps[h, j, i]
            matches[0, unit] = -np.inf  # Marks a key that is not yet refreshed.
    for h in range(size):
        for j in range(count):
            unit = units[h, j]
            if matches[0, unit] == -np.inf:
                if rules.similarity == COSINE:
                    _to_unit_length(keys, unit)
                _refresh(matches, size, queries, keys, unit, rules)


@kernel
def _refresh(
    matches: Array, size: int, queries: Array, keys: Array, unit: int, rules: Rules
) -> None:
    for h in range(size):
        matches[h, unit] = _similarity(queries, h, keys, unit, rules)


@kernel
def _learn_keys(
    units: tuple[Array, Array, Array, Array, Array],
    n_classes: int,
    queries: Array,
    matches: Array,
    winners: Array,
    ones: Array,
    rules: Rules,
) -> None:
    """Scramble, and then step the keys of `winners`, which has the shape (rows, 1)."""
    keys, weights, biases, uses, ages = units
    size, loosest, weak = len(winners), 0, -1
    for h in range(size):
        if matches[h, winners[h, 0]] < matches[loosest, winners[loosest, 0]]:
            loosest = h
    # The worst matched row takes over a weak unit, warm-started from its winner.
    donor = winners[loosest, 0]
    if matches[loosest, donor] < rules.match_threshold:
        weak = _oldest_weak_unit(uses, ages, rules)
    if weak >= 0:
        for i in range(keys.shape[1]):
            keys[weak, i] = queries[loosest, i]
        for c in range(n_classes):
            for i in range(keys.shape[1]):
                weights[weak, c, i] = weights[donor, c, i]
            biases[weak, c] = biases[donor, c]
        uses[weak] = 0
        if not rules.keeps_winner:
            winners[loosest, 0] = weak
            _refresh(matches, size, queries, keys, weak, rules)
    _step_keys(keys, queries, matches, winners, ones, rules)
    if weak >= 0 and rules.keeps_winner:
        _refresh(matches, size, queries, keys, weak, rules)


@kernel
def _count_wins(uses: Array, ages: Array, matches: Array, winners: Array, rules: Rules) -> None:
    size = len(winners)
    for h in range(size):
        unit = _best_unit(matches, h) if rules.keeps_winner and size > 1 else winners[h, 0]
        uses[unit] += 1
        ages[unit] = 0
    for unit in range(len(ages)):
        ages[unit] += size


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
    weights: Array, biases: Array, errors: Array, share: float, x: Array, rate: float
) -> None:
    for c in range(len(errors)):
        if abs(share * errors[c]) > _LEAST_GRADIENT:
            step = np.float32(rate * share * errors[c])
            for i in range(len(x)):
                weights[c, i] -= step * x[i]
            biases[c] -= step


@kernel
def _pull_by_loss(
    pulls: Array, row: int, outputs: Array, errors: Array, attention: Array, rate: float
) -> None:
    """MH_g: −∂loss/∂simⱼ = γαⱼ(Σₖαₖeₖ − eⱼ), where eⱼ = ∂loss/∂αⱼ = errors·Mⱼφ."""
    mean = 0.0
    for j in range(len(attention)):
        pulls[row, j] = 0.0
        for c in range(len(errors)):
            pulls[row, j] += errors[c] * outputs[j, c]
        mean += attention[j] * pulls[row, j]
    for j in range(len(attention)):
        pulls[row, j] = rate * attention[j] * (mean - pulls[row, j])


@kernel
def learn_stream(
    rows: Array,
    slots: Array,
    n_taught: int,
    n_classes: int,
    keys: Array,
    weights: Array,
    biases: Array,
    uses: Array,
    ages: Array,
    match_moments: Array,
    stepped_weights: Array,
    stepped_biases: Array,
    rules: Rules,
) -> int:
    """Learn `rows` in place, and return how many: fewer than all if an output overflowed.

    `slots` gives each row's class, numbered in order of arrival, and the first `n_taught` have
    had rows. The first `n_classes` are in the softmax already, and later ones enter it with their
    first row's batch. `match_moments` gathers Σ1, Σs and Σs² of the best similarity s of each row
    of a taught class. The SGD steps go to the `stepped` arrays, which as a rule are the memories.
    """
    units, (n_units, width) = (keys, weights, biases, uses, ages), keys.shape
    largest_batch = min(rules.batch_size, len(rows))
    queries = np.empty((largest_batch, width), np.float32)
    matches = np.empty((largest_batch, n_units), np.float64)
    gradients = np.empty((largest_batch, weights.shape[1] + 1), np.float64)
    winners = np.empty((largest_batch, 1), np.int64)
    attended = np.empty((largest_batch, rules.top_k), np.int64)
    shares = np.empty((largest_batch, rules.top_k), np.float64)
    pulls = np.ones((largest_batch, rules.top_k), np.float64)
    top = np.empty(rules.top_k, np.int64)
    attention = np.empty(rules.top_k, np.float64)
    outputs = np.empty((rules.top_k, weights.shape[1]), np.float32)
    decays = np.empty(n_units, np.bool_)
    products = np.empty(max(n_units, weights.shape[1]), np.float32)
    key_matrix = keys.reshape(1, n_units, width)
    product_scale = 1 / math.sqrt(width) if rules.similarity == DOT else 1.0

    for start in range(0, len(rows), rules.batch_size):
        size = min(rules.batch_size, len(rows) - start)
        if size < largest_batch:
            winners, attended = winners[:size], attended[:size]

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
            winners[h, 0] = winner = _best_unit(matches, h)
            if slots[start + h] < n_taught:
                match_moments[0] += 1
                match_moments[1] += matches[h, winner]
                match_moments[2] += matches[h, winner] ** 2
            else:
                n_taught += 1
        n_classes = max(n_classes, n_taught)

        if not (rules.answers_first or rules.keys_by_gradient):
            _learn_keys(units, n_classes, queries, matches, winners, pulls, rules)

        # Cross-entropy: ∂loss/∂Mⱼ = αⱼ(softmax(output) − target)φᵀ, averaged over the batch.
        for h in range(size):
            _attend(matches, h, top, attention, rules.sharpness)
            gradient = gradients[h]
            for c in range(n_classes):
                gradient[c] = 0.0
            for j in range(len(top)):
                # Eq. 2 as Σ αⱼ(Mⱼφ): the blended weights of Eq. 3 are never built.
                _products(products, weights, top[j], n_classes, rows, start + h)
                for c in range(n_classes):
                    outputs[j, c] = products[c] + biases[top[j], c]
                    gradient[c] += attention[j] * outputs[j, c]
                attended[h, j], shares[h, j] = top[j], attention[j]
            # A softmax of one class has no gradient, so a first class that came alone would never
            # be learned. It is given a rival with output 0, which is how the next class enters.
            gradient[n_classes] = 0.0
            _softmax(gradient, max(n_classes, 2), 1.0)
            if not math.isfinite(gradient[0]):
                return start
            gradient[slots[start + h]] -= 1
            if rules.keys_by_gradient:
                errors = gradient[:n_classes]
                _pull_by_loss(pulls, h, outputs, errors, attention, rules.sharpness / size)

        if rules.keys_by_gradient:
            _step_keys(keys, queries, matches, attended, pulls, rules)
        elif rules.answers_first:
            _learn_keys(units, n_classes, queries, matches, winners, pulls, rules)
        _count_wins(uses, ages, matches, winners, rules)

        if rules.weight_decay > 0:
            kept = np.float32(1 - rules.learning_rate * rules.weight_decay)
            decays[:] = rules.decays_all
            for learner in (attended if rules.all_memories else winners).flat:
                decays[learner] = True
            for unit in range(n_units):
                if decays[unit]:
                    _decay(weights[unit], biases[unit], n_classes, kept)
        rate = rules.learning_rate / size
        for h in range(size):
            for j in range(len(top)):
                unit = attended[h, j]
                if rules.all_memories or unit == winners[h, 0]:
                    errors, x = gradients[h, :n_classes], rows[start + h]
                    _descend(
                        stepped_weights[unit], stepped_biases[unit], errors, shares[h, j], x, rate
                    )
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
