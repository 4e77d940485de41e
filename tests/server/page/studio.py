"""What a user does on the page."""

import base64
import csv
import mimetypes
from pathlib import Path

from playwright.sync_api import expect

_DROP = """async (files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, type, bytes] of files) {
        const content = typeof bytes === "number"
            ? new Uint8Array(bytes) : Uint8Array.from(atob(bytes), (it) => it.charCodeAt(0));
        dataTransfer.items.add(new File([content], name, { type }));
    }
    const event = new Event("drop", { bubbles: true, cancelable: true });
    document.body.dispatchEvent(Object.assign(event, { dataTransfer }));
}"""
_SECOND_CLICK = """({ x, y, width, height }) => {
    const event = new MouseEvent("click", { bubbles: true, cancelable: true, detail: 2 });
    document.elementFromPoint(x + width / 2, y + height / 2).dispatchEvent(event);
}"""
_HAS_LABELS = """(labels) => {
    const tags = [...document.querySelectorAll(".workbench .rows .tag")];
    const shown = tags.map((it) => (it.dataset.tone === "good" ? it.textContent : null));
    return JSON.stringify(shown) === JSON.stringify(labels);
}"""


class Studio:
    def __init__(self, page, downloads):
        self.page, self.keys, self._downloads = page, page.keyboard, downloads
        self.is_firefox = page.context.browser.browser_type.name == "firefox"
        self.message, self.dialog = page.locator("#message"), page.get_by_role("dialog")

    def shown(self, selector):
        return self.page.locator(selector).locator("visible=true")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def choice(self, label):
        return self.shown(".choice").filter(has=self.page.get_by_text(label, exact=True))

    def go(self, screen, part=None):
        self.page.get_by_role("link", name=screen, exact=True).click()
        if part:
            self.button(part).click()

    def confirm(self, name):
        self.dialog.get_by_role("button", name=name, exact=True).click()
        expect(self.dialog).to_have_count(0)

    def try_text(self, text):
        self.shown("textarea").fill(text)
        self.keys.press("Enter")
        expect(self.shown(".subject .text")).to_have_text(text)

    def name_label(self, label):
        self.shown(".search").fill(label)
        self.keys.press("Enter")

    def expect_saved(self, summary=None):
        if summary:
            expect(self.page.locator("#summary")).to_have_text(summary)
        expect(self.page.locator("#saving")).to_have_text("Saved")

    def drop(self, *files):
        """Each is a path, or a name with a number of bytes."""
        pairs = [
            (it.name, base64.b64encode(it.read_bytes()).decode()) if isinstance(it, Path) else it
            for it in files
        ]
        typed = [[name, mimetypes.guess_type(name)[0] or "", content] for name, content in pairs]
        self.page.evaluate(_DROP, typed)

    def open_table(self, path, labels=None):
        self.drop(path)
        if labels:
            self.page.get_by_label("labels already").select_option(f"Yes, in {labels}")
        self.button("Start labelling").click()
        expect(self.shown(".workbench .subject")).to_be_visible()

    def list_rows(self):
        self.go("Label a file", "All rows")
        self.shown(".tools select").last.select_option("As they came")

    def teach_in_bulk(self, rows, label):
        for row in rows:
            self.shown(".rows .tick input").nth(row).check()
        self.shown(".bulk [list]").fill(label)
        self.keys.press("Enter")

    def expect_labels(self, labels):
        """The list has these as the user's, with None for a row that has none."""
        self.page.wait_for_function(_HAS_LABELS, arg=labels)

    def open_label(self, label):
        self.go("Labels")
        self.shown(".labels").get_by_role("button", name=label, exact=True).click()

    def lose_next(self, what):
        """The next change's "request" or "answer" is lost on the way."""

        def lose(route):
            if what == "answer":
                route.fetch()
            route.abort()

        self.page.route("**/studio/changes", lose, times=1)

    def download(self, button="Download"):
        """It watches the folder, since Firefox's driver tells of no download."""
        before = set(self._downloads.iterdir())
        self.button(button).click()
        for _ in range(1000):
            self.page.wait_for_timeout(20)
            new = [*set(self._downloads.iterdir()) - before]
            if len(new) == 1 and new[0].suffix in ("", ".csv") and new[0].stat().st_size:
                with new[0].open(encoding="utf-8-sig", newline="") as file:
                    return list(csv.reader(file))
        raise TimeoutError("No file was downloaded.")

    def double_click(self, locator):
        if not self.is_firefox:
            return locator.dblclick(delay=60)
        # Its driver never counts a click as the second, as it does a real mouse's.
        locator.scroll_into_view_if_needed()
        box = locator.bounding_box()
        locator.click()
        return self.page.evaluate(_SECOND_CLICK, box)

    def expect_in_sight(self, locator):
        """On screen, and not under either bar."""
        expect(locator).to_be_visible()
        assert locator.evaluate("""(node) => {
            const { x, y, width, height } = node.getBoundingClientRect();
            const at = (top) => document.elementFromPoint(x + width / 2, top);
            return [y + 2, y + height - 2].every((top) => node.contains(at(top)));
        }""")
