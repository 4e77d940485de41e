"""The commands that leave a model as it is."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError, counted


def predict(
    model: o.ModelFile,
    data: o.OptionalData = None,
    texts: Annotated[
        list[str] | None,
        Option("--input", metavar="TEXT", help="A text to label, in place of DATA."),
    ] = None,
    echo: Annotated[
        bool, Option("--echo", help="Add each row's own columns to its answer.")
    ] = False,
    top: Annotated[
        int,
        Option(
            metavar="K",
            min=1,
            help="Give the K likeliest labels, in the added columns label_2, confidence_2 and so "
            "on.",
        ),
    ] = 1,
    explain: Annotated[
        int,
        Option(
            metavar="K",
            min=0,
            help="Add the K taught rows nearest to each answer (example_1_id and so on), the "
            "nearest row of the second-best label (rival_id), and the words or columns that "
            "counted. The rows' texts are shown if they were learned with --record inputs.",
        ),
    ] = 0,
    spreadsheet: o.Spreadsheet = False,
    sort_into: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Also copy the photos, mails or text files into DIR, in a subfolder for each "
            "label.",
        ),
    ] = None,
    id: o.Id = None,
    text: o.OtherText = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    encoder: o.MovedEncoder = None,
    ray: o.Ray = None,
    gpu: o.Gpu = False,
) -> None:
    """Label rows, and say how sure each answer is.

    It writes CSV to stdout, with the columns id, label, confidence and unknown. id is the row's id,
    its file's path, or its number from 1. label is always the best guess. unknown is true for a row
    that is like nothing that was taught. A model with a precision target adds review, which is true
    where a person should look.

    Examples:
        memhead predict router.memhead inbox.csv > answers.csv
        memhead predict router.memhead --input "Where is my card?" --explain 3
        memhead predict birds.memhead new-photos/ --sort-into sorted
    """
    from memhead.cli import answers, terminal
    from memhead.model import Model
    from memhead.model.ask import predicting
    from memhead.model.feed.inputs import Data
    from memhead.model.inspect.listing import answer_columns
    from memhead.model.model import state_of
    from memhead.model.sorting import NOTHING_TO_SORT

    if bool(data) == bool(texts):
        raise MemheadError("Give the rows to label either as DATA or with --input, and not both.")
    loaded = Model.load(model, encoder)
    info = state_of(loaded).describe()  # Unlike `info`, this opens no log.
    noun = "image" if "image" in info["columns"].values() else "file"
    columns = answer_columns(state_of(loaded), top, explain)
    writer = answers.Writer(columns, info["label_separator"], spreadsheet, bool(sort_into))
    n_copied, bare_id = 0, None
    reading = {"id": id, "text": text, "decimal": decimal, "encoding": encoding}
    with terminal.progress(bar=not sys.stdout.isatty()) as progress, o.workers(ray, gpu) as out:
        rows = Data.of(data or texts, None, reading, progress, echo=echo)
        chunks = predicting.answers(state_of(loaded), rows, top, writer, explain=explain)
        # Nothing is written before the first answer, so that a refusal leaves stdout empty.
        for number, (header, lines, to_sort, own_bare_id) in enumerate(chunks):
            if to_sort and noun == "file" and not to_sort.has_files:
                raise MemheadError(NOTHING_TO_SORT)
            out.write(lines if number else header + lines)
            n_copied += to_sort.sort_into(sort_into) if to_sort and sort_into else 0
            bare_id = bare_id or own_bare_id
    sys.stdout.flush()
    if bare_id:
        answers.note_on_ids(model, bare_id, columns)
    terminal.note_on_target(info)
    if sort_into:
        terminal.say(f"Copied {counted(n_copied, noun)} into {sort_into}.")


def info(model: o.ModelFile, as_json: o.Json = False) -> None:
    """Show a model's labels, columns, encoder and settings.

    It also gives the model's size, in bytes and in units (the vectors that sum up its rows), how
    many rows its record holds, and any precision target.

    Examples:
        memhead info router.memhead
    """
    from memhead.cli import terminal
    from memhead.model import Model

    facts = Model.load(model).info()
    if as_json:
        terminal.print_json(facts)
        return

    def pairs(values: dict[str, Any], between: str) -> str:
        shown = [f"{key}{between}{value!r}" for key, value in values.items() if value is not None]
        return terminal.listed(shown, 20) or "none"

    kept = facts["record"]
    stale = "stale: the model has changed since; run calibrate again"
    lines = [
        ("encoder", facts["encoder"] or "none"),
        ("columns", terminal.listed([f"{n} ({k})" for n, k in facts["columns"].items()], 200)),
        ("size", f"{counted(facts['units'], 'unit')}, {terminal.file_size(model)}"),
        ("features", facts["features"] or 0),
        ("rows", f"{facts['rows']:,}"),
        ("record", f"{kept['rows']:,} of those" + f"; keeps {kept['keeps']}" * bool(kept["keeps"])),
        ("aligned", "yes" if facts["aligned"] else "no"),
        ("calibration", stale if facts["calibration"] == "stale" else facts["calibration"]),
        ("settings", pairs(facts["settings"], "=")),
        ("old names", pairs(facts["old_names"], " → ")),
    ]
    if adapted := facts["adapted"]:
        scores = " to ".join(f"{adapted[it]['accuracy']:.1%}" for it in ("before", "after"))
        lines.insert(
            1, ("adapted", f"on {counted(adapted['rows'], 'row')}; held-out accuracy {scores}")
        )
    if facts["time_column"]:
        lines.append(("time", f"from the column {facts['time_column']!r}"))
    if facts["letters"]:
        lines.append(("letters", f"of {terminal.listed(facts['letters'], 12)}, kept in the file"))
    if facts["multi_label"]:
        lines.append(("labels", f"several a row, joined by {facts['label_separator']!r}"))
    if none := facts["none_label"]:
        rows = counted(facts["none_rows"], "row")
        lines.append(("none", repr(none) + f", {rows}" * (not facts["multi_label"])))
    if target := facts["target"]:
        lines.append(("precision", terminal.describe_target(target)))
    terminal.print_table(("head", facts["head"]), lines, left=2)
    print()
    terminal.print_table(("label", "rows"), ((n, f"{r:,}") for n, r in facts["labels"].items()))
    terminal.note_on_target(facts)


def discover(
    model: Annotated[
        Path,
        Argument(
            metavar="MODEL",
            help="The model's file. If you have no labels yet, leave it out, and all rows are "
            "grouped.",
        ),
    ],
    data: o.OptionalData = None,
    sort_into: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Also copy the photos, mails or text files into DIR, in a subfolder for each "
            "group.",
        ),
    ] = None,
    spreadsheet: o.Spreadsheet = False,
    id: o.Id = None,
    text: o.OtherText = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    encoder: o.Encoder = None,
) -> None:
    """Find groups of similar rows that fit no label yet.

    It writes CSV to stdout, with the columns id and group and each row's input, the clearest group
    first. Rows in no group are left out. Each group's typical words and rows go to stderr.

    To teach the groups, save the CSV, put a label in place of each group's number, delete the rows
    that you do not want, and give the file to learn.

    Examples:
        memhead discover router.memhead inbox.csv > groups.csv
        memhead discover inbox.csv > groups.csv
    """
    from memhead.cli import terminal, topics

    loaded, data = topics.model_and_data(model, data or [], encoder)
    reading: dict[str, Any] = {"id": id, "text": text, "decimal": decimal, "encoding": encoding}
    with terminal.progress() as progress:
        found = loaded.discover(data, sort_into=sort_into, progress=progress, **reading)
    topics.write(found, loaded.info(), spreadsheet)
    if sort_into:
        terminal.say(f"Copied {counted(found['copied'], 'file')} into {sort_into}.")


def embed(
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The .npz file to write.")],
    encoder: o.Encoder = None,
    label: o.Label = None,
    text: o.Text = None,
    id: o.Id = None,
    image: o.Image = None,
    number: o.Number = None,
    category: o.Category = None,
    date: o.Date = None,
    code: o.Code = None,
    ignore: o.Ignore = None,
    only: o.Only = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    settings: o.Settings = None,
    ray: o.Ray = None,
    gpu: o.Gpu = False,
) -> None:
    """Encode rows once, and save their vectors for reuse.

    The file also holds any labels and ids. learn, predict and eval take it in place of DATA if the
    model has the same encoder, which saves encoding the rows again.

    Examples:
        memhead embed tickets.csv --out tickets.npz
    """
    from memhead.cli import terminal
    from memhead.model import Model

    if out.exists() and (out.suffix != ".npz" or out.resolve() in map(Path.resolve, data)):
        raise MemheadError(f"{out} exists, and would be lost. Give --out a new .npz file.")
    columns = o.column_kinds(
        image=image, number=number, category=category, date=date, code=code, ignore=ignore
    )
    model = Model(encoder=encoder, columns=columns, **o.parse_settings(settings))
    with terminal.progress() as progress, o.workers(ray, gpu):
        rows, width = model.embed_to(
            out,
            data,
            progress=progress,
            label=label,
            text=text,
            id=id,
            only=only,
            decimal=decimal,
            encoding=encoding,
        )
    terminal.report(f"Wrote {counted(rows, 'vector')} of {counted(width, 'feature')} to {out}.")
