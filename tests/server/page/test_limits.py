"""Large files, long texts, a browser with no room, and messages that were written for programs."""

import ast
import re
import threading
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect

import memhead
from memhead.model.ask import inbox
from tests import tiny

_FILL_STORAGE = """() => {
    const refuse = () => { throw new DOMException("Full", "QuotaExceededError"); };
    IDBObjectStore.prototype.put = Storage.prototype.setItem = refuse;
}"""
_IS_CUT = """all => all.filter(it => it.scrollWidth > it.clientWidth + 1
    || (it.scrollHeight > it.clientHeight + 2 && getComputedStyle(it).overflowY === "hidden")
).map(it => it.className)"""


def test_a_row_is_labelled_and_downloaded_while_the_file_is_read(
    start, visit, text_encoder, tmp_path, monkeypatch
):
    may_go_on, real = threading.Event(), inbox.Inbox.with_rows

    def slowly(self, *given, **options):
        assert not self.rows or may_go_on.wait(20)
        return real(self, *given, **options)

    monkeypatch.setattr(inbox.Inbox, "with_rows", slowly)
    studio = visit(start(text_encoder))
    rows = [[text] for text, _ in tiny.texts("cards", "taxes", n_rows=260)]
    studio.open_table(tiny.write_csv(tmp_path / "in.csv", rows, ["Body"]))
    studio.name_label("first")
    studio.confirm("Keep them")
    studio.expect_saved("1 label · 1 example")
    studio.button("Download").click()
    expect(studio.shown(".preparing")).to_contain_text("Preparing the download: read 250 of 520")
    early = studio.download("Download now, with the guesses so far")
    assert [it[1] for it in early if it[2] == "user"] == ["first"]
    expect(studio.shown(".workbench .notice")).to_contain_text("lacks the model’s for")
    may_go_on.set()
    expect(studio.shown(".reading")).to_have_text("Read 520 rows")
    studio.name_label("second")
    studio.expect_saved("2 labels · 2 examples")
    assert len(studio.download()) == 521
    expect(studio.shown(".notice")).to_have_count(0)


def test_parquet_is_read_up_to_the_limit_in_a_browser_with_no_room(
    start, visit, teach, tmp_path, monkeypatch
):
    teach()
    monkeypatch.setattr(inbox, "MOST_ROWS", 3)
    pd.DataFrame({"text": ["pin", "tax", "hi", "money"], "n": [1, None, 3, 4]}).to_parquet(
        tmp_path / "in.parquet"
    )
    studio = visit(start())
    studio.open_table(tiny.write_csv(tmp_path / "old.csv", [["hello"]], ["text"]))
    studio.page.evaluate(_FILL_STORAGE)
    studio.drop(tmp_path / "in.parquet")
    expect(studio.shown("form .caution")).to_contain_text("Only its first 3 rows are here")
    studio.button("Start labelling").click()
    expect(studio.shown(".workbench .caution")).to_contain_text("no room to keep the file")
    studio.choice("cards").click()
    studio.expect_saved("3 labels · 37 examples")
    assert [it[:2] for it in studio.download()[1:]] == [["pin", "1"], ["tax", ""], ["hi", "3"]]
    studio.page.reload()
    expect(studio.shown(".empty")).to_contain_text("Work through a file")
    studio.open_table(tmp_path / "in.parquet")
    expect(studio.shown(".tally")).to_have_text("1 of 3 labelled")


def test_the_first_row_is_a_header_only_if_the_user_agrees(start, visit, teach, tmp_path):
    teach()
    (tmp_path / "in.csv").write_text("lost card\nrefund\n")
    studio = visit(start())
    studio.drop(tmp_path / "in.csv")
    expect(studio.shown("form h3")).to_have_text("in.csv 2 rows")
    studio.page.get_by_label("The first row names the columns").click()
    expect(studio.shown("form h3")).to_have_text("in.csv 1 row")


def test_long_texts_and_labels_can_be_read_on_a_phone_with_large_text(start, visit, teach):
    label, text = "a_very_long_name_" * 5 + "end", "lost card " * 60 + "finally"
    teach([(text, label), *tiny.texts("refunds", n_rows=3)])
    studio = visit(start(), width=360)
    studio.page.evaluate("document.documentElement.style.fontSize = '200%'")

    def check(selector):
        expect(studio.shown(selector).first).to_contain_text(label)
        assert studio.shown(f"{selector}, .tag, .example").evaluate_all(_IS_CUT) == []
        assert studio.page.evaluate("document.documentElement.scrollWidth") <= 360

    studio.try_text(text)
    check(".headline")
    studio.shown(".quotes .link").first.press("Enter")
    expect(studio.shown(".quotes li").first).to_contain_text(text)
    studio.go("Labels")
    check(".split h3")
    studio.go("Upkeep", "History")
    check(".history li")


def test_no_message_names_a_python_call(start, visit):
    messages = set()
    for layer in ("data", "encoders", "storage", "record", "model", "server"):
        for file in Path(memhead.__file__).with_name(layer).rglob("*.py"):
            tree = ast.parse(file.read_text(encoding="utf-8"))
            docstrings = {id(it.value) for it in ast.walk(tree) if isinstance(it, ast.Expr)}
            texts = (it for it in ast.walk(tree) if isinstance(it, ast.Constant))
            messages |= {str(it.value) for it in texts if id(it) not in docstrings}
    code = re.compile(r"`\w|Model\.[a-z]|\w=True|pathlib")
    own = "The model has no label 'x=`y`'. Use `again=True`."
    *shown, kept = visit(start()).page.evaluate(
        "async (all) => all.map((await import('./page/api.js')).withoutCode)",
        [*filter(code.search, sorted(messages)), own],
    )
    assert len(shown) > 50
    assert [it for it in shown if code.search(it)] == []
    assert kept == "The model has no label 'x=`y`'."
