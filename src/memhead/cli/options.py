"""Arguments and options that several commands take."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO

from typer import Argument, Option

from memhead.errors import MemheadError

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="The model's file, such as router.memhead.")
]
_DATA = Argument(
    metavar="DATA",
    help="The rows: tables (CSV, TSV, JSON, Parquet, XLSX, or - for stdin), photos, .eml mails, "
    "folders of tables, photos or texts, or .npz files with the arrays X and y. In a folder of "
    "photos or texts, each subfolder's name is a label.",
)
Data = Annotated[list[Path], _DATA]
OptionalData = Annotated[list[Path] | None, _DATA]

_NO_SETTINGS = ("text", "only", "decimal", "time", "progress")

READING = "Reading the data"
_KINDS = "Kinds of columns (detected by default, and fixed when a model is made)"
_RAY = "Working on several machines"


def _column(flag: str, meaning: str, section: str = _KINDS) -> Any:
    return Option(flag, metavar="COL", help=meaning, rich_help_panel=section)


Label = Annotated[
    str | None,
    _column(
        "--label",
        "The column of labels. [default: the one that the model knows, or label, or the only one "
        "of class, target, intent, category and y]",
        READING,
    ),
]
Id = Annotated[
    str | None,
    _column(
        "--id",
        "The column with each row's id. [default: the one that the model knows, or id]",
        READING,
    ),
]
OtherText = Annotated[
    list[str] | None,
    _column(
        "--text",
        "The column that holds the text, if its name is not the one that the model knows.",
        READING,
    ),
]
Text = Annotated[list[str] | None, _column("--text", "A column of text.")]
Image = Annotated[list[str] | None, _column("--image", "A column of paths to photos.")]
Number = Annotated[list[str] | None, _column("--number", "A column of numbers or booleans.")]
Date = Annotated[list[str] | None, _column("--date", "A column of dates.")]
Time = Annotated[
    str | None,
    _column(
        "--time",
        "The column that dates each row, so that newer rows can outweigh older ones, or the word "
        "none. [default: the table's column of dates, if it has only one]",
    ),
]
Code = Annotated[
    list[str] | None,
    _column(
        "--code", "A column of codes, such as part numbers, which are compared by their spelling."
    ),
]
Category = Annotated[
    list[str] | None, _column("--category", "A column of values that repeat, such as countries.")
]
Ignore = Annotated[list[str] | None, _column("--ignore", "A column to leave out.")]
Only = Annotated[
    list[str] | None,
    _column("--only", "Use this column, and leave out all that no option names."),
]
Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The encoding of text files, such as cp1251. [default: detected]",
        rich_help_panel=READING,
    ),
]
Decimal = Annotated[
    str | None,
    Option(
        metavar="MARK",
        help="The decimal mark, . or , for numbers such as 1,234 that could be read both ways. "
        "[default: detected]",
        rich_help_panel=READING,
    ),
]
Encoder = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The network that turns texts or photos into vectors: a Hugging Face name, a folder "
        "or an ONNX file. A model keeps its first encoder, so later this only says where that "
        "has moved. [default: a MiniLM for texts, DINOv2 for photos]",
    ),
]
MovedEncoder = Annotated[
    str | None,
    Option(metavar="NAME", help="Where the model's encoder is now. Only needed if it has moved."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting of the head or the encoder. For example, max_units=512 keeps more of "
        "each label's rows, and letters=off keeps nothing of a text's spelling. The manual's "
        "reference lists all settings.",
    ),
]
Record = Annotated[
    str | None,
    Option(
        metavar="none|vectors|inputs",
        help="What the model's log keeps of each row from now on. With vectors, rows can be "
        "relabelled and erased. With inputs, their texts, photos and cells are kept too, to be "
        "shown and searched. [default: the last choice, at first vectors]",
    ),
]
SkipBad = Annotated[
    bool,
    Option(
        "--skip-bad",
        help="Skip bad rows, such as those with no label. By default, the first one stops the "
        "command.",
        rich_help_panel=READING,
    ),
]
NoAlign = Annotated[
    bool,
    Option(
        "--no-align",
        help="Skip alignment, to save time in a run of changes. Run align after the last one.",
    ),
]
Ray = Annotated[
    str | None,
    Option(
        metavar="[ADDRESS]",
        help="Share the work over the Ray cluster at HOST:PORT. With no address, start Ray on "
        "this machine.",
        rich_help_panel=_RAY,
    ),
]
Gpu = Annotated[
    bool,
    Option(
        "--gpu", help="With --ray, run the encoder on the cluster's GPUs.", rich_help_panel=_RAY
    ),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
Spreadsheet = Annotated[
    bool,
    Option(
        "--spreadsheet",
        help="Write the CSV for a spreadsheet: mark it as UTF-8, and put ' before cells that would "
        "run as formulas.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of the tables.")]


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
            raise MemheadError(
                f"--set takes a setting as KEY=VALUE, not {pair!r}. An example is max_units=512."
            )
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
