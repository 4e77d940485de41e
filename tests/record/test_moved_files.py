"""A model's file is moved, restored and replaced, and no record is lost or leaks."""

import os
import pickle
import shutil
import stat
from pathlib import Path

import pytest

from memhead import MemheadError, Model
from memhead.storage import upkeep
from tests import tiny
from tests.cli.test_mending import content, facts, table
from tests.release.test_stored import FIXTURES

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def everything():
    files = (it for it in Path().rglob("*") if it.is_file() and it.suffix != ".lock")
    return {it: it.read_bytes() for it in files}


def in_logs(text):
    return any(text.encode() in it.read_bytes() for it in Path().glob("*.log/*"))


def listed(path="m"):
    return [(it["id"], it["label"]) for it in Model.load(path).examples()]


def sources(path="m"):
    return [it["source"] for it in Model.history(path)]


def fix(name, **labels):
    return tiny.write_csv(name, list(labels.items()), ("id", "label"))


@pytest.fixture
def teach(memhead):
    def run(labels, *options, into="m", **more):
        options = ("--id", "key", "--no-align", *options)
        return memhead("learn", into, table(f"{labels}.csv", labels), *options, **more)

    return run


@pytest.fixture
def backup(teach):
    """Gives the model's file after the first of three lessons, and the rows that it had."""
    teach("ab")
    first = content(), listed()
    teach("c")
    teach("d")
    return first


def test_a_dry_run_or_a_refusal_on_a_backup_changes_no_byte(memhead, teach, backup):
    Path("m").write_bytes(backup[0])
    table("e.csv", "e")
    before = everything()
    assert "Would learn 10 rows" in teach("c", "--dry-run").out
    assert "nothing new" in teach("ab").out
    for refused in ("forget m typo --yes", "erase m --id z9 --yes", "undo m", "rename m z y"):
        memhead(*refused.split(), code=2)
    assert (listed(), sources()) == (backup[1], ["ab.csv"])
    assert everything() == before


@pytest.mark.parametrize("version", ["format-1", "format-2", "format-3"])
def test_nor_do_they_change_an_older_log(memhead, monkeypatch, version):
    monkeypatch.chdir(shutil.copytree(FIXTURES / version, "stored"))
    before, model = everything(), "text-growing.memhead"
    memhead("learn", model, "text-third.csv", "--encoder", "text-encoder", "--dry-run")
    memhead("forget", model, "typo", "--yes", code=2)
    assert everything() == before


@pytest.mark.parametrize("way", ["command", "save", "pickle"])
def test_a_change_goes_on_from_the_backup_and_the_newer_file_keeps_its_record(
    memhead, teach, backup, way
):
    newest = content(), listed(), sources()
    Path("m").write_bytes(backup[0])
    if way == "command":
        assert "set aside as m.set-aside-1.log" in teach("d").err
    else:
        model = Model.load("m")
        model.learn(Path("d.csv"))
        (pickle.loads(pickle.dumps(model)) if way == "pickle" else model).save("m")
    assert [(it["change"], it["rows"]) for it in Model.history("m")] == [(1, 20), (2, 30)]
    assert listed() == backup[1] + newest[1][-10:]
    memhead("undo", "m")
    assert (content(), listed()) == backup
    Path("m").write_bytes(newest[0])
    assert (listed(), sources()) == newest[1:]
    assert "back, from m.set-aside-1.log" in teach("e").err
    assert (len(listed()), sources()) == (50, [*newest[2], "e.csv"])


def test_the_version_just_before_the_last_is_a_backup_too(memhead, teach):
    teach("ab")
    first = content()
    teach("c")
    newest = content(), listed()
    Path("m").write_bytes(first)
    memhead("align", "m")
    Path("m").write_bytes(newest[0])
    assert listed() == newest[1]


def test_a_backup_finds_its_rows_after_more_fixes_than_undo_reaches(memhead, teach, backup):
    memhead("relabel", "m", fix("f.csv", a0="b", b1="c"))
    memhead("rename", "m", "a", "z")
    memhead("join", "m", "b", "c", "--as", "y")
    for label in "efghij":
        teach(label)
    Path("m").write_bytes(backup[0])
    assert listed() == backup[1]
    assert "cannot be" not in teach("k").err
    memhead("undo", "m")
    memhead("erase", "m", "--id", "a0", "--yes", "--no-align")
    rows = Path("ab.csv").read_text().splitlines(keepends=True)
    Path("rest.csv").write_text("".join([rows[0], *rows[2:]]))
    memhead("learn", "never", "rest.csv", "--id", "key", "--no-align")
    assert content() == content("never")


def test_a_backup_from_before_an_erase_says_so_and_can_be_erased_again(memhead, teach, backup):
    memhead("erase", "m", "--id", "a3", "--yes")
    Path("m").write_bytes(backup[0])
    assert "still holds 1 of the erased rows" in teach("c").err
    assert [it for it in backup[1] if it not in listed()] == [("a3", "a")]
    assert facts()["labels"]["a"] == 10
    assert "Erased 1 row" in memhead("erase", "m", "--id", "a3", "--yes").out
    assert facts()["labels"]["a"] == 9


@pytest.mark.parametrize("loss", ["forget m c --yes", "undo m"])
def test_rows_that_the_log_no_longer_has_stay_in_a_backup(memhead, teach, loss):
    teach("ab")
    memhead("learn", "m", table("more.csv", "c" if "forget" in loss else "a", list(range(10)), 1))
    backup, rows = content(), facts()["labels"]
    memhead(*loss.split())
    Path("m").write_bytes(backup)
    assert "cannot be listed or mended" in teach("d").err
    memhead("relabel", "m", fix("f.csv", b0="a"))
    assert facts()["labels"] == rows | {"a": rows["a"] + 1, "b": 9, "d": 10}


@pytest.mark.parametrize("is_relabelled", [False, True])
def test_a_backup_with_several_labels_a_row_never_gets_later_labels(memhead, teach, is_relabelled):
    teach("ab", "--multi-label")
    backup, rows = content(), listed()
    if is_relabelled:
        memhead("relabel", "m", fix("f.csv", a0="a;b"))
    memhead("erase", "m", "--id", "b0", "--yes")
    Path("m").write_bytes(backup)
    teach("c")
    wanted = [] if is_relabelled else [it for it in rows if it[0] != "b0"]
    assert (listed()[:-10], facts()["rows"]) == (wanted, 30)


def test_a_backup_goes_on_in_a_log_of_format_3(memhead, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-3", "stored"))
    model = "text-growing.memhead"
    newest = content(model), listed(model)
    shutil.copy(f"{model}.log/before-2.memhead", model)
    memhead("learn", model, "text-third.csv", "--encoder", "text-encoder")
    assert facts(model)["record"]["rows"] == facts(model)["rows"] == 36
    Path(model).write_bytes(newest[0])
    assert listed(model) == newest[1]


@pytest.mark.parametrize(
    ("removal", "gone"),
    [
        ("erase m --id a3 --yes", ["a3"]),
        ("erase m --id c3 --yes", ["c3"]),
        ("erase m --before 2999-01-01 --yes", ["a3", "c3", "d3"]),
        ("forget m a --yes", ["a3"]),
    ],
)
@pytest.mark.parametrize("is_first_change", [False, True])
def test_an_erase_reaches_the_log_that_is_set_aside(
    memhead, teach, backup, removal, gone, is_first_change
):
    newest = content()
    Path("m").write_bytes(backup[0])
    if not is_first_change:
        teach("e")
    memhead(*removal.split())
    assert not any(in_logs(f'"{it}"') or in_logs(f"id:{it}") for it in gone)
    assert not list(Path().glob("*.log/*.memhead"))
    Path("m").write_bytes(newest)
    if "--id" in removal:
        assert len(listed()) == 39


def test_another_models_log_loses_only_the_same_rows(memhead, teach):
    teach("ab")
    Path("m").rename("old")
    rows = Path("ab.csv").read_text().splitlines(keepends=True)
    Path("new.csv").write_text("".join([*rows[:2], "a1,0.5,0.5,0.5,a\n", *rows[3:]]))
    assert "set aside as" in memhead("learn", "m", "new.csv", "--id", "key").err
    assert (
        "1 row with the same id" in memhead("erase", "m", "--id", "a0", "--id", "a1", "--yes").err
    )
    Path("old").replace("m")
    assert [it[0] for it in listed()[:2]] == ["a1", "a2"]


@pytest.mark.parametrize("is_restored", [False, True])
def test_no_log_keeps_a_forgotten_name(memhead, teach, is_restored):
    memhead("learn", "m", table("t.csv", ["a", "Erika"], list(range(1, 21))), "--id", "key")
    memhead("rename", "m", "Erika", "Mustermann")
    for label in "cdefgh":
        teach(label)
    backup = content()
    teach("i")
    if is_restored:
        Path("m").write_bytes(backup)
    memhead("forget", "m", "Mustermann", "--yes")
    assert not in_logs("Erika")
    assert not in_logs("Mustermann")


def test_saving_over_a_model_with_a_log_takes_overwrite(teach, caplog):
    teach("ab")
    before, rows = everything(), listed()
    for path in ("m", "ab.csv"):
        with pytest.raises(MemheadError, match=r"would be lost.*overwrite=True"):
            Model().save(path)
    with pytest.raises(MemheadError, match="is a model"):
        Model().embed_to("m", Path("ab.csv"))
    assert everything() == before
    Model().save("m", overwrite=True)
    assert "set aside as m.set-aside-1.log" in caplog.text
    assert (facts()["rows"], sources()) == (0, [])
    Path("m").write_bytes(before[Path("m")])
    assert listed() == rows


def test_overwrite_also_replaces_a_newer_version_and_keeps_its_record(teach):
    teach("ab")
    slow = Model.load("m")
    teach("c")
    newest = content(), listed()
    slow.learn(Path(table("d.csv", "d")))
    slow.save("m", overwrite=True)
    assert [it[1] for it in listed()[::10]] == ["a", "b", "d"]
    Path("m").write_bytes(newest[0])
    assert listed() == newest[1]


@pytest.mark.parametrize("making", ["rebuild n --out m", "compact n --out m", "merge n o --out m"])
def test_no_out_deletes_the_record_of_a_model_that_is_away(memhead, teach, making):
    for name, labels in (("m", "ab"), ("n", "cd"), ("o", "ef")):
        teach(labels, into=name)
    rows = listed()
    Path("m").rename("away")
    assert "set aside as" in memhead(*making.split()).err
    Path("away").replace("m")
    assert listed() == rows


def test_a_file_that_is_moved_during_a_change_is_reported_gone(teach):
    def change_and_move():
        with Model.edit("m") as model:
            model.learn(Path(table("c.csv", "c")))
            Path("m").rename("away")

    teach("ab")
    rows = listed()
    with pytest.raises(MemheadError, match="is gone"):
        change_and_move()
    assert not Path("m").exists()
    Path("away").rename("m")
    assert (listed(), sources()) == (rows, ["ab.csv"])


def test_a_loaded_model_can_write_its_lost_file_again(teach):
    teach("ab")
    model = Model.load("m")
    Path("m").unlink()
    model.learn(Path(table("c.csv", "c")))
    model.save("m")
    assert (len(listed()), sources()) == (30, ["ab.csv", "c.csv"])


def test_a_model_that_has_left_its_log_behind_says_so_and_the_cure_works(memhead, teach):
    teach("ab")
    Path("m").rename("n")
    assert "m.log seems to be its log" in teach("c", into="n").err
    memhead("undo", "n")
    shutil.rmtree("n.log")
    Path("m.log").rename("n.log")
    assert "no log" not in teach("c", into="n").err
    assert len(listed("n")) == 30
    Path("far").mkdir()
    shutil.copy("n", "far/n")
    assert "has no log beside it" in teach("d", into="far/n").err


def test_a_file_in_the_place_of_the_log_is_named_and_kept(teach):
    Path("m.log").write_text("the output of a nightly job")
    assert "Rename that file" in teach("ab", code=2).err
    assert Path("m.log").read_text() == "the output of a nightly job"


@pytest.mark.parametrize("command", ["info", "history", "examples", "erase --id a3 --yes"])
def test_any_command_finishes_an_erase_that_was_killed(memhead, teach, monkeypatch, command):
    teach("ab")
    with monkeypatch.context() as patch:
        patch.setattr(upkeep, "end_change", lambda *_: None)
        memhead("erase", "m", "--id", "a3", "--yes")
    assert in_logs('"a3"')
    name, *options = command.split()
    memhead(name, "m", *options)
    assert not in_logs('"a3"')
    assert not in_logs("id:a3")


def open_to_others():
    found = (it for it in Path().rglob("*") if it.suffix not in (".csv", ".lock"))
    return sorted(str(it) for it in found if it.stat().st_mode & 0o077)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@posix_only
def test_nothing_made_from_a_model_is_more_open_than_it(memhead, teach, usual_umask):
    teach("ab")
    teach("c")
    teach("xy", into="o")
    Path("m").chmod(0o600)
    teach("d")
    for command in (
        "rebuild m --out n",
        "compact m --out small",
        "merge o m --out both",
        "merge o m --out o",
        "export m m.onnx",
        "eval m --errors wrong.csv",
    ):
        memhead(*command.split())
    Model.load("m").save("copy")
    assert open_to_others() == []
    assert stat.S_IMODE(Path("wrong.csv").stat().st_mode) == 0o600


@posix_only
def test_a_new_log_takes_the_models_permissions_and_group(teach, usual_umask):
    teach("ab")
    shutil.rmtree("m.log")
    group = 4321 if os.geteuid() == 0 else os.getgid()
    os.chown("m", -1, group)
    Path("m").chmod(0o640)
    teach("c")
    found = [os.stat(it) for it in ("m", "m.log", "m.log/log.sqlite")]  # noqa: PTH116
    assert [stat.S_IMODE(it.st_mode) for it in found] == [0o640, 0o750, 0o640]
    assert {it.st_gid for it in found} == {group}


@posix_only
def test_a_model_that_is_opened_up_stays_so(teach, usual_umask):
    teach("ab")
    Path("m").chmod(0o600)
    model = Model.load("m")
    Path("m").chmod(0o664)
    model.rename("a", "z")
    model.save("m")
    assert stat.S_IMODE(Path("m").stat().st_mode) == 0o664


@posix_only
@pytest.mark.parametrize("command", ["rebuild m --out n", "info m", "history m"])
def test_a_command_that_only_reads_a_closed_model_closes_its_log(
    memhead, teach, usual_umask, command
):
    teach("ab")
    teach("c")
    Path("m").chmod(0o600)
    memhead(*command.split())
    assert open_to_others() == []


def test_a_save_and_a_merge_name_a_log_that_was_left_behind(memhead, teach, caplog):
    teach("ab")
    teach("xy", into="o")
    Path("m").rename("n")
    assert "m.log seems to be its log" in memhead("merge", "o", "n", "--out", "both").err
    model = Model.load("n")
    for name, is_noted in (("c", True), ("d", False)):
        caplog.clear()
        model.learn(Path(table(f"{name}.csv", name)))
        model.save("n")
        assert ("m.log seems to be its log" in caplog.text) == is_noted


@posix_only
def test_a_log_that_is_set_aside_through_a_link_is_called_by_its_own_name(teach, caplog):
    teach("ab")
    Path("link").symlink_to("m")
    Model().save("link", overwrite=True)
    assert "m.log holds" in caplog.text


@pytest.mark.parametrize("options", [["--dry-run"], []])
def test_a_first_lesson_that_was_killed_after_its_save_keeps_its_record_while_the_file_is_away(
    teach, monkeypatch, options
):
    with monkeypatch.context() as patch:
        patch.setattr(upkeep, "end_change", lambda *_: None)
        teach("ab")
    Path("m").rename("away")
    teach("c", *options)
    Path("away").replace("m")
    assert len(listed()) == 20
