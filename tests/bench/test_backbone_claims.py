"""docs/figures/claims-backbone.md against the results that it rests on."""

import dataclasses
import json
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

from benchmarks import backbone_claims as study

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "figures/claims-backbone.md").read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")
RESULTS = json.loads((DOCS / "results" / "backbone-cifar100.json").read_bytes())
RIGHT = {name: study.answers(method) for name, method in RESULTS["methods"].items()}


def test_the_pages_command_has_the_options_of_the_results():
    [flags] = re.findall(r"backbone_claims CIFAR(.*)#", PAGE)
    preset = dataclasses.replace(study.PRESET, bfloat16="--bfloat16" in flags)
    assert dataclasses.asdict(preset) == RESULTS["options"]


def test_each_method_has_its_own_accuracy():
    shown = dict(re.findall(r"^\| `(\S+)` \|[^|]*\| (\S+ ± \S+) \|", PAGE, re.M))
    assert shown == {name: study.figure(right) for name, right in RIGHT.items()}


def test_every_difference_was_measured():
    measured = {study.figure(gaps, "+") for gaps in study.differences(RIGHT).values()}
    shown = set(re.findall(r"[+-][\d.]+ ± [\d.]*\d", PAGE))
    assert len(shown) > 15
    assert not shown - measured
