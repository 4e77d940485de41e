"""The online suite's methods: batch size 1, one pass."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from memhead.bench import grids
from memhead.bench.competitors.affine_ranpac import AffineRanPAC
from memhead.bench.competitors.agem import AGEM
from memhead.bench.competitors.aser import ASER
from memhead.bench.competitors.bic import BiC
from memhead.bench.competitors.buffers import BalancedBuffer, Buffer, RandomBuffer
from memhead.bench.competitors.class_means import ClassMeans
from memhead.bench.competitors.der import DER
from memhead.bench.competitors.ensemble import Ensemble
from memhead.bench.competitors.experience_replay import ExperienceReplay
from memhead.bench.competitors.gdumb import GDumb
from memhead.bench.competitors.imported import Imported, import_maker, source_version
from memhead.bench.competitors.mir import MIR
from memhead.bench.competitors.mixture_of_experts import MixtureOfExperts
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.own_heads import AlignedGrowingHead, HeadLearner
from memhead.bench.competitors.ranpac import RanPAC
from memhead.bench.competitors.streaming_lda import StreamingLDA
from memhead.bench.competitors.vanilla import Vanilla
from memhead.bench.method import Grid, Learner, Method, Settings
from memhead.bench.streams.stream import Stream
from memhead.heads.growing import GrowingHead
from memhead.heads.memory import MemoryHead, MemorySettings

_ENSEMBLE_SIZE = 10
# RanPAC's paper has 10,000. It is solved again after every interval, at a cost that is cubic.
_RANDOM_FEATURES, _FEWER_RANDOM_FEATURES = 4000, 1000


def grids_for(stream: Stream) -> grids.Grids:
    return grids.PLANE if stream.on_plane else grids.FEATURES


def memory_method(stream: Stream) -> Method:
    def make(**settings: Any) -> Learner:
        return HeadLearner(MemoryHead(MemorySettings(**settings)))

    return Method(make, grids_for(stream).memory, grids_for(stream).best_memory)


def replayed_at_equal_compute(memory: Settings, n_classes: int) -> int:
    """R_C − 1, rounded up in the competitors' favour. Eq. 7 with ũ = u is R_C = m/n + δ + 1."""
    return int(np.ceil(memory["n_units"] / n_classes + memory["top_k"]))


def online_methods(
    stream: Stream, capacity: int | None = None, replayed: int | None = None, *, quick: bool = False
) -> dict[str, Method]:
    """`capacity` and `replayed` take the place of the papers' buffer size and replay batch."""
    papers, maker = grids_for(stream), _Maker(stream.train.X.shape[1], len(stream.labels))
    network: Grid = grids.SGD | {"hidden": (0, *papers.hidden)}
    buffered = network | {"capacity": (capacity or papers.capacity,)}
    replay = buffered | {"replayed": (replayed,) if replayed else papers.replayed}
    # DER++ draws two samples in a step, which at equal compute must share the rows.
    halved = replay | ({"replayed": (-(-replayed // 2),)} if replayed else {})
    der: Grid = {"alpha": (0.1, 0.5, 1.0)}
    ranpac: Grid = {
        "ridge": (0.1, 1e-3, 1e-2, 1.0, 10.0),
        "n_random": (_FEWER_RANDOM_FEATURES if quick or stream.on_plane else _RANDOM_FEATURES,),
    }
    return {
        "vanilla": Method(maker.vanilla, network | {"hidden": (0,)}),
        "vanilla-hidden": Method(maker.vanilla, network | {"hidden": papers.hidden}),
        "er-random": Method(maker.random_replay, replay | {"chance": (1.0, 0.1, 0.01)}),
        "er-reservoir": Method(maker.with_buffer(ExperienceReplay), replay),
        "mir": Method(maker.with_buffer(MIR), replay),
        "agem": Method(maker.with_buffer(AGEM), replay),
        "aser": Method(maker.with_buffer(ASER), replay),
        "bic": Method(maker.with_buffer(BiC), replay | {"distillation": (0.1, 0.5, 1.0)}),
        "der": Method(maker.with_buffer(DER), replay | der),
        "der++": Method(maker.with_buffer(DER), halved | der | {"beta": (0.5, 1.0)}),
        "gdumb": Method(maker.with_buffer(GDumb, BalancedBuffer), buffered),
        "ensemble": Method(maker.ensemble, network),
        "moe": Method(maker.mixture, network | {"top_k": (2, _ENSEMBLE_SIZE)}),
        "class-means": Method(lambda seed: ClassMeans(), is_random=False),
        "streaming-lda": Method(
            lambda seed, shrinkage: StreamingLDA(shrinkage),
            {"shrinkage": (1e-4, 1e-2, 0.1, 0.3, 0.6, 0.9)},
            is_random=False,
        ),
        "ranpac": Method(AffineRanPAC if stream.on_plane else RanPAC, ranpac),
        "memory": memory_method(stream),
        "growing": Method(lambda seed: HeadLearner(_growing_head()), is_random=False),
        "growing-aligned": Method(
            lambda seed: AlignedGrowingHead(_growing_head()), is_random=False
        ),
    }


def _growing_head() -> GrowingHead:
    """It runs only once, so its kernel is loaded here, before the clock starts."""
    GrowingHead().learn(np.eye(2), [0, 1])
    return GrowingHead(threads=1)


def imported_method(path: str, n_classes: int, wrap: Callable[..., Learner] = Imported) -> Method:
    """A user's classifier. If it has a `grid`, from keywords to values, that is searched."""
    maker = import_maker(path)
    method = Method(
        lambda seed, **settings: wrap(path, n_classes, seed, settings),
        {
            name: [value.item() if isinstance(value, np.generic) else value for value in values]
            for name, values in getattr(maker, "grid", {}).items()
        },
        version=source_version(maker),
    )
    method.make(seed=0, **method.draws(1)[0])  # It fails now, if at all, and not after the others.
    return method


@dataclasses.dataclass(frozen=True)
class _Maker:
    """Puts together the competitors that are made of networks, from flat settings."""

    width: int
    n_classes: int

    def vanilla(self, seed: int, **settings: Any) -> Learner:
        return Vanilla(self._network(np.random.default_rng(seed), **settings))

    def ensemble(self, seed: int, **settings: Any) -> Learner:
        rng = np.random.default_rng(seed)
        return Ensemble([self._network(rng, **settings) for _ in range(_ENSEMBLE_SIZE)])

    def mixture(self, seed: int, top_k: int, **settings: Any) -> Learner:
        rng = np.random.default_rng(seed)
        experts = [self._network(rng, **settings) for _ in range(_ENSEMBLE_SIZE)]
        return MixtureOfExperts(experts[0].redrawn(rng, (self.width, len(experts))), experts, top_k)

    def random_replay(
        self, seed: int, capacity: int, chance: float, replayed: int, **settings: Any
    ) -> Learner:
        rng = np.random.default_rng(seed)
        buffer = RandomBuffer(capacity, (self.width,), rng, chance)
        return ExperienceReplay(self._network(rng, **settings), buffer, replayed)

    def with_buffer(
        self, competitor: Callable[..., Learner], buffer: type[Buffer] = Buffer
    ) -> Callable[..., Learner]:
        def make(
            seed: int,
            capacity: int,
            hidden: int,
            learning_rate: float,
            weight_decay: float,
            **own: Any,
        ) -> Learner:
            rng = np.random.default_rng(seed)
            network = self._network(rng, hidden, learning_rate, weight_decay)
            return competitor(network, buffer(capacity, (self.width,), rng), **own)

        return make

    def _network(
        self, rng: np.random.Generator, hidden: int, learning_rate: float, weight_decay: float
    ) -> Network:
        widths = (self.width, *[hidden] * (hidden > 0), self.n_classes)
        return Network(widths, learning_rate, weight_decay, rng)
