"""Which rows the encoder is tuned on, which are held out, and where their inputs come from."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from memhead.data.batches import Batch, BatchReader
from memhead.data.labels import Labels
from memhead.data.readers.base import Source
from memhead.data.schema import Reading
from memhead.errors import MemheadError, counted
from memhead.heads.base import Floats
from memhead.model.feed.inputs import Data, opened
from memhead.model.feed.screening import unlabelled
from memhead.model.inspect.folds import held_out
from memhead.model.mend.relearning import as_learned
from memhead.model.state import State
from memhead.model.teach.known_rows import ErasedRows, keys_of
from memhead.model.teach.rebuilding import Cells, NoInputError, kept_inputs, whole_catalog
from memhead.model.teach.recording import cells_of
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Mask
from memhead.record.descriptions import are_descriptions, descriptions_in
from memhead.record.digests import digests_of

Marks: TypeAlias = Callable[[Batch], list[bytes]]
"""For each row, a digest of what the tuning sees of it."""

_HELD_SHARE, _MOST_HELD_SHARE = 0.1, 0.2
_ENOUGH_HELD, _MOST_HELD, _LEAST_HELD = 200, 1000, 10
_ROWS_AT_ONCE = 256
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Split:
    catalog: Catalog
    source: Source
    """The inputs of the model's rows, in their order."""
    is_held: Mask
    is_tuned_on: Mask
    """A row may be neither, if the data lacks it. It then serves as one that is held out."""
    strangers: list[Batch]
    """Rows to tune on that the model does not have."""

    def recorded(self, state: State, wanted: Mask) -> Iterator[tuple[Floats, list[Labels]]]:
        """Give some rows' vectors and labels, as this model has them or one made from it."""
        own, head = whole_catalog(state, "be adapted"), state.mendable_copy("be adapted")
        for group in own.groups(np.isin(own.orders, self.catalog.orders[wanted])):
            vectors = as_learned(group.rows.vectors, head, state.taught_vectorizer().schema)
            yield vectors.values, own.labels_of(group)

    def batches(self, state: State) -> Iterator[Batch]:
        """Give all rows to tune on, with their labels."""
        catalog = self.catalog
        labelled = (
            pair
            for group in catalog.groups(catalog.live)
            for pair in zip(self.is_tuned_on[group.places], catalog.labels_of(group), strict=True)
        )
        for batch in _unlabelled_batches(state, self.source):
            is_wanted, labels = zip(*(next(labelled) for _ in range(len(batch))), strict=True)
            held = {row for row, it in enumerate(is_wanted) if not it}
            yield replace(batch, labels=list(labels)).without(held)
        yield from self.strangers


@dataclass
class _Given:
    """What the caller's data has."""

    cells: dict[int, Cells] = field(default_factory=dict)
    """Those of the model's rows, by their digests."""
    strangers: list[Batch] = field(default_factory=list)
    n_unused: int = 0


def split(
    state: State, catalog: Catalog, data: Data | None, most_rows: int, marks_of: Marks
) -> Split:
    given = _read(state, catalog, data) if data else _Given()
    is_held, source = _held(state, catalog), _source(state, catalog, given, bool(data))
    is_offered = np.isin(catalog.digests, np.array(list(given.cells), np.uint64)) | (data is None)
    if given.strangers:
        is_offered |= _take_twins(state, catalog, source, given, marks_of)
    _tell_of(given)
    is_tuned_on = catalog.live & is_offered & ~is_held
    # Digests are as good as drawn by chance, and keep repeats together.
    if len(digests := np.sort(catalog.digests[is_tuned_on])) > most_rows:
        is_tuned_on &= catalog.digests < digests[most_rows]
    room = most_rows - int(is_tuned_on.sum())
    step = -(-sum(map(len, given.strangers)) // max(room, 1))
    strangers = [it.without({n for n in range(len(it)) if n % step}) for it in given.strangers]
    if not (is_tuned_on.any() or strangers):
        raise MemheadError(
            "The data has no row to tune on. Give rows whose labels the model has, such as those "
            "that it learned."
        )
    return Split(catalog, source, catalog.live & is_held, is_tuned_on, strangers)


def _source(state: State, catalog: Catalog, given: _Given, has_data: bool) -> Source:
    try:
        source = kept_inputs(catalog, given.cells | _described(state, catalog))
        for _ in source.chunks(_ROWS_AT_ONCE):  # A missing input must not wait for the tuning.
            pass
    except NoInputError as error:
        lack = "and the data lacks it too. Give all" if has_data else "so give as data all"
        raise MemheadError(
            f"The record has not kept the input of the row {error.row_id!r}, {lack} the rows that "
            "the model learned. A model that is learned with `record='inputs'` needs none."
        ) from error
    return source


def _unlabelled_batches(state: State, source: Source) -> Iterator[Batch]:
    schema = replace(state.taught_vectorizer().schema, id=None)
    yield from BatchReader(schema, Reading()).open(source, _ROWS_AT_ONCE, needs_labels=False)


def _take_twins(
    state: State, catalog: Catalog, source: Source, given: _Given, marks_of: Marks
) -> Mask:
    """Take out the strangers that have the texts or photos of the model's rows, and mark those.

    The tuning sees no other cell. So with a newer export, in which some number has changed, it
    would else learn the very rows that are to test it.
    """
    own = [mark for batch in _unlabelled_batches(state, source) for mark in marks_of(batch)]
    known, seen, others = set(own), set[bytes](), []
    for batch in given.strangers:
        seen.update(marks := marks_of(batch))
        others.append(batch.without({row for row, it in enumerate(marks) if it in known}))
    given.strangers = list(filter(len, others))
    places = np.concatenate([group.places for group in catalog.groups(catalog.live)])
    found = np.zeros_like(catalog.live)
    found[places] = [mark in seen for mark in own]
    return found


def _held(state: State, catalog: Catalog) -> Mask:
    """A near-copy of a row that is tuned on would look as easy as that."""
    rows = catalog.live & ~are_descriptions(catalog)
    digests = np.unique(catalog.digests[rows])
    enough = min(_ENOUGH_HELD, _MOST_HELD_SHARE * len(digests))
    count = int(min(max(_HELD_SHARE * len(digests), enough), _MOST_HELD))
    if count < _LEAST_HELD:
        raise MemheadError(
            f"The model has {len(digests)} different rows, too few to tell whether adapting helps. "
            f"Teach it at least {_LEAST_HELD / _MOST_HELD_SHARE:.0f}."
        )
    return held_out(state, catalog, rows, count / len(digests))


def _read(state: State, catalog: Catalog, data: Data) -> _Given:
    given, erased = _Given(), ErasedRows(catalog.record)
    schema, labelling = state.taught_vectorizer().schema, state.labelling
    with opened(state, replace(data, echo=True)) as inputs:
        for stream in inputs.streams(labelled=True):
            if stream.source.kind == "vectors":
                raise MemheadError(
                    f"{stream.source.name} holds vectors, on which no encoder can be tuned. Give "
                    "the texts or photos."
                )
            for batch in inputs.reader.read(stream):
                labels = [labelling.today(own, state.old_names) for own in batch.labels or ()]
                batch = replace(batch, labels=labels)
                keys = keys_of(schema, labelling, batch)
                gone = erased.among(keys)
                if erased:  # Only an id can show that a row is none of those.
                    gone |= {row for row in range(len(batch)) if not (keys.ids and keys.ids[row])}
                _sort(state, catalog, batch, gone, given)
        inputs.reader.finish()
    return given


def _tell_of(given: _Given) -> None:
    if count := sum(map(len, given.strangers)):
        _log.warning(
            "%s not in the model. The encoder is tuned on such rows, but the model does not learn "
            "them. If any were erased, take them out of the data.",
            counted(count, "row of the data is", "rows of the data are"),
        )
    if given.n_unused:
        _log.warning(
            "Left out %s. A row is left out if it is bad, if the model lacks its label, or if it "
            "was erased. After an erase, a new row with no id counts as erased: give it an id.",
            counted(given.n_unused, "row"),
        )


def _sort(state: State, catalog: Catalog, batch: Batch, gone: set[int], given: _Given) -> None:
    """A row that the model has takes its labels from the record, where they may be mended."""
    schema = state.taught_vectorizer().schema
    digests, cells = digests_of(batch, schema), cells_of(batch, schema)
    cells = {name: it for name, it in cells.items() if name.partition(":")[2] in schema.kinds}
    cells |= {codec.PICTURE + it.name: batch.columns[it.name] for it in schema.of("image")}
    known = np.flatnonzero(np.isin(digests, catalog.digests[catalog.live])).tolist()
    for row in known:
        given.cells.setdefault(int(digests[row]), {name: it[row] for name, it in cells.items()})
    labels: Any = batch.labels
    unused = gone | unlabelled(batch, state.labelling).keys() | batch.bad_cells.keys()
    unused |= {row for row, own in enumerate(labels) if _is_foreign(own, state)}
    unused |= _unreadable_pictures(batch, state, {*known, *unused})
    given.n_unused += len(unused.difference(known))
    if len(strangers := batch.without(unused.union(known))):
        given.strangers.append(replace(strangers, echo=()))


def _is_foreign(labels: Labels, state: State) -> bool:
    return any(label not in state.head.label_rows for label in labels)


def _unreadable_pictures(batch: Batch, state: State, passed: set[int]) -> set[int]:
    found = set()
    for column in state.taught_vectorizer().schema.of("image"):
        from memhead.encoders.pictures import UnreadablePictureError, read_square

        for row in set(range(len(batch))) - passed:
            try:
                read_square(batch.columns[column.name][row], 16)
            except UnreadablePictureError:
                found.add(row)
    return found


def _described(state: State, catalog: Catalog) -> dict[int, Cells]:
    """A description's text is in its id, so every record has that."""
    texts = state.taught_vectorizer().schema.of("text")
    return {
        int(catalog.digests[place]): {codec.CELL + it.name: first.text for it in texts}
        for place, (first, *_) in descriptions_in(catalog).items()
    }
