"""DER++ (Buzzega et al., NeurIPS 2020)."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from memhead.bench.backbone.fine_tuner import FineTuner
from memhead.bench.competitors.buffers import Buffer
from memhead.bench.streams.stream import Array

ALPHA, BETA = 0.1, 0.5


@dataclass
class DERPlusPlus(FineTuner):
    """Each step replays half a batch against its stored logits, and half against its labels.

    An image is offered to the buffer once, when its task ends, and not in every epoch.
    """

    buffer: Buffer
    trains_old_outputs = True

    def __post_init__(self) -> None:
        super().__post_init__()
        # NaN marks a class that had not arrived, whose logit meant nothing yet.
        shape = self.buffer.capacity, self.n_classes
        self.stored_logits = torch.full(shape, torch.nan, device=self.device)

    def learn_task(self, X: Array, y: Array) -> None:
        super().learn_task(X, y)
        row_in = {self.buffer.offer(X[row], y[row]): row for row in range(len(y))}
        if slots := [slot for slot in row_in if slot is not None]:
            logits = self.scores(X[[row_in[slot] for slot in slots]])
            self.stored_logits[slots, : self.n_seen] = torch.from_numpy(logits).to(self.device)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        if not self.buffer.size:
            return functional.cross_entropy(self.logits(images), labels)
        half = -(-self.preset.batch_size // 2)
        by_logits, by_labels = self.buffer.sample(half), self.buffer.sample(half)
        replayed = torch.from_numpy(self.buffer.X[[*by_logits, *by_labels]])
        logits = self.logits(torch.cat([images, self.shown(replayed, training=True)]))
        own, drifted, relearned = logits.tensor_split([len(images), len(images) + len(by_logits)])
        stored = self.stored_logits[by_logits.tolist(), : self.n_seen]
        old_labels = torch.from_numpy(self.buffer.y[by_labels]).to(self.device)
        # The mean is over all the head's outputs, as in the paper. Over the few that an early task
        # has, it would be so steep that SGD oscillates.
        drift = (drifted - stored)[~stored.isnan()].square().sum()
        return (
            functional.cross_entropy(own, labels)
            + ALPHA * drift / (len(drifted) * self.head.out_features)
            + BETA * functional.cross_entropy(relearned, old_labels)
        )

    @property
    def n_bytes(self) -> int:
        return super().n_bytes + self.buffer.n_bytes + self.stored_logits[: self.buffer.size].nbytes
