"""Banking77: the growing head beside other classifiers, on the same features and from raw text.

The rows from raw text need `pip install adaptive-classifier setfit`, and are left out without.
"""

from __future__ import annotations

import importlib.util
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.measuring import data_folder, duration, features, print_table, seconds, texts
from memhead import Model
from memhead.bench.competitors.class_means import ClassMeans
from memhead.bench.competitors.ranpac import RanPAC
from memhead.bench.competitors.streaming_lda import StreamingLDA

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
NEW_LABEL = "a new class"


class Ours:
    def __init__(self, align: bool) -> None:
        self.model, self.align = Model(), align

    def partial_fit(self, X: Any, y: Any) -> None:
        self.model.learn(X, y, align=self.align)

    def predict(self, X: Any) -> Any:
        return self.model.predict(X).labels

    def saved(self, folder: Path) -> None:
        """Save, and go on from what loading gives."""
        self.model.save(folder / "model")
        self.model = Model.load(folder / "model")


class Compact(Ours):
    """What `compact` makes of the first lesson."""

    def partial_fit(self, X: Any, y: Any) -> None:
        is_first = not self.model.labels
        super().partial_fit(X, y)
        self.model = self.model.compact() if is_first else self.model


class Neighbours:
    def __init__(self, k: int) -> None:
        self.model = KNeighborsClassifier(k, weights="distance", algorithm="brute")
        self.rows: list[tuple[Any, Any]] = []

    def partial_fit(self, X: Any, y: Any) -> None:
        self.rows.append((X, y))
        self.model.fit(*map(np.concatenate, zip(*self.rows, strict=True)))
        self.n_bytes = sum(X.nbytes for X, _ in self.rows)

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)


class Sgd:
    """It must be told all classes at the start."""

    def __init__(self, classes: list[str], alpha: float) -> None:
        self.model, self.classes = SGDClassifier(alpha=alpha, n_jobs=-1, random_state=0), classes

    def partial_fit(self, X: Any, y: Any) -> None:
        self.n_bytes = self.model.partial_fit(X, y, self.classes).coef_.nbytes

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)


class Adaptive:
    def __init__(self) -> None:
        from adaptive_classifier import AdaptiveClassifier

        self.model = AdaptiveClassifier(MINILM, device="cpu", use_onnx=False)

    def partial_fit(self, X: Any, y: Any) -> None:
        self.model.add_examples(list(X), list(y))

    def predict(self, X: Any) -> Any:
        return [best[0][0] for best in self.model.predict_batch(list(X), k=1)]

    def saved(self, folder: Path) -> None:
        self.model.save(str(folder), include_onnx=False)


class SetFit:
    """It has no way to add a class but to train again on every row."""

    def __init__(self) -> None:
        self.rows: dict[str, list[str]] = {"text": [], "label": []}

    def partial_fit(self, X: Any, y: Any) -> None:
        import datasets
        import setfit

        self.rows = {"text": [*self.rows["text"], *X], "label": [*self.rows["label"], *y]}
        self.model = setfit.SetFitModel.from_pretrained(MINILM, head_params={"C": 30})
        with tempfile.TemporaryDirectory() as scratch:
            options = setfit.TrainingArguments(
                scratch, num_iterations=1, save_strategy="no", report_to="none"
            )
            rows = datasets.Dataset.from_dict(self.rows)
            setfit.Trainer(self.model, options, train_dataset=rows).train()

    def predict(self, X: Any) -> Any:
        return self.model.predict(list(X), as_numpy=True)

    def saved(self, folder: Path) -> None:
        self.model.save_pretrained(folder)


@dataclass
class Task:
    train: tuple[Any, Any]
    test: tuple[Any, Any]
    new_class: Any

    def measure(self, make: Callable[[], Any], rounds: int) -> dict[str, float]:
        """Times to learn and to add a class run until a first row is answered."""
        results = []
        for _ in range(rounds):
            method, result = make(), {}
            result["learn"] = seconds(partial(self._teach, method, *self.train))
            with tempfile.TemporaryDirectory() as folder:
                getattr(method, "saved", lambda _: None)(Path(folder))
                files = [path for path in Path(folder).rglob("*") if path.is_file()]
                result["bytes"] = sum(map(os.path.getsize, files)) or method.n_bytes
            guesses = method.predict(self.test[0])
            result["accuracy"] = 100 * np.mean(np.asarray(guesses) == np.asarray(self.test[1]))
            result["predict"] = seconds(partial(method.predict, self.test[0]))
            labels = [NEW_LABEL] * len(self.new_class)
            result["add"] = seconds(partial(self._teach, method, self.new_class, labels))
            results.append(result)
        return {key: min(result[key] for result in results) for key in results[0]}

    def _teach(self, method: Any, X: Any, y: Any) -> None:
        method.partial_fit(X, np.asarray(y) if isinstance(X, np.ndarray) else y)
        method.predict(self.test[0][:1])


def tuned(make: Callable[..., Any], grid: list[Any], X: NDArray[Any], y: NDArray[Any]) -> Any:
    """Return `make` with its one setting chosen on a fifth of the training rows."""
    fit, held = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=0)
    fit.sort()

    def score(value: Any) -> float:
        method = make(value)
        method.partial_fit(X[fit], y[fit])
        return float(np.mean(method.predict(X[held]) == y[held]))

    return partial(make, max(grid, key=score))


def report(results: dict[str, dict[str, float]]) -> None:
    times = ("learn", "add", "predict")
    print_table(
        ("Method", "Accuracy, %", "Learn", "Add a class", "Predict", "Size, MB"),
        [
            (
                name,
                f"{r['accuracy']:.1f}",
                *(duration(r[t]) for t in times),
                f"{r['bytes'] / 1e6:.1f}",
            )
            for name, r in results.items()
        ],
    )


def main() -> None:
    data = data_folder(__doc__)
    X, y = features(data / "features/banking77/train.npz")
    new_class = features(data / "features/clinc150/train.npz")[0][:10]
    task = Task((X, y), features(data / "features/banking77/test.npz"), new_class)
    makers = {
        "memhead, plain": partial(Ours, False),
        "memhead, aligned": partial(Ours, True),
        "memhead, compact": partial(Compact, True),
        "Class means": ClassMeans,
        "Streaming LDA": tuned(StreamingLDA, [1e-4, 1e-2, 0.1, 0.5], X, y),
        "kNN": tuned(Neighbours, [1, 3, 5, 10], X, y),
        "SGDClassifier": tuned(partial(Sgd, [*np.unique(y), NEW_LABEL]), [1e-6, 1e-4, 1e-2], X, y),
        "RanPAC": tuned(partial(RanPAC, 10_000), [0.003, 0.01, 0.03, 0.1, 0.3, 1], X, y),
    }
    rounds = {"RanPAC": 2, "memhead, compact": 2}
    results = {name: task.measure(make, rounds.get(name, 4)) for name, make in makers.items()}
    report(results)
    print(f"RanPAC's ridge, chosen on validation rows: {makers['RanPAC'].args[-1]}")
    for ours, peer, step in [
        ("memhead, plain", "RanPAC", "learn"),
        ("memhead, plain", "RanPAC", "predict"),
        ("memhead, plain", "kNN", "predict"),
        ("memhead, aligned", "RanPAC", "add"),
        ("memhead, aligned", "RanPAC", "predict"),
        ("memhead, compact", "RanPAC", "predict"),
    ]:
        print(
            f"{ours}, {step}: {results[peer][step] / results[ours][step]:.1f} times {peer}'s speed"
        )
    aligning = results["memhead, aligned"]["learn"] - results["memhead, plain"]["learn"]
    print(f"align: {aligning / results['RanPAC']['learn']:.2f} of the time RanPAC takes to learn\n")

    # Fine-tuning on all rows would take the peers hours on a CPU, so each class gives ten.
    messages, labels = texts(data / "banking77/train.csv")
    first_ten = [row for row, label in enumerate(labels) if row < 10 or labels[row - 10] != label]
    train = [messages[row] for row in first_ten], [labels[row] for row in first_ten]
    new_texts = texts(data / "clinc150/train.csv")[0][:10]
    task = Task(train, texts(data / "banking77/test.csv"), new_texts)
    makers = {name: make for name, make in makers.items() if name.endswith(("plain", "aligned"))}
    peers = {"adaptive_classifier": Adaptive, "setfit": SetFit}
    makers |= {name: make for name, make in peers.items() if importlib.util.find_spec(name)}
    results = {name: task.measure(make, 1) for name, make in makers.items()}
    report(results)
    for peer in peers.keys() & results.keys():
        ratio = results[peer]["add"] / results["memhead, plain"]["add"]
        print(f"add a class: {ratio:.0f} times as fast as {peer}")


if __name__ == "__main__":
    main()
