"""The examples of the README and the manual, run as they are printed."""

import doctest
import re
import shlex
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

from memhead import MemheadError, Model
from memhead import __all__ as public_names
from tests import tiny
from tests.model.test_tables import orders

ROOT = Path(__file__).parents[1]
PAGES = [
    *(f"docs/guides/{it.name}" for it in sorted(ROOT.glob("docs/guides/*.md"))),
    *(f"docs/reference/{it}.md" for it in ("decisions", "following", "memory-head", "models")),
    *(f"docs/reference/{it}.md" for it in ("encoders", "export", "inputs", "mending", "river")),
]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def write_payments():
    shops = [("CITY RAIL", "Travel"), ("CORNER STATIONERS", "Office"), ("NOODLE BAR", "Meals")]
    rows = []
    for n in range(150):
        merchant, account = shops[n % 3]
        rows.append(
            (f"P{n}", date(2025, 1, 1) + timedelta(n), merchant, 5.25 + n * 7 % 40, account)
        )
    header = ("id", "date", "merchant", "amount", "account")
    tiny.write_csv("booked.csv", rows[:120], header)
    tiny.write_csv("statement.csv", [row[:-1] for row in rows[120:]], header[:-1])
    tiny.write_csv("closed-month.csv", rows[120:], header)
    tiny.write_csv("moved.csv", [(*row[:-1], "Commuting") for row in rows[141::3]], header)


@pytest.fixture
def sample_files(memhead, monkeypatch, text_encoder, image_encoder):
    monkeypatch.setattr("memhead.encoders.hub.DEFAULT_TEXT", str(text_encoder))
    monkeypatch.setattr("memhead.encoders.hub.DEFAULT_IMAGE", str(image_encoder))
    names = ("tickets", "held-out", "tonight", "inbox", "corrections", "checked")
    for seed, name in enumerate(names):
        texts = tiny.texts(*tiny.TOPICS, seed=seed)
        rows = [
            (f"T{seed}-{n}", text.split()[0], text, label) for n, (text, label) in enumerate(texts)
        ]
        tiny.write_csv(f"{name}.csv", rows, ("id", "subject", "body", "label"))
    tiny.write_csv("fixes.csv", [("T0-0", "refunds")], ("id", "label"))
    tiny.write_csv("labels.csv", [(it, it) for it in tiny.TOPICS], ("label", "description"))
    write_payments()
    for seed, name in enumerate(("orders", "new-orders")):
        frame = orders(seed=seed).rename(columns={"label": "kind"})
        frame.to_csv(f"{name}.csv", index_label="order_id")
    for seed, name in enumerate(("examples", "camera")):
        for colour in ("red", "blue"):
            tiny.write_photos(Path(name, colour), colour, 10, seed=seed)


def run(memhead, line):
    """Run one line of a page, which may send its output to a file."""
    words = shlex.split(line, comments=True)[1:]
    if ">" not in words:
        return memhead(*words).out
    out = memhead(*words[:-2]).out
    Path(words[-1]).write_text(out, encoding="utf-8", newline="")
    return out


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_and_programs_run(page, memhead, sample_files):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("memhead ")]
    programs = blocks(page, "python")
    assert commands or programs
    for command in commands:
        assert run(memhead, command)
    for program in programs:
        exec(program, {})


def is_printed(shown, printed):
    """Whether a page shows this output. `...` is any lines, and decimals may be off by 0.01."""
    decimal = r"(\d+\.\d+)"
    pattern, numbers = "", []
    for line in shown.splitlines():
        parts = re.split(decimal, " ".join(line.split()))
        numbers += map(float, parts[1::2])
        pattern += (
            r"(?:.*\n)*" if line == "..." else decimal.join(map(re.escape, parts[::2])) + "\n"
        )
    found = re.fullmatch(
        pattern, "".join(" ".join(it.split()) + "\n" for it in printed.splitlines())
    )
    return bool(found) and list(map(float, found.groups())) == pytest.approx(numbers, abs=0.01)


def test_other_output_than_is_shown_is_noticed():
    printed = "id,label\n1,cards,0.912\n2,taxes,0.5\n"
    assert is_printed("...\n1,cards,0.91\n...\n", printed)
    for shown in ("...\n1,taxes,0.91\n...\n", "...\n1,cards,0.8\n...\n", "id,label\n"):
        assert not is_printed(shown, printed)


@pytest.mark.parametrize(
    ("page", "data_folder"), [("README.md", "examples/data"), ("docs/tutorial.md", ".")]
)
def test_the_page_prints_what_it_shows(page, data_folder, memhead):
    try:
        Model().embed(["hello"])
    except MemheadError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("needs the default encoder from huggingface.co")
    shutil.copytree(ROOT / "examples/data", data_folder, dirs_exist_ok=True)
    session = "".join(blocks(page, "console"))
    steps = re.findall(r"^\$ (memhead .*)\n((?:[^$].*\n)*)", session, re.MULTILINE)
    assert any(shown for _, shown in steps)
    for command, shown in steps:
        printed = run(memhead, command)
        assert not shown or is_printed(shown, printed), f"{command}\n{printed}"
    example = doctest.DocTestParser().get_doctest("".join(blocks(page, "pycon")), {}, "", "", 0)
    results = doctest.DocTestRunner().run(example)
    assert (results.failed, results.attempted > 0) == (0, True)


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"<!-- api: memhead\.(\w+) -->", page)) == sorted(public_names)


# The site's build checks the pages under docs/.
@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), ROOT / "examples/data/README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
