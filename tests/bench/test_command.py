import csv
import json
import re
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

from tests import tiny

pytest.importorskip("matplotlib")

OWN_CLASSIFIER = """
import numpy as np

class Nearest:
    grid = {"every": (10**6, 1)}

    def __init__(self, every, seed):
        self.every, self.seen, self.X, self.y = every, 0, [], []

    def partial_fit(self, X, y):
        assert len(X) == 1
        if self.seen % self.every == 0:
            self.X.append(X[0])
            self.y.append(y[0])
        self.seen += 1

    def predict(self, X):
        return np.array(self.y)[np.square(X[:, None] - self.X).sum(axis=2).argmin(axis=1)]
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.within, self.links = set(), "", {}, []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.tag = tag
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data
        if data.strip():
            self.within.setdefault(self.tag, []).append(data)


def test_online_runs_every_method_and_reports_with_labels_as_text(memhead, tmp_path):
    labels = ["=1+1", "<b>x</b>", "../up", r"$\bad{$"]
    tiny.write_npz(tmp_path / "blobs.npz", labels, width=2)
    printed = json.loads(memhead("bench", "online", "blobs.npz", "--quick", "--json").out)
    folder = tmp_path / "memhead-bench" / "online-blobs-quick"
    assert printed == json.loads((folder / "results.json").read_text())
    promised = (
        "vanilla er-random er-reservoir mir agem aser bic der der++ gdumb ensemble moe memory"
    )
    assert printed["methods"].keys() >= set(promised.split())
    assert all(0 <= it["accuracy"] <= 1 and it["bytes"] > 0 for it in printed["methods"].values())
    assert printed["methods"]["growing"]["accuracy"] == 1
    assert (printed["seeds"], printed["versions"]["numpy"]) == ([1234], np.__version__)

    page = Page(folder / "report.html")
    assert all(label in page.text for label in labels)
    assert not page.tags & {"b", "script", "link"}
    assert all(link.startswith("data:image/png;base64,") for link in page.links)
    assert page.within["h2"][:-1] == [
        "Decision regions over time",
        "Accuracy against bytes",
        "Accuracy over time",
        "Continual confusion matrices",
        "The keys' movement",
    ]
    assert page.within["dt"][:7] == page.within["th"][:7]  # Every column is defined.
    assert len(page.within["dd"]) == len(page.within["dt"])


def test_the_authors_preset_with_several_buffers_and_its_tables(memhead, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "=a_b&c%.py").write_text(OWN_CLASSIFIER)
    command = (
        "bench online modes-cdi --preset authors --optimizer adam --buffer 0.8%,50 --draws 2 "
        "--seeds 2 --test-every 3 --method mir,memory-as-coded --add =a_b&c%:Nearest"
    )
    memhead(*command.split())
    folder = tmp_path / "memhead-bench" / "online-modes-cdi-authors-adam"
    methods = json.loads((folder / "results.json").read_text())["methods"]
    assert list(methods) == ["mir@8", "mir@50", "memory-as-coded", "=a_b&c%:Nearest"]
    assert methods["mir@50"]["settings"]["capacity"] == 50

    with (folder / "table.csv").open(newline="") as file:
        rows = {row["method"]: row for row in csv.DictReader(file)}
    assert "'=a_b&c%:Nearest" in rows
    summary = json.loads((folder / "summary.json").read_text())["methods"]["mir@8"]
    first, second = (run["accuracy"] for run in summary["runs"])
    assert float(rows["mir@8"]["accuracy"]) == pytest.approx((first + second) / 2, abs=1e-4)
    assert float(rows["mir@8"]["accuracy_se"]) == pytest.approx(abs(first - second) / 2, abs=1e-4)
    assert "matrix" not in summary["runs"][0]

    latex = (folder / "table.tex").read_text(encoding="ascii")
    assert "\n=a\\_b\\&c\\%:Nearest & " in latex
    assert f"\nmir@8 & {100 * methods['mir@8']['accuracy']:.1f} $\\pm$ " in latex
    assert {line.count(" & ") for line in latex.splitlines() if line.endswith("\\\\")} == {6}


def test_equal_compute_and_a_second_run_that_reuses_the_first(memhead):
    command = ("bench", "online", "modes-ci", "--method", "mir,der++", "--equal-compute")
    first = memhead(*command, "--draws", 2, "--seeds", 2, "--json")
    replayed = [it["settings"]["replayed"] for it in json.loads(first.out)["methods"].values()]
    assert replayed == [4, 2]  # DER++ draws twice.
    second = memhead(*command, "--draws", 2, "--seeds", 2)
    assert "reused" in second.err
    assert "reused" not in first.err
    assert re.search(r"^mir +\d+\.\d ± \d+\.\d .* B +\d+\.\d\d$", second.out, re.MULTILINE)


def test_a_users_classifiers_join_by_import_path(memhead, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_classifier.py").write_text(OWN_CLASSIFIER)
    tiny.write_npz(tmp_path / "blobs.npz", list("abcd"))
    added = ("--add", "my_classifier:Nearest", "--add", "sklearn.linear_model.Perceptron")
    out = memhead("bench", "online", "blobs.npz", "--method", "memory", *added, "--json").out
    _, own, perceptron = json.loads(out)["methods"].values()
    assert (own["settings"], own["accuracy"], own["bytes"]) == ({"every": 1}, 1, 56 * (16 + 8))
    assert [run["seed"] for run in perceptron["runs"]] == [1234, 123456, 12346578]


@pytest.mark.parametrize(
    "grid", ["{'every': 1}", "{'every': ()}", "{'every': 'ab'}", "{'every': (min, max)}", "[1]"]
)
def test_a_grid_that_cannot_be_searched_is_refused_before_anything_runs(
    memhead, tmp_path, monkeypatch, grid
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    module = tmp_path.name
    (tmp_path / f"{module}.py").write_text(f"{OWN_CLASSIFIER}Nearest.grid = {grid}")
    result = memhead("bench", "online", "modes-cdi", "--add", f"{module}:Nearest", code=2)
    assert "Give each keyword a list" in result.err
    assert not list(tmp_path.rglob("*.jsonl"))


def test_ablations(memhead, tmp_path):
    tiny.write_npz(tmp_path / "blobs.npz", list("abcd"))
    methods = json.loads(memhead("bench", "ablations", "blobs.npz", "--quick", "--json").out)[
        "methods"
    ]
    assert methods.keys() >= {"memory", "mh-g", "mh-m", "mh-g-m", "top_k=10", "n_units=100"}
    for similarity in ("cosine", "dot", "rbf"):
        assert methods[similarity]["settings"]["similarity"] == similarity
    page = Page(tmp_path / "memhead-bench" / "ablations-blobs-quick" / "report.html")
    assert "Sensitivity to δ, m and β" in page.within["h2"]
    some = "bench ablations blobs.npz --quick --json --optimizer adam --method mh-m,top_k=1"
    methods = json.loads(memhead(*some.split()).out)["methods"]
    assert {name: it["settings"]["optimizer"] for name, it in methods.items()} == {
        "mh-m": "adam",
        "top_k=1": "adam",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("online mode-cdi", "Did you mean 'modes-cdi'?"),
        ("online modes-cdi --method derpp", "Did you mean 'der'?"),
        ("online modes-cdi --tasks 2", "Leave out --tasks"),
        ("online modes-cdi --add no_such_module:Thing", "No module named 'no_such_module'"),
        ("online modes-cdi --add collections:OrderedDict", "partial_fit"),
        ("online modes-cdi --preset author", "Did you mean 'authors'?"),
        ("online modes-cdi --optimizer adamw", "Did you mean 'adam'?"),
        ("online modes-cdi --buffer 1,000", "--buffer cannot be '1,000'"),
        ("online modes-cdi --buffer 1,500", "one size or two"),
        ("online modes-cdi --buffer 0.0%", "--buffer cannot be '0.0%'"),
        ("online modes-cdi --method memory-as-coded", "Add --preset authors"),
        ("online modes-cdi --buffer 0", "--buffer cannot be '0'"),
        ("online modes-cdi --recipe code", "without --noise. Leave out --recipe"),
        ("online two.npz --noise --recipe cod", "Did you mean 'code'?"),
        ("ablations modes-cdi --quick --method mh-x", "no method 'mh-x'"),
        ("online one.npz", "fewer than two classes"),
        ("online two.npz --tasks 3", "Lower --tasks"),
        ("online two.npz --scale big", "no scale 'big'"),
        ("online two.npz --noise", "not a folder"),
        ("online unlabelled.npz", "has no labels"),
        ("online single.npz", "no test rows"),
        ("online stranger", "label 'c', which has no training rows"),
        ("online wider", "has 5 features"),
        ("backbone stranger --preset cifar", "Did you mean 'cifar100'?"),
        ("backbone stranger --preset cub200 --quick", "Leave out --quick"),
    ],
)
def test_bad_input_is_named(memhead, tmp_path, arguments, message):
    tiny.write_npz(tmp_path / "one.npz", ["a"])
    tiny.write_npz(tmp_path / "two.npz", ["a", "b"])
    tiny.write_npz(tmp_path / "single.npz", ["a", "b"], n_rows=1)
    np.savez(tmp_path / "unlabelled.npz", X=np.eye(3))
    for name, labels, width in (("stranger", "abc", 4), ("wider", "ab", 5)):
        (tmp_path / name).mkdir()
        tiny.write_npz(tmp_path / name / "train.npz", ["a", "b"])
        tiny.write_npz(tmp_path / name / "test.npz", list(labels), width=width)
    result = memhead("bench", *arguments.split(), code=2)
    assert message in result.err
    assert not result.out
