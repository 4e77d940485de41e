"""`discover`: new topics among unlabelled rows."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.data.readers.base import column_key
from memhead.data.schema import Schema
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError, counted
from memhead.model.ask.questions import Asker
from memhead.model.feed.inputs import Data, opened
from memhead.model.sorting import NOTHING_TO_SORT, files_of, sort_into
from memhead.model.state import State

MOST_ROWS = 500_000
_FARTHEST = 1000.0
"""Points are kept in float16, which ends at 65,504."""
_WORDS, _MOST_TEXTS, _MOST_OTHER_TEXTS, _MOST_CHARACTERS = 6, 300, 10_000, 2000
_log = logging.getLogger("memhead")


@dataclass
class _Inbox:
    """What is kept of each row that could be read."""

    schema: Schema
    points: list[NDArray[np.float16]] = field(default_factory=list)
    novelty: list[float] = field(default_factory=list)
    nearest: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    inputs: list[dict[str, str]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    images: list[Any] = field(default_factory=list)
    n_unread: int = 0

    def add(self, batch: Batch, encoded: Encoded, asker: Asker) -> None:
        unread = {*encoded.problems, *encoded.unreadable}
        rows = np.delete(np.arange(len(batch)), list(unread))
        question, batch = asker.question(batch, encoded).of_rows(rows), batch.without(unread)
        self.n_unread += len(unread)
        if not len(batch):
            return
        (novelty, is_taught, nearest), names = (
            question.answerer.claims(question.vectors),
            question.head.labels,
        )
        self.points.append(
            question.answerer.placed(question.vectors).clip(-_FARTHEST, _FARTHEST).astype("f2")
        )
        self.novelty += np.where(is_taught, -np.inf, novelty).tolist()
        self.nearest += [names[column] for column in nearest.tolist()]
        self.ids += map(str, batch.ids)
        cells = dict(reversed(batch.echo))  # Of repeated columns, the first.
        cells = {name: cells[name] for name, _ in batch.echo if name != "id"}
        texts, pictures = (
            {it.name: batch.columns[it.name] for it in self.schema.of(kind) if batch.columns}
            for kind in ("text", "image")
        )
        for name, own in pictures.items():  # A table's paths start from that table's folder.
            name = next((it for it in cells if column_key(it) == column_key(name)), name)
            cells[name] = [str(it.absolute()) if isinstance(it, Path) else "" for it in own]
        for name, own in texts.items():  # A column that had another name, or was repeated.
            cells[next((it for it in cells if column_key(it) == column_key(name)), name)] = own
        if cells:
            cells |= batch.numbering()
        self.inputs += (
            {name: own[row] for name, own in cells.items()} for row in range(len(batch))
        )
        joined = zip(*texts.values(), strict=True)
        self.texts += (" ".join(own)[:_MOST_CHARACTERS] for own in joined)
        self.images += files_of(batch, self.schema)


def discover(
    state: State, data: Data, folder: Path | None, *, has_labels: bool = True
) -> dict[str, Any]:
    """Without `has_labels`, the model gives only the metric, and claims no row."""
    from memhead.heads.topics import find_topics  # SciPy is slow to import.

    state.check_can_answer()
    state.mendable_copy("find new topics")
    inbox, asker = _Inbox(state.taught_vectorizer().schema), Asker(state)
    with opened(state, replace(data, echo=True), keep_empty=True) as inputs:
        if len({inputs.vectorizer.extras(source) for source in inputs.sources}) > 1:
            raise MemheadError(
                "Some of these files hold only vectors, and others hold more of each row, such "
                "as its text. Give all in one form."
            )
        for batch, encoded in inputs.every_row():
            if len(inbox.ids) + len(batch) > MOST_ROWS:
                raise MemheadError(
                    f"There are over {MOST_ROWS:,} rows, which is the limit for finding topics. "
                    "Give a sample of them."
                )
            if folder and not (inbox.schema.of("image") or any(files_of(batch, inbox.schema))):
                raise MemheadError(NOTHING_TO_SORT)
            inbox.add(batch, encoded, asker)
    if inbox.n_unread:
        _log.warning("Left out %s that could not be read.", counted(inbox.n_unread, "row"))
    groups = find_topics(*_points_and_novelty(inbox, has_labels)) if inbox.ids else []
    found: dict[str, Any] = {"rows": len(inbox.ids) + inbox.n_unread, "groups": []}
    for rows, words in zip(groups, _telling_words(inbox.texts, groups), strict=True):
        votes = Counter(inbox.nearest[row] for row in rows)
        nearest = votes.most_common(1)[0][0] if has_labels else None
        members = [{"id": inbox.ids[row], "input": inbox.inputs[row]} for row in rows]
        facts = {"group": len(found["groups"]) + 1, "size": len(rows), "nearest": nearest}
        found["groups"].append(facts | {"words": words, "rows": members})
    if folder:
        copies = [(row, f"group-{at}") for at, rows in enumerate(groups, 1) for row in rows]
        files = [(inbox.images[row], name) for row, name in copies if inbox.images]
        found["copied"] = sort_into(folder, [pair for pair in files if pair[0]])
    return found


def _points_and_novelty(inbox: _Inbox, has_labels: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    points = np.concatenate(inbox.points)
    if has_labels:
        return points, np.array(inbox.novelty)
    points -= points.mean(axis=0, dtype=np.float32)
    return points, np.full(len(points), np.inf)


def _telling_words(texts: Sequence[str], groups: Sequence[NDArray[np.intp]]) -> list[list[str]]:
    """Those with the highest share · log(share / share among all rows)."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(binary=True, token_pattern=r"[^\W\d_]{2,}")
    own = [[texts[row] for row in rows[:_MOST_TEXTS] if texts] for rows in groups]
    words_of = counter.build_analyzer()
    if not any(words_of(text) for group in own for text in group):
        return [[] for _ in groups]
    words = counter.fit(text for group in own for text in group).get_feature_names_out()
    others = texts[:: -(-len(texts) // _MOST_OTHER_TEXTS)]
    usual, found = (counter.transform(others).sum(axis=0).A1 + 1) / (len(others) + 1), []
    for group in own:
        counts = counter.transform(group).sum(axis=0).A1
        shared = np.flatnonzero(counts > 1)
        gains = counts[shared] * np.log(counts[shared] / len(group) / usual[shared])
        best = np.argsort(-gains, kind="stable")[:_WORDS]
        found.append(words[shared[best[gains[best] > 0]]].tolist())
    return found
