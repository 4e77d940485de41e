"""A database cursor is a table."""

import datetime
import sqlite3
from collections import namedtuple
from decimal import Decimal

import pytest
from numpy.testing import assert_array_equal

from memhead import MemheadError, Model
from memhead.data.readers import cursors
from tests.model.test_model import file_of
from tests.model.test_tables import orders

QUERY = "SELECT * FROM orders"
FRAME = orders(gaps=0.1).astype({"wrapped": "Int64"}).reset_index(names="id")  # As SQLite has it.


@pytest.fixture
def database(monkeypatch):
    monkeypatch.setattr(cursors, "_ROWS_AT_ONCE", 7)
    connection = sqlite3.connect(":memory:")
    FRAME.to_sql("orders", connection, index=False)
    yield connection
    connection.close()


class Cursor:
    """Gives the types that PostgreSQL's drivers do, and like them may name its columns late."""

    description = None

    def __init__(self, rows):
        self._rows, self._names = [tuple(it.values()) for it in rows], list(rows[0])

    def fetchmany(self, size):
        self.description = [(name, None) for name in self._names]
        rows, self._rows = self._rows[:size], self._rows[size:]
        return rows


@pytest.mark.parametrize(
    "factory",
    [
        None,
        sqlite3.Row,
        lambda cursor, row: {it[0]: cell for it, cell in zip(cursor.description, row, strict=True)},
        lambda cursor, row: namedtuple("Order", [it[0] for it in cursor.description])(*row),
    ],
)
def test_it_teaches_what_the_frame_does(database, factory, tmp_path):
    database.row_factory = factory
    from_cursor, from_frame = Model(), Model()
    from_cursor.learn(database.execute(QUERY), align=False)
    from_frame.learn(FRAME, align=False)
    assert file_of(from_cursor, tmp_path) == file_of(from_frame, tmp_path)


def test_every_verb_takes_one(database, tmp_path):
    with Model.edit(tmp_path / "m") as model:
        model.learn(database.execute(f"{QUERY} WHERE id % 2"))
        # The rows of `check` are read before the lesson and after it.
        new, check = database.execute(f"{QUERY} WHERE NOT id % 2"), database.execute(QUERY)
        lesson = model.learn(new, check=check, margin=1)
        assert (lesson.before["rows"], lesson.after["rows"]) == (90, 90)
        assert model.relabel(database.execute("SELECT 1 AS id, 'gift' AS label")) == 1
    assert model.predict(database.execute(QUERY)).ids == [str(it) for it in range(90)]
    assert model.evaluate(database.execute(QUERY))["rows"] == 90


def test_nulls_decimals_dates_and_json_are_read_as_their_spelling_is():
    rows = [
        {
            "id": memoryview(bytes(15) + bytes([at])),
            "price": None if at % 5 == 0 else Decimal(f"{at}.250"),
            "due": None if at % 7 == 0 else datetime.date(2025, 3, 1 + at),
            "more": {"size": at % 3},
            "label": at % 2,
        }
        for at in range(20)
    ]
    written = [
        {
            "price": it["price"] and float(it["price"]),
            "due": str(it["due"] or ""),
            "more": it["more"],
        }
        for it in rows
    ]
    model = Model()
    model.learn(Cursor(rows), align=False)
    assert model.info()["columns"] == {"price": "number", "more.size": "number", "due": "date"}
    assert_array_equal(model.embed(Cursor(rows)), model.embed(written))
    assert model.predict(Cursor(rows)).ids[1] == "00000000-0000-0000-0000-000000000001"


def test_one_that_gives_no_rows_says_why(database):
    model, cursor = Model(), database.cursor()
    with pytest.raises(MemheadError, match="Execute a query"):
        model.learn(cursor)
    model.learn(cursor.execute(QUERY), align=False)
    with pytest.raises(MemheadError, match=r"read before.*execute the query again"):
        model.predict(cursor)
    cursor.close()
    with pytest.raises(MemheadError, match="closed cursor"):
        model.predict(cursor)
