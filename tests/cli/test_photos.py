import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memhead import Model
from memhead.data.readers.folders import folder_name
from memhead.data.readers.walk import UNKNOWN_FOLDER
from tests import tiny


@pytest.fixture
def learn(memhead, image_encoder):
    return lambda *arguments, code=0: memhead(
        "learn", "m", *arguments, "--encoder", image_encoder, code=code
    )


def test_a_folder_is_learned_once_and_a_moved_photo_changes_label(memhead, learn):
    for colour in ("red", "blue"):
        tiny.write_photos(Path("photos", colour), colour)
    assert "Reading images" in learn("photos").err
    tiny.write_photos(Path("photos/green"), "green")
    assert "Skipped 10 rows already learned" in learn("photos").out
    rows = memhead("predict", "m", "photos/green", "photos/red/0.png").rows
    assert [(row["id"], row["label"]) for row in rows[-2:]] == [
        ("photos/green/4.png", "green"),
        ("photos/red/0.png", "red"),
    ]
    Path("photos/crimson").mkdir()
    shutil.move("photos/red/0.png", "photos/crimson")
    assert "To replace the old label" in learn("photos").err


def test_half_a_jpeg_is_named(memhead, learn):
    broken = tiny.write_photos(Path("photos/red"), "red", suffix=".jpg") / "3.jpg"
    whole = broken.read_bytes()
    broken.write_bytes(whole[: len(whole) * 3 // 4])
    assert "photos/red/3.jpg: the image cannot be read" in learn("photos", code=2).err
    assert "Learned 4 rows" in learn("photos", "--skip-bad").out
    rows = memhead("predict", "m", "photos").rows
    assert (len(rows), rows[3]["unknown"]) == (5, "true")
    broken.write_bytes(whole)
    assert "Learned 1 row " in learn("photos").out


def test_a_table_of_paths_equals_the_folder(memhead, learn, image_encoder):
    rows = []
    for colour in ("blue", "red"):
        tiny.write_photos(Path("set", colour), colour)
        rows += [(f"{colour}/{number}.png", colour) for number in range(5)]
    memhead("learn", "folder", "set", "--encoder", image_encoder)
    learn(tiny.write_csv("set/list.csv", rows, ("file", "label")))
    expected = memhead("predict", "folder", "set/list.csv")
    assert memhead("predict", "m", "set/list.csv").out == expected.out
    assert expected.rows[0]["id"] == "blue/0.png"


def test_sorting_stays_inside_and_overwrites_nothing(memhead, learn):
    names = {"red": "../up", "blue": "<b>x</b>"}
    rows = []
    for colour, label in names.items():
        rows += [(p, label) for p in tiny.write_photos(Path("in", colour), colour, 30).iterdir()]
    learn(tiny.write_csv("list.csv", rows, ("path", "label")))
    tiny.write_photos(Path("in/green"), "green", 1)
    mine = Path("out/%2E.%2Fup/0.png")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")

    assert "Copied 61 images" in memhead("predict", "m", "in", "--sort-into", "out").err
    assert "Copied 0 images" in memhead("predict", "m", "in", "--sort-into", "out").err
    assert mine.read_text() == "mine"
    assert mine.with_name("0-2.png").read_bytes() == Path("in/red/0.png").read_bytes()
    assert Path("out/_unknown/0.png").read_bytes() == Path("in/green/0.png").read_bytes()
    assert len(list(Path("out").glob("*/*.png"))) == 62

    mine.unlink()
    memhead("learn", "m", "out", "--again")
    assert Model.load("m").labels == sorted(names.values())

    shutil.rmtree("out/_unknown")
    Path("out/_unknown").symlink_to(Path("in").absolute())
    shutil.rmtree("out/%3Cb%3Ex%3C%2Fb%3E")
    assert "is a link" in memhead("predict", "m", "in", "--sort-into", "out", code=2).err
    assert not Path("out/%3Cb%3Ex%3C%2Fb%3E").exists()


@given(st.text(min_size=1, max_size=300) | st.sampled_from(["..", "_unknown", "CON", "a/b", "a."]))
def test_a_label_is_one_plain_folder(label):
    name = folder_name(label)
    assert Path(name).parts == (name,)
    assert name.lower() not in ("..", "con", "a.", UNKNOWN_FOLDER)
    assert len(name.encode()) <= 255
