"""Answers that can be checked by eye and taught back, and notes on a lesson's labels."""

import json
from pathlib import Path

import numpy as np
import pytest

from memhead import Model
from tests import tiny
from tests.data.test_columns import write


@pytest.fixture
def learn(memhead, text_encoder):
    def run(rows, *options, header=("text", "label")):
        table = tiny.write_csv("t.csv", rows, header)
        return memhead("learn", "m", table, "--encoder", text_encoder, *options)

    return run


def test_a_text_from_the_command_line(memhead, learn):
    learn(tiny.texts("cards", "refunds"))
    rows = memhead("predict", "m", "--input", "lost card", "--input", "money, back", "--echo").rows
    assert [(it["label"], it["text"]) for it in rows] == [
        ("cards", "lost card"),
        ("refunds", "money, back"),
    ]
    for arguments in ((), ("t.csv", "--input", "hi")):
        assert "either as DATA or with --input" in memhead("predict", "m", *arguments, code=2).err


def test_echoed_answers_can_be_taught_back(memhead):
    header = "key,confidence,size,note,kind"
    first = write(f"{header} / k1,0.5,-1.5,x,a / k2,9.5,7.5,y,b")
    memhead("learn", "m", first, "--label", "kind", "--id", "key", "--ignore", "note")
    inbox = write(f"{header} / k1,0.5,-1.5,x,b / k3,9.4,7.4,=1+1,a", "inbox.csv")
    answers = memhead("predict", "m", inbox, "--echo", "--spreadsheet")
    names, known, new = answers.out.splitlines()
    assert names == "\ufeffid,label,answer_confidence,unknown,key,confidence,size,note,input_kind"
    assert (known.split(",")[6], new.split(",")[7]) == ("-1.5", "'=1+1")
    Path("answers.csv").write_text(answers.out)
    assert "Skipped 1 row already learned" in memhead("learn", "m", "answers.csv").out
    assert Model.load("m").info()["labels"] == {"a": 1, "b": 2}


def test_an_id_column_is_carried_but_skips_nothing_unless_named(memhead, learn, text_encoder):
    rows = [(f"T{n}", *row) for n, row in enumerate(tiny.texts("cards", "refunds", n_rows=2))]
    assert "'id'" not in learn(rows, header=("id", "text", "label")).err
    memhead("embed", "t.csv", "--out", "v.npz", "--encoder", text_encoder)
    assert np.load("v.npz")["id"].tolist() == ["T0", "T1", "T2", "T3"]
    assert [row["id"] for row in memhead("predict", "m", "v.npz").rows] == ["T0", "T1", "T2", "T3"]
    assert "Learned 4 rows" in memhead("learn", "m", "v.npz", "--id", "id").out
    assert "Skipped 3 rows" in learn(rows[:3], header=("id", "text", "label")).out


def test_eval_skips_bad_rows_if_asked(memhead, learn):
    learn(tiny.texts("cards", "refunds"))
    held = write("text,label / lost card,cards / money, / a,b,c / ,cards / money back,refunds")
    assert "line 3: its label is blank" in memhead("eval", "m", held, code=2).err
    result = memhead("eval", "m", held, "--skip-bad", "--json")
    assert (json.loads(result.out)["rows"], json.loads(result.out)["accuracy"]) == (2, 1)
    assert "Skipped 3 bad rows" in result.err


def test_a_carriage_return_in_a_label_or_an_id_is_quoted(memhead, learn):
    learn([("lost card", "a\r=b")])
    query = tiny.write_csv("q.csv", [("k\r=1", "card")], ("id", "text"))
    (row,) = memhead("predict", "m", query, "--spreadsheet").rows
    assert (row["\ufeffid"], row["label"]) == ("k\r=1", "a\r=b")


def test_a_huge_top_gives_the_labels_that_there_are(memhead, learn):
    learn(tiny.texts("cards", "refunds"))
    assert len(memhead("predict", "m", "t.csv", "--top", 10**30).rows[0]) == 6


def test_one_input_with_two_labels_is_pointed_out(memhead, learn):
    note = learn([("lost card", "cancel"), ("hi", "pause"), ("lost card", "pause")]).err
    assert "two labels: 'cancel' in t.csv, line 2, and 'pause' in t.csv, line 4" in note
    assert "line 4" in memhead("learn", "n", write("x,label / 1.5,a / 2.5,b / 1.5,b")).err
    assert "two labels" not in learn([("money", "a"), ("money", "a"), ("back", "b")]).err


@pytest.mark.parametrize(
    ("old", "new", "are_alike"),
    [
        ("in progress", "In-Progress", True),
        ("in_progress", "InProgress", True),
        ("Café & bar", "cafe and bar", True),
        ("1.5", "15", False),
        ("C++", "C#", False),
        ("-1", "1", False),
    ],
)
def test_a_label_like_a_known_one_is_pointed_out(learn, old, new, are_alike):
    learn([("hi", old)])
    assert ("use memhead join" in learn([("card", new)]).err) == are_alike
    assert Model.load("m").labels == sorted([old, new])


def test_without_letters_texts_that_the_encoder_cannot_read_are_counted_and_unknown(memhead, learn):
    note = learn([*tiny.texts("cards"), ("👍", "good")], "--set", "letters=off").err
    assert "cannot read 1 of the texts" in note
    assert "--encoder sentence-transformers/paraphrase-multilingual" in note
    rows = memhead("predict", "m", "--input", "🤬", "--input", tiny.texts("cards")[0][0]).rows
    assert [(row["label"], row["unknown"]) for row in rows] == [
        ("good", "true"),
        ("cards", "false"),
    ]


def test_a_label_for_each_row_is_pointed_out(learn):
    note = learn(
        [(text, f"T{n}") for n, (text, _) in enumerate(tiny.texts("cards", n_rows=300))],
        "--no-align",
    ).err
    assert "'label' looks like an id or a text. Name the column of labels with --label" in note
