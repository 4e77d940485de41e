import re
import threading

import pytest
from playwright.sync_api import expect

from memhead import Model
from memhead.encoders import hub
from memhead.storage import files
from tests import tiny
from tests.model.test_tables import orders


def lessons(path):
    """The texts and labels that came after the model's first lesson."""
    rows = Model.load(path).examples()
    return [(it["input"]["input"], it["label"]) for it in rows if it["change"] > 1]


def test_an_empty_model_is_taught_by_keyboard_alone(start, visit, text_encoder, path):
    studio = visit(start(text_encoder))
    expect(studio.shown("textarea")).to_be_focused()
    studio.keys.type("hello <img src=x>\n<b>x</b>\n")
    expect(studio.dialog).to_contain_text(f"{path}.log")
    assert Model.load(path).labels == []
    studio.keys.press("Enter")
    studio.expect_saved("1 label · 1 example")
    studio.keys.type("lost card\n\n__proto__\n")  # It does not ask again.
    studio.expect_saved("2 labels · 2 examples")
    studio.keys.type("hello morning\n")
    expect(studio.shown(".quotes").first).to_have_text("hello <img src=x>")
    studio.keys.type("\n1")
    studio.expect_saved("2 labels · 3 examples")
    assert studio.page.locator("b, img").count() == 0
    assert Model.load(path).info()["labels"] == {"<b>x</b>": 2, "__proto__": 1}


def test_texts_are_not_kept_without_consent(start, visit, text_encoder, path):
    studio = visit(start(text_encoder))
    studio.try_text("lost card, says Amara")
    studio.name_label("cards")
    studio.confirm("Don’t keep them")
    studio.expect_saved("1 label · 1 example")
    expect(studio.shown(".quotes")).to_have_text("lost card, says Amara")  # The browser has it.
    studio.page.reload()
    studio.try_text("hello, says Amara")
    expect(studio.shown(".evidence")).to_contain_text("were not kept")
    studio.name_label("greetings")
    studio.expect_saved("2 labels · 2 examples")
    expect(studio.shown("footer")).to_contain_text("are not kept")
    assert not any(b"Amara" in it.read_bytes() for it in path.parent.rglob("*") if it.is_file())


def test_the_last_correction_alone_counts(start, visit, teach, path):
    teach()
    studio = visit(start())
    studio.try_text("income tax form")
    for label in ("cards", "refunds", "greetings"):
        studio.choice(label).click()
    studio.expect_saved("3 labels · 37 examples")
    assert lessons(path) == [("income tax form", "greetings")]
    assert Model.load(path).predict(["income tax form"]).confidence[0] > 0.9
    studio.button("Undo").click()
    expect(studio.shown(".verdict")).to_have_text("Taughtrefunds")
    assert lessons(path) == [("income tax form", "refunds")]


def test_a_model_with_no_record_is_corrected_too(start, visit, teach, path):
    teach(record="none")
    studio = visit(start())
    studio.try_text("income tax form")
    for label in ("cards", "refunds"):
        studio.choice(label).click()
    studio.expect_saved()
    assert Model.load(path).info()["labels"] == {"cards": 12, "greetings": 12, "refunds": 13}


def test_a_double_click_is_one_lesson_and_nothing_moves(start, visit, teach, path, tmp_path):
    teach([(text, f"{label} {n % 4}") for n, (text, label) in enumerate(tiny.texts(*tiny.TOPICS))])
    studio = visit(start(), width=360)
    studio.try_text("lost card tax hello")
    choices, places = studio.shown(".choice .name"), "all => all.map(it => it.offsetTop)"
    expect(choices).to_have_count(5)
    before = choices.all_inner_texts(), choices.evaluate_all(places)
    studio.double_click(choices.nth(2))
    studio.expect_saved("16 labels · 49 examples")
    expect(studio.shown(".choice[aria-pressed=true]")).to_contain_text(re.compile(r"(9\d|100)%"))
    assert (choices.all_inner_texts(), choices.evaluate_all(places)) == before
    assert lessons(path) == [("lost card tax hello", before[0][2])]

    studio.page.reload()
    studio.try_text("lost card tax hello")
    expect(studio.shown(".quotes").first).to_be_visible()
    assert choices.all_inner_texts()[:5] == before[0]

    # In a file, the second click would land on the next row's label.
    studio.open_table(tiny.write_csv(tmp_path / "a.csv", [["hi pin"], ["tax back"]], ["text"]))
    studio.double_click(choices.first)
    studio.expect_saved("16 labels · 50 examples")
    expect(studio.shown(".tally")).to_have_text("1 of 2 labelled")


def test_undo_takes_my_own_lesson_by_name_and_can_be_redone(start, visit, teach, path):
    teach()
    mine, other = visit(server := start()), visit(server)
    for studio, text in ((mine, "tax form"), (mine, "income tax"), (other, "deadline")):
        studio.page.bring_to_front()
        studio.try_text(text)
        studio.choice("cards").click()
        studio.expect_saved()
    mine.page.bring_to_front()
    mine.double_click(mine.button("Undo"))
    expect(mine.message).to_have_text("Undone: Taught “income tax” as “cards”.")
    mine.expect_saved()
    assert lessons(path) == [("tax form", "cards"), ("deadline", "cards")]
    expect(mine.shown(".rows .tag[data-tone=good]")).to_have_count(1)
    expect(other.shown(".verdict")).to_have_text("Taughtcards")

    mine.keys.press("Control+Shift+Z")
    mine.expect_saved("3 labels · 39 examples")
    assert lessons(path) == [(it, "cards") for it in ("tax form", "income tax", "deadline")]
    for text in ("income tax", "tax form"):
        mine.keys.press("Control+z")
        expect(mine.message).to_contain_text(f"Undone: Taught “{text}”")
    assert lessons(path) == [("deadline", "cards")]


def test_redo_takes_the_undo_that_is_still_being_saved(start, visit, teach, path):
    teach()
    studio = visit(start())
    for text in ("tax form", "income tax"):
        studio.try_text(text)
        studio.choice("cards").click()
        studio.expect_saved()
    studio.keys.press("Control+z")
    expect(studio.message).to_contain_text("Undone: Taught “income tax”")
    with files.lock(path):
        studio.keys.press("Control+z")
        studio.keys.press("Control+Shift+Z")
    expect(studio.message).to_contain_text("Redone: Taught “tax form”")
    studio.expect_saved()
    assert lessons(path) == [("tax form", "cards")]


def test_a_refusal_is_true_and_in_sight_on_a_phone(start, visit, teach, path, monkeypatch):
    teach()
    studio = visit(start(), width=360)
    studio.try_text("income tax")

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("memhead.storage.container.write", fail)
    studio.choice("refunds").click()
    notice = studio.shown("#bar .notice")
    expect(notice).to_contain_text(
        "Not saved: Taught “income tax” as “refunds”. The model could not be saved: No"
    )
    studio.expect_in_sight(notice)
    expect(studio.shown("#saving")).to_have_text("Not saved")
    expect(studio.shown(".verdict")).not_to_contain_text("Taught")
    assert lessons(path) == []


def test_a_moved_file_is_told_and_no_lesson_is_lost(start, visit, teach, path):
    teach()
    studio = visit(start())
    studio.try_text("income tax")
    expect(studio.shown(".quotes").first).to_be_visible()
    moved = path.rename(path.with_name("moved"))
    studio.choice("cards").click()
    expect(studio.shown("#saving")).to_have_text("1 change not saved yet")
    expect(studio.shown("#trouble")).to_contain_text("is gone")
    expect(studio.shown("#summary")).to_have_text("3 labels · 36 examples")
    assert not path.exists()
    moved.rename(path)
    studio.expect_saved("3 labels · 37 examples")
    expect(studio.page.locator("#trouble")).to_be_empty()


def test_the_encoders_download_shows_progress(start, visit, tmp_path, monkeypatch):
    blobs = tmp_path / f"models--{hub.DEFAULT_TEXT.replace('/', '--')}" / "blobs"
    is_seen = threading.Event()

    def download(*_, **__):
        blobs.mkdir(parents=True, exist_ok=True)
        with (blobs / "weights.incomplete").open("wb") as file:
            file.truncate(30_000_000)
        is_seen.wait(20)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    studio = visit(start())
    studio.try_text("hello")
    expect(studio.shown(".download")).to_contain_text("30 MB of 90 MB")
    is_seen.set()
    expect(studio.shown(".composer .notice")).to_contain_text("could not be fetched")
    expect(studio.shown(".download")).to_have_count(0)


def test_a_rows_fields_are_filled_in(start, visit, path):
    frame = orders().rename(columns=str.lower)
    with Model.edit(path) as model:
        model.learn(frame, record="inputs")
    studio, row = visit(start()), frame.iloc[0]
    expect(studio.page.locator(".examples li, .suspects")).to_have_count(0)  # Hidden screens rest.
    studio.page.get_by_label("price").fill("2,001")
    studio.keys.press("Enter")
    expect(studio.shown(".why")).to_contain_text("could mark decimals or thousands")
    for name in Model.load(path).info()["columns"]:
        studio.page.get_by_label(name, exact=True).fill(str(row[name]))
    studio.keys.press("Enter")
    expect(studio.shown(".verdict")).to_have_text(f"Answer{row['label']}")
    expect(studio.shown(".evidence")).to_contain_text("The fields that mattered most")
    studio.name_label("odd")
    expect(studio.shown(".why")).not_to_contain_text("sure")
    studio.expect_saved()
    assert Model.load(path).info()["labels"]["odd"] == 1


def test_a_row_under_the_target_needs_review(start, visit, teach, path):
    rows = tiny.texts("cards", "refunds", n_rows=60)
    teach(rows)
    mixed = [(f"{a} {b}", "cards") for (a, _), (b, _) in zip(rows[:60], rows[60:], strict=True)]
    with Model.edit(path) as model:
        held_out = tiny.texts("cards", "refunds", n_rows=400, seed=1) + mixed
        model.calibrate(*zip(*held_out, strict=True), keep=0.999, precision=0.98)
    answers = Model.load(path).predict(texts := [text for text, _ in mixed])
    studio = visit(start())
    studio.try_text(texts[(answers.review & ~answers.unknown).argmax()])
    expect(studio.shown(".verdict")).to_contain_text("Needs review")
    expect(studio.shown(".why")).to_contain_text("To be right 98% of the time")


@pytest.mark.parametrize("is_new", [True, False])
def test_several_labels_or_none(start, visit, teach, text_encoder, path, is_new):
    if not is_new:
        teach(tiny.texts("cards", "refunds"), multi_label=True)
    studio = visit(start(text_encoder))
    studio.try_text("lost card pin")
    if is_new:
        studio.page.get_by_role("checkbox", name="several labels").check()
        studio.name_label("cards")
    expect(studio.choice("cards")).to_have_attribute("aria-pressed", "true")
    studio.name_label("urgent")
    studio.keys.press("Enter")
    if is_new:
        studio.confirm("Keep them")
    expect(studio.shown(".verdict")).to_have_text("Taughtcards, urgent")
    studio.try_text("hello")
    studio.button("None of these").click()
    expect(studio.shown(".verdict")).to_have_text("TaughtNone of these")
    studio.expect_saved()
    assert lessons(path) == [("lost card pin", "cards;urgent"), ("hello", "")]


def test_none_of_these(start, visit, teach, path):
    teach(none_label="greetings")
    studio = visit(start())
    studio.try_text("hello hi")
    expect(studio.shown(".why")).to_contain_text("like the examples that have no label")
    expect(studio.shown(".choice .name")).to_have_text(["cards", "refunds"])
    studio.keys.type("\n0")
    studio.expect_saved("2 labels · 37 examples")
    assert Model.load(path).info()["none_rows"] == 13


def test_the_words_behind_an_answer_are_shown(start, visit, teach):
    teach()
    studio = visit(start())
    studio.try_text("card card card refund")
    expected = ["Words for “cards”: card.", "Words against it: refund."]
    expect(studio.shown(".words p")).to_have_text(expected)
    studio.try_text("Card, card (postcard) card-less refund")
    expect(
        studio.shown(".subject mark.for").filter(has_text=re.compile("^card$", re.IGNORECASE))
    ).to_have_text(["Card", "card"])
    expect(studio.shown(".subject mark.against").last).to_have_text("refund")


def test_a_model_starts_from_a_list_of_names(start, visit, text_encoder, path):
    studio = visit(start(text_encoder))
    studio.button("Start from a list of labels").click()
    studio.dialog.locator("textarea").fill("lost card\n\nrefunds: money back\n")
    studio.confirm("Start")
    expect(studio.message).to_have_text("Started from 2 label names.")
    assert [it["description"] for it in Model.load(path).descriptions()] == ["", "money back"]
    studio.try_text("repay")
    expect(studio.shown(".verdict")).to_have_text("Answerrefunds")
    studio.choice("refunds").click()
    studio.confirm("Keep them")
    studio.expect_saved("2 labels · 3 examples")
    for key, summary in (("z", "0 labels · 0 examples"), ("y", "2 labels · 3 examples")):
        for _ in range(2):
            studio.keys.press(f"Control+{key}")
        studio.expect_saved(summary)
    assert len(Model.load(path).descriptions()) == 2
