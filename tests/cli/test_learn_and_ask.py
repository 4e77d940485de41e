import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from memhead import MemoryHeadClassifier, Model
from tests import tiny


@pytest.fixture
def learn_texts(memhead, text_encoder):
    def learn(rows, *options, code=0, **writing):
        tiny.write_csv("lesson.csv", rows, **writing)
        return memhead("learn", "m", "lesson.csv", "--encoder", text_encoder, *options, code=code)

    return learn


def labels_of(memhead):
    return json.loads(memhead("info", "m", "--json").out)["labels"]


@pytest.mark.parametrize("options", [(), ("--head", "memory", "--set", "n_units=16")])
def test_learn_add_eval_predict_info(memhead, learn_texts, options):
    first = learn_texts(tiny.texts("refunds", "greetings"), *options)
    assert "Reading text from 'text'" in first.err
    assert "Learned 24 rows of 2 labels" in first.out
    assert (
        "1 new label: cards"
        in memhead("learn", "m", tiny.write_csv("c.csv", tiny.texts("cards"))).out
    )

    test = tiny.write_csv("test.csv", tiny.texts("cards", "refunds", n_rows=2, seed=1))
    report = json.loads(memhead("eval", "m", test, "--json").out)
    assert (report["rows"], report["accuracy"], report["macro_f1"]) == (4, 1, 1)
    assert "accuracy           100.0%" in memhead("eval", "m", test).out

    answers = memhead("predict", "m", test, test)
    assert answers.out.startswith("id,label,confidence,unknown\n1,cards,")
    assert [row["id"] for row in answers.rows] == list("12345678")
    assert list(memhead("predict", "m", test, "--top", 2).rows[0])[4:] == [
        "label_2",
        "confidence_2",
    ]

    facts = json.loads(memhead("info", "m", "--json").out)
    assert (facts["head"], facts["rows"]) == ("memory" if options else "growing", 36)
    assert facts["aligned"] == (not options)
    assert "greetings    12" in memhead("info", "m").out


def test_the_authors_form_is_kept_from_lesson_to_lesson(memhead):
    X, y = tiny.blobs("abc")
    np.savez("first.npz", X=X[:40], y=y[:40])
    np.savez("second.npz", X=X[40:], y=y[40:])
    memhead(*shlex.split("learn m first.npz --head memory --set form=authors --set n_classes=3"))
    memhead("learn", "m", "second.npz")
    wanted = MemoryHeadClassifier(form="authors").fit(X, y).predict_proba(X).max(axis=1)
    assert Model.load("m").predict(X).confidence == pytest.approx(wanted, abs=1e-5)
    refusal = memhead("learn", "m", "second.npz", "--set", "form=paper", code=2)
    assert "form is 'authors', not 'paper'" in refusal.err


def test_labels_stay_as_typed(memhead, learn_texts):
    rows = [("hello", label) for label in ("NA", "null", "007", "7", "")]
    assert "line 6: its label is blank" in learn_texts(rows, code=2).err
    assert sorted(path.name for path in Path().iterdir()) in (
        ["lesson.csv"],
        ["lesson.csv", "m.lock"],
    )
    assert "Skipped lesson.csv, line 6" in learn_texts(rows, "--skip-bad").err
    assert list(labels_of(memhead)) == ["007", "7", "NA", "null"]


def test_spaces_are_dropped_and_case_is_pointed_out(memhead, learn_texts):
    result = learn_texts([("hi", "Billing"), ("hi", "billing"), ("hi", "Billing ")])
    assert "memhead join" in result.err
    assert labels_of(memhead) == {"Billing": 2, "billing": 1}


def test_every_row_gets_an_answer(memhead, learn_texts):
    learn_texts(tiny.texts("cards", "refunds"))
    Path("q.csv").write_text('id,text\nx,lost card pin\ny,\nz,"money\nback refund"\nw,a,b\n')
    result = memhead("predict", "m", "q.csv")
    assert [row["id"] for row in result.rows] == ["x", "y", "z", "w"]
    assert [row["label"] for row in result.rows[::2]] == ["cards", "refunds"]
    assert [row["unknown"] for row in result.rows[1::2]] == ["true", "true"]
    assert "q.csv, line 3: its input is empty" in result.err


def test_a_mark_and_a_huge_cell(learn_texts):
    result = learn_texts([("card " * 40_000, "cards"), ("hi", "greetings")], encoding="utf-8-sig")
    assert "Cut 1 text to the encoder's length" in result.out


@pytest.mark.parametrize("n_refunds", [2, 0])
def test_another_topic_is_unknown_with_a_best_guess(memhead, learn_texts, n_refunds):
    learn_texts(tiny.texts("greetings", n_rows=18) + tiny.texts("refunds", n_rows=n_refunds))
    query = tiny.write_csv("q.csv", [["income tax form"], ["hello hey hi morning"]], ["text"])
    tax, greeting = memhead("predict", "m", query).rows
    assert (tax["unknown"], greeting["unknown"]) == ("true", "false")
    assert tax["label"] in labels_of(memhead)


def test_labels_stay_text(memhead, learn_texts):
    names = {"cards": "=1+1", "refunds": "<b>x</b> $a_{$", "taxes": "[red]\x1b[2J"}
    learn_texts([(text, names[topic]) for text, topic in tiny.texts(*names)])
    assert memhead("predict", "m", "lesson.csv").rows[0]["label"] == "=1+1"
    assert memhead("predict", "m", "lesson.csv", "--spreadsheet").rows[0]["label"] == "'=1+1"
    assert r"[red]\x1b[2J" in memhead("eval", "m", "lesson.csv", "--plot", "p.svg").out
    assert "&lt;b&gt;x&lt;/b&gt; $a_{$" in Path("p.svg").read_text()


def test_standard_input(memhead, monkeypatch):
    def pipe(content):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))

    pipe(b"size;label\n1,5;small\n9,5;big\n")
    memhead("learn", "m", "-")
    pipe(b'{"size": 9}\n')
    assert memhead("predict", "m", "-").rows[0]["label"] == "big"


def test_embedded_vectors_stand_for_their_texts(memhead, learn_texts, text_encoder, tmp_path):
    rows = tiny.texts("cards", "refunds", n_rows=600)
    learn_texts(rows[590:610])
    memhead("embed", tiny.write_csv("all.csv", rows), "--out", "v.npz", "--encoder", text_encoder)
    texts, labels = zip(*rows, strict=True)
    with np.load("v.npz") as vectors:
        assert_array_equal(vectors["X"], Model(encoder=text_encoder).embed(texts))
        assert_array_equal(vectors["y"], labels)
        np.savez("bare.npz", X=vectors["X"], y=vectors["y"])
    assert "Learned 1,200 rows" in memhead("learn", "m", "v.npz").out
    assert "nothing shows" in memhead("learn", "m", "bare.npz", code=2).err
    other = tiny.text_encoder(tmp_path / "other", seed=1)
    memhead("embed", "lesson.csv", "--out", "v.npz", "--encoder", other)
    assert "another encoder" in memhead("predict", "m", "v.npz", code=2).err
    memhead("learn", "vectors", "v.npz")
    memhead("embed", "lesson.csv", "--out", "w.npz", "--encoder", text_encoder)
    assert "another encoder" in memhead("learn", "vectors", "w.npz", code=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn m wide.npz", "4 features, but these have 5"),
        ("learn m b.npz nan.npz", "nan.npz, row 1: feature 1 is NaN"),
        ("predict m nan.npz", "is NaN"),
        ("predict m wide.npz", "4 features, but these have 5"),
        ("learn m absent.csv", "no file or folder at absent.csv"),
        ("learn m t.csv", "takes vectors"),
        ("learn m b.npz --head memory", "head is 'growing', not 'memory'"),
        ("learn m b.npz --set n_units=3", "add --head memory"),
        ("learn m b.npz --set max_units", "KEY=VALUE"),
        ("learn m b.npz --set max_units=2", "was fixed when the model was made"),
        ("learn m b.npz --encoder x", "encoder is None"),
        ("learn new b.npz --head memory --set n_unit=3", "Did you mean 'n_units'"),
        ("learn new b.npz --head memory --set n_units=many", "whole number"),
        ("learn new b.npz --head deep", "no head 'deep'"),
        ("learn new t.csv --text body", "no column 'body'"),
        ("learn nowhere/new b.npz", "folder nowhere does not exist"),
        ("learn b.npz m", "b.npz is not a memhead model"),
        ("predict new b.npz", "no model at new"),
        ("align new", "no model at new"),
        ("undo new", "no model at new"),
        ("eval m b.npz --plot p.bmp", "The plot cannot be written to p.bmp"),
        ("embed b.npz --out m", "would be lost"),
        ("predict m b.npz --sort-into x", "this model reads none"),
        ("calibrate m a.npz --keep 95", "between 0 and 1"),
        ("calibrate m b.npz", "No row has a label that the model knows"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(memhead, arguments, message):
    memhead("learn", "m", tiny.write_npz("a.npz", "a"), "--no-align")
    tiny.write_npz("b.npz", "b")
    tiny.write_npz("wide.npz", "b", width=5)
    tiny.write_csv("t.csv", [("hi", "a")])
    np.savez("nan.npz", X=np.full((1, 4), np.nan), y=["a"])
    before = Path("m").read_bytes()
    result = memhead(*arguments.split(), code=2)
    assert result.out == ""
    assert result.err.count("Error:") == 1
    assert message in result.err
    assert Path("m").read_bytes() == before
    assert not Path("new").exists()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "memhead", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "rich"}


def test_the_demo_prints_three_heads_and_draws_them(memhead):
    lines = [line.rsplit(None, 1) for line in memhead("demo").out.splitlines() if "%" in line]
    scores = {name: float(score.rstrip("%")) for name, score in lines}
    assert scores["growing head"] > 97 > scores["memory head"] > 70 > scores["linear head"]
    assert Path("demo.png").read_bytes().startswith(b"\x89PNG")
