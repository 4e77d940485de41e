"""`memhead bench`: the papers' experiments."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from memhead.cli import options as o

app = Typer(
    help="Run the papers' experiments against their competitors, on their data or yours.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _count(meaning: str, least: int = 1) -> Any:
    return Option(metavar="N", min=least, help=meaning)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A built-in stream (modes or moons, then -ci, -cdi or -cdid, as in modes-cdi), "
        "labelled data that `memhead learn` reads, or a folder with train, test and perhaps val.",
    ),
]
Methods = Annotated[
    list[str] | None,
    Option("--method", metavar="NAME", help="Run only these. Repeatable, or separated by commas."),
]
Quick = Annotated[
    bool, Option("--quick", help="Take about a minute: few draws, one seed, a part of the data.")
]
Out = Annotated[Path, Option(metavar="FOLDER", help="For reports, features and finished trials.")]
Fresh = Annotated[bool, Option("--fresh", help="Run again the trials that are already finished.")]
Draws = Annotated[int | None, _count("How many settings each method may try.")]
Seeds = Annotated[int | None, _count("How many seeds to test with. By default, three.")]
Tasks = Annotated[int | None, _count("Split the classes into this many tasks.", 2)]
PerClass = Annotated[int | None, _count("Use at most this many training rows of a class.")]
TestPerClass = Annotated[int | None, _count("Use at most this many test rows of a class.")]
Classes = Annotated[int | None, _count("Use only this many classes.", 2)]
DataSeed = Annotated[int, _count("Draws the stream: its points, splits and order.", 0)]
Noise = Annotated[
    bool,
    Option("--noise", help="The NS-ImageNet recipe: images clean, then at two levels of noise."),
]
Encoder = Annotated[
    str | None, Option(metavar="NAME", help="The frozen encoder: a Hugging Face name or a folder.")
]
Scale = Annotated[
    str, Option(metavar="HOW", help="none, unit (rows of length 1) or standard (for tables).")
]
NoiseRecipe = Annotated[
    str,
    Option(
        "--recipe",
        metavar="NAME",
        help="With --noise: paper (ResNet-50, SGD), or the authors' code (ResNet-18, Adam).",
    ),
]
Optimizer = Annotated[
    str | None, Option(metavar="NAME", help="sgd or adam. By default sgd, or what --recipe says.")
]
TestEvery = Annotated[int, _count("Test on all intervals only after every Nth, to save time.")]

_OUT = Path("memhead-bench")


@app.command()
def online(
    data: Data,
    methods: Methods = None,
    add: Annotated[
        list[str] | None,
        Option(metavar="MODULE:NAME", help="Your own partial_fit classifier. Repeatable."),
    ] = None,
    equal_compute: Annotated[
        bool,
        Option("--equal-compute", help="Replay R_C - 1 rows, to match the Memory Head's cost."),
    ] = False,
    buffer: Annotated[
        str | None,
        Option(
            metavar="SIZES",
            help="Rows in a buffer: 8 for 2-D data, else 1000. Shares of the stream work too, "
            "and several sizes, as in 0.8%,1000.",
        ),
    ] = None,
    preset: Annotated[
        str,
        Option(metavar="NAME", help="The competitors' form: strong, or authors as in their code."),
    ] = "strong",
    tasks: Tasks = None,
    noise: Noise = False,
    noise_recipe: NoiseRecipe = "paper",
    optimizer: Optimizer = None,
    test_every: TestEvery = 1,
    per_class: PerClass = None,
    test_per_class: TestPerClass = None,
    classes: Classes = None,
    encoder: Encoder = None,
    label: o.Label = None,
    scale: Scale = "none",
    data_seed: DataSeed = 0,
    draws: Draws = None,
    seeds: Seeds = None,
    quick: Quick = False,
    fresh: Fresh = False,
    out: Out = _OUT,
    json: o.Json = False,
) -> None:
    """Compare heads that learn a stream one row at a time."""
    from memhead.bench.streams.recipes import Recipe
    from memhead.bench.streams.splits import Part
    from memhead.bench.suites import Bench

    part = Part(per_class, test_per_class, classes)
    recipe = Recipe(data, tasks, noise, part, encoder, label, scale, data_seed, noise_recipe)
    bench = Bench(out, draws, seeds, quick, fresh, test_every)
    form: dict[str, Any] = {
        "equal_compute": equal_compute,
        "preset": preset,
        "optimizer": optimizer,
    }
    _show(bench.online(recipe, _names(methods), add or (), buffer, **form), json)


@app.command()
def backbone(
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            help="A folder of images: a subfolder for each label, train and test folders of "
            "those, or Fashion-MNIST, CIFAR-100 (binary) or CUB-200 as published.",
        ),
    ],
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="small, the default, suits a CPU. cifar100, imagenet-r, cub200 and cars196 are "
            "the paper's settings, and want a GPU.",
        ),
    ] = None,
    methods: Methods = None,
    add: Annotated[
        list[str] | None,
        Option(metavar="MODULE:NAME", help="Your own method, made from a backbone. Repeatable."),
    ] = None,
    model: Annotated[
        str | None,
        Option("--backbone", metavar="NAME", help="A ViT, DINOv2 or ResNet, by name or folder."),
    ] = None,
    image_size: Annotated[int | None, _count("The side that images are resized to.")] = None,
    epochs: Annotated[int | None, _count("Passes over each task.")] = None,
    batch_size: Annotated[int | None, _count("Images in a step.")] = None,
    buffer: Annotated[int | None, _count("Images in a buffer.")] = None,
    bfloat16: Annotated[
        bool, Option("--bfloat16", help="Run the backbone in it, which is faster on a GPU.")
    ] = False,
    tasks: Tasks = None,
    per_class: PerClass = None,
    test_per_class: TestPerClass = None,
    classes: Classes = None,
    data_seed: DataSeed = 0,
    draws: Draws = None,
    seeds: Seeds = None,
    quick: Quick = False,
    fresh: Fresh = False,
    out: Out = _OUT,
    json: o.Json = False,
) -> None:
    """Compare ways to fine-tune a backbone, task after task.

    Options that are left out come from the preset.
    """
    from memhead.bench.backbone.presets import find_preset
    from memhead.bench.suites import Bench

    base = find_preset(preset, quick=quick)
    part = _changed(base.part, per_class=per_class, test_per_class=test_per_class, classes=classes)
    sized = _changed(base, part=part, tasks=tasks, backbone=model, image_size=image_size)
    chosen = _changed(sized, epochs=epochs, batch_size=batch_size, buffer=buffer, bfloat16=bfloat16)
    bench = Bench(out, draws, seeds, quick, fresh)
    _show(bench.backbone(data, chosen, _names(methods), data_seed, add or ()), json)


@app.command()
def ablations(
    data: Data,
    methods: Methods = None,
    tasks: Tasks = None,
    noise: Noise = False,
    noise_recipe: NoiseRecipe = "paper",
    optimizer: Optimizer = None,
    test_every: TestEvery = 1,
    per_class: PerClass = None,
    test_per_class: TestPerClass = None,
    classes: Classes = None,
    encoder: Encoder = None,
    label: o.Label = None,
    scale: Scale = "none",
    data_seed: DataSeed = 0,
    draws: Draws = None,
    seeds: Seeds = None,
    quick: Quick = False,
    fresh: Fresh = False,
    out: Out = _OUT,
    json: o.Json = False,
) -> None:
    """Vary the Memory Head's rules, similarity and settings."""
    from memhead.bench.streams.recipes import Recipe
    from memhead.bench.streams.splits import Part
    from memhead.bench.suites import Bench

    part = Part(per_class, test_per_class, classes)
    recipe = Recipe(data, tasks, noise, part, encoder, label, scale, data_seed, noise_recipe)
    bench = Bench(out, draws, seeds, quick, fresh, test_every)
    _show(bench.ablations(recipe, _names(methods), optimizer), json)


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for names in given or () for name in names.split(",")]


def _changed(settings: Any, **given: Any) -> Any:
    return dataclasses.replace(settings, **{k: v for k, v in given.items() if v is not None})


def _show(results: dict[str, Any], as_json: bool) -> None:
    from memhead.bench.report.table import table
    from memhead.cli import terminal

    if as_json:
        terminal.print_json(results)
    else:
        terminal.print_table(*table(results))
