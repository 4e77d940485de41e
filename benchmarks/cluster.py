"""The processor time of the command itself, with `--ray`, at ten times the rows."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import print_table
from benchmarks.scaling import clusters

# Threads count, and Ray's own processes do not.
_COMMAND = """
import atexit, pathlib, sys, time
from memhead.cli import main
atexit.register(lambda: pathlib.Path("time").write_text(str(time.process_time())))
main(sys.argv[1:])
"""


class Case(NamedTuple):
    suffix: str
    n_rows: int
    has_text: bool = False
    options: tuple[str, ...] = ()


CASES = {
    "csv": Case("csv", 100_000),
    "parquet": Case("parquet", 100_000),
    "jsonl": Case("jsonl", 100_000),
    "texts": Case("csv", 3_000, has_text=True),
    "ids": Case("parquet", 100_000, options=("--id", "ticket")),
    "record": Case("parquet", 100_000, options=("--record", "vectors")),
}


def write(path: Path, case: Case, n_rows: int) -> None:
    X, y = clusters(n_rows, 26, 16)
    if case.has_text:
        words = np.array(["card", "lost", "money", "back", "hello", "tax", "form", "late"])
        table = pd.DataFrame({"text": map(" ".join, words[np.argsort(X[:, :8])[:, :5]])})
    else:
        table = pd.DataFrame(X.astype(float).round(4)).add_prefix("x")
    table["label"] = y
    if "--id" in case.options:
        table["ticket"] = [f"T{row}" for row in range(n_rows)]
    if case.suffix == "csv":
        table.to_csv(path, index=False)
    elif case.suffix == "parquet":
        table.to_parquet(path, row_group_size=100_000)
    else:
        table.to_json(path, orient="records", lines=True)


def own_seconds(folder: Path, *arguments: str, out: str = os.devnull) -> float:
    with (folder / out).open("w") as file:
        command = [sys.executable, "-c", _COMMAND, *arguments]
        ended = subprocess.run(command, cwd=folder, stdout=file, stderr=subprocess.PIPE, text=True)
    if ended.returncode:
        sys.exit(ended.stderr)
    return float((folder / "time").read_text())


def measure(case: Case, n_rows: int) -> dict[tuple[str, str], float]:
    """Aligning is left out: its time does not grow with the rows, and would flatter the ratio."""
    times = {}
    with tempfile.TemporaryDirectory() as name:
        write((folder := Path(name)) / (data := f"rows.{case.suffix}"), case, n_rows)
        for way, ray in (("alone", ()), ("ray", ("--ray",))):
            options = ("--no-align", "--record", "none", *case.options, *ray)
            times["learn", way] = own_seconds(folder, "learn", way, data, *options)
            if not case.options:
                times["predict", way] = own_seconds(folder, "predict", way, data, *ray, out="out")
        if (folder / "alone").read_bytes() != (folder / "ray").read_bytes():
            sys.exit("The two models differ.")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}; by default all")
    rows = []
    for name in parser.parse_args().cases or CASES:
        case = CASES[name]
        few, many = measure(case, case.n_rows), measure(case, 10 * case.n_rows)
        for verb in dict.fromkeys(verb for verb, _ in few):
            row = [f"{verb}, {name}", f"{case.n_rows:,}"]
            for way in ("alone", "ray"):
                first, second = few[verb, way], many[verb, way]
                row += [f"{first:.1f} s, {second:.1f} s", f"{second / first:.2f}×"]
            rows.append([*row, f"{1e6 * (second - first) / (9 * case.n_rows):.2f} µs"])
    print_table(("Work", "Rows", "One process", "Growth", "On Ray", "Growth", "A row"), rows)


if __name__ == "__main__":
    main()
