"""The Memory Head in the forms that its kernel lacks: ablated, under Adam, or as first coded.

`memhead.nn.MemoryLinear` has the switches of Figure 6 too, but is far slower at one row a step.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Self

import numpy as np

from memhead.bench.competitors.adam import Adam
from memhead.bench.competitors.network import softmax
from memhead.bench.streams.stream import Array
from memhead.heads.memory import MemoryHead, MemorySettings, readout


class AblatedHead:
    """Algorithm 1 from the compiled head's first state. With every switch off, it is that head.

    `keys_by_gradient` (MH_g) trains the δ attended keys on the loss, at the rate β, in place of
    Eq. 5 and the scramble. `all_memories` (MH_M) trains all δ memories, not only the winner's.
    `as_coded` follows sailab-code/memory_head where it parts from the paper: in its similarities,
    in its first weights, and in the three ways that are marked below.
    Classes must be numbered in their order of arrival.
    """

    def __init__(
        self,
        settings: MemorySettings,
        shape: tuple[int, int],
        *,
        keys_by_gradient: bool = False,
        all_memories: bool = False,
        as_coded: bool = False,
        optimizer: str = "sgd",
    ) -> None:
        width, n_classes = shape
        self.settings = _coded(settings, width) if as_coded else settings
        self.keys_by_gradient, self.all_memories = keys_by_gradient, all_memories
        self.as_coded = as_coded
        # With no rates and no match loose enough to scramble, a lesson only draws the state.
        donor = MemoryHead(replace(settings, key_rate=0, learning_rate=0, match_threshold=-1e30))
        donor.learn(np.zeros((n_classes, width), np.float32), range(n_classes))
        state = donor.to_state()[0]
        self.keys, self.weights, self.biases = (
            np.ascontiguousarray(state[name]) for name in ("keys", "weights", "biases")
        )
        memories = [self.weights, self.biases]
        if as_coded:  # As large as PyTorch draws them for a layer of one unit's size.
            scale = (n_classes * (width + 1)) ** -0.5 / max(np.abs(it).max() for it in memories)
            self.weights *= scale
            self.biases *= scale
        self.slopes = [np.zeros_like(it) for it in memories if optimizer == "adam"]
        self.adam = Adam(
            memories[: len(self.slopes)], settings.learning_rate, settings.weight_decay
        )
        self.uses = np.zeros(settings.n_units, np.int64)
        self.ages = np.full(settings.n_units, settings.max_age)
        self.n_seen = n_classes * as_coded  # As coded, all classes compete from the start.

    def partial_fit(self, X: Array, y: Array) -> Self:
        for x, label in zip(X, y.tolist(), strict=True):
            self.n_seen = max(self.n_seen, label + 1)
            self._step(x, label)
        return self

    def predict(self, X: Array) -> Array:
        top, matches = readout.top_units(self._matches(X), self.settings.attended)
        shares, seen = readout.softmax(self.settings.sharpness * matches), slice(self.n_seen)
        outputs = readout.blend_outputs(X, top, shares, self.weights[:, seen], self.biases[:, seen])
        best: Array = outputs.argmax(axis=1)
        return best

    @property
    def n_bytes(self) -> int:
        arrays = (self.keys, self.weights, self.biases, self.uses, self.ages)
        return sum(array.nbytes for array in arrays) + self.adam.n_bytes

    def _step(self, x: Array, label: int) -> None:
        settings, seen = self.settings, slice(self.n_seen)
        query = readout.unit_length(x[None])[0] if settings.similarity == "cosine" else x
        matches = self._matches(x[None])[0]
        winner = int(matches.argmax())
        if not (self.keys_by_gradient or self.as_coded):
            winner = self._scramble(query, winner, matches[winner])
            self._move_keys(query, np.array([winner]), np.ones(1))
            matches = self._matches(x[None])[0]

        top = np.argsort(-matches, kind="stable")[: settings.attended]
        shares = softmax(settings.sharpness * matches[None, top])[0]
        outputs = np.array([self.weights[unit, seen] @ x for unit in top]) + self.biases[top, seen]
        # As in the compiled head, a lone first class has a rival with output 0.
        logits = np.append(shares @ outputs, [0.0] * (self.n_seen == 1))
        errors = softmax(logits[None])[0, seen].astype(np.float32)
        errors[label] -= 1
        if self.keys_by_gradient:
            by_share = outputs @ errors
            by_match = settings.sharpness * shares * (by_share - shares @ by_share)
            self._move_keys(query, top, -by_match)
        elif self.as_coded:  # Keys change after the output, and a scramble keeps the old winner.
            self._scramble(query, winner, matches[winner])
            self._move_keys(query, np.array([winner]), np.ones(1))
        self.uses[winner] += 1
        self.ages[winner] = 0
        self.ages += 1
        trained = slice(None) if self.all_memories else top == winner
        self._descend(top[trained], shares[trained, None].astype(np.float32) * errors, x)

    def _descend(self, units: Array, errors: Array, x: Array) -> None:
        rate, seen = self.settings.learning_rate, slice(self.n_seen)
        if self.slopes:
            by_weight, by_bias = self.slopes
            by_weight[units, seen], by_bias[units, seen] = errors[..., None] * x, errors
            self.adam.descend(self.slopes)
            by_weight[units], by_bias[units] = 0, 0
            return
        if self.settings.weight_decay:
            for unit in [slice(None)] if self.as_coded else units:  # As coded, all units decay.
                self.weights[unit, seen] *= 1 - rate * self.settings.weight_decay
                self.biases[unit, seen] *= 1 - rate * self.settings.weight_decay
        for unit, step in zip(units, rate * errors, strict=True):
            self.weights[unit, seen] -= step[:, None] * x
            self.biases[unit, seen] -= step

    def _matches(self, X: Array) -> Array:
        return readout.similarities(X, self.keys, self.settings)

    def _scramble(self, query: Array, winner: int, match: float) -> int:
        is_weak = (self.uses < self.settings.min_uses) & (self.ages >= self.settings.max_age)
        if match >= self.settings.match_threshold or not is_weak.any():
            return winner
        weak, seen = int(np.where(is_weak, self.ages, -1).argmax()), slice(self.n_seen)
        self.keys[weak], self.uses[weak] = query, 0
        self.weights[weak, seen] = self.weights[winner, seen]
        self.biases[weak, seen] = self.biases[winner, seen]
        return weak

    def _move_keys(self, query: Array, units: Array, amounts: Array) -> None:
        """Move each key by β·amount·∇sim."""
        settings, keys = self.settings, self.keys[units]
        matches = readout.similarities(query[None], keys, settings).T
        if settings.similarity == "cosine":
            slopes = query - matches * keys
        elif settings.similarity == "dot":
            slopes = query / math.sqrt(len(query))
        else:
            slopes = matches * (query - keys) / settings.rbf_width**2
        keys = keys + settings.key_rate * amounts[:, None] * slopes
        self.keys[units] = readout.unit_length(keys) if settings.similarity == "cosine" else keys


def _coded(settings: MemorySettings, width: int) -> MemorySettings:
    """The code divides a cosine by √d. Its RBF has 2σ² = √d, and takes half the key's step."""
    root = math.sqrt(width)
    if settings.similarity == "rbf":
        return replace(settings, rbf_width=math.sqrt(root / 2), key_rate=settings.key_rate / 2)
    sharpness, threshold = settings.sharpness / root, settings.match_threshold * root
    return replace(settings, sharpness=sharpness, match_threshold=threshold)
