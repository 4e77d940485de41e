"""The first real rows of a model that has only descriptions, which settle it as if it were new."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from memhead.errors import counted
from memhead.heads.growing import GrowingHead
from memhead.model.feed.encoder_choice import for_first_rows
from memhead.model.feed.inputs import Data, Inputs, opened
from memhead.model.history.recorded import record_of
from memhead.model.lesson import Lesson
from memhead.model.mend.label_options import with_found_separator, with_labelling, with_options
from memhead.model.parts.options import Options
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State
from memhead.model.teach import learning
from memhead.model.teach.describing import check_reads_texts, with_descriptions
from memhead.record.catalog import Catalog, packed
from memhead.record.descriptions import descriptions_in
from memhead.storage.learned import Learned

_log = logging.getLogger("memhead")


def learn(
    state: State, data: Data, policy: learning.Policy, log: Learned | None
) -> tuple[State, Lesson]:
    """Like `learning.learn`, once the descriptions have been learned again under these columns."""
    with opened(state, data) as inputs:
        record = record_of(state)
        if record and record.manifest.n_rows == state.n_rows:
            ready = _settled(state, Catalog(record), inputs, policy)
        else:
            note = (
                "The model's descriptions are in no record, so it goes on reading all columns of "
                "text as one."
            )
            _log.warning(f"{note} To let these rows settle its columns, describe a new model.")
            ready = state
        head = ready.mendable_copy("learn")
        head.has_only_descriptions = False
        ready = replace(ready, head=head)
        policy = replace(policy, tests=False)
        taught, lesson = learning.learn(ready, replace(data, rows=inputs.sources), policy, log)
    if not (lesson.rows and lesson.passed) or policy.dry_run:
        return state, lesson
    if bare := sorted(taught.labels.keys() - lesson.labels.keys()):
        _log.warning(
            "%s only a description, such as %r. Labels with real rows draw answers away from "
            "such labels, so teach a row or more of each.",
            counted(len(bare), "label has", "labels have"),
            bare[0],
        )
    return taught, lesson


def _settled(state: State, catalog: Catalog, inputs: Inputs, policy: learning.Policy) -> State:
    old = state.mendable_copy("learn")
    head = GrowingHead(old.settings, takes_sets=old.memory.takes_sets)
    head.priors = old.priors
    emptied = catalog.rewritten(0 * catalog.owners).noting(n_rows=0, columns=())
    inputs.vectorizer = _vectorizer(inputs, state.options)
    blank = replace(state, head=head, vectorizer=inputs.vectorizer, record=emptied)
    blank = with_labelling(blank, state.labelling)
    blank = with_options(blank, policy.multi_label, policy.label_separator, policy.none_label)
    if policy.multi_label and not (policy.label_separator or state.labelling.separator):
        blank = with_found_separator(blank, inputs)
    labelling = blank.labelling
    found = {
        it: place
        for place, own in descriptions_in(catalog).items()
        for it in own
        if not (labelling.separator and it.label == labelling.none_label)
    }
    for description in found:
        labelling.check_name(description.label)
    if not found:
        return blank
    mode = "inputs" if (policy.record or emptied.manifest.mode) == "inputs" else "vectors"
    settled, _ = with_descriptions(blank, list(found), mode)
    return _dated_as(settled, catalog, list(found.values()))


def _vectorizer(inputs: Inputs, options: Options) -> Vectorizer:
    """Vectors from `embed` stand for texts, and say nothing of columns."""
    if inputs.sources[0].kind == "vectors":
        return inputs.vectorizer
    cure = "Name its column of text with `text`, or learn a new model from it."
    schema = inputs.settled_schema(inputs.vectorizer.schema.letters is not False)
    check_reads_texts(schema, "A model of this data", cure)
    vectorizer = for_first_rows(inputs.vectorizer, schema, inputs.sources[0], options)
    _log.info("Reading %s.", vectorizer.describe())
    return vectorizer


def _dated_as(state: State, before: Catalog, places: list[int]) -> State:
    """Give each row the change and time of its earlier self, so that no undo takes it for new."""
    assert state.record
    catalog, record = Catalog(state.record), state.record.with_layer()
    earlier = iter(before.blocks[at] for at in before.block_of[places].tolist())
    for group in catalog.groups(catalog.live):
        for row, place in enumerate(group.places.tolist()):
            was, now = next(earlier), catalog.blocks[catalog.block_of[place]]
            like = now._replace(change=was.change, time=was.time)
            record.put([packed(group.rows.take(np.array([row])), like)])
    dropped = record.dropped | {block.id for block in catalog.blocks}
    return replace(state, record=replace(record, dropped=dropped))
