"""The plain read-out of one dense view, compiled. `readout.weigh` and `OneLabel` are its twins.

The constants of those modules come in `rule`, a record that `keys.py` fills. The arrays are:

    frame    (2, width)      the view's centre and metric
    points   (keys, width)   the keys, with zeros up to a width that `AT_ONCE` divides
    columns  (width, keys)   the same, laid out to be scanned
    marks    (3, keys)       what the scan needs of each key: SPREAD, STAMP and GOLDEN
    facts    (keys, 2)       what is needed only of a neighbour: its TRUTH and its WEIGHT
    classes  (labels, 2 + width)   each class's ROWS, the MASS of its keys, and their mean
    near     (5, δ)          the DISTANCE, RANK, PRESENCE, COPIES and FRESHNESS of the neighbours
    evidence (4, labels)     SCORES, SUPPORT, NEARNESS and TO_MEANS, as in `Evidence`

A key's lag is the time now less its stamp. An infinite horizon means that time does not count.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.jit import kernel

Singles: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[Any]
Integers: TypeAlias = NDArray[np.int64]
Bits: TypeAlias = NDArray[np.int32]

SPREAD, STAMP, GOLDEN = range(3)
TRUTH, WEIGHT = range(2)
ROWS, MASS, MEAN = range(3)
DISTANCE, RANK, PRESENCE, COPIES, FRESHNESS = range(5)
SCORES, SUPPORT, NEARNESS, TO_MEANS = range(4)
AT_ONCE = 4
"""So many features are measured in one pass over the keys."""
_GROUPS, _GROUP_SIZE = 67, 8
"""The first is a prime above δ, so that labels which take turns are spread over all groups."""
_MOST_BITS = np.int32(2**31 - 1)


@kernel
def _place(row: Doubles, frame: Doubles, rule: Any, point: Singles) -> None:
    for f in range(len(point)):
        value = (row[f] - frame[0, f]) * frame[1, f] if f < len(row) else 0.0
        point[f] = min(max(value, -rule.farthest), rule.farthest)


@kernel
def _measure(point: Singles, columns: Singles, marks: Singles, distances: Singles) -> None:
    """‖x − k‖² + spread, from the gaps themselves, so that float32 keeps a small one's digits."""
    for key in range(len(distances)):
        distances[key] = marks[SPREAD, key]
    for step in range(len(point) // AT_ONCE):
        f = AT_ONCE * step
        x0, x1, x2, x3 = point[f], point[f + 1], point[f + 2], point[f + 3]
        for key in range(len(distances)):
            a, b = columns[f, key] - x0, columns[f + 1, key] - x1
            c, d = columns[f + 2, key] - x2, columns[f + 3, key] - x3
            distances[key] += a * a + b * b + c * c + d * d


@kernel
def _rank(
    distances: Singles, marks: Singles, rule: Any, now: float, horizon: float, ranks: Singles
) -> None:
    """((max(s, floor) + width)·farther − width + least)·jitter, as in `local.nearest`."""
    one, floor, least = np.float32(1), np.float32(rule.floor), np.float32(rule.least_distance)
    jitter, width = np.float32(rule.jitter), np.float32(rule.width)
    freshest, rate, then = np.float32(rule.freshest), np.float32(1 / horizon), np.float32(now)
    for key in range(len(ranks)):
        rank, golden = distances[key], marks[GOLDEN, key]
        rank = rank if rank > floor * golden else floor * golden
        if horizon < np.inf:
            age = (then - marks[STAMP, key]) * rate
            stale = freshest * (age if age < one else one)
            rank += (rank + width) * stale / (one + freshest - stale)
        # A key that is still to come is behind all others.
        is_past = marks[STAMP, key] <= then
        ranks[key] = (rank + least) * (one + jitter * golden) if is_past else np.float32(np.inf)


@kernel
def _fold(values: Bits, minima: Bits) -> None:
    """Write each group's least value. The places of a group are `len(minima)` apart."""
    size = len(minima)
    for group in range(size):
        minima[group] = values[group]
    for start in range(size, len(values), size):
        part = values[start : start + size]
        for group in range(len(part)):
            minima[group] = min(minima[group], part[group])


@kernel
def _candidates(values: Bits, count: int, found: Integers) -> int:
    """Write some places among which are those of the `count` least values. Return how many.

    The `count`-th least of some groups' minima is a bound that few more values meet.
    """
    size = max(len(values) // _GROUP_SIZE, min(len(values), _GROUPS))
    fine, coarse = np.empty(size, np.int32), np.empty(min(size, _GROUPS), np.int32)
    _fold(values, fine)
    _fold(fine, coarse)
    bound = _MOST_BITS
    for group in range(len(coarse)):
        n_within = np.int32(0)
        for other in range(len(coarse)):
            n_within = np.int32(n_within + (coarse[other] <= coarse[group]))
        bound = min(bound, coarse[group] if n_within >= count else _MOST_BITS)
    # Each place is written, and kept by counting it, since a branch would often be mispredicted.
    groups, n_groups, n_found = np.empty(size, np.int64), 0, 0
    for group in range(size):
        groups[np.uint64(n_groups)] = group
        n_groups += fine[group] <= bound
    for at in range(n_groups):
        place = groups[at]
        while place < len(values):
            found[np.uint64(n_found)] = place
            n_found += values[np.uint64(place)] <= bound
            place += size
    return n_found


@kernel
def _smallest(values: Bits, places: Integers) -> None:
    """Write the places of the least values, in order."""
    count, found = len(places), np.empty(len(values), np.int64)
    for candidate in range(_candidates(values, count, found)):
        # With the place in its lower half, one number is enough to sort by.
        entry, at = np.int64(values[found[candidate]]) << 32 | found[candidate], candidate
        if at >= count:
            at = count - 1
            if entry > places[at]:
                continue
        while at > 0 and places[np.uint64(at - 1)] > entry:
            places[np.uint64(at)] = places[np.uint64(at - 1)]
            at -= 1
        places[at] = entry
    for at in range(count):
        places[at] &= 2**32 - 1


@kernel
def _nearest(
    distances: Singles,
    marks: Singles,
    facts: Doubles,
    rule: Any,
    now: float,
    horizon: float,
    places: Integers,
    near: Doubles,
) -> None:
    ranks = np.empty(len(distances), np.float32)
    _rank(distances, marks, rule, now, horizon, ranks)
    _smallest(ranks.view(np.int32), places)  # Floats of one sign are in the order of their bits.
    edge = 0.0
    for at in range(len(places)):
        key = places[at]
        lag = np.float32(now) - marks[STAMP, key]
        near[DISTANCE, at] = distances[key]
        near[RANK, at] = edge = ranks[key] if lag >= 0 else max(2 * edge, distances[key])
        near[COPIES, at] = facts[key, WEIGHT] if lag >= 0 else 0.0
        is_fresh = 0 <= lag < horizon < np.inf
        near[FRESHNESS, at] = rule.freshest * (1 - lag / horizon) if is_fresh else 0.0
    for at in range(len(places)):
        presence = (edge - near[RANK, at]) / (rule.fade * edge + rule.least_gap)
        near[PRESENCE, at] = min(presence, 1.0) if len(distances) > len(places) else 1.0


@kernel
def _among(
    point: Singles, points: Singles, marks: Singles, places: Integers, rule: Any, among: Singles
) -> None:
    """K, the kernel width / (width + s) among the neighbours, with s from their gaps to the row."""
    count = len(places)
    gaps, lengths = np.empty((count, len(point)), np.float32), np.empty(count, np.float32)
    for at in range(count):
        key = places[at]
        for f in range(len(point)):
            gaps[at, f] = points[key, f] - point[f]
    np.dot(gaps, gaps.T, among)
    for at in range(count):
        lengths[at] = among[at, at] + marks[SPREAD, places[at]]
    width, zero = np.float32(rule.width), np.float32(0)
    for i in range(count):
        length = lengths[i]
        for j in range(count):
            between = length + lengths[j] - (among[i, j] + among[i, j])
            among[i, j] = width / (width + (between if between > zero else zero))


@kernel
def _solve(matrix: Doubles, vector: Doubles) -> None:
    """Solve a positive definite system in place, by elimination on its lower triangle."""
    size = len(vector)
    for pivot in range(size - 1, 0, -1):
        j = np.uint64(pivot)
        inverse = 1 / matrix[j, j]
        for i in range(pivot):
            factor = matrix[j, i] * inverse
            vector[i] -= factor * vector[j]
            for k in range(min((i | 15) + 1, size)):  # Whole vectors are quicker than up to i.
                matrix[i, k] -= factor * matrix[j, k]
    for i in range(size):
        total = vector[i]
        for k in range(i):
            total -= matrix[i, k] * vector[k]
        vector[i] = total / matrix[i, i]


@kernel
def _regress(among: Singles, near: Doubles, rule: Any, timed: float, weights: Doubles) -> float:
    """Write w = S·(S·K·S + ridge)⁻¹·S·k, and return 1 − w·k, as in `local.weights_of`.

    If `timed` is 1, K is multiplied by 1 + min(r, r′), and k by 1 + r.
    """
    count, ridge = len(weights), rule.ridge
    matrix, scales, boosts = np.empty((count, count)), np.empty(count), np.empty(count)
    for at in range(count):
        copies = near[COPIES, at]
        trust = ridge * copies / (ridge + rule.least_noise * (copies - 1))
        scales[at] = math.sqrt(trust) * near[PRESENCE, at]
        boosts[at] = 1 + timed * near[FRESHNESS, at]
        weights[at] = scales[at] * boosts[at] * rule.width / (rule.width + near[DISTANCE, at])
    for i in range(count):
        scale, boost = scales[i], boosts[i]
        for j in range(count):
            lesser = boost if boost < boosts[j] else boosts[j]
            matrix[i, j] = among[i, j] * scale * scales[j] * lesser
        matrix[i, i] += ridge
    _solve(matrix, weights)
    variance = 1.0
    for at in range(count):
        weights[at] *= scales[at]
        variance -= weights[at] * rule.width / (rule.width + near[DISTANCE, at])
    return max(variance, rule.least_variance)


@kernel
def _weigh(
    point: Singles,
    points: Singles,
    marks: Singles,
    facts: Doubles,
    classes: Doubles,
    rule: Any,
    places: Integers,
    near: Doubles,
    needs_doubt: bool,
    evidence: Doubles,
) -> float:
    """As `local_evidence`. The support, and the variance that is returned, need `needs_doubt`."""
    count, spacing, is_timed = len(places), rule.spacing, rule.horizon < np.inf
    among, weights = np.empty((count, count), np.float32), np.empty(count)
    _among(point, points, marks, places, rule, among)
    variance = _regress(among, near, rule, 1.0, weights)
    for label in range(len(classes)):
        total, rows = 0.0, classes[label, ROWS]
        for f in range(len(point)):
            total += (point[f] - classes[label, MEAN + f]) ** 2
        evidence[TO_MEANS, label] = total * rows / ((rows + 1) * spacing)
        evidence[SCORES, label] = evidence[SUPPORT, label] = evidence[NEARNESS, label] = 0
    reach = near[RANK, count - 1] + spacing
    for at in range(count):
        label, copies = int(facts[places[at], TRUTH]), near[COPIES, at]
        distance, presence = near[DISTANCE, at] + spacing, near[PRESENCE, at]
        farther = (1 + rule.freshest) / (1 + near[FRESHNESS, at]) if is_timed else 1.0
        evidence[SCORES, label] += weights[at]
        if copies > rule.least_copies:
            nearness = presence * min(copies, 1.0) * math.log(reach / (distance * farther))
            evidence[NEARNESS, label] = max(evidence[NEARNESS, label], nearness)
        if needs_doubt:
            closeness = math.exp(max(1 - distance / spacing, -30.0))
            evidence[SUPPORT, label] += presence * copies * closeness / farther
    # Keys explain a row however old they are.
    return _regress(among, near, rule, 0.0, weights) if is_timed and needs_doubt else variance


@kernel
def _log_odds(evidence: Doubles, edge: float, classes: Doubles, rule: Any, found: Doubles) -> None:
    """As `OneLabel.log_odds` with `priors.automatic`, less what all labels have in common."""
    n_labels, few = len(classes), rule.few_rows
    mean_rows, mean_size, n_sizes, most_central = 0.0, 0.0, 0, -np.inf
    for label in range(n_labels):
        rows = classes[label, ROWS]
        mean_rows += rows / n_labels
        mean_size += min(rows, rule.enough_rows) / n_labels
        if rows <= 2 * few:  # Small classes are counted once for each size.
            first = 0
            while first < label and classes[first, ROWS] != rows:
                first += 1
            n_sizes += first == label
        nearness = evidence[NEARNESS, label]
        to_key = (edge + 1) * (math.exp(-nearness) if nearness else 1.0) - 0.5
        found[label] = -math.log(min(evidence[TO_MEANS, label], to_key) + 0.1)
        most_central = max(most_central, found[label])
    usual = mean_rows - max(mean_rows - few, 0.0) * (1 - math.exp(-((n_sizes / few) ** 2)))
    for label in range(n_labels):
        rows = classes[label, ROWS]
        prior = rows + max(usual - rows, 0.0) * math.exp(-min((rows / few) ** 2, 700.0))
        boost = math.sqrt(mean_size / min(rows, rule.enough_rows))
        found[label] = (
            rule.weights[0] * math.log(prior)
            + rule.weights[1] * math.log(boost)
            + rule.weights[2] * evidence[SCORES, label] * boost
            + rule.weights[3] * evidence[NEARNESS, label]
            + rule.weights[4] * (found[label] - most_central) / math.sqrt(rows)
        )


@kernel
def _to_shares(evidence: Doubles, variance: float, best: int, rule: Any, values: Doubles) -> None:
    """Turn log odds into (1 − noise)·softmax(sharpness·log odds) + noise / labels, as `Curve`."""
    top, score, support, against = values[best], -np.inf, 0.0, 0.0
    for label in range(len(values)):
        score = max(score, evidence[SCORES, label])
        support += evidence[SUPPORT, label]
        against += evidence[SUPPORT, label] * (values[label] < top)
    novelty = rule.by_variance * math.log(variance) - rule.by_score * score - rule.limit
    level = min(max(novelty + 1, rule.levels[0]), rule.levels[1])
    sharpness, total = math.exp(rule.log_sharpness + rule.tilt * level), 0.0
    dissent = math.log((against / rule.usual_dissent + 1) / (support + 1))
    noise = rule.most_noise / (1 + math.exp(-rule.log_noise - rule.by_dissent * dissent))
    for label in range(len(values)):
        values[label] = math.exp(max((values[label] - top) * sharpness, rule.least_log_odds))
        total += values[label]
    for label in range(len(values)):
        values[label] = values[label] * (1 - noise) / total + noise / len(values)


@kernel
def answer(
    row: Doubles,
    shares: Doubles,
    frame: Doubles,
    points: Singles,
    columns: Singles,
    marks: Singles,
    facts: Doubles,
    classes: Doubles,
    rules: Any,
) -> int:
    """Return a row's likeliest label, and write the probabilities unless `shares` is empty."""
    rule, needs_doubt = rules[0], len(shares) > 0
    count = min(rule.neighbours, rule.size)
    point, distances = np.empty(len(columns), np.float32), np.empty(rule.size, np.float32)
    places, near = np.empty(count, np.int64), np.empty((5, count))
    evidence = np.empty((4, len(classes)))
    values = shares if needs_doubt else np.empty(len(classes))
    _place(row, frame, rule, point)
    _measure(point, columns, marks, distances)
    _nearest(distances, marks, facts, rule, rule.now, rule.horizon, places, near)
    variance = _weigh(
        point, points, marks, facts, classes, rule, places, near, needs_doubt, evidence
    )
    _log_odds(evidence, near[RANK, count - 1] / rule.spacing, classes, rule, values)
    best = 0
    for label in range(len(values)):
        best = label if values[label] > values[best] else best
    if needs_doubt:
        _to_shares(evidence, variance, best, rule, values)
    return best


@kernel
def append(
    row: Doubles,
    label: int,
    weight: float,
    frame: Doubles,
    points: Singles,
    columns: Singles,
    marks: Singles,
    facts: Doubles,
    classes: Doubles,
    rules: Any,
) -> None:
    """Make a row the newest key. The arrays must have room for it, and for its label."""
    rule = rules[0]
    key = rule.size
    rule.size, rule.now = key + 1, rule.now + weight
    _place(row, frame, rule, points[key])
    marks[STAMP, key], facts[key, TRUTH], facts[key, WEIGHT] = rule.now, label, weight
    classes[label, ROWS] = max(classes[label, ROWS] + weight, 1.0)
    classes[label, MASS] += weight
    share = weight / classes[label, MASS]
    for f in range(len(columns)):
        columns[f, key] = points[key, f]
        classes[label, MEAN + f] += share * (points[key, f] - classes[label, MEAN + f])


@kernel
def find_neighbours(
    asked: Integers,
    times: Doubles,
    horizons: Doubles,
    points: Singles,
    columns: Singles,
    marks: Singles,
    facts: Doubles,
    rules: Any,
    places: Integers,
    near: Doubles,
) -> None:
    """For each horizon, write the neighbours that some keys have at their `times`."""
    rule = rules[0]
    distances = np.empty(rule.size, np.float32)
    for at in range(len(asked)):
        _measure(points[asked[at]], columns, marks, distances)
        for trial in range(len(horizons)):
            now, horizon = times[at], horizons[trial]
            _nearest(
                distances, marks, facts, rule, now, horizon, places[trial, at], near[trial, at]
            )


@kernel
def score_keys(
    asked: Integers,
    places: Integers,
    near: Doubles,
    points: Singles,
    marks: Singles,
    facts: Doubles,
    rules: Any,
    scores: Doubles,
) -> None:
    """Add to `scores` those that some keys get from their neighbours."""
    rule, count = rules[0], places.shape[1]
    among, weights = np.empty((count, count), np.float32), np.empty(count)
    for at in range(len(asked)):
        _among(points[asked[at]], points, marks, places[at], rule, among)
        _regress(among, near[at], rule, 1.0, weights)
        for other in range(count):
            scores[at, int(facts[places[at, other], TRUTH])] += weights[other]


@kernel
def weigh_keys(
    asked: Integers,
    places: Integers,
    near: Doubles,
    points: Singles,
    marks: Singles,
    facts: Doubles,
    classes: Doubles,
    rules: Any,
    needs_doubt: bool,
    evidence: Doubles,
    variances: Doubles,
) -> None:
    """Write the evidence that some keys get from their neighbours."""
    for at in range(len(asked)):
        point, own = points[asked[at]], evidence[at]
        variances[at] = _weigh(
            point, points, marks, facts, classes, rules[0], places[at], near[at], needs_doubt, own
        )
