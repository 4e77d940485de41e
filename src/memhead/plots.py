"""Figures, through Matplotlib. Internal."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memhead.errors import MemheadError, import_extra

BLUE, ORANGE, GREY = "#0072b2", "#e69f00", "#777777"

_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_LABELS, _MOST_LESSONS = 25, 14
_STYLE = {
    "text.parse_math": False,  # A label with dollar signs is not a formula.
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "legend.frameon": False,
}


def check_target(path: Path) -> None:
    """Raise now, before any long work, if a figure could not be written to `path`."""
    import_extra("matplotlib", "plot")
    if path.suffix.lower() not in _SUFFIXES or not path.parent.is_dir():
        raise MemheadError(
            f"The plot cannot be written to {path}. "
            "Name a PNG, SVG or PDF file in an existing folder."
        )


@contextlib.contextmanager
def figure(path: Path, size: tuple[float, float], dpi: int = 130) -> Iterator[Any]:
    """Give a figure in the project's style, and save it when the block ends."""
    check_target(path)
    with import_extra("matplotlib", "plot").rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn = import_extra("matplotlib.figure", "plot").Figure(size, layout="constrained")
        yield drawn
        drawn.savefig(path, dpi=dpi)


def draw_evaluation(report: Mapping[str, Any], path: Path, is_multi_label: bool) -> None:
    """Draw the weakest labels, the most confused pairs, reliability, and precision by coverage."""
    with figure(path, (14, 8.5)) as drawn:
        axes = drawn.subplot_mosaic(
            [["labels", "pairs", "pairs"], ["labels", "reliability", "coverage"]]
        )
        scores = f"Accuracy {report['accuracy']:.1%} and micro F1 {report['micro_f1']:.1%}"
        scores = scores if is_multi_label else f"Accuracy {report['accuracy']:.1%}"
        drawn.suptitle(f"{scores} on {report['rows']:,} rows")
        _draw_labels(axes["labels"], report["labels"])
        _draw_pairs(axes["pairs"], report["confusions"])
        _draw_reliability(axes["reliability"], report)
        _draw_coverage(axes["coverage"], report)


def draw_report(report: Mapping[str, Any], path: Path) -> None:
    """Draw how often each lesson was answered rightly, and how much of it needed no review."""
    lessons = [it for it in report["lessons"] if it["tested"]]
    with figure(path, (9, 6.5)) as drawn:
        upper, lower = drawn.subplots(2, sharex=True)
        drawn.suptitle("Each lesson, as it was answered before it was learned")
        for axes, key, name, colour in (
            (upper, "accuracy", "of all rows", BLUE),
            (upper, "precision", "of rows that needed no review", ORANGE),
            (lower, "alone", "needed no review", ORANGE),
            (lower, "unknown", "unknown", GREY),
        ):
            if any(it[key] is not None for it in lessons):
                values = [math.nan if it[key] is None else 100 * it[key] for it in lessons]
                axes.plot(values, "o-", color=colour, label=name, markersize=4, clip_on=False)
        if falls := [
            (at, 100 * it["accuracy"]) for at, it in enumerate(lessons) if it["has_fallen"]
        ]:
            upper.scatter(
                *zip(*falls, strict=True), 150, "none", edgecolors="black", label="a clear fall"
            )
        if target := report["target"]:
            wanted = 100 * target["precision"]
            upper.axhline(wanted, ls="--", color=GREY, linewidth=1, label=f"target {wanted:g}%")
        shown = range(0, len(lessons), max(-(-len(lessons) // _MOST_LESSONS), 1))
        names = [f"#{lessons[at]['change'] or ''} {_short(lessons[at]['source'])}" for at in shown]
        lower.set_xticks(shown, names, rotation=30, ha="right")
        upper.set(ylabel="right, %", ylim=(upper.get_ylim()[0] - 2 if lessons else 0, 100))
        lower.set(ylabel="share of the rows, %", ylim=(0, 100))
        for axes in (upper, lower):
            axes.grid(alpha=0.3)
            if lessons:
                axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)
        if not lessons:
            upper.set_title("No lesson has been tested yet")


def _draw_labels(axes: Any, labels: Mapping[str, Any]) -> None:
    names = sorted(labels, key=lambda name: labels[name]["f1"])[:_MOST_LABELS]
    for shift, key, colour in ((-0.2, "precision", BLUE), (0.2, "recall", ORANGE)):
        places = [place + shift for place in range(len(names))]
        axes.barh(places, [100 * labels[n][key] for n in names], 0.4, color=colour, label=key)
    axes.set_yticks(range(len(names)), map(_short, names))
    which = (
        f"The {len(names)} weakest of {len(labels)} labels"
        if len(names) < len(labels)
        else "Labels"
    )
    axes.set(title=which, xlim=(0, 100), ylim=(max(len(names), 8) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:.0f}%")
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="lower right", bbox_to_anchor=(1, -0.08), ncols=2, borderaxespad=0)


def _draw_pairs(axes: Any, pairs: list[dict[str, Any]]) -> None:
    axes.set_title("Most confused: true → predicted" if pairs else "No row was confused")
    names = [f"{_short(pair['label'])}\n→ {_short(pair['predicted'])}" for pair in pairs]
    axes.bar_label(
        axes.barh(range(len(pairs)), [pair["rows"] for pair in pairs], color=GREY), padding=3
    )
    axes.set_yticks(range(len(pairs)), names, fontsize=7, linespacing=1)
    axes.set(xlabel="rows", ylim=(max(len(pairs), 5) - 0.4, -0.6))
    axes.xaxis.get_major_locator().set_params(integer=True)


def _draw_reliability(axes: Any, report: Mapping[str, Any]) -> None:
    bins = report["reliability"]
    confidence, accuracy = ([100 * it[key] for it in bins] for key in ("confidence", "accuracy"))
    areas = [15 + 400 * it["rows"] / report["rows"] for it in bins]
    axes.plot([0, 100], [0, 100], "--", color=GREY, linewidth=1)
    axes.scatter(confidence, accuracy, areas, BLUE, alpha=0.8, clip_on=False)
    axes.set(
        title=f"Reliability: calibration error {report['ece']:.1%}",
        xlabel="confidence, % (a larger dot has more rows)",
        ylabel="accuracy, %",
        xlim=(0, 104),
        ylim=(0, 106),
    )


def _draw_coverage(axes: Any, report: Mapping[str, Any]) -> None:
    """A handful of rows says little about precision, and would stretch the axis."""
    curve = [it for it in report["coverage_curve"] if it["coverage"] >= 0.02]
    axes.plot(*([100 * it[key] for it in curve] for key in ("coverage", "precision")), color=BLUE)
    if target := report.get("target"):
        wanted = f"target {100 * target['precision']:g}%"
        axes.axhline(100 * target["precision"], ls="--", color=GREY, linewidth=1, label=wanted)
        if report["precision"] is not None:
            at = f"at its threshold: {report['precision']:.1%} on {report['coverage']:.1%}"
            point = 100 * report["coverage"], 100 * report["precision"]
            axes.plot(*point, "o", color=ORANGE, label=at, clip_on=False)
        axes.legend(loc="lower left")
    low = axes.get_ylim()[0] if curve else 0
    axes.set(
        title="Precision against coverage",
        xlabel="rows that need no review, %",
        ylabel="right, % of these rows",
        xlim=(0, 100),
        ylim=(low - (100 - low) / 4 if target else low, 100 + (100 - low) / 30),
    )
    axes.grid(alpha=0.3)


def _short(label: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in label).split())
    line = line or "(none)"
    return line if len(line) <= 32 else f"{line[:31]}…"
