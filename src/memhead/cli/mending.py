"""The commands that mend a model in use."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError


def forget(
    model: o.ModelFile,
    labels: Annotated[list[str], Argument(metavar="LABEL", help="The labels to remove.")],
    yes: o.Yes = False,
    no_align: o.NoAlign = False,
) -> None:
    """Remove labels for good, as if they were never learned.

    This cannot be undone, and afterwards a plain undo cannot reach any earlier change. To remove
    single rows, use erase.

    Examples:
        memhead forget router.memhead greetings
    """
    from memhead.cli import terminal
    from memhead.model import Model
    from memhead.model.model import state_of

    if not yes:
        # A trial on a copy, so that the question is asked only if the answer matters.
        Model.load(model).forget(*labels, align=False)
        question = (
            f"Forget {terminal.listed(labels)}? This cannot be undone, and it makes all earlier "
            "changes final."
        )
        if not terminal.agrees(question):
            raise MemheadError("Nothing was forgotten. Answer y, or give --yes.")
    with Model.edit(o.existing(model)) as mended:
        none = state_of(mended).labelling.none_label
        mended.forget(*labels, align=not no_align)
    terminal.print_size(model, info := mended.info())
    if none != info["none_label"]:
        terminal.say(
            f"Note: {none!r} no longer means that a row has no label. To have it mean that again, "
            "learn with --none-label."
        )


def rename(
    model: o.ModelFile,
    old: Annotated[str, Argument(metavar="OLD", help="The label's name now.")],
    new: Annotated[str, Argument(metavar="NEW", help="Its new name.")],
) -> None:
    """Rename a label.

    Rows that later come with the old name are learned under the new one.

    Examples:
        memhead rename router.memhead cards card-delivery
    """
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as mended:
        mended.rename(old, new)
    terminal.report(f"Renamed {old} to {new}.")


def join(
    model: o.ModelFile,
    labels: Annotated[
        list[str], Argument(metavar="LABEL", help="The labels to join: two or more.")
    ],
    new: Annotated[str, Option("--as", metavar="NEW", help="The name of the joined label.")],
    no_align: o.NoAlign = False,
) -> None:
    """Turn several labels into one.

    Rows that later come with one of the old names are learned under the new one.

    Examples:
        memhead join router.memhead refunds taxes --as money
    """
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as mended:
        mended.join(*labels, into=new, align=not no_align)
    terminal.print_size(model, mended.info())


def merge(
    models: Annotated[
        list[Path], Argument(metavar="MODEL", help="The models' files: two or more.")
    ],
    out: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="The merged model's file: a new one, or one of the models, which is then changed.",
        ),
    ],
    no_align: o.NoAlign = False,
) -> None:
    """Make one model that knows what several models know.

    The models must have the same encoder, columns and settings. Their labels may differ.

    Examples:
        memhead merge north.memhead south.memhead --out all.memhead
    """
    from memhead.cli import terminal
    from memhead.model import Model

    paths = {path.resolve(): path for path in models}
    if len(paths) < max(2, len(models)):
        raise MemheadError("Merging takes two or more models. Name each once.")
    if paths.pop(out.resolve(), None) is None:
        o.new_file(out)
    others = [Model.load(path) for path in paths.values()]
    with Model.edit(out) as merged:
        merged.merge(*others, align=not no_align)
    terminal.print_size(out, merged.info())


def undo(
    model: o.ModelFile,
    number: Annotated[
        int | None,
        Option(
            "--change",
            metavar="N",
            help="Take back only this lesson, of any age, and keep the later changes. history "
            "lists the numbers. [default: the last change]",
        ),
    ] = None,
) -> None:
    """Take back the last change, or one earlier lesson.

    Run it again to go further back: up to five changes, but not past a forget or an erase.

    Examples:
        memhead undo router.memhead
        memhead undo router.memhead --change 4
    """
    from memhead.cli import terminal
    from memhead.model import Model

    change = Model.undo(model, number)
    what = f"{change['action']} {change['source']}".strip()
    terminal.report(f"Took back change {change['change']}: {what}.")
    with terminal.reporting():
        terminal.print_size(model, Model.load(model).info())
        later = (it for it in Model.history(model) if it["change"] > change["change"])
        if any("learn" in it["action"] and not it["undone"] for it in later):
            terminal.say(
                "Note: If a later lesson skipped rows of this one as already learned, they are "
                "gone too. Learn that lesson's file again: only the missing rows are added."
            )


def history(model: o.ModelFile, as_json: o.Json = False) -> None:
    """List the changes that were made to a model.

    Each line gives a change's number, time, action and source, and the rows and labels that the
    model had after it. undo and examples take that number as --change.

    Examples:
        memhead history router.memhead
    """
    from memhead.cli import terminal
    from memhead.model import Model

    changes = Model.history(model)
    if as_json:
        terminal.print_json(changes)
    elif not changes:
        print("This model has no history. If it was moved, bring its .log folder along.")
    else:
        rows = [
            (
                it["change"],
                it["time"].replace("T", " ").removesuffix("+00:00"),
                it["action"] + " (undone)" * it["undone"],
                it["source"],
                f"{it['rows']:,} ({it['rows_added']:+,})",
                f"{it['labels']:,} ({it['labels_added']:+,})",
            )
            for it in changes
        ]
        terminal.print_table(
            ("#", "time (UTC)", "action", "source", "rows", "labels"), rows, left=4
        )
