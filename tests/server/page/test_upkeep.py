import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from memhead import Model
from tests import tiny


def counts(path):
    return Model.load(path).info()["labels"]


def test_labels_are_renamed_joined_and_removed_with_a_way_back(start, visit, teach, path, tmp_path):
    teach()
    studio = visit(start())
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", [["pin card"]], ["text"]))
    studio.choice("cards").click()
    studio.go("Labels")
    expect(studio.shown(".figure").last).to_have_text("100%Estimated accuracy")
    expect(studio.shown("tbody tr")).to_contain_text(["cards13", "greetings12", "refunds12"])
    before = counts(path)

    studio.button("Rename…").click()
    studio.keys.type("refunds\n")
    expect(studio.dialog).to_contain_text("use Join")
    studio.page.get_by_label("New name").fill("plastic")
    studio.confirm("Rename")
    expect(studio.shown(".split h3")).to_have_text("plastic")
    studio.button("Join…").click()
    studio.page.get_by_label("Join it into").select_option("refunds")
    expect(studio.dialog).to_contain_text("“plastic” will go. Its 13 examples will count as “ref")
    studio.confirm("Join")
    assert counts(path) == {"greetings": 12, "refunds": 25}
    studio.go("Label a file")
    assert studio.download()[1][1:3] == ["refunds", "user"]
    studio.go("Labels")
    studio.button("Remove…").click()
    expect(studio.dialog).to_contain_text("The label and its 25 examples will go")
    studio.confirm("Remove")
    assert counts(path) == {"greetings": 12}
    expect(studio.page.locator(".tally")).to_have_text("0 of 1 labelled")

    for name in ("Removed “refunds”", "Joined “plastic” into", "Renamed “cards” to"):
        studio.keys.press("Control+z")
        expect(studio.message).to_contain_text(f"Undone: {name}")
    assert counts(path) == before
    assert len(Model.load(path).examples(label="cards")) == 13
    studio.go("Label a file")
    assert studio.download()[1][1:3] == ["cards", "user"]


def test_examples_are_moved_and_erased_and_their_rows_follow(start, visit, teach, path, tmp_path):
    teach(tiny.texts("cards", "refunds"))
    studio = visit(start())
    rows = [("refund Amara", "cards"), ("pin Bo", "cards"), ("pin", "")]
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", rows), labels="label")
    (tmp_path / "in.csv").unlink()

    def users_labels():
        studio.go("Label a file")
        saved = studio.download()[1:]
        studio.go("Labels")
        return [it[2] for it in saved if it[3] == "user"]

    studio.go("Labels")
    studio.page.get_by_role("checkbox", name="refund Amara").check()
    studio.page.get_by_label("Label to move to").fill("refunds")
    studio.button("Move").click()
    expect(studio.shown(".examples li")).to_have_count(13)
    assert counts(path) == {"cards": 13, "refunds": 13}
    assert users_labels() == ["refunds", "cards"]
    studio.button("Undo").click()
    expect(studio.shown(".examples li")).to_have_count(14)
    assert users_labels() == ["cards", "cards"]
    studio.page.get_by_label("Search the examples").fill("amara")
    expect(studio.shown(".examples li")).to_have_count(1)
    studio.page.get_by_role("checkbox", name="refund Amara").check()
    studio.button("Erase").click()
    studio.confirm("Erase")
    assert counts(path) == {"cards": 13, "refunds": 12}
    assert not any(b"Amara" in it.read_bytes() for it in path.parent.rglob("*") if it.is_file())
    with Model.edit(path) as model:
        model.relabel({model.examples(search="pin Bo")[0]["id"]: "pins"})
    assert users_labels() == ["pins"]


def test_likely_wrong_labels_are_fixed_or_confirmed(start, visit, teach, path):
    wrong = [("refund money back", "cards"), ("hello hi hey", "refunds")]
    teach(tiny.texts("cards", "refunds", "greetings") + wrong)
    studio = visit(start())
    studio.go("Upkeep")
    suspects = studio.shown(".suspects > li")
    suspects.filter(has_text=wrong[0][0]).get_by_text("Change to “refunds”").click()
    suspects.filter(has_text=wrong[1][0]).get_by_text("Keep “refunds”").click()
    studio.expect_saved()
    assert counts(path) == {"cards": 12, "greetings": 12, "refunds": 14}
    studio.page.reload()
    expect(studio.shown(".empty")).to_contain_text("None found")


def test_a_new_topic_is_named_in_one_step_and_any_lesson_undone(
    start, visit, teach, path, tmp_path
):
    teach()
    rows = [[text] for text in {it for it, _ in tiny.texts("cards", "taxes", n_rows=20, seed=1)}]
    studio = visit(start())
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", sorted(rows), ["text"]))
    studio.go("Upkeep", "New topics")
    studio.page.get_by_label("Name of this topic").first.fill("taxes")
    studio.keys.press("Enter")
    expect(studio.shown(".topics .tag")).to_have_text("Taught as “taxes”")
    studio.expect_saved()
    taught = [it["input"]["input"] for it in Model.load(path).examples(label="taxes")]
    assert len(taught) >= 5
    assert set(" ".join(taught).split()) <= set(tiny.TOPICS["taxes"])

    with Model.edit(path) as model:
        model.learn(["good evening"], ["greetings"])
    studio.button("History").click()
    names = ["Taught “good evening” as “greetings”", f"Taught {len(taught)} examples as “taxes”"]
    expect(studio.shown(".history .what")).to_have_text([*names, "Taught 36 examples"])
    studio.shown(".history button").nth(1).click()
    studio.confirm("Undo it")
    assert counts(path) == {"cards": 12, "greetings": 13, "refunds": 12}
    expect(studio.page.locator(".tally")).to_contain_text(f"0 of {len(rows)} labelled")
    studio.shown(".history li").filter(has_text="Undone").get_by_role("button").click()
    studio.confirm("Redo it")
    assert counts(path)["taxes"] == len(taught)


def test_none_of_these_is_kept_up_like_a_label(start, visit, teach, path):
    teach(
        [*tiny.texts("cards", "refunds", "greetings"), ("hi hey", "cards")], none_label="greetings"
    )
    studio = visit(start())
    studio.go("Upkeep")
    studio.button("Change to “None of these”").click()
    expect(studio.message).to_have_text("Moved “hi hey” from “cards” to “None of these”.")
    assert Model.load(path).info()["none_rows"] == 13
    studio.button("Undo").click()
    expect(studio.button("Keep “cards”")).to_be_visible()
    studio.button("History").click()
    expect(studio.shown(".history li").last).to_contain_text("12 examples as “None of these”")


def test_the_target_and_the_report(start, visit, teach, path):
    teach(tiny.texts("cards", "refunds", n_rows=40))
    studio = visit(start())
    studio.go("Upkeep", "Accuracy")
    studio.page.get_by_label("Percent of answers").fill("99.9")
    studio.keys.press("Enter")
    expect(studio.shown(".card .notice")).to_contain_text("too few")
    assert "`" not in studio.shown(".card .notice").inner_text()
    assert re.search(
        r"99\.9% .* A target of \d\d% would", studio.shown(".card .notice").inner_text()
    )
    studio.page.get_by_label("Percent of answers").fill("80")
    studio.keys.press("Enter")
    expect(studio.message).to_have_text("Asked for answers that are right 80% of the time.")
    target = Model.load(path).info()["target"]
    assert target["precision"] == 0.8
    alone, right = studio.shown(".figure strong").all_inner_texts()
    assert (int(alone[:-1]), right) == (pytest.approx(100 * target["coverage"], abs=1), "80%")
    expect(studio.shown(".empty")).to_contain_text("No test yet")
    with Model.edit(path) as model:
        model.learn(
            ["pin lost lost", "back repay repay", "stolen"], ["cards", "refunds", "refunds"]
        )
    studio.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(studio.shown(".card").last).to_contain_text("it was right on 67% of 3 rows")
    assert studio.shown(".plot img").evaluate("it => it.decode().then(() => it.naturalWidth)") > 0
    studio.button("Undo").click()
    expect(studio.shown(".figure")).to_have_count(0)
    assert Model.load(path).info()["target"] is None


@pytest.mark.parametrize("is_adapted", [False, True])
def test_removing_says_what_tuned_weights_may_keep(start, visit, teach, path, is_adapted):
    stored = Path(__file__).parents[2] / "fixtures/adapted-4"
    if is_adapted:
        shutil.copy(stored / "graph.memhead", path)
        shutil.copytree(stored / "graph.memhead.log", f"{path}.log")
    else:
        teach()
    server = start(stored / "graph" if is_adapted else None)
    studio, row = visit(server), Model.load(path).examples()[0]
    studio.open_label(row["label"])
    studio.shown(".examples li").first.get_by_role("checkbox").check()
    for opener, title in (("Erase", "for good?"), ("Remove…", "will go")):
        studio.button(opener).click()
        expect(studio.dialog).to_contain_text(title)
        assert ("tuned weights" in studio.dialog.inner_text()) == is_adapted
        studio.page.keyboard.press("Escape")
    for route, body in {
        "erase": {"ids": [row["id"]]},
        "forget": {"labels": [row["label"]]},
    }.items():
        answer = studio.page.request.post(server.url + route, data=body)
        assert answer.ok
        assert ("tuned weights" in answer.json().get("note", "")) == is_adapted
