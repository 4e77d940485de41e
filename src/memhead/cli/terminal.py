"""Notes and progress on stderr, and tables on stdout. Users' text is never read as markup."""

from __future__ import annotations

import contextlib
import io
import json
import logging
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from memhead.errors import MemheadError, counted

FLAGS = {
    **{name: f"--{name}" for name in ("again", "decimal", "encoder", "head", "keep", "label")},
    **{name: f"--{name}" for name in ("echo", "encoding", "margin", "only", "text", "top")},
    **{name: f"--{name}" for name in ("before", "change", "correct", "explain", "record", "time")},
    **{f"Model.{verb}": f"memhead {verb}" for verb in ("examples", "history", "join")},
    **{
        f"Model.{verb}": f"memhead {verb}"
        for verb in ("align", "audit", "calibrate", "rebuild", "undo")
    },
    **{name: "--" + name.replace("_", "-") for name in ("label_separator", "min_rows")},
    **{name: "--" + name.replace("_", "-") for name in ("multi_label", "none_label", "precision")},
    **{name: "--" + name.replace("_", "-") for name in ("skip_bad", "sort_into")},
    "Model.adapt": "memhead adapt",
    "minutes": "--minutes",
    "id": "--id",
    "Model.embed_to": "memhead embed",
    "letters": "--set letters",
    "max_units": "--set max_units",
    "columns": "--number, --date, --category, --code, --text or --image",
}
"""What the command says for each name that the library's messages put in backticks."""

# The second half passes over users' text, which messages give in quotes.
_ARGUMENT = re.compile(r"""`([\w.]+)(?:=True|='([^'`]*)')?`|(?<!\w)(?:'[^']*'|"[^"]*")""")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LINES = 10


def plain(text: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(message: str) -> None:
    """Tell the user something that is not a result. The work goes on if nobody is listening."""
    show(_ARGUMENT.sub(_as_flag, message))


def show(line: str) -> None:
    """Like `say`, for users' own text, in which nothing stands for a flag."""
    try:
        print(plain(line), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def _as_flag(found: re.Match[str]) -> str:
    name, value = found.groups()
    value = value and shlex.quote(value)
    sign = "=" if FLAGS.get(name, "").startswith("--set") else " "
    return FLAGS[name] + f"{sign}{value}" * bool(value) if name in FLAGS else found[0]


def discard(stream: TextIO) -> None:
    """Send a stream that has failed nowhere, or Python would try it again at exit and fail."""
    with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Print what was done. It stays done if that fails, so the command has still succeeded."""
    try:
        yield
        print(end="", flush=True)
    except (OSError, MemheadError, MemoryError, KeyboardInterrupt) as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` has seen enough.
            say(f"Note: The command did its work, but could not print its report. {error}")


def report(line: str) -> None:
    with reporting():
        print(plain(line))


def agrees(question: str) -> bool:
    import typer

    try:
        return typer.confirm(plain(question), err=True)
    except typer.Abort:
        print(file=sys.stderr)
        return False


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("Note: " * (record.levelno > logging.INFO) + record.getMessage())


def set_up() -> None:
    """Show the library's notes, and write results as UTF-8 whatever the locale."""
    log = logging.getLogger("memhead")
    log.setLevel(logging.INFO)
    if not any(isinstance(handler, _Notes) for handler in log.handlers):
        log.addHandler(_Notes())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


@contextlib.contextmanager
def progress(*, bar: bool = True) -> Iterator[Callable[[str, int, float | None], None]]:
    """Give a `progress` callback: a bar on a terminal, and else a line now and then."""
    rows, last_line = 0, time.monotonic()

    def print_line(source: str, more: int, done: float | None) -> None:
        nonlocal rows, last_line
        rows += more
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{source}: {counted(rows, 'row')}" + (f" ({done:.0%})" if done else ""))

    if not (bar and sys.stderr.isatty()):
        yield print_line
        return

    from rich import console
    from rich import progress as rich

    with rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        console=console.Console(stderr=True, markup=False),
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task("Starting", total=None)

        def move_bar(source: str, more: int, done: float | None) -> None:
            nonlocal rows
            rows += more
            words = f"{plain(source)[-30:]}: {counted(rows, 'row')}"
            display.update(task, description=words, completed=done, total=done and 1)

        yield move_bar


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print aligned columns: the first `left` as text, and the rest flush right."""
    from rich.cells import cell_len

    table = [list(map(plain, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            c + p if i < left else p + c for i, (c, p) in enumerate(zip(row, pads, strict=True))
        )
        print("  ".join(cells).rstrip())


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def print_new_labels(labels: Sequence[str]) -> None:
    if labels:
        report(f"{counted(len(labels), 'new label')}: {listed(labels)}.")


def print_size(model: Path, info: Mapping[str, Any]) -> None:
    """Say in one line what a model that was just saved holds."""
    counts = [counted(len(info["labels"]), "label"), counted(info["rows"], "row")]
    with reporting():
        counts += [file_size(model), *["aligned"] * info["aligned"]]
        print(plain(f"{model}: {', '.join(counts)}."))
    note_on_target(info)


def note_on_target(info: Mapping[str, Any]) -> None:
    if (target := info["target"]) and target["reason"]:
        say(f"Note: All rows go to review. {target['reason']}")


def describe_target(target: Mapping[str, Any]) -> str:
    if target["reason"]:
        return f"{target['precision'] * 100:g}%, and for now all rows go to review"
    return (
        f"{target['precision'] * 100:g}%, with review under a confidence of "
        f"{target['limit']:.4g}; {target['coverage']:.1%} of the newest "
        f"{counted(target['rows'], 'tested row')} would need no review"
    )


def file_size(path: Path) -> str:
    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
    size = sum(file.stat().st_size for file in files)
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))
