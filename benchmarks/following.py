"""A model that is left to learn: its precision target, its warnings, its corrections, and drift."""

from __future__ import annotations

import argparse
import copy
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from river import forest, neighbors

from benchmarks.measuring import features, print_table
from benchmarks.river_stream import as_rows, race
from memhead import Model
from memhead.river import GrowingHeadClassifier

PRECISION = 0.9
STREAMS = ("electricity", "weather", "outdoor", "moving-squares")


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False)


def in_parts(rows: pd.DataFrame, n_parts: int) -> list[pd.DataFrame]:
    return [rows.iloc[it] for it in np.array_split(np.arange(len(rows)), n_parts)]


def months(data: Path) -> list[pd.DataFrame]:
    rows = read(data / "payments" / "payments.csv")
    return [own for _, own in rows.groupby(rows["date"].str[:7])]


def left_alone(lessons: Sequence[pd.DataFrame], n_first: int) -> list[str]:
    """Ask for the precision once, and then answer and learn each later lesson."""
    model, parts = Model(), []
    for rows in lessons[:n_first]:
        model.learn(rows, record="vectors")
    model.calibrate(precision=PRECISION)
    for rows in lessons[n_first:]:
        answers = model.predict(rows)
        is_right = np.array(answers.labels) == rows["label"].to_numpy()
        parts.append((is_right, ~answers.review, np.where(answers.unknown, -1, answers.confidence)))
        model.learn(rows)
    is_right, is_alone, confidence = map(np.concatenate, zip(*parts, strict=True))
    ranked = is_right[np.argsort(-confidence)][: np.count_nonzero(confidence >= 0)]
    best = np.flatnonzero(np.cumsum(ranked) >= PRECISION * np.arange(1, len(ranked) + 1)).max() + 1
    least = min(right[alone].mean() for right, alone, _ in parts if alone.any())
    shares = (is_right[is_alone].mean(), least, is_alone.mean(), best / len(is_right))
    return [f"{100 * it:.1f}" for it in shares]


def target(data: Path) -> None:
    found = [["Payments", *left_alone(months(data), 2)]]
    for name in ("injuries", "issues"):
        found.append(
            [name, *left_alone(in_parts(read(data / "texts" / name / "train.csv"), 10), 3)]
        )
    header = ["Precision", "In the worst lesson", "Alone", "Alone at the best limit in hindsight"]
    print_table(["A target of 90%", *header], found)


def imports(data: Path) -> None:
    """After three lessons, 20 imports of 300 later rows, clean and with a fifth of them wrong."""
    sets = {
        "Banking77": read(data / "banking77" / "train.csv").sample(frac=1, random_state=0),
        "injuries": read(data / "texts" / "injuries" / "train.csv"),
        "airline": read(data / "texts" / "airline" / "train.csv"),
        "churn": read(data / "tables" / "churn" / "train.csv"),
        "Payments": pd.concat(months(data)),
    }
    found = []
    for name, rows in sets.items():
        model, rng, counts = Model(), np.random.default_rng(0), np.zeros(2, int)
        for lesson in in_parts(rows[:2400], 3):
            model.learn(lesson, record="vectors")
        model.align()
        for seed in range(20):
            clean = rows[2400:4000].sample(300, random_state=seed).astype({"label": str})
            wrong = [rng.choice([it for it in model.labels if it != own]) for own in clean["label"]]
            spoiled = clean.assign(label=np.where(np.arange(300) < 60, wrong, clean["label"]))
            lessons = (model.learn(it, dry_run=True) for it in (clean, spoiled))
            counts += [it.tested["has_fallen"] for it in lessons if it.tested]
        found.append([name, *counts.tolist()])
    print_table(["Warnings in 20", "Clean", "A fifth wrong"], found)


def corrections(data: Path) -> None:
    lessons = months(data)
    old, new = pd.concat(lessons[:4]), pd.concat(lessons[4:])
    model, found = Model(), []
    model.learn(old, record="vectors")
    usual = old.groupby("merchant")["label"].agg(lambda it: it.value_counts().iloc[0])
    settled = usual[(usual >= 20) & (usual >= 0.9 * old["merchant"].value_counts()[usual.index])]
    # Each gets another label, of middling size.
    moves = dict(zip(settled.index, old["label"].value_counts().index[10:], strict=False))
    rows = new[new["merchant"].isin(moves)].assign(label=lambda it: it["merchant"].map(moves))
    model.learn(taught := rows.groupby("merchant").head(3), correct=True)
    rows = rows.drop(taught.index)
    follows = (np.array(model.predict(rows).labels) == rows["label"]).groupby(rows["merchant"])
    for merchant, own in follows:
        found.append([merchant, settled[merchant], len(own), f"{100 * own.mean():.0f}"])
    print_table(["Moved by 3 corrections", "Old rows", "Next rows", "Follow, %"], found)

    train, test = (read(data / "banking77" / f"{it}.csv") for it in ("train", "test"))
    (model := Model()).learn(train, record="vectors")
    is_right, found = np.array(model.predict(test).labels) == test["label"], []
    for seed in range(3):
        taught, corrected = test[~is_right].sample(50, random_state=seed), copy.copy(model)
        corrected.learn(taught, correct=True)
        after = corrected.evaluate(test.drop(taught.index))["accuracy"]
        found.append(
            [seed, f"{100 * is_right.drop(taught.index).mean():.2f}", f"{100 * after:.2f}"]
        )
    print_table(["Banking77, 50 corrections: draw", "The rest, before", "After"], found)


def streams(data: Path) -> None:
    makers = {
        "memhead": GrowingHeadClassifier,
        "Adaptive random forest": partial(forest.ARFClassifier, seed=0),
        "kNN": neighbors.KNNClassifier,
    }
    errors = []
    for name in STREAMS:
        results = race(makers, as_rows(*features(data / "streams" / f"{name}.npz")), 1)
        errors.append([100 - right for right, _ in results.values()])
    rows = zip((*STREAMS, "Mean"), (*errors, np.mean(errors, axis=0)), strict=True)
    print_table(["Error, %", *makers], [[name, *(f"{it:.1f}" for it in own)] for name, own in rows])


PARTS = {it.__name__: it for it in (target, imports, corrections, streams)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    logging.getLogger("memhead").setLevel(logging.ERROR)
    for part in options.parts:
        PARTS[part](options.data)


if __name__ == "__main__":
    main()
