"""The `memhead` command: it parses, calls `Model`, and prints.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

from __future__ import annotations

import sys

import typer

from memhead.cli import (
    adapting,
    asking,
    bench,
    deploying,
    mending,
    record,
    reporting,
    scoring,
    teaching,
)
from memhead.cli.command import Command
from memhead.cli.options import with_ray_address
from memhead.errors import MemheadError, MissingExtraError

app = typer.Typer(
    help="Classifiers that keep learning, from texts, images and table rows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        import memhead

        print(f"memhead {memhead.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    from memhead.cli import terminal

    terminal.set_up()


for _command in (
    teaching.learn,
    teaching.describe,
    asking.predict,
    scoring.evaluate,
    reporting.report,
    asking.discover,
    asking.info,
    asking.embed,
    teaching.align,
    teaching.calibrate,
    mending.forget,
    mending.rename,
    mending.join,
    mending.merge,
    mending.undo,
    mending.history,
    record.examples,
    record.erase,
    record.relabel,
    record.audit,
    record.rebuild,
    adapting.adapt,
    record.compact,
    deploying.bundle,
    deploying.export,
    deploying.serve,
    teaching.demo,
):
    app.command("eval" if _command is scoring.evaluate else None, cls=Command)(_command)
app.add_typer(bench.app, name="bench")


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A failure exits with 2 and one message, and has changed no model."""
    try:
        app(with_ray_address(sys.argv[1:] if arguments is None else arguments), prog_name="memhead")
    except (MemheadError, MissingExtraError, OSError, MemoryError) as error:
        from memhead.cli import terminal

        message = str(error)
        if isinstance(error, MemoryError):
            message = "There is not enough memory. Use fewer units, or fewer features."
        elif isinstance(error, OSError) and error.strerror:
            place = f"{error.filename}: " if error.filename else ""
            message = f"{place}{error.strerror}. Check the path, its permissions and the disk."
        terminal.say(" ".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
        sys.exit(2)
