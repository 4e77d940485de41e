"""The commands that leave a model as it is."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError


def predict(
    model: o.ModelFile,
    data: o.OptionalData = None,
    texts: Annotated[
        list[str] | None, Option("--input", metavar="TEXT", help="In place of DATA. Repeatable.")
    ] = None,
    echo: Annotated[bool, Option("--echo", help="Add the input's own columns.")] = False,
    top: Annotated[
        int, Option(metavar="K", min=1, help="Give the K best labels: adds label_2 and so on.")
    ] = 1,
    explain: Annotated[
        int, Option(metavar="K", min=0, help="Name K examples and the words behind each answer.")
    ] = 0,
    spreadsheet: o.Spreadsheet = False,
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", help="Also copy the files into a folder for each label.")
    ] = None,
    id: o.Id = None,
    text: o.Text = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    encoder: o.Encoder = None,
    ray: o.Ray = None,
    gpu: o.Gpu = False,
) -> None:
    """Label each row, as CSV: id,label,confidence,unknown, and with a target review."""
    from memhead.cli import answers, terminal
    from memhead.model import Model
    from memhead.model.ask import predicting
    from memhead.model.feed.inputs import Data
    from memhead.model.inspect.listing import answer_columns
    from memhead.model.model import state_of
    from memhead.model.sorting import NOTHING_TO_SORT

    if bool(data) == bool(texts):
        raise MemheadError("Give either DATA or --input, and not both.")
    loaded = Model.load(model, encoder)
    info = state_of(loaded).describe()  # Unlike `info`, this opens no log.
    noun = "image" if "image" in info["columns"].values() else "file"
    columns = answer_columns(state_of(loaded), top, explain)
    writer = answers.Writer(columns, info["label_separator"], spreadsheet, bool(sort_into))
    n_copied = 0
    reading = {"id": id, "text": text, "decimal": decimal, "encoding": encoding}
    with terminal.progress(bar=not sys.stdout.isatty()) as progress, o.workers(ray, gpu) as out:
        rows = Data.of(data or texts, None, reading, progress, echo=echo)
        chunks = predicting.answers(state_of(loaded), rows, top, writer, explain=explain)
        # Nothing is written before the first answer, so that a refusal leaves stdout empty.
        for number, (header, lines, to_sort) in enumerate(chunks):
            if to_sort and noun == "file" and not to_sort.has_files:
                raise MemheadError(NOTHING_TO_SORT)
            out.write(lines if number else header + lines)
            n_copied += to_sort.sort_into(sort_into) if to_sort and sort_into else 0
    sys.stdout.flush()
    terminal.note_on_target(info)
    if sort_into:
        terminal.say(f"Copied {terminal.count(n_copied, noun)} into {sort_into}.")


def info(model: o.ModelFile, as_json: o.Json = False) -> None:
    """Describe MODEL."""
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
        ("columns", terminal.listed([f"{n} ({k})" for n, k in facts["columns"].items()], 12)),
        ("size", f"{terminal.count(facts['units'], 'unit')}, {terminal.file_size(model)}"),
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
        lines.insert(1, ("adapted", f"on {adapted['rows']:,} rows; held-out accuracy {scores}"))
    if facts["time_column"]:
        lines.append(("time", f"from the column {facts['time_column']!r}"))
    if facts["letters"]:
        lines.append(("letters", f"of {terminal.listed(facts['letters'], 12)}, kept in the file"))
    if facts["multi_label"]:
        lines.append(("labels", f"several a row, joined by {facts['label_separator']!r}"))
    if none := facts["none_label"]:
        rows = terminal.count(facts["none_rows"], "row")
        lines.append(("none", repr(none) + f", {rows}" * (not facts["multi_label"])))
    if target := facts["target"]:
        lines.append(("precision", terminal.describe_target(target)))
    terminal.print_table(("head", facts["head"]), lines, left=2)
    print()
    terminal.print_table(("label", "rows"), ((n, f"{r:,}") for n, r in facts["labels"].items()))
    terminal.note_on_target(facts)


def discover(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="The model file. Leave it out to find first labels.")
    ],
    data: o.OptionalData = None,
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", help="Also copy the files into a folder for each group.")
    ] = None,
    spreadsheet: o.Spreadsheet = False,
    id: o.Id = None,
    text: o.Text = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    encoder: o.Encoder = None,
) -> None:
    """Find new topics in unlabelled rows, as CSV: id,group and the input. The best come first."""
    from memhead.cli import terminal, topics

    loaded, data = topics.model_and_data(model, data or [], encoder)
    reading: dict[str, Any] = {"id": id, "text": text, "decimal": decimal, "encoding": encoding}
    with terminal.progress() as progress:
        found = loaded.discover(data, sort_into=sort_into, progress=progress, **reading)
    topics.write(found, loaded.info(), spreadsheet)
    if sort_into:
        terminal.say(f"Copied {terminal.count(found['copied'], 'file')} into {sort_into}.")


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
    """Write the vectors of DATA, with any labels, to an .npz file."""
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
    terminal.report(f"Wrote {terminal.count(rows, 'vector')} of {width} features to {out}.")
