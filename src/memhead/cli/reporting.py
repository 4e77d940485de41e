"""The command `report`."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from memhead.cli import options as o
from memhead.errors import counted

_SHARES = ("accuracy", "unknown", "alone", "precision")


def report(
    model: o.ModelFile,
    as_json: o.Json = False,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw the lessons' results in a .png, .svg or .pdf file."),
    ] = None,
) -> None:
    """Show how well the model has done, lesson by lesson.

    A model answers each lesson's rows before it learns them, so each lesson is a test. The table
    gives the share of rows that were right and that were unknown. With a precision target, it also
    gives the share that needed no review, and how many of those were right. Labels that got worse
    are listed below it.

    Examples:
        memhead report router.memhead --plot report.png
    """
    from memhead import plots
    from memhead.cli import terminal
    from memhead.model import Model

    if plot:
        plots.check_target(plot)
    found = Model.load(model).report()
    if plot:
        plots.draw_report(found, plot)
    if as_json:
        terminal.print_json(found)
    else:
        _print(found)
    terminal.note_on_target(found)


def _print(found: Mapping[str, Any]) -> None:
    from memhead.cli import terminal

    lessons = found["lessons"]
    rows = [
        (
            it["change"],
            it["time"][:10],
            textwrap.shorten(it["source"], 40, placeholder=" …")
            if ", " in it["source"]
            else it["source"],
            f"{it['rows']:,}",
            *("-" if it[name] is None else f"{it[name]:.1%}" for name in _SHARES),
            "clear fall" * it["has_fallen"],
        )
        for it in lessons
    ]
    header = (
        "#",
        "learned",
        "source",
        "rows",
        "right",
        "unknown",
        "no review",
        "right of those",
        "",
    )
    terminal.print_table(header, rows, left=3)
    if not all(it["tested"] for it in lessons):
        print(
            "A dash means no figure. A first lesson is not tested, nor are corrections, nor is a "
            "lesson that has only new labels."
        )
    if worse := [(it["change"], own) for it in lessons for own in it["worse"]]:
        print()
        lines = [
            (change, it["label"], f"{it['rows']:,}", f"{it['before']:.0%}", f"{it['now']:.0%}")
            for change, it in worse
        ]
        terminal.print_table(
            ("#", "label that got worse", "rows", "right before", "then"), lines, 2
        )
    if target := found["target"]:
        print(f"\nThe precision target is {terminal.describe_target(target)}.")
        if (since := found["since_target"]) and since["precision"] is not None:
            print(
                f"Since it was set, {since['alone']:.1%} of {counted(since['tested'], 'row')} "
                f"needed no review, and {since['precision']:.1%} of those were right."
            )
