"""The commands that mend a model in use."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError


def forget(
    model: o.ModelFile,
    labels: o.Labels,
    yes: o.Yes = False,
    no_align: o.NoAlign = False,
) -> None:
    """Remove labels for good, as if they were never learned."""
    from memhead.cli import terminal
    from memhead.model import Model
    from memhead.model.model import state_of

    if not yes:
        # A trial on a copy, so that the question is asked only if the answer matters.
        Model.load(model).forget(*labels, align=False)
        question = f"Forget {terminal.listed(labels)}? This and all earlier changes will be final."
        if not terminal.agrees(question):
            raise MemheadError("Nothing was forgotten. Answer y, or give --yes.")
    with Model.edit(o.existing(model)) as mended:
        none = state_of(mended).labelling.none_label
        mended.forget(*labels, align=not no_align)
    terminal.print_size(model, info := mended.info())
    if none != info["none_label"]:
        terminal.say(
            f"Note: {none!r} no longer stands for none, until --none-label names it again."
        )


def rename(
    model: o.ModelFile,
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
) -> None:
    """Rename a label. Later rows with the old name go to the new one."""
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as mended:
        mended.rename(old, new)
    terminal.report(f"Renamed {old} to {new}.")


def join(
    model: o.ModelFile,
    labels: o.Labels,
    new: Annotated[str, Option("--as", metavar="NEW", help="The name of the joined label.")],
    no_align: o.NoAlign = False,
) -> None:
    """Make several labels one."""
    from memhead.cli import terminal
    from memhead.model import Model

    with Model.edit(o.existing(model)) as mended:
        mended.join(*labels, into=new, align=not no_align)
    terminal.print_size(model, mended.info())


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL")],
    out: Annotated[Path, Option(metavar="FILE", help="A new file, or one of the models.")],
    no_align: o.NoAlign = False,
) -> None:
    """Make one model that knows what several know."""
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
        Option("--change", metavar="N", help="That lesson of the history. Later changes stay."),
    ] = None,
) -> None:
    """Take back the last change, or one lesson of any age."""
    from memhead.cli import terminal
    from memhead.model import Model

    change = Model.undo(model, number)
    what = f"{change['action']} {change['source']}".strip()
    terminal.report(f"Took back change {change['change']}: {what}.")
    with terminal.reporting():
        terminal.print_size(model, Model.load(model).info())


def history(model: o.ModelFile, as_json: o.Json = False) -> None:
    """List the changes made to MODEL."""
    from memhead.cli import terminal
    from memhead.model import Model

    changes = Model.history(model)
    if as_json:
        terminal.print_json(changes)
    elif not changes:
        print("No change is on record for this model.")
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
