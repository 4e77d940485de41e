"""The record: its cost, and how well audit, eval with no data and compact do.

cleanlab is no dependency of memhead: `pip install cleanlab`.
"""

from __future__ import annotations

import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict

from benchmarks.measuring import duration, print_table, seconds, side_by_side
from benchmarks.splits import Split, command_line, load
from memhead import Model

SETS = ("banking77", "clinc150", "pacs-resnet50")


def recording(data: Path, _: bool, folder: Path) -> None:
    def learning(mode: str) -> Callable[[], None]:
        def run() -> None:
            with Model.edit(Path(tempfile.mkdtemp(dir=folder), "m")) as model:
                model.learn(data / "banking77" / "train.csv", record=mode)

        return run

    times = side_by_side({mode: learning(mode) for mode in ("none", "vectors", "inputs")}, 2)
    rows = [[mode, duration(it), f"{it / times['none']:.2f}"] for mode, it in times.items()]
    print_table(["Banking77 from text, with --record", "Time", "Ratio"], rows)


def one_row(data: Path, validation: bool, folder: Path) -> None:
    """Each is a whole change: lock, load, change, save and log."""
    split, rng, rows = (
        load(data / "features" / "banking77", validation),
        np.random.default_rng(0),
        [],
    )
    for copies, align in ((1, True), (1, False), (10, False)):
        path = folder / f"{copies}-{align}"
        with Model.edit(path) as model:
            for copy in range(copies):
                labels = [f"{label} {copy}" for label in split.labels]
                model.learn(split.vectors[:, rng.permutation(384)], labels, align=align)
        ids = iter([it["id"] for it in model.examples(label=labels[0])])

        def timed(verb: Callable[[Model], object], path: Path = path) -> Callable[[], None]:
            def run() -> None:
                with Model.edit(path) as model:
                    verb(model)

            return run

        verbs: dict[str, Any] = {
            "learn": lambda it, a=align, to=labels[:1]: it.learn(
                split.test_vectors[:1], to, align=a
            ),
            "erase": lambda it, a=align, of=ids: it.erase(next(of), align=a),
            "relabel": lambda it, a=align, of=ids, to=labels[-1]: it.relabel(
                {next(of): to}, align=a
            ),
        }
        times = side_by_side({name: timed(verb) for name, verb in verbs.items()}, 3)
        ratios = [f"{times[it] / times['learn']:.2f}" for it in ("erase", "relabel")]
        name = f"{model.info()['rows']:,} rows, {len(model.labels)} labels" + ", aligned" * align
        rows.append([name, duration(times["learn"]), *ratios])
        shutil.rmtree(f"{path}.log")
    print_table(["Model", "A lesson of one row", "Erasing one, ratio", "Relabelling one"], rows)


def with_planted_errors(split: Split, seed: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    rng = np.random.default_rng(seed)
    names, classes = np.unique(split.labels, return_inverse=True)
    is_wrong = rng.permutation(len(classes)) < len(classes) // 20
    return names[
        (classes + is_wrong * rng.integers(1, len(names), len(classes))) % len(names)
    ], is_wrong


def cleanlab_order(vectors: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.intp]:
    """Its recipe, five-fold logistic regression, with C chosen by accuracy."""
    from cleanlab.rank import get_label_quality_scores

    classes = np.unique(labels, return_inverse=True)[1]
    search = GridSearchCV(LogisticRegression(max_iter=300), {"C": [3, 10, 30]}, cv=3, refit=False)
    best = LogisticRegression(max_iter=300, **search.fit(vectors, classes).best_params_)
    shares = cross_val_predict(best, vectors, classes, cv=5, method="predict_proba")
    return np.argsort(get_label_quality_scores(classes, shares))


def audits(data: Path, validation: bool, _: Path) -> None:
    rows = []
    for name in SETS[:2]:
        split = load(data / "features" / name, validation)
        (labels, is_wrong), model = with_planted_errors(split, int(validation)), Model()
        model.learn(split.vectors, labels, record="vectors")
        places = {it["id"]: place for place, it in enumerate(model.examples())}
        model.align()
        report: dict[str, Any] = {}
        took = seconds(lambda model=model, report=report: report.update(model.audit()))
        orders = [places[it["id"]] for it in report["rows"]], cleanlab_order(split.vectors, labels)
        shares = [f"{100 * is_wrong[it[: is_wrong.sum()]].mean():.1f}" for it in orders]
        rows.append([name, is_wrong.sum(), *shares, duration(took)])
    print_table(["Data", "Planted", "Found by audit, %", "By cleanlab", "Audit's time"], rows)


def estimates(data: Path, validation: bool, _: Path) -> None:
    lessons: dict[str, Any] = {name: load(data / "features" / name, validation) for name in SETS}
    for table in () if validation else sorted((data / "tables").iterdir()):
        lessons[table.name] = (table / "train.csv", None, table / "test.csv", None)
    rows = []
    for name, lesson in lessons.items():
        (model := Model()).learn(*lesson[:2], record="vectors")
        scores = [100 * model.evaluate(*given)["accuracy"] for given in ((), lesson[2:])]
        rows.append([name, *(f"{it:.1f}" for it in (*scores, scores[0] - scores[1]))])
    print_table(["Data", "With no data", "On the test rows", "Difference"], rows)


def compacts(data: Path, validation: bool, folder: Path) -> None:
    rows = []
    for name in SETS:
        split, whole = load(data / "features" / name, validation), Model()
        whole.learn(split.vectors, split.labels)
        sizes, reports = [], []
        for number, model in enumerate((whole, whole.compact())):
            model.save(path := folder / f"{name}-{number}")
            sizes.append(path.stat().st_size)
            reports.append(Model.load(path).evaluate(split.test_vectors, split.test_labels))
        shown = [
            f"{100 * it[key]:.1f}" for key in ("accuracy", "ece", "unknown_rate") for it in reports
        ]
        pairs = [", ".join(shown[at : at + 2]) for at in (0, 2, 4)]
        rows.append([name, f"{sizes[1] / 1e6:.1f}", f"{sizes[1] / sizes[0]:.2f}", *pairs])
    columns = ["Accuracy: whole, compact", "Calibration error", "Unknown"]
    print_table(["Data", "Compact, MB", "Share of the whole", *columns], rows)


def main() -> None:
    parts = {it.__name__: it for it in (recording, one_row, audits, estimates, compacts)}
    parser = command_line(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    logging.getLogger("memhead").setLevel(logging.ERROR)
    for name in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](given.data, given.validation, Path(folder))


if __name__ == "__main__":
    main()
