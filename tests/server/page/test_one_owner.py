"""The model owns the labels: the page neither loses one, nor shows one that the model lacks."""

import pytest
from playwright.sync_api import expect

from memhead import Model
from memhead.storage import files
from tests import tiny

_STORE_AS_BEFORE = """async (file) => {
    const { Store } = await import("./page/store.js");
    const reads = [{ name: "text", kind: "text", at: 0 }];
    await new Store(`/ ${file}`).write([
        ["job", 0, { name: "old.csv", id: "old", columns: [{ title: "text" }], reads }],
        ["rows", 0, [{ cells: ["pin"] }, { cells: ["tax"] }]],
        ["marks", 1, [{ labels: ["b"], change: 1, id: "T2" }]],
    ]);
}"""
"""An open file, as the release before stored it."""


def counts(path):
    return Model.load(path).info()["labels"]


def payments(file, n_rows=12, first=0):
    rows = [
        ("tesco" if n % 3 else "shell", f"-£7.9{n % 2}", "ab"[n % 4 == 0])
        for n in range(first, first + n_rows)
    ]
    return tiny.write_csv(file, rows, ["merchant", "amount", "label"])


def test_rows_that_read_the_same_are_each_an_example(start, visit, path, tmp_path):
    studio = visit(start())
    studio.drop(payments(tmp_path / "january.csv", 150))
    studio.page.get_by_label("Use merchant as").select_option("Category")
    studio.page.get_by_label("labels already").select_option("Yes, in label")
    studio.button("Start labelling").click()
    studio.confirm("Don’t keep them")
    expect(studio.message).to_have_text("Taught 150 examples.")
    assert counts(path) == {"a": 112, "b": 38}
    studio.list_rows()
    studio.teach_in_bulk([1], "B")
    studio.confirm("Replace")
    expect(studio.message).to_have_text("Moved “tesco, -7.91” from “a” to “b”.")
    assert counts(path) == {"a": 111, "b": 39}

    # The same file is the same rows, and its labels do not overrule the user unasked.
    studio.drop(payments(tmp_path / "grown.csv", 151))
    studio.page.get_by_label("labels already").select_option("Yes, in label")
    studio.button("Start labelling").click()
    expect(studio.dialog).to_contain_text("“b” would become “a”")
    studio.confirm("Only teach the others")
    studio.expect_saved("2 labels · 151 examples")

    studio.drop(payments(tmp_path / "february.csv", 6, first=1))
    studio.button("Start labelling").click()
    studio.confirm("Close the file")
    expect(studio.shown(".tally")).to_have_text("0 of 6 labelled")
    studio.button("All rows").click()
    studio.shown(".rows .open").filter(has_text="shell").filter(has_text="-£7.91").first.click()
    studio.choice("b").click()
    studio.expect_saved("2 labels · 152 examples")
    studio.go("Labels")
    expect(studio.shown(".examples li").first).to_have_text("merchant: tesco amount: -7.9")
    studio.go("Try and teach")
    expect(studio.shown(".fields .field")).to_have_text(["merchant", "amount"])
    values = studio.page.locator(".fields datalist option")
    expect(values.last).to_have_attribute("value", "tesco")


def test_a_click_does_not_overrule_the_rows_that_read_the_same(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(start())
    rows = [("income tax", "cards")] * 9 + [("income tax", "")]
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", rows), labels="label")
    studio.choice("refunds").click()
    studio.expect_saved("3 labels · 46 examples")
    assert Model.load(path).predict(["income tax"]).labels == ["cards"]


def test_a_download_is_the_same_work_again(start, visit, path, tmp_path):
    with Model.edit(path) as model:
        model.learn([{"amount": it} for it in (-7, -8, -9, 5, 6, 7)], [*"aaabbb"], record="inputs")
    studio = visit(start())
    rows = [["-£7.99", "'=1"], ["£6.10", "@x"], ["-£8.20", ""], ["£5.50", ""]]
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", rows, ["amount", "=note"]))
    studio.list_rows()
    studio.teach_in_bulk([0, 1], "=c")
    studio.expect_saved("3 labels · 8 examples")
    header, *saved = studio.download()
    assert [it[3] for it in saved] == ["user", "user", "model", "model"]

    studio.teach_in_bulk([0], "a")  # The file's label for this is now out of date.
    studio.confirm("Replace")
    saved[1][2], saved[2][2] = "b", "d"
    saved[3][0] = "5.5"  # As a spreadsheet may write it.
    studio.drop(tiny.write_csv(tmp_path / "in-labelled.csv", saved[::-1], header))
    expect(studio.shown("form .caution")).to_contain_text("to be learned: 2 labels, such as “d”")
    studio.button("Start labelling").click()
    studio.list_rows()
    studio.expect_labels([None, "d", "b", "a"])
    assert counts(path) == {"a": 4, "b": 4, "d": 1}
    again, *saved_again = studio.download()
    assert again == header
    assert [it[:2] for it in saved_again[::-1]] == [it[:2] for it in saved]
    expect(studio.shown(".rows > li").last).to_contain_text("-£7.99=note: '=1")


def test_a_typed_name_means_itself_or_its_match_in_any_case(start, visit, teach, path, tmp_path):
    teach([("pin", "not spam"), ("hello", "mug"), ("tax", "old")])
    with Model.edit(path) as model:
        model.rename("old", "new")
    studio = visit(start())
    for text, typed, label in (
        ("hi", "spam", "spam"),
        ("hey", "MUG", "mug"),
        ("form", "old", "old"),
    ):
        studio.try_text(text)
        studio.name_label(typed)
        expect(studio.shown(".verdict")).to_have_text(f"Taught{label}")
    studio.shown(".search").fill("not")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        studio.keys.press(key)
    expect(studio.shown(".verdict")).to_have_text("Taughtnot spam")
    studio.teach_in_bulk([2], "Mug")
    studio.confirm("Replace")
    studio.expect_saved()
    assert counts(path) == {"mug": 3, "new": 1, "not spam": 2}

    studio.name_label("aardvark")
    studio.expect_saved("4 labels · 6 examples")
    keys = studio.shown(".choice .name").all_inner_texts()
    studio.shown("textarea").focus()
    studio.keys.press("Control+z")
    studio.page.reload()
    studio.try_text("form")
    expect(studio.shown(".verdict")).to_have_text("Taughtaardvark")
    expect(studio.shown(".choice .name")).to_have_text(keys)
    assert keys != sorted(keys)


def test_undo_takes_that_lesson_or_says_why_not(start, visit, teach, path, monkeypatch):
    teach()
    studio = visit(start())
    for text in ("tax", "form"):
        studio.try_text(text)
        studio.lose_next("answer")
        studio.choice("cards").click()
        expect(studio.message).to_have_text(f"Taught “{text}” as “cards”.")

    def fail(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("memhead.storage.container.write", fail)
        studio.button("Undo").click()
        expect(studio.shown("#bar .notice")).to_contain_text("Not undone: Taught “form”")
        with files.lock(path):  # This lesson fails only after its undo is asked for.
            studio.choice("refunds").click()
            expect(studio.shown(".verdict")).to_have_text("Savingrefunds")
            studio.keys.press("Control+z")
        expect(studio.shown("#bar .notice")).to_contain_text("history does not have it")
    assert counts(path)["cards"] == 14
    studio.button("Dismiss").click()
    studio.page.reload()
    studio.lose_next("answer")
    studio.button("Undo").click()
    expect(studio.message).to_have_text("Undone: Taught “form” as “cards”.")
    assert counts(path)["cards"] == 13


def test_an_old_tab_cannot_change_the_next_model(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(server := start())
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", [["tax"]], ["text"]))
    studio.choice("cards").click()
    studio.expect_saved("3 labels · 37 examples")
    server.stop()
    studio.keys.press("Control+z")
    path.unlink()
    teach(tiny.texts("cards", "refunds"))
    server.start()
    expect(studio.shown("#bar .notice")).to_contain_text("meant for another model")
    expect(studio.shown(".tally")).to_have_text("0 of 1 labelled")
    expect(studio.button("Undo")).to_have_attribute("aria-disabled", "true")
    studio.choice("cards").click()
    studio.expect_saved("2 labels · 25 examples")


@pytest.mark.parametrize("waits_for", ["the server", "the lock"])
def test_a_removal_that_waits_can_be_cancelled(start, visit, teach, path, waits_for):
    teach()
    studio = visit(server := start())
    studio.open_label("cards")
    studio.button("Remove…").click()
    studio.page.get_by_label("Remove for good").check()
    if waits_for == "the server":
        server.stop()
    with files.lock(path):
        studio.dialog.get_by_role("button", name="Remove").click()
        expect(studio.dialog).to_contain_text("Waiting for the server")
        with studio.page.expect_request(lambda it: "cancel" in (it.post_data or "")):
            studio.confirm("Cancel")
        if waits_for == "the server":
            server.start()
        studio.page.evaluate("fetch('health').then(() => null)")  # The cancel has arrived by then.
    expect(studio.message).to_have_text("Cancelled: Removed “cards”. Nothing was changed.")
    assert "cards" in counts(path)


def test_a_removal_is_undone_from_the_history(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(start())
    rows = [("pin Bo", "cards"), ("hi Cy", "greetings"), ("tax", "")]
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", rows), labels="label")
    studio.open_label("cards")
    studio.button("Remove…").click()
    studio.confirm("Remove")
    for _ in range(6):
        with Model.edit(path) as model:
            model.learn(["money"], ["refunds"], align=False)
    studio.go("Upkeep", "History")
    removal = studio.shown(".history li").filter(has_text="Removed “cards”")
    expect(removal).to_contain_text("13 examples from “cards”: “")
    removal.get_by_role("button").click()
    studio.confirm("Undo it")
    studio.list_rows()
    studio.expect_labels(["cards", "greetings", None])
    assert counts(path) == {"cards": 13, "greetings": 13, "refunds": 18}


def test_several_labels_and_none_last_through_a_reload_and_a_download(
    start, visit, text_encoder, path, tmp_path
):
    studio = visit(start(text_encoder))
    studio.drop(tiny.write_csv(tmp_path / "in.csv", [["pin"], ["tax"]], ["text"]))
    studio.page.get_by_label("A row can have several labels").check()
    studio.button("Start labelling").click()
    expect(studio.shown(".subject")).to_be_visible()
    studio.page.reload()
    expect(studio.shown(".answer .check input")).to_be_checked()
    studio.button("None of these").click()
    studio.confirm("Keep them")
    expect(studio.shown(".tally")).to_have_text("1 of 2 labelled")
    header, *saved = studio.download()

    path.unlink()
    tab = visit(start(text_encoder))
    tab.drop(tiny.write_csv(tmp_path / "again.csv", saved, header))
    tab.button("Start labelling").click()
    tab.confirm("Keep them")
    tab.expect_saved("0 labels · 1 example")
    tab.list_rows()
    tab.expect_labels(["None of these" if it[2] == "user" else None for it in saved])
    assert Model.load(path).info()["multi_label"]


def test_rows_keep_the_ids_that_they_had(start, visit, text_encoder, path, tmp_path):
    file = tiny.write_csv(
        tmp_path / "in.csv", [("T1", "pin", "a"), ("T2", "tax", "b")], ["no", "text", "label"]
    )
    with Model.edit(path, encoder=text_encoder) as model:
        model.learn(file, id="no")
    studio = visit(start())
    studio.page.evaluate(_STORE_AS_BEFORE, str(path))
    studio.page.reload()
    studio.list_rows()
    studio.expect_labels([None, "b"])
    studio.drop(tiny.write_csv(file, [("T3", "pin"), ("T2", "tax"), ("T1", "pin")], ["no", "text"]))
    studio.button("Start labelling").click()
    studio.list_rows()
    studio.expect_labels([None, "b", "a"])
    studio.teach_in_bulk([0], "b")
    studio.confirm("Keep them")
    studio.expect_saved("2 labels · 3 examples")
    assert [it["id"] for it in Model.load(path).examples(label="b")] == ["T2", "T3"]


def test_a_sorted_copy_is_the_same_rows_if_the_user_says_so(start, visit, path, tmp_path):
    header = ["merchant", "amount", "label"]
    rows = [("tesco" if n % 3 else "shell", n % 2 + 7, "ab"[n % 4 == 0]) for n in range(12)]
    with Model.edit(path) as model:
        file = tiny.write_csv(tmp_path / "in.csv", rows, header)
        model.learn(file, columns={"merchant": "category", "amount": "number"}, record="inputs")
    studio, before = visit(start()), counts(path)
    copy = [*sorted(rows), ("aldi", "soon", "a"), ("", "", "a"), ("aldi", 3, "c")]
    for answer in ("Cancel", "The same rows"):
        studio.drop(tiny.write_csv(tmp_path / "sorted.csv", copy, header))
        studio.page.get_by_label("labels already").select_option("Yes, in label")
        studio.button("Start labelling").click()
        expect(studio.dialog).to_contain_text("12 read the same")
        studio.confirm(answer)
    studio.expect_saved("3 labels · 13 examples")
    assert counts(path) == before | {"c": 1}
    assert [it[3] for it in studio.download()[1:13]] == [it[2] for it in sorted(rows)]

    studio.drop(tiny.write_csv(tmp_path / "next.csv", rows[::-1], header))
    studio.page.get_by_label("labels already").select_option("Yes, in label")
    studio.button("Start labelling").click()
    studio.button("New rows").click()
    studio.confirm("Close the file")
    studio.expect_saved("3 labels · 25 examples")


def test_an_edited_download_overrules_no_later_label(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(start())
    rows = [(it, "cards") for it in ("tax", "form", "hi")] + [("pin", "")]
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", rows), labels="label")
    header, *saved = studio.download()
    studio.list_rows()
    studio.teach_in_bulk([0], "later")
    studio.confirm("Replace")
    saved[0][2], saved[1][2], saved[2][2] = "refunds", "Refunds", ""
    studio.drop(tiny.write_csv(tmp_path / "in-labelled.csv", saved, header))
    expect(studio.shown("form .caution")).to_contain_text("Emptied in the file: 1 label")
    studio.button("Start labelling").click()
    expect(studio.dialog).to_contain_text("“later” would become “refunds”")
    studio.confirm("Cancel")
    studio.list_rows()
    studio.expect_labels(["later", "refunds", "cards", None])
