"""The `memhead` command: it parses, calls `Model`, and prints.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

from __future__ import annotations

import sys
from typing import Any

import typer

from memhead.cli import (
    adapting,
    asking,
    bench,
    calibrating,
    demo,
    deploying,
    describing,
    mending,
    record,
    reporting,
    scoring,
    teaching,
)
from memhead.cli.command import Command
from memhead.cli.help import HelpfulGroup, register
from memhead.cli.options import with_ray_address
from memhead.errors import MemheadError, MissingExtraError

app = typer.Typer(
    cls=HelpfulGroup,
    help="Classifiers that keep learning, from texts, photos and table rows.\n\n"
    "A model is one file. Start with learn, then predict. For a command's options and examples, "
    "run: memhead COMMAND --help",
    epilog="memhead learn router.memhead tickets.csv\n"
    'memhead predict router.memhead --input "Where is my card?"',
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


_JOBS: dict[str, list[Any]] = {
    "Teach": [teaching.learn, describing.describe, calibrating.calibrate, calibrating.align],
    "Ask": [asking.predict, asking.discover, asking.embed],
    "Check": [
        scoring.evaluate,
        reporting.report,
        record.audit,
        asking.info,
        mending.history,
        record.examples,
    ],
    "Mend": [
        mending.undo,
        record.relabel,
        mending.rename,
        mending.join,
        record.erase,
        mending.forget,
    ],
    "Make a new model from others": [record.rebuild, adapting.adapt, mending.merge],
    "Deploy": [deploying.serve, deploying.bundle, deploying.export, record.compact],
    "Experiment": [demo.demo],
}

for _job, _commands in _JOBS.items():
    for _command in _commands:
        _name = "eval" if _command is scoring.evaluate else _command.__name__
        register(app, _command, name=_name, cls=Command, rich_help_panel=_job)
app.add_typer(bench.app, name="bench", rich_help_panel="Experiment")


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A failure exits with 2 and one message, and has changed no model."""
    try:
        app(with_ray_address(sys.argv[1:] if arguments is None else arguments), prog_name="memhead")
    except (MemheadError, MissingExtraError, OSError, MemoryError) as error:
        from memhead.cli import terminal

        message = str(error)
        if isinstance(error, MemoryError):
            message = (
                "There is not enough memory. Use fewer columns, or make a smaller model with a "
                "lower `max_units`."
            )
        elif isinstance(error, OSError) and error.strerror:
            place = f"{error.filename}: " if error.filename else ""
            message = f"{place}{error.strerror}. Check the path, its permissions and the disk."
        terminal.say(" ".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
        sys.exit(2)
