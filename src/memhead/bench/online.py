"""The online suite's methods: batch size 1, one pass."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from memhead.bench import grids
from memhead.bench.competitors import ensemble
from memhead.bench.competitors.aser import ASER
from memhead.bench.competitors.bic import BiC, Distilling
from memhead.bench.competitors.buffers import BalancedBuffer, Buffer, RandomBuffer
from memhead.bench.competitors.class_means import ClassMeans
from memhead.bench.competitors.gdumb import GDumb
from memhead.bench.competitors.imported import Imported, grid_of, import_maker, source_version
from memhead.bench.competitors.loop import ExperienceReplay, Vanilla
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.own_heads import AlignedHead, HeadLearner, HeadUnderAdam
from memhead.bench.competitors.ranpac import RanPAC
from memhead.bench.competitors.replay import AGEM, DER, MIR
from memhead.bench.competitors.streaming_lda import StreamingLDA
from memhead.bench.method import Grid, Learner, Method, Settings, fixed
from memhead.bench.streams.stream import Stream
from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.memory.forms import FORMS

PRESETS, OPTIMIZERS = ("strong", "authors"), ("sgd", "adam")

# RanPAC's paper has 10,000. It is solved again for every test, at a cost that is cubic.
_RANDOM_FEATURES, _FEWER_RANDOM_FEATURES = 4000, 1000


def memory_method(
    stream: Stream, optimizer: str = "sgd", learner: type[HeadLearner] = HeadLearner, **variant: Any
) -> Method:
    """The compiled head. `variant` may name its `form`, and turn any switch of that `Form`."""
    own: Settings = variant | _unless_sgd(optimizer)
    papers, switches = grids.grids_for(stream), {k: v for k, v in variant.items() if k != "form"}

    def make(**settings: Any) -> Learner:
        given = {name: it for name, it in settings.items() if name not in (*switches, "optimizer")}
        # Like the networks that it competes with, it has an output for each class from the start.
        chosen = MemorySettings(**given, n_classes=len(stream.labels))
        head = MemoryHead(chosen, FORMS[chosen.form]._replace(**switches))
        return learner(head) if optimizer == "sgd" else HeadUnderAdam(head, stream.train.X.shape[1])

    # Adam turns an idle unit's weight decay into full steps, so it also tries each without.
    changes: list[Settings] = [{}, {"weight_decay": 0.0}] if optimizer == "adam" else [{}]
    suggested = [best | own | change for best in papers.best_memory for change in changes]
    return Method(make, papers.memory | fixed(own), suggested)


def replayed_at_equal_compute(memory: Settings, n_classes: int) -> int:
    """R_C − 1, rounded up in the competitors' favour. Eq. 7 with ũ = u is R_C = m/n + δ + 1."""
    return int(np.ceil(memory["n_units"] / n_classes + memory["top_k"]))


def capacities(text: str, n_rows: int) -> list[int]:
    """Read buffer sizes such as "1000" or "0.8%,1000,20%", where a share is of `n_rows`."""
    if re.fullmatch(r"\d{1,2},\d{3}", text):
        raise MemheadError(
            f"--buffer cannot be {text!r}, which may be one size or two. Write one without the "
            "comma, and two with the larger first."
        )
    sizes = set()
    for part in map(str.strip, text.split(",")):
        is_share = re.fullmatch(r"\d*\.?\d+%", part) and float(part[:-1]) > 0
        if not (is_share or re.fullmatch(r"[1-9]\d*", part)):
            raise MemheadError(
                f"--buffer cannot be {text!r}. Give a number of rows or a share of the stream, "
                "or several with commas between them, as in 0.8%,1000."
            )
        sizes.add(max(1, round(float(part[:-1]) * n_rows / 100)) if is_share else int(part))
    return sorted(sizes)


def online_methods(
    stream: Stream,
    capacity: int | None = None,
    replayed: int | None = None,
    *,
    preset: str = "strong",
    optimizer: str = "sgd",
    quick: bool = False,
) -> dict[str, Method]:
    """`capacity` and `replayed` take the place of the papers' buffer size and replay batch."""
    papers, is_authors = grids.grids_for(stream), preset == "authors"
    network: Grid = grids.SGD | {"hidden": (0, *papers.hidden)} | fixed(_unless_sgd(optimizer))
    network |= {"activation": ("tanh",)} if is_authors else {}
    buffered = network | {"capacity": (capacity or papers.capacity,)}
    batches = (replayed,) if replayed else papers.replayed
    replay = buffered | {"replayed": batches}
    # DER++ draws two samples in a step, which at equal compute must share the rows.
    halved = replay | ({"replayed": (-(-replayed // 2),)} if replayed else {})
    der: Grid = {"alpha": (0.1, 0.5, 1.0)}
    ranpac: Grid = {
        "ridge": (0.1, 1e-3, 1e-2, 1.0, 10.0),
        "n_random": (_FEWER_RANDOM_FEATURES if quick or stream.on_plane else _RANDOM_FEATURES,),
    }
    method = functools.partial(_of_networks, stream)
    methods = {
        "vanilla": method(Vanilla, network | {"hidden": (0,)}),
        "vanilla-hidden": method(Vanilla, network | {"hidden": papers.hidden}),
        "er-random": method(ExperienceReplay, replay | {"chance": (1.0, 0.1, 0.01)}),
        "er-reservoir": method(ExperienceReplay, replay),
        "mir": method(MIR, replay),
        "agem": method(AGEM, replay),
        "aser": method(ASER, replay),
        "bic": method(BiC, replay | {"distillation": (0.1, 0.5, 1.0)}),
        "der": method(DER, replay | der),
        "der++": method(DER, halved | der | {"beta": (0.5, 1.0)}),
        "gdumb": method(GDumb, buffered),
        "ensemble": method(ensemble.Ensemble, network),
        "moe": method(ensemble.MixtureOfExperts, network | {"top_k": (2, ensemble.SIZE)}),
        "class-means": Method(lambda seed: ClassMeans(), is_random=False),
        "streaming-lda": Method(
            lambda seed, shrinkage: StreamingLDA(shrinkage),
            {"shrinkage": (1e-4, 1e-2, 0.1, 0.3, 0.6, 0.9)},
            is_random=False,
        ),
        "ranpac": Method(functools.partial(RanPAC, bias=stream.on_plane), ranpac, refits=True),
        "memory": memory_method(stream, optimizer),
        # Alignment steps by SGD, so the head before it does too.
        "memory-aligned": dataclasses.replace(
            memory_method(stream, "sgd", AlignedHead), refits=True
        ),
        "growing": Method(lambda seed: HeadLearner(_growing_head()), is_random=False),
        "growing-aligned": Method(
            lambda seed: AlignedHead(_growing_head()), is_random=False, refits=True
        ),
    }
    summed = replay | {"summed": (True,)}
    authors = {
        "er-random": method(ExperienceReplay, summed | {"chance": (0.5,)}),
        "er-reservoir": method(ExperienceReplay, summed),
        "mir": method(MIR, summed | {"candidates": (0,)}),  # No more than it replays.
        "bic": method(Distilling, summed),
        "gdumb": method(GDumb, buffered | {"batch_size": batches}),
        "ensemble": method(ensemble.Ensemble, network | {"jointly": (True,)}),
        "memory-as-coded": memory_method(stream, optimizer, form="authors"),
    }
    return methods | authors if is_authors else methods


def _of_networks(stream: Stream, competitor: Callable[..., Learner], grid: Grid) -> Method:
    """A competitor whose network and buffer are put together from flat settings."""
    width, is_gdumb = stream.train.X.shape[1], competitor is GDumb

    def make(seed: int, hidden: int, **own: Any) -> Learner:
        rng = np.random.default_rng(seed)
        names = [field.name for field in dataclasses.fields(Network) if field.name in own]
        widths = (width, *[hidden] * (hidden > 0), len(stream.labels))
        network = Network(widths, rng=rng, **{name: own.pop(name) for name in names})
        if "capacity" in own:
            chance = [own.pop("chance")] if "chance" in own else []
            capacity = min(own.pop("capacity"), len(stream.train.y))
            kind: Any = BalancedBuffer if is_gdumb else RandomBuffer if chance else Buffer
            own["buffer"] = kind(capacity, (width,), rng, *chance)
        return competitor(network, **own)

    return Method(make, grid, () if stream.on_plane else grids.first_draws(grid), refits=is_gdumb)


def _unless_sgd(optimizer: str) -> Settings:
    return {} if optimizer == "sgd" else {"optimizer": optimizer}


def _growing_head() -> GrowingHead:
    """It runs only once, so its kernel is loaded here, before the clock starts."""
    GrowingHead().learn(np.eye(2), [0, 1])
    return GrowingHead(threads=1)


def imported_method(path: str, n_classes: int, wrap: Callable[..., Learner] = Imported) -> Method:
    """A user's classifier. If it has a `grid`, from keywords to values, that is searched."""
    maker = import_maker(path)
    method = Method(
        lambda seed, **settings: wrap(path, n_classes, seed, settings),
        grid_of(maker, path),
        version=source_version(maker),
    )
    method.make(seed=0, **method.draws(1)[0])  # It fails now, if at all, and not after the others.
    return method
