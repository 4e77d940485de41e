import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from memhead import Model
from tests import tiny

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture
def visit():
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def open_page(client, width=1000):
            page, home = (
                browser.new_page(viewport={"width": width, "height": 800}),
                str(client.base_url),
            )
            page.on("pageerror", faults.append)
            page.on("request", lambda it: home in it.url or faults.append(it.url))
            page.goto(home)
            return page

        yield open_page
        browser.close()
    assert faults == []


def test_an_empty_model_is_taught_by_keyboard_alone(serve, visit, text_encoder, tmp_path):
    page = visit(serve("--encoder", text_encoder))
    expect(page.locator("textarea")).to_be_focused()
    page.keyboard.type("hello <img src=x>\n")
    expect(page.locator(".badge")).to_have_text("unknown")
    page.keyboard.press("Tab")
    page.keyboard.type("<b>x</b>\n")
    expect(page.locator(".guess")).to_have_text("<b>x</b>100%")
    expect(page.locator("#labels li")).to_have_text("<b>x</b>1")
    assert page.locator("b, img").count() == 0
    assert Model.load(tmp_path / "m").labels == ["<b>x</b>"]


def test_a_file_is_labelled_least_sure_first_on_a_phone(serve, visit, text_encoder, tmp_path):
    with Model.edit(tmp_path / "m", encoder=text_encoder) as model:
        model.learn(*zip(*tiny.texts("cards", "refunds"), strict=True))
    page = visit(serve("--token", "secret"), width=360)
    page.get_by_label("token").fill("secret")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_have_text("2 labels · 24 examples")
    rows = [["lost card pin stolen"]] * 11 + [["income tax form"]]
    page.set_input_files("#files", tiny.write_csv(tmp_path / "new.csv", rows, ["text"]))
    card = page.locator(".card").first
    expect(card).to_contain_text("income tax formunknown")
    expect(page.locator("#more")).to_have_text("Next (2 left)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    first, second = card.locator(".name").all_inner_texts()
    card.get_by_role("button", name=second).click()
    expect(card.locator(".name").first).to_have_text(second)
    page.get_by_role("button", name="Undo").click()
    expect(card.locator(".name").first).to_have_text(first)
    expect(page.locator("#summary")).to_have_text("2 labels · 24 examples")


def test_photos_are_taught(serve, visit, image_encoder, tmp_path):
    page = visit(serve("--encoder", image_encoder))
    expect(page.locator("#choose")).to_be_visible()
    page.set_input_files("#files", sorted(tiny.write_photos(tmp_path / "red", "red", 2).iterdir()))
    page.get_by_label("Another label").first.fill("red")
    page.keyboard.press("Enter")
    expect(page.locator(".card .name")).to_have_text(["red", "red"])
    assert page.locator("img").first.evaluate("image => image.naturalWidth") == 32
