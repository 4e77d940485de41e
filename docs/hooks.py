"""MkDocs hooks that fill in the generated reference pages.

Those pages mark the place with a comment, which GitHub does not show.
"""

import re
from collections.abc import Iterator
from typing import Any

import typer
from typer.testing import CliRunner

from memhead.cli import app


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Put the commands' help, or an instruction for mkdocstrings, in place of each mark."""
    if "<!-- commands -->" in markdown:
        sections = _help_sections(typer.main.get_command(app), [])
        return markdown.replace("<!-- commands -->", "\n".join(sections))
    return re.sub(r"<!-- api: ([\w.]+) -->", r"::: \1", markdown)


def _help_sections(command: Any, words: list[str]) -> Iterator[str]:
    """Give the help of a command, and then that of each command below it."""
    shown = CliRunner().invoke(app, [*words, "--help"], prog_name="memhead", terminal_width=80)
    if shown.exit_code:
        raise RuntimeError(f"The help of {words} failed: {shown.output}") from shown.exception
    yield f"## {' '.join(['memhead', *words])}\n\n```text\n{shown.output}```\n"
    for name, below in getattr(command, "commands", {}).items():
        if not below.hidden:
            yield from _help_sections(below, [*words, name])
