"""Files as people save them."""

import io
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from memhead import MemheadError, Model
from memhead.data.cells import as_number
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints
from memhead.storage import container
from memhead.storage.migrations import FORMAT
from tests import tiny

CLEAN = "unit_price,town,label\n1234.5,Köln,a\n2.25,Zürich,b\n-3,Köln,€\n"
SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "tabs": CLEAN.replace(",", "\t").encode(),
    "pipes": CLEAN.replace(",", "|").encode(),
    "semicolons": SEMICOLONS.encode(),
    "decimal commas": SEMICOLONS.replace(".", ",").encode(),
    "grouped with points": SEMICOLONS.replace(".", ",").replace("1234", "1.234").encode(),
    "grouped with commas": CLEAN.replace("1234.5", '"1,234.5"').encode(),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("2.25", '"2,25"').encode(),
    "separator hint": ("sep=;\n" + SEMICOLONS).encode(),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "wide letters": CLEAN.replace("2.25,Z", "２．２５,Ｚ").encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "no last line end": CLEAN.strip().encode(),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n")).encode(),
    "title": ("Orders, March\n\n" + CLEAN).encode(),
    "padded title": ("Orders,,\n,,\n" + CLEAN).encode(),
    "two-cell title": ("Report,Q3,\n" + CLEAN).encode(),
    "header case": CLEAN.replace("unit_price,town,label", " Unit Price ,TOWN,Label").encode(),
    "spaces after commas": CLEAN.replace(",", ", ").encode(),
    "trailing commas": CLEAN.replace("\n", ",\n").encode(),
    "a comma after the header": CLEAN.replace("label", "label,").encode(),
    "commas after the header": CLEAN.replace("label", "label, ,").replace(",b", ",b,").encode(),
    "a semicolon after the header": SEMICOLONS.replace("label", "label;").encode(),
    "a tab after the header": CLEAN.replace("label", "label,").replace(",", "\t").encode(),
    "commas after the rows": CLEAN.replace("\n", ",\n").replace("label,", "label").encode(),
    "commas after most lines": CLEAN.replace("\n", ",\n", 3).encode(),
    "a comma after each header": CLEAN.replace("2.25", "unit_price,town,label\n2.25")
    .replace("label", "label,")
    .encode(),
    "repeated header": CLEAN.replace("2.25", "unit_price,town,label\n2.25").encode(),
}

SIGNS = {
    "decimal commas": [",", False, False],
    "grouped with points": [",", True, False],
    "grouped with commas": [".", True, False],
    "quoted decimal commas": [",", False, False],
}


def content_of(model, folder, signs=None):
    """All of a model's file. Its number format, which is the first file's own, must be `signs`."""
    model.save(folder / "saved")
    stored = container.read(folder / "saved", FORMAT)
    assert stored.meta["inputs"]["schema"]["columns"][0].pop("number_format") == (
        signs or [".", False, False]
    )
    return container.pack(FORMAT, stored.arrays, stored.meta).checksum


def learned(path, content, **options):
    path.write_bytes(content)
    model = Model()
    model.learn(path, align=False, **options)
    return model


def cells(path, expected=("text", "label")):
    with open_sources(path, Hints(expected)) as (source,):
        (chunk,) = source.chunks(100)
    return {name: list(column) for name, column in chunk.columns.items()}, chunk


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_same_model_as_the_clean_file(variant, tmp_path):
    clean = learned(tmp_path / "clean.csv", CLEAN.encode())
    assert clean.labels == ["a", "b", "€"]
    assert clean.embed(tmp_path / "clean.csv")[:, 0].tolist() == [1234.5, 2.25, -3]
    model = learned(tmp_path / "variant.csv", VARIANTS[variant])
    assert content_of(model, tmp_path, SIGNS.get(variant)) == content_of(clean, tmp_path)


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("data")
    for row in (["Tickets"], [], [None, "Text", "Label"], [None, "hi", 7], [], [None, "yo", "007"]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    columns, chunk = cells(tmp_path / "t.xlsx")
    assert (columns["text"], columns["label"], chunk.places) == (["hi", "yo"], [7, "007"], (4, 6))


def test_an_ambiguous_comma_is_not_guessed(tmp_path):
    content = b'size,label\n"1,234",a\n"2,500",b\n'
    with pytest.raises(MemheadError, match="could mark decimals or thousands"):
        learned(tmp_path / "t.csv", content)
    for mark, sizes in {",": [1.234, 2.5], ".": [1234, 2500]}.items():
        model = learned(tmp_path / "t.csv", content, decimal=mark)
        assert model.embed(tmp_path / "t.csv", decimal=mark)[:, 0].tolist() == sizes


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("1 234,5", ",", 1234.5),
        ("$1,200", ".", 1200),
        ("-€3", ".", -3),
        ("12 %", ".", 0.12),
        ("−1e3", ".", -1000),
        ("TRUE", ".", 1),
        ("1,5", ".", 1.5),
        ("1.5", ",", 1.5),
        ("1.500", ",", 1500),
        ("1.2.3", ".", None),
        ("1_0", ".", None),
    ],
)
def test_numbers_as_people_type_them(cell, mark, value):
    assert as_number(cell, mark) == value


def test_a_stray_quote_spoils_only_its_own_line(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text('text,label\n"two\nlines",a\n"never closed,b\nfine,c\n"Hi" she said,d\nx,y,z\n')
    columns, chunk = cells(path)
    assert columns["text"] == ["two\nlines", '"never closed', "fine", "Hi she said", "x"]
    assert chunk.places == (2, 4, 5, 6, 7)
    assert list(chunk.problems) == [1, 4]


def test_a_column_of_texts_with_commas_in_them_is_not_split_silently(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("text\nhello, world\nyes, please\n")
    assert cells(path)[0] == {"text": ["hello, world", "yes, please"]}


@pytest.mark.parametrize("odd_line", ['"4,5",b', "", "text,label", "4,b,c"])
def test_plain_blocks_and_the_lines_after_them_keep_their_numbers(odd_line, tmp_path):
    lines = ["Title", "text,label", "0,a", "1,a", "2,a", "3,a", odd_line, "5,a", "6,a"]
    (tmp_path / "t.csv").write_text("\r\n".join(lines), newline="")
    with open_sources(tmp_path / "t.csv", Hints(["label"])) as (source,):
        chunks = list(source.chunks(2))
    rows = [row for it in chunks for row in zip(it.places, *it.columns.values(), strict=True)]
    odd = {'"4,5",b': [(7, "4,5", "b")], "4,b,c": [(7, "4", "b")]}.get(odd_line, [])
    assert rows == sorted([(n + 3, str(n), "a") for n in (0, 1, 2, 3, 5, 6)] + odd)


def test_a_stated_decimal_mark_is_remembered(tmp_path):
    model = learned(tmp_path / "t.csv", b"km;label\n950;a\n1.350;b\n", decimal=",")
    assert model.embed([{"km": "1.200"}]).tolist() == [[1200]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "note,channel\nlost,email\ntax,text\n",
            {"note": ["lost", "tax"], "channel": ["email", "text"]},
        ),
        ("Report,Q3,\nx,z,class\n1,2,a\n", {"x": ["1"], "z": ["2"], "class": ["a"]}),
        ("x,z,\n1,2\n3,4\n", {"x": ["1", "3"], "z": ["2", "4"]}),
        ("x,z\n1,2,\n3,4,\n", {"x": ["1", "3"], "z": ["2", "4"]}),
        ("x,label,\n1,2,3\n", {"x": ["1"], "label": ["2"], "unnamed:_3": ["3"]}),
        ("tag,Tag\na,b\n", {"tag": ["a"], "tag:2": ["b"]}),
        ('text\tlabel\n"lost\ta\na 15"\tb\n', {"text": ['"lost', 'a 15"'], "label": ["a", "b"]}),
    ],
)
def test_the_header_and_rows_are_told_apart(content, expected, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    assert cells(tmp_path / "t.csv")[0] == expected


def test_a_row_of_empty_cells_keeps_its_place_among_the_answers(tmp_path):
    model = learned(tmp_path / "t.csv", b"x,z,label\n1.5,1,a\n,,\n9,2,b\n,,\n")
    assert model.predict(tmp_path / "t.csv").unknown.tolist() == [False, True, False]


def npz_bytes(**arrays):
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def zip_bytes():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("t.csv", CLEAN)
    return content.getvalue()


REFUSED = {
    "t.csv is empty": ("t.csv", b""),
    "it has no rows": ("t.csv", b"size,label\n"),
    "no column 'label'": ("t.csv", b"size,kind\n1,a\n"),
    "two columns named 'label'": ("t.csv", b"size,Label,label\n1,a,a\n"),
    "'1.350' could mark": ("t.csv", b"km;label\n950;a\n1.350;b\n"),
    "line 1: it has several labels": ("t.jsonl", b'{"x": 1, "label": ["a", "b"]}'),
    "Name the column of labels": ("t.csv", b"x,y,cluster\n0.5,0.25,1\n1.5,2.5,2\n"),
    "line 3: it has 3 cells": ("t.csv", b"size,label\n1,a\n2,b,c\n"),
    "line 4: it has 3 cells": ("t.csv", b"size,label,\n1,a\n2,a\n2,5,b\n"),
    "an empty cell needs its ','": ("t.csv", b"size,label\n1,a\n2\n"),
    "line 4: 'big' in the column 'size'": ("t.csv", b"size,label\n1,a\n2,a\nbig,b\n"),
    "line 4: 'inf' in the column": ("t.csv", b"size,label\n1,a\n2,a\ninf,b\n"),
    "line 3: it is not one JSON object": ("t.jsonl", b'{"x": 1, "label": "a"}\n\n{"x": \n'),
    "is not JSON Lines": ("t.json", b"[1, 2]"),
    "limit is 20,000": ("t.csv", b"label" + b",c" * 20_000 + b"\n"),
    "over the limit of 10,000,000": ("t.csv", b"text,label\n" + b"x" * 10_000_001 + b",a\n"),
    "not a kind of file": ("t.csv", bytes(range(256)) * 4),
    "is an archive": ("t.zip", zip_bytes()),
    "not a sound Parquet": ("t.parquet", b"PAR1 and no more"),
    "cut short": ("t.npz", npz_bytes(X=np.ones((9, 9)))[:300]),
    "no array named X": ("t.npz", npz_bytes(data=np.ones((2, 2)))),
    r"shape \(4,\)": ("t.npz", npz_bytes(X=np.ones(4))),
    "one label for each row of X, which has 2": ("t.npz", npz_bytes(X=np.ones((2, 2)), y=[1])),
    "could run code": ("t.npz", npz_bytes(X=np.ones((1, 2)), y=np.array(["a"], object))),
    "Save them as its array y": ("t.npz", npz_bytes(X=np.ones((2, 2)))),
    "t.npz is empty": ("t.npz", npz_bytes(X=np.ones((0, 2)), y=[])),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(message, tmp_path):
    name, content = REFUSED[message]
    with pytest.raises(MemheadError, match=message):
        learned(tmp_path / name, content)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda X: X.astype(">f4")])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_read_in_chunks(form, save, tmp_path):
    X = np.arange(21.0).reshape(7, 3)
    save(tmp_path / "t.npz", X=form(X), y=np.arange(7)[:, None])
    with open_sources(tmp_path / "t.npz", Hints()) as (source,):
        chunks = list(source.chunks(3))
    assert [chunk.columns["label"] for chunk in chunks] == [[0, 1, 2], [3, 4, 5], [6]]
    assert_array_equal(np.vstack([chunk.columns["input"] for chunk in chunks]), X)


def test_a_folder_is_read_without_its_litter(tmp_path):
    for folder in ("a", "b/deeper", "c50%acrylic", ".ipynb_checkpoints", "__MACOSX/a"):
        tiny.write_photos(tmp_path / folder, "red", 1)
    (tmp_path / "empty").mkdir()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    for name in ("a/.DS_Store", "a/Thumbs.db", "a/._0.png", "a/X.JPG"):
        (tmp_path / name).touch()
    columns, _ = cells(tmp_path)
    names = [path.relative_to(tmp_path) for path in columns["input"]]
    assert names[:3] == [Path("a/0.png"), Path("a/X.JPG"), Path("b/deeper/0.png")]
    assert columns["label"] == ["a", "a", "b", "c50%acrylic"]
