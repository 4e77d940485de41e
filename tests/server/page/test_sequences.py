"""Random actions in two tabs, with lost messages and restarts. MEMHEAD_PAGE_RUNS asks for more."""

import os
import random

import pytest
from playwright.sync_api import expect

from memhead import Model
from tests import tiny

RUNS = int(os.environ.get("MEMHEAD_PAGE_RUNS", "0"))
TEXTS = ["pin", "pin", "tax form", "money", "pin", "hello"]
NAMES = ["cards", "refunds", "taxes", "dues"]


class Run:
    """It keeps its own account of the labels, so that all three cannot be wrong together."""

    def __init__(self, tabs, server, path, seed):
        self.tabs, self.server, self.path, self.rng = tabs, server, path, random.Random(seed)
        self.ids = [it[-1].partition("~")[0] for it in tabs[0].download()[1:]]
        self.labels = self.recorded()
        self.done, self.undone = [], []
        """Each step's tab, and all labels before and after it. Only the last is sure to undo."""

    def recorded(self):
        return {it["id"]: it["label"] for it in Model.load(self.path).examples()}

    def step(self):
        tab = self.rng.choice(self.tabs)
        actions = [self.pick, self.bulk, self.rename, self.join, self.remove, self.move]
        action = self.rng.choice([*actions, self.pick, *[self.undo] * 3, *[self.redo] * 2])
        mishap = self.rng.choice([None, None, "answer", "answer", "request", "restart", "reload"])
        print(self.tabs.index(tab), action.__name__, mishap, self.labels)
        tab.page.bring_to_front()
        if mishap == "restart":
            self.server.stop()
            self.server.start()
        elif mishap == "reload":
            tab.page.reload()
            tab.list_rows()
        elif mishap:
            tab.lose_next(mishap)
        before, after = self.labels, action(tab)
        tab.page.wait_for_function("() => !document.querySelector('dialog')")
        tab.expect_saved()
        tab.page.unroute("**/studio/changes")
        self.labels = self.recorded()
        if after is not None:
            assert self.labels == after
        if action not in (self.undo, self.redo) and after != before:
            self.done.append((tab, before, after))
            self.undone.clear()
        self.check(tab)

    def check(self, tab):
        rows = [self.labels.get(it) for it in self.ids]
        assert Model.load(self.path).info()["rows"] == len(self.labels)
        for own in self.tabs:
            own.go("Label a file", "All rows")
            own.expect_labels(rows)
            expect(own.page.locator("#summary")).to_contain_text(f" {len(self.labels)} example")
        assert [it[1] if it[2] == "user" else None for it in tab.download()[1:]] == rows

    def pick(self, tab):
        row, name = self.rng.randrange(len(TEXTS)), self.rng.choice(NAMES)
        tab.shown(".rows .open").nth(row).click()
        tab.name_label(name.upper() if name in self.labels.values() else name)
        return self.labels | {self.ids[row]: name}

    def bulk(self, tab):
        rows, name = self.rng.sample(range(len(TEXTS)), 3), self.rng.choice(NAMES)
        tab.teach_in_bulk(rows, name)
        if any(self.labels.get(self.ids[row], name) != name for row in rows):
            tab.confirm("Replace")
        return self.labels | {self.ids[row]: name for row in rows}

    def two_labels(self, tab):
        names = sorted(set(self.labels.values()))
        if len(names) < 2:
            return None, None
        old, other = self.rng.sample(names, 2)
        tab.open_label(old)
        return old, other

    def rename(self, tab):
        free = [it for it in NAMES if it not in self.labels.values()]
        if not (free and (old := self.two_labels(tab)[0])):
            return self.labels
        tab.button("Rename…").click()
        tab.page.get_by_label("New name").fill(new := self.rng.choice(free))
        tab.confirm("Rename")
        return {key: new if it == old else it for key, it in self.labels.items()}

    def join(self, tab):
        old, new = self.two_labels(tab)
        if old:
            tab.button("Join…").click()
            tab.page.get_by_label("Join it into").select_option(new)
            tab.confirm("Join")
        return {key: new if it == old else it for key, it in self.labels.items()}

    def remove(self, tab):
        if old := self.two_labels(tab)[0]:
            tab.button("Remove…").click()
            tab.confirm("Remove")
        return {key: it for key, it in self.labels.items() if it != old}

    def move(self, tab):
        old, new = self.two_labels(tab)
        if not old:
            return self.labels
        own = [key for key, it in self.labels.items() if it == old]
        expect(tab.shown(".examples li")).to_have_count(len(own))
        tab.shown(".examples input").first.check()
        tab.page.get_by_label("Label to move to").fill(new)
        tab.button("Move").click()
        return self.labels | {own[0]: new}

    def undo(self, tab):
        return self.turn(tab, "Undo", self.done, self.undone, 1)

    def redo(self, tab):
        return self.turn(tab, "Redo", self.undone, self.done, 2)

    def turn(self, tab, verb, source, target, side):
        """Under another tab's later steps it may be refused, and must then change nothing."""
        if tab.button(verb).get_attribute("aria-disabled") == "true":
            assert not (source and source[-1][0] is tab)
            return self.labels
        tab.button(verb).click()
        tab.expect_saved()
        if source and source[-1][0] is tab:
            expect(tab.message).to_contain_text(f"{verb}ne: ")
            target.append(source.pop())
            return target[-1][side]
        self.done, self.undone = [], []
        return None if f"{verb}ne: " in tab.message.inner_text() else self.labels


@pytest.mark.parametrize("seed", range(1, RUNS + 1) if RUNS else [0])
def test_the_screen_the_download_and_the_model_agree(start, visit, teach, path, tmp_path, seed):
    teach(tiny.texts("cards", "refunds", n_rows=2))
    first = visit(server := start())
    first.open_table(tiny.write_csv(tmp_path / "in.csv", [[it] for it in TEXTS], ["text"]))
    tabs = [first, visit(server)]
    for tab in tabs:
        tab.list_rows()
    run = Run(tabs, server, path, seed)
    for _ in range(40 if RUNS else 8):
        run.step()
