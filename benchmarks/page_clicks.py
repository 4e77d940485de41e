"""From a click on a label to the next row on screen, with 5,000 rows and 150 labels."""

from __future__ import annotations

import csv
import shutil
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.measuring import data_folder, print_table, texts
from memhead import Model

ROWS, TAUGHT_A_LABEL, CLICKS = 5000, 20, 30
PAUSES = {"A click a second": 1.0, "Four clicks a second": 0.25}

_WATCH = """() => {
    const row = document.querySelector(".steer .hint"), saving = document.querySelector("#saving");
    let clicked = 0;
    Object.assign(window, { shown: [], saved: [] });
    document.addEventListener("click", (event) => (clicked = event.timeStamp), true);
    // A task that is queued in a frame's callback runs once that frame is painted.
    const note = () => shown.push(performance.now() - clicked);
    new MutationObserver(() => requestAnimationFrame(() => setTimeout(note)))
        .observe(row, { childList: true });
    const onSave = () => saving.textContent === "Saved" && saved.push(performance.now() - clicked);
    new MutationObserver(onSave).observe(saving, { childList: true });
}"""


def prepare(data: Path, folder: Path) -> None:
    """A model of CLINC150's intents, and a file of other requests."""
    messages, labels = texts(data / "clinc150/train.csv")
    places = np.random.default_rng(0).permutation(len(labels))
    own = (places[np.array(labels)[places] == label] for label in sorted(set(labels)))
    taught = np.concatenate([it[:TAUGHT_A_LABEL] for it in own])
    with Model.edit(folder / "m") as model:
        model.learn([messages[it] for it in taught], [labels[it] for it in taught], record="inputs")
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        others = places[~np.isin(places, taught)][:ROWS]
        csv.writer(file).writerows([["text"], *([messages[it]] for it in others)])


def click_through(page: Page, pause: float) -> list[str]:
    page.evaluate("shown.length = saved.length = 0")
    for _ in range(CLICKS):
        page.locator(".workbench .choice").first.click()
        page.wait_for_timeout(1000 * pause)
    expect(page.locator("#saving")).to_have_text("Saved")
    shown, saved = page.evaluate("[shown, saved]")
    if len(shown) != CLICKS:
        raise RuntimeError(f"{CLICKS} clicks showed {len(shown)} rows.")
    return [f"{it:.0f}" for it in (np.median(shown), max(shown), np.median(saved))]


def measure(page: Page, file: Path) -> None:
    page.set_input_files(".try [data-kind=table]", file)
    page.get_by_role("button", name="Start labelling").click()
    start = time.perf_counter()
    expect(page.locator(".workbench .choice").first).to_be_visible()
    print(f"The first row came after {time.perf_counter() - start:.1f} s.")
    page.evaluate(_WATCH)
    rows = [["While the file is being encoded", *click_through(page, 0.25)]]
    expect(page.locator(".workbench .reading-note .reading")).to_have_text(f"Read {ROWS:,} rows")
    rows += ([name, *click_through(page, pause)] for name, pause in PAUSES.items())
    print_table(("", "Next row: median, ms", "Slowest, ms", "Saved: median, ms"), rows)


def main() -> None:
    data = data_folder(__doc__)
    expect.set_options(timeout=120_000)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        prepare(data, folder := Path(name))
        command = [sys.executable, "-m", "memhead", "serve", str(folder / "m"), "--port", "0"]
        with Popen(command, stdout=DEVNULL, stderr=PIPE, text=True) as server:
            try:
                assert server.stderr
                address = next(it for it in server.stderr if "http://" in it).split()[-1]
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                (page := browser.new_page()).goto(address)
                measure(page, folder / "rows.csv")
            finally:
                server.kill()


if __name__ == "__main__":
    main()
