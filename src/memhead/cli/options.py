"""Arguments and options that several commands take."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO

from typer import Argument, Option

from memhead.errors import MemheadError

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model file.")]
_DATA = Argument(
    metavar="DATA",
    help="Tables (CSV, TSV, JSON, Parquet, XLSX, or - for stdin), images, folders of images, or "
    ".npz files with X and y.",
)
Data = Annotated[list[Path], _DATA]
OptionalData = Annotated[list[Path] | None, _DATA]
Labels = Annotated[list[str], Argument(metavar="LABEL")]


_NO_SETTINGS = ("text", "only", "decimal", "time", "progress")


def _column(flag: str, meaning: str) -> Any:
    return Option(flag, metavar="COL", help=meaning)


Label = Annotated[str | None, _column("--label", "The column of labels.")]
Id = Annotated[str | None, _column("--id", "The column that identifies a row.")]
Text = Annotated[list[str] | None, _column("--text", "A column of text. Repeatable.")]
Image = Annotated[list[str] | None, _column("--image", "A column of image paths.")]
Number = Annotated[list[str] | None, _column("--number", "A column of numbers or booleans.")]
Date = Annotated[list[str] | None, _column("--date", "A column of dates.")]
Time = Annotated[
    str | None,
    _column("--time", "The column that dates each row, or none. [default: a lone date column]"),
]
Code = Annotated[list[str] | None, _column("--code", "A column of codes, seen by their letters.")]
Category = Annotated[list[str] | None, _column("--category", "A column of categories.")]
Ignore = Annotated[list[str] | None, _column("--ignore", "A column to leave out.")]
Only = Annotated[list[str] | None, _column("--only", "A column to learn from. Repeatable.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text files, such as cp1251.")
]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark, . or , where it is ambiguous.")
]
Encoder = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A Hugging Face name, a folder or an ONNX file. For a model that exists, the new "
        "place of its encoder.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting of the head or the encoder. Repeatable."),
]
SkipBad = Annotated[bool, Option("--skip-bad", help="List bad rows and go on.")]
NoAlign = Annotated[bool, Option("--no-align", help="Leave the model unaligned, which is quicker.")]
Ray = Annotated[
    str | None, Option(metavar="[ADDRESS]", help="Work on the Ray there, or start one here.")
]
Gpu = Annotated[bool, Option("--gpu", help="With --ray, encode on its GPUs.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
Spreadsheet = Annotated[
    bool, Option("--spreadsheet", help="Escape cells that would be read as formulas.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Turn KEY=VALUE pairs into keyword arguments of `Model`."""
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        key = key.strip().replace("-", "_")
        if not equals or key in (
            "",
            "path",
            "head",
            "encoder",
            "columns",
            "cls",
            "self",
            *_NO_SETTINGS,
        ):
            raise MemheadError(f"--set takes a setting as KEY=VALUE, not {pair!r}.")
        settings[key] = text
        for kind in {"prefix": (), "priors": (json.loads,)}.get(key, (float, int)):
            with contextlib.suppress(ValueError):
                settings[key] = kind(text)
    return settings


def column_kinds(**columns: list[str] | None) -> dict[str, str]:
    """Turn the columns named for each kind into the `columns` argument of `Model`."""
    kinds: dict[str, str] = {}
    for kind, names in columns.items():
        for name in names or ():
            if kinds.setdefault(name, kind) != kind:
                raise MemheadError(f"{name!r} is given as --{kinds[name]} and --{kind}. Keep one.")
    return kinds


def existing(model: Path) -> Path:
    """Return the path of a model that is to be changed, which `Model.edit` would else create."""
    if not model.exists():
        raise MemheadError(f"There is no model at {model}. Check the path, or make one with learn.")
    return model


def new_file(out: Path) -> Path:
    if out.exists():
        raise MemheadError(f"{out} exists, and would be lost. Choose another --out.")
    if not out.resolve().parent.is_dir():
        raise MemheadError(f"The folder {out.parent} does not exist. Make it first.")
    return out


def with_ray_address(arguments: list[str]) -> list[str]:
    """Give a bare --ray its address, since Typer has no option whose value may be left out."""
    completed = list(arguments)
    for place, (argument, value) in enumerate(zip(arguments, [*arguments[1:], ""], strict=False)):
        is_address = value in ("auto", "local") or (":" in value and not Path(value).exists())
        if argument == "--ray" and not is_address:
            completed[place] = "--ray=local"
    return completed


@contextlib.contextmanager
def workers(ray: str | None, gpu: bool) -> Iterator[TextIO]:
    """Have models work where the options ask. Give stdout, which is for results alone."""
    out = sys.stdout
    if ray is None:
        if gpu:
            raise MemheadError("--gpu works through Ray. Add --ray.")
        yield out
        return
    from memhead.cluster import on_ray

    # Ray prints there when a worker dies, which would be a line among the answers.
    with contextlib.redirect_stdout(sys.stderr), on_ray(ray, gpu=gpu):
        yield out
