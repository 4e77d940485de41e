"""What a column is, in tables as people bring them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from memhead import MemheadError, Model
from tests import tiny
from tests.shared_data import shared_file

TABLES = "churn contraceptive credit diamonds hpc-jobs leaves nursery page-blocks".split()  # noqa: SIM905


def write(text, name="t.csv"):
    Path(name).write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
    return Path(name)


def taught(data, encoder=None, **reading):
    model = Model(encoder=encoder)
    model.learn(data, align=False, **reading)
    return model


pytestmark = pytest.mark.usefixtures("memhead")


def test_a_few_values_with_words_among_them_are_a_category():
    rows = " / 2,Yes,a / 4,No,b / more,No phone,c" * 3
    model = taught(write("seats,lines,label" + rows))
    assert model.info()["columns"] == {"lines": "category", "seats": "category"}
    assert model.evaluate(Path("t.csv"))["accuracy"] == 1


def test_also_where_the_words_come_after_the_first_rows():
    model = taught(write("seats,x,label" + " / 2,0.5,a / 4,1.5,b" * 3000 + " / more,2.5,c"))
    assert model.info()["columns"] == {"x": "number", "seats": "category"}


def test_a_slip_among_many_numbers_is_a_bad_row_and_the_message_says_how_to_go_on():
    rows = "".join(f" / {number * 1.37:.2f},a" for number in range(3000))
    with pytest.raises(MemheadError, match=r"line 3002: '1O.5'.*leave the cell empty.*skip_bad"):
        taught(write(f"size,label{rows} / 1O.5,a"))
    with pytest.raises(MemheadError, match="add it with empty cells"):
        taught(write(f"size,label{rows}")).predict([{"weight": 1}])


@pytest.mark.parametrize(("yes", "no"), [("Yes", "No"), ("TRUE", "false")])
def test_yes_and_no_take_other_answers_later(yes, no):
    model = taught(write("lines,label" + f" / {yes},a / {no},b" * 5))
    model.learn(write("lines,label" + " / No phone,c / Ask,d" * 5))
    rows = [{"lines": it} for it in ("no  PHONE", "ask", True, "0")]
    assert model.predict(rows).labels == ["c", "d", "a", "b"]


def test_a_category_written_as_a_float_is_the_same_value():
    model = Model(columns={"code": "category"})
    model.learn([{"code": "101"}], ["a"])
    codes = model.embed([{"code": it} for it in ("101", "101.0", 101.0, "007", "7", "7.0", "7.5")])
    assert [codes.tolist().index(code) for code in codes.tolist()] == [0, 0, 0, 3, 4, 4, 6]


@pytest.mark.parametrize(
    "mark", ["#DIV/0!", "(null)", "#VALUE!", "\\N", "NULL", "#NV", "-nan", "."]
)
def test_marks_for_no_value(mark):
    table = write(f"size,x,label / 1.5,1,a / {mark},2,a / 2.5,3,b")
    assert_array_equal(taught(table).embed(table)[:, 0], [1.5, np.nan, 2.5])


@pytest.mark.parametrize(
    ("sentinel", "is_late"),
    [(999999, False), (999999, True), (-9999, True), (999, False), (8e8, False)],
)
def test_a_huge_number_for_missing_hides_no_other_value(sentinel, is_late):
    sizes = np.random.default_rng(0).uniform(1, 90, 400).round(1)
    table = pd.DataFrame({"size": sizes, "x": sizes[::-1], "label": sizes > 45})
    spoiled = table.assign(size=table["size"].mask(table.index % 50 == 0, sentinel))
    model = taught(table[:100] if is_late else spoiled[:300])
    model.learn(spoiled[100:300])
    assert np.isnan(model.embed(spoiled)[0, 0])
    assert model.evaluate(table[300:])["accuracy"] > 0.95


def test_a_large_value_among_its_like_is_no_sentinel():
    table = pd.DataFrame({"price": [120.5, 4000, 52000, 86000, 99999], "label": list("aabbb")})
    assert_array_equal(taught(table).embed(table)[:, 0], table["price"])


def test_repeats_of_a_name_are_one_field(text_encoder):
    first = " / lost card,stolen pin,,cards / money back,,repay refund,refunds" * 3
    model = taught(write("Comment,Comment,Comment,label" + first), text_encoder)
    assert model.info()["columns"] == {"comment": "text"}
    later = write("key,Comment,Comment / k,,lost card / l,money,back")
    assert model.predict(later).labels == ["cards", "refunds"]
    assert_array_equal(model.embed(later), model.embed(["lost card", "money back"]))


def test_repeats_that_hold_numbers_stay_apart_and_go_by_their_order():
    model = taught(write("x,x,label / 1.5,2.5,a / 3.5,4.5,b"))
    assert model.embed(write("key,x,x / k,5.5,6.5")).tolist() == [[5.5, 6.5]]


def test_only_chooses_among_nested_fields(memhead, text_encoder):
    tasks = [
        {"id": n, "data": {"text": text}, "meta": {"lead": n % 7 / 3}, "label": [label]}
        for n, (text, label) in enumerate(tiny.texts("cards", "refunds"))
    ]
    options = (write(json.dumps(tasks, indent=1), "t.json"), "--encoder", text_encoder)
    note = memhead("learn", "all", *options).err
    assert "text from 'data.text'; numbers from 'meta.lead'" in note
    assert "'id'" not in note
    memhead("learn", "m", *options, "--only", "data.text")
    assert Model.load("m").info()["columns"] == {"data.text": "text"}
    assert Model.load("m").labels == ["cards", "refunds"]
    assert "Leave --only out" in memhead("learn", "m", "t.json", "--only", "id", code=2).err


@pytest.mark.parametrize("name", TABLES)
def test_a_real_table_is_learned_with_no_options(memhead, name):
    memhead("learn", "m", train := shared_file(f"tables/{name}/train.csv"), "--no-align")
    model, rows = Model.load("m"), pd.read_csv(train)
    assert model.info()["rows"] == len(rows)
    assert len(model.info()["columns"]) == rows.shape[1] - 1
    assert model.evaluate(train.with_name("test.csv"))["accuracy"] > 1.3 / len(model.labels)


def test_a_price_of_999_stays_and_so_does_any_value_of_a_stated_column():
    prices = pd.DataFrame({"price": [0, 9, 19, 49, 999] * 9, "label": list("aabbc") * 9})
    assert taught(prices).embed(prices)[4, 0] == 999
    sizes = pd.DataFrame({"size": [*np.arange(20) + 0.5, 5e6], "label": "a"})
    assert np.isnan(taught(sizes).embed(sizes)[-1, 0])
    assert taught(sizes, columns={"size": "number"}).embed(sizes)[-1, 0] == 5e6


def test_a_sentinel_in_the_only_column_is_no_empty_row():
    model = taught(write("x,label" + " / 0,a / 1,b / 999999,b" * 4))
    assert model.info()["labels"] == {"a": 4, "b": 8}
    assert model.predict([{"x": 0.1}, {"x": 0.9}]).labels == ["a", "b"]


def test_a_slip_does_not_join_repeats_of_numbers():
    rows = "".join(f" / {n * 1.37:.2f},{n * 0.61:.2f},a" for n in range(99))
    model = taught(write(f"x,x,label{rows} / 0.1x,2,a"), skip_bad=True)
    assert model.info()["columns"] == {"x": "number", "x:2": "number"}


def test_a_gap_in_a_pandas_array_is_a_bad_row(text_encoder):
    lesson = Model(encoder=text_encoder).learn(pd.array([None, "hi"]), ["a", "b"], skip_bad=True)
    assert (lesson.labels, lesson.n_bad) == ({"b": 1}, 1)
