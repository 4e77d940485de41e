"""docs/figures/claims.md against the results that it rests on."""

import json
import re
from pathlib import Path

from benchmarks.claims import RESULTS, RUNS
from memhead.bench.protocol import METRICS

PAGE = (Path(__file__).parents[2] / "docs/figures/claims.md").read_text(encoding="utf-8")


def test_every_figure_with_an_error_is_in_a_result():
    measured = {
        f"{100 * it[metric]:.1f} ± {100 * it[f'{metric}_se']:.1f}"
        for name in RUNS
        for it in json.loads((RESULTS / f"{name}.json").read_bytes())["methods"].values()
        for metric in METRICS
        if it[f"{metric}_se"] is not None
    }
    shown = set(re.findall(r"[\d.]+ ± [\d.]*\d", PAGE))
    assert len(shown) > 100
    assert not shown - measured


def test_the_page_gives_each_runs_command():
    stream = re.search(r"`NS` stands for `(.*?)`", PAGE)[1]
    sizes = re.search(r"`SIZES` for `(.*?)`", PAGE)[1]
    shown = {
        name: command.replace("NS", stream).replace("SIZES", sizes).replace("RUN", name)
        for names, command in re.findall(r"^\| (.*) \| `((?:online|ablations) .*)` \|$", PAGE, re.M)
        for name in re.findall(r"`(.*?)`", names)
    }
    assert shown == RUNS
