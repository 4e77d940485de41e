"""`Model`: the public face of a `State` and its verbs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

from memhead.data.schema import Reading
from memhead.encoders import Choice
from memhead.model import bundling, calls
from memhead.model.adapt import adapting
from memhead.model.feed import embedding
from memhead.model.feed.inputs import Data, Progress
from memhead.model.history.recorded import describe_record
from memhead.model.holder import Holder, state_of
from memhead.model.inspect import auditing, calibrating, listing, reporting
from memhead.model.lesson import Lesson
from memhead.model.mend import erasing, label_changes, merging, relabelling, undoing, weighting
from memhead.model.mend import fixes as fix_tables
from memhead.model.predictions import Predictions, joined
from memhead.model.teach import (
    compacting,
    learning,
    rebuilding,
)
from memhead.storage.bundles import model_file
from memhead.storage.log import read_history

__all__ = ["Model", "state_of"]

PathName: TypeAlias = str | os.PathLike[str]


class Model(Holder):
    """A classifier of texts, photos, table rows or vectors, which keeps learning.

    Teach it with `learn`, as often as you like and with new labels at any time, and ask it with
    `predict`. An encoder, which is a fixed network, turns each text or photo into a vector. The
    head is the classifier on top, and is the only part that learns. The first lesson settles what
    kind of rows the model takes.

    A model lives in memory until you `save` it, and can be copied and pickled. To keep a history
    that can be undone, change its file with `Model.edit`. A call that raises changes nothing, and
    any number of threads may use one model. Notes and warnings go to the logger "memhead".

    Parameters
    ----------
    head : {"growing", "memory"}, default "growing"
        The growing head needs no tuning and can be mended. "memory" is the Memory Head of the
        paper, which has no record and cannot forget, join or merge.
    encoder : str, path or callable, optional
        A Hugging Face name, a folder, an ONNX file, or a function from a list of inputs to their
        vectors. By default, the first lesson chooses one that suits its texts or photos, and
        downloads it once. Vectors, and tables with no text or photo, need none.
    columns : dict, optional
        The kinds of a table's columns, by name: "text", "image", "number", "date", "category",
        "code" or "ignore". The kinds of the other columns are detected.
    **settings
        For the growing head:

        - `max_units` (256): the most units that a label keeps. A unit stands for one row, or for
          several that are alike.
        - `growth` (7.0): a label of N rows may keep growth × max(√N, N/7) units.
        - `priors` ("auto"): how common each label is taken to be. See `Model.priors`.
        - `letters` ("on"): whether the head also sees a text's short groups of characters. Much of
          a text can be read from these, so "off" keeps more out of the model's file.

        For the memory head, as `MemoryHeadClassifier` explains them: `n_units`, `top_k`,
        `sharpness`, `key_rate`, `learning_rate`, `match_threshold`, `min_uses`, `max_age`,
        `weight_decay`, `similarity`, `rbf_width`, `batch_size`, `form`, `n_classes`, and `seed`
        in place of `random_state`.

        For the encoder, whose own files give most of the defaults:

        - `max_tokens`: the length of the windows in which a text is read.
        - `max_windows` (32): the most windows that are read of one text.
        - `prefix`: words to put before each text, such as "query: ".
        - `pooling`: how an ONNX encoder pools its tokens: "mean", "cls", "max" or "graph".
        - `quoted`: "keep" also reads the replies that a mail quotes.
        - `image_size`: the side in pixels to which photos are scaled.
        - `quantization` ("none"): "int8" runs a DINOv2 photo encoder in 8-bit integers.

    Raises
    ------
    MemheadError
        If a head, a kind or a setting does not exist, or a setting's value is invalid.

    Examples
    --------
    >>> from memhead import Model
    >>> model = Model()
    >>> _ = model.learn(["I lost my card", "I want my money back"], ["cards", "refunds"])
    >>> model.predict(["Someone took my card", "Can I get a refund?"]).labels
    ['cards', 'refunds']

    A new label needs only its own rows:

    >>> _ = model.learn(["I cannot log in"], ["accounts"])
    >>> model.predict(["My login does not work", "Someone took my card"]).labels
    ['accounts', 'cards']
    """

    __module__ = "memhead"  # A pickle records this, and only the public name is sure to stay.

    def __init__(
        self,
        head: str = "growing",
        encoder: Choice | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        self._hold(calls.new_state(head, encoder, columns, settings))

    def __repr__(self) -> str:
        state = self._state
        return f"<Model: {state.head.name} head, {len(state.labels)} labels, {state.n_rows} rows>"

    @classmethod
    def load(cls, path: PathName, encoder: Choice | None = None) -> Self:
        """Open a model file, or a folder that `bundle` wrote. This runs no code from the file.

        Parameters
        ----------
        path : str or path
            The file or the bundle.
        encoder : str, path or callable, optional
            Needed only if the model's encoder is a function, which no file can hold, or if the
            encoder's files have moved. It must be the encoder that the model learned with.

        Returns
        -------
        Model
            The model in memory. Changes to it reach the file only when you `save`.

        Raises
        ------
        MemheadError
            If the file is missing, is damaged, is no model or comes from a newer memhead, or if
            `encoder` is not the model's own.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> model.save("fruit.memhead")
        >>> Model.load("fruit.memhead").predict([[35]]).labels
        ['plum']
        """
        return cls()._other(calls.load(Path(path), encoder))

    def save(self, path: PathName, overwrite: bool = False) -> None:
        """Write the model to one file. A crash or a kill leaves either the old file or the new one.

        If the model has a record, that goes into the log, which is the folder `<path>.log`. The
        record stays with the model's first file, so a copy under another name has none.

        Parameters
        ----------
        path : str or path
            The file to write.
        overwrite : bool, default False
            Whether to replace a file even if something is lost by that. The log of a replaced
            model is set aside, and not deleted.

        Raises
        ------
        MemheadError
            Without `overwrite`, if `path` is another model that has a log, is no model, or is this
            model's own file and has changed since it was loaded. Also if the file cannot be
            written, and inside the block of `Model.edit`, which saves by itself.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> model.save("fruit.memhead")
        >>> Model.load("fruit.memhead")
        <Model: growing head, 2 labels, 4 rows>
        """
        calls.save(self, Path(path), overwrite)

    def bundle(self, out: PathName) -> None:
        """Write the model and its encoders to a folder, which `load` opens with no network.

        The log, with its record of rows, is left out. The folder appears whole or not at all.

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
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> model.bundle("fruit")
        >>> Model.load("fruit").labels
        ['apple', 'plum']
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
        """Change a model file in a `with` block, as the commands do.

        The model is loaded, or made if the file does not exist. It is saved at the end, if the
        block has changed it and has not raised. Other writers wait until then. The change enters
        the history, and `Model.undo` takes it back. Lessons in the block keep a record, and skip
        the files, ids and photos that were learned before.

        Parameters
        ----------
        path : str or path
            The model's file.
        head : {"growing", "memory"}, optional
            The head of a new model, which is "growing" by default.
        encoder : str, path or callable, optional
            As in `Model` for a new model, and as in `Model.load` for one that exists.
        columns : dict, optional
            The kinds of a new model's columns, as in `Model`.
        **settings
            Any of the settings that `Model` lists. For a model that exists they may be repeated,
            but only `priors` may be changed.

        Yields
        ------
        Model
            The model to change.

        Raises
        ------
        MemheadError
            If `path` is a bundle or no model, an option differs from the one that the model was
            made with, or the file cannot be written.

        Examples
        --------
        >>> from memhead import Model
        >>> rows = [{"key": "a", "grams": 30}, {"key": "b", "grams": 150}]
        >>> with Model.edit("fruit.memhead") as model:
        ...     model.learn(rows, ["plum", "apple"], id="key").rows
        2

        The same rows are not learned twice:

        >>> with Model.edit("fruit.memhead") as model:
        ...     lesson = model.learn(rows, ["plum", "apple"], id="key")
        >>> lesson.rows, lesson.n_known
        (0, 2)
        """
        with calls.edit(cls, Path(path), head, encoder, columns, settings) as model:
            yield model

    @staticmethod
    def history(path: PathName) -> list[dict[str, Any]]:
        """List the changes in a model file's log, oldest first.

        Parameters
        ----------
        path : str or path
            The model's file.

        Returns
        -------
        list of dict
            The list is empty if the file has no log. Each change has these keys:

            - `change`: its number, for `Model.undo` and `Model.examples`.
            - `time`: when it was saved, in ISO 8601.
            - `action`, `source`: what was done, such as "learn", and with which data.
            - `rows`, `labels`: how many the model had afterwards.
            - `rows_added`, `labels_added`: the difference that the change made.
            - `undone`: whether it has been taken back.

        Raises
        ------
        MemheadError
            If there is no model at `path`.

        Examples
        --------
        >>> from memhead import Model
        >>> with Model.edit("fruit.memhead") as model:
        ...     _ = model.learn([[30], [150]], ["plum", "apple"])
        >>> with Model.edit("fruit.memhead") as model:
        ...     model.rename("plum", "damson")
        >>> changes = Model.history("fruit.memhead")
        >>> [(it["change"], it["action"], it["rows_added"]) for it in changes]
        [(1, 'learn', 2), (2, 'rename', 0)]
        """
        return read_history(model_file(Path(path)))

    @staticmethod
    def undo(path: PathName, change: int | None = None) -> dict[str, Any]:
        """Take back the last change to a model file, or one earlier lesson.

        Parameters
        ----------
        path : str or path
            The model's file. A model that was loaded from it earlier does not change.
        change : int, optional
            The number of a lesson in `Model.history`. The changes after that lesson stay. By
            default, the last change that is still in force is taken back.

        Returns
        -------
        dict
            The entry of `Model.history` that was taken back, without `undone`.

        Raises
        ------
        MemheadError
            If there is nothing to undo, as after `erase` or `forget`. Also if `change` does not
            exist, is undone already, or is an earlier change that is no lesson in the record.

        Examples
        --------
        >>> from memhead import Model
        >>> for grams, label in [(30, "plum"), (150, "aple"), (900, "melon")]:
        ...     with Model.edit("fruit.memhead") as model:
        ...         _ = model.learn([[grams]], [label])
        >>> Model.undo("fruit.memhead", change=2)["action"]
        'learn'
        >>> Model.load("fruit.memhead").labels
        ['melon', 'plum']
        """
        return undoing.undo(Path(path), change)

    @property
    def labels(self) -> list[str]:
        """The labels learned so far, as a sorted list of strings.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> model.labels
        ['apple', 'plum']
        """
        return sorted(self._state.labels)

    @property
    def priors(self) -> str | dict[str, float] | None:
        """How common each label is taken to be. Set it at any time: nothing is learned again.

        - "seen": as common as in the lessons.
        - "equal": all equally common.
        - A dict from labels to weights: in those proportions. Other labels get the mean weight.
        - "auto", the default: like "seen", but a label of very few rows counts as one of the mean
          size, so that a new label is found. With several labels a row, it is just "seen".

        The memory head has no priors, and gives None.

        Raises
        ------
        MemheadError
            If it is set to anything else, to a dict with a label that the model lacks, or on a
            memory head.

        Examples
        --------
        Three of these four fruits of 50 grams were plums:

        >>> from memhead import Model
        >>> model = Model(priors="seen")
        >>> _ = model.learn([[50]] * 40, ["plum", "plum", "plum", "apricot"] * 10)
        >>> model.predict([[50]]).labels
        ['plum']
        >>> model.priors = {"plum": 1, "apricot": 20}
        >>> model.predict([[50]]).labels
        ['apricot']
        """
        return getattr(self._state.head, "priors", None)

    @priors.setter
    def priors(self, priors: str | Mapping[str, float]) -> None:
        self._change(weighting.set_priors, priors)

    def info(self) -> dict[str, Any]:
        """Describe the model, in values that `json.dumps` takes.

        Returns
        -------
        dict
            With these keys:

            - `head`, `encoder`, `settings`, `priors`: what the model was made with.
            - `rows`, `units`, `features`: the rows learned, the units that stand for them, and the
              length of a row's vector.
            - `labels`: the number of rows of each label.
            - `old_names`: the present name of each label that was renamed or joined.
            - `columns`: the kind of each column. `letters` lists those whose characters are read.
            - `label_column`, `time_column`: their names, or None.
            - `multi_label`, `label_separator`, `none_label`: as given to `learn`. `none_rows`
              counts the rows that belong to no label.
            - `aligned`: whether the model is aligned.
            - `calibration`: "none", "fresh", or "stale" while it has no tested rows to go by.
            - `target`: the precision target as `calibrate` returns it, or None.
            - `adapted`: the scores that `adapt` measured, or None.
            - `record`: what it `keeps` of each row, and how many `rows` it holds.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> rows = [{"grams": 30, "colour": "blue"}, {"grams": 150, "colour": "red"}] * 3
        >>> _ = model.learn(rows, ["plum", "apple"] * 3)
        >>> model.info()["labels"], model.info()["columns"]
        ({'apple': 3, 'plum': 3}, {'grams': 'number', 'colour': 'category'})
        """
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
        """Teach the model a lesson: more rows, of known labels or new ones.

        The rows of earlier lessons are not needed. The first lesson settles the columns and the
        encoder, and later data must be of the same kind.

        Parameters
        ----------
        data : list, array, data frame, cursor or pathlib.Path
            A list of texts, photos (paths, bytes or Pillow images), vectors or dicts; an array or
            a sparse matrix; a data frame; a database cursor; or one or more files or folders. Give
            a file as a `pathlib.Path`, and not as a string. The manual's page on inputs lists the
            formats.
        labels : iterable, optional
            A label for each row. Leave it out if `data` holds the labels, in a column or as the
            names of folders. Labels become strings.
        align : bool, default True
            Whether the model aligns before it next answers or is saved. See `Model.align`.
        skip_bad : bool, default False
            Whether to skip rows that cannot be read, and list them in the `Lesson`. By default,
            one bad row stops the whole lesson.
        again : bool, default False
            Whether to learn also the rows that were erased, or that the log knows already.
        check : list, data frame or pathlib.Path, optional
            Held-out rows that hold their own labels. The model is scored on them before and after.
            If it gets worse, the lesson is dropped, and `Lesson.passed` is false.
        margin : float, default 0.01
            How far the accuracy on `check` may fall. The log loss may rise by at most
            max(0.1, 10 × margin, a quarter of what it was).
        dry_run : bool, default False
            Whether only to report what the lesson would do, and leave the model as it is.
        record : {"none", "vectors", "inputs"}, optional
            What to keep of each row, from this lesson on. "vectors" lets you mend and explain the
            model later, and "inputs" also keeps the texts, photos or cells. `Model.edit` starts
            with "vectors", and a new model in memory keeps nothing.
        correct : bool, default False
            Whether these rows are corrections. Each replaces the earlier rows with its id, or with
            its input if it has no id, and outweighs older rows that are nearly the same.
        multi_label : bool, default False
            Whether a row may have any number of labels: as a list, as joined text, or as a row of
            an indicator matrix. The first lesson fixes this.
        label_separator : str, optional
            What joins a row's labels in text. It is usually ";". The first lesson fixes this too.
        none_label : str, optional
            The label that stands for "none of these". It is never an answer, and rows like those
            that have it come out as unknown. It holds for later lessons too.
        progress : callable, optional
            Called as `progress(name, rows, share)` with the name of the file or the step, the
            number of rows just done, and the share that is done, or None if that is not known.
        **reading
            How to read a table:

            - `label`: the column of labels. By default it is "label", or else the only one of
              "class", "target", "intent", "category" and "y".
            - `id`: the column that names each row. By default it is "id", if there is one.
            - `time`: the column of dates that says when each row is from, or "none". By default it
              is the table's only column of dates.
            - `text`: the column of text, or a list of them.
            - `only`: the columns to learn from, beside those whose kind is given.
            - `columns`: the kinds of a new model's columns, as in `Model`.
            - `decimal`: "." or ",", which settles whether 1,234 is over a thousand.
            - `encoding`: that of a text file, such as "cp1252". By default it is detected.

        Returns
        -------
        Lesson
            What was learned and skipped, and how the model answered these rows beforehand.

        Raises
        ------
        MemheadError
            If a row is bad, has no label or does not fit the model's columns, or the encoder
            cannot be fetched. The message names the row, and nothing has been learned.

        Examples
        --------
        >>> from pathlib import Path
        >>> from memhead import Model
        >>> with open("fruit.csv", "w") as file:
        ...     print("grams,kind", "30,plum", "40,plum", "150,apple", sep="\\n", file=file)
        >>> model = Model()
        >>> model.learn(Path("fruit.csv"), label="kind").labels
        {'apple': 1, 'plum': 2}
        >>> model.learn([{"grams": 900}], ["melon"]).new_labels
        ['melon']
        >>> model.predict([{"grams": 35}, {"grams": 850}]).labels
        ['plum', 'melon']
        """
        rows = Data.of(data, labels, reading, progress, skip_bad=skip_bad)
        labelling = (multi_label, label_separator, none_label)
        policy = learning.Policy(align, again, check, margin, dry_run, record, correct, *labelling)
        return calls.learn(self, rows, policy)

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
        """Start with no labelled rows: teach labels of texts by their names, or by a sentence each.

        A description counts as one row of its label, and describing a label again replaces it.
        Real rows draw answers away from labels that have only a description, so teach some rows of
        every label once you have them. The first real lesson settles a new model's columns. Until
        then, the model gives one label a row, and calls no readable text unknown.

        Parameters
        ----------
        labels : list, dict, data frame or pathlib.Path, optional
            A list of names, a dict from names to sentences, or a table with the columns "label"
            and perhaps "description". A name such as card_arrival or cardArrival is read as words.
        remove : str or iterable, optional
            The labels whose descriptions to take out. A label with no other row goes too.
        label, text : str, optional
            The table's columns of names and of sentences, if they are called otherwise.
        encoding : str, optional
            The encoding of the table's file. By default it is detected.
        record : {"vectors", "inputs"}, optional
            As in `Model.learn`. Descriptions are kept in the record, so this call starts one.
        align : bool, default True
            Whether the model aligns before it next answers or is saved. See `Model.align`.

        Returns
        -------
        Lesson
            It counts descriptions: `rows` were learned, `n_known` unchanged and `n_replaced` gone.

        Raises
        ------
        MemheadError
            If the model reads no texts, reads photos, has the memory head or keeps no record, or
            if a label in `remove` has no description.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> model.describe(["card_arrival", "refund"]).rows
        2
        >>> model.predict(["I want my money back", "When will my card get here?"]).labels
        ['refund', 'card_arrival']
        """
        reading = Reading(label=label, text=[text] if text else (), encoding=encoding)
        return calls.describe(self, labels, remove, reading, record, align)

    def descriptions(self) -> list[dict[str, str]]:
        """List what `describe` has taught, sorted by label.

        Returns
        -------
        list of dict
            Each has the `label`, its sentence as `description`, and the text that the encoder was
            given as `read_as`. `describe` takes such a list back.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.describe(["cardArrival"])
        >>> model.descriptions()
        [{'label': 'cardArrival', 'description': '', 'read_as': 'card arrival'}]
        """
        return calls.descriptions(self._state)

    def predict(
        self, data: Any, *, top: int = 1, echo: bool = False, explain: int = 0, **reading: Any
    ) -> Predictions:
        """Give each row a label and a confidence, and say whether the row is unknown.

        A row is unknown if it is like nothing that was taught. It still gets the best guess, whose
        confidence may be high, so look at `unknown` too. Predicting teaches the model nothing.

        Parameters
        ----------
        data : list, array, data frame, cursor or pathlib.Path
            The rows, in any form that `Model.learn` takes.
        top : int, default 1
            How many labels to give for each row. Those after the best are its `runners_up`.
        echo : bool, default False
            Whether the answers carry the data's own columns, as `inputs`.
        explain : int, default 0
            How many of the learned rows behind each answer to name in `explanations`, up to
            100. This needs a record. To see those rows' texts or cells beside their ids, learn
            with `record="inputs"`.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Returns
        -------
        Predictions
            One answer for each row, in order. A row that cannot be read is unknown, and has a
            confidence of 0.

        Raises
        ------
        MemheadError
            If the model has no labels, `data` does not fit its columns, an array holds NaN or
            infinity, or `explain` is given and there is no record.

        Examples
        --------
        >>> from memhead import Model
        >>> fruit = [("a", 30, "plum"), ("b", 40, "plum"), ("c", 150, "apple"), ("d", 160, "apple")]
        >>> rows = [{"id": key, "grams": grams, "label": label} for key, grams, label in fruit]
        >>> model = Model()
        >>> _ = model.learn(rows, id="id", record="inputs")
        >>> answers = model.predict([{"grams": 38}, {"grams": 5000}], explain=1)
        >>> answers.labels, answers.unknown.tolist()
        (['plum', 'apple'], [False, True])
        >>> answers.explanations[0]["examples"]
        [{'id': 'b', 'label': 'plum', 'input': {'grams': '40'}}]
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
        """Answer as `predict` does, a chunk at a time, so that a file need not fit in memory.

        Parameters
        ----------
        data : list, array, data frame, cursor or pathlib.Path
            The rows, in any form that `Model.learn` takes.
        top : int, default 1
            How many labels to give for each row. Those after the best are its `runners_up`.
        echo : bool, default False
            Whether the answers carry the data's own columns, as `inputs`.
        explain : int, default 0
            How many of the learned rows behind each answer to name in `explanations`, up to
            100. This needs a record. To see those rows' texts or cells beside their ids, learn
            with `record="inputs"`.
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Yields
        ------
        Predictions
            The answers for the next rows, in order.

        Raises
        ------
        MemheadError
            As `predict` does, but only once the chunks are asked for.

        Examples
        --------
        >>> from collections import Counter
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> counts = Counter()
        >>> for answers in model.predict_chunks([[35], [35], [155]] * 1000):
        ...     counts.update(answers.labels)
        >>> counts
        Counter({'plum': 2000, 'apple': 1000})
        """
        yield from calls.predict_chunks(self, data, top, echo, explain, progress, reading)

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
        """Score the model on labelled rows, without learning them.

        Parameters
        ----------
        data : list, array, data frame, cursor or pathlib.Path, optional
            Held-out rows, in any form that `Model.learn` takes. Without them, the rows in the
            record are scored by cross-validation.
        labels : iterable, optional
            A label for each row, if `data` does not hold the labels itself.
        skip_bad : bool, default False
            Whether to leave out rows that cannot be read, in place of raising.
        errors : bool, default False
            Whether to list the rows that were answered wrongly.
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Returns
        -------
        dict
            Values that `json.dumps` takes, in which shares run from 0 to 1:

            - `rows`, `accuracy`, `micro_f1`, `macro_f1`, `log_loss`: the usual scores. A row's best
              guess counts even if the row is unknown.
            - `commonest_label`, `commonest_share`: what always giving one label would score.
            - `unknown_rate`: the share of rows that are unknown.
            - `labels`: each label's `rows`, `precision`, `recall` and `f1`.
            - `confusions`: the ten commonest mistakes, with `label`, `predicted` and `rows`.
            - `ece`, `reliability`: the expected calibration error over 15 bins, and the `rows`,
              mean `confidence` and `accuracy` of each bin that has rows.
            - `coverage_curve`: for each threshold of confidence (`limit`), the share of rows that
              reach it and are not unknown (`coverage`), and their `precision`.
            - With a precision target: the `target`, the share of rows that need no review
              (`coverage`), and their `precision`.
            - With rows of the `none_label`: `none_rows`, and the share of them that are unknown
              (`none_recall`).
            - With no `data`: `left_out`, which is true, and `forward`, which says whether rows
              were answered from earlier rows alone.
            - With `errors`: the wrong rows as `errors`, the most confident first, each with its
              `id`, `label`, `predicted`, `confidence`, `unknown` and `input`.

        Raises
        ------
        MemheadError
            If the model has no labels, a row is bad, or there is neither `data` nor a record.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> scores = model.evaluate([[35], [45], [145], [155]], ["plum", "apple", "apple", "apple"])
        >>> scores["accuracy"], scores["confusions"]
        (0.75, [{'label': 'apple', 'predicted': 'plum', 'rows': 1}])
        """
        rows = Data.if_any(data, labels, reading, progress, skip_bad=skip_bad)
        return calls.evaluate(self, rows, errors, progress)

    def report(self) -> dict[str, Any]:
        """Show how the model is doing over time.

        The model answers a lesson's rows before it learns them, so each lesson is also a test. A
        first lesson is no test, and nor are corrections or a lesson of new labels alone.

        Returns
        -------
        dict
            `lessons` lists the lessons in the record, oldest first. Each has these keys, whose
            figures are None where they do not apply:

            - `change`, `time`, `source`, `rows`: which lesson it was, and its size.
            - `tested`: how many of its rows were answered first.
            - `accuracy`, `unknown`: the shares of these that were right, and unknown.
            - `alone`, `precision`: the share that needed no review under a precision target, and
              how often such rows were right.
            - `has_fallen`: whether the model did clearly worse than before. Wrong labels look like
              that, and so does a sudden change in the data.
            - `worse`: the labels that clearly got worse, each with its `label`, its `rows`, and
              the share that was right `before` and `now`.

            `target` is the precision target, or None. `since_target` has `tested` and the four
            shares for all lessons under that target together, or is None.

        Raises
        ------
        MemheadError
            If the model has no record.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> labels = ["plum", "plum", "apple", "apple"]
        >>> _ = model.learn([[30], [40], [150], [160]], labels, record="vectors")
        >>> _ = model.learn([[35], [45], [145], [155]], ["plum", "apple", "apple", "apple"])
        >>> [(it["tested"], it["accuracy"]) for it in model.report()["lessons"]]
        [(0, None), (4, 0.75)]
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
        """Find new topics: groups of five rows or more that are alike, and fit no known label.

        A model with no labels groups all the rows, which helps you to choose the first labels.
        Nothing is learned.

        Parameters
        ----------
        data : list, array, data frame, cursor or pathlib.Path
            Up to 500,000 rows, in any form that `Model.learn` takes. They need no labels.
        sort_into : str or path, optional
            A folder into which each group's photos or files are copied, as `group-1` and so on.
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Returns
        -------
        dict
            The number of `rows`, with `sort_into` the number of files `copied`, and the `groups`,
            the best first. Each group has these keys:

            - `group`, `size`: its number from 1, and how many rows it has.
            - `nearest`: the known label that it is most like, or None if there is none.
            - `words`: the words that set its texts apart from the others.
            - `rows`: each row's `id` and `input`, the most typical first.

        Raises
        ------
        MemheadError
            If there are too many rows, they do not fit the model's columns, or `sort_into` is
            given and the rows are no files.

        Examples
        --------
        >>> from memhead import Model
        >>> openings = ["Please", "Hello,", "Hi,", "Urgent:", "Help:", "Hey,"]
        >>> wishes = ["reset my password", "refund my order"]
        >>> found = Model().discover([f"{start} {wish}" for start in openings for wish in wishes])
        >>> sorted((group["size"], sorted(group["words"])) for group in found["groups"])
        [(6, ['order', 'refund']), (6, ['password', 'reset'])]
        """
        return calls.discover(self, Data.of(data, None, reading, progress), sort_into)

    def embed(self, data: Any, **reading: Any) -> NDArray[Any]:
        """Return each row's vector, such as the embedding of a text. Nothing is learned.

        A model that has learned nothing can do this too.

        Parameters
        ----------
        data : list, array, data frame, cursor or pathlib.Path
            The rows, in any form that `Model.learn` takes.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Returns
        -------
        numpy.ndarray
            An array of shape (rows, features). A table's missing number is NaN.

        Raises
        ------
        MemheadError
            If a row cannot be read, or does not fit the model's columns.

        Examples
        --------
        Texts that mean the same have vectors that point the same way:

        >>> from memhead import Model
        >>> lost, gone, rain = Model().embed(["I lost my card", "My card is gone", "Will it rain?"])
        >>> lost.shape, bool(lost @ gone > lost @ rain)
        ((384,), True)
        """
        return embedding.embed(self._state, Data.of(data, None, reading))

    def embed_to(
        self, out: PathName, data: Any, *, progress: Progress | None = None, **reading: Any
    ) -> tuple[int, int]:
        """Write the rows' vectors to a file, so that they need be encoded only once.

        Any model of texts or photos with the same encoder takes the file in place of the data.

        Parameters
        ----------
        out : str or path
            The `.npz` file to write. It gets the vectors as `X`, any labels as `y` and any ids as
            `id`. For texts it also gets their groups of characters, from which much of a text can
            be read, unless the model has `letters="off"`.
        data : list, array, data frame, cursor or pathlib.Path
            The rows, in any form that `Model.learn` takes.
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Returns
        -------
        tuple of int
            The shape of `X`: the numbers of rows and of features.

        Raises
        ------
        MemheadError
            If a row cannot be read, or `out` is a model or a model's log.

        Examples
        --------
        >>> from pathlib import Path
        >>> from memhead import Model
        >>> rows = [("I lost my card", "cards"), ("I want my money back", "refunds")]
        >>> model = Model()
        >>> model.embed_to("tickets.npz", [{"text": text, "label": label} for text, label in rows])
        (2, 384)
        >>> model.learn(Path("tickets.npz")).labels
        {'cards': 1, 'refunds': 1}
        """
        return embedding.embed_to(self._state, Data.of(data, None, reading, progress), Path(out))

    def align(self) -> None:
        """Refit what tells the labels apart, from the rows that the model holds.

        No old files are needed. After a change, a model with the growing head does this by itself
        when it next answers or is saved. Call it after changes with `align=False`, or to spare the
        next answer the wait. The memory head is aligned only once you have asked for it.

        Raises
        ------
        MemheadError
            If the model has learned nothing yet.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum"] * 2 + ["apple"] * 2, align=False)
        >>> model.info()["aligned"]
        False
        >>> model.align()
        >>> model.info()["aligned"]
        True
        """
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
        """Fit confidence and unknown to held-out rows, and perhaps set a precision target.

        With a target, `predict` marks the rows that a person should `review`. If the coming rows
        are like the held-out ones, then with 95% certainty the other answers are right at least as
        often as you asked.

        Calibrate on rows before you learn them, since rows that the model has learned are no test.
        Once is enough: each later lesson is a test, from which confidence and the target's
        threshold are set again.

        Parameters
        ----------
        data : list, array, data frame, cursor or pathlib.Path, optional
            Held-out rows, in any form that `Model.learn` takes. They are not learned. Without
            them, it uses the tests of past lessons, or cross-validation on the record.
        labels : iterable, optional
            A label for each row, if `data` does not hold the labels itself.
        keep : float, default 0.95
            The share of rows of known labels that are not to be called unknown.
        precision : float, optional
            The target: how often the answers that need no review must be right. 0.9 takes at least
            29 rows, and 0.99 at least 299. 0 removes the target, and None keeps the present one.
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Returns
        -------
        dict or None
            The target, or None if the model has none:

            - `precision`: what you asked for.
            - `limit`: the threshold of confidence below which a row goes to review.
            - `coverage`, `rows`: the share of the tested rows that need no review, and how many
              rows were tested.
            - `assurance`: the certainty of the promise, 0.95.
            - `reason`: why every row goes to review, if that is so, and otherwise None.
            - `stale`: always false.

        Raises
        ------
        MemheadError
            If the rows cannot support `precision`. The message then says what they would support.
            Also if all the rows have been learned already, if there are neither rows nor tests nor
            a record, or if the model has the memory head.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from memhead import Model
        >>> X, y = load_iris(return_X_y=True)
        >>> model = Model()
        >>> _ = model.learn(X[::2], y[::2])
        >>> model.calibrate(X[1::2], y[1::2], precision=0.8)["precision"]
        0.8

        The second flower is like none of the three kinds, so a person should look at it:

        >>> model.predict([[5.0, 3.4, 1.5, 0.2], [1.0, 9.0, 9.0, 0.1]]).review.tolist()
        [False, True]
        """
        rows = Data.if_any(data, labels, reading, progress)
        return calls.calibrate(self, rows, keep, precision, progress)

    def forget(self, *labels: str, align: bool = True, undoable: bool = False) -> None:
        """Remove labels, so that the model is as if it had never seen them.

        This needs no record. Where a row may have several labels, the rows stay and lose these.

        Parameters
        ----------
        *labels : str
            The labels to remove.
        align : bool, default True
            Whether the model aligns before it next answers or is saved. See `Model.align`.
        undoable : bool, default False
            Whether the log keeps its copies of these labels' rows, so that `Model.undo` can bring
            them back. By default they are gone for good once the model is saved.

        Raises
        ------
        MemheadError
            If the model lacks one of the labels, or has the memory head.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> model.forget("plum")
        >>> model.labels, model.info()["rows"]
        (['apple'], 2)
        """
        self._change(label_changes.forget, labels, align, undoable)

    def rename(self, old: str, new: str) -> None:
        """Rename a label. Rows that come later with the old name go to the new one.

        Parameters
        ----------
        old : str
            The label's present name.
        new : str
            Its new name.

        Raises
        ------
        MemheadError
            If the model lacks `old`, or `new` is blank or is a label already. To make two labels
            one, use `join`.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> model.rename("plum", "damson")
        >>> model.learn([[35]], ["plum"]).labels
        {'damson': 1}
        """
        self._change(label_changes.rename, old, new)

    def join(self, *labels: str, into: str, align: bool = True) -> None:
        """Make several labels one. Rows that come later with an old name go to the joined label.

        Parameters
        ----------
        *labels : str
            The labels to join.
        into : str
            The name of the joined label. If that is a label already, it is joined with the others.
        align : bool, default True
            Whether the model aligns before it next answers or is saved. See `Model.align`.

        Raises
        ------
        MemheadError
            If that makes fewer than two labels, or the model lacks one, or has the memory head.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [45], [150]], ["plum", "apricot", "apple"])
        >>> model.join("plum", "apricot", into="stone fruit")
        >>> model.info()["labels"]
        {'apple': 1, 'stone fruit': 2}
        """
        self._change(label_changes.join, labels, into, align)

    def merge(self, *others: Model, align: bool = True) -> None:
        """Add to this model what other models have learned, and their records.

        Parameters
        ----------
        *others : Model
            Models with the same encoder, columns and settings. Their labels may be the same or
            different. They do not change.
        align : bool, default True
            Whether the model aligns before it next answers or is saved. See `Model.align`.

        Raises
        ------
        MemheadError
            If the models differ in encoder, columns or settings, or have the memory head.

        Examples
        --------
        >>> from memhead import Model
        >>> mine, yours = Model(), Model()
        >>> _ = mine.learn([[30], [40]], ["plum", "plum"])
        >>> _ = yours.learn([[150], [160]], ["apple", "apple"])
        >>> mine.merge(yours)
        >>> mine.predict([[35], [155]]).labels
        ['plum', 'apple']
        """
        self._change(merging.merge, [other._state for other in others], align)

    def examples(
        self, *, label: str | None = None, change: int | None = None, search: str | None = None
    ) -> list[dict[str, Any]]:
        """List the rows in the record, in the order in which they were learned.

        Parameters
        ----------
        label : str, optional
            Only the rows with this label.
        change : int, optional
            Only the rows of the lesson with this number in `Model.history`.
        search : str, optional
            Only the rows whose id or input has this text, in upper or lower case.

        Returns
        -------
        list of dict
            Each row has these keys:

            - `id`: its name for `erase` and `relabel`. The record makes one for a row with none.
            - `label`: its present label.
            - `change`, `source`, `time`: its lesson's number, data and time. The number is None
              until the model is saved.
            - `input`: its texts or cells by column, if it was learned with `record="inputs"`.

        Raises
        ------
        MemheadError
            If the model has no record, or lacks `label`.

        Examples
        --------
        >>> from memhead import Model
        >>> fruit = [("a", 30, "plum"), ("b", 40, "plum"), ("c", 150, "apple"), ("d", 160, "apple")]
        >>> rows = [{"id": key, "grams": grams, "label": label} for key, grams, label in fruit]
        >>> model = Model()
        >>> _ = model.learn(rows, id="id", record="inputs")
        >>> [(row["id"], row["input"]) for row in model.examples(label="plum")]
        [('a', {'grams': '30'}), ('b', {'grams': '40'})]
        """
        return list(listing.examples(self._state, label, change, search))

    def erase(self, *ids: Any, before: date | str | None = None, align: bool = True) -> int:
        """Remove rows for good, so that the model is as if it had never seen them.

        Once the model is saved, nothing of these rows is left in its file or its log, and the last
        change can no longer be undone. Later lessons skip the erased ids. Backups, exports and an
        encoder that `adapt` has tuned are out of reach. The manual's page on mending has the rules.

        Parameters
        ----------
        *ids : str or int
            The ids of the rows, as `examples` lists them.
        before : date, datetime or str, optional
            Also erase all rows from before this time, such as "2026-03-31". A row's time is that
            of its time column, or else that of its lesson.
        align : bool, default True
            Whether the model aligns before it next answers or is saved. See `Model.align`.

        Returns
        -------
        int
            How many rows were erased.

        Raises
        ------
        MemheadError
            If the model has no record, an id was never in it, or no id and no time is given.

        Examples
        --------
        >>> from memhead import Model
        >>> fruit = [("a", 30, "plum"), ("b", 40, "plum"), ("c", 150, "apple"), ("d", 160, "apple")]
        >>> rows = [{"id": key, "grams": grams, "label": label} for key, grams, label in fruit]
        >>> model = Model()
        >>> _ = model.learn(rows, id="id", record="inputs")
        >>> model.erase("a", "c")
        2
        >>> [row["id"] for row in model.examples()]
        ['b', 'd']
        """
        return self._change_with_result(erasing.erase, ids, before, align)

    def relabel(
        self,
        fixes: Any,
        *,
        label: str | None = None,
        encoding: str | None = None,
        align: bool = True,
    ) -> int:
        """Mend wrong labels, so that the model is as if it had been taught the right ones.

        Parameters
        ----------
        fixes : dict, data frame or pathlib.Path
            A dict from rows' ids to their right labels, or a table with the columns "id" and
            "label". A label may be new.
        label : str, optional
            The table's column of right labels, if it is called otherwise, such as "suggested".
        encoding : str, optional
            The encoding of the table's file. By default it is detected.
        align : bool, default True
            Whether the model aligns before it next answers or is saved. See `Model.align`.

        Returns
        -------
        int
            How many rows got another label.

        Raises
        ------
        MemheadError
            If the model has no record, an id is not in it, or a fix is blank or contradicts
            another.

        Examples
        --------
        >>> from memhead import Model
        >>> fruit = [("a", 30, "plum"), ("b", 40, "plum"), ("c", 150, "apple"), ("d", 160, "apple")]
        >>> rows = [{"id": key, "grams": grams, "label": label} for key, grams, label in fruit]
        >>> model = Model()
        >>> _ = model.learn(rows, id="id", record="inputs")
        >>> model.relabel({"d": "pear"})
        1
        >>> model.predict([{"grams": 160}]).labels
        ['pear']
        """
        wanted = fix_tables.read_fixes(self._state, fixes, label, encoding)
        return self._change_with_result(relabelling.relabel, wanted, align)

    def audit(self, *, progress: Progress | None = None) -> dict[str, Any]:
        """Find rows that may have the wrong label, and labels that may mean the same.

        Each row in the record is answered by a model that was made without it, as in
        cross-validation. Nothing changes: give the rows that you agree with to `relabel`.

        Parameters
        ----------
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.

        Returns
        -------
        dict
            With these keys:

            - `rows`: the rows that got another label, the most doubtful first. Each has its `id`,
              `label` and `input`, the `suggested` label, and its `doubt` from 0 to 1.
            - `alike`: pairs of `labels` that are often taken for each other, with their `overlap`,
              which is 1 if they cannot be told apart.
            - `audited`: how many rows were judged.

        Raises
        ------
        MemheadError
            If the model has no record.

        Examples
        --------
        >>> from memhead import Model
        >>> rows = [{"id": f"p{it}", "grams": it, "label": "plum"} for it in range(30, 50)]
        >>> rows += [{"id": f"a{it}", "grams": it, "label": "apple"} for it in range(150, 170)]
        >>> rows[5]["label"] = "apple"  # A mistake.
        >>> model = Model()
        >>> _ = model.learn(rows, id="id", record="vectors")
        >>> worst = model.audit()["rows"][0]
        >>> worst["id"], worst["label"], worst["suggested"]
        ('p35', 'apple', 'plum')
        """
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
        """Make a new model from the rows in the record, with other settings, columns or encoder.

        This model does not change. The head's settings need only the rows' vectors. Any other
        change needs their inputs, which `learn` keeps with `record="inputs"`.

        Parameters
        ----------
        encoder : str, path or callable, optional
            Another encoder, as in `Model`.
        columns : dict, optional
            Other kinds for columns, as in `Model`.
        text : str or iterable of str, optional
            The columns to read as text.
        only : str or iterable of str, optional
            The columns to learn from, beside those whose kind is given.
        decimal : {".", ","}, optional
            The decimal mark with which the kept cells are read, if they are read again.
        time : str, optional
            The column of dates that says when each row is from, or "none".
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.
        **settings
            Any that `Model` lists for the growing head and the encoder, such as `max_units`.

        Returns
        -------
        Model
            The new model, with its own record. It is in memory until you `save` it.

        Raises
        ------
        MemheadError
            If the record lacks some of the model's rows, or lacks the inputs that are needed.

        Examples
        --------
        >>> from memhead import Model
        >>> fruit = [("a", 30, "plum"), ("b", 40, "plum"), ("c", 150, "apple"), ("d", 160, "apple")]
        >>> rows = [{"id": key, "grams": grams, "label": label} for key, grams, label in fruit]
        >>> model = Model()
        >>> _ = model.learn(rows, id="id", record="inputs")
        >>> larger = model.rebuild(max_units=1024)
        >>> larger.info()["settings"]["max_units"], larger.info()["labels"]
        (1024, {'apple': 2, 'plum': 2})
        """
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
        """Fine-tune the text or photo encoder on the model's rows, and make a new model with it.

        This helps where the labels turn on something that a general encoder passes over. It takes
        minutes, and needs the `torch` extra. The new model needs PyTorch no more than this one
        does, and its file holds the tuning. This model does not change.

        Parameters
        ----------
        data : list, data frame, cursor or pathlib.Path, optional
            The rows to tune on. They must include every row of the model whose input the record
            has not kept. Leave it out if the model learned with `record="inputs"`.
        labels : iterable, optional
            A label for each row, if `data` does not hold the labels itself.
        minutes : float, optional
            The most time that the whole call may take.
        checkpoint : str or path, optional
            A file to which the tuning is saved every few seconds, and from which it goes on after
            an interruption. Delete it when you are done.
        progress : callable, optional
            Called as `progress(name, rows, share)` while the work goes on. See `Model.learn`.
        **reading
            How to read a table: `label`, `id` and `time` each name a column, `text` and `only`
            name one or several, `decimal` is "." or ",", and `encoding` is that of a text file.
            `Model.learn` explains each. The model remembers the columns of its first lesson.

        Returns
        -------
        Model
            The new model, to be saved. A tenth to a fifth of the rows, and at most 1,000, were
            held out of the tuning. Their scores are in its `info()["adapted"]`, with the keys of
            `NoGainError.estimate`.

        Raises
        ------
        NoGainError
            If on the held-out rows the accuracy falls, or the log loss does not.
        MemheadError
            If there are under 50 rows, some rows' inputs are missing, `minutes` is too short, or
            the model has no encoder that can be tuned.
        ImportError
            If PyTorch is not installed.

        Examples
        --------
        >>> from memhead import Model
        >>> parts = {"thumb": "hand", "finger": "hand", "ankle": "foot", "toe": "foot"}
        >>> harms = ["cut", "burned", "bruised", "broke", "crushed", "scraped", "hurt"]
        >>> rows = [
        ...     {"text": f"I {harm} my {side} {part}", "label": label}
        ...     for part, label in parts.items()
        ...     for harm in harms
        ...     for side in ("left", "right")
        ... ]
        >>> model = Model()
        >>> model.learn(rows, record="inputs").rows
        56
        >>> model.adapt(minutes=5).save("tuned.memhead")  # doctest: +SKIP
        """
        rows = Data.if_any(data, labels, reading)
        path = None if checkpoint is None else Path(checkpoint)
        return self._other(adapting.adapt(self._state, rows, minutes, path, progress))

    def compact(self, min_rows: int = 5) -> Self:
        """Make a smaller model to ship, from which no single row can be read.

        A model's file holds most of its rows exactly. A compact model holds only means of several
        rows, and no rare category or group of characters. That is no formal guarantee of privacy:
        see the manual's page on mending. This model does not change.

        Parameters
        ----------
        min_rows : int, default 5
            The fewest different rows behind each mean. It must be at least 2.

        Returns
        -------
        Model
            The new model, to be saved. It has no record, calibration or precision target. It can
            go on learning, but teach a new label to the whole model, and compact that again.

        Raises
        ------
        MemheadError
            If a label has fewer than `min_rows` different rows, or the model has the memory head.

        Examples
        --------
        >>> from memhead import Model
        >>> grams = [*range(30, 50), *range(150, 170)]
        >>> model = Model()
        >>> _ = model.learn([[it] for it in grams], ["plum"] * 20 + ["apple"] * 20)
        >>> small = model.compact(min_rows=20)
        >>> small.info()["units"], small.predict([[35], [155]]).labels
        (2, ['plum', 'apple'])
        """
        return self._other(compacting.compact(self._state, min_rows))


# Doctest passes over a class that names another module as its own.
__test__ = {"Model": Model}
