"""The growing head's equations in plain NumPy, with no care for speed."""

import itertools

import numpy as np


def ranges_metric(keys):
    ranges = np.ptp(np.asarray(keys, float), axis=0)
    return np.divide(1, ranges, out=np.zeros_like(ranges), where=ranges > 0)


def merge_cheapest(keys, counts, metric, protected):
    """Merge the pair with the least Ward cost into the place of its newer unit."""

    def cost(pair):
        a, b = pair
        distance = np.sum(((keys[a] - keys[b]) * metric) ** 2)
        return counts[a] * counts[b] / (counts[a] + counts[b]) * distance

    a, b = min(itertools.combinations(range(len(keys) - protected), 2), key=cost)
    keys[b] = (counts[a] * keys[a] + counts[b] * keys[b]) / (counts[a] + counts[b])
    counts[b] += counts[a]
    del keys[a], counts[a]


def learn_class(rows, budget, protected, period):
    """Return the keys, counts and local variance of a class. `budget` is a function of rows."""
    keys, counts, gaps = [], [], []
    metric = np.zeros(rows.shape[1])
    for seen, row in enumerate(rows, start=1):
        if keys:
            gaps.append(row - min(keys, key=lambda key: np.sum(((key - row) * metric) ** 2)))
        keys.append(row)
        counts.append(1)
        if seen % period == 0 or (seen < period and np.log2(seen).is_integer()):
            metric = ranges_metric(keys)
        while len(keys) > budget(seen):
            merge_cheapest(keys, counts, metric, protected)
    local_variance = np.average(np.square(gaps), axis=0, weights=np.arange(1, len(rows)))
    return np.array(keys), np.array(counts), local_variance


def squared_distances(a, b):
    return ((a[:, None] - b[None]) ** 2).sum(axis=2)


def kriging_error(point, keys, counts, constants):
    """Find the best blend of the keys, and return the error that it leaves."""

    def g(a, b):
        reach = constants.reach
        return np.log1p(squared_distances(a, b) / reach) / (2 * np.log1p(1 / reach))

    to_point = g(point[None], keys)[0]
    quadratic = np.diag(constants.noise / counts**constants.noise_decay) - g(keys, keys)
    # The weights are `even` plus any move that sums to zero.
    even = np.full(len(keys), 1 / len(keys))
    moves = np.eye(len(keys))[:, 1:] - np.eye(len(keys))[:, :1]
    best = np.linalg.solve(moves.T @ quadratic @ moves, -moves.T @ (to_point + quadratic @ even))
    blend = even + moves @ best
    return 2 * blend @ to_point + blend @ quadratic @ blend


def left_out_errors(keys, counts, constants):
    return np.array(
        [
            kriging_error(key, np.delete(keys, j, 0), np.delete(counts, j), constants)
            for j, key in enumerate(keys)
        ]
    )


def energies(points, keys, counts, constants):
    """Return one class's energy at each scaled point."""
    errors = np.array([kriging_error(point, keys, counts, constants) for point in points])
    left_out = left_out_errors(keys, counts, constants) if len(keys) > 1 else np.ones(1)
    usual = (left_out.sum() + constants.prior_keys) / (len(keys) + constants.prior_keys)
    allowed = (1 + constants.small_class_rows / counts.sum()) * usual**constants.looseness
    return (1 + constants.slope_rows / counts.sum()) * np.log(errors) - np.log(allowed)


def regression_scores(points, keys, counts, spreads, owners, classes, ridge, width):
    """Return the scores of a kernel ridge regression from the keys to their classes."""
    system = 1 / (1 + (squared_distances(keys, keys) + spreads + spreads[:, None]) / width)
    system += np.diag(ridge / np.sqrt(np.minimum(counts, 16)))
    weights = np.linalg.solve(system, np.eye(classes)[owners] - 1 / classes)
    return 1 / (1 + (squared_distances(points, keys) + spreads) / width) @ weights
