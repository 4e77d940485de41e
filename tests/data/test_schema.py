"""The first lesson settles what each column means, and every later row is read by that."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from memhead import MemheadError, Model
from memhead.data.batches import BatchReader
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints
from memhead.data.schema import Reading, Schema
from memhead.data.settling import settle

DOUBT = "could mark decimals or thousands"


def taught(*sizes):
    model = Model(columns={"size": "number"})
    model.learn([{"size": size} for size in sizes], range(len(sizes)))
    return model


def values(model, *sizes):
    return model.embed([{"size": size} for size in sizes])[:, 0].tolist()


def test_the_first_lesson_settles_a_doubtful_sign(tmp_path):
    for sizes, meant in {("1,234.5", "7"): [1234, 1.234], ("1.234,5", "7"): [1.234, 1234]}.items():
        taught(*sizes).save(tmp_path / "m")
        assert values(Model.load(tmp_path / "m"), "1,234", "1.234") == meant


def test_a_sign_that_the_column_never_had_or_that_other_cells_contradict_is_not_guessed():
    assert values(taught("2,5"), "1,234") == [1.234]
    with pytest.raises(MemheadError, match=DOUBT):
        values(taught("2.5"), "1,234")
    with pytest.raises(MemheadError, match=DOUBT):
        values(taught("1,000.5"), "1,234", "2,5")


CELLS = ["1,234", "1.234", "2,5", "2.5", "1,234.5", "1.234,5", "7", "12%", "1e3", 3.25]


@given(st.sampled_from(CELLS[2:7]), st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
def test_no_cell_takes_another_value_from_the_cells_near_it(first, neighbours):
    model = taught(first)
    for cell in CELLS:
        found = set()
        for others in ([], neighbours, neighbours[:1] * 3):
            try:
                found.add(values(model, cell, *others)[0])
            except MemheadError as error:
                found.update([] if DOUBT in str(error) else [None])
        assert len(found) <= 1
        assert None not in found


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("1.234,5", "size,x\n1.234,\n2.500,\n"),
        ("2,5", "size\tx\n1.234\t\n2.5\t\n"),
        ("2.5", "size;x\n1,234;\n2,5;\n"),
        ("2,5", "size,x\n1.234,\n2.5,\n"),
    ],
)
def test_a_file_from_another_country_is_read_by_its_separator(first, later, tmp_path):
    (tmp_path / "t.csv").write_text(later)
    assert taught(first).embed(tmp_path / "t.csv")[:, 0].tolist() == [1.234, 2.5]


def test_a_late_thousands_sign_is_read_by_the_settled_mark(tmp_path):
    rows = "".join(f"{number % 997},a\n" for number in range(5000))
    (tmp_path / "t.csv").write_text(f'size,label\n{rows}"1,234",b\n')
    assert Model().embed(tmp_path / "t.csv")[-1].tolist() == [1234]


def test_a_stored_schema_keeps_its_marks_when_the_defaults_change(monkeypatch, tmp_path):
    rows = [{"size": "1.5", "town": "Rome"}, {"size": "n/a", "town": "?"}]
    rows = [row | {"weight": 2.0} for row in rows]
    model = Model()
    model.learn(rows, ["a", "b"])
    model.save(tmp_path / "m")
    monkeypatch.setattr("memhead.data.settling.MISSING", frozenset(["", "rome"]))
    assert Model().embed(rows[:1])[0].tolist() == [1.5, 2] + [0] * 16
    assert_array_equal(Model.load(tmp_path / "m").embed(rows), model.embed(rows))


def test_a_batch_carries_ids_typed_columns_labels_and_places(tmp_path):
    lines = ["Title", "key,size,town,label", "k1,1.5, New  York ,a", "k2,oops,NA,", "k3,3,Rome,b"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    reading = Reading(id="key")
    with open_sources(tmp_path / "t.csv", Hints(["label"])) as (source,):
        schema = settle(source, reading, None)
        (batch,) = BatchReader(schema, reading).open(source, 9, needs_labels=True)
    assert Schema.from_json(schema.to_json()) == schema
    assert (batch.ids, batch.labels) == (["k1", "k2", "k3"], [("a",), (), ("b",)])
    assert batch.columns["town"] == ["new york", "", "rome"]
    rest = batch.without({0})
    assert_array_equal(rest.columns["size"], [np.nan, 3])
    assert (rest.ids, list(rest.bad_cells), list(rest.unlabelled())) == (["k2", "k3"], [0], [0])
    assert rest.where(1).endswith("t.csv, line 5")
