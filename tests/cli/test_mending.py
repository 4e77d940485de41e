import io
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from memhead import Model
from tests import tiny


def table(name, labels, ids=None, seed=0):
    """Ten rows a label, whose ids are a0, a1 and so on."""
    vectors, truths = tiny.blobs(labels, n_rows=10, width=3, seed=seed)
    ids = ids or [f"{label}{number % 10}" for number, label in enumerate(truths)]
    rows = [(key, *vector, label) for key, vector, label in zip(ids, vectors, truths, strict=True)]
    return tiny.write_csv(name, rows, ("key", "u", "v", "w", "label"))


def facts(path="m"):
    return Model.load(path).info()


def content(path="m"):
    return Path(path).read_bytes()


@pytest.fixture
def learn(memhead):
    return lambda *arguments, into="m", code=0: memhead(
        "learn", into, *arguments, "--ignore", "key", code=code
    )


def test_forget_gives_the_file_that_never_saw_the_label(memhead, learn):
    learn(table("abc.csv", "abc"))
    learn(table("ac.csv", "ac"), into="never")
    memhead("forget", "m", "b", "--yes")
    assert content() == content("never")


@pytest.mark.parametrize(
    ("typed", "labels"), [("y\n", ["a"]), ("n\n", ["a", "b"]), ("", ["a", "b"])]
)
def test_forget_asks_first(memhead, learn, monkeypatch, typed, labels):
    learn(table("ab.csv", "ab"))
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert "Forget b?" in memhead("forget", "m", "b", code=0 if typed == "y\n" else 2).err
    assert list(facts()["labels"]) == labels


def test_forget_is_for_good_and_frees_the_rows_and_old_names(memhead, learn):
    learn(table("ab.csv", "ab"), "--id", "key")
    memhead("rename", "m", "b", "Jane Doe")
    memhead("rename", "m", "Jane Doe", "Jane Roe")
    memhead("forget", "m", "Jane Roe", "--yes")
    assert b"Jane" not in content("m.log/log.sqlite") + content()
    assert "nothing to undo" in memhead("undo", "m", code=2).err
    assert not list(Path("m.log").glob("*.memhead"))
    assert b"id:b0" not in content("m.log/log.sqlite")
    assert b"id:a0" in content("m.log/log.sqlite")
    learn("ab.csv")
    assert facts()["labels"] == {"a": 10, "b": 10}


def test_after_a_forget_a_known_file_gives_only_the_forgotten_rows(memhead, learn):
    learn(table("ab.csv", "ab"))
    before = content()
    memhead("forget", "m", "a", "b", "--yes")
    learn("ab.csv")
    memhead("forget", "m", "b", "--yes")
    learn("ab.csv")
    assert content() == before
    assert "learned before" in learn("ab.csv").err


def test_merge_gives_the_file_that_learned_it_all(memhead, learn):
    for labels in ("abc", "b", "ca"):
        learn(table("t.csv", labels), "--set", "max_units=8", into=labels)
    memhead("merge", "ca", "b", "--out", "m")
    assert content() == content("abc")
    assert "would be lost" in memhead("merge", "ca", "b", "--out", "m", code=2).err
    memhead("merge", "ca", "b", "--out", "b")
    assert content("b") == content("abc")


def test_merge_refuses_other_columns_and_encoders(memhead, learn, text_encoder, tmp_path):
    learn(table("t.csv", "a"), into="table")
    learn("t.csv", "--ignore", "w", into="narrow")
    assert "different columns" in memhead("merge", "table", "narrow", "--out", "m", code=2).err
    texts = tiny.write_csv("texts.csv", tiny.texts("cards"))
    memhead("learn", "one", texts, "--encoder", text_encoder)
    memhead("learn", "two", texts, "--encoder", tiny.text_encoder(tmp_path / "other", seed=1))
    assert "different encoders" in memhead("merge", "one", "two", "--out", "m", code=2).err
    assert not Path("m").exists()


@pytest.mark.parametrize("head", ["growing", "memory"])
def test_rename_changes_no_answer_and_redirects_the_old_name(memhead, learn, head):
    learn(table("abc.csv", "abc"), "--head", head)
    before = memhead("predict", "m", "abc.csv").out
    memhead("rename", "m", "a", "y")
    memhead("rename", "m", "y", "z")
    assert memhead("predict", "m", "abc.csv").out == before.replace(",a,", ",z,")
    assert "'a' go to its new name, 'z'" in learn(table("a.csv", "a", seed=1)).err
    assert facts()["labels"] == {"b": 10, "c": 10, "z": 20}
    assert json.loads(memhead("eval", "m", "a.csv", "--json").out)["accuracy"] == 1
    assert "use join" in memhead("rename", "m", "b", "c", code=2).err
    assert "now called 'z'" in memhead("rename", "m", "a", "q", code=2).err


@pytest.mark.parametrize("arguments", ["a b --as ab", "a b --as a", "b --as a"])
def test_join(memhead, learn, arguments):
    learn(table("abc.csv", "abc"), "--id", "key")
    memhead("join", "m", *arguments.split())
    assert facts()["labels"] == {arguments.split()[-1]: 20, "c": 10}
    assert json.loads(memhead("eval", "m", "abc.csv", "--json").out)["accuracy"] == 1
    assert "Skipped 10 rows already learned" in learn(table("b.csv", "b")).out


@pytest.mark.parametrize(
    "arguments",
    ["forget m a --yes", "join m a b --as c", "calibrate m t.csv", "merge m n --out o"],
)
def test_the_memory_head_refuses_what_it_cannot_do_exactly(memhead, learn, arguments):
    learn(table("t.csv", "ab"), "--head", "memory")
    shutil.copy("m", "n")
    assert "The memory head cannot" in memhead(*arguments.split(), code=2).err
    assert content() == content("n")


def test_undo_takes_back_five_changes_exactly(memhead, learn):
    versions = []
    for label in "abcde":
        learn(table(f"{label}.csv", label), "--no-align")
        versions.append(content())
    for change in ("align m", "join m a b --as z"):
        memhead(*change.split())
        versions.append(content())
    for version in versions[-2:0:-1]:
        memhead("undo", "m")
        assert content() == version
    assert "nothing to undo" in memhead("undo", "m", code=2).err
    assert "Learned 10 rows" in learn("b.csv", "c.csv").out


def test_undo_keeps_within_its_bytes(memhead, learn, monkeypatch):
    monkeypatch.setattr("memhead.storage.upkeep.MOST_UNDO_BYTES", 1)
    for label in "abc":
        learn(table("t.csv", label), "--no-align")
    assert [path.name for path in Path("m.log").glob("*.memhead")] == ["before-3.memhead"]


def test_history(memhead, learn):
    learn(table("ab.csv", "ab"))
    model = Model.load("m")
    model.rename("a", "z")
    model.save("m")
    learn(table("c.csv", "c"))
    memhead("undo", "m")
    keys = ("action", "source", "rows", "rows_added", "labels", "undone")
    assert [
        [it[key] for key in keys] for it in json.loads(memhead("history", "m", "--json").out)
    ] == [
        ["learn", "ab.csv", 20, 20, 2, False],
        ["rename", "a → z", 20, 0, 2, False],
        ["learn", "c.csv", 30, 10, 3, True],
        ["undo", "change 3", 20, -10, 2, False],
    ]
    assert "learn (undone)  c.csv" in memhead("history", "m").out


def test_the_log_may_be_deleted_and_a_newer_or_broken_one_is_refused(memhead, learn):
    learn(table("a.csv", "a"))
    database = sqlite3.connect("m.log/log.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer memhead" in learn("a.csv", code=2).err
    Path("m.log/log.sqlite").write_text("not a database" * 99)
    message = learn("a.csv", code=2).err
    assert "is damaged (file is not a database). Restore it from a backup" in message
    assert "delete" not in message.lower().partition("is damaged")[2]
    shutil.rmtree("m.log")
    assert "has no history" in memhead("history", "m").out
    assert "Learned 10 rows" in learn("a.csv").out


def test_a_known_file_is_skipped_unless_forced(learn):
    learn(table("a.csv", "a"))
    assert "copy.csv was learned before" in learn(shutil.copy("a.csv", "copy.csv")).err
    assert facts()["rows"] == 10
    learn("a.csv", "--again")
    assert facts()["rows"] == 20


def test_overlapping_exports_are_learned_once(learn):
    learn(table("monday.csv", "ab"), "--id", "key")
    assert "Skipped 10 rows already learned" in learn(table("tuesday.csv", "bc")).out
    learn(table("all.csv", "abc"), "--id", "key", into="once")
    assert content() == content("once")


def test_a_known_id_with_a_new_label_is_learned_with_a_warning(learn):
    learn(table("a.csv", "a"), "--id", "key")
    result = learn(table("b.csv", "b", ids=["a0"] * 10))
    assert "line 2 was learned as 'a', and is now learned as 'b' too" in result.err
    assert facts()["labels"] == {"a": 10, "b": 1}
    learn(table("back.csv", "a", seed=1))
    assert facts()["labels"] == {"a": 11, "b": 1}


def test_ids_written_as_floats_are_the_same_ids(learn):
    learn(table("a.csv", "a", ids=range(10)), "--id", "key")
    assert "Skipped 10 rows" in learn(table("b.csv", "a", ids=np.arange(10.0).tolist())).out


def test_check_shows_the_harm_and_saves_nothing(memhead):
    X, y = tiny.blobs("ab", n_rows=30)
    np.savez("start.npz", X=X[::2], y=y[::2])
    np.savez("held.npz", X=X[1::2], y=y[1::2])
    np.savez("harm.npz", X=X[1:30:2], y=["z"] * 15)
    memhead("learn", "m", "start.npz")
    before = content()
    result = memhead("learn", "m", "harm.npz", "--check", "held.npz", code=1)
    assert result.out.splitlines()[-1].startswith("a  ")
    assert "Would learn 15 rows" in memhead("learn", "m", "harm.npz", "--dry-run").out
    assert content() == before
    memhead("learn", "m", "harm.npz", "--check", "held.npz", "--margin", "0.6")
    assert "z" in facts()["labels"]


def test_a_dry_run_makes_no_model(memhead):
    memhead("learn", "m", tiny.write_npz("a.npz", "a"), "--dry-run")
    assert not Path("m").exists()
    assert not Path("m.log").exists()


def test_calibration_keeps_the_chosen_share_and_stays_fresh(memhead):
    memhead("learn", "m", tiny.write_npz("a.npz", "abc", n_rows=100))
    memhead("calibrate", "m", tiny.write_npz("held.npz", "abc", n_rows=100, seed=1), "--keep", 0.8)
    assert (facts()["calibration"], facts()["aligned"]) == ("fresh", True)
    report = json.loads(memhead("eval", "m", "held.npz", "--json").out)
    assert report["unknown_rate"] == pytest.approx(0.2, abs=0.01)
    memhead("learn", "m", tiny.write_npz("d.npz", "d"))
    assert facts()["calibration"] == "fresh"
