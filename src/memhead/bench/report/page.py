"""One HTML page that needs no other file, no script and no network."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from memhead.bench.competitors.own_heads import HeadLearner
from memhead.bench.method import Learner, Method
from memhead.bench.report import figures, key_figures
from memhead.bench.report.table import MEANINGS, ranked, table
from memhead.bench.streams.stream import Stream

_IN_FIGURE_1 = ("memory", "vanilla", "growing", "mh-g", "mh-m")
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2.2rem 0 .3rem } p { margin: .3rem 0 .8rem; color: #444 }
div { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; border-bottom: 1px solid #ddd; text-align: left }
.numbers :is(th, td) { white-space: nowrap } .numbers :is(th, td) + * { text-align: right }
.numbers tr > :first-child { position: sticky; left: 0; background: #fff; padding-left: 0 }
h1 { font-size: 1.5rem } dt { font-weight: 600 } dd { margin: 0 0 .4rem; color: #444 }
figure { margin: 0; display: grid; gap: .5rem;
         grid-template-columns: repeat(auto-fill, minmax(min(var(--least), 100%), 1fr)) }
img { width: 100%; max-width: 32rem }
summary { cursor: pointer; font-weight: 600; margin: .8rem 0 }
"""


def render_page(results: Mapping[str, Any], stream: Stream, methods: Mapping[str, Method]) -> str:
    title = escape(f"memhead bench {results['suite']}: {stream.name}")
    header, rows = table(results)
    meanings = (f"<dt>{it}</dt><dd>{MEANINGS[it]}</dd>" for it in (*header, "±", "-"))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f"<p>{escape(_introduction(results))}</p>",
        _table(header, rows, kind="numbers"),
        f"<dl>{''.join(meanings)}</dl>",
    ]
    for name, caption, panels, width in _figures(results, stream, methods):
        parts.append(f"<h2>{escape(name)}</h2><p>{escape(caption)}</p>")
        # At 80 pixels to the inch, the smallest lettering is still 10 pixels high.
        parts.append(f'<figure style="--least: {80 * width:.0f}px">')
        for panel, png in panels.items():
            parts.append(f'<img alt="{escape(panel)}" src="data:image/png;base64,{png}">')
        parts.append("</figure>")
    chosen = [(name, _listed(it["settings"])) for name, it in ranked(results).items()]
    intervals = [(i, ", ".join(names)) for i, names in enumerate(results["stream"]["intervals"], 1)]
    facts = [(key, _listed(results[key])) for key in ("options", "versions", "machine")]
    parts.append("<h2>How it was run</h2>")
    for summary, names, cells in (
        ("Chosen settings", ("method", "settings"), chosen),
        ("Intervals", ("interval", "labels"), intervals),
        ("Options and versions", ("", ""), facts),
    ):
        parts.append(f"<details><summary>{summary}</summary>{_table(names, cells)}</details>")
    return "\n".join([*parts, "</html>\n"])


def _introduction(results: Mapping[str, Any]) -> str:
    stream, every = results["stream"], int(results["options"]["test_every"])
    search = (
        f"Each method's settings are the best of up to {results['draws']} draws, judged on "
        "validation rows at half the stream."
        if results["draws"] > 1
        else "No settings were searched."
    )
    return (
        f"{stream['rows']['train']:,} training rows of {len(stream['labels'])} classes in "
        f"{len(stream['intervals'])} intervals, and {stream['rows']['test']:,} test rows. {search} "
        "An interval is a stretch of the stream with test rows of its own. Figures are means over "
        f"the seeds {', '.join(map(str, results['seeds']))}."
        + f" All intervals are tested after every {every}, and in between only the newest."
        * (every > 1)
        + " This is a quick run, which shows that all works: do not cite it."
        * bool(results["options"]["quick"])
    )


def _figures(
    results: Mapping[str, Any], stream: Stream, methods: Mapping[str, Method]
) -> Iterator[figures.Figure]:
    summaries = ranked(results)
    sound = [name for name, summary in summaries.items() if not summary["diverged"]]

    def untrained(name: str) -> Learner:
        return methods[name].make(seed=results["seeds"][0], **summaries[name]["settings"])

    if stream.on_plane and (names := [name for name in _IN_FIGURE_1 if name in sound]):
        yield key_figures.decision_regions(stream, {name: untrained(name) for name in names})
    if results["suite"] == "ablations" and any("=" in name for name in summaries):
        yield figures.sensitivity(summaries)
    yield figures.accuracy_against_bytes(summaries)
    yield figures.accuracy_over_time(summaries)
    yield figures.confusion_matrices(summaries)
    if "memory" in sound and isinstance(memory := untrained("memory"), HeadLearner):
        yield key_figures.key_movement(stream, memory)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "text") -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    lines = "\n".join([line("th", header), *(line("td", row) for row in rows)])
    return f'<div><table class="{kind}">{lines}</table></div>'


def _listed(values: Mapping[str, Any]) -> str:
    pairs = (f"{name} = {json.dumps(it, ensure_ascii=False)}" for name, it in values.items())
    return ", ".join(pairs) or "none"
