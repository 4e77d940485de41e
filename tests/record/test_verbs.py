"""Each verb of the record, as a user meets it."""

import io
import json
import pickle
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from memhead import MemheadError, Model
from tests import tiny
from tests.cli.test_mending import content, facts, table
from tests.release.test_stored import FIXTURES

SECRET = "card of Erika Mustermann"


def tickets(name, *topics, seed=0, more=()):
    texts = tiny.texts(*topics, seed=seed)
    rows = [(f"{name}{number}", text, label) for number, (text, label) in enumerate(texts)]
    return tiny.write_csv(f"{name}.csv", [*rows, *more], ("id", "text", "label"))


def all_bytes():
    return b"".join(path.read_bytes() for path in [Path("m"), *Path("m.log").iterdir()])


@pytest.fixture
def router(memhead, text_encoder):
    first = tickets("a", "cards", "refunds", more=[("secret", SECRET, "cards")])
    note = memhead(
        "learn", "m", first, "--encoder", text_encoder, "--id", "id", "--record", "inputs"
    )
    assert "its text" in note.err
    assert "keeps" not in memhead("learn", "m", tickets("b", "taxes", "cards", seed=1)).err


def test_examples_are_listed_and_searched(memhead, router):
    rows = memhead("examples", "m").rows
    assert len(rows) == facts()["rows"] == facts()["record"]["rows"] == 49
    wanted = {"id": "secret", "label": "cards", "change": "1", "source": "a.csv", "text": SECRET}
    assert memhead("examples", "m", "--search", "ERIKA").rows == [wanted]
    assert memhead("examples", "m", "--label", "cards", "--change", 2).rows == rows[-12:]
    assert "Did you mean 'cards'" in memhead("examples", "m", "--label", "card", code=2).err


def test_by_default_no_text_is_kept_and_a_row_without_an_id_gets_one_for_good(
    memhead, text_encoder
):
    tiny.write_csv("t.csv", [*tiny.texts("cards", "refunds"), (SECRET, "cards"), (SECRET, "cards")])
    assert "no text or photo" in memhead("learn", "m", "t.csv", "--encoder", text_encoder).err
    assert b"Erika" not in all_bytes()
    ids = [row["id"] for row in memhead("examples", "m").rows]
    assert len(set(ids)) == 26
    memhead("erase", "m", "--id", ids[0], "--yes")
    memhead("rebuild", "m", "--out", "n")
    assert [row["id"] for row in memhead("examples", "n").rows] == ids[1:]
    assert (
        "only the vector"
        in memhead("rebuild", "m", "--out", "o", "--set", "max_tokens=8", code=2).err
    )


def test_erased_means_gone(memhead, text_encoder):
    """The row is its class's first, has been copied for undo, relabelled and corrected."""
    secret = tiny.write_csv("s.csv", [("secret", SECRET, "cards")], ("id", "text", "label"))
    memhead("learn", "m", secret, "--encoder", text_encoder, "--id", "id", "--record", "inputs")
    memhead("learn", "m", tickets("a", "cards", "refunds"))
    tiny.write_csv("fix.csv", [("secret", "refunds")], ("id", "label"))
    memhead("relabel", "m", "fix.csv")
    memhead("undo", "m")
    tiny.write_csv("again.csv", [("secret", SECRET, "taxes")], ("id", "text", "label"))
    memhead("learn", "m", "again.csv", "--correct")
    vector = Model.load("m").embed([SECRET])[0]
    traces = [
        b"Erika",
        b"secret",
        vector.tobytes()[:16],
        vector.astype(float).tobytes()[:16],
    ]
    assert all(trace in all_bytes() for trace in traces)
    assert "Erased 1 row" in memhead("erase", "m", "--id", "secret", "--yes").out
    assert not any(trace in all_bytes() for trace in traces)
    assert "nothing to undo" in memhead("undo", "m", code=2).err
    memhead("learn", "never", "a.csv", "--encoder", text_encoder, "--id", "id")
    assert content() == content("never")


def test_a_row_of_a_lesson_that_was_taken_back_can_be_erased(memhead, router):
    memhead("undo", "m", "--change", 1)
    assert b"Erika" in all_bytes()
    memhead("erase", "m", "--id", "secret", "--yes")
    assert b"Erika" not in all_bytes()
    assert b"secret" not in all_bytes()


def test_a_model_in_memory_is_told_that_its_record_has_moved_on(memhead, router, caplog):
    loaded, changed = Model.load("m"), Model.load("m")
    changed.erase("a0")
    changed.save("copy")
    assert "cannot be mended" in caplog.text
    changed.save("m")
    with pytest.raises(MemheadError, match="Load it again"):
        loaded.examples()


def test_merged_models_know_their_files_and_old_names_are_explained(memhead):
    for name in "ab":
        memhead("learn", name, tiny.write_npz(f"{name}.npz", name))
    memhead("merge", "a", "b", "--out", "m")
    assert "nothing new" in memhead("learn", "m", "a.npz", "b.npz").out
    memhead("join", "m", "a", "b", "--as", "c")
    tiny.write_csv("fix.csv", [(Model.load("m").examples()[0]["id"], "a")], ("id", "label"))
    assert "choose another name" in memhead("relabel", "m", "fix.csv").err


def test_a_forgotten_label_leaves_the_record(memhead, router):
    memhead("forget", "m", "cards", "--yes")
    assert b"Erika" not in all_bytes()
    assert facts()["record"]["rows"] == facts()["rows"] == 24


@pytest.mark.parametrize(("typed", "rows"), [("y\n", 48), ("n\n", 49), ("", 49)])
def test_erase_asks_first(memhead, router, monkeypatch, typed, rows):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert "Erase 1 row?" in memhead("erase", "m", "--id", "a0", code=2 * (rows == 49)).err
    assert facts()["rows"] == rows


@pytest.mark.parametrize(
    "listed",
    [
        "a0\nb1\n",
        "id\r\na0\r\n\r\nb1",
        "\ufeffID;why\na0;asked\nb1;asked\n",
        "a0\nb1\na0",
        '"a0"\n"b1"',
    ],
)
def test_the_ids_to_erase_come_from_a_list_or_a_table(memhead, router, listed):
    Path("ids.txt").write_bytes(listed.encode())
    assert "Erased 2 rows" in memhead("erase", "m", "--ids", "ids.txt", "--yes").out


def test_a_wrong_request_is_named_and_changes_nothing(memhead, router):
    before = all_bytes()
    tiny.write_csv("twice.csv", [("a0", "x"), ("a0", "y")], ("id", "label"))
    tiny.write_csv("blank.csv", [("a0", "")], ("id", "label"))
    tiny.write_csv("stranger.csv", [("a0", "x"), ("z9", "y")], ("id", "label"))
    for command, message in [
        ("erase m --yes", "No row was named"),
        ("erase m --id a0 --id z9 --yes", "no row 'z9'"),
        ("erase m --before 03/04/2026 --yes", "year first"),
        ("erase m --before 0001-01-01T00:00+01:00 --yes", "year first"),
        ("relabel m twice.csv", "'x' and 'y'"),
        ("relabel m blank.csv", "line 2: its label is blank"),
        ("relabel m stranger.csv", "no row 'z9'"),
        ("undo m --change 7", "no change 7"),
        ("learn m a.csv --record all", "vectors"),
        ("learn m a.csv --record none --correct", "keeps none"),
        ("rebuild m --out m", "would be lost"),
        ("rebuild m --out n --only subject", "no column 'subject'"),
        ("compact m --out n --min-rows 1", "at least 2"),
        ("compact m --out n --min-rows 13", "'refunds', 'taxes'"),
    ]:
        assert message in memhead(*command.split(), code=2).err
    assert all_bytes() == before
    assert not Path("n").exists()


def test_erase_before_a_time_follows_a_drift(memhead):
    memhead("learn", "m", table("old.csv", "ab"), "--ignore", "key")
    moment = datetime.now(UTC).astimezone(type(UTC)(timedelta(hours=-5))).isoformat()
    for model in ("m", "never"):
        memhead("learn", model, table("new.csv", "bc", seed=1), "--ignore", "key")
    assert "Erased 0 rows" in memhead("erase", "m", "--before", "2020-01-01", "--yes").out
    assert "Erased 20 rows" in memhead("erase", "m", "--before", moment, "--yes").out
    assert content() == content("never")


def test_an_old_lesson_is_taken_back_and_can_be_learned_again(memhead):
    names = [
        table(f"{number}.csv", "ab", range(20 * number, 20 * number + 20), number)
        for number in range(8)
    ]
    for name in names:
        memhead("learn", "m", name, "--id", "key", "--no-align")
    memhead("rename", "m", "a", "z")
    assert "Took back change 2" in memhead("undo", "m", "--change", 2).out
    memhead("learn", "never", names[0], *names[2:], "--id", "key", "--no-align")
    memhead("rename", "never", "a", "z")
    assert content() == content("never")
    assert [it["change"] for it in Model.history("m") if it["undone"]] == [2]
    assert "undone already" in memhead("undo", "m", "--change", 2, code=2).err
    assert "no lesson" in memhead("undo", "m", "--change", 9, code=2).err
    assert "Learned 20 rows" in memhead("learn", "m", *names).out


def test_an_overlapping_export_does_not_bring_a_mended_label_back(memhead):
    memhead("learn", "m", table("monday.csv", "ab"), "--id", "key")
    tiny.write_csv("fixes.csv", [("a0", "b"), ("a1", "c")], ("Key", "Label"), delimiter=";")
    assert "1 new label: c" in memhead("relabel", "m", "fixes.csv").out
    assert "Skipped 20 rows" in memhead("learn", "m", table("tuesday.csv", "abd")).out
    assert "Skipped 10 rows" in memhead("learn", "m", table("mended.csv", "b", ["a0"] * 10)).out


@pytest.mark.parametrize("align", [False, True])
def test_the_last_correction_wins_outright(tmp_path, text_encoder, align):
    with Model.edit(tmp_path / "m", encoder=text_encoder) as model:
        model.learn(*zip(*tiny.texts("cards", "refunds", "taxes"), strict=True))
        model.learn(["lost card pin"] * 30, ["cards"] * 30)
    for label, n_replaced in (("refunds", 30), ("taxes", 1), ("cards", 1), ("refunds", 1)):
        with Model.edit(tmp_path / "m") as model:
            lesson = model.learn(["Lost  card PIN"], [label], correct=True, align=align)
        answer = Model.load(tmp_path / "m").predict(["lost card pin"])
        assert (lesson.n_replaced, answer.labels) == (n_replaced, [label])
        assert answer.confidence[0] > 0.9


def test_a_correction_of_a_table_row_with_a_gap_wins(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=list("xyz"))
    rows.loc[::7, "y"] = np.nan
    with Model.edit(tmp_path / "m") as model:
        model.learn(rows, rows.x > 0.5)
        model.learn(rows[:1], [rows.x[0] <= 0.5], correct=True)
    answer = model.predict(rows[:1])
    assert (answer.labels, answer.confidence[0] > 0.9) == ([str(rows.x[0] <= 0.5)], True)


def test_an_explanation_names_the_wrong_lesson_behind_an_answer(memhead, router):
    memhead(
        "learn",
        "m",
        tiny.write_csv("c.csv", [("bad", "=lost card pin", "refunds")], ("id", "text", "label")),
    )
    (row,) = memhead(
        "predict", "m", "--input", "=lost card pin", "--explain", 2, "--spreadsheet"
    ).rows
    assert (row["label"], row["example_1_id"], row["example_1_input"]) == (
        "refunds",
        "bad",
        "'=lost card pin",
    )
    labels = {it["id"]: it["label"] for it in Model.load("m").examples()}
    assert (labels[row["example_2_id"]], labels[row["rival_id"]], row["rival_label"]) == (
        "refunds",
        "cards",
        "cards",
    )


def test_an_explanation_names_the_columns_that_mattered(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(700, 4)), columns=list("wxyz"))
    rows["way"] = rng.choice(["air", "road"], 700)
    labels = np.where(rows.way == "air", "air", np.where(rows.y > 0, "high", "low"))
    with Model.edit(tmp_path / "m") as model:
        model.learn(rows[:600], labels[:600])
    found = Model.load(tmp_path / "m").predict(rows[600:], explain=1, top=2)
    for label, ((rival, _),), why in zip(
        found.labels, found.runners_up, found.explanations, strict=True
    ):
        assert why["columns"][0] == ("way" if "air" in (label, rival) else "y")


def noisy_model(path):
    vectors, labels = tiny.blobs("abcd", n_rows=40, width=130)
    labels[::20] = [labels[row - 40] for row in range(0, 160, 20)]
    labels[121::2] = ["twin"] * 20
    np.savez(path.with_suffix(".npz"), X=vectors, y=labels, id=np.arange(160))
    with Model.edit(path) as model:
        model.learn(path.with_suffix(".npz"))


def test_an_audit_finds_wrong_labels_and_twins_and_relabel_takes_it(memhead):
    noisy_model(Path("m"))
    found = memhead("audit", "m")
    assert list(found.rows[0]) == ["id", "label", "suggested", "doubt"]
    assert {int(row["id"]) for row in found.rows[:8]} == set(range(0, 160, 20))
    assert (
        found.err.count("may mean the same")
        == found.err.count("'d' and 'twin' may mean the same")
        == 1
    )
    Path("fixes.csv").write_text("".join(found.out.splitlines(keepends=True)[:9]))
    assert "--label suggested" in memhead("relabel", "m", "fixes.csv").err
    assert "Relabelled 8 rows" in memhead("relabel", "m", "fixes.csv", "--label", "suggested").out
    assert [facts()["labels"][label] for label in "abc"] == [40] * 3


def test_eval_with_no_data_leaves_rows_out_and_says_so(memhead):
    rng = np.random.default_rng(0)
    for name, size in (("rows", 600), ("new", 3000)):
        labels = np.arange(size) % 3
        vectors = rng.normal(size=(size, 4)) + 1.5 * np.eye(4)[labels]
        np.savez(name, X=np.tile(vectors, (2, 1)), y=np.tile(labels, 2))  # Repeats must not help.
    memhead("learn", "m", "rows.npz", "--no-align")
    estimate, tested = (memhead("eval", "m", *data, "--json") for data in ([], ["new.npz"]))
    assert "left out" in estimate.err
    report = json.loads(estimate.out)
    assert (report["rows"], report["left_out"]) == (1200, True)
    assert report["accuracy"] == pytest.approx(json.loads(tested.out)["accuracy"], abs=0.04)


@pytest.mark.parametrize(
    "options", ["--set max_units=5", "--set max_tokens=4", "--encoder other --set growth=1"]
)
def test_a_rebuilt_model_is_the_one_that_was_made_so(memhead, router, text_encoder, options):
    tiny.text_encoder(Path("other"), seed=1)
    assert "before" in memhead("rebuild", "m", "--out", "n", *options.split()).out
    memhead(
        "learn", "so", "a.csv", "b.csv", "--id", "id", "--encoder", text_encoder, *options.split()
    )
    assert content("n") == content("so")
    assert [it | {"change": 1} for it in Model.load("m").examples()] == Model.load("n").examples()
    assert "learned before" in memhead("learn", "n", "b.csv").err
    assert "Skipped 24 rows" in memhead("learn", "n", tickets("b", "taxes", "cards", seed=2)).out


@pytest.mark.parametrize(
    ("options", "like"),
    [
        ("--number w", ""),
        ("--ignore u", "--ignore u --ignore w"),
        ("--only w --only v", "--ignore u"),
    ],
)
def test_a_table_is_rebuilt_with_other_columns(memhead, options, like):
    memhead(
        "learn", "m", table("t.csv", "abc"), "--id", "key", "--ignore", "w", "--record", "inputs"
    )
    memhead("rebuild", "m", "--out", "n", *options.split())
    memhead("learn", "so", "t.csv", "--id", "key", *like.split())
    assert content("n") == content("so")


def test_photos_are_kept_rebuilt_and_erased(memhead, image_encoder):
    for colour in ("red", "blue"):
        tiny.write_photos(Path("photos", colour), colour, 10)
    memhead("learn", "m", "photos", "--encoder", image_encoder, "--record", "inputs")
    photo = Path(memhead("examples", "m").rows[3]["id"])
    assert photo.read_bytes() in all_bytes()
    memhead("erase", "m", "--id", photo, "--yes")
    assert photo.read_bytes() not in all_bytes()
    Path("photos").rename("moved")
    memhead("rebuild", "m", "--out", "n", "--encoder", image_encoder)
    assert content("n") == content()
    for model in "mn":
        assert "nothing new" in memhead("learn", model, "moved").out


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_rows_from_before_the_record_stay_and_commands_say_so(memhead, monkeypatch, version):
    monkeypatch.chdir(shutil.copytree(FIXTURES / version, "stored"))
    model, encoder = "text-growing.memhead", ("--encoder", "text-encoder")
    shutil.copy(model, "never")
    assert (
        "none of its rows is in a record" in memhead("erase", model, "--id", "first-0", code=2).err
    )
    memhead("learn", "never", tickets("new", "refunds", seed=5), *encoder)
    memhead(
        "learn", model, tickets("new", "refunds", seed=5, more=[("x", SECRET, "refunds")]), *encoder
    )
    assert (
        "It lacks 36 of the model's rows" in memhead("erase", model, "--id", "first-0", code=2).err
    )
    memhead("erase", model, "--id", "x", "--yes")
    assert content(model) == content("never")
    assert facts(model)["record"] == {"keeps": "vectors", "rows": 12}
    assert "The record lacks 36 of the model's rows" in memhead("examples", model).err
    assert "not all in the record" in memhead("undo", model, "--change", 1, code=2).err
    assert "would be lost" in memhead("rebuild", model, "--out", "n", code=2).err


def test_an_unrecorded_lesson_says_what_it_puts_out_of_reach(memhead):
    memhead("learn", "m", table("ab.csv", "ab"), "--id", "key")
    assert (
        "10 recorded rows"
        in memhead("learn", "m", table("b.csv", "b", range(10), 1), "--record", "none").err
    )
    memhead("learn", "m", table("c.csv", "c"))
    assert facts()["record"] == {"keeps": "none", "rows": 10}
    assert "not all in the record" in memhead("undo", "m", "--change", 1, code=2).err
    memhead("erase", "m", "--id", "a0", "--yes")
    assert facts()["labels"] == {"a": 9, "b": 20, "c": 10}


def test_a_model_in_memory_carries_its_unsaved_record(tmp_path):
    model = Model()
    model.learn(*tiny.blobs("ab"))
    model.save(tmp_path / "plain")
    model.learn(*tiny.blobs("c"), record="vectors")
    twin = pickle.loads(pickle.dumps(model))
    assert twin.erase(twin.examples()[0]["id"]) == 1
    assert (len(model.examples()), len(twin.examples())) == (20, 19)
    assert not (tmp_path / "plain.log").exists()
    twin.save(tmp_path / "plain")
    assert len(Model.load(tmp_path / "plain").examples()) == 19


def test_a_second_writer_cannot_put_the_record_out_of_step(tmp_path):
    path = tmp_path / "m"
    with Model.edit(path) as model:
        model.learn(*tiny.blobs("ab"))
    slow, last = Model.load(path), model.examples()[-1]["id"]
    slow.relabel({last: "a"})
    with Model.edit(path) as model:  # The same file again, but with another id for that row.
        model.erase(last)
        model.learn(tiny.blobs("b")[0][-1:], ["b"])
    with pytest.raises(MemheadError, match="has changed since"):
        slow.save(path)
    assert Model.load(path).info()["labels"] == {"a": 20, "b": 20}


def test_the_memory_head_keeps_no_record(memhead):
    memhead("learn", "m", tiny.write_npz("a.npz", "ab"), "--head", "memory")
    for command in ("examples m", "eval m", "compact m --out n", "learn m a.npz --record vectors"):
        assert "The memory head cannot" in memhead(*command.split(), code=2).err


def test_rows_that_a_later_export_skipped_return_after_their_lesson_is_taken_back(
    memhead, text_encoder
):
    shared = [("s1", "lost card pin", "cards"), ("s2", "refund money back", "refunds")]
    memhead("learn", "m", tickets("a", "cards", "refunds"), "--id", "id", "--encoder", text_encoder)
    memhead("learn", "m", tickets("bad", "cards", seed=1, more=shared))
    memhead("learn", "m", later := tickets("b", "refunds", seed=2, more=shared))
    assert "Learn that lesson's file again" in memhead("undo", "m", "--change", "2").err
    assert "Learned 2 rows" in memhead("learn", "m", later).out
    ids = [it["id"] for it in Model.load("m").examples()]
    assert len(ids) == len(set(ids)) == 24 + 12 + 2
    assert {"s1", "s2"} < set(ids)
    assert "was learned before" in memhead("learn", "m", later).err
    assert "file again" not in memhead("undo", "m").err


def test_erasing_by_age_says_when_rows_have_no_dates(memhead, text_encoder):
    memhead("learn", "m", tickets("a", "cards", "refunds"), "--encoder", text_encoder)
    assert "when they were taught" in memhead("erase", "m", "--before", "2020-01-01", "--yes").err


def test_the_numbers_of_answers_are_no_ids_and_their_apostrophes_no_text(memhead, text_encoder):
    first = tiny.write_csv("first.csv", tiny.texts("cards", "refunds"))
    memhead("learn", "m", first, "--encoder", text_encoder, "--record", "inputs")
    for text, options in {"@shop lost card": [], "=refund money": ["--correct"]}.items():
        inbox = tiny.write_csv("inbox.csv", [(text,)], ("text",))
        answers = memhead("predict", "m", inbox, "--echo", "--spreadsheet").out
        assert answers.startswith("\ufeffid,")
        assert f"'{text}" in answers
        Path("checked.csv").write_text(answers, encoding="utf-8")
        memhead("learn", "m", "checked.csv", *options)
    texts = {it["input"]["text"] for it in Model.load("m").examples()}
    assert {"@shop lost card", "=refund money"} < texts


def test_an_escaped_label_is_relabelled_as_itself(memhead, text_encoder):
    rows = tickets("a", "cards", more=[("-1", "hello hi", "+1")])
    memhead("learn", "m", rows, "--id", "id", "--encoder", text_encoder)
    fixes = tiny.write_csv("fixes.csv", [("a0", "'+1"), ("'-1", "cards")], ("id", "label"))
    memhead("relabel", "m", fixes)
    labels = {it["id"]: it["label"] for it in Model.load("m").examples()}
    assert (labels["a0"], labels["-1"]) == ("+1", "cards")
