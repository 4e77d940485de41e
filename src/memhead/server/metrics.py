"""What `/metrics` counts. Each application has its own registry, so two never mix."""

from __future__ import annotations

import collections
import heapq
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    generate_latest,
)

from memhead.model import Model
from memhead.model.lesson import Lesson
from memhead.model.model import state_of
from memhead.server.served import version_of

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
"""The format that `generate_latest` writes, and that every Prometheus reads."""
MOST_NAMED_LABELS = 1000

_OTHERS = ""
"""No label is blank, so none can be mistaken for this."""
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """Any thread may count. A share is two counters, so that a query can take it over any span."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "memhead", "registry": registry}
        ProcessCollector(registry=registry)
        requests = Counter("requests", "Requests.", ["method", "route", "status"], **own)
        seconds = Histogram(
            "request_duration_seconds", "Time to respond.", ["route"], buckets=_SECONDS, **own
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._answers = Counter("answers", "Rows answered.", **own)
        self._unknown = Counter("unknown_answers", "Rows answered as unknown.", **own)
        self._review = Counter("review_answers", "Rows marked for review.", **own)
        self._by_label = Counter("label_answers", "Rows that were given a label.", ["label"], **own)
        self._lessons = Counter("lessons", "Lessons saved.", **own)
        self._learned = Counter("learned_rows", "Rows learned.", **own)
        self._tested = Counter("tested_rows", "Rows answered before they were learned.", **own)
        self._right = Counter("tested_right_rows", "Tested rows that were answered right.", **own)
        self._falls = Counter("lesson_falls", "Lessons whose test showed a clear fall.", **own)
        self._ready = Gauge("ready", "1 if the model can answer, else 0.", **own)
        self._rows = Gauge("model_rows", "Rows that the model has learned.", **own)
        self._labels = Gauge("model_labels", "Labels that the model has.", **own)
        self._model = Info("model", "The version of the model.", **own)
        self._named: set[str] = set()
        self._given = collections.Counter[str]()
        """Each label's answers since the last scrape, which settles what labels are named."""
        self._counting, self._scraping = threading.Lock(), threading.Lock()

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        """`method` and `route` must come from a fixed set, since each value makes series."""
        self._requests(method, route, status).inc()
        self._seconds(route).observe(seconds)

    def count_answers(self, answers: Sequence[Mapping[str, Any]]) -> None:
        """Each has the form of `bodies.Prediction`. An unknown row counts for no label."""
        known = [it for it in answers if not it["unknown"]]
        with self._counting:
            self._answers.inc(len(answers))
            self._unknown.inc(len(answers) - len(known))
            self._review.inc(sum(it.get("review", False) for it in answers))
            self._given.update(own["label"] for it in known for own in it.get("labels", [it]))

    def count_lesson(self, lesson: Lesson) -> None:
        """Call it once the lesson is saved."""
        self._lessons.inc(bool(lesson.rows))
        self._learned.inc(lesson.rows)
        if tested := lesson.tested:
            self._tested.inc(tested["tested"])
            self._right.inc(round(tested["tested"] * tested["accuracy"]))
            self._falls.inc(bool(tested["has_fallen"]))

    def scrape(self, model: Model, is_ready: bool) -> bytes:
        """Return all series, in Prometheus's text format."""
        state = state_of(model)
        with self._scraping:
            self._name_labels(rows := state.labels)
            with self._counting:
                given, self._given = self._given, collections.Counter()
            for label, count in given.items():
                self._by_label.labels(label if label in self._named else _OTHERS).inc(count)
            self._ready.set(is_ready)
            self._rows.set(state.n_rows)
            self._labels.set(len(rows))
            self._model.info({"version": version_of(state)})
            return generate_latest(self._registry)

    def _name_labels(self, rows: Mapping[str, int]) -> None:
        """A label keeps its series while the model has it. Free places go to those of most rows.

        A series starts at zero, or Prometheus would miss its first answers.
        """
        for label in self._named - rows.keys():
            self._by_label.remove(label)
        self._named &= rows.keys()
        room, unnamed = MOST_NAMED_LABELS - len(self._named), rows.keys() - self._named
        for label in heapq.nsmallest(room, unnamed, lambda it: (-rows[it], it)):
            self._by_label.labels(label)
            self._named.add(label)
