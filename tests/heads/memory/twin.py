"""The Memory Head in plain NumPy and float64, line by line from the paper."""

import numpy as np


def softmax(scores):
    powers = np.exp(scores - scores.max())
    return powers / powers.sum()


def cross_entropy_gradient(output, slot):
    """A class that is still alone competes with an output of 0."""
    scores = np.append(output, 0) if len(output) == 1 else output
    return softmax(scores)[: len(output)] - np.eye(len(output))[slot]


class Twin:
    """`memories` has the shape (units, classes, features + 1); the last input is fixed at 1."""

    def __init__(self, settings, keys, memories):
        self.settings = settings
        self.keys = keys.astype(float)
        self.memories = memories.astype(float)
        self.uses = np.zeros(len(keys), int)
        self.ages = np.full(len(keys), settings.max_age)
        self.n_classes = 0
        self.scrambles = 0
        self.matches = []

    def sim(self, x, key):
        if self.settings.similarity == "cosine":
            return x @ key / np.linalg.norm(x) / np.linalg.norm(key)
        if self.settings.similarity == "dot":
            return x @ key / np.sqrt(len(x))
        return np.exp(-np.sum((x - key) ** 2) / (2 * self.settings.rbf_width**2))

    def sim_gradient(self, x, key):
        """By central differences, so that it shares no algebra with the kernel."""
        nudges = 1e-6 * np.eye(len(key))
        return np.array([self.sim(x, key + n) - self.sim(x, key - n) for n in nudges]) / 2e-6

    def attention(self, x):  # Eq. 4
        sims = np.array([self.sim(x, key) for key in self.keys])
        top = np.argsort(-sims, kind="stable")[: self.settings.top_k]
        scores = np.zeros(len(sims))
        scores[top] = softmax(self.settings.sharpness * sims[top])
        return scores, sims

    def output(self, x):  # Eq. 3, then Eq. 2
        blended = np.tensordot(self.attention(x)[0], self.memories[:, : self.n_classes], 1)
        return blended @ np.append(x, 1)

    def probabilities(self, x):
        return softmax(self.output(x))

    def loss_gradient(self, x, slot, winner):
        error = cross_entropy_gradient(self.output(x), slot)
        return self.attention(x)[0][winner] * np.outer(error, np.append(x, 1))

    def set_key(self, unit, key):
        cosine = self.settings.similarity == "cosine"
        self.keys[unit] = key / np.linalg.norm(key) if cosine else key

    def scramble(self, x, sim, winner):
        weak = np.flatnonzero(
            (self.uses < self.settings.min_uses) & (self.ages >= self.settings.max_age)
        )
        if sim >= self.settings.match_threshold or not len(weak):
            return winner
        oldest = weak[np.argmax(self.ages[weak])]
        self.set_key(oldest, x)
        self.memories[oldest, : self.n_classes] = self.memories[winner, : self.n_classes]
        self.uses[oldest] = 0
        self.scrambles += 1
        return oldest

    def descend(self, unit, gradient):
        memory = self.memories[unit, : self.n_classes]
        memory -= self.settings.learning_rate * (gradient + self.settings.weight_decay * memory)

    def meet(self, x, slot):
        if slot < self.n_classes:
            self.matches.append(self.attention(x)[1].max())
        self.n_classes = max(self.n_classes, slot + 1)

    def algorithm_1(self, x, slot):
        self.meet(x, slot)
        scores, sims = self.attention(x)
        winner = np.argmax(scores)
        winner = self.scramble(x, sims[winner], winner)
        key = self.keys[winner]
        self.set_key(winner, key + self.settings.key_rate * self.sim_gradient(x, key))  # Eq. 5
        self.uses[winner] += 1
        self.ages[winner] = 0
        self.ages += 1
        self.descend(winner, self.loss_gradient(x, slot, winner))

    def algorithm_2(self, rows, slots):
        for x, slot in zip(rows, slots, strict=True):
            self.meet(x, slot)
        sims = np.array([self.attention(x)[1] for x in rows])
        winners = sims.argmax(axis=1)
        loosest = sims.max(axis=1).argmin()
        winners[loosest] = self.scramble(rows[loosest], sims[loosest].max(), winners[loosest])
        for unit in set(winners):
            step = sum(self.sim_gradient(x, self.keys[unit]) for x in rows[winners == unit])
            self.set_key(unit, self.keys[unit] + self.settings.key_rate * step)
        np.add.at(self.uses, winners, 1)
        self.ages[winners] = 0
        self.ages += len(rows)
        gradients = np.array(list(map(self.loss_gradient, rows, slots, winners)))
        for unit in set(winners):
            self.descend(unit, gradients[winners == unit].sum(axis=0) / len(rows))
