"""The three suites, from a stream to a table's worth of results, a JSON file and a page."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import json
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
from memhead.bench.streams.recipes import Recipe, picture_tasks
from memhead.bench.streams.stream import Stream
from memhead.errors import import_extra
from memhead.storage.files import replacing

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

    def __post_init__(self) -> None:
        import_extra("matplotlib", "bench")  # The report needs it, and comes after the long part.

    def online(
        self,
        recipe: Recipe,
        names: Sequence[str] = (),
        imported: Sequence[str] = (),
        capacity: int | None = None,
        *,
        equal_compute: bool = False,
    ) -> dict[str, Any]:
        """Compare the methods `names`, or all, and the classifiers at the paths `imported`."""
        stream = recipe.stream(self.out / "features", quick=self.quick)
        methods = online.online_methods(stream, capacity, quick=self.quick)
        names = check_names(names, list(methods))
        own = {path: online.imported_method(path, len(stream.labels)) for path in imported}
        protocol, replayed = self._protocol(stream), None
        if equal_compute:
            chosen = protocol.search("memory", methods["memory"])[0]
            replayed = online.replayed_at_equal_compute(chosen, len(stream.labels))
            methods = online.online_methods(stream, capacity, replayed, quick=self.quick)
        methods = {name: methods[name] for name in names} | own
        options = dataclasses.asdict(recipe) | {"replayed_at_equal_compute": replayed}
        return self._run("online", protocol, methods, options, "-equal-compute" * equal_compute)

    def ablations(self, recipe: Recipe) -> dict[str, Any]:
        stream = recipe.stream(self.out / "features", quick=self.quick)
        protocol, memory = self._protocol(stream), online.memory_method(stream)
        methods = {"memory": memory} | ablations.update_rules(stream)
        methods |= ablations.similarities(stream)
        methods |= ablations.sweeps(stream, protocol.search("memory", memory)[0])
        return self._run("ablations", protocol, methods, dataclasses.asdict(recipe))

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
        protocol = dataclasses.replace(self._protocol(stream), n_draws=n_draws, looks_ahead=False)
        options = {"data": str(folder), "seed": seed} | dataclasses.asdict(preset)
        return self._run("backbone", protocol, methods, options)

    def _protocol(self, stream: Stream) -> Protocol:
        journal = Journal(self.out / "trials" / f"{stream.fingerprint}.jsonl", fresh=self.fresh)
        n_draws = self.draws or (_QUICK_DRAWS if self.quick else _DRAWS)
        n_seeds = self.seeds or (_QUICK_SEEDS if self.quick else _SEEDS)
        return Protocol(stream, journal, n_draws, seeds(n_seeds))

    def _run(
        self,
        suite: str,
        protocol: Protocol,
        methods: Mapping[str, Method],
        options: Mapping[str, Any],
        suffix: str = "",
    ) -> dict[str, Any]:
        from memhead.bench.report.page import render_page

        stream = protocol.stream
        folder = self.out / f"{suite}-{stream.name}{suffix}{'-quick' * self.quick}"
        folder.mkdir(parents=True, exist_ok=True)
        _log.info(
            "%s: %d rows of %d classes, in %d intervals.",
            *(stream.name, len(stream.train.y), len(stream.labels), stream.n_intervals),
        )
        results = {
            "suite": suite,
            "options": dict(options) | {"quick": self.quick},
            "stream": stream.describe(),
            "draws": protocol.n_draws,
            "seeds": list(protocol.seeds),
            "versions": _versions(),
            "machine": {"system": platform.platform(), "cores": os.cpu_count()},
            "methods": {name: protocol.evaluate(name, it) for name, it in methods.items()},
        }
        if protocol.journal.n_reused:
            _log.info("Trials finished earlier were reused. --fresh runs them again.")
        _write(folder / "results.json", json.dumps(results, indent=1, ensure_ascii=False))
        _write(folder / "report.html", render_page(results, stream, methods))
        _log.info("Wrote %s and %s.", folder / "report.html", folder / "results.json")
        return results


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode("utf-8", "replace"))


def _versions() -> dict[str, str]:
    found = {"memhead": str(memhead.__version__), "python": platform.python_version()}
    for name in _LIBRARIES:
        for distribution in importlib.metadata.distributions(name=name):
            found.setdefault(name, distribution.version)
    return found
