"""The three suites, from a stream to a table's worth of results, and their files."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import logging
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import memhead
from memhead.bench import ablations, online
from memhead.bench.journal import Journal
from memhead.bench.method import Method, check_names
from memhead.bench.protocol import Protocol, seeds
from memhead.bench.streams.noisy import RECIPES
from memhead.bench.streams.recipes import Recipe, picture_tasks
from memhead.bench.streams.stream import Stream
from memhead.errors import MemheadError, check_choice, import_extra

if TYPE_CHECKING:
    from memhead.bench.backbone.presets import Preset

_DRAWS, _QUICK_DRAWS = 30, 5
_SEEDS, _QUICK_SEEDS = 3, 1
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "onnxruntime", "torch", "transformers")
_log = logging.getLogger("memhead")


@dataclasses.dataclass(frozen=True)
class Bench:
    """Runs suites into the folder `out`. `draws` and `seeds` default to the papers' protocol."""

    out: Path
    draws: int | None = None
    seeds: int | None = None
    quick: bool = False
    fresh: bool = False
    test_every: int = 1

    def __post_init__(self) -> None:
        import_extra("matplotlib", "bench")  # The report needs it, and comes after the long part.

    def online(
        self,
        recipe: Recipe,
        names: Sequence[str] = (),
        imported: Sequence[str] = (),
        buffer: str | None = None,
        *,
        equal_compute: bool = False,
        preset: str = "strong",
        optimizer: str | None = None,
    ) -> dict[str, Any]:
        """Compare the methods `names`, or all, and the classifiers at the paths `imported`."""
        check_choice("preset", preset, online.PRESETS)
        form: dict[str, Any] = {
            "preset": preset,
            "optimizer": _optimizer(recipe, optimizer),
            "quick": self.quick,
        }
        online.capacities(buffer or "1", 1)  # A slip is named before any images are encoded.
        if "memory-as-coded" in names and preset != "authors":
            raise MemheadError("memory-as-coded is of the authors' form. Add --preset authors.")
        stream = recipe.stream(self.out / "features", quick=self.quick)
        usual = online.online_methods(stream, **form)
        names = check_names(names, list(usual))
        own = {path: online.imported_method(path, len(stream.labels)) for path in imported}
        protocol, replayed = self._protocol(stream), None
        if equal_compute:
            chosen = protocol.search("memory", usual["memory"])[0]
            replayed = online.replayed_at_equal_compute(chosen, len(stream.labels))
        sizes = online.capacities(buffer, len(stream.train.y)) if buffer else [None]
        methods = {
            f"{name}@{size}" if len(sizes) > 1 and "capacity" in usual[name].grid else name: (
                online.online_methods(stream, size, replayed, **form)[name]
            )
            for name in names
            for size in sizes
        }
        options = dataclasses.asdict(recipe) | form | {"replayed_at_equal_compute": replayed}
        suffix = _suffix(preset, form["optimizer"]) + "-equal-compute" * equal_compute
        return self._run("online", protocol, methods | own, options, suffix)

    def ablations(
        self, recipe: Recipe, names: Sequence[str] = (), optimizer: str | None = None
    ) -> dict[str, Any]:
        optimizer = _optimizer(recipe, optimizer)
        stream = recipe.stream(self.out / "features", quick=self.quick)
        protocol, methods = self._protocol(stream), ablations.update_rules(stream, optimizer)
        methods |= ablations.similarities(stream, optimizer)
        if not (names and set(names) <= methods.keys()):
            methods |= ablations.sweeps(stream, protocol.search("memory", methods["memory"])[0])
        methods = {name: methods[name] for name in check_names(names, list(methods))}
        options = dataclasses.asdict(recipe) | {"optimizer": optimizer}
        return self._run("ablations", protocol, methods, options, _suffix(optimizer))

    def backbone(
        self,
        folder: Path,
        preset: Preset,
        names: Sequence[str] = (),
        seed: int = 0,
        imported: Sequence[str] = (),
    ) -> dict[str, Any]:
        import_extra("torch", "bench")
        from memhead.bench.backbone.methods import backbone_methods

        n_draws = self.draws or preset.draws
        stream = picture_tasks(
            folder, preset.part, preset.tasks, preset.image_size, seed, validate=n_draws > 1
        )
        methods = backbone_methods(stream, preset, names, imported)
        protocol = dataclasses.replace(
            self._protocol(stream), n_draws=n_draws, looks_ahead=False, blas_threads=None
        )
        options = {"data": str(folder), "seed": seed} | dataclasses.asdict(preset)
        return self._run("backbone", protocol, methods, options)

    def _protocol(self, stream: Stream) -> Protocol:
        journal = Journal(self.out / "trials" / f"{stream.fingerprint}.jsonl", fresh=self.fresh)
        n_draws = self.draws or (_QUICK_DRAWS if self.quick else _DRAWS)
        n_seeds = self.seeds or (_QUICK_SEEDS if self.quick else _SEEDS)
        return Protocol(stream, journal, n_draws, seeds(n_seeds), test_every=self.test_every)

    def _run(
        self,
        suite: str,
        protocol: Protocol,
        methods: Mapping[str, Method],
        options: Mapping[str, Any],
        suffix: str = "",
    ) -> dict[str, Any]:
        from memhead.bench.report.files import write_report

        stream = protocol.stream
        folder = self.out / f"{suite}-{stream.name}{suffix}{'-quick' * self.quick}"
        folder.mkdir(parents=True, exist_ok=True)
        _log.info(
            "%s: %d rows of %d classes, in %d intervals.",
            *(stream.name, len(stream.train.y), len(stream.labels), stream.n_intervals),
        )
        results = {
            "suite": suite,
            "options": dict(options) | {"quick": self.quick, "test_every": self.test_every},
            "stream": stream.describe(),
            "draws": protocol.n_draws,
            "seeds": list(protocol.seeds),
            "versions": _versions(),
            "machine": {"system": platform.platform(), "cores": os.cpu_count()},
            "methods": {name: protocol.evaluate(name, it) for name, it in methods.items()},
        }
        if protocol.journal.n_reused:
            _log.info("Trials finished earlier were reused. --fresh runs them again.")
        write_report(folder, results, stream, methods)
        _log.info("Wrote %s, and the results and tables beside it.", folder / "report.html")
        return results


def _optimizer(recipe: Recipe, given: str | None) -> str:
    name = given or RECIPES[recipe.recipe].optimizer
    check_choice("optimizer", name, online.OPTIMIZERS)
    return name


def _suffix(*choices: str) -> str:
    """A folder's name has the choices that are not the usual ones."""
    return "".join(f"-{it}" for it in choices if it not in ("strong", "sgd"))


def _versions() -> dict[str, str]:
    found = {"memhead": str(memhead.__version__), "python": platform.python_version()}
    for name in _LIBRARIES:
        for distribution in importlib.metadata.distributions(name=name):
            found.setdefault(name, distribution.version)
    return found
