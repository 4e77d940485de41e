"""The commands that put a model to work."""

from typing import Annotated

from typer import Option

from memhead.cli import options as o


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
) -> None:
    """Serve MODEL over HTTP, with a page to teach it."""
    from memhead import server

    server.serve(model, host, port, token, read_only, encoder)
