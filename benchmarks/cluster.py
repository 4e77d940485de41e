"""The processor time of the command itself, with `--ray`, at ten times the rows."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import print_table
from benchmarks.scaling import clusters
from memhead.cli import app
from memhead.cluster import on_ray
from tests import tiny

_OPTIONS = ("--no-align", "--set=max_units=16", "--record=none")
# Threads count, and Ray's own processes do not.
_COMMAND = """
import atexit, pathlib, sys, time
from memhead.cli import main
atexit.register(lambda: pathlib.Path("time").write_text(str(time.process_time())))
main(sys.argv[1:])
"""


class Case(NamedTuple):
    suffix: str
    n_rows: int = 50_000
    options: tuple[str, ...] = ()


CASES = {
    "csv": Case("csv"),
    "parquet": Case("parquet"),
    "jsonl": Case("jsonl"),
    "vectors": Case("npz", 10_000),
    "texts": Case("csv", 20_000, ("--encoder", "encoder")),
    "ids": Case("parquet", options=("--id", "ticket")),
    "record": Case("parquet", options=("--record", "vectors")),
}


def write(path: Path, case: Case, n_rows: int) -> None:
    X, y = clusters(n_rows, 26, 384 if case.suffix == "npz" else 16)
    if case.suffix == "npz":
        np.savez(path, X=X, y=y)
        return
    if "--encoder" in case.options:  # The command's work is the same with a real encoder.
        tiny.text_encoder(path.with_name("encoder"))
        words = np.array(tiny.VOCABULARY[4:])[np.argsort(X)[:, :8]]
        table = pd.DataFrame({"text": map(" ".join, words.tolist()), "label": y})
    else:
        table = pd.DataFrame(X.astype(float).round(4)).add_prefix("x").assign(label=y)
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
            options = (*_OPTIONS, *case.options, *ray)
            times["learn", way] = own_seconds(folder, "learn", way, data, *options)
            if not {"--id", "--record"} & set(case.options):
                asking = ("predict", way, data, *ray)
                times["predict", way] = own_seconds(folder, *asking, out=f"{way}.csv")
        for alone in filter(Path.exists, (folder / "alone", folder / "alone.csv")):
            if alone.read_bytes() != alone.with_stem("ray").read_bytes():
                sys.exit(f"The {'answers' if alone.suffix else 'models'} differ.")
    return times


def growth(names: list[str]) -> None:
    rows = []
    for name in names:
        case = CASES[name]
        few, many = measure(case, case.n_rows), measure(case, 10 * case.n_rows)
        for verb in dict.fromkeys(verb for verb, _ in few):
            rows.append(row := [f"{verb}, {name}", f"{case.n_rows:,}"])
            for way in ("alone", "ray"):
                first, second = few[verb, way], many[verb, way]
                row += [f"{first:.1f} s, {second:.1f} s", f"{second / first:.2f}×"]
    print_table(("Work", "Rows", "One process", "Growth", "On Ray", "Growth"), rows)


def cost_of_a_text(n_rows: int = 400_000) -> None:
    """Start-up varies by more than the rows cost, so here Ray is running and all is imported."""
    rows = []
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name), on_ray("local", gpu=False):
        for size in (2000, n_rows):
            write(data := Path(f"{size}.csv"), CASES["texts"], size)
            learn = ["learn", f"{size}", "--encoder=encoder", *_OPTIONS]
            for arguments in (learn, ["predict", f"{size}"]):
                start = time.process_time()
                with contextlib.redirect_stdout(io.StringIO()):
                    app([*arguments, str(data)], standalone_mode=False)
                rows.append((arguments[0], f"{1e6 * (time.process_time() - start) / size:.1f} µs"))
    print_table((f"{n_rows:,} texts", "The command's time for a row"), rows[2:])


def main() -> None:
    parser, known = argparse.ArgumentParser(description=__doc__), [*CASES, "row"]
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(known)}; by default all")
    chosen = parser.parse_args().cases or known
    if names := [name for name in chosen if name != "row"]:
        growth(names)
    if "row" in chosen:
        cost_of_a_text()


if __name__ == "__main__":
    main()
