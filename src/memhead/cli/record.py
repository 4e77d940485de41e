"""The commands that work on a model's record of examples, and `compact`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError

_Out = Annotated[Path, Option(metavar="FILE", help="The new model's file.")]


def examples(
    model: o.ModelFile,
    label: Annotated[str | None, Option(metavar="L", help="Only this label's.")] = None,
    change: Annotated[int | None, Option(metavar="N", help="Only that change's.")] = None,
    search: Annotated[
        str | None, Option(metavar="TEXT", help="Only those with this in their id or input.")
    ] = None,
    spreadsheet: o.Spreadsheet = False,
) -> None:
    """List the recorded rows, as CSV: id,label,change,source and any kept input."""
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
        list[str] | None, Option("--id", metavar="ID", help="A row's id. Repeatable.")
    ] = None,
    listed: Annotated[
        Path | None,
        Option("--ids", metavar="FILE", help="A table with the column id, or one id on each line."),
    ] = None,
    before: Annotated[
        str | None,
        Option(
            metavar="DATE",
            help="All rows dated before it, as in 2026-03-31, or with no date learned before it.",
        ),
    ] = None,
    yes: o.Yes = False,
    encoding: o.Encoding = None,
    no_align: o.NoAlign = False,
) -> None:
    """Remove rows for good, as if they were never learned."""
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
        question = f"Erase {terminal.count(count, 'row')}{how}? This cannot be undone."
        if not terminal.agrees(question):
            raise MemheadError("Nothing was erased. Answer y, or give --yes.")
    with Model.edit(o.existing(model)) as mended:
        count = mended.erase(ids, before=before, align=not no_align)
    terminal.report(f"Erased {terminal.count(count, 'row')}.")
    terminal.print_size(model, mended.info())


def relabel(
    model: o.ModelFile,
    fixes: Annotated[Path, Argument(metavar="FIXES", help="A table of id,label.")],
    label: o.Label = None,
    encoding: o.Encoding = None,
    no_align: o.NoAlign = False,
) -> None:
    """Move rows to other labels, as if they were taught so."""
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as mended:
        known = set(mended.labels)
        count = mended.relabel(fixes, label=label, encoding=encoding, align=not no_align)
    terminal.report(f"Relabelled {terminal.count(count, 'row')}.")
    if new := sorted(set(mended.labels) - known):
        terminal.report(f"{terminal.count(len(new), 'new label')}: {terminal.listed(new)}.")
    if not count:
        terminal.say("All have those labels already. To take audit's, add --label suggested.")
    terminal.print_size(model, mended.info())


def audit(model: o.ModelFile, spreadsheet: o.Spreadsheet = False) -> None:
    """List the rows most likely to be mislabelled, as CSV: id,label,suggested,doubt."""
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
        f"Left out, {len(report['rows']):,} of {terminal.count(report['audited'], 'row')} get "
        "another label. Mend the column label of those that are wrong, and give it to relabel."
    )
    for pair in report["alike"]:
        first, second = pair["labels"]
        terminal.say(
            f"The labels {first!r} and {second!r} may be one: they overlap by "
            f"{pair['overlap']:.0%}. If they are, use join."
        )


def rebuild(
    model: o.ModelFile,
    out: _Out,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="Another encoder. It needs kept inputs.")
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
    """Make MODEL again from its record, with another encoder, other columns or other settings."""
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
    min_rows: Annotated[int, Option(metavar="N", help="The fewest rows in a key.")] = 5,
) -> None:
    """Write a small model to ship, which holds means of rows and no row's vector."""
    from memhead.cli import terminal
    from memhead.model import Model

    o.new_file(out)
    small = Model.load(model).compact(min_rows)
    small.save(o.new_file(out))
    terminal.print_size(out, small.info())
