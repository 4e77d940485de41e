"""The backbone suite on CIFAR-100, and its verdicts: python -m benchmarks.backbone_claims DATA

DATA has CIFAR-100 as train/ and test/, with a subfolder for each class. Finished runs are kept in
--work, so the same command resumes. Without DATA it prints the tables from --results.

Beyond `memhead bench backbone`, each seed has its own order of classes, as in SLCA's code, and
each test image's answer is kept, so that two methods are compared on the same images.
"""

from __future__ import annotations

import argparse
import base64
import dataclasses
import importlib.metadata
import json
import platform
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from memhead.bench.backbone.methods import backbone_methods
from memhead.bench.backbone.presets import PRESETS, Preset
from memhead.bench.journal import Journal
from memhead.bench.method import Method
from memhead.bench.streams.pictures import pixels_of, read_pictures
from memhead.bench.streams.recipes import picture_tasks
from memhead.bench.streams.splits import Part
from memhead.bench.streams.stream import Stream

PRESET = dataclasses.replace(
    PRESETS["cifar100"],
    backbone="facebook/dinov2-small",
    image_size=56,
    epochs=3,
    full_rate_share=2 / 3,
    batch_size=32,
    backbone_clip=1.0,  # Without it, DINOv2's features are ruined.
    augment=False,
    buffer=100,  # 2% of the training images, as the paper's 1,000 are.
    gdumb_epochs=10,
    fisher_images=32,
    part=Part(per_class=50, test_per_class=30),
)
PER_CLASS = {"train": 114, "test": 40}  # An eighth of the first is for validation.
UNBUFFERED = ("ewc", "lwf", "l2p", "dualprompt")
# Alignment changes nothing of the training, so one run gives both answers.
UNALIGNED = {"slca": "sl", "mh-ok-ca": "mh-ok", "mh-g-ca": "mh-g"}
BUFFERED = ("bic", "der++", "gdumb")
FROZEN = ("growing", "growing-aligned")
METHODS = (*UNALIGNED, *FROZEN, *BUFFERED, *UNBUFFERED)
RIVALS = {
    "mh-ok": ("sl", *UNBUFFERED, "mh-g", *BUFFERED),
    "mh-g": ("sl", *UNBUFFERED),
    "slca": ("sl",),
    "mh-ok-ca": ("mh-ok", "slca", "mh-g-ca"),
    "mh-g-ca": ("mh-g", "slca"),
    "growing": ("mh-ok",),
    "growing-aligned": ("growing", "mh-ok", "mh-ok-ca", "slca"),
}


def pack_images(data: Path, folder: Path) -> None:
    """Write the first images of each class, by name, in CIFAR's binary layout."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in read_pictures(data).items():
        rows = rows.take(np.argsort(rows.X.astype(str)))
        first = np.concatenate([group[: PER_CLASS[split]] for group in rows.groups()])
        rows = pixels_of(rows.take(first), 32)
        labels = np.unique(rows.labels, return_inverse=True)[1]
        records = np.column_stack([labels, labels, rows.X.reshape(len(labels), -1)])
        records.astype(np.uint8).tofile(folder / f"{split}.bin")


@dataclasses.dataclass(frozen=True)
class Study:
    work: Path
    preset: Preset

    def settings(self, name: str) -> dict:
        """The sources' own, with no search."""
        return self._load(name, 0)[1].draws(1)[0]

    def run(self, name: str, seed: int, settings: dict) -> dict:
        """The results under `name`, and under its unaligned twin's if it has one."""
        stream, method = self._load(name, seed)
        trial = [name, seed, settings, stream.fingerprint, method.version]
        journal = Journal(self.work / "runs.jsonl")
        return journal.once(trial, lambda: self._run(name, stream, method, seed, settings))

    def _run(self, name: str, stream: Stream, method: Method, seed: int, settings: dict) -> dict:
        learner, test = method.make(seed=seed, **settings), stream.test
        ways = {name: {}} | ({UNALIGNED[name]: {"aligned": False}} if name in UNALIGNED else {})
        for now in range(stream.n_intervals):
            lesson = stream.train.during(now)
            learner.partial_fit(lesson.X, lesson.y)
        right = {way: learner.predict(test.X, **it) == test.y for way, it in ways.items()}
        runs = {
            way: {
                "seed": seed,
                "accuracy": round(float(right[way].mean()), 5),
                "right": base64.b64encode(np.packbits(right[way])).decode(),
                "test_images": len(test.y),
                "bytes": learner.n_bytes,
            }
            for way in ways
        }
        if name in UNALIGNED:
            slow = learner.learner
            tensors = [*slow.backbone.state_dict().values(), *slow.heads.state_dict().values()]
            runs[UNALIGNED[name]]["bytes"] = sum(tensor.nbytes for tensor in tensors)
        print(seed, {way: run["accuracy"] for way, run in runs.items()}, flush=True)
        return runs

    def _load(self, name: str, seed: int) -> tuple[Stream, Method]:
        preset = self.preset
        stream = picture_tasks(
            self.work / "images", preset.part, preset.tasks, preset.image_size, seed, validate=True
        )
        return stream, backbone_methods(stream, preset, [name])[name]


def measure(study: Study, names: list[str], n_seeds: int, workers: int, results: Path) -> None:
    """Each run is added to `results` as it ends."""
    on_gpu = torch.cuda.is_available()
    conditions = {
        "options": dataclasses.asdict(study.preset),
        "versions": {it: importlib.metadata.version(it) for it in ("torch", "transformers")},
        "device": torch.cuda.get_device_name() if on_gpu else platform.machine(),
    }
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        chosen = dict(zip(names, pool.map(study.settings, names), strict=True))
        running = {
            pool.submit(study.run, name, seed, chosen[name]): name
            for seed in range(n_seeds)
            for name in names
        }
        for future in as_completed(running):
            for way, run in future.result().items():
                record(results, conditions, way, chosen[running[future]], run)


def record(results: Path, conditions: dict, name: str, settings: dict, run: dict) -> None:
    """Earlier runs stay only if they were made under the same conditions and settings."""
    earlier = json.loads(results.read_text()) if results.exists() else {}
    methods = earlier.pop("methods", {})
    if earlier != conditions:
        methods = {}
    is_alike = name in methods and methods[name]["settings"] == settings
    by_seed = {it["seed"]: it for it in [*(methods[name]["runs"] if is_alike else ()), run]}
    methods[name] = {"settings": settings, "runs": [by_seed[seed] for seed in sorted(by_seed)]}
    results.write_text(json.dumps(conditions | {"methods": methods}, indent=1) + "\n")


def answers(method: dict) -> np.ndarray:
    """(seeds, images), with 100 where the last answer was right. A seed has its own images."""
    return 100.0 * np.array(
        [
            np.unpackbits(np.frombuffer(base64.b64decode(it["right"]), np.uint8))[
                : it["test_images"]
            ]
            for it in method["runs"]
        ]
    )


def standard_error(scores: np.ndarray) -> float:
    """Of the mean of (seeds, images), where both were drawn.

    Seeds share most of their test images, so more seeds are not taken to lower the images' part.
    That errs on the large side.
    """
    n_seeds, n_images = scores.shape
    of_seeds = scores.mean(axis=1).var(ddof=1) / n_seeds if n_seeds > 1 else 0
    return float(np.sqrt(of_seeds + scores.var(axis=1, ddof=1).mean() / n_images))


def verdict(gaps: np.ndarray) -> str:
    if abs(gaps.mean()) <= 2 * standard_error(gaps):
        return "undecided"
    return "ahead" if gaps.mean() > 0 else "behind"


def figure(scores: np.ndarray, sign: str = "") -> str:
    return f"{scores.mean():{sign}.1f} ± {standard_error(scores):.1f}"


def differences(right: dict) -> dict:
    """For each method and rival, image by image, on the seeds that both have."""
    return {
        (name, rival): right[name][: len(right[rival])] - right[rival][: len(right[name])]
        for name, rivals in RIVALS.items()
        for rival in rivals
        if {name, rival} <= right.keys()
    }


def print_tables(methods: dict) -> None:
    right = {name: answers(method) for name, method in methods.items()}
    print("method, A_T, megabytes, seeds")
    for name in sorted(right, key=lambda name: -right[name].mean()):
        runs = methods[name]["runs"]
        print(f"{name}, {figure(right[name])}, {runs[0]['bytes'] / 1e6:.0f}, {len(runs)}")
    print("\nmethod, rival, difference in A_T, verdict")
    for (name, rival), gaps in differences(right).items():
        print(f"{name}, {rival}, {figure(gaps, '+')}, {verdict(gaps)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--work", type=Path, default=Path("memhead-bench/backbone-claims"))
    parser.add_argument("--results", type=Path, default=Path("docs/results/backbone-cifar100.json"))
    parser.add_argument(
        "--bfloat16",
        action="store_true",
        help="faster where the CPU has instructions for it, and far slower elsewhere",
    )
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--workers", type=int, default=1, help="processes that share the device")
    options = parser.parse_args()
    if options.data:
        pack_images(options.data, options.work / "images")
        study = Study(options.work, dataclasses.replace(PRESET, bfloat16=options.bfloat16))
        measure(study, options.methods, options.seeds, options.workers, options.results)
    print_tables(json.loads(options.results.read_text())["methods"])


if __name__ == "__main__":
    main()
