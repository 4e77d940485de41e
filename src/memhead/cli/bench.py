"""`memhead bench`: the papers' experiments."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from memhead.cli import options as o
from memhead.cli.help import HelpfulCommand, HelpfulGroup, register

app = Typer(
    cls=HelpfulGroup,
    help="Compare memhead with other continual learning methods.\n\n"
    "These are the experiments of the Memory Head papers, on their data or yours. Each prints a "
    "table and writes an HTML report. To resume a run, give the same command again. This needs "
    "the bench extra.",
    epilog="memhead bench online modes-cdi --quick",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _count(meaning: str, least: int = 1) -> Any:
    return Option(metavar="N", min=least, help=meaning)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="Labelled data that learn reads, a folder with train, test and perhaps val, or a "
        "built-in stream of 2-D points, such as modes-cdi. Those are named modes or moons, then "
        "-ci (class by class), -cdi (the classes come back in new regions) or -cdid (the same, "
        "and drifting).",
    ),
]
Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        metavar="NAME",
        help="Run only these methods, separated by commas. [default: all]",
    ),
]
Quick = Annotated[
    bool,
    Option(
        "--quick",
        help="Check in about a minute that all works, with few draws, one seed and a part of the "
        "data.",
    ),
]
Out = Annotated[
    Path, Option(metavar="FOLDER", help="The folder for reports, encoded data and finished trials.")
]
Fresh = Annotated[
    bool, Option("--fresh", help="Run finished trials again. By default, their results are reused.")
]
Draws = Annotated[
    int | None,
    _count(
        "How many sets of hyperparameters each method may try. [default: 30, or 5 with --quick; "
        "for backbone, the preset's]"
    ),
]
Seeds = Annotated[
    int | None,
    _count("How many random seeds to test each method with. [default: 3, or 1 with --quick]"),
]
Tasks = Annotated[
    int | None,
    _count(
        "Split the classes into this many tasks. [default: 10, or fewer so that each has two "
        "classes]",
        2,
    ),
]
PerClass = Annotated[
    int | None,
    _count("Use at most this many training rows of a class. [default: all, or the preset's]"),
]
TestPerClass = Annotated[
    int | None,
    _count("Use at most this many test rows of a class. [default: all, or the preset's]"),
]
Classes = Annotated[
    int | None, _count("Use only this many classes. [default: all, or the preset's]", 2)
]
DataSeed = Annotated[int, _count("The random seed for the stream's points, splits and order.", 0)]
Noise = Annotated[
    bool,
    Option(
        "--noise",
        help="Show a folder of images first clean, then at two levels of noise, as in the "
        "paper's NS-ImageNet.",
    ),
]
Encoder = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The encoder for texts or images: a Hugging Face name or a folder. [default: as in "
        "learn, or with --noise the recipe's]",
    ),
]
Scale = Annotated[
    str,
    Option(
        metavar="HOW",
        help="How to scale the vectors: none, unit (each to length 1) or standard (each feature "
        "to mean 0 and deviation 1, for tables).",
    ),
]
NoiseRecipe = Annotated[
    str,
    Option(
        "--recipe",
        metavar="NAME",
        help="With --noise, whose setup to follow: paper (ResNet-50, SGD), or code for the "
        "authors' code (ResNet-18, Adam).",
    ),
]
Optimizer = Annotated[
    str | None,
    Option(metavar="NAME", help="The optimizer: sgd or adam. [default: sgd, or the recipe's]"),
]
TestEvery = Annotated[
    int, _count("Run the full test only after every Nth interval of the stream, to save time.")
]

_OUT = Path("memhead-bench")


def online(
    data: Data,
    methods: Methods = None,
    add: Annotated[
        list[str] | None,
        Option(
            metavar="MODULE:NAME",
            help="Also run your own classifier, which needs partial_fit and predict, such as "
            "sklearn.linear_model:SGDClassifier.",
        ),
    ] = None,
    equal_compute: Annotated[
        bool,
        Option(
            "--equal-compute",
            help="Have the replay methods replay just so many rows that a step costs as much as "
            "the Memory Head's.",
        ),
    ] = False,
    buffer: Annotated[
        str | None,
        Option(
            metavar="SIZES",
            help="The size of the replay methods' buffers, in rows or as a share of the stream. "
            "Several sizes work too, as in 0.8%,1000. [default: 8 for 2-D data, else 1000]",
        ),
    ] = None,
    preset: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The form of the competing methods: strong, or authors to run them as the "
            "paper's code does.",
        ),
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
    """Compare heads that learn a stream one row at a time.

    Each method's settings are chosen on the first half of the stream. It then learns the whole
    stream once, and is tested after each interval (a stretch of the stream, such as one task). The
    table gives accuracy, forgetting and size.

    Examples:
        memhead bench online modes-cdi --quick
        memhead bench online tickets.csv --tasks 5 --method memory,growing
    """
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
            help="The set of sizes and counts to use. small suits a CPU. cifar100, imagenet-r, "
            "cub200 and cars196 are the paper's, and want a GPU. [default: small]",
        ),
    ] = None,
    methods: Methods = None,
    add: Annotated[
        list[str] | None,
        Option(
            metavar="MODULE:NAME",
            help="Also run your own method: a class or function that is given the backbone.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "--backbone",
            metavar="NAME",
            help="The pretrained network: a ViT, DINOv2 or ResNet, as a Hugging Face name or a "
            "folder.",
        ),
    ] = None,
    image_size: Annotated[int | None, _count("Resize images to this many pixels a side.")] = None,
    epochs: Annotated[int | None, _count("How many passes to make over each task.")] = None,
    batch_size: Annotated[int | None, _count("How many images each training step takes.")] = None,
    buffer: Annotated[int | None, _count("How many images a replay buffer holds.")] = None,
    bfloat16: Annotated[
        bool, Option("--bfloat16", help="Run the backbone in bfloat16, which is faster on a GPU.")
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
    """Compare ways to fine-tune a pretrained image network.

    The classes are split into tasks, which each method learns one after another. It is tested on
    all tasks after each. Sizes and counts that are left out come from the preset.

    Examples:
        memhead bench backbone photos/ --quick
    """
    from memhead.bench.backbone.presets import find_preset
    from memhead.bench.suites import Bench

    base = find_preset(preset, quick=quick)
    part = _changed(base.part, per_class=per_class, test_per_class=test_per_class, classes=classes)
    sized = _changed(base, part=part, tasks=tasks, backbone=model, image_size=image_size)
    chosen = _changed(sized, epochs=epochs, batch_size=batch_size, buffer=buffer, bfloat16=bfloat16)
    bench = Bench(out, draws, seeds, quick, fresh)
    _show(bench.backbone(data, chosen, _names(methods), data_seed, add or ()), json)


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
    """Measure what each part of the Memory Head adds.

    It runs variants of the Memory Head on one stream, with other update rules, similarities and
    settings, in the same way as bench online.

    Examples:
        memhead bench ablations modes-cdi --quick
    """
    from memhead.bench.streams.recipes import Recipe
    from memhead.bench.streams.splits import Part
    from memhead.bench.suites import Bench

    part = Part(per_class, test_per_class, classes)
    recipe = Recipe(data, tasks, noise, part, encoder, label, scale, data_seed, noise_recipe)
    bench = Bench(out, draws, seeds, quick, fresh, test_every)
    _show(bench.ablations(recipe, _names(methods), optimizer), json)


for _command in (online, backbone, ablations):
    register(app, _command, cls=HelpfulCommand)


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
