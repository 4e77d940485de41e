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
from memhead.bench.backbone.fine_tuner import BACKBONE_FACTOR, FineTuner
from memhead.bench.backbone.gdumb import Retrainer
from memhead.bench.backbone.l2p import L2P
from memhead.bench.backbone.lwf import LwF
from memhead.bench.backbone.presets import Preset
from memhead.bench.backbone.slow_learner import Slow
from memhead.bench.competitors.buffers import BalancedBuffer, Buffer
from memhead.bench.method import Grid, Learner, Method, check_names
from memhead.bench.pretrained import load_pretrained
from memhead.bench.streams.stream import Stream
from memhead.errors import MemheadError
from memhead.nn import MemoryLinear, SlowLearner

# The first value of each setting is the paper's best (Table 4), where it gives one.
_SGD: Grid = {"learning_rate": (1e-2, 1e-3, 1e-4)}
_ADAM: Grid = {"learning_rate": (5e-3, 3e-2, 1e-3)}
_MH_OK = _SGD | {
    "n_units": (10,),
    "top_k": (1, 2),
    "sharpness": (1.0, 5.0),
    "key_rate": (1e-3, 1e-4, 1e-2),
    "match_threshold": (0.95, 0.7),
    "min_uses": (500, 5000, 15_000),
    "max_age": (15_000, 5000),
}
# With δ = 1 the attention is always 1, and the keys would get no gradient.
_MH_G = _SGD | {
    "n_units": (10,),
    "top_k": (2,),
    "sharpness": (1.0, 5.0),
    "keys_by_gradient": (True,),
}


def backbone_methods(
    stream: Stream, preset: Preset, names: Sequence[str] = ()
) -> dict[str, Method]:
    """The methods `names`, or all of them."""
    maker = _Maker(stream, preset, load_pretrained(preset.backbone, preset.image_size))
    slow, aligned = (functools.partial(maker.slow, align=align) for align in (False, True))
    table: dict[str, tuple[Callable[..., Learner], Grid]] = {
        "joint": (maker.joint, _SGD),
        "sl": (slow, _SGD),
        "slca": (aligned, _SGD),
        "ewc": (maker.tuner(EWC), _SGD | {"strength": (100.0, 1.0, 1e4)}),
        "lwf": (maker.tuner(LwF), _SGD),
        "l2p": (maker.tuner(L2P), _ADAM),
        "dualprompt": (maker.tuner(DualPrompt), _ADAM | {"n_tasks": (stream.n_intervals,)}),
        "bic": (maker.tuner(BiC, BalancedBuffer), _SGD),
        "der++": (maker.tuner(DERPlusPlus, Buffer), _SGD),
        "gdumb": (maker.gdumb, _SGD),
        "mh-ok": (slow, _MH_OK),
        "mh-ok-ca": (aligned, _MH_OK),
        "mh-g": (slow, _MH_G),
        "mh-g-ca": (aligned, _MH_G),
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
    methods = {}
    for name in names:
        make, grid = table[name]
        methods[name] = Method(
            make,
            grid,
            [{setting: values[0] for setting, values in grid.items()}],
            answers_midway=name != "joint",
            version=repr(dataclasses.replace(preset, draws=0)),
        )
    return methods


@dataclasses.dataclass(frozen=True)
class _Maker:
    """Gives every trial its own copy of the pretrained backbone."""

    stream: Stream
    preset: Preset
    pristine: nn.Module

    def slow(self, seed: int, learning_rate: float, *, align: bool, **memory: Any) -> Learner:
        learner = SlowLearner(
            copy.deepcopy(self.pristine),
            functools.partial(MemoryLinear, **memory) if memory else "linear",
            epochs=self.preset.epochs,
            batch_size=self.preset.batch_size,
            learning_rate=learning_rate,
            backbone_factor=BACKBONE_FACTOR,
            backbone_clip=self.preset.backbone_clip,
            align=align,
            seed=seed,
        )
        return Slow(learner, self.preset)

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
        return kind(capacity, self.stream.train.X.shape[1:], np.random.default_rng(seed))
