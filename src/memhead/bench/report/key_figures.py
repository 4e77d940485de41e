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
_MOST_MOMENTS, _ACROSS = 8, 4
_MOST_DOMAINS = 4
_MOST_POINTS = 1500
_MOST_LABELS_IN_LEGEND = 10
_KEY_STYLE = {"color": "yellow", "edgecolors": "black", "s": 22, "linewidths": 0.6, "zorder": 4}


def decision_regions(stream: Stream, learners: Mapping[str, Learner]) -> Figure:
    """Figure 1 of the Memory Head paper, with a panel for each of the untrained `learners`."""
    moments = _spread(list(range(stream.n_intervals)), _MOST_MOMENTS)
    low, high = stream.train.X.min(axis=0), stream.train.X.max(axis=0)
    low, high = low - 0.08 * (high - low) - 1e-6, high + 0.08 * (high - low) + 1e-6
    xs, ys = np.linspace(low, high, _GRID_SIDE, dtype=np.float32).T
    grid = np.column_stack([values.ravel() for values in np.meshgrid(xs, ys)])
    extent, colours = (xs[0], xs[-1], ys[0], ys[-1]), _colours(stream)
    down = -(-len(moments) // _ACROSS)

    def draw(figure: Any, name: str) -> None:
        figure.suptitle(name)
        for place, now in enumerate(_pausing(stream, learners[name], moments), 1):
            axes = figure.add_subplot(down, min(_ACROSS, len(moments)), place)
            regions = colours[learners[name].predict(grid)].reshape(_GRID_SIDE, _GRID_SIDE, 3)
            axes.imshow(regions, origin="lower", extent=extent, alpha=0.3, aspect="auto")
            seen = stream.train.take(stream.train.interval <= now)
            axes.scatter(*seen.X.T, 1, colours[seen.y], linewidths=0)
            if (keys := _keys(learners[name])) is not None:
                axes.scatter(*keys[0].T, **_KEY_STYLE)
            axes.set(xticks=[], yticks=[], xlim=extent[:2], ylim=extent[2:])
            axes.set_title(str(now + 1), fontsize=9, pad=2)
            axes.spines[:].set_visible(False)
        _class_legend(figure, axes, stream)

    return Figure(
        "Decision regions over time",
        "Each square is the end of the interval of that number. Dots are the rows learned so far, "
        "the background is the predicted class, and yellow discs are the Memory Head's keys.",
        {name: as_png((WIDTH, 0.9 + 1.1 * down), draw, name) for name in learners},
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

    mapped, places = (points - centre) @ directions, []
    for _ in _pausing(stream, learner, moments):
        keys, is_used = _keys(learner) or (np.empty(0), np.empty(0))
        places.append(np.where(is_used[:, None], (keys - centre) @ directions, np.nan))
    titles = [f"after {stage} {(ends.index(t) if len(ends) > 1 else t) + 1}" for t in moments]

    def draw(figure: Any, i: int) -> None:
        axes = figure.subplots()
        axes.update_datalim(np.concatenate([mapped, *places]))
        shown = ([-1, *moments][i] < rows.interval) & (rows.interval <= moments[i])
        axes.scatter(*mapped[shown].T, 8, _colours(stream)[rows.y[shown]], alpha=0.6, linewidths=0)
        if i:
            axes.scatter(*places[i - 1].T, **_KEY_STYLE | {"color": "white", "zorder": 3})
            axes.plot(*np.transpose(places[i - 1 : i + 1], (2, 0, 1)), color=plots.GREY, lw=0.8)
        axes.scatter(*places[i].T, **_KEY_STYLE)
        axes.set(title=titles[i], xticks=[], yticks=[])
        _class_legend(figure, axes, stream)

    space = "the plane" if stream.on_plane else "the data's first two principal components"
    return Figure(
        "The keys' movement",
        f"The Memory Head's keys that have won a row (yellow), on {space}, among the rows since "
        "the panel before. A white disc is where a key was then.",
        {title: as_png((WIDTH, 3.6), draw, i) for i, title in enumerate(titles)},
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
        across = 36 // (max(map(len, names)) + 4)  # As many as fit.
        style = {"ncols": across, "fontsize": 9, "handletextpad": 0, "columnspacing": 0.3}
        figure.legend(dots, names, loc="outside lower center", **style)
