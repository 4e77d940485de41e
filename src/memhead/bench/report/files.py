"""The files that a run leaves."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memhead.bench.method import Method
from memhead.bench.report import table
from memhead.bench.report.page import render_page
from memhead.bench.streams.stream import Stream
from memhead.storage.files import replacing


def write_report(
    folder: Path, results: Mapping[str, Any], stream: Stream, methods: Mapping[str, Method]
) -> None:
    def write(name: str, text: str) -> None:
        with replacing(folder / name) as file:
            file.write(text.encode("utf-8", "replace"))

    write("results.json", json.dumps(results, ensure_ascii=False))
    write("summary.json", json.dumps(_summary(results), ensure_ascii=False) + "\n")
    write("table.csv", table.as_csv(results))
    write("table.tex", table.as_latex(results))
    write("report.html", render_page(results, stream, methods))


def _summary(results: Mapping[str, Any]) -> dict[str, Any]:
    """Small enough to publish: no matrices, and nothing that is the machine's."""
    methods = {}
    for name, it in results["methods"].items():
        runs = [_without(run, "matrix", "seconds") for run in it["runs"]]
        draws = [draw["settings"] | {"accuracy": draw["accuracy"]} for draw in it["search"]]
        search = {key: [draw[key] for draw in draws] for key in (draws[0] if draws else ())}
        methods[name] = _without(it, "seconds") | {"search": search, "runs": runs}
    stream = _without(results["stream"], "labels", "intervals")
    return _without(results, "machine") | {"stream": stream, "methods": methods}


def _without(values: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
