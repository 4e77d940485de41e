"""`erase`: rows leave the model and every log for good, and later lessons pass over their ids."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np

from memhead.data.cells import as_label, is_one_value
from memhead.errors import MemheadError, counted
from memhead.model.history.far_numbers import without_rare
from memhead.model.history.recorded import catalog_of, n_unrecorded, warn_of_unrecorded
from memhead.model.history.restoring import rows_held
from memhead.model.mend.label_changes import warn_of_tuning
from memhead.model.mend.relabelling import noted, of_ids
from memhead.model.mend.relearning import mended
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Mask
from memhead.record.erased import Erased
from memhead.record.keys import MOVED_FROM, id_key, keys_to_free, with_ids
from memhead.record.other_logs import tags_elsewhere
from memhead.record.record import Record

_log = logging.getLogger("memhead")


def erase(state: State, ids: Iterable[Any], before: Any, align: bool) -> tuple[State, int]:
    """Also return how many of the model's rows went."""
    names = [as_label(it) for given in ids for it in ([given] if is_one_value(given) else given)]
    if not names and before is None:
        raise MemheadError("No row was named. Give one or more ids, or a date as `before`.")
    catalog = catalog_of(state, "erase rows")
    erased, limit = Erased(catalog.record), "" if before is None else _moment(before, state)
    elsewhere = _held_elsewhere(state, catalog, names)
    is_listed = np.isin(codec.tags_of(names), catalog.tags)
    done = {it for it in itertools.compress(names, ~is_listed) if id_key(it) in erased} - elsewhere
    present = [name for name in names if name not in elsewhere and name not in done]
    chosen = of_ids(state, catalog, present, np.ones_like(catalog.live), "Nothing was erased.")
    if limit:
        for rows, places in catalog.groups(np.ones_like(chosen)):
            chosen[places] |= rows.are_before(limit, catalog.times(places))
        if not state.taught_vectorizer().schema.time:
            _log.info(
                "The rows have no column of dates, so `before` goes by when they were taught."
            )
        warn_of_unrecorded(state, catalog.record, "stay, whatever their age")
    revived = _revived_by_a_backup(state, catalog)
    if not (chosen.any() or elsewhere or revived):
        if done:
            _log.info(
                "%s erased before, such as %r.",
                counted(len(done), "of those ids was", "of those ids were"),
                min(done),
            )
        return state, 0
    gone = catalog.with_replaced(chosen, spared=_have_own_ids(state, catalog, chosen))
    if names and (alike := np.isin(catalog.digests, catalog.digests[gone]) & ~gone).any():
        note = (
            "The model keeps %s with the same input under another id, such as %r. To remove the "
            "input altogether, erase such rows too."
        )
        _log.warning(note, counted(alike.sum(), "row"), next(catalog.groups(alike)).rows.ids[0])
    record = _with_marks(state, catalog, gone, names, erased)
    record = replace(
        record,
        gone_tags=record.gone_tags | {*catalog.tags[gone].tolist(), *codec.tags_of(names).tolist()},
        gone_inputs=record.gone_inputs | set(catalog.digests[gone].tolist()),
        gone_before=max(record.gone_before, limit),
    )
    count = int(np.count_nonzero(gone & catalog.live)) + sum(revived.values())
    warn_of_tuning(state)
    after = mended(state, catalog, catalog.live, record, *revived)
    return noted(without_rare(after, 1, state), "erase", count, align), count


def _with_marks(
    state: State, catalog: Catalog, gone: Mask, names: Sequence[str], erased: Erased
) -> Record:
    """Return the record without these rows, and with a mark in the place of each one's keys."""
    marked, has_stated_ids = set(map(id_key, names)), bool(state.taught_vectorizer().schema.id)
    freed = marked | {MOVED_FROM + key for key in marked}
    for rows, _ in catalog.groups(gone):
        freed.update(keys_to_free(rows))
        # An id that nobody has vouched for may only number the rows of its file.
        marked |= {it if has_stated_ids or it in marked else both for it, both in with_ids(rows)}
    record = catalog.rewritten(catalog.owners * ~gone)
    learned = (*record.learned, *((mark, 0) for mark in erased.marks_for(marked)))
    return replace(record, is_final=True, freed=record.freed | freed, learned=learned)


def _have_own_ids(state: State, catalog: Catalog, chosen: Mask) -> Mask:
    """The rows that these have replaced, but that belong to another id. A path is no such id."""
    schema, spared = state.taught_vectorizer().schema, np.zeros_like(chosen)
    replaced = catalog.with_replaced(chosen) & ~np.isin(catalog.tags, catalog.tags[chosen])
    for rows, places in catalog.groups(replaced) if schema.id or not schema.of("image") else ():
        ids, files = (rows.columns.get(it, [""] * len(places)) for it in (codec.ID, codec.MARK))
        spared[places] = [
            bool(row_id and not file) for row_id, file in zip(ids, files, strict=True)
        ]
    return spared


def _held_elsewhere(state: State, catalog: Catalog, ids: Sequence[str]) -> set[str]:
    """Those of the ids whose lessons were taken back, or are newer than this backup."""
    home, tags = state.provenance.home, codec.tags_of(ids)
    if not (catalog.record.saved and home) or (is_listed := np.isin(tags, catalog.tags)).all():
        return set()
    is_held = np.isin(tags, tags_elsewhere(Path(home), catalog.record))
    return set(itertools.compress(ids, ~is_listed & is_held))


def _revived_by_a_backup(state: State, catalog: Catalog) -> dict[str, int]:
    """How many erased rows each class has again. Any erase clears those away."""
    if not n_unrecorded(state, catalog.record):
        return {}
    held, had = rows_held(catalog), state.classes
    extra = {label: had.get(label, 0) - held[label] for label in catalog.record.manifest.owners}
    return {label: count for label, count in extra.items() if count > 0}


def _moment(given: Any, state: State) -> str:
    """Return a time as blocks have it. One with no zone is in UTC, as the history is."""
    try:
        moment = datetime.fromisoformat(
            given.isoformat() if isinstance(given, date) else given.strip()
        )
        in_utc = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, AttributeError, OverflowError) as error:
        raise MemheadError(
            f"`before` cannot be {given!r}. Write the year first, as in 2026-03-31 or "
            "2026-03-31T18:00+01:00."
        ) from error
    if moment.utcoffset() and (column := state.taught_vectorizer().schema.time):
        raise MemheadError(
            f"The rows' times are as the column {column!r} shows them, in no time zone. Give "
            "`before` on that clock, with no zone."
        )
    return in_utc.isoformat(timespec="microseconds")
