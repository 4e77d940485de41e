"""The command `describe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError, counted

if TYPE_CHECKING:
    from memhead.model import Lesson


def describe(
    model: o.ModelFile,
    labels: Annotated[
        Path | None,
        Argument(
            metavar="LABELS",
            help="A table with the column label and, if you like, description. A file with one "
            "name on each line works too.",
        ),
    ] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Remove this label's description.")
    ] = None,
    label: Annotated[
        str | None,
        Option(
            metavar="COL", help="The column of names. [default: label]", rich_help_panel=o.READING
        ),
    ] = None,
    text: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The column of descriptions. [default: description]",
            rich_help_panel=o.READING,
        ),
    ] = None,
    encoding: o.Encoding = None,
    encoder: o.Encoder = None,
    settings: o.Settings = None,
    record: o.Record = None,
    no_align: o.NoAlign = False,
    spreadsheet: o.Spreadsheet = False,
) -> None:
    """Teach labels from their names, with no labelled rows.

    This makes a model of texts if MODEL is new, so that you can predict on the first day. Each
    label's name, with any description, counts as one row. Teach real rows with learn as they come.

    With no LABELS and no --remove, it lists the model's descriptions as CSV.

    Examples:
        memhead describe router.memhead labels.csv
        memhead describe router.memhead --remove refunds
    """
    from memhead.cli import terminal
    from memhead.model import Model

    if not (labels or remove):
        return _list_descriptions(model, spreadsheet)
    path, chosen = model if labels else o.existing(model), o.parse_settings(settings)
    with Model.edit(path, None, encoder, **chosen) as described:
        lesson = described.describe(
            labels,
            remove=remove or (),
            label=label,
            text=text,
            encoding=encoding,
            record=record,
            align=not no_align,
        )
    with terminal.reporting():
        _print_descriptions(lesson)
    return terminal.print_size(model, described.info())


def _list_descriptions(model: Path, spreadsheet: bool) -> None:
    from memhead.cli import terminal
    from memhead.cli.answers import Table
    from memhead.model import Model

    if not model.exists():
        raise MemheadError(f"There is no model at {model}. To make one, name a file of LABELS too.")
    found, table = Model.load(model).descriptions(), Table(spreadsheet)
    table.header(columns := ("label", "description", "read_as"))
    for row in found:
        table.write([table.text(row[name]) for name in columns])
    if not found:
        terminal.say("The model's record has no descriptions. To add some, name a file of LABELS.")


def _print_descriptions(lesson: "Lesson") -> None:
    from memhead.cli import terminal

    if lesson.rows:
        print(f"Described {counted(len(lesson.labels), 'label')}.")
    terminal.print_new_labels(lesson.new_labels)
    if lesson.n_replaced:
        print(f"Took out {counted(lesson.n_replaced, 'earlier description')}.")
    if lesson.n_known:
        print(f"Left {counted(lesson.n_known, 'description')} unchanged.")
