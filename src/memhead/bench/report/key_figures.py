"""Figures that look inside the heads, and so run them again with their chosen settings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from memhead import plots
from memhead.bench.competitors.own_heads import HeadLearner
from memhead.bench.method import Learner
from memhead.bench.report.figures import WIDTH, Figure, as_png
from memhead.bench.streams.stream import Array, Stream
from memhead.heads.memory import MemoryHead
from memhead.heads.memory.readout import unit_length

_GRID_SIDE = 120
_MOST_COLUMNS = 8
_MOST_DOMAINS = 4
_MOST_POINTS = 1500
_MOST_LABELS_IN_LEGEND = 10
_KEY_STYLE = {"color": "yellow", "edgecolors": "black", "s": 45, "zorder": 4}


def decision_regions(stream: Stream, learners: Mapping[str, Learner]) -> Figure:
    """Figure 1 of the Memory Head paper, with a row for each of the untrained `learners`."""
    moments = _spread(list(range(stream.n_intervals)), _MOST_COLUMNS)
    low, high = stream.train.X.min(axis=0), stream.train.X.max(axis=0)
    low, high = low - 0.08 * (high - low) - 1e-6, high + 0.08 * (high - low) + 1e-6
    xs, ys = np.linspace(low, high, _GRID_SIDE, dtype=np.float32).T
    grid = np.column_stack([values.ravel() for values in np.meshgrid(xs, ys)])
    extent, colours = (xs[0], xs[-1], ys[0], ys[-1]), _colours(stream)

    def draw(figure: Any) -> None:
        rows = figure.subplots(len(learners), len(moments), squeeze=False)
        for panels, (name, learner) in zip(rows, learners.items(), strict=True):
            panels[0].set_ylabel(name)
            for axes, now in zip(panels, _pausing(stream, learner, moments), strict=True):
                regions = colours[learner.predict(grid)].reshape(_GRID_SIDE, _GRID_SIDE, 3)
                axes.imshow(regions, origin="lower", extent=extent, alpha=0.3, aspect="auto")
                seen = stream.train.take(stream.train.interval <= now)
                axes.scatter(*seen.X.T, 3, colours[seen.y], linewidths=0)
                if (keys := _keys(learner)) is not None:
                    axes.scatter(*keys[0].T, **_KEY_STYLE)
                axes.set(xticks=[], yticks=[], xlim=extent[:2], ylim=extent[2:])
                axes.spines[:].set_visible(False)
        for axes, now in zip(rows[0], moments, strict=True):
            axes.set_title(f"interval {now + 1}")
        _class_legend(figure, rows[0][0], stream)

    return Figure(
        "Decision regions over time",
        "Each column is the end of an interval. Dots are the rows learned so far, the background "
        "is the predicted class, and yellow discs are the Memory Head's keys.",
        as_png(0.7 + len(learners) * min(2.6, WIDTH / len(moments)), draw),
    )


def key_movement(stream: Stream, learner: HeadLearner) -> Figure:
    """Figure 7, on principal components: unlike t-SNE's, that map is the same in every panel."""
    ends = stream.domain_ends()
    stage = "domain" if len(ends) > 1 else "interval"
    moments = _spread(ends if len(ends) > 1 else list(range(stream.n_intervals)), _MOST_DOMAINS)
    is_cosine = getattr(learner.head.settings, "similarity", None) == "cosine"
    rows = stream.train.take(np.array(_spread(list(range(len(stream.train.y))), _MOST_POINTS)))
    points = unit_length(rows.X) if is_cosine else rows.X
    centre, directions = (np.zeros(2), np.eye(2)) if stream.on_plane else _principal_plane(points)

    def draw(figure: Any) -> None:
        panels = figure.subplots(1, len(moments), sharex=True, sharey=True, squeeze=False)[0]
        start, before = -1, None
        for axes, now in zip(panels, _pausing(stream, learner, moments), strict=True):
            shown = (start < rows.interval) & (rows.interval <= now)
            mapped = (points[shown] - centre) @ directions
            axes.scatter(*mapped.T, 8, _colours(stream)[rows.y[shown]], alpha=0.6, linewidths=0)
            keys, is_used = _keys(learner) or (np.empty(0), np.empty(0))
            places = np.where(is_used[:, None], (keys - centre) @ directions, np.nan)
            if before is not None:
                axes.scatter(*before.T, **_KEY_STYLE | {"color": "white", "zorder": 3})
                axes.plot(*np.stack([before, places]).transpose(2, 0, 1), color=plots.GREY, lw=0.8)
            axes.scatter(*places.T, **_KEY_STYLE)
            number = ends.index(now) if stage == "domain" else now
            axes.set(title=f"after {stage} {number + 1}", xticks=[], yticks=[])
            start, before = now, places
        _class_legend(figure, panels[0], stream)

    space = "the plane" if stream.on_plane else "the data's first two principal components"
    return Figure(
        "The keys' movement",
        f"The Memory Head's keys that have won a row (yellow), on {space}, among the rows since "
        "the panel before. A white disc is where a key was then.",
        as_png(4.2, draw),
    )


def _pausing(stream: Stream, learner: Learner, moments: list[int]) -> Iterator[int]:
    """Teach the stream, and pause after each interval in `moments`."""
    for now in range(stream.n_intervals):
        lesson = stream.train.during(now)
        learner.partial_fit(lesson.X, lesson.y)
        if now in moments:
            yield now


def _keys(learner: Learner) -> tuple[Array, Array] | None:
    """A Memory Head's keys, and whether each has ever won."""
    if not (isinstance(learner, HeadLearner) and isinstance(learner.head, MemoryHead)):
        return None
    state = learner.head.to_state()[0]
    return state["keys"], state["uses"] > 0


def _principal_plane(points: Array) -> tuple[Array, Array]:
    from sklearn.utils.extmath import randomized_svd

    centre = points.mean(axis=0)
    directions = randomized_svd(points - centre, 2, random_state=0)[2].T
    return centre, np.pad(directions, ((0, 0), (0, 2 - directions.shape[1])))


def _spread(items: list[int], most: int) -> list[int]:
    """At most `most` items, evenly spaced, ending with the last."""
    count = min(most, len(items))
    return [items[(place + 1) * len(items) // count - 1] for place in range(count)]


def _colours(stream: Stream) -> Array:
    from matplotlib import colormaps

    return np.asarray(colormaps["tab10"](np.arange(len(stream.labels)) % 10))[:, :3]


def _class_legend(figure: Any, axes: Any, stream: Stream) -> None:
    if len(stream.labels) <= _MOST_LABELS_IN_LEGEND:
        dots = [axes.scatter([], [], color=colour) for colour in _colours(stream)]
        names = ["".join(filter(str.isprintable, label))[:14] for label in stream.labels]
        figure.legend(dots, names, loc="outside lower center", ncols=len(names), handletextpad=0)
