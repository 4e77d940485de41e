import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from memhead import Model
from memhead.encoders.pictures import FORMATS
from memhead.server import inbox_routes
from tests import tiny

_WIDTHS = "all => Promise.all(all.map(it => it.decode().then(() => it.naturalWidth)))"


def photos(folder, colour, n_photos, **options):
    found = sorted(tiny.write_photos(folder / colour, colour, n_photos, **options).iterdir())
    return [it.rename(it.with_name(f"{colour}-{it.name}")) for it in found]


def test_any_format_has_a_thumbnail_or_is_named(start, visit, image_encoder, tmp_path):
    endings = {"GIF": "gif", "AVIF": "avif", "HEIF": "heic", "TIFF": "tiff", "JPEG": "jpg"}
    files = [tmp_path / f"red.{ending}" for name, ending in endings.items() if name in FORMATS]
    for file in files:
        Image.new("RGB", (64, 48), "red").save(file)
    noise = np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8)
    Image.fromarray(noise).save(half := tmp_path / "half.jpg")
    half.write_bytes(half.read_bytes()[: half.stat().st_size // 2])
    studio = visit(start(image_encoder))
    studio.drop(*files, half, ("Thumbs.db", 99), ("huge.png", 40_000_000), ("none.png", 0))
    expect(studio.shown(".reading")).to_have_text(f"Read {len(files)} photos")
    expect(studio.shown(".tiles img")).to_have_count(len(files))
    expect(studio.shown(".tiles .name")).to_have_text(sorted(it.name for it in files))
    assert set(studio.shown(".tiles img, .subject img").evaluate_all(_WIDTHS)) == {64}
    reasons = ["huge.png: it has 40 MB", "none.png: it is empty", "Thumbs.db: it is not a photo"]
    reasons += ["half.jpg: the image cannot be read"]
    expect(studio.shown(".aside li")).to_contain_text(reasons)
    studio.page.get_by_label("Label for the selected").first.fill("red")
    studio.keys.press("Enter")
    studio.confirm("Keep them")
    studio.expect_saved(f"1 label · {len(files)} examples")


def test_folders_name_the_labels_and_few_photos_get_one_message(
    start, visit, image_encoder, path, tmp_path
):
    for colour in ("red", "blue"):
        photos(tmp_path / "all", colour, 3)
    (tmp_path / "all" / "red" / "Thumbs.db").write_bytes(b"x")
    studio = visit(start(image_encoder))
    if studio.is_firefox:
        pytest.skip("Firefox's driver cannot give a page a folder")
    drag = {"items": [], "files": [str(tmp_path / "all")], "dragOperationsMask": 1}
    session = studio.page.context.new_cdp_session(studio.page)  # For a real drop.
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": drag})
    expect(studio.shown(".aside li")).to_have_text("all/red/Thumbs.db: it is not a photo.")
    studio.button("Use the names of the 2 folders").click()
    studio.confirm("Keep them")
    studio.expect_saved("2 labels · 6 examples")

    Image.new("RGB", (32, 24), (200, 70, 40)).save(orange := tmp_path / "orange.png")
    answer = Model.load(path).predict([orange])
    assert (answer.labels, answer.unknown[0]) == (["red"], True)
    studio.drop(orange)
    expect(studio.shown(".verdict")).to_have_text("UnknownNot recognised")
    expect(studio.shown(".why")).to_contain_text("closest to “red”, but the model has only 3")
    expect(studio.shown(".why")).to_contain_text("Give this one its label")
    expect(studio.shown(".thumbnails img[src]")).to_have_count(4)
    assert set(studio.shown(".thumbnails img").evaluate_all(_WIDTHS)) == {32}
    assert "%" not in studio.shown(".work").inner_text()


@pytest.mark.parametrize("screen", ["Try and teach", "Label a file"])
def test_a_second_batch_waits_for_the_first(
    start, visit, image_encoder, tmp_path, monkeypatch, screen
):
    may_go_on, real = threading.Semaphore(8), inbox_routes.thumbnail
    monkeypatch.setattr(
        inbox_routes, "thumbnail", lambda it: may_go_on.acquire(timeout=20) and real(it)
    )
    first, second = photos(tmp_path, "red", 10), photos(tmp_path, "blue", 3)
    studio = visit(start(image_encoder))
    studio.go(screen)
    studio.drop(*first)
    expect(studio.shown(".reading")).to_have_text("Read 8 of 10")
    studio.drop(*second)
    expect(studio.shown(".reading")).to_have_text("Read 8 of 13")
    if screen == "Try and teach":  # The browser shows those that the server has yet to read.
        expect(studio.shown(".tiles img[src^=blob]")).to_have_count(5)
    may_go_on.release(99)
    expect(studio.shown(".reading")).to_have_text("Read 13 photos")
    assert [it[0] for it in studio.download()[1:]] == [it.name for it in first + second]
    if screen == "Label a file":
        studio.page.reload()
        studio.button("All rows").click()
    expect(studio.shown(".tiles img")).to_have_count(13)


def test_photos_come_once_and_are_kept_up(start, visit, image_encoder, path, tmp_path):
    red, blue, green = (photos(tmp_path, it, 6) for it in ("red", "blue", "green"))
    with Model.edit(path, encoder=image_encoder) as model:
        model.learn(red + blue, ["red"] * 6 + ["blue"] * 5 + ["red"], record="inputs")
    Image.open(green[0]).save(heic := tmp_path / "green.heic")
    studio = visit(start())
    studio.go("Upkeep")
    expect(studio.shown(".suspects img[src]")).to_have_count(1)
    studio.button("Change to “blue”").click()
    expect(studio.shown(".outcome")).to_have_text("Changed to “blue”Ask again")
    studio.go("Label a file")
    for batch in (green[1:], [heic, *green[1:]]):
        studio.drop(*batch)
    expect(studio.shown(".reading")).to_have_text("Read 6 photos")
    studio.go("Upkeep", "New topics")
    studio.page.get_by_label("Name of this topic").fill("green")
    studio.keys.press("Enter")
    expect(studio.shown(".topics .tag")).to_have_text("Taught as “green”")
    assert Model.load(path).info()["labels"] == {"blue": 6, "green": 6, "red": 6}
    for key, summary in (("z", "2 labels · 12 examples"), ("y", "3 labels · 18 examples")):
        studio.keys.press(f"Control+{key}")
        studio.expect_saved(summary)
    studio.page.reload()
    studio.go("Try and teach")
    studio.drop(heic)
    expect(studio.shown(".verdict")).to_have_text("Taughtgreen")
    (example,) = Model.load(path).examples(label="green")[:1]
    assert studio.page.request.get(
        f"{studio.page.url.partition('#')[0]}examples/thumbnail?id={example['id']}"
    ).ok


def test_a_photo_comes_from_the_camera(start, visit, image_encoder):
    studio = visit(start(image_encoder))
    if studio.is_firefox:
        pytest.skip("only Chromium is started with a made-up camera")
    studio.button("Take a photo").click()
    track = studio.dialog.locator("video").evaluate_handle("it => it.srcObject.getTracks()[0]")
    studio.confirm("Take it")
    studio.name_label("me")
    studio.confirm("Keep them")
    studio.expect_saved("1 label · 1 example")
    assert track.evaluate("it => it.readyState") == "ended"
