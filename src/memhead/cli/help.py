"""The layout of `--help`: in sections, with the examples last, and with nothing cut short.

Typer's plain layout shortens the commands' summaries and breaks flags at their hyphens, and its
other layout imports Rich, which is slow.
"""

import inspect
import textwrap
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from typer import Typer
from typer.core import TyperCommand, TyperGroup

_WIDEST_TERM = 22
"""A longer term has its meaning on the next line."""


def register(app: Typer, function: Callable[..., None], **options: Any) -> None:
    """Add a command. Its help is its docstring, which ends with its examples."""
    about, _, examples = (inspect.getdoc(function) or "").partition("\n\nExamples:\n")
    app.command(help=about, epilog=textwrap.dedent(examples), **options)(function)


class HelpfulCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (it for it in self.params if it.param_type_name == "argument")
        return ["[OPTIONS]", *map(_in_usage, arguments)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)


class HelpfulGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)


def _in_usage(argument: Any) -> str:
    name: str = argument.metavar if argument.required else f"[{argument.metavar}]"
    return f"{name}..." if argument.nargs == -1 else name


def _write_help(command: Any, ctx: Any, formatter: Any) -> None:
    command.format_usage(ctx, formatter)
    lines = []
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        lines += ["", *_wrapped(paragraph, formatter.width, "  ")]
    sections = _sections(command, ctx)
    terms = (term for entries in sections.values() for term, _ in entries)
    column = 4 + max(len(term) for term in terms if len(term) <= _WIDEST_TERM)
    for title, entries in sections.items():
        lines += ["", f"{title}:"]
        for term, meaning in entries:
            first, *rest = _wrapped(meaning, formatter.width, " " * column) or [""]
            start = f"  {term}  "
            fits = len(start) <= column
            lines += [start + first[len(start) :], *rest] if fits else [f"  {term}", first, *rest]
    if examples := command.epilog:  # Never wrapped, so that each can be pasted.
        lines += ["", "Examples:" if "\n" in examples else "Example:"]
        lines.append(textwrap.indent(examples, "  "))
    formatter.write("\n".join(lines) + "\n")


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    return textwrap.wrap(
        text,
        width,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _sections(command: Any, ctx: Any) -> dict[str, list[tuple[str, str]]]:
    """Each term and its meaning, under the title that its `rich_help_panel` gives."""
    found = defaultdict[str, list[tuple[str, str]]](list)
    for name, below in getattr(command, "commands", {}).items():
        summary = (below.help or "").partition("\n\n")[0]
        found[below.rich_help_panel or "Commands"].append((name, summary))
    parameters = command.get_params(ctx)
    for it in sorted(parameters, key=lambda it: bool(getattr(it, "rich_help_panel", None))):
        if it.param_type_name == "argument":
            found["Arguments"].append((it.metavar, it.help or ""))
        else:
            found[getattr(it, "rich_help_panel", None) or "Options"].append(_described(it))
    return found


def _described(option: Any) -> tuple[str, str]:
    flags = ", ".join(sorted(option.opts, key=len))
    if option.is_flag:
        return flags, option.help
    notes = ["[required]"] * option.required + ["[repeatable]"] * option.multiple
    if not option.required and option.default is not None:
        notes.append(f"[default: {option.default}]")
    return f"{flags} {option.metavar}", " ".join([option.help, *notes])
