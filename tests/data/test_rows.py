"""Where the rows are, in files as people bring them."""

import csv
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from memhead import MemheadError, Model
from memhead.data.cells import as_text
from memhead.data.readers import blocks, delimited, open_sources
from memhead.data.readers.base import Hints
from tests import tiny
from tests.data.test_columns import taught, write

pytestmark = pytest.mark.usefixtures("memhead")
fuzzed = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])


def rows_of(path, **hints):
    """Each row's place, cells and fault."""
    with open_sources(Path(path), Hints(("text", "label"), **hints)) as (source,):
        return [
            (place, *map(as_text, cells), *filter(None, [chunk.problems.get(row)]))
            for chunk in source.chunks(1000)
            for row, (place, *cells) in enumerate(
                zip(chunk.places, *chunk.columns.values(), strict=True)
            )
        ]


def cells_of(path, **hints):
    return [row[1:] for row in rows_of(path, **hints)]


@pytest.fixture
def router(text_encoder):
    model = Model(encoder=text_encoder)
    model.learn([{"text": text, "label": label} for text, label in tiny.texts("cards", "refunds")])
    return model


@pytest.mark.parametrize(("name", "reading"), [("class", {}), ("kind", {"label": "kind"})])
def test_a_cell_that_says_label_makes_no_header(name, reading, text_encoder):
    table = write(f"item,{name} / box,pack / tape,pack / label,print / ink,print")
    assert taught(table, text_encoder, **reading).info()["labels"] == {"pack": 2, "print": 2}
    assert len(rows_of(table)) == 4


def test_predict_drops_no_row_that_may_be_data(router):
    assert len(router.predict(write("text / call / text / email"))) == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("header", ["text,label\r\n", '"text","label"\n', "text\n"])
def test_joined_exports_are_one_table(encoding, header):
    row = "hi,a\n" if "," in header else "hi\n"
    Path("t.csv").write_bytes((header + row).encode(encoding) * 2)
    assert [row[:2] for row in rows_of("t.csv")] == [(2, "hi"), (4, "hi")]


def test_a_tsv_with_no_quoting():
    table = write('text\tlabel / "never again\tbad / lovely stay\tgood / 5" of snow\tgood')
    assert cells_of(table) == [
        ('"never again', "bad"),
        ("lovely stay", "good"),
        ('5" of snow', "good"),
    ]


@pytest.mark.parametrize("text", ['say "hi", ok', 'a 5"', '"', 'x",y', 'two\n"lines"', "plain"])
def test_quotes_written_with_a_backslash(text):
    content = io.StringIO()
    writer = csv.writer(content, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL)
    writer.writerows([("text", "label"), (text, "a"), (text, "b"), ("end", "c")])
    Path("t.csv").write_text(content.getvalue(), newline="")
    assert cells_of("t.csv") == [(text, "a"), (text, "b"), ("end", "c")]
    assert cells_of(write('text,label / "C:\\dir\\",a')) == [("C:\\dir\\", "a")]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"data": rows, "count": 2}])
def test_a_json_array(memhead, indent, wrap):
    rows = [{"size": 1.5, "label": ["a"]}, {"size": 2.5, "label": "b"}]
    assert taught(write(json.dumps(wrap(rows), indent=indent), "t.json")).labels == ["a", "b"]
    rows[1]["label"] = ["a", "b"]
    message = memhead("learn", "m", write(json.dumps(wrap(rows)), "t.json"), code=2).err
    assert "row 2: it has several labels, which needs a model made with --multi-label" in message


def test_lines_of_text(text_encoder):
    lines = "__label__cards where, is my card / __label__refunds money back"
    model = taught(write(lines, "t.txt"), text_encoder)
    answers = model.predict(
        write("lost, card / money, back / text / pin; card", "q.txt"), echo=True
    )
    assert answers.inputs == [
        ("input", ["lost, card", "money, back", "text", "pin; card"]),
        ("row_of", ["q.txt"] * 4),
    ]
    assert answers.labels[:2] == ["cards", "refunds"]
    assert model.predict(write("id\ttext / k\tlost card", "q.txt")).ids == ["k"]


def test_a_stray_byte_in_utf_8_is_named(memhead):
    Path("t.csv").write_bytes(("text,label\n" + "Köln,a\n" * 50 + "café ").encode() + b"\x92s,a\n")
    message = memhead("embed", "t.csv", "--out", "v.npz", code=2).err
    assert "line 52, is not valid utf-8" in message
    assert "--encoding" in message


def test_a_late_accent_settles_the_encoding(caplog):
    Path("t.csv").write_bytes(
        b"text,label\n" + b"plain,a\n" * 50_000 + "« café »,b\n".encode("cp1252")
    )
    assert rows_of("t.csv")[-1] == (50_002, "« café »", "b")
    assert "t.csv is not UTF-8, and is read as Windows-1252" in caplog.text


def test_the_encoding_can_be_named(memhead):
    Path("t.csv").write_bytes("size,label\n1.5,карта\n".encode("cp1251"))
    assert "not UTF-8" not in memhead("learn", "m", "t.csv", "--encoding", "cp1251").err
    assert Model.load("m").labels == ["карта"]
    for name, message in {"hex": "no encoding 'hex'", "utf-8": "line 2, is not valid"}.items():
        assert message in memhead("eval", "m", "t.csv", "--encoding", name, code=2).err


def workbook(rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    return book


def test_line_breaks_and_merged_cells_in_a_workbook():
    book = workbook([("text", "label"), ("a_x000D_\nb", "x"), ("c",), ("d",), ("e", "y"), ("f",)])
    book.active.merge_cells("B2:B4")
    book.save("t.xlsx")
    assert cells_of("t.xlsx") == [("a\nb", "x"), ("c", "x"), ("d", "x"), ("e", "y"), ("f", "")]


@pytest.mark.parametrize(
    "rows",
    [
        [("size", "label"), (1.5, '=IF(A2>1,"a","b")')],
        [("size", "label"), ("=1+1", "a")],
        [("size", "label"), ("=1+1", '="a"')],
        [("=A2",), ("=1+1",)],
    ],
)
def test_formulas_with_no_stored_value_are_named(rows):
    workbook(rows).save("t.xlsx")
    with pytest.raises(MemheadError, match="formulas with no stored value"):
        taught(Path("t.xlsx"))


@pytest.mark.parametrize("stray", ["XFD1", "XFD3", "A1000000", "XFD1000000"])
def test_a_stray_cell_far_out_costs_nothing(stray):
    workbook([("size", "label"), (1.5, "a"), (2.5, "b")], **{stray: "x"}).save("t.xlsx")
    rows = cells_of("t.xlsx")
    assert [row[:2] for row in rows[:2]] == [("1.5", "a"), ("2.5", "b")]
    assert len(rows) * len(rows[0]) < 1000


def test_a_workbook_that_unpacks_without_bound_is_refused():
    workbook([("text", "label")]).save("t.xlsx")
    with zipfile.ZipFile("t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "x" * 20_000_000)
    with pytest.raises(MemheadError, match="unpacks to over 100 times"):
        rows_of("t.xlsx")


@pytest.mark.parametrize("line", ["1.5,a", '1.5,"a\nb"', '{"text": 1.5, "label": "a"}'])
def test_the_share_that_is_read_grows_with_the_rows(line):
    Path("t").write_text("text,label\n" * ("{" not in line) + f"{line}\n" * 60_000)
    with open_sources(Path("t"), Hints(["label"])) as (source,):
        shares = [chunk.done for chunk in source.chunks(15_000)]
    assert shares == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.02)


def test_the_limit_for_a_cell_is_not_one_for_its_line():
    assert len(rows_of(write(f"text,more,label / {'x' * 6_000_000},{'y' * 6_000_000},a"))) == 1


def test_times_that_python_cannot_hold_in_parquet():
    times = {
        "far": pa.array([10**12, 0], pa.timestamp("s")),
        "fine": pa.array([1, 2], pa.timestamp("ns")),
    }
    times["listed"] = pa.array([[1], [2]], pa.list_(pa.timestamp("ns")))
    columns = {"part": [{"size": 1.5}, {"size": 2.5}], "label": ["a", "b"]}
    parquet.write_table(pa.table(times | columns), "t.parquet")
    Path("pandas.py").write_text("raise ImportError")  # It hides pandas from the script.
    script = (
        "import pathlib; from memhead import Model;"
        "print(Model().embed(pathlib.Path('t.parquet'))[:, :1].tolist())"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"[[1.5], [2.5]]"


def test_an_arrow_table_and_a_name_with_half_a_surrogate_pair():
    assert taught(pa.table({"size": [1.5, None], "x": [1, 2], "label": ["a", "b"]})).labels == [
        "a",
        "b",
    ]
    assert taught([{"a\ud800": 1.5, "label": "a"}]).info()["columns"] == {"a?": "number"}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_large_file_goes_through_arrow_and_keeps_its_values_and_lines(quoting, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300_000)
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    rows = [[*row, "a, b"] for row in X.tolist()]
    X[7, 0], rows[7][0], rows[-1][2] = np.nan, "", ""
    tiny.write_csv("t.csv", rows, ("u", "v", "label"), quoting=quoting)
    with open_sources(Path("t.csv"), Hints(["label"])) as (source,):
        assert hasattr(next(source.chunks(9)).columns["u"], "floats")
    np.testing.assert_array_equal(Model().embed(Path("t.csv")), X)
    with pytest.raises(MemheadError, match="line 30001: its label is blank"):
        taught(Path("t.csv"))


CELLS = st.sampled_from(
    [
        "a",
        "1.5",
        "",
        " ",
        '"',
        '""',
        '"a"',
        '"a,b"',
        ' "a"',
        '\\"',
        'a"b',
        '"a"b',
        "é",
        "text",
        "label",
    ]
)
LINES = st.lists(CELLS, min_size=2, max_size=2) | st.lists(CELLS, max_size=3)


@fuzzed
@given(
    st.lists(LINES, max_size=6),
    st.sampled_from(",\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 30),
)
def test_both_parsers_agree_wherever_a_block_ends(lines, separator, end, block):
    content = end.join(map(separator.join, [["text", "label"], *lines]))
    Path("t.csv").write_text(content, "utf-8", newline="")
    wanted = rows_of("t.csv", keep_empty=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_LEAST_FOR_ARROW", 0)
        patch.setattr(blocks, "BLOCK_BYTES", block)
        assert rows_of("t.csv", keep_empty=True) == wanted


PIECES = st.sampled_from(
    [
        b"label",
        b"size",
        b",",
        b";",
        b"\t",
        b"\n",
        b"\r",
        b'"',
        b"\\",
        b"1.5",
        b"1,234",
        b"a",
        b"\0",
        b"\xff\xfe",
        b"\xef\xbb\xbf",
        b"\xe9",
        b"{",
        b"}",
        b"[",
        b"]",
        b":",
        b'"label":',
        b"__label__",
        b"PAR1",
        b"PK\x03\x04",
        b"size,label\n",
        b"2.5,a\n",
        b'{"size":1,"label":"a"}\n',
        b"null",
    ]
)


@fuzzed
@given(
    st.lists(PIECES | st.binary(max_size=3), max_size=14),
    st.sampled_from(["t.csv", "t.json", "t.txt"]),
)
def test_any_bytes_give_rows_or_one_clear_error(pieces, name):
    Path(name).write_bytes(b"".join(pieces))
    texts = Model("memory", lambda texts: [[len(str(text))] for text in texts], n_units=1)
    numbers = Model("memory", n_units=1, columns={"size": "number"})
    for candidate in (texts, numbers):
        try:
            outcome = candidate.learn(Path(name), skip_bad=True).rows
        except MemheadError as error:
            outcome = str(error)
        assert outcome >= 1 if isinstance(outcome, int) else len(outcome.split()) > 4


def test_a_table_is_not_mistaken_for_lines(router):
    assert len(router.predict(write("Export /  / text / lost card / money", "q.txt"))) == 2
    for content, reading in (("id,body / 7,hi", {}), ("note / hi", {"text": "nite"})):
        with pytest.raises(MemheadError, match="has no column"):
            router.predict(write(content, "q.txt"), **reading)


@pytest.mark.parametrize("word", ["message", "text"])
def test_a_word_in_a_list_is_no_header(word, text_encoder):
    model = Model(encoder=text_encoder)
    model.learn(["hi"], ["a"])
    assert len(model.predict(write(f"utterance / call / {word} / email"))) == 3


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        (
            'label\ttext / a\t"never / b\tfine /  / b\t5"',
            [("a", '"never'), ("b", "fine"), ("b", '5"')],
        ),
        ('text,label / "\\"q\\" C:\\new",a', [('"q" C:\\new', "a")]),
        ("text / \ufefftexting / \ufeffText / b", [("texting",), ("b",)]),
        ("text,label" + " / a,b" * 9000 + " / a\0b,c", [("a", "b")] * 9000 + [("a\0b", "c")]),
    ],
    ids=["tabs", "backslashes", "marks", "a zero byte"],
)
def test_odd_lines_keep_their_text(content, cells):
    assert cells_of(write(content)) == cells


@pytest.mark.parametrize("name", ["q.jsonl", "q.json"])
def test_one_object_with_a_list_in_it_is_one_row(router, name):
    row = {"text": "hi", "replies": [{"text": "card"}, {"text": "pin"}]}
    assert len(router.predict(write(json.dumps(row), name))) == 1


def test_an_object_can_be_named_whole_or_be_null(text_encoder):
    rows = [{"key": {"oid": n}, "meta": {"k": "ab"[n]}, "x": n + 0.5, "label": n} for n in (0, 1)]
    model = taught(rows, id="key")
    assert model.info()["columns"] == {"x": "number", "meta.k": "category"}
    assert model.predict([{"meta": None, "x": 1.5}]).labels == ["1"]
    assert taught(rows, id="key", columns={"meta": "ignore"}).info()["columns"] == {"x": "number"}
    assert taught(rows, text_encoder, text="meta", only="x").info()["columns"]["meta"] == "text"


def test_a_total_and_an_underscore_code_in_a_workbook():
    workbook([("text", "label"), ("IMG_x1080_", "a"), ("b", "b"), ("=COUNTA(A2:A3)",)]).save(
        "t.xlsx"
    )
    assert cells_of("t.xlsx")[0] == ("IMG_x1080_", "a")
    assert Model(encoder=lambda texts: [[len(it)] for it in texts]).learn(Path("t.xlsx")).rows == 2
