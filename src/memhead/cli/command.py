"""A command that refuses several values where it can use only one."""

import copy
from typing import Any

from memhead.cli.help import HelpfulCommand
from memhead.errors import MemheadError

_ONE_AT_A_TIME = "Give one, and run the command again for the other."
_CURES = {
    "--label": "A model has one label column. Learn a model for each, or put a row's labels in "
    "one column, with `multi_label=True`.",
    "--id": "A row has one id. Join those columns into one.",
    "--none-label": "Rows with no label have one name. Give them all the same.",
    "--check": "Put those rows in one file, or in one folder.",
    **dict.fromkeys(("--as", "--before", "--change", "--ids", "--out", "--search"), _ONE_AT_A_TIME),
}
"""For options that name things. Of any other, such as --top, the last value holds as usual."""


class Command(HelpfulCommand):
    """Typer would keep the last of several values, and drop the others without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        twin = copy.copy(self)
        twin.params = list(map(copy.copy, self.params))
        singles = [it for it in twin.params if it.opts[0] in _CURES and not it.multiple]
        for option in singles:
            option.multiple = True
        given = twin.make_parser(ctx).parse_args(list(args))[0]
        for option in singles:
            values, flag = given.get(option.name or ""), option.opts[0]
            if isinstance(values, list) and len(distinct := list(dict.fromkeys(values))) > 1:
                cure = _ONE_AT_A_TIME if self.name == "examples" else _CURES[flag]
                raise MemheadError(
                    f"{flag} is given as {' and '.join(map(repr, distinct))}. {cure}"
                )
        return super().parse_args(ctx, args)
