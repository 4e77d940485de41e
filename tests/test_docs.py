"""The examples of the README and the guides, run as they are printed."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from memhead import MemheadError, Model
from tests import tiny
from tests.model.test_tables import orders

ROOT = Path(__file__).parents[1]
GUIDES = [
    *(f"guides/{it}" for it in ("tickets", "photos", "tables", "deploying")),
    *(f"reference/{it}" for it in ("decisions", "following", "memory-head", "models")),
]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def sample_files(memhead, monkeypatch, text_encoder, image_encoder):
    monkeypatch.setattr("memhead.encoders.hub.DEFAULT_TEXT", str(text_encoder))
    monkeypatch.setattr("memhead.encoders.hub.DEFAULT_IMAGE", str(image_encoder))
    for seed, name in enumerate(("tickets", "held-out", "tonight", "inbox", "corrections")):
        texts = tiny.texts(*tiny.TOPICS, seed=seed)
        rows = [
            (f"T{seed}-{n}", text.split()[0], text, label) for n, (text, label) in enumerate(texts)
        ]
        tiny.write_csv(f"{name}.csv", rows, ("id", "subject", "body", "label"))
    tiny.write_csv("fixes.csv", [("T0-0", "refunds")], ("id", "label"))
    for seed, name in enumerate(("orders", "new-orders")):
        frame = orders(seed=seed).rename(columns={"label": "kind"})
        frame.to_csv(f"{name}.csv", index_label="order_id")
    for seed, name in enumerate(("examples", "camera")):
        for colour in ("red", "blue"):
            tiny.write_photos(Path(name, colour), colour, 10, seed=seed)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{guide}.md" for guide in GUIDES)])
def test_the_commands_and_programs_run(page, memhead, sample_files):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("memhead ")
    ]
    programs = blocks(page, "python")
    assert commands or programs
    for command in commands:
        assert memhead(*command).out
    for program in programs:
        exec(program, {})


def test_the_readme_prints_what_it_shows(tmp_path, monkeypatch):
    try:
        Model().embed(["hello"])
    except MemheadError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("needs the default encoder from huggingface.co")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        "".join(blocks("README.md", "pycon")), {}, "", "", 0
    )
    results = doctest.DocTestRunner().run(example)
    assert (results.failed, results.attempted > 0) == (0, True)


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
