"""The command `learn`."""

import contextlib
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from memhead.cli import options as o
from memhead.errors import MemheadError, counted

if TYPE_CHECKING:
    from memhead.model import Lesson


def learn(
    model: o.ModelFile,
    data: o.OptionalData = None,
    head: Annotated[
        str | None,
        Option(
            metavar="growing|memory",
            help="A new model's head. memory is the paper's Memory Head, which has a fixed size "
            "and cannot be mended. [default: growing]",
        ),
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
    again: Annotated[
        bool,
        Option(
            "--again",
            help="Also learn rows that were learned or erased before, which are skipped by "
            "default.",
        ),
    ] = False,
    check: Annotated[
        Path | None,
        Option(
            metavar="HELD_OUT",
            help="Labelled rows to test the lesson on. If accuracy on them falls by more than "
            "--margin, or log loss rises sharply, save nothing and exit with 1.",
        ),
    ] = None,
    margin: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="The fall in accuracy that --check allows. 0.01 is one percentage point.",
        ),
    ] = 0.01,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would be learned, and save nothing.")
    ] = False,
    record: o.Record = None,
    correct: Annotated[
        bool,
        Option(
            "--correct",
            help="Learn the rows as corrections, which change the model's answers at once. Each "
            "replaces the earlier rows with its id or, if it has no id, with its input.",
        ),
    ] = False,
    multi_label: Annotated[
        bool,
        Option(
            "--multi-label",
            help="Make a new model whose rows have any number of labels. By default, each row "
            "has one.",
        ),
    ] = False,
    label_separator: Annotated[
        str | None,
        Option(
            metavar="SIGN",
            help="With --multi-label, the sign between a row's labels. [default: ; or the sign "
            "that is detected]",
        ),
    ] = None,
    none_label: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A label that means none of these, such as other. Rows like its rows are "
            "answered as unknown.",
        ),
    ] = None,
    ray: o.Ray = None,
    gpu: o.Gpu = False,
) -> None:
    """Teach a model labelled rows, and make it if it is new.

    Each call is one lesson, and may bring new labels. Files that were learned before are skipped,
    as are rows whose --id was learned with the same label. The first lesson detects the columns
    and the model remembers them, so later lessons need no options. The model's history and its
    record of rows go to the folder MODEL.log.

    With no DATA, --set priors=... changes how common each label is taken to be: auto, seen, equal,
    or weights such as '{"spam": 1, "ham": 9}'.

    Examples:
        memhead learn router.memhead tickets.csv --id id --record inputs
        memhead learn router.memhead tonight.csv --check held-out.csv
        memhead learn router.memhead corrections.csv --correct
        memhead learn birds.memhead photos/
    """
    from memhead.cli import advice, terminal
    from memhead.model import Model
    from memhead.model.lesson import is_less_accurate

    start, chosen = monotonic(), o.parse_settings(settings)
    if not data and check:
        raise MemheadError(
            "--check tests a lesson, but there is no DATA to learn. To score the model as it is, "
            "use eval."
        )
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
        terminal.say(
            f"Nothing was saved: {why}. Check this lesson's labels, or allow more with a higher "
            "--margin."
        )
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
    from memhead.cli import terminal

    for fault in lesson.bad_rows:
        terminal.say(f"Skipped {fault}.")
    if lesson.rows:
        counts = f"{counted(lesson.rows, 'row')} of {counted(len(lesson.labels), 'label')}"
        print(f"{verb} {counts} in {seconds:.1f} s.")
    else:
        print("There was nothing new to learn.")
    if tested := lesson.tested:
        line = (
            f"Before this lesson, the model answered {tested['accuracy']:.1%} of its rows rightly"
        )
        if tested["alone"] is not None:
            line += f"; {tested['alone']:.1%} would have needed no review"
        if tested["precision"] is not None:
            line += f", and {tested['precision']:.1%} of those were right"
        print(f"{line}.")
    terminal.print_new_labels(lesson.new_labels)
    if lesson.n_replaced:
        print(f"The corrections replace {counted(lesson.n_replaced, 'earlier row')}.")
    if lesson.n_known:
        print(
            f"Skipped {counted(lesson.n_known, 'row')} already learned. To learn such rows "
            "anyway, add --again."
        )
    if lesson.n_erased:
        print(
            f"Skipped {counted(lesson.n_erased, 'row')} erased before. To learn such rows anyway, "
            "add --again."
        )
    if lesson.n_bad:
        print(f"Skipped {counted(lesson.n_bad, 'bad row')}.")
    if lesson.n_cut:
        print(
            f"Cut {counted(lesson.n_cut, 'text')} to the encoder's length. A new model reads more "
            "with a higher --set max_windows."
        )
    if lesson.after:
        before = f"{lesson.before['accuracy']:.1%} before, " if lesson.before else ""
        print(f"Held-out accuracy: {before}{lesson.after['accuracy']:.1%} after.")
        before = f"{lesson.before['log_loss']:.3f} before, " if lesson.before else ""
        print(f"Held-out log loss: {before}{lesson.after['log_loss']:.3f} after.")
    if lesson.worse:
        by_fall = sorted(lesson.worse.items(), key=lambda item: item[1][1] - item[1][0])
        rows = [(label, f"{old:.1%}", f"{new:.1%}") for label, (old, new) in by_fall]
        terminal.print_table(("label that gets worse", "recall before", "after"), rows)
