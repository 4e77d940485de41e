"""Experience Replay (Rolnick, Ahuja, Schwarz, Lillicrap and Wayne, NeurIPS 2019)."""

from __future__ import annotations

from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.vanilla import Vanilla
from memhead.bench.streams.stream import Array


class ExperienceReplay(Vanilla):
    """Learns each row in one batch with `replayed` rows of a buffer."""

    def __init__(self, network: Network, buffer: Buffer, replayed: int) -> None:
        super().__init__(network)
        self.buffer, self.replayed = buffer, replayed

    def step(self, x: Array, y: Array) -> None:
        batch = self.buffer.beside(x, y, self.retrieve(x, y))
        self.network.descend(self.network.gradient(*batch))
        self.remember(x, y)

    def retrieve(self, x: Array, y: Array) -> Array:
        """The slots to replay beside this row."""
        return self.buffer.sample(self.replayed)

    def remember(self, x: Array, y: Array) -> None:
        self.buffer.offer(x[0], y[0])

    @property
    def n_bytes(self) -> int:
        return self.network.n_bytes + self.buffer.n_bytes
