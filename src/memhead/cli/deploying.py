"""The commands that put a model to work."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError


def serve(
    model: o.ModelFile,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but localhost needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="NUMBER", help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None,
        Option(metavar="SECRET", envvar="MEMHEAD_TOKEN", help="What each request must send."),
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="Refuse all changes.")] = False,
    encoder: o.Encoder = None,
    show_inputs: Annotated[
        bool, Option("--show-inputs", help="With --read-only, still show kept texts and photos.")
    ] = False,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="ORIGIN", help="A site whose pages may call it. Repeat it for several."),
    ] = None,
) -> None:
    """Serve MODEL over HTTP, with a page to teach it."""
    from memhead import server

    server.serve(model, host, port, token, read_only, encoder, show_inputs, allow_origin or ())


def export(
    model: o.ModelFile,
    out: Annotated[Path, Argument(metavar="OUT", help="The .onnx file to write.")],
    encoder: o.Encoder = None,
) -> None:
    """Write MODEL, with its encoder, as one ONNX file, and its metadata as OUT.json."""
    from memhead.cli import terminal
    from memhead.export import export_onnx, notes_file
    from memhead.model import Model

    for file in (out, notes_file(out)):
        if file.exists() and out.suffix != ".onnx":
            raise MemheadError(f"{file} exists, and would be lost. Name an .onnx file.")
    inputs = export_onnx(Model.load(model, encoder), out)
    taken = ", ".join(map(repr, inputs[:8])) + f" and {len(inputs) - 8} more" * (len(inputs) > 8)
    terminal.report(f"Wrote {out}, {terminal.file_size(out)}. It takes {taken}.")
    terminal.report(f"Its metadata is also in {notes_file(out)}.")


def bundle(
    model: o.ModelFile,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make.")],
    encoder: o.Encoder = None,
) -> None:
    """Write MODEL and its encoder to a folder, which answers and serves with no network."""
    from memhead.cli import terminal
    from memhead.model import Model

    Model.load(model, encoder).bundle(out)
    terminal.report(f"Wrote {out}, {terminal.file_size(out)}. Give it in place of the model.")
