"""What the speed benchmarks share: timing side by side, peak memory, data and tables."""

from __future__ import annotations

import argparse
import csv
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def data_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder that docs/figures/speed.md describes")
    return Path(parser.parse_args().data)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def side_by_side(actions: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Run the actions in turn, several times over, and return the least time of each."""
    times = [{name: seconds(action) for name, action in actions.items()} for _ in range(rounds)]
    return {name: min(round_[name] for round_ in times) for name in actions}


def run_python(*arguments: object) -> float:
    """Run Python in a new process, and return its peak memory in MB (on Linux)."""
    # A child's peak starts at its parent's size, so a small process in between starts it.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", launcher, sys.executable, *map(str, arguments)]
    return int(subprocess.check_output(command, stderr=subprocess.DEVNULL)) * 1024 / 1e6


def features(path: Path) -> tuple[NDArray[np.float32], NDArray[Any]]:
    with np.load(path) as arrays:
        return arrays["X"].astype(np.float32), arrays["y"]


def texts(path: Path) -> tuple[list[str], list[str]]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, as the docs hold it."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(f"\n({os.cpu_count()} cores)\n", flush=True)
