"""`rebuild`: the same rows and history, under another encoder, other columns or other settings."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from memhead import encoders
from memhead.data.batches import BatchReader
from memhead.data.binding import column_of, first_rows
from memhead.data.readers.base import Chunk, Source, chunk_records
from memhead.data.readers.base import Record as SourceRow
from memhead.data.schema import NO_TIME, Reading, Schema
from memhead.data.settling import settle, with_views
from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead
from memhead.heads.growing.memory.tuned_rows import TunedRows
from memhead.model.feed.inputs import Progress
from memhead.model.history.following import all_known_keys
from memhead.model.history.recorded import UNRECORDED, WAY_OUT, catalog_of, n_unrecorded
from memhead.model.mend.label_options import with_labelling
from memhead.model.mend.relearning import as_learned, relearned
from memhead.model.mend.weighting import set_priors
from memhead.model.parts.options import Options, parse_options
from memhead.model.parts.provenance import Provenance
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State
from memhead.model.teach.recording import derived_columns
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, settled
from memhead.record.digests import digests_of
from memhead.record.record import Record
from memhead.record.rows import Rows

Cells: TypeAlias = Mapping[str, Any]
"""One row's input, under the names of the record's columns."""

_log = logging.getLogger("memhead")


class NoInputError(MemheadError):
    def __init__(self, row_id: str) -> None:
        super().__init__(
            f"The record has only the vector of the row {row_id!r}, which is enough for the "
            "head's settings, but not for another encoder, columns or letters. Learn a new model "
            "from the data, with `record='inputs'`."
        )
        self.row_id = row_id


def rebuild(
    state: State,
    encoder: encoders.Choice | None,
    reading: Reading,
    settings: Mapping[str, Any],
    progress: Progress | None,
) -> State:
    catalog, old = whole_catalog(state, "be rebuilt"), state.mendable_copy("be rebuilt")
    chosen = vars(old.settings) | dict(settings)
    priors = chosen.pop("priors", old.priors)
    vectorizer = state.taught_vectorizer()
    schema, had = vectorizer.schema, vectorizer.schema.letters
    chosen.setdefault("letters", had is not False)
    empty, options = parse_options("growing", encoder, reading.columns, chosen)
    head = GrowingHead(empty.settings, takes_sets=old.memory.takes_sets)
    changes = encoder or options.encoder_settings or reading.columns or reading.text or reading.only
    gains_letters = options.letters and "letters" in settings and not had
    fresh: Iterator[Rows] | None = None
    if changes or reading.time or gains_letters or (had is None and keeps_all_inputs(state)):
        source = kept_inputs(catalog)
        schema = _with_views(
            _schema(schema, source, reading, state, options.letters), source, options.letters, had
        )
        vectorizer = _vectorizer(vectorizer, schema, options)
        head.layout = vectorizer.layout(*vectorizer.extras(source))
        fresh = encoded_rows(vectorizer, source, reading, progress)
    elif options.letters:
        head.layout = old.layout
    else:
        old.memory = old.memory.with_letters(0)
        head.layout, schema = old.layout, replace(schema.with_letters(0), letters=had and False)
        vectorizer = replace(vectorizer, schema=schema)
    head.tuned_on = old.tuned_on if vectorizer.tuned_encoder else TunedRows()
    if state.taught_vectorizer().tuned_encoder and not vectorizer.tuned_encoder:
        _log.warning("The new model's encoder is not adapted. To tune it, use `Model.adapt`.")
    blank = State(head, vectorizer, provenance=Provenance().after("rebuild"))
    return remade(replace(state, head=old), catalog, set_priors(blank, priors), fresh)


def whole_catalog(state: State, action: str) -> Catalog:
    """For a verb that makes the model again from its record."""
    catalog = catalog_of(state, action)
    if count := n_unrecorded(state, catalog.record):
        raise MemheadError(
            f"The record lacks {count:,} of the model's rows, which would be lost. {UNRECORDED} "
            f"{WAY_OUT}"
        )
    return catalog


def remade(state: State, catalog: Catalog, blank: State, fresh: Iterator[Rows] | None) -> State:
    """Teach a model with no rows all that `state` has, with `fresh` vectors if there are any."""
    old, head = (it.mendable_copy("be rebuilt") for it in (state, blank))
    head.has_only_descriptions = old.has_only_descriptions
    assert blank.vectorizer
    record = Record(replace(catalog.record.manifest, unreached=())).with_layer()
    tuned_on = []
    for rows, places in catalog.groups(catalog.live, True):
        if fresh:
            new = codec.joined(list(itertools.islice(fresh, len(places))))
            if head.tuned_on and old.tuned_on:
                before = as_learned(rows.vectors, old, state.taught_vectorizer().schema).values
                tuned_on.append(new.vectors.values[old.tuned_on.among(before, old.layout)])
            rows.keys[:, 2] = new.keys[:, 2]
            derived = (codec.CATEGORY, codec.FAR, codec.TIME)
            kept = {k: it for k, it in rows.columns.items() if not k.startswith(derived)}
            rows = Rows(rows.keys, new.vectors, kept | new.columns)
        else:
            rows = rows._replace(vectors=as_learned(rows.vectors, old, blank.vectorizer.schema))
        rows.columns.pop(codec.SCORE, None)  # They are another model's.
        blocks = catalog.as_blocks(rows, places, catalog.owners[places])
        record.put(it._replace(block=settled(it.block)) for it in blocks)
    for vectors in tuned_on:
        head.tuned_on = head.tuned_on.adding(vectors, head.layout)
    record = replace(record, learned=tuple(all_known_keys(state, catalog)))
    action, home = blank.provenance.actions[0], state.provenance.home
    provenance = blank.provenance.after(action, *filter(None, [home])).made_from(state.provenance)
    blank = replace(
        blank, head=head, old_names=dict(state.old_names), target=state.target, keep=state.keep
    )
    blank = replace(blank, provenance=provenance, record=record).without_evidence()
    blank = with_labelling(blank, state.labelling)
    copied = Catalog(record)
    return replace(relearned(blank, copied, state.classes, copied.live), alignment_due=True)


def keeps_all_inputs(state: State) -> bool:
    """Whether the model can be rebuilt with another encoder."""
    try:
        catalog = catalog_of(state, "be rebuilt")
        return sum(map(len, kept_inputs(catalog).chunks(1024))) == state.n_rows
    except MemheadError:
        return False


def kept_inputs(catalog: Catalog, given: Mapping[int, Cells] | None = None) -> Source:
    """The live rows as a table, whose places are their ids.

    A row whose input was not kept takes the cells that are `given` for its digest.
    """
    kept = [*catalog.record.manifest.columns, *next(iter((given or {}).values()), ())]
    names = list(dict.fromkeys(name.partition(":")[2] for name in kept))

    def rows_of() -> Iterator[SourceRow]:
        for rows, _ in catalog.groups(catalog.live, True):
            columns = rows.named(codec.CELL) | rows.named(codec.PICTURE)
            for row, row_id in enumerate(rows.ids):
                cells = [columns[name][row] if name in columns else None for name in names]
                if all(cell is None for cell in cells):
                    if not (given and (own := given.get(int(rows.keys[row, 2])))):
                        raise NoInputError(row_id)
                    by_name = {name.partition(":")[2]: cell for name, cell in own.items()}
                    cells = list(map(by_name.get, names))
                yield repr(row_id), cells, None  # type: ignore[misc]

    def chunks(size: int) -> Iterator[Chunk]:
        has_pictures = any(name.startswith(codec.PICTURE) for name in kept)
        return chunk_records(rows_of(), names, min(size, 32) if has_pictures else size)

    next(rows_of())
    return Source("the record", "table", names, chunks)


def _schema(old: Schema, source: Source, reading: Reading, state: State, letters: bool) -> Schema:
    """A column that is not mentioned keeps its use, and all that was settled about it."""
    stated = {column_of(source, name): kind for name, kind in reading.columns.items()}
    stated |= {column_of(source, name): "text" for name in reading.text}
    if reading.time not in (None, NO_TIME):
        stated[column_of(source, str(reading.time))] = "date"
    only = [column_of(source, name) for name in reading.only]
    kinds = {name: kind for name, kind in old.kinds.items() if not only or name in only} | stated
    if kinds == old.kinds and set(only) <= kinds.keys():
        return old.with_time(reading.time) if reading.time else old
    unused = {name: "ignore" for name in source.columns if name not in (*kinds, *only)}
    labels = [(label,) for label in state.head.labels]
    new = settle(
        source, Reading(columns=kinds | unused, only=only, decimal=reading.decimal), labels, letters
    )
    settled = {(column.name, column.kind): column for column in old.columns}
    columns = tuple(settled.get((it.name, it.kind), it) for it in new.columns)
    time = reading.time or old.time or (NO_TIME if old.of("date") else None)
    return replace(old, columns=columns).with_time(time)


def _with_views(schema: Schema, source: Source, letters: bool, had: bool | None) -> Schema:
    """A model of an earlier release gains today's views, and any may gain or lose its letters."""
    if letters == had:
        return schema
    cells = first_rows(source)
    columns = tuple(
        replace(it, has_letters=letters)
        if it.kind == "code"
        else with_views(it, cells.get(it.name, ()), letters)
        for it in schema.with_letters(0).columns
    )
    return replace(schema, columns=columns, letters=letters)


def _vectorizer(old: Vectorizer, schema: Schema, options: Options) -> Vectorizer:
    choice, settings, main = options.encoder, options.encoder_settings, old.main_encoder
    if choice is None and not settings:
        return old.for_schema(schema)
    if choice is None and main:
        identity = main.identity
        choice = main.choice or identity.name + f"@{identity.revision}" * bool(identity.revision)
        own = {key: it for key, it in identity.settings.items() if key in encoders.OPTIONS}
        settings = own | dict(settings)
    elif main and main.identity.settings.get("quoted") == "keep" and not callable(choice):
        settings = {"quoted": "keep"} | dict(settings) if schema.of("text") else settings
    new = Vectorizer.create(schema, choice, settings, None)
    tuned = old.tuned_encoder if options.encoder is None else None
    return new.with_tuning(tuned.identity.kind, tuned.identity.tuning) if tuned else new


def encoded_rows(
    vectorizer: Vectorizer, source: Source, reading: Reading, progress: Progress | None
) -> Iterator[Rows]:
    """Give one row at a time, with its digest, its vector and its categories."""
    schema, size = replace(vectorizer.schema, id=None), vectorizer.batch_rows(source)
    reader = BatchReader(schema, Reading(decimal=reading.decimal))
    for batch in reader.open(source, size, needs_labels=False):
        encoded = vectorizer.encode(batch)
        for row, problem in encoded.problems.items():
            raise MemheadError(f"{batch.where(row)}: {problem}. Erase it, or choose other columns.")
        keys, vectors = np.zeros((len(batch), 3), np.uint64), encoded.for_head(*encoded.extras)
        keys[:, 2] = digests_of(batch, schema, encoded.vectors)
        rows = Rows(keys, vectors, derived_columns(batch, schema))
        yield from map(rows.take, np.arange(len(batch))[:, None])
        if progress:
            progress(source.name, len(batch), None)
