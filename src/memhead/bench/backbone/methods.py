"""The backbone suite's methods, with the grids of Appendix E of the Memory Head paper."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from memhead.bench.backbone.bic import BiC
from memhead.bench.backbone.der import DERPlusPlus
from memhead.bench.backbone.dual_prompt import DualPrompt, attentions
from memhead.bench.backbone.ewc import EWC
from memhead.bench.backbone.fine_tuner import FineTuner
from memhead.bench.backbone.frozen import Frozen
from memhead.bench.backbone.gdumb import Retrainer
from memhead.bench.backbone.l2p import L2P
from memhead.bench.backbone.lwf import LwF
from memhead.bench.backbone.presets import Preset
from memhead.bench.backbone.slow_learner import Slow
from memhead.bench.backbone.views import InBfloat16, View
from memhead.bench.competitors.buffers import BalancedBuffer, Buffer
from memhead.bench.competitors.imported import Imported
from memhead.bench.competitors.own_heads import AlignedHead, HeadLearner
from memhead.bench.method import Grid, Learner, Method, Settings, check_names
from memhead.bench.online import imported_method
from memhead.bench.pretrained import load_pretrained
from memhead.bench.streams.stream import Stream
from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead
from memhead.heads.memory.settings import PRESETS
from memhead.nn import MemoryLinear, SlowLearner

# The first value of each setting is the paper's best (Table 4), where it gives one.
_SGD: Grid = {"learning_rate": (1e-2, 1e-3, 1e-4)}
_OTHER_VALUES: Grid = {
    "top_k": (2,),
    "sharpness": (5.0,),
    "key_rate": (1e-4, 1e-2),
    "match_threshold": (0.7,),
    "min_uses": (5000, 15_000),
    "max_age": (5000,),
}
_MH_OK = _SGD | {
    name: (best, *_OTHER_VALUES.get(name, ())) for name, best in PRESETS["cifar100"].items()
}
# The paper gives no strengths. They come first, so that a few draws try each. PyCIL's LwF has 3.
_EWC: Grid = {"strength": (100.0, 1.0, 1e4), **_SGD}
_LWF: Grid = {"strength": (3.0, 1.0, 10.0), **_SGD}
# With δ = 1 the attention is always 1, and the keys would get no gradient.
_MH_G = _SGD | {
    "n_units": (10,),
    "top_k": (2,),
    "sharpness": (1.0, 5.0),
    "keys_by_gradient": (True,),
}


def backbone_methods(
    stream: Stream, preset: Preset, names: Sequence[str] = (), imported: Sequence[str] = ()
) -> dict[str, Method]:
    """The methods `names`, or all of them, and the users' own at the paths `imported`."""
    backbone = load_pretrained(preset.backbone, preset.image_size)
    maker = _Maker(stream, preset, InBfloat16(backbone) if preset.bfloat16 else backbone)
    # The prompts' authors scale their rate of 0.03 by the batch over 256.
    adam: Grid = {"learning_rate": [rate * preset.batch_size / 256 for rate in (0.03, 0.01, 0.002)]}
    slow, aligned = (functools.partial(maker.slow, align=align) for align in (False, True))
    table: dict[str, tuple[Callable[..., Learner], Grid]] = {
        "joint": (maker.joint, _SGD),
        "sl": (slow, _SGD),
        "slca": (aligned, _SGD),
        "ewc": (maker.tuner(EWC), _EWC),
        "lwf": (maker.tuner(LwF), _LWF),
        "l2p": (maker.tuner(L2P), adam),
        "dualprompt": (maker.tuner(DualPrompt), adam | {"n_tasks": (stream.n_intervals,)}),
        "bic": (maker.tuner(BiC, BalancedBuffer), _SGD),
        "der++": (maker.tuner(DERPlusPlus, Buffer), _SGD),
        "gdumb": (maker.gdumb, _SGD),
        "mh-ok": (slow, _MH_OK),
        "mh-ok-ca": (aligned, _MH_OK),
        "mh-g": (slow, _MH_G),
        "mh-g-ca": (aligned, _MH_G),
        "growing": (maker.frozen(HeadLearner), {}),
        "growing-aligned": (maker.frozen(AlignedHead), {}),
    }
    names = check_names(names, list(table))
    if len(stream.labels) < 2 * stream.n_intervals:
        raise MemheadError(
            f"A task needs two classes to tell apart, and {len(stream.labels)} are too few for "
            f"{stream.n_intervals} tasks. Lower --tasks, or give more classes."
        )
    if {"l2p", "dualprompt"} & set(names) and not attentions(maker.pristine):
        raise MemheadError(
            f"l2p and dualprompt need a transformer, which {preset.backbone} is not. Choose "
            "another --backbone, or name the other methods with --method."
        )
    methods, version = {}, repr(dataclasses.replace(preset, draws=0))
    for name in names:
        make, grid = table[name]
        methods[name] = Method(
            make,
            grid,
            _first_draws(grid),
            answers_midway=name != "joint",
            is_random=not name.startswith("growing"),
            version=version,
        )
    for path in imported:
        own = imported_method(path, len(stream.labels), maker.imported)
        methods[path] = dataclasses.replace(own, version=own.version + version)
    return methods


def _first_draws(grid: Grid) -> list[Settings]:
    """The paper's settings, and then those with each other value of the grid's first setting."""
    best = {setting: values[0] for setting, values in grid.items()}
    return [best | {leading: value} for leading in list(grid)[:1] for value in grid[leading]]


@dataclasses.dataclass(frozen=True)
class _Maker:
    """Gives every trial its own copy of the pretrained backbone."""

    stream: Stream
    preset: Preset
    pristine: nn.Module

    def slow(self, seed: int, learning_rate: float, *, align: bool, **memory: Any) -> Learner:
        backbone = nn.Sequential(View(self.preset), copy.deepcopy(self.pristine))
        head = functools.partial(MemoryLinear, **memory) if memory else nn.Linear
        options = self.preset.training(learning_rate)
        return Slow(SlowLearner(backbone, head, align=align, seed=seed, **options))

    def frozen(self, kind: type[HeadLearner]) -> Callable[..., Learner]:
        backbone = nn.Sequential(View(self.preset), self.pristine)
        return lambda seed: Frozen(backbone, kind(GrowingHead(threads=1)), self.preset.batch_size)

    def imported(self, path: str, n_classes: int, seed: int, settings: Settings) -> Learner:
        torch.manual_seed(seed)
        backbone = {"backbone": copy.deepcopy(self.pristine)}
        return Imported(path, n_classes, seed, backbone | settings, by_row=False)

    def tuner(
        self, competitor: Callable[..., FineTuner], buffer: type[Buffer] | None = None
    ) -> Callable[..., FineTuner]:
        def make(seed: int, **settings: Any) -> FineTuner:
            torch.manual_seed(seed)
            if buffer:
                settings["buffer"] = self._buffer(buffer, self.preset.buffer, seed)
            backbone = copy.deepcopy(self.pristine)
            return competitor(backbone, len(self.stream.labels), self.preset, **settings)

        return make

    def gdumb(self, seed: int, **settings: Any) -> Learner:
        preset = dataclasses.replace(self.preset, epochs=self.preset.gdumb_epochs)
        longer = dataclasses.replace(self, preset=preset)
        buffer = self._buffer(BalancedBuffer, self.preset.buffer, seed)
        return Retrainer(functools.partial(longer.tuner(FineTuner), seed, **settings), buffer)

    def joint(self, seed: int, **settings: Any) -> Learner:
        buffer = self._buffer(Buffer, len(self.stream.train.y), seed)
        return Retrainer(functools.partial(self.tuner(FineTuner), seed, **settings), buffer)

    def _buffer(self, kind: type[Buffer], capacity: int, seed: int) -> Buffer:
        most, *shape = self.stream.train.X.shape
        return kind(min(capacity, most), tuple(shape), np.random.default_rng(seed))
