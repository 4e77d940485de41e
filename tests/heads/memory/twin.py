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
        self.n_taught, self.n_classes = 0, settings.n_classes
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
        if slot < self.n_taught:
            self.matches.append(self.attention(x)[1].max())
        self.n_taught = max(self.n_taught, slot + 1)
        self.n_classes = max(self.n_classes, self.n_taught)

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

    def step_keys(self, rows):
        sims = np.array([self.attention(x)[1] for x in rows])
        winners = sims.argmax(axis=1)
        loosest = sims.max(axis=1).argmin()
        winners[loosest] = self.scramble(rows[loosest], sims[loosest].max(), winners[loosest])
        for unit in set(winners):
            step = sum(self.sim_gradient(x, self.keys[unit]) for x in rows[winners == unit])
            self.set_key(unit, self.keys[unit] + self.settings.key_rate * step)
        return winners

    def count(self, winners):
        np.add.at(self.uses, winners, 1)
        self.ages[winners] = 0
        self.ages += len(winners)

    def algorithm_2(self, rows, slots):
        for x, slot in zip(rows, slots, strict=True):
            self.meet(x, slot)
        winners = self.step_keys(rows)
        self.count(winners)
        gradients = np.array(list(map(self.loss_gradient, rows, slots, winners)))
        for unit in set(winners):
            self.descend(unit, gradients[winners == unit].sum(axis=0) / len(rows))

    def ablated_step(self, rows, slots, keys_by_gradient, all_memories):
        """MH_g or MH_M, or both, for a batch, with the keys' gradient by central differences."""
        for x, slot in zip(rows, slots, strict=True):
            self.meet(x, slot)
        winners = np.array([self.attention(x)[1].argmax() for x in rows])
        if not keys_by_gradient:
            winners = self.step_keys(rows)
        shares = np.array([self.attention(x)[0] for x in rows])
        learns = shares > 0 if all_memories else np.eye(len(self.keys), dtype=bool)[winners]
        gradients = {
            unit: sum(self.loss_gradient(rows[h], slots[h], unit) for h in np.flatnonzero(own))
            for unit, own in enumerate(learns.T)
            if own.any()
        }
        if keys_by_gradient:
            keys, slopes = self.keys, np.zeros_like(self.keys)
            for place in np.ndindex(keys.shape):
                for nudge in (1e-6, -1e-6):
                    self.keys = keys.copy()
                    self.keys[place] += nudge
                    slopes[place] += np.mean(list(map(self.loss, rows, slots))) / (2 * nudge)
            for unit, key in enumerate(keys - self.settings.key_rate * slopes):
                self.set_key(unit, key)
        self.count(winners)
        for unit, gradient in gradients.items():
            self.descend(unit, gradient / len(rows))

    def loss(self, x, slot):
        output = self.output(x)
        return -np.log(softmax(np.append(output, 0) if len(output) == 1 else output)[slot])


class AuthorsTwin(Twin):
    """The authors' form, in its own terms: nothing is turned into the paper's settings."""

    def sim(self, x, key):
        root = np.sqrt(len(x))
        if self.settings.similarity == "rbf":
            return np.exp(-np.sum((x - key) ** 2) / (self.settings.rbf_width * root))
        return super().sim(x, key) / (root if self.settings.similarity == "cosine" else 1)

    def key_step(self, x, key, sim):
        root = np.sqrt(len(x))
        if self.settings.similarity == "rbf":
            return sim * (x - key) / (self.settings.rbf_width * root)
        return x / (np.linalg.norm(x) if self.settings.similarity == "cosine" else root)

    def step(self, rows, slots):
        for x, slot in zip(rows, slots, strict=True):
            self.meet(x, slot)
        sims = np.array([self.attention(x)[1] for x in rows])
        winners, best = sims.argmax(axis=1), sims.max(axis=1)
        gradients = np.array(list(map(self.loss_gradient, rows, slots, winners)))
        self.scramble(rows[best.argmin()], best.min(), winners[best.argmin()])
        steps = np.array(list(map(self.key_step, rows, self.keys[winners], best)))
        for unit in set(winners):
            step = steps[winners == unit].sum(axis=0)
            self.set_key(unit, self.keys[unit] + self.settings.key_rate * step)
        self.count([self.attention(x)[1].argmax() for x in rows] if len(rows) > 1 else winners)
        for unit in range(len(self.keys)):
            self.descend(unit, gradients[winners == unit].sum(axis=0) / len(rows))
