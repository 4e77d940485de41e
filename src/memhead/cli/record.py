"""The commands that work on a model's record of examples, and `compact`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError, counted

_Out = Annotated[Path, Option(metavar="FILE", help="The new model's file.")]


def examples(
    model: o.ModelFile,
    label: Annotated[
        str | None, Option(metavar="LABEL", help="List only the rows with this label.")
    ] = None,
    change: Annotated[
        int | None,
        Option(metavar="N", help="List only the rows of this lesson. history lists the numbers."),
    ] = None,
    search: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="List only the rows whose id or kept input contains TEXT, in upper or lower case.",
        ),
    ] = None,
    spreadsheet: o.Spreadsheet = False,
) -> None:
    """List the rows that a model was taught.

    It writes CSV to stdout, with the columns id, label, change (the lesson's number in the history)
    and source (its file). Rows that were learned with --record inputs also show their texts or
    cells. A row that came with no id has one that memhead made up, such as r63eff3e37745998a.

    Examples:
        memhead examples router.memhead --label refunds
        memhead examples router.memhead --search "card fee"
    """
    from memhead.cli.answers import Table
    from memhead.model import transaction
    from memhead.model.inspect import listing

    state = transaction.load(model)
    rows = listing.examples(state, label, change, search)  # One at a time, unlike `Model`'s list.
    own = ("id", "label", "change", "source")
    Table(spreadsheet).write_with_inputs(own, listing.input_columns(state), rows)


def erase(
    model: o.ModelFile,
    named: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="Erase the row with this id.")
    ] = None,
    listed: Annotated[
        Path | None,
        Option(
            "--ids",
            metavar="FILE",
            help="Erase the rows that FILE lists: a table with the column id, or one id on each "
            "line.",
        ),
    ] = None,
    before: Annotated[
        str | None,
        Option(
            metavar="DATE",
            help="Erase all rows from before DATE, such as 2026-03-31. A row with no date of its "
            "own goes by when it was learned.",
        ),
    ] = None,
    yes: o.Yes = False,
    encoding: o.Encoding = None,
    no_align: o.NoAlign = False,
) -> None:
    """Remove rows for good, as if they were never learned.

    Nothing of the rows stays in the model or its log, so this cannot be undone. Later lessons skip
    the erased ids. Name the rows with --id, --ids or --before. The command examples lists the ids.

    Examples:
        memhead erase router.memhead --id T1042
        memhead erase router.memhead --before 2025-01-01 --yes
    """
    from memhead.cli import terminal
    from memhead.model import Model, transaction
    from memhead.model.mend import fixes

    ids = [
        *(named or ()),
        *(fixes.read_ids(transaction.load(model), listed, encoding) if listed else ()),
    ]
    # A trial on a copy, so that no writer waits for the answer.
    if not yes and ((count := Model.load(model).erase(ids, before=before, align=False)) or ids):
        column = before and Model.load(model).info()["time_column"]
        how = f", going by the column {column!r}" if column else ""
        question = f"Erase {counted(count, 'row')}{how}? This cannot be undone."
        if not terminal.agrees(question):
            raise MemheadError("Nothing was erased. Answer y, or give --yes.")
    with Model.edit(o.existing(model)) as mended:
        count = mended.erase(ids, before=before, align=not no_align)
    terminal.report(f"Erased {counted(count, 'row')}.")
    terminal.print_size(model, mended.info())


def relabel(
    model: o.ModelFile,
    fixes: Annotated[
        Path,
        Argument(
            metavar="FIXES",
            help="A table with the columns id and label, which gives each row's right label.",
        ),
    ],
    label: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The column of FIXES with the right labels. To accept what audit suggests, give "
            "suggested. [default: label]",
            rich_help_panel=o.READING,
        ),
    ] = None,
    encoding: o.Encoding = None,
    no_align: o.NoAlign = False,
) -> None:
    """Give taught rows other labels, as if taught that way.

    The labels may be new, so this can also split a label. examples and audit list the rows' ids.

    Examples:
        memhead relabel router.memhead fixes.csv
    """
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as mended:
        known = set(mended.labels)
        count = mended.relabel(fixes, label=label, encoding=encoding, align=not no_align)
    terminal.report(f"Relabelled {counted(count, 'row')}.")
    terminal.print_new_labels(sorted(set(mended.labels) - known))
    if not count:
        terminal.say(
            "The rows have those labels already. To accept the labels that audit suggests, add "
            "--label suggested."
        )
    terminal.print_size(model, mended.info())


def audit(model: o.ModelFile, spreadsheet: o.Spreadsheet = False) -> None:
    """List the taught rows whose labels are probably wrong.

    Each recorded row is answered by a model that is made without it. The rows that get another
    label go to stdout as CSV, the most doubtful first, with the columns id, label, suggested and
    doubt (from 0 to 1), and any kept input. Labels that may mean the same are named on stderr.

    Correct the column label where it is wrong, and give the file to relabel.

    Examples:
        memhead audit router.memhead > fixes.csv
    """
    from memhead.cli import terminal
    from memhead.cli.answers import Table
    from memhead.model import Model
    from memhead.model.inspect.listing import input_columns
    from memhead.model.model import state_of

    with terminal.progress() as progress:
        report = (loaded := Model.load(model)).audit(progress=progress)
    rows = (row | {"doubt": round(row["doubt"], 9)} for row in report["rows"])
    own = ("id", "label", "suggested", "doubt")
    Table(spreadsheet).write_with_inputs(own, input_columns(state_of(loaded)), rows)
    terminal.say(
        f"The other rows suggest another label for {len(report['rows']):,} of "
        f"{counted(report['audited'], 'row')}."
        + " Correct the column label where it is wrong, and give the file to relabel."
        * bool(report["rows"])
    )
    for pair in report["alike"]:
        first, second = pair["labels"]
        terminal.say(
            f"The labels {first!r} and {second!r} may mean the same: they overlap by "
            f"{pair['overlap']:.0%}. If they do, use join."
        )


def rebuild(
    model: o.ModelFile,
    out: _Out,
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Another encoder: a Hugging Face name, a folder or an ONNX file. [default: the "
            "model's own]",
        ),
    ] = None,
    settings: o.Settings = None,
    text: o.Text = None,
    image: o.Image = None,
    number: o.Number = None,
    category: o.Category = None,
    date: o.Date = None,
    time: o.Time = None,
    code: o.Code = None,
    ignore: o.Ignore = None,
    only: o.Only = None,
    decimal: o.Decimal = None,
) -> None:
    """Make a model again with other settings, columns or encoder.

    It learns the rows in MODEL's record again, and prints the estimated accuracy before and after.
    MODEL does not change. Another encoder or other columns need the rows themselves, which are kept
    only if they were learned with --record inputs.

    Examples:
        memhead rebuild router.memhead --out large.memhead --set max_units=512
        memhead rebuild router.memhead --out bodies.memhead --only body
    """
    from memhead.cli import terminal
    from memhead.model import Model

    old, columns = (
        Model.load(model),
        o.column_kinds(
            image=image, number=number, category=category, date=date, code=code, ignore=ignore
        ),
    )
    chosen: dict[str, Any] = {"columns": columns, "text": text, "only": only, "decimal": decimal}
    chosen["time"] = time
    o.new_file(out)
    with terminal.progress() as progress:
        new = old.rebuild(encoder, progress=progress, **chosen, **o.parse_settings(settings))
        try:
            before, after = (it.evaluate(progress=progress)["accuracy"] for it in (old, new))
            estimate = f"Accuracy on rows left out: {before:.1%} before, {after:.1%} after."
        except MemheadError as error:
            estimate = f"There is no estimate of its accuracy. {error}"
    new.save(o.new_file(out))
    terminal.report(estimate)
    terminal.print_size(out, new.info())


def compact(
    model: o.ModelFile,
    out: _Out,
    min_rows: Annotated[
        int,
        Option(
            metavar="N",
            help="The fewest different rows in each average. Every label needs at least this many.",
        ),
    ] = 5,
) -> None:
    """Write a small model that holds no single row's vector.

    It holds only averages of several rows, and has no record or precision target. That makes it
    safer to hand out, but is no formal guarantee of privacy. MODEL does not change.

    Examples:
        memhead compact router.memhead --out shipped.memhead
    """
    from memhead.cli import terminal
    from memhead.model import Model

    o.new_file(out)
    small = Model.load(model).compact(min_rows)
    small.save(o.new_file(out))
    terminal.print_size(out, small.info())
