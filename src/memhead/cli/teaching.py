"""The commands that teach a model."""

import contextlib
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from memhead.cli import options as o
from memhead.errors import MemheadError, MissingExtraError

if TYPE_CHECKING:
    from memhead.model import Lesson

_Record = Annotated[
    str | None,
    Option(
        metavar="none|vectors|inputs",
        help="What the log keeps of each row from now on, for mending. [default: vectors]",
    ),
]


def learn(
    model: o.ModelFile,
    data: o.OptionalData = None,
    head: Annotated[
        str | None, Option(metavar="growing|memory", help="A new model's head. [default: growing]")
    ] = None,
    encoder: o.Encoder = None,
    label: o.Label = None,
    text: o.Text = None,
    id: o.Id = None,
    image: o.Image = None,
    number: o.Number = None,
    category: o.Category = None,
    date: o.Date = None,
    time: o.Time = None,
    code: o.Code = None,
    ignore: o.Ignore = None,
    only: o.Only = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    settings: o.Settings = None,
    no_align: o.NoAlign = False,
    skip_bad: o.SkipBad = False,
    again: Annotated[bool, Option("--again", help="Also learn known and erased rows.")] = False,
    check: Annotated[
        Path | None,
        Option(
            metavar="HELD_OUT",
            help="Save nothing, and exit with 1, if the model gets worse on this.",
        ),
    ] = None,
    margin: Annotated[
        float, Option(metavar="SHARE", help="The fall that --check allows; 0.01 is one point.")
    ] = 0.01,
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and save nothing.")] = False,
    record: _Record = None,
    correct: Annotated[
        bool,
        Option(
            "--correct", help="Replace the rows with the same id, or with no id the same input."
        ),
    ] = False,
    multi_label: Annotated[
        bool, Option("--multi-label", help="A new model's rows have any number of labels.")
    ] = False,
    label_separator: Annotated[
        str | None,
        Option(
            metavar="SIGN", help="What joins a row's labels. By default ; or what the labels show."
        ),
    ] = None,
    none_label: Annotated[
        str | None, Option(metavar="NAME", help="The name of rows that belong to no label.")
    ] = None,
    ray: o.Ray = None,
    gpu: o.Gpu = False,
) -> None:
    """Make MODEL from labelled data, or add to it. With no DATA, only set its priors."""
    from memhead.cli import advice, terminal
    from memhead.model import Model
    from memhead.model.lesson import is_less_accurate

    start, chosen = monotonic(), o.parse_settings(settings)
    if not data and check:
        raise MemheadError("--check judges a lesson, and there is no DATA. Compare with eval.")
    if not data:
        return _set_priors(model, chosen, dry_run)
    columns = o.column_kinds(
        image=image, number=number, category=category, date=date, code=code, ignore=ignore
    )
    with (
        contextlib.suppress(_NotKeptError),
        terminal.progress() as progress,
        advice.held_back() as advised,
        Model.edit(model, head, encoder, columns=columns, **chosen) as taught,
        o.workers(ray, gpu),
    ):
        lesson = taught.learn(
            data,
            align=not no_align,
            skip_bad=skip_bad,
            again=again,
            check=check,
            margin=margin,
            dry_run=dry_run,
            record=record,
            correct=correct,
            multi_label=multi_label,
            label_separator=label_separator,
            none_label=none_label,
            progress=progress,
            label=label,
            text=text,
            id=id,
            time=time,
            only=only,
            decimal=decimal,
            encoding=encoding,
        )
        if not (is_kept := lesson.passed and not dry_run) or not (lesson.rows or none_label):
            raise _NotKeptError
    with terminal.reporting():
        _print_lesson(lesson, "Learned" if is_kept else "Would learn", monotonic() - start)
        reading = [f"--encoding={encoding}"] * bool(encoding) + ["--skip-bad"] * skip_bad
        reading += [f"--decimal={decimal}"] * bool(decimal)
        for it in advised:
            advice.give(it, model, data, reading, is_saved=is_kept)
    if not lesson.passed:
        why = "the log loss would get much worse, as it does with wrong labels"
        if is_less_accurate(lesson, margin):
            why = f"accuracy would fall by more than --margin {margin:g}"
        terminal.say(f"Nothing was saved: {why}.")
        raise Exit(1)
    if dry_run:
        terminal.report("Nothing was saved: this is a dry run.")
    elif lesson.rows or (none_label and model.exists()):
        terminal.print_size(model, info := taught.info())
        if (target := info["target"]) and lesson.tested and not target["reason"]:
            terminal.report(f"The precision target is {terminal.describe_target(target)}.")
    elif "priors" in chosen and model.exists() and not check:
        _set_priors(model, {"priors": chosen["priors"]}, dry_run)
    return None


class _NotKeptError(Exception):
    """Leaves the block of `Model.edit`, so that not even new priors are saved."""


def _set_priors(model: Path, settings: dict[str, Any], dry_run: bool) -> None:
    from memhead.cli import terminal
    from memhead.model import Model

    if settings.keys() != {"priors"}:
        raise MemheadError("There is no DATA to learn. Name a file, or give only --set priors=...")
    if dry_run:
        Model.load(model).priors = settings["priors"]
        return terminal.report("Nothing was saved: this is a dry run.")
    with Model.edit(o.existing(model)) as changed:
        changed.priors = settings["priors"]
    terminal.report(f"The priors of {model} are now {changed.priors}.")
    return terminal.note_on_target(changed.info())


def _print_lesson(lesson: "Lesson", verb: str, seconds: float) -> None:
    from memhead.cli.terminal import count, print_table, say

    for fault in lesson.bad_rows:
        say(f"Skipped {fault}.")
    if lesson.rows:
        counts = f"{count(lesson.rows, 'row')} of {count(len(lesson.labels), 'label')}"
        print(f"{verb} {counts} in {seconds:.1f} s.")
    else:
        print("There was nothing new to learn.")
    if tested := lesson.tested:
        line = f"Before that, it answered {tested['accuracy']:.1%} of them rightly"
        if tested["alone"] is not None:
            line += f"; {tested['alone']:.1%} would have gone alone"
        if tested["precision"] is not None:
            line += f", and {tested['precision']:.1%} of those were right"
        print(f"{line}.")
    _print_new_labels(lesson)
    if lesson.n_replaced:
        print(f"The corrections replace {count(lesson.n_replaced, 'earlier row')}.")
    if lesson.n_known:
        print(f"Skipped {count(lesson.n_known, 'row')} already learned. --again forces them.")
    if lesson.n_erased:
        print(f"Skipped {count(lesson.n_erased, 'row')} erased before. --again learns them.")
    if lesson.n_bad:
        print(f"Skipped {count(lesson.n_bad, 'bad row')}.")
    if lesson.n_cut:
        print(f"Cut {count(lesson.n_cut, 'text')} to the encoder's length, which max_windows sets.")
    if lesson.after:
        before = f"{lesson.before['accuracy']:.1%} before, " if lesson.before else ""
        print(f"Held-out accuracy: {before}{lesson.after['accuracy']:.1%} after.")
        before = f"{lesson.before['log_loss']:.3f} before, " if lesson.before else ""
        print(f"Held-out log loss: {before}{lesson.after['log_loss']:.3f} after.")
    if lesson.worse:
        by_fall = sorted(lesson.worse.items(), key=lambda item: item[1][1] - item[1][0])
        rows = [(label, f"{old:.1%}", f"{new:.1%}") for label, (old, new) in by_fall]
        print_table(("label that gets worse", "recall before", "after"), rows)


def describe(
    model: o.ModelFile,
    labels: Annotated[
        Path | None,
        Argument(metavar="LABELS", help="A table of label and perhaps description, or of names."),
    ] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Take its description out. Repeatable.")
    ] = None,
    label: o.Label = None,
    text: Annotated[str | None, Option(metavar="COL", help="The column of descriptions.")] = None,
    encoding: o.Encoding = None,
    encoder: o.Encoder = None,
    settings: o.Settings = None,
    record: _Record = None,
    no_align: o.NoAlign = False,
    spreadsheet: o.Spreadsheet = False,
) -> None:
    """Teach MODEL labels by their names, or make it so. With no LABELS, list its descriptions."""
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
    table.write(columns := ("label", "description", "read_as"))
    for row in found:
        table.write([table.text(row[name]) for name in columns])
    if not found:
        terminal.say("The model's record has no descriptions.")


def _print_new_labels(lesson: "Lesson") -> None:
    from memhead.cli.terminal import count, listed, plain

    if lesson.new_labels:
        print(plain(f"{count(len(lesson.new_labels), 'new label')}: {listed(lesson.new_labels)}."))


def _print_descriptions(lesson: "Lesson") -> None:
    from memhead.cli.terminal import count

    if lesson.rows:
        print(f"Described {count(len(lesson.labels), 'label')}.")
    _print_new_labels(lesson)
    if lesson.n_replaced:
        print(f"Took out {count(lesson.n_replaced, 'earlier description')}.")
    if lesson.n_known:
        print(f"Left {count(lesson.n_known, 'description')} unchanged.")


def align(model: o.ModelFile) -> None:
    """Fit MODEL's read-out across its labels."""
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as aligned:
        aligned.align()
    terminal.print_size(model, aligned.info())


def calibrate(
    model: o.ModelFile,
    data: o.OptionalData = None,
    keep: Annotated[
        float, Option(metavar="SHARE", help="The share of such rows that is not called unknown.")
    ] = 0.95,
    precision: Annotated[
        float | None,
        Option(metavar="SHARE", help="How often answers given alone must be right. 0 for none."),
    ] = None,
    label: o.Label = None,
    text: o.Text = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    encoder: o.Encoder = None,
) -> None:
    """Refine confidence and unknown from held-out rows, or with no DATA from the record.

    From then on, each lesson sets confidence and any precision target again.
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
        terminal.report(f"Calibrated {model}, to keep {keep * 100:g}% of known rows.")
    if precision == 0:
        terminal.report(f"{model} has no precision target.")
    elif target and target["reason"]:
        terminal.note_on_target({"target": target})
    elif target:
        terminal.report(
            f"Answers given alone are right at least {target['precision'] * 100:g}% of the time, "
            f"with {target['assurance']:.0%} confidence, on rows like these."
        )
        terminal.report(
            f"That covers {target['coverage']:.1%} of the {terminal.count(target['rows'], 'row')}. "
            f"Those that are unknown, or under a confidence of {target['limit']:.4g}, go to review."
        )


def demo(
    plot: Annotated[Path, Option(metavar="FILE", help="Where the plot goes.")] = Path("demo.png"),
) -> None:
    """Learn handwritten digits one class at a time."""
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
