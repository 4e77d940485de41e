"""The command `eval`."""

import io
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from memhead.cli import options as o
from memhead.errors import MemheadError, counted


def evaluate(
    model: o.ModelFile,
    data: o.OptionalData = None,
    as_json: o.Json = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the results in a .png, .svg or .pdf file.")
    ] = None,
    errors: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the wrongly answered rows to a CSV file, the highest confidence first.",
        ),
    ] = None,
    require: Annotated[
        float | None,
        Option(
            metavar="ACCURACY", help="Exit with 1 if the accuracy is under this share, such as 0.9."
        ),
    ] = None,
    spreadsheet: o.Spreadsheet = False,
    skip_bad: o.SkipBad = False,
    label: o.Label = None,
    text: o.OtherText = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    encoder: o.MovedEncoder = None,
) -> None:
    """Measure how often a model is right on labelled rows.

    Give it held-out rows, which the model has not learned. It prints each label's precision, recall
    and F1, the labels that are most confused, and the accuracy. With no DATA, it estimates those by
    cross-validation on the rows in the model's record.

    It exits with 1 if the accuracy is under --require, or if the answers that need no review miss
    the model's precision target.

    Examples:
        memhead eval router.memhead held-out.csv --errors errors.csv
        memhead eval router.memhead --require 0.8
    """
    from memhead import plots
    from memhead.cli import terminal
    from memhead.model import Model

    if require is not None and not 0 <= require <= 1:
        raise MemheadError(f"--require is a share from 0 to 1, such as 0.9, not {require:g}.")
    if plot:
        plots.check_target(plot)
    if errors:
        _check_target(errors, [model, *(data or ())])
    with terminal.progress() as progress:
        report = (loaded := Model.load(model, encoder)).evaluate(
            data or None,
            skip_bad=skip_bad,
            errors=bool(errors),
            progress=progress,
            label=label,
            text=text,
            decimal=decimal,
            encoding=encoding,
        )
    if not data:
        how = (
            "each fifth of the recorded rows was left out in turn, with its near-copies, and "
            "answered from the rest"
        )
        if report["forward"]:
            how = "the newer half of the recorded rows was answered from the rows before them"
        terminal.say(
            f"There is no DATA, so this is an estimate: {how}. New rows that differ from those "
            "will score lower."
        )
    is_multi_label = loaded.info()["multi_label"]
    terminal.note_on_target({"target": report.get("target")})
    if errors:
        _write_errors(rows := report.pop("errors"), errors, spreadsheet, model)
        terminal.say(f"Wrote {counted(len(rows), 'wrong row')} to {errors}.")
    if plot:
        plots.draw_evaluation(report, plot, is_multi_label)
    if as_json:
        terminal.print_json(report)
    else:
        _print(report, is_multi_label)
    if misses := _misses(report, require):
        for miss in misses:
            terminal.say(f"Missed: {miss}.")
        raise Exit(1)


def _misses(report: dict[str, Any], require: float | None) -> list[str]:
    misses, target = [], report.get("target")
    if require is not None and report["accuracy"] < require - 1e-12:
        misses.append(f"the accuracy is {report['accuracy']:.2%}, under the {require:.2%} required")
    if (
        target
        and report["precision"] is not None
        and report["precision"] < target["precision"] - 1e-12
    ):
        misses.append(
            f"the answers that need no review are {report['precision']:.2%} right, under the "
            f"target of {target['precision'] * 100:g}%. Learn these rows, which also sets the "
            "threshold for review again"
        )
    return misses


def _check_target(errors: Path, inputs: list[Path]) -> None:
    if errors.resolve() in map(Path.resolve, inputs):
        raise MemheadError(f"{errors} is an input, and would be lost. Give --errors another file.")
    if errors.is_dir() or not errors.resolve().parent.is_dir():
        raise MemheadError(f"The errors cannot go to {errors}. Name a file in an existing folder.")
    if errors.exists() and errors.suffix.lower() != ".csv":
        raise MemheadError(f"{errors} exists, and would be lost. Give --errors a .csv file.")


def _write_errors(rows: list[dict[str, Any]], path: Path, spreadsheet: bool, model: Path) -> None:
    """The rows may come from the record, so the file is no more open than the model."""
    from memhead.cli.answers import Table
    from memhead.storage.access import limits_of
    from memhead.storage.files import replacing

    inputs = list(dict.fromkeys(name for row in rows for name in row["input"]))
    own = ("id", "label", "predicted", "confidence", "unknown")
    shown = (
        it | {"confidence": float(f"{it['confidence']:.6g}"), "unknown": str(it["unknown"]).lower()}
        for it in rows
    )
    Table(spreadsheet, text := io.StringIO(newline="")).write_with_inputs(own, inputs, shown)
    with replacing(path, limits_of(model)) as file:
        file.write(text.getvalue().encode(errors="replace"))


def _print(report: dict[str, Any], is_multi_label: bool) -> None:
    from memhead.cli import terminal

    scores = [
        (name, f"{it['rows']:,}", *(f"{it[key]:.1%}" for key in ("precision", "recall", "f1")))
        for name, it in report["labels"].items()
    ]
    terminal.print_table(("label", "rows", "precision", "recall", "F1"), scores)
    if pairs := [[it or "(none)" for it in pair.values()] for pair in report["confusions"]]:
        print()
        terminal.print_table(("most confused", "taken for", "rows"), pairs, left=2)
    names = {"accuracy": "accuracy", "commonest_share": "commonest label"}
    if is_multi_label:
        names = {"accuracy": "all labels right", "micro_f1": "micro F1"}
    names |= {"macro_f1": "macro F1", "ece": "calibration error", "log_loss": "log loss"}
    names |= {"unknown_rate": "unknown", "none_recall": "unknown, of rows with no label"}
    names |= {"coverage": "needing no review", "precision": "right, of those"}
    totals = [
        (name, format(report[key], ".3f" if key == "log_loss" else ".1%"))
        for key, name in names.items()
        if report.get(key) is not None
    ]
    print()
    terminal.print_table(("rows", f"{report['rows']:,}"), totals)
