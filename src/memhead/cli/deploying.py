"""The commands that put a model to work."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memhead.cli import options as o
from memhead.errors import MemheadError


def serve(
    model: o.ModelFile,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="The address to listen on. One that other machines can reach, such as 0.0.0.0, "
            "needs a token.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="NUMBER", help="The port to listen on. 0 takes any free port.")
    ] = 8000,
    token: Annotated[
        str | None,
        Option(
            metavar="SECRET",
            envvar="MEMHEAD_TOKEN",
            help="A secret that requests must send, as the header Authorization: Bearer SECRET. "
            "[default: the variable MEMHEAD_TOKEN, or else no token]",
        ),
    ] = None,
    read_only: Annotated[
        bool, Option("--read-only", help="Only answer, and refuse all changes to the model.")
    ] = False,
    encoder: o.Encoder = None,
    show_inputs: Annotated[
        bool,
        Option(
            "--show-inputs",
            help="With --read-only, still show the texts and photos that the record keeps.",
        ),
    ] = False,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            metavar="ORIGIN",
            help="A site whose pages may call the server from a browser, such as "
            "https://app.example.com. By default, no other site may.",
        ),
    ] = None,
) -> None:
    """Serve a model over HTTP, with a web page to teach it.

    Open the address that it prints to label rows and teach in a browser. Programs call routes such
    as POST /predict and POST /learn, which /openapi.json describes. If MODEL does not exist, it
    starts empty. This needs the serve extra.

    Examples:
        memhead serve router.memhead
        memhead serve router.memhead --read-only --port 9000
    """
    from memhead import server

    server.serve(model, host, port, token, read_only, encoder, show_inputs, allow_origin or ())


def export(
    model: o.ModelFile,
    out: Annotated[Path, Argument(metavar="OUT", help="The .onnx file to write.")],
    encoder: o.MovedEncoder = None,
) -> None:
    """Write a model as one ONNX file that runs without memhead.

    The file includes the encoder, and runs in onnxruntime, also from JavaScript. It answers, but
    does not learn. Its metadata, such as the labels, also goes to a .json file beside it.

    Examples:
        memhead export router.memhead router.onnx
    """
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
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make. It must not exist yet.")],
    encoder: o.MovedEncoder = None,
) -> None:
    """Pack a model and its encoder into a folder for offline use.

    Give the folder in place of MODEL to predict, eval or serve, which then download nothing. A
    bundle is read-only, and has no record of rows.

    Examples:
        memhead bundle router.memhead --out router-bundle
    """
    from memhead.cli import terminal
    from memhead.model import Model

    Model.load(model, encoder).bundle(out)
    terminal.report(f"Wrote {out}, {terminal.file_size(out)}. Give it in place of the model.")
