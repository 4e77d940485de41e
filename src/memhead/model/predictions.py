"""A model's answers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.model.answer_columns import AnswerColumns
from memhead.model.sorting import sort_into


@dataclass(frozen=True, eq=False)
class Predictions:
    """The answers of `Model.predict`: one for each row, in order. `len` counts the rows.

    Attributes
    ----------
    labels : list of str
        Each row's best guess, even if the row is unknown. Where a row may have several labels,
        they are joined in sorted order.
    confidence : numpy.ndarray of float
        The probability that the guess is right. It is 0 for a row that could not be read.
    unknown : numpy.ndarray of bool
        True where the row is like nothing that was taught, or could not be read.
    review : numpy.ndarray of bool or None
        True where a person should look, because the row is unknown or its confidence is below the
        precision target's threshold. It is None until `Model.calibrate` sets a target.
    ids : list of str
        Each row's cell in the id column, its file's path, or its number from 1.
    runners_up : list of list of tuple
        With `top` above 1, each row's next best labels, as pairs of a label and its probability.
    label_sets : list of dict or None
        Where a row may have several labels: each label that it is given, with its own probability.
    inputs : list of tuple
        With `echo`, each column of the data, as a pair of its name and its cells as text.
    explanations : list of dict
        With `explain`, a dict for each row:

        - `examples`: the nearest learned rows of its label, each with `id`, `label` and `input`.
        - `rival`: the nearest learned row of the next best label, or None.
        - `columns`: up to three columns of a table that counted most for the answer.
        - `words`: the words of its texts that counted most `for` the answer and `against` it.

    Examples
    --------
    >>> from memhead import Model
    >>> model = Model()
    >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
    >>> answers = model.predict([[35], [155]], top=2)
    >>> list(zip(answers.ids, answers.labels))
    [('1', 'plum'), ('2', 'apple')]
    >>> [label for label, probability in answers.runners_up[0]]
    ['apple']
    """

    labels: list[str]
    confidence: NDArray[np.float64]
    unknown: NDArray[np.bool_]
    ids: list[str]
    runners_up: list[list[tuple[str, float]]]
    _images: list[Path | None] = field(default_factory=list, repr=False)
    inputs: list[tuple[str, list[str]]] = field(default_factory=list, repr=False, kw_only=True)
    explanations: list[dict[str, Any]] = field(default_factory=list, repr=False, kw_only=True)
    review: NDArray[np.bool_] | None = field(default=None, kw_only=True)
    label_sets: list[dict[str, float]] | None = field(default=None, repr=False, kw_only=True)
    _columns: AnswerColumns = field(default=AnswerColumns(), repr=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.labels)

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the answers by column, as `pandas.DataFrame` and `polars.DataFrame` take them.

        Returns
        -------
        dict
            A list of plain values for each column that `memhead predict` writes: `id`, `label`,
            `confidence` and `unknown`, then `review` with a precision target, and those that `top`,
            `explain` and `echo` add. A runner-up that a row lacks is None.

            With several labels a row, `label` has them joined, and `confidence` is one number for
            the whole answer. `labels` and `confidences` then have a list for each row.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[0, 1], [0, 2], [9, 1], [9, 2]], ["left", "left", "right", "right"])
        >>> columns = model.predict([[0, 1], [9, 2]], top=2).to_dict()
        >>> list(columns)
        ['id', 'label', 'confidence', 'unknown', 'label_2', 'confidence_2']
        >>> columns["label"]
        ['left', 'right']
        """
        own: dict[str, list[Any]] = {"id": list(self.ids), "label": list(self.labels)}
        own |= {"confidence": self.confidence.tolist(), "unknown": self.unknown.tolist()}
        if self.review is not None:
            own["review"] = self.review.tolist()
        if self.label_sets is not None:
            own["labels"] = [list(it) for it in self.label_sets]
            own["confidences"] = [list(it.values()) for it in self.label_sets]
        rows = list(map(self._details, range(len(self))))
        own |= {name: [it[at] for it in rows] for at, name in enumerate(self._columns.details())}
        echoed = {name: list(cells) for name, cells in self.inputs if name != "id"}
        names = self._columns.header(list(own), list(echoed))
        return dict(zip(names, [*own.values(), *echoed.values()], strict=True))

    def _details(self, row: int) -> list[Any]:
        cells: list[Any] = [cell for pair in self.runners_up[row] for cell in pair]
        cells += [None] * (2 * self._columns.n_runners_up - len(cells))
        if self.explanations:
            cells += self._columns.reasons(self.explanations[row]).values()
        return cells

    @property
    def has_files(self) -> bool:
        """Whether any row is a file that `sort_into` would copy, such as a photo or a mail.

        Examples
        --------
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.learn([[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"])
        >>> model.predict([[35]]).has_files
        False
        """
        return any(self._images)

    def sort_into(self, folder: str | os.PathLike[str]) -> int:
        """Copy each row's file into a subfolder for each of its labels, or into `_unknown`.

        The files are photos, mails, or the texts of a folder. Other rows are passed over. Nothing
        is overwritten, and nothing is put outside `folder`.

        Parameters
        ----------
        folder : str or path
            Where the subfolders go. It is made if it does not exist.

        Returns
        -------
        int
            How many copies were made. A file that its subfolder has already is not copied again.

        Raises
        ------
        MemheadError
            If a subfolder is a link, which might lead out of `folder`.

        Examples
        --------
        >>> from pathlib import Path
        >>> from memhead import Model
        >>> model = Model()
        >>> _ = model.describe(["lost_card", "refund"])
        >>> Path("inbox").mkdir()
        >>> _ = Path("inbox/monday.txt").write_text("I want my money back")
        >>> _ = Path("inbox/tuesday.txt").write_text("My card is gone")
        >>> model.predict(Path("inbox")).sort_into("sorted")
        2
        >>> sorted(file.as_posix() for file in Path("sorted").glob("*/*"))
        ['sorted/lost_card/tuesday.txt', 'sorted/refund/monday.txt']
        """
        sets: Sequence[Iterable[str]] = self.label_sets or [(label,) for label in self.labels]
        rows = zip(self._images, sets, self.unknown, strict=True)
        files: list[tuple[Path, str | None]] = [
            (file, label)
            for file, labels, unknown in rows
            if file and file.is_file()
            for label in ([None] if unknown else labels)
        ]
        return sort_into(Path(folder), files)


def with_columns(predictions: Predictions, columns: AnswerColumns) -> Predictions:
    return replace(predictions, _columns=columns)


def joined(parts: Iterable[Predictions]) -> Predictions:
    """Put chunks of answers end to end."""
    chunks = list(parts)
    reviews = [chunk.review for chunk in chunks if chunk.review is not None]
    return Predictions(
        [label for chunk in chunks for label in chunk.labels],
        np.concatenate([np.empty(0), *(chunk.confidence for chunk in chunks)]),
        np.concatenate([np.empty(0, bool), *(chunk.unknown for chunk in chunks)]),
        [row_id for chunk in chunks for row_id in chunk.ids],
        [row for chunk in chunks for row in chunk.runners_up],
        [image for chunk in chunks for image in chunk._images],
        explanations=[it for chunk in chunks for it in chunk.explanations],
        _columns=chunks[0]._columns if chunks else AnswerColumns(),
        review=np.concatenate(reviews) if reviews else None,
        label_sets=[it for chunk in chunks for it in chunk.label_sets or ()] or None,
        inputs=[
            (name, [cell for chunk in chunks for cell in chunk.inputs[place][1]])
            for place, (name, _) in enumerate(chunks[0].inputs if chunks else ())
        ],
    )
