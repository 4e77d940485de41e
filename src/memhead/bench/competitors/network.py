"""The network of classic neurons that the online competitors share.

Its gradients are written out, since at one row a step PyTorch spends its time on bookkeeping. The
smallest steps are compiled, for the same reason.
"""

from __future__ import annotations

import copy
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import sgemm

from memhead.bench.competitors.adam import Adam
from memhead.bench.streams.stream import Array
from memhead.heads.jit import kernel

# Smaller probabilities would end as denormal numbers, which slow every product.
_LEAST_LOGIT = np.float32(-30)


class Forward(NamedTuple):
    """What each layer was given, and the output."""

    inputs: list[Array]
    logits: Array


class Gradient(NamedTuple):
    """Kept as factors: a layer's ∂loss/∂W is inputsᵀ·errors, and its ∂loss/∂b is Σ errors."""

    inputs: list[Array]
    errors: list[Array]

    def products(self) -> Array:
        """The dot product of each row's part of the gradient with each row's."""
        return np.asarray(sum((a @ a.T + 1) * (e @ e.T) for a, e in zip(*self, strict=True)))


@dataclasses.dataclass
class Network:
    """Linear layers of the given `widths`, with relu or tanh between, under sgd or adam."""

    widths: Sequence[int]
    learning_rate: float
    weight_decay: float
    rng: np.random.Generator
    optimizer: str = "sgd"
    activation: str = "relu"

    def __post_init__(self) -> None:
        self.weights: list[Array] = []
        self.biases: list[Array] = []
        for n_in, n_out in itertools.pairwise(self.widths):
            drawn = (self.rng.uniform(-1, 1, (n_in + 1, n_out)) / np.sqrt(n_in)).astype(np.float32)
            self.weights.append(np.array(drawn[:-1], order="F"))
            self.biases.append(drawn[-1].copy())
        adam = Adam([*self.weights, *self.biases], self.learning_rate, self.weight_decay)
        self.adam = adam if self.optimizer == "adam" else None

    @property
    def n_bytes(self) -> int:
        own = sum(array.nbytes for array in (*self.weights, *self.biases))
        return own + (self.adam.n_bytes if self.adam else 0)

    def forward(self, X: Array) -> Forward:
        inputs = self.inputs(X)
        return Forward(inputs, inputs[-1] @ self.weights[-1] + self.biases[-1])

    def inputs(self, X: Array) -> list[Array]:
        inputs = [X]
        for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
            sums = inputs[-1] @ weights + biases
            inputs.append(np.tanh(sums) if self.activation == "tanh" else np.maximum(sums, 0))
        return inputs

    def backward(self, forward: Forward, errors: Array) -> Gradient:
        """`errors` is ∂loss/∂logits."""
        by_layer = [errors]
        for layer in range(len(self.weights) - 1, 0, -1):
            hidden = forward.inputs[layer]
            slopes = 1 - hidden * hidden if self.activation == "tanh" else hidden > 0
            by_layer.insert(0, by_layer[0] @ self.weights[layer].T * slopes)
        return Gradient(forward.inputs, by_layer)

    def gradient(self, X: Array, y: Array) -> Gradient:
        """Of the mean cross-entropy."""
        forward = self.forward(X)
        return self.backward(forward, cross_entropy_errors(forward.logits, y))

    def descend(self, gradient: Gradient) -> None:
        if self.adam:
            by_weight = [sgemm(1, a.T, e.T, trans_b=1) for a, e in zip(*gradient, strict=True)]
            self.adam.descend([*by_weight, *(errors.sum(axis=0) for errors in gradient.errors)])
            return
        rate, kept = self.learning_rate, 1 - self.learning_rate * self.weight_decay
        for layer, (inputs, errors) in enumerate(zip(*gradient, strict=True)):
            # W ← kept·W − rate·inputsᵀ·errors, in one pass over W.
            self.weights[layer] = sgemm(
                -rate, inputs.T, errors.T, kept, self.weights[layer], trans_b=1, overwrite_c=1
            )
            _descend_biases(self.biases[layer], errors, kept, rate)

    def copy(self) -> Self:
        """The same weights, under SGD."""
        twin = copy.copy(self)
        twin.adam = None
        twin.weights = [weights.copy(order="F") for weights in self.weights]
        twin.biases = [biases.copy() for biases in self.biases]
        return twin

    def redrawn(self, widths: Sequence[int] | None = None) -> Self:
        """An untrained network with the same settings."""
        return dataclasses.replace(self, widths=widths or self.widths)


@kernel
def softmax(logits: Array) -> Array:
    shares = np.empty(logits.shape, logits.dtype)
    for row in range(len(logits)):
        largest, total = logits[row].max(), 0.0
        for column in range(logits.shape[1]):
            shares[row, column] = math.exp(max(logits[row, column] - largest, _LEAST_LOGIT))
            total += shares[row, column]
        if not (math.isfinite(total) and math.isfinite(largest)):
            raise FloatingPointError("the network diverged")
        for column in range(logits.shape[1]):
            shares[row, column] *= 1 / total
    return shares


@kernel
def cross_entropy_errors(logits: Array, y: Array) -> Array:
    """∂/∂logits of the mean loss: (softmax − target) / rows."""
    errors = softmax(logits)
    for row in range(len(y)):
        errors[row, y[row]] -= 1
        for column in range(errors.shape[1]):
            errors[row, column] *= 1 / len(y)
    return errors


def cross_entropies(logits: Array, y: Array) -> Array:
    """Each row's loss."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    totals = np.exp(np.maximum(shifted, _LEAST_LOGIT)).sum(axis=1)
    losses: Array = np.log(totals) - shifted[np.arange(len(y)), y]
    return losses


@kernel
def _descend_biases(biases: Array, errors: Array, kept: float, rate: float) -> None:
    for column in range(len(biases)):
        biases[column] = kept * biases[column] - rate * errors[:, column].sum()
