"""The command that tunes a model's encoder."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from memhead.cli import options as o
from memhead.errors import NoGainError

_SECONDS_BETWEEN_LINES = 10


def adapt(
    model: o.ModelFile,
    out: Annotated[Path, Option(metavar="FILE", help="The new model's file.")],
    data: o.OptionalData = None,
    minutes: Annotated[
        float | None,
        Option(metavar="M", help="The most minutes to take. By default there is no limit."),
    ] = None,
    label: o.Label = None,
    encoding: o.Encoding = None,
) -> None:
    """Tune the encoder to a model's labels, for more accuracy.

    It tunes on the rows kept by --record inputs, or on DATA, and writes a new model. MODEL does
    not change. If held-out rows show no gain, it writes nothing and exits with 1. After an
    interruption, the same command resumes. This needs the torch extra, or images for photos.

    Examples:
        memhead adapt router.memhead --out tuned.memhead --minutes 10
    """
    from memhead.cli import terminal
    from memhead.model import Model
    from memhead.model.adapt.verdict import as_sentence

    old = Model.load(model)
    checkpoint = o.new_file(out).with_name(f"{out.name}.adapting")
    lock, found = Path(f"{checkpoint}.lock"), _written_at(checkpoint)
    how: dict[str, Any] = {"minutes": minutes, "label": label, "encoding": encoding}
    try:
        with _progress() as progress:
            new = old.adapt(data or None, checkpoint=checkpoint, progress=progress, **how)
        new.save(o.new_file(out))
    except NoGainError as error:
        _remove(checkpoint, lock)
        terminal.say(f"{error} Nothing was written.")
        raise Exit(1) from error
    except BaseException:
        if _written_at(checkpoint) != found:
            terminal.say(
                f"Stopped. The same command goes on from {checkpoint}. That has seen the rows, so "
                "delete it if you do not go on."
            )
        elif not found:
            _remove(lock)
        raise
    _remove(checkpoint, lock)
    terminal.report(as_sentence((info := new.info())["adapted"]))
    terminal.print_size(out, info)


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _remove(*paths: Path) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, int, float | None], None]]:
    """Show the stage and the time left: in place on a terminal, and else in a line now and then."""
    from rich.console import Console

    from memhead.cli import terminal

    start = last_line = time.monotonic()
    status = Console(stderr=True).status("Starting") if sys.stderr.isatty() else None

    def show(stage: str, _: int, done: float | None) -> None:
        nonlocal last_line
        now = time.monotonic()
        line = (
            f"{stage}: {done:.0%}, {_rough((now - start) * (1 / done - 1))} left" if done else stage
        )
        if status:
            status.update(line)
        elif now - last_line > _SECONDS_BETWEEN_LINES:
            last_line = now
            terminal.say(line)

    with status or contextlib.nullcontext():
        yield show


def _rough(seconds: float) -> str:
    return (
        f"about {seconds / 60:.0f} min" if seconds > 90 else f"about {seconds // 5 * 5 + 5:.0f} s"
    )
