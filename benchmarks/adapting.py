"""What `adapt` gains, with its defaults. Each row is printed as soon as it is measured.

A SET is a folder under DATA with train.csv and test.csv, or with folders of photos named train and
test. The part `setfit` needs `pip install setfit`, and the machine to itself.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measuring import seconds
from benchmarks.peers import MINILM
from benchmarks.splits import command_line, held_out
from memhead import Model, NoGainError

_TIMES_AS_LONG = 5
_PAIRS_A_TEXT, _PAIRS_A_STEP, _TIMED_STEPS, _TIMED_TEXTS = 40, 16, 8, 256


def rows_of(folder: Path, given: argparse.Namespace) -> tuple[Any, Any]:
    if (folder / "train").is_dir():
        return folder / "train", folder / "test"
    train, test = (
        pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
        for name in ("train", "test")
    )
    if given.validation:
        train, test = train[~held_out(len(train))], train[held_out(len(train))]
    if given.rows_a_label:
        train = train.groupby("label").head(given.rows_a_label)
    return train, test


def learned(rows: Any, given: argparse.Namespace) -> Model:
    model = Model(**({"image_size": given.image_size} if given.image_size else {}))
    model.learn(rows, record="inputs", multi_label=given.multi_label)
    return model


def adapted(model: Model, given: argparse.Namespace) -> tuple[Model, str]:
    """Return the model that a user would then have, and the estimate that `adapt` gave."""
    try:
        model = model.adapt(minutes=given.minutes)
        estimate, outcome = model.info()["adapted"], ""
    except NoGainError as error:
        estimate, outcome = error.estimate, ", not written"
    scores = (f"{100 * estimate[when]['accuracy']:.1f}" for when in ("before", "after"))
    return model, " to ".join(scores) + outcome


def gain(train: Any, test: Any, given: argparse.Namespace) -> dict[str, Any]:
    frozen, start = learned(train, given), time.process_time()
    tuned, estimate = adapted(frozen, given)
    took = time.process_time() - start
    before = frozen.evaluate(test)
    after = before if tuned is frozen else tuned.evaluate(test)
    return {
        "Frozen": f"{100 * before['accuracy']:.1f} ({100 * before['macro_f1']:.1f})",
        "Adapted": f"{100 * after['accuracy']:.1f} ({100 * after['macro_f1']:.1f})",
        "Estimate": estimate,
        "Calibration error": f"{100 * before['ece']:.1f} to {100 * after['ece']:.1f}",
        "Unknown": f"{100 * before['unknown_rate']:.1f} to {100 * after['unknown_rate']:.1f}",
        "Minutes of a core": f"{took / 60:.1f}",
    }


def late(train: Any, test: Any, given: argparse.Namespace) -> dict[str, Any]:
    """Every other label, by their sizes, is taught only after adapting."""
    counts = train["label"].value_counts().sort_index().sort_values(kind="stable", ascending=False)
    is_late, is_late_test = (it["label"].isin(counts.index[1::2]) for it in (train, test))
    frozen = learned(train[~is_late], given)
    tuned, estimate = adapted(frozen, given)
    found = {}
    for name, model in {"Frozen": frozen, "Adapted": tuned}.items():
        if name == "Frozen" or tuned is not frozen:
            model.learn(train[is_late])
            model.align()
        answers = model.predict(test)
        is_right = np.array(answers.labels) == test["label"].to_numpy()
        found[f"{name}, first labels"] = f"{100 * is_right[~is_late_test].mean():.1f}"
        found[f"{name}, late labels"] = f"{100 * is_right[is_late_test].mean():.1f}"
    return found | {"Estimate": estimate}


def setfit_after(steps: int, train: pd.DataFrame) -> Any:
    """Its paper's pairs, and its rate's whole schedule within these steps."""
    import datasets
    import setfit

    model = setfit.SetFitModel.from_pretrained(MINILM, head_params={"C": 30, "max_iter": 1000})
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        options = setfit.TrainingArguments(
            scratch,
            batch_size=_PAIRS_A_STEP,
            num_iterations=_PAIRS_A_TEXT // 2,
            max_steps=steps,
            body_learning_rate=1e-4,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        rows = datasets.Dataset.from_dict(train[["text", "label"]].to_dict("list"))
        setfit.Trainer(model, options, train_dataset=rows).train()
    return model


def setfit_steps(train: pd.DataFrame, allowed: float) -> int:
    """How many steps fit in so many seconds, by two short runs that are not counted."""
    some = train.sample(min(_TIMED_TEXTS, len(train)), random_state=0)
    model = setfit_after(1, some[:32])
    encoding = seconds(lambda: model.encode(list(some["text"])))
    short, long = (seconds(lambda n=n: setfit_after(n, some)) for n in (1, 1 + _TIMED_STEPS))
    spare = allowed - short - encoding * (len(train) / len(some) - 1)
    return max(int(spare / max(long - short, 1e-3) * _TIMED_STEPS), 1)


def beside_setfit(train: Any, test: Any, given: argparse.Namespace) -> dict[str, Any]:
    import setfit  # noqa: F401  Neither side's time includes loading PyTorch.

    start = time.perf_counter()
    frozen = learned(train, given)
    between = time.perf_counter()
    ours, estimate = adapted(frozen, given)
    learning, adapting = between - start, time.perf_counter() - between
    wanted = len(train) * _PAIRS_A_TEXT // _PAIRS_A_STEP
    steps = min(setfit_steps(train, _TIMES_AS_LONG * adapting), wanted)
    start = time.perf_counter()
    theirs = setfit_after(steps, train)
    took = time.perf_counter() - start
    is_right = np.array(theirs.predict(list(test["text"]), as_numpy=True)) == test["label"]
    return {
        "memhead": f"{100 * ours.evaluate(test)['accuracy']:.1f}",
        "Estimate": estimate,
        "Learn, s": f"{learning:.0f}",
        "Adapt, s": f"{adapting:.0f}",
        "SetFit": f"{100 * is_right.mean():.1f}",
        "SetFit, s": f"{took:.0f}",
        "SetFit's steps": f"{steps:,} of {wanted:,}",
    }


PARTS = {"gain": gain, "late": late, "setfit": beside_setfit}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("sets", nargs="*", metavar="SET", help="by default, all under texts/")
    parser.add_argument("--minutes", type=float, help="as for memhead adapt")
    parser.add_argument("--rows-a-label", type=int, help="learn only the first so many")
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--multi-label", action="store_true")
    given = parser.parse_args()
    folders = [given.data / it for it in given.sets] or sorted((given.data / "texts").iterdir())
    for folder in folders:
        found = {"Set": folder.name} | PARTS[given.part](*rows_of(folder, given), given)
        header = [list(found), ["---"] * len(found)] if folder is folders[0] else []
        for cells in (*header, found.values()):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
