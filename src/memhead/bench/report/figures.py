"""Figures that need only the results. Each is made of panels that fit a phone's width."""

from __future__ import annotations

import base64
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from memhead import plots
from memhead.bench import metrics
from memhead.bench.ablations import SWEPT
from memhead.bench.report.table import size
from memhead.bench.streams.stream import Array

WIDTH, HALF = 3.8, 1.9
"""In inches."""

_DPI = 220
_MARKERS = "os^DvPX"


class Figure(NamedTuple):
    title: str
    caption: str
    panels: dict[str, str]
    """A PNG in base64 for each panel's name."""
    width: float = WIDTH


def as_png(inches: tuple[float, float], draw: Callable[..., None], *shown: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "figure.png"
        with plots.figure(path, inches, _DPI) as figure:
            draw(figure, *shown)
        return base64.b64encode(path.read_bytes()).decode()


def accuracy_over_time(methods: Mapping[str, Any]) -> Figure:
    curves = {}
    for name, summary in methods.items():
        runs = 100 * np.array([metrics.accuracy_over_time(it) for it in _matrices(summary)])
        tested = np.flatnonzero(~np.isnan(runs).any(axis=0))
        curves[name] = tested + 1, runs[:, tested]

    def draw(figure: Any, name: str) -> None:
        axes, (steps, own) = _small_axes(figure, name), curves[name]
        for their_steps, theirs in curves.values():
            axes.plot(their_steps, theirs.mean(axis=0), color="#dddddd", linewidth=0.6)
        axes.fill_between(steps, own.min(axis=0), own.max(axis=0), color=plots.BLUE, alpha=0.25)
        axes.plot(steps, own.mean(axis=0), ".-", color=plots.BLUE, ms=3, clip_on=False, zorder=3)
        axes.set(ylim=(0, 102), yticks=(0, 50, 100))

    return Figure(
        "Accuracy over time",
        "A_t in percent, against the number of intervals learned. The band spans the seeds, and "
        "the grey lines are the other methods.",
        {name: as_png((HALF, 1.5), draw, name) for name in methods},
        HALF,
    )


def confusion_matrices(methods: Mapping[str, Any]) -> Figure:
    def draw(figure: Any, name: str) -> None:
        axes, matrix = _small_axes(figure, name), np.mean(_matrices(methods[name]), axis=0)
        tested = np.flatnonzero(~np.isnan(matrix[:, 0]))
        if tested[0] == 0:  # A full test stands for the rows since the one before it.
            matrix = matrix[tested[np.searchsorted(tested, np.arange(len(matrix)))]]
        edge = len(matrix) + 0.5
        axes.imshow(matrix, "viridis", vmin=0, vmax=1, extent=(0.5, edge, edge, 0.5))

    return Figure(
        "Continual confusion matrices",
        "Down a column is one interval's test accuracy as more intervals are learned: dark violet "
        "is 0%, teal 50% and yellow 100%. Dark below the diagonal is forgetting, and bright above "
        "it is forward transfer. White was not measured.",
        {name: as_png((HALF, HALF), draw, name) for name in methods},
        HALF,
    )


def accuracy_against_bytes(methods: Mapping[str, Any]) -> Figure:
    lines: dict[str, list[tuple[int, float, float]]] = {}
    for name, it in sorted(methods.items(), key=lambda item: -item[1]["accuracy"]):
        point = max(it["bytes"], 1), 100 * it["accuracy"], 100 * (it["accuracy_se"] or 0)
        lines.setdefault(name.partition("@")[0], []).append(point)

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        for number, (name, points) in enumerate(lines.items()):
            style = {"color": f"C{number % 10}", "marker": _MARKERS[number // 4 % len(_MARKERS)]}
            sizes, heights, errors = zip(*sorted(points), strict=True)
            axes.errorbar(sizes, heights, errors, fmt="none", color=style["color"], lw=1)
            axes.plot(sizes, heights, label=_brief(name), lw=1, ms=5, **style)
        low, high = axes.dataLim.intervalx
        axes.set(
            xscale="log" if high > 30 * low else "linear", xlabel="bytes kept", ylabel="A_T, %"
        )
        axes.locator_params(axis="x", **{"numticks" if high > 30 * low else "nbins": 4})
        axes.xaxis.set_major_formatter(lambda value, _: size(value).replace(".0 ", " "))
        axes.xaxis.set_minor_formatter("")
        axes.grid(alpha=0.3)
        figure.legend(loc="outside lower center", ncols=2, fontsize=9, labelspacing=0.3)

    return Figure(
        "Accuracy against bytes",
        "The legend runs from the best method to the worst. A line joins one method's buffer "
        "sizes, and bars are standard errors.",
        {"accuracy against bytes": as_png((WIDTH, 4 + 0.09 * len(lines)), draw)},
        1.5 * WIDTH,
    )


def sensitivity(methods: Mapping[str, Any]) -> Figure:
    def draw(figure: Any, setting: str) -> None:
        axes = figure.subplots()
        swept = [it for name, it in methods.items() if name.startswith(f"{setting}=")]
        values = [f"{summary['settings'][setting]:g}" for summary in swept]
        for metric, colour in (("accuracy", plots.BLUE), ("forgetting", plots.ORANGE)):
            means, bars = (
                [100 * (it[key] or 0) for it in swept] for key in (metric, f"{metric}_se")
            )
            axes.errorbar(values, means, bars, fmt="o-", color=colour, label=metric, clip_on=False)
        axes.set(xlabel=f"{SWEPT[setting]} ({setting})", ylabel="%", ylim=(0, 100))
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside upper center", ncols=2)

    settings = [it for it in SWEPT if any(name.startswith(f"{it}=") for name in methods)]
    return Figure(
        "Sensitivity to δ, m and β",
        "The Memory Head with its chosen settings, of which one is changed at a time: the units "
        "that make an output (δ), all units (m), or the keys' rate (β).",
        {setting: as_png((WIDTH, 2.8), draw, setting) for setting in settings},
    )


def _matrices(summary: Mapping[str, Any]) -> list[Array]:
    return [np.array(run["matrix"], float) for run in summary["runs"]]


def _small_axes(figure: Any, name: str) -> Any:
    axes = figure.subplots()
    figure.suptitle(_brief(name), fontsize=10)
    axes.tick_params(labelsize=9)
    axes.locator_params(nbins=3, integer=True)
    return axes


def _brief(name: str) -> str:
    """An import path is known by its last part. A legend would skip a name that starts with _."""
    return name.rpartition(":")[2][-20:].lstrip("_")
