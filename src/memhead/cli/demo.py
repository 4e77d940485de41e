"""The command `demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from memhead.errors import MissingExtraError


def demo(
    plot: Annotated[
        Path, Option(metavar="FILE", help="The file for the plot of accuracy over time.")
    ] = Path("demo.png"),
) -> None:
    """Watch three heads learn digits one label at a time.

    It teaches handwritten digits to memhead's two heads and to a linear one, and never shows a
    digit again once the next has begun. It prints each head's accuracy at the end, and needs no
    data or download. The plot needs the plot extra.

    Examples:
        memhead demo --plot digits.png
    """
    from memhead.bench import demo as digits
    from memhead.cli import terminal

    curves = digits.accuracy_as_classes_arrive()
    print("Handwritten digits, taught one class at a time and never shown again.\n")
    rows = [(name, f"{curve[-1]:.1%}") for name, curve in curves.items()]
    terminal.print_table(("head", "accuracy after all ten"), rows)
    try:
        digits.draw(curves, plot)
    except MissingExtraError as error:
        terminal.say(f"No plot was drawn. {error}")
    else:
        print(terminal.plain(f"The plot is in {plot}."))
