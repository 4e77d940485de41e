"""The commands that tune how a model answers, and teach it no rows."""

from typing import Annotated

from typer import Option

from memhead.cli import options as o
from memhead.errors import counted


def align(model: o.ModelFile) -> None:
    """Refit what tells the labels apart, from the rows held.

    This needs none of the old files. The commands that change a model align it by themselves, so
    run this only after --no-align, or on a model made with --head memory.

    Examples:
        memhead align router.memhead
    """
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as aligned:
        aligned.align()
    terminal.print_size(model, aligned.info())


def calibrate(
    model: o.ModelFile,
    data: o.OptionalData = None,
    keep: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="The share of ordinary rows that is not called unknown. A lower share catches "
            "more strange rows.",
        ),
    ] = 0.95,
    precision: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="The precision target: how often the answers that need no review must be right, "
            "such as 0.9. 0 removes the target. [default: keep any target]",
        ),
    ] = None,
    label: o.Label = None,
    text: o.OtherText = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    encoder: o.MovedEncoder = None,
) -> None:
    """Tune confidence and unknown, and set a precision target.

    Give it held-out rows: labelled rows that the model has not learned. With no DATA, it uses the
    rows in the model's record.

    With --precision, it finds the lowest confidence from which answers are right that often.
    predict then adds the column review, which is true for rows that are unknown or below that
    threshold. Once is enough, since each later lesson sets the threshold again.

    Examples:
        memhead calibrate router.memhead held-out.csv --precision 0.9
        memhead calibrate router.memhead --precision 0
    """
    from memhead.cli import terminal
    from memhead.model import Model

    with terminal.progress() as progress, Model.edit(o.existing(model), None, encoder) as tuned:
        target = tuned.calibrate(
            data or None,
            keep=keep,
            precision=precision,
            progress=progress,
            label=label,
            text=text,
            decimal=decimal,
            encoding=encoding,
        )
    if not tuned.info()["multi_label"] and (data or precision != 0):
        terminal.report(
            f"Calibrated {model}. About {100 - keep * 100:g}% of ordinary rows will be called "
            "unknown."
        )
    if precision == 0:
        terminal.report(f"{model} has no precision target.")
    elif target and target["reason"]:
        terminal.note_on_target({"target": target})
    elif target:
        terminal.report(
            f"Answers that need no review are right at least {target['precision'] * 100:g}% of "
            f"the time, with {target['assurance']:.0%} certainty, on rows like these."
        )
        terminal.report(
            f"Of the {counted(target['rows'], 'row')}, {target['coverage']:.1%} would need no "
            f"review. Rows that are unknown, or under a confidence of {target['limit']:.4g}, go "
            "to review."
        )
