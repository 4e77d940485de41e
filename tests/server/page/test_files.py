import pytest
from playwright.sync_api import expect

from memhead import Model
from tests import tiny
from tests.model.test_tables import orders

SURE = [[f"{text} {text}"] for text, _ in tiny.texts("cards", "refunds")[7:17]]


def test_a_file_is_labelled_by_keyboard_and_survives_a_reload(start, visit, teach, tmp_path):
    teach()
    rows = [[f"T{n}", text, "=1+1"] for n, (text,) in enumerate(SURE)]
    rows[:0] = [["", "", ""], ["T", "", "-5"]]
    rows += [["Tx", "income tax form", 'a "b",\nc']]
    studio = visit(start())
    studio.drop(tiny.write_csv(tmp_path / "in.csv", rows, ["Ticket No", "Body", "@note"]))
    expect(studio.button("Start labelling")).to_be_focused()
    studio.keys.press("Enter")
    text, tally = studio.shown(".subject .text"), studio.shown(".tally")
    expect(text).to_have_text("income tax form")  # The least sure comes first, and no blank.
    expect(studio.shown(".aside")).to_contain_text("Set aside: 2 blank rows")
    studio.keys.type("=taxes\n")
    expect(tally).to_have_text("1 of 11 labelled")
    skipped = text.inner_text()
    studio.keys.press("ArrowRight")
    expect(studio.shown(".verdict")).to_contain_text("Answer")
    accepted = text.inner_text()
    studio.keys.press("Enter")
    studio.expect_saved()
    place = studio.shown(".steer .hint").inner_text()

    studio.page.reload()
    expect(tally).to_have_text("2 of 11 labelled · 1 skipped")
    expect(studio.shown(".steer .hint")).to_have_text(place)
    for earlier in (accepted, skipped, "income tax form"):
        studio.keys.press("ArrowLeft")
        expect(text).to_have_text(earlier)
    expect(studio.shown(".verdict")).to_have_text("Taught=taxes")

    header, *saved = (it[:-1] for it in studio.download())
    assert header == ["Ticket No", "Body", "'@note", "label", "decided_by", "confidence"]
    assert saved[:2] == [[""] * 6, ["T", "", "-5", "", "", ""]]
    assert saved[-1] == [*rows[-1], "'=taxes", "user", ""]
    assert [it[2:4] for it in saved[2:-1]] == [["'=1+1", "cards"]] * 5 + [["'=1+1", "refunds"]] * 5
    assert [it[1] for it in saved[2:-1] if it[4] != "model"] == [accepted]


def test_the_list_filters_sorts_and_accepts_in_bulk(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(start(), width=360)
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", [*SURE, ["income tax"]], ["text"]))
    studio.button("All rows").click()
    lines = studio.shown(".rows > li")
    expect(lines.first).to_have_text("income taxUnknown")
    studio.page.get_by_label("Order").last.select_option("Surest first")
    expect(lines.last).to_have_text("income taxUnknown")
    studio.shown(".tools select").nth(1).select_option("refunds")
    studio.page.get_by_label("Select all 5").check()
    studio.button("Accept 5 guesses").click()
    studio.expect_saved()
    assert Model.load(path).info()["labels"]["refunds"] == 17
    expect(studio.shown(".tally")).to_have_text("5 of 11 labelled")
    studio.shown(".tools select").nth(1).select_option("Any")
    studio.shown(".tools select").first.select_option("Not labelled yet")
    expect(lines).to_have_count(6)
    studio.button("Undo").click()
    expect(studio.message).to_have_text("Undone: Taught 5 examples as “refunds”.")
    studio.button("Sort again").click()
    expect(lines).to_have_count(11)
    studio.shown("[type=search]").fill("TAX")
    studio.shown(".rows .open").click()
    expect(studio.shown(".subject")).to_have_text("income tax")
    assert studio.page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_empty_model_takes_its_columns_and_labels_from_a_table(start, visit, path, tmp_path):
    frame = orders().drop_duplicates().iloc[::2].head(40).reset_index(drop=True)
    frame.loc[30:, "label"] = ""
    frame.assign(unused=1).to_csv(tmp_path / "orders.csv", index=False)
    studio = visit(start())
    studio.drop(tmp_path / "orders.csv")
    studio.page.get_by_label("Use unused as").select_option("Don’t use")
    studio.page.get_by_label("labels already").select_option("Yes, in label")
    studio.button("Start labelling").click()
    studio.confirm("Keep them")
    expect(studio.shown(".tally")).to_have_text("30 of 40 labelled")
    studio.expect_saved(f"{frame['label'][:30].nunique()} labels · 30 examples")
    assert Model.load(path).info()["columns"].keys() == {"price", "delivery", "wrapped"}
    expect(studio.shown(".verdict")).not_to_contain_text("Taught")
    header, *saved = studio.download()
    assert header[-4:] == ["new_label", "new_decided_by", "new_confidence", "new_row_key"]
    assert {it[-3] for it in saved[:30]} == {"user"}
    assert "model" in {it[-3] for it in saved[30:]}


@pytest.mark.parametrize(
    ("content", "answer", "value"),
    [
        ("x;y\n1.250;a\n2,5;b\n", None, "1250"),
        ('x,y\n"1,250",a\n2,b\n', "1.25, with decimals", 1.25),
    ],
)
def test_a_number_means_what_it_does_in_its_file(
    start, visit, path, tmp_path, content, answer, value
):
    with Model.edit(path) as model:
        model.learn([{"x": 1.5}, {"x": 2.5}], ["a", "b"], record="inputs")
    (tmp_path / "in.csv").write_text(content)
    studio = visit(start())
    studio.drop(tmp_path / "in.csv")
    studio.button("Start labelling").click()
    if answer:
        studio.page.get_by_label("What does “1,250” mean").select_option(answer)
        studio.button("Start labelling").click()
    studio.button("All rows").click()
    studio.shown(".rows .open").filter(has_text="250").click()
    studio.name_label("c")
    studio.expect_saved("3 labels · 3 examples")
    assert Model.load(path).examples(label="c")[0]["input"] == {"x": value}


def test_a_files_own_labels_are_learned_before_its_first_row(
    start, visit, text_encoder, path, tmp_path
):
    rows = [(text, f"{label}; all") for text, label in tiny.texts("cards", "refunds")]
    rows = [(*it, "user") for it in rows] + [("tax", "'=taxes", "user"), ("pin", "cards", "model")]
    studio = visit(start(text_encoder))
    studio.drop(tiny.write_csv(tmp_path / "in.csv", rows, ["text", "label", "decided_by"]))
    expect(studio.page.get_by_label("A row can have several labels")).to_be_checked()
    studio.button("Start labelling").click()
    studio.confirm("Keep them")
    expect(studio.shown(".subject .text")).to_have_text("pin")
    assert Model.load(path).labels == ["=taxes", "all", "cards", "refunds"]


def test_labelling_goes_on_while_the_server_is_away(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(server := start())
    rows = [["income tax"], ["tax form"], ["deadline"]]
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", rows, ["text"]))
    server.stop()
    studio.keys.type("taxes\ntaxes\n")
    expect(studio.shown("#saving")).to_have_text("2 changes not saved yet")
    expect(studio.shown("#trouble")).to_contain_text("cannot be reached")
    server.start()  # It no longer has the file's rows.
    studio.expect_saved("4 labels · 38 examples")
    expect(studio.shown(".evidence")).to_contain_text("Closest examples of “taxes”")
    studio.keys.type("taxes\n")
    expect(studio.shown(".empty")).to_contain_text("All done")


def test_two_tabs_share_a_file_and_what_was_not_saved(start, visit, teach, path, tmp_path):
    teach()
    first = visit(server := start())
    first.open_table(tiny.write_csv(tmp_path / "in.csv", [["tax"], ["form"], ["income"]], ["text"]))
    first.page.route("**/studio/changes", lambda _: None)  # Nothing is sent.
    first.keys.type("taxes\n")
    expect(first.shown("#saving")).to_have_text("Saving…")
    second = visit(server)
    second.expect_saved("4 labels · 37 examples")
    second.go("Label a file")
    expect(second.shown(".tally")).to_have_text("1 of 3 labelled")
    second.name_label("taxes")
    second.expect_saved("4 labels · 38 examples")
    expect(first.shown(".tally")).to_have_text("2 of 3 labelled")
    second.button("Close").click()
    second.confirm("Close the file")
    expect(first.shown(".empty")).to_contain_text("Work through a file")


def test_what_cannot_be_read_is_named(start, visit, teach, tmp_path):
    teach()
    studio = visit(start(), width=360)
    studio.drop(("huge.csv", 33_000_000))
    expect(studio.shown(".notice")).to_contain_text("huge.csv cannot be read: it has 33 MB")
    studio.drop(("a.png", 9))
    expect(studio.shown(".notice")).to_contain_text("This model reads texts")
    (tmp_path / "a.csv").write_text("id,text\n1,lost card\n2,hello,there\n3,refund\n")
    studio.open_table(tmp_path / "a.csv")
    expect(studio.shown(".aside")).to_contain_text("1 unreadable rowRow 2: line 3")
    expect(studio.shown(".tally")).to_have_text("0 of 2 labelled")


def test_an_undone_row_is_back_before_the_server_answers(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(start())
    rows = [(it,) for it in ("lost card Amara", "refund money Bo", "hello Chen")]
    studio.open_table(tiny.write_csv(tmp_path / "inbox.csv", rows, ("text",)))
    first = (subject := studio.shown(".workbench .subject")).inner_text()
    studio.keys.type("wrong\n")
    studio.expect_saved("4 labels · 37 examples")
    held = []
    studio.page.route("**/studio/changes", lambda it: held.append(it), times=1)
    studio.keys.press("Control+z")
    expect(subject).to_have_text(first)
    studio.keys.type("slowly ")
    while not held:
        studio.page.wait_for_timeout(20)
    held[0].continue_()
    studio.expect_saved("3 labels · 36 examples")
    studio.keys.type("typed\n")
    studio.expect_saved("4 labels · 37 examples")
    (row,) = Model.load(path).examples(label="slowly typed")
    assert list(row["input"].values()) == [first]
