"""What each column means. The first lesson settles it, and the model's file stores it."""

from __future__ import annotations

import io
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from memhead.data.cells import NumberFormat
from memhead.data.detection import LABEL_NAMES
from memhead.data.readers.base import column_key
from memhead.errors import MemheadError, choices_hint
from memhead.heads.growing.memory.layout import DATE_WIDTH

Kind: TypeAlias = Literal["text", "image", "number", "date", "category", "code", "vector", "item"]

TABLE_KINDS = ("text", "image", "number", "date", "category", "code")
"""Any other source has one column, `input`, which may also be a "vector" or an "item"."""
CELL_KINDS: tuple[Kind, ...] = ("number", "date", "category")
"""Those whose features are made from the cell, with no encoder. A code has only its letters."""
FIELD_KINDS: tuple[Kind, ...] = (*CELL_KINDS, "code")
"""A model with any of these is one of a table, and not of texts or pictures alone."""
SPARE_KINDS: tuple[Kind, ...] = ("date", "code")
"""Those that later data may lack, since they seldom say much."""
NO_TIME = "none"


@dataclass(frozen=True)
class Column:
    """One input."""

    name: str
    kind: Kind
    missing: frozenset[str] = frozenset()
    """The marks that stand for no value, in lower case."""
    number_format: NumberFormat | None = None
    sentinels: tuple[float, ...] = ()
    """The numbers that stand for no value, such as 999999."""
    is_yes_no: bool = False
    """Whether it was yes and no, as 1 and 0. Any other answer then gets a number of its own."""
    code_width: int = 0
    """How many features a category becomes."""
    has_fractions: bool = False
    """Whether those differ in size too, so that no two categories share them. From format 3 on."""
    is_legacy: bool = False
    """Whether it is from format 1, where any file's cells may settle its decimal mark, a repeated
    name is a column of its own, and the category 7.0 is not 7."""
    has_letters: bool = False
    has_meaning: bool = False
    """Whether the text encoder reads it by itself. Before format 4, all texts were read as one."""
    is_numbered: bool = False
    """Whether a code's digits count the rows. Then its letters have 0 for every digit."""
    order: str | None = None
    """For dates, "day" or "month", whichever comes first, if the first lesson showed that."""
    is_time: bool = False
    """Whether it is the date that gives each row its time."""

    @property
    def n_features(self) -> int:
        """For one of the `CELL_KINDS`."""
        return DATE_WIDTH if self.kind == "date" else self.code_width or 1


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses: its inputs, in the order of their features, label and id."""

    columns: tuple[Column, ...]
    label: str | None = None
    id: str | None = None
    letters: bool | None = None
    """Whether its strings may have letters. None if it was settled before there were any."""

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    def of(self, *kinds: Kind) -> list[Column]:
        return [column for column in self.columns if column.kind in kinds]

    @property
    def time(self) -> str | None:
        return next((it.name for it in self.columns if it.is_time), None)

    @property
    def time_place(self) -> int | None:
        """Which of its dates is the time."""
        return next((at for at, it in enumerate(self.of("date")) if it.is_time), None)

    def with_time(self, named: str | None) -> Schema:
        """Unless a column is named, a lone date is the time."""
        dates = [it.name for it in self.of("date")]
        times = [it for it in dates if column_key(it) == column_key(named)] if named else dates
        is_time = {name: len(times) == 1 for name in times}
        columns = (replace(it, is_time=is_time.get(it.name, False)) for it in self.columns)
        return replace(self, columns=tuple(columns))

    @property
    def needed_kinds(self) -> list[str]:
        """Those of the columns that all data must have."""
        kinds: list[str] = [it.kind for it in self.columns]
        return [it for it in kinds if it not in SPARE_KINDS] or kinds

    @property
    def passages(self) -> list[list[Column]]:
        """The columns that the text encoder reads as one, for each of its vectors."""
        joined = [it for it in self.of("text") if not it.has_meaning]
        return [joined] * bool(joined) + [[it] for it in self.columns if it.has_meaning]

    @property
    def lettered(self) -> list[Column]:
        """Texts come first."""
        return [it for it in self.columns if it.has_letters]

    def with_letters(self, n_columns: int) -> Schema:
        """With those of no more than the first so many columns."""
        gone = self.lettered[n_columns:]
        columns = (replace(it, has_letters=False) if it in gone else it for it in self.columns)
        return replace(self, columns=tuple(columns))

    def matches(self, other: Schema) -> bool:
        """Whether both give the same features. A lone input may go by any name."""
        is_named = len(self.columns) > 1 or bool(self.of(*CELL_KINDS))
        mine, theirs = (
            [(column_key(c.name) * is_named, c.kind, c.code_width) for c in schema.columns]
            for schema in (self, other)
        )
        return mine == theirs and self._passage_places == other._passage_places

    @property
    def _passage_places(self) -> list[list[int]]:
        return [list(map(self.columns.index, columns)) for columns in self.passages]

    def describe(self) -> str:
        """For example: "text from 'subject', 'body'; numbers from 'age'"."""
        plurals = {"text": "text", "category": "categories"}
        parts = []
        for kind in dict.fromkeys(column.kind for column in self.columns):
            names = [column.name for column in self.of(kind)]
            more = f" and {len(names) - 8} more" * (len(names) > 8)
            listed = f" from {', '.join(map(repr, names[:8]))}{more}" * (names != ["input"])
            parts.append(plurals.get(kind, f"{kind}s") + listed)
        phrases = [repr(it.name) for it in self.of("category") if it.has_meaning]
        parts += [f"the meaning of {', '.join(phrases)}"] * bool(phrases)
        return "; ".join(parts + [f"each row's time from {self.time!r}"] * bool(self.time))

    def to_json(self) -> dict[str, Any]:
        """Neighbours that differ only in name share an entry, which keeps a wide table's short."""
        entries = []
        for _, group in itertools.groupby(self.columns, lambda it: vars(it) | {"name": None}):
            columns = list(group)
            entry = vars(columns[0]) | {"missing": sorted(columns[0].missing), "name": None}
            entry |= {key: list(value) for key, value in entry.items() if isinstance(value, tuple)}
            entry["names"] = [column.name for column in columns]
            entries.append({key: value for key, value in entry.items() if value})
        letters = {} if self.letters is None else {"letters": self.letters}
        return {"columns": entries, "label": self.label, "id": self.id} | letters

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Schema:
        columns = []
        for entry in values["columns"]:
            fields = {key: value for key, value in entry.items() if key != "names"}
            fields["missing"] = frozenset(entry.get("missing", ()))
            fields["sentinels"] = tuple(entry.get("sentinels", ()))
            if "number_format" in entry:
                fields["number_format"] = NumberFormat(*entry["number_format"])
            columns += [Column(name, **fields) for name in entry["names"]]
        return cls(tuple(columns), values["label"], values["id"], values.get("letters"))


@dataclass(frozen=True)
class Reading:
    """What the caller says about this data, in place of what the schema holds or is detected."""

    label: str | None = None
    id: str | None = None
    text: Sequence[str] = ()
    only: Sequence[str] = ()
    """The columns to learn from, beside those whose kind is stated."""
    decimal: str | None = None
    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """Kinds of columns, for a model that has no schema yet."""
    opens_files: bool = True
    """False for data from strangers: a cell that names an image file is then refused."""
    joins_texts: bool = False
    """For a model whose columns are still to be settled: all columns of text are its one input."""
    time: str | None = None
    """The column of dates that gives each row its time, or `NO_TIME`."""

    def __post_init__(self) -> None:
        for option in ("text", "only"):
            names = getattr(self, option)
            names = [names] if isinstance(names, str) else [] if names is None else list(names)
            object.__setattr__(self, option, names)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError) as error:
            hint = "Give `encoding` a name such as utf-8, cp1252, cp1251 or shift_jis."
            raise MemheadError(f"There is no encoding {self.encoding!r}. {hint}") from error
        if self.decimal not in (None, ".", ","):
            raise MemheadError(f"`decimal` must be '.' or ',', not {self.decimal!r}.")
        check_kinds(self.columns)

    def expected_names(self, schema: Schema | None) -> set[str]:
        """The names that a table's header is likely to have."""
        names = {
            self.label,
            self.id,
            self.time,
            *self.text,
            *self.only,
            *self.columns,
            "label",
            "text",
        }
        names |= {schema.label, schema.id, *schema.kinds} if schema else set(LABEL_NAMES)
        return {name for name in names if name}


def check_kinds(columns: Mapping[str, str]) -> None:
    for kind in columns.values():
        if kind not in (*TABLE_KINDS, "ignore"):
            hint = choices_hint(str(kind), (*TABLE_KINDS, "ignore"))
            raise MemheadError(f"There is no kind of column {kind!r}. {hint}")
