"""The online runs of docs/figures/claims.md. Each resumes, and is summed up in docs/results/."""

from __future__ import annotations

import argparse
import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

from memhead.bench.report.figures import accuracy_against_bytes

RESULTS = Path(__file__).parents[1] / "docs" / "results"

_NS = "cifar100 --noise --recipe code --per-class 80 --test-per-class 20 --test-every 10"
_SGD, _BUFFERS = f"{_NS} --optimizer sgd", "--buffer 0.8%,1000,20%"
_AS_AUTHORS = f"{_NS} {_BUFFERS} --preset authors"
_NS_PAPER = _NS.replace("--recipe code", "--recipe paper")
_UNDER_PAPER = "memory,vanilla,er-reservoir,der++,class-means,growing"
_MORE_AUTHORS = "vanilla,vanilla-hidden,ensemble,moe,aser"
_REPLAY = "er-random,er-reservoir,mir,agem,bic,der,der++,gdumb"
_AUTHORS, _RULES = "er-random,er-reservoir,bic,der++,der,agem,gdumb", "memory,mh-g,mh-m,mh-g-m"
_UNBUFFERED = (
    "vanilla,vanilla-hidden,ensemble,moe,class-means,streaming-lda,ranpac,growing,growing-aligned"
)
RUNS = {
    "ns-memory": f"online {_SGD} --method memory --draws 100",
    "ns-aligned": f"online {_SGD} --method memory,memory-aligned --draws 2",
    "ns-replay": f"online {_SGD} {_BUFFERS} --method {_REPLAY} --draws 4",
    "ns-unbuffered": f"online {_SGD} --method {_UNBUFFERED} --draws 4",
    "ns-aser": f"online {_SGD} {_BUFFERS} --method aser --draws 3",
    "ns-authors": f"online {_AS_AUTHORS} --method {_AUTHORS} --draws 4",
    "ns-authors-others": f"online {_AS_AUTHORS} --method {_MORE_AUTHORS} --draws 4",
    "ns-as-coded": f"online {_NS} --preset authors --method memory-as-coded --draws 2",
    "ns-paper": f"online {_NS_PAPER} --buffer 0.8%,1000 --method {_UNDER_PAPER}",
    "ns-small": f"online {_NS_PAPER} --classes 25 --buffer 0.8%,250 --preset authors "
    "--method memory,memory-as-coded,vanilla,er-reservoir",
    "ns-ablations": f"ablations {_SGD} --draws 5",
    "ns-ablations-adam": f"ablations {_NS} --method {_RULES} --draws 2",
    "modes": "online plane/modes-cdi",
    "modes-authors": "online plane/modes-cdi --preset authors",
    "modes-authors-adam": "online plane/modes-cdi --preset authors --optimizer adam",
    "modes-equal-compute": "online plane/modes-cdi --equal-compute",
    "modes-ablations": "ablations plane/modes-cdi",
    "modes-ablations-adam": f"ablations plane/modes-cdi --optimizer adam --method {_RULES}",
} | {
    name: f"online plane/{name} --draws 10"
    for name in ("modes-ci", "modes-cdid", "moons-ci", "moons-cdi", "moons-cdid")
}
# Of two runs with one method, the later is plotted.
_PLOTTED = ("ns-aligned", "ns-memory", "ns-replay", "ns-aser", "ns-unbuffered")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with cifar100/ and plane/")
    parser.add_argument("names", nargs="*", metavar="RUN", help=f"of {', '.join(RUNS)}")
    given = parser.parse_args()
    if unknown := set(given.names) - RUNS.keys():
        parser.error(f"there is no run {min(unknown)!r}")
    for name in given.names or RUNS:
        command = [sys.executable, "-m", "memhead", "bench", *RUNS[name].split()]
        subprocess.run(command, cwd=given.data, check=True)
        summaries = given.data.glob("memhead-bench/*/summary.json")
        shutil.copy(max(summaries, key=lambda it: it.stat().st_mtime), RESULTS / f"{name}.json")
    paths = [RESULTS / f"{name}.json" for name in _PLOTTED]
    if all(path.exists() for path in paths):
        runs = (json.loads(path.read_text(encoding="utf-8"))["methods"] for path in paths)
        figure = accuracy_against_bytes({name: it for run in runs for name, it in run.items()})
        [png] = figure.panels.values()
        (RESULTS / "accuracy-against-bytes.png").write_bytes(base64.b64decode(png))


if __name__ == "__main__":
    main()
