"""What a person waits for: one answer, and a lesson with its next answer, beside the encoder."""

from __future__ import annotations

import copy
import itertools
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measuring import data_folder, duration, print_table, seconds, texts
from memhead import Model
from memhead.encoders.text import OnnxText, graph_inputs
from memhead.model.model import state_of

LEARNED, LESSONS, ASKED = 9000, 200, 300


def table(path: Path) -> None:
    """The lessons are enough to need a new fit, which only the mean shows."""
    rows, model = pd.read_csv(path), Model()
    model.learn(rows[:-LESSONS])
    asked = rows[-LESSONS:].drop(columns="label").to_dict("records")
    taught, lessons = copy.copy(model), rows[-LESSONS:].to_dict("records")
    model.predict(asked)

    def teach_and_ask(lesson: Any, row: Any) -> None:
        taught.learn([lesson])
        taught.predict([row])

    answers, turns = [], []
    for lesson, row in zip(lessons, reversed(asked), strict=True):
        answers.append(seconds(partial(model.predict, [row])))
        turns.append(seconds(partial(teach_and_ask, lesson, row)))
    found = {"`Model.predict` of one row": answers, "Teach one row, then answer": turns}
    print_table(
        (path.parent.name, "Median", "Ratio", "Mean"),
        (
            (
                name,
                duration(np.median(own)),
                f"{np.median(own) / np.median(answers):.1f}",
                duration(np.mean(own)),
            )
            for name, own in found.items()
        ),
    )


def one_text(data: Path) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    model = Model()
    rows = np.random.default_rng(0).permutation(np.transpose(texts(data / "banking77/train.csv")))
    questions, truth = texts(data / "banking77/test.csv")
    model.learn(*rows[:LEARNED].T.tolist())
    encoder = state_of(model).taught_vectorizer().encoders["text"].load()
    assert isinstance(encoder, OnnxText)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    bare = onnxruntime.InferenceSession(encoder.graph, options)

    def feed(text: str) -> dict[str, np.ndarray]:
        ids = encoder.tokenizer([text])[0].astype(np.int64)
        given = graph_inputs(ids, np.ones_like(ids), np.arange(ids.shape[1]), encoder.options)
        return {it.name: given[it.name] for it in bare.get_inputs()}

    asked = questions[:: len(questions) // ASKED]
    feeds, taught = list(map(feed, asked)), copy.copy(model)
    lessons = iter(rows[LEARNED : LEARNED + LESSONS].tolist())

    def teach_and_ask(text: str) -> None:
        lesson, label = next(lessons)
        taught.learn([lesson], [label])
        taught.predict([text])

    times: dict[str, list[float]] = {}
    for _ in range(5):  # In runs, since the bare session's threads spin for a while after a call.
        for name, action, inputs in [
            ("One bare call of onnxruntime", lambda it: bare.run(None, it), feeds),
            ("`Model.predict` of one text", lambda it: model.predict([it]), asked),
            ("Teach one row, then answer", teach_and_ask, itertools.islice(asked, LESSONS // 5)),
        ]:
            times.setdefault(name, []).extend(seconds(lambda: action(it)) for it in inputs)  # noqa: B023
    unit = float(np.median(next(iter(times.values()))))
    medians = {name: float(np.median(own)) for name, own in times.items()}
    print_table(
        ("", "Median", "Ratio"),
        ((n, duration(it), f"{it / unit:.2f}") for n, it in medians.items()),
    )
    quick = taught.predict(questions).labels
    taught.align()
    exact = taught.predict(questions).labels
    shares = (
        100 * np.mean(np.array(a) == b) for a, b in ((quick, truth), (exact, truth), (quick, exact))
    )
    print(
        "After the lessons: {:.2f}% right, {:.2f}% once aligned, and {:.2f}% alike.".format(*shares)
    )


def main() -> None:
    data = data_folder(__doc__)
    one_text(data)
    table(data / "tables/churn/train.csv")


if __name__ == "__main__":
    main()
