"""`Model`: the public face of a `State` and its verbs."""

from __future__ import annotations

import contextlib
import copy
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

from memhead.data.schema import Reading
from memhead.encoders import Choice
from memhead.errors import MemheadError
from memhead.model import bundling, transaction
from memhead.model.adapt import adapting
from memhead.model.ask import discovering, predicting
from memhead.model.feed import embedding, label_lists
from memhead.model.feed.inputs import Data, Progress
from memhead.model.history.recorded import describe_record
from memhead.model.inspect import auditing, calibrating, evaluating, listing, reporting
from memhead.model.lesson import Lesson
from memhead.model.mend import erasing, label_changes, merging, relabelling, undoing, weighting
from memhead.model.mend import fixes as fix_tables
from memhead.model.parts.options import Options, check_unchanged, parse_options
from memhead.model.parts.provenance import Provenance
from memhead.model.predictions import Predictions, joined, with_columns
from memhead.model.state import State
from memhead.model.teach import (
    compacting,
    describing,
    first_rows,
    first_topics,
    learning,
    rebuilding,
)
from memhead.record.record import Record
from memhead.storage.bundles import model_file
from memhead.storage.log import read_history
from memhead.storage.migrations import FORMAT

PathName: TypeAlias = str | os.PathLike[str]


class Model:
    """A frozen encoder and a head that keeps learning.

    `head` is "growing" or "memory". `encoder` is a Hugging Face name, a folder, an ONNX file, or
    a function from a list of inputs to their vectors; by default it suits the first lesson.
    `columns` gives table columns a kind: "text", "image", "number", "date", "category", "code"
    or "ignore". The others are detected. `settings` go to the head or the encoder. With
    `letters="off"`, the model keeps no groups of characters, which show much of a text.

    Wherever a method takes `data`, that is a list of texts, images, vectors or dicts, an array,
    a data frame, a database cursor, or one or more `pathlib.Path`s. Its `reading` options name a
    table's `label`, `id`, `time` and `text` columns, the `only` ones to learn from, its
    `decimal` mark and its `encoding`.

    A model is a value in memory, which can be copied and pickled. A call that raises changes
    nothing. Any number of threads may use one model.
    """

    __module__ = "memhead"  # A pickle records this, and only the public name is sure to stay.

    _state: State
    _changing: threading.RLock
    """Threads' changes take turns."""
    _transaction: transaction.Transaction | None
    """Set inside the block of `edit`. No copy has it."""

    def __init__(
        self,
        head: str = "growing",
        encoder: Choice | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        priors = settings.pop("priors", None)
        made_head, options = parse_options(head, encoder, columns, settings)
        self._hold(State(made_head, options=options))
        if priors is not None:
            self.priors = priors

    def __repr__(self) -> str:
        state = self._state
        return f"<Model: {state.head.name} head, {len(state.labels)} labels, {state.n_rows} rows>"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._hold(self._state)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__copy__()  # No state ever changes, so copies can share one.
        others = vars(self).keys() - {"_state", "_changing", "_transaction"}
        vars(twin).update({name: copy.deepcopy(vars(self)[name], memo) for name in others})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Plain arrays and values, as in the file, with what is not yet in a file."""
        state = state_of(self)  # A later release would align otherwise.
        encoder = state.vectorizer and state.vectorizer.main_encoder
        options = vars(state.options) | ({"encoder": encoder.choice} if encoder else {})
        plain = ((FORMAT, *state.pack()), options, vars(state.provenance), state.alignment_due)
        record = state.record and state.record.to_plain()
        return vars(self) | {"_state": (*plain, record), "_changing": None, "_transaction": None}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        (version, arrays, meta), options, provenance, is_due, *more = pickled["_state"]
        state = State.unpack(version, arrays, meta, options["encoder"])
        state = replace(state, options=Options(**options), provenance=Provenance(**provenance))
        if home := state.provenance.home:
            state = bundling.with_bundled_encoders(state, Path(home))
        vars(self).update(pickled)
        record = Record.from_plain(more[0]) if any(more) else None
        self._hold(replace(state, alignment_due=is_due, record=record))

    @classmethod
    def load(cls, path: PathName, encoder: Choice | None = None) -> Self:
        """Open a model file or a bundle. `encoder` is its function, or its encoder's new place."""
        model = cls()
        state = model._state = transaction.load(Path(path), encoder)
        check_unchanged(state.head, state.vectorizer, state.options, {})
        return model

    def save(self, path: PathName, overwrite: bool = False) -> None:
        """Write the model to one file, in a step that a kill cannot leave half done.

        Without `overwrite`, it refuses to replace another model that has a log, a file that is no
        model, or its own file if that has changed since. A replaced model's log is set aside.
        """
        if self._transaction:
            raise MemheadError("Model.edit saves the model when its block ends. Do not save.")
        self._change(calibrating.with_target_renewed)
        self._change(transaction.save, Path(path), overwrite)

    def bundle(self, out: PathName) -> None:
        """Write the model and its encoders to a folder, which `load` opens with no network.

        The log, with its record of examples, is left out. The folder appears whole or not at all.

        Parameters
        ----------
        out : str or path
            The folder to make.

        Raises
        ------
        MemheadError
            If `out` exists, or the model has no labels, or its encoder is a function.

        Examples
        --------
        >>> import tempfile
        >>> model = Model()
        >>> _ = model.learn([[0.0, 1.0], [9.0, 1.0]], ["left", "right"])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.bundle(f"{folder}/sides")
        ...     Model.load(f"{folder}/sides").labels
        ['left', 'right']
        """
        bundling.bundle(state_of(self), Path(out))

    @classmethod
    @contextlib.contextmanager
    def edit(
        cls,
        path: PathName,
        head: str | None = None,
        encoder: Choice | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> Iterator[Self]:
        """Load or make a model, and save it if the block changes it and does not raise.

        Other writers wait until the block ends. The change enters the history and can be undone,
        and files, ids and images that were learned before are skipped.
        """
        with transaction.transaction(Path(path)) as change:
            if Path(path).exists():
                model, state = cls(), change.load(encoder)
                priors = settings.pop("priors", None)
                if priors is not None:
                    state = weighting.set_priors(state, priors, before_lesson=True)
                asked = {"head": head or state.head.name} | settings
                _, options = parse_options(asked["head"], encoder, columns, settings)
                fixed = replace(options, columns={}) if state.has_only_descriptions else options
                check_unchanged(state.head, state.vectorizer, fixed, asked)
                model._state = replace(state, options=options)
            else:
                model = cls(head or "growing", encoder, columns=columns, **settings)
            model._transaction = change
            try:
                yield model
            finally:
                model._transaction = None
            if model._state.provenance.actions:
                model._change(calibrating.with_target_renewed)
                model._change(change.commit)

    @staticmethod
    def history(path: PathName) -> list[dict[str, Any]]:
        """List the changes in a model file's log, oldest first."""
        return read_history(model_file(Path(path)))

    @staticmethod
    def undo(path: PathName, change: int | None = None) -> dict[str, Any]:
        """Take back the last change to a model file, or the lesson with that number in its history.

        The later changes stay. Returns the entry of the history that was taken back.
        """
        return undoing.undo(Path(path), change)

    @property
    def labels(self) -> list[str]:
        """The labels learned so far, sorted."""
        return sorted(self._state.labels)

    @property
    def priors(self) -> str | dict[str, float] | None:
        """How common each label is taken to be. Set it at any time: nothing is learned again.

        "seen" is as in the lessons, "equal" is all alike, and a dict gives each label a weight.
        "auto" is "seen", except that a label of very few rows counts as one of the usual size.
        With several labels a row it is "seen". The memory head has None.
        """
        return getattr(self._state.head, "priors", None)

    @priors.setter
    def priors(self, priors: str | Mapping[str, float]) -> None:
        self._change(weighting.set_priors, priors)

    def info(self) -> dict[str, Any]:
        """Describe the model in JSON values."""
        return (state := state_of(self)).describe() | {"record": describe_record(state)}

    def learn(
        self,
        data: Any,
        labels: Iterable[Any] | None = None,
        *,
        align: bool = True,
        skip_bad: bool = False,
        again: bool = False,
        check: Any = None,
        margin: float = 0.01,
        dry_run: bool = False,
        record: str | None = None,
        correct: bool = False,
        multi_label: bool = False,
        label_separator: str | None = None,
        none_label: Any = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> Lesson:
        """Learn rows in order, with `labels` or with the labels that `data` holds.

        With `align`, the model aligns before it next answers or is saved. `again` also learns
        rows that the log knows, or that were erased. The lesson is dropped if accuracy on the
        labelled data `check` falls by more than `margin`, if their log loss gets much worse, or if
        this is a `dry_run`.

        `record` is what the log keeps of each row from now on: "none", "vectors" or "inputs".
        With `correct`, a row replaces the earlier ones with its id, or with no id its input.

        With `multi_label`, a new model's rows have any number of labels: in a list, joined by
        `label_separator` (";"), or as an indicator matrix. Rows labelled `none_label` belong to no
        label, and rows like them become unknown. All three hold for later lessons too.
        """
        rows = Data.of(data, labels, reading, progress, skip_bad=skip_bad)
        labelling = (multi_label, label_separator, none_label)
        policy = learning.Policy(align, again, check, margin, dry_run, record, correct, *labelling)
        with self._changing:
            change = self._transaction
            if change and self._state.provenance.actions == ("priors",):
                policy = replace(policy, baseline=change.loaded)  # They are checked with it.
            if change and not change.skips_known:
                policy = replace(policy, skips_known=False)
            if change and not change.has_fair_rows:
                policy = replace(policy, warns=False)
            learned = change.log.learned if change and change.log else None
            learn = first_rows.learn if self._state.has_only_descriptions else learning.learn
            self._state, lesson = learn(self._state, rows, policy, learned)
        return lesson

    def describe(
        self,
        labels: Any = None,
        *,
        remove: Iterable[Any] | str = (),
        label: str | None = None,
        text: str | None = None,
        encoding: str | None = None,
        record: str | None = None,
        align: bool = True,
    ) -> Lesson:
        """Teach labels of texts by their names, with a sentence about each if wanted.

        `labels` is a list of names, a dict from names to sentences, or a table (a frame or a
        `pathlib.Path`) with the columns `label` and perhaps `description`, which `label` and `text`
        name otherwise. Names such as card_arrival or cardArrival are read as words.

        A description counts as one row, and stays beside later rows. Describing a label again
        replaces it, and the labels in `remove` lose theirs. Descriptions are kept in the record,
        so this starts one. `record`, `encoding` and `align` are as in `learn`.

        The first real rows settle a new model's columns, and may bring `multi_label`. Until then it
        gives one label a row, and calls no readable text unknown.

        The `Lesson` counts descriptions: `rows` learned, `n_known` unchanged, `n_replaced` gone.
        """
        reading = Reading(label=label, text=[text] if text else (), encoding=encoding)
        entries = [] if labels is None and remove else label_lists.read_labels(labels, reading)
        with self._changing:
            self._state, lesson = describing.describe(self._state, entries, remove, record, align)
        return lesson

    def descriptions(self) -> list[dict[str, str]]:
        """List each description's `label`, its sentence as `description`, and the text `read_as`.

        `describe` takes such a list back.
        """
        found = sorted(describing.recorded(self._state), key=lambda it: it.label)
        return [{"label": it.label, "description": it.sentence, "read_as": it.text} for it in found]

    def predict(
        self, data: Any, *, top: int = 1, echo: bool = False, explain: int = 0, **reading: Any
    ) -> Predictions:
        """Answer for every row, in order. `top` counts the best guess and its runners-up.

        With `echo`, the answers carry the data's own columns. With `explain`, they name so many
        of the recorded examples behind each.
        """
        return joined(self.predict_chunks(data, top=top, echo=echo, explain=explain, **reading))

    def predict_chunks(
        self,
        data: Any,
        *,
        top: int = 1,
        echo: bool = False,
        explain: int = 0,
        progress: Progress | None = None,
        **reading: Any,
    ) -> Iterator[Predictions]:
        """Like `predict`, a chunk at a time, so that memory does not grow with the data."""
        if top < 1:
            raise MemheadError(f"`top` must be at least 1, not {top}.")
        rows = Data.of(data, None, reading, progress, echo=echo)
        state, keep = _state_to_answer(self), predicting.only_predictions
        chunks = predicting.answers(state, rows, top, keep, explain=explain)
        if top > 1 or echo or explain:
            columns = listing.answer_columns(state, top, explain)
            chunks = (with_columns(chunk, columns) for chunk in chunks)
        yield from chunks

    def evaluate(
        self,
        data: Any = None,
        labels: Iterable[Any] | None = None,
        *,
        skip_bad: bool = False,
        errors: bool = False,
        progress: Progress | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Score the model on labelled rows, in JSON values. With none, leave recorded rows out.

        With `errors`, it also lists the wrong rows with their inputs, the surest first.
        """
        if data is None:
            return evaluating.estimate(state_of(self), progress, errors)
        rows = Data.of(data, labels, reading, progress, skip_bad=skip_bad)
        return evaluating.evaluate(state_of(self), rows, errors)

    def report(self) -> dict[str, Any]:
        """Show how each recorded lesson was answered before it was learned, in JSON values.

        Each of `lessons` has its `change`, `time`, `source` and `rows`, and how many rows were
        `tested`. Of those it has the `accuracy`, the `unknown` share, the share that went `alone`
        and its `precision`. `has_fallen` marks a clear fall, and `worse` lists the labels that
        clearly got worse. `since_target` has the figures of all lessons under today's precision.
        """
        return reporting.report(state_of(self))

    def discover(
        self,
        data: Any,
        *,
        sort_into: PathName | None = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Find `groups` of rows that are alike and that no label claims, the best first.

        Each has its `size`, `nearest` label, telling `words` and `rows`, the most typical first.
        With `sort_into`, each group's images are copied into a folder there. A model with no
        labels groups all the rows, to find the first ones, and `nearest` is then None.
        """
        rows = Data.of(data, None, reading, progress)
        state, folder = state_of(self), Path(sort_into) if sort_into else None
        if not state.labels:
            return first_topics.discover(state, rows, folder)
        return discovering.discover(state, rows, folder)

    def embed(self, data: Any, **reading: Any) -> NDArray[Any]:
        """Return the vectors that the head is given for `data`. A missing number is NaN."""
        return embedding.embed(self._state, Data.of(data, None, reading))

    def embed_to(
        self, out: PathName, data: Any, *, progress: Progress | None = None, **reading: Any
    ) -> tuple[int, int]:
        """Write the vectors and any labels to an .npz file, and return the shape of its `X`."""
        return embedding.embed_to(self._state, Data.of(data, None, reading, progress), Path(out))

    def align(self) -> None:
        """Fit the read-out across classes now, with no old rows."""
        self._change(calibrating.align)

    def calibrate(
        self,
        data: Any = None,
        labels: Iterable[Any] | None = None,
        *,
        keep: float = 0.95,
        precision: float | None = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> dict[str, Any] | None:
        """Fit confidence to held-out rows, and set unknown so that it keeps the share `keep`.

        `precision` sets a target: answers that are not marked for `review` are to be that often
        right. 0 removes it. From now on, each lesson is a test from which confidence and the
        target's limit are set again. With no data, it uses past lessons' tests, or if those are
        few leaves recorded rows out. Returns the target, as `info` has it.
        """
        rows = None if data is None else Data.of(data, labels, reading, progress)
        wanted = (rows, keep, precision, progress)
        state = self._change(lambda it: calibrating.calibrate(it.with_fit(), *wanted))
        return state.target.to_json() if state.target else None

    def forget(self, *labels: str, align: bool = True, undoable: bool = False) -> None:
        """Become the model that never saw these labels.

        If that is to be `undoable`, the log keeps its copies of them, as for any other change.
        """
        self._change(label_changes.forget, labels, align, undoable)

    def rename(self, old: str, new: str) -> None:
        """Rename a label. Later rows with the old name go to the new one."""
        self._change(label_changes.rename, old, new)

    def join(self, *labels: str, into: str, align: bool = True) -> None:
        """Make several labels one. If `into` is a label already, it is one of them."""
        self._change(label_changes.join, labels, into, align)

    def merge(self, *others: Model, align: bool = True) -> None:
        """Add what other models know. They must have the same encoder, columns and settings."""
        self._change(merging.merge, [other._state for other in others], align)

    def examples(
        self, *, label: str | None = None, change: int | None = None, search: str | None = None
    ) -> list[dict[str, Any]]:
        """List the recorded rows: each one's id, label, change, source, time and kept input."""
        return list(listing.examples(self._state, label, change, search))

    def erase(self, *ids: Any, before: date | str | None = None, align: bool = True) -> int:
        """Become the model that never saw these rows, or those from `before` a time.

        That is the row's own time if it has one, and else that of its lesson.
        Once it is saved, no byte of them is left, and no change can be undone. Later lessons skip
        their ids. Returns their count.
        """
        return self._counted(erasing.erase, ids, before, align)

    def relabel(
        self,
        fixes: Any,
        *,
        label: str | None = None,
        encoding: str | None = None,
        align: bool = True,
    ) -> int:
        """Become the model that was taught these labels, and return how many rows moved.

        `fixes` maps ids to labels, or is a table with the columns `id` and `label`.
        """
        wanted = fix_tables.read_fixes(self._state, fixes, label, encoding)
        return self._counted(relabelling.relabel, wanted, align)

    def audit(self, *, progress: Progress | None = None) -> dict[str, Any]:
        """Find the `rows` most likely to be mislabelled, and the labels that are `alike`."""
        return auditing.audit(state_of(self), progress)

    def rebuild(
        self,
        encoder: Choice | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        text: Iterable[str] | str | None = None,
        only: Iterable[str] | str | None = None,
        decimal: str | None = None,
        time: str | None = None,
        progress: Progress | None = None,
        **settings: Any,
    ) -> Self:
        """Return a new model of the recorded rows. A new encoder or columns need their inputs."""
        reading = Reading(text=text, only=only, decimal=decimal, time=time, columns=columns or {})  # type: ignore[arg-type]
        return self._other(rebuilding.rebuild(self._state, encoder, reading, settings, progress))

    def adapt(
        self,
        data: Any = None,
        labels: Iterable[Any] | None = None,
        *,
        minutes: float | None = None,
        checkpoint: PathName | None = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> Self:
        """Return a new model of the same rows, whose text or photo encoder is tuned on them.

        Only this call needs PyTorch, and the new model's file holds the tuning. It tunes on the
        inputs that the record has kept, or on `data`, which must then have all those that were not
        kept. About a tenth of the rows are held out. Their scores before and after are in the new
        model's `info()["adapted"]`. If they are no better, this raises `NoGainError`.

        `minutes` limits the whole call. With `checkpoint`, the tuning is saved to that file every
        few seconds, and goes on from it if it exists. The file is the caller's to delete.
        """
        rows = None if data is None else Data.of(data, labels, reading)
        path = None if checkpoint is None else Path(checkpoint)
        return self._other(adapting.adapt(self._state, rows, minutes, path, progress))

    def compact(self, min_rows: int = 5) -> Self:
        """Return a model to ship, in which every key is the mean of at least `min_rows` rows."""
        return self._other(compacting.compact(self._state, min_rows))

    def _other(self, state: State) -> Self:
        other = copy.copy(self)
        other._hold(state)
        return other

    def _counted(self, verb: Callable[..., tuple[State, int]], *arguments: Any) -> int:
        with self._changing:
            self._state, count = verb(self._state, *arguments)
            return count

    def _hold(self, state: State) -> None:
        self._state, self._changing, self._transaction = state, threading.RLock(), None

    def _change(self, verb: Callable[..., State], *arguments: Any) -> State:
        with self._changing:
            self._state = verb(self._state, *arguments)
            return self._state


def _state_to_answer(model: Model) -> State:
    """The growing head takes in a small change by itself, with no new alignment."""
    state = model._state
    return (
        state if state.growing and not (state.target and state.target.is_due) else state_of(model)
    )


def follow(model: Model, previous: Model) -> None:
    """Let the fit of an earlier version of this model take in the changes since."""
    if (head := model._state.growing) and (earlier := previous._state.growing) and not head.aligned:
        head.follow(earlier)


def await_alignment(model: Model) -> None:
    """Until it is aligned, it answers as if it were, also once it is saved and loaded."""
    model._state = replace(model._state, awaits_alignment=bool(model._state.growing))


@contextlib.contextmanager
def all_or_nothing(model: Model) -> Iterator[None]:
    """If the block raises, the calls in it that did not are taken back too."""
    before = model._state
    try:
        yield
    except BaseException:
        model._state = before
        raise


def go_on_from(model: Model, previous: Model, path: Path) -> None:
    """Give a model that was just loaded the head that was saved, with what that has derived."""
    if transaction.is_current(state := previous._state, path):
        model._state = replace(model._state, head=state.head)


def edit_as_served(model: Model, path: Path) -> None:
    """Inside `Model.edit`, refuse a file that is gone, and learn even the rows that are known."""
    assert model._transaction
    if model._transaction.loaded is None:
        raise transaction.gone_error(path)
    model._transaction.skips_known = False


def transaction_of(model: Model) -> transaction.Transaction:
    """Inside `Model.edit`."""
    assert model._transaction
    return model._transaction


def next_change(model: Model) -> int:
    """Inside `Model.edit`, the number that the block's change gets in the history."""
    log = transaction_of(model).log
    assert log
    return log.next_change


def apply(model: Model, verb: Callable[[State], State]) -> None:
    """For a verb that is no method."""
    model._change(verb)


def state_of(model: Model) -> State:
    """The state that a model answers from, for the export and the server too.

    Aligning waits until now, so that a run of lessons aligns once.
    """
    state = model._state
    if state.target and state.target.is_due:
        state = model._change(calibrating.with_target_renewed)
    return model._change(State.aligned_if_due) if state.alignment_due else state
