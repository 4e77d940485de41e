"""Figures that need only the results."""

from __future__ import annotations

import base64
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from memhead import plots
from memhead.bench import metrics
from memhead.bench.ablations import SWEPT
from memhead.bench.report.table import size
from memhead.bench.streams.stream import Array

WIDTH = 12.0

_PANELS_ACROSS = 5


class Figure(NamedTuple):
    title: str
    caption: str
    png: str
    """In base64."""


def as_png(height: float, draw: Callable[[Any], None]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "figure.png"
        with plots.figure(path, (WIDTH, height)) as figure:
            draw(figure)
        return base64.b64encode(path.read_bytes()).decode()


def accuracy_over_time(methods: Mapping[str, Any]) -> Figure:
    curves = {
        name: 100 * np.array([metrics.accuracy_over_time(m) for m in _matrices(summary)])
        for name, summary in methods.items()
    }

    def draw(figure: Any) -> None:
        for axes, (name, own) in zip(_panels(figure, len(curves)), curves.items(), strict=True):
            steps = np.arange(1, own.shape[1] + 1)
            for others in curves.values():
                axes.plot(steps, others.mean(axis=0), color="#dddddd", linewidth=0.8)
            axes.fill_between(steps, own.min(axis=0), own.max(axis=0), color=plots.BLUE, alpha=0.25)
            axes.plot(steps, own.mean(axis=0), ".-", color=plots.BLUE, clip_on=False, zorder=3)
            axes.set(ylim=(0, 102), title=_brief(name))
        figure.supxlabel("intervals learned")
        figure.supylabel("accuracy so far, %")

    return Figure(
        "Accuracy over time",
        "The mean test accuracy on the intervals learned so far. The band spans the seeds, and "
        "the grey lines are the other methods.",
        as_png(_height(len(curves), 1.7), draw),
    )


def confusion_matrices(methods: Mapping[str, Any]) -> Figure:
    def draw(figure: Any) -> None:
        panels = _panels(figure, len(methods))
        for axes, (name, summary) in zip(panels, methods.items(), strict=True):
            matrix = 100 * np.mean(_matrices(summary), axis=0)
            edge = len(matrix) + 0.5
            image = axes.imshow(matrix, "viridis", vmin=0, vmax=100, extent=(0.5, edge, edge, 0.5))
            axes.set_title(_brief(name))
            axes.yaxis.get_major_locator().set_params(integer=True)
        figure.colorbar(image, ax=panels, label="accuracy, %", shrink=0.6)
        figure.supxlabel("interval tested")
        figure.supylabel("intervals learned")

    return Figure(
        "Continual confusion matrices",
        "Down a column is one interval's test accuracy as the stream goes on. Dark below the "
        "diagonal is forgetting, and bright above it is forward transfer. White was not measured.",
        as_png(_height(len(methods), 2.2), draw),
    )


def accuracy_against_bytes(methods: Mapping[str, Any]) -> Figure:
    def draw(figure: Any) -> None:
        axes = figure.subplots()
        ordered = sorted(methods.items(), key=lambda item: item[1]["accuracy"])
        sizes = [max(summary["bytes"], 1) for _, summary in ordered]
        heights = [100 * summary["accuracy"] for _, summary in ordered]
        deviations = [100 * summary["accuracy_std"] for _, summary in ordered]
        axes.errorbar(sizes, heights, deviations, fmt="o", color=plots.BLUE, elinewidth=0.8)
        # Names stand in a column at the side, in the points' order, so that none hides another.
        for place, (name, summary) in enumerate(ordered):
            axes.annotate(
                f"{_brief(name)}, {size(summary['bytes'])}",
                (sizes[place], heights[place]),
                (1.02, (place + 0.5) / len(ordered)),
                textcoords="axes fraction",
                verticalalignment="center",
                arrowprops={"arrowstyle": "-", "color": "#cccccc", "relpos": (0, 0.5), "lw": 0.6},
            )
        scale = "log" if max(sizes) > 30 * min(sizes) else "linear"
        axes.set(xscale=scale, xlabel="bytes", ylabel="final accuracy, %")
        axes.xaxis.set_major_formatter(lambda value, _: size(value))
        axes.xaxis.set_minor_formatter("")

    return Figure(
        "Accuracy against bytes",
        "Bytes are all that a method keeps in order to go on learning: weights, buffers, "
        "statistics and teachers. Bars are the deviation over seeds.",
        as_png(max(4, 0.28 * len(methods)), draw),
    )


def sensitivity(methods: Mapping[str, Any]) -> Figure:
    def draw(figure: Any) -> None:
        panels = figure.subplots(1, len(SWEPT), sharey=True)
        for axes, (setting, symbol) in zip(panels, SWEPT.items(), strict=True):
            swept = [it for name, it in methods.items() if name.startswith(f"{setting}=")]
            values = [f"{summary['settings'][setting]:g}" for summary in swept]
            for metric, colour in (("accuracy", plots.BLUE), ("forgetting", plots.ORANGE)):
                means, bars = ([100 * it[key] for it in swept] for key in (metric, f"{metric}_std"))
                axes.errorbar(values, means, bars, fmt="o-", color=colour, label=metric)
            axes.set_xlabel(f"{symbol} ({setting})")
            axes.grid(axis="y", alpha=0.3)
        panels[0].set_ylabel("%")
        panels[0].legend()

    return Figure(
        "Sensitivity to δ, m and β",
        "The Memory Head with its chosen settings, of which one is changed at a time.",
        as_png(3.4, draw),
    )


def _matrices(summary: Mapping[str, Any]) -> list[Array]:
    return [np.array(run["matrix"], float) for run in summary["runs"]]


def _panels(figure: Any, count: int) -> Sequence[Any]:
    across = min(count, _PANELS_ACROSS)
    grid = figure.subplots(-(-count // across), across, sharex=True, sharey=True, squeeze=False)
    panels = list(grid.flat)
    for spare in panels[count:]:
        spare.remove()
    for axes in panels[max(0, count - across) : count]:
        axes.tick_params(labelbottom=True)
    panels[0].xaxis.get_major_locator().set_params(integer=True)
    return panels[:count]


def _height(count: int, of_panel: float) -> float:
    return 1.0 + of_panel * -(-count // _PANELS_ACROSS)


def _brief(name: str) -> str:
    """An import path is known by its last part."""
    return name.rpartition(":")[2][-24:]
