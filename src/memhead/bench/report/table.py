"""The table of results, for the terminal and the page, and as CSV and LaTeX."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from typing import Any

from memhead.data.cells import as_no_formula

_COLUMNS = {
    "accuracy": "accuracy %",
    "incremental_accuracy": "A_avg %",
    "forgetting": "forgetting %",
    "forward_transfer": "forward %",
}
MEANINGS = {
    "method": "Its name for --method. After an @ comes its --buffer, in rows.",
    "accuracy %": "A_T: the test accuracy at the end of the stream, as a mean over the intervals.",
    "A_avg %": "The mean over the stream of A_t, which is the accuracy after interval t on the "
    "intervals up to t.",
    "forgetting %": "How far an interval's accuracy ends below its best earlier one, as a mean "
    "over all intervals but the last. Lower is better.",
    "forward %": "Forward transfer: the mean accuracy on intervals that were still to come.",
    "size": "The bytes that it keeps to go on learning: weights, buffers, statistics, teachers "
    "and an optimizer's state.",
    "seconds": "The median wall time of one run, learning and testing together.",
    "±": "The standard error of the mean over the seeds, which redraw neither the stream nor the "
    "test rows. A method with no randomness runs once, and has none.",
    "-": "Not measured.",
}
_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At a row's start, this and the star would be read as the line break's options.
    "*": "{*}",
    "±": r"$\pm$",
}


def ranked(results: Mapping[str, Any]) -> dict[str, Any]:
    """The methods, best first. Ablations keep their order, which groups them."""
    methods = dict(results["methods"])
    if results["suite"] == "ablations":
        return methods
    return dict(sorted(methods.items(), key=lambda item: -item[1]["accuracy"]))


def table(results: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows. A metric that no method has is left out."""
    methods = ranked(results)
    shown = [key for key in _COLUMNS if any(it[key] is not None for it in methods.values())]
    rows = [
        [
            name + f" (diverged in {it['diverged']} of {len(it['runs'])})" * (it["diverged"] > 0),
            *(_percent(it, key) for key in shown),
            size(it["bytes"]),
            f"{it['seconds']:.2f}",
        ]
        for name, it in methods.items()
    ]
    return ["method", *(_COLUMNS[key] for key in shown), "size", "seconds"], rows


def as_csv(results: Mapping[str, Any]) -> str:
    """Plain numbers, named and scaled as in the JSON. No name is read as a formula."""
    keys = [f"{metric}{end}" for metric in _COLUMNS for end in ("", "_se")]
    keys += ["bytes", "seconds", "diverged"]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["method", *keys, "runs"])
    for name, it in ranked(results).items():
        cells = [it[key] and round(it[key], 6) for key in keys]
        writer.writerow([as_no_formula(name), *cells, len(it["runs"])])
    return text.getvalue()


def as_latex(results: Mapping[str, Any]) -> str:
    """A tabular that needs no package."""
    header, rows = table(results)
    head, *body = (
        " & ".join(" ".join(cell.split()).translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
        for row in (header, *rows)
    )
    opening = r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}"
    return "\n".join([opening, r"\hline", head, r"\hline", *body, r"\hline", "\\end{tabular}\n"])


def size(n_bytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= scale:
            return f"{n_bytes / scale:.1f} {unit}"
    return f"{n_bytes:.0f} B"


def _percent(summary: Mapping[str, Any], metric: str) -> str:
    if summary[metric] is None:
        return "-"
    error = summary[f"{metric}_se"]
    return f"{100 * summary[metric]:.1f}" + ("" if error is None else f" ± {100 * error:.1f}")
