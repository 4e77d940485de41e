"""A model whose record lacks rows gets a whole one from the data, for as long as it is adapted."""

from __future__ import annotations

from dataclasses import replace

from memhead.errors import MemheadError
from memhead.model.feed.inputs import Data
from memhead.model.mend.label_options import with_labelling
from memhead.model.parts.scores import Scores
from memhead.model.state import State
from memhead.model.teach import describing, learning
from memhead.record.catalog import Catalog
from memhead.record.descriptions import descriptions_in
from memhead.record.manifest import Manifest
from memhead.record.record import Record
from memhead.storage.blocks import UNSAVED
from memhead.storage.learned import read_learned


def recorded_anew(state: State, old: Record, blank: State, data: Data) -> State:
    """Teach `blank` the data, which must be the rows that `state` has learned."""
    mode = "inputs" if old.manifest.mode == "inputs" else "vectors"
    # With its mode set already, the lesson announces no record.
    blank = replace(blank, old_names=state.old_names, record=Record(Manifest(mode=mode)))
    policy = learning.Policy(align=False, warns=False)
    taught, _ = learning.learn(
        with_labelling(blank, state.labelling), replace(data, skip_bad=True), policy, None
    )
    if described := [it for own in descriptions_in(Catalog(old)).values() for it in own]:
        taught, _ = describing.with_descriptions(taught, described, mode)
    had, has = state.head.label_rows, taught.head.label_rows
    if odd := sorted(it for it in had | has if had.get(it) != has.get(it)):
        raise MemheadError(
            f"The model's rows are not all in a record, so it has to be made again from the data. "
            f"But that has {has.get(odd[0], 0):,} rows of {odd[0]!r}, and the model "
            f"{had.get(odd[0], 0):,}. Give just the rows that it learned, or learn a new model."
        )
    provenance = taught.provenance.made_from(state.provenance)
    return replace(taught, target=state.target, keep=state.keep, provenance=provenance)


def recorded_as_before(new: State, state: State, old: Record) -> State:
    """The new model keeps no rows if `state` keeps none, and skips the same files and ids."""
    assert new.record
    record, known = new.record, _known_keys(state, old)
    if old.manifest.mode in (None, "none"):
        if new.evidence:
            new = replace(new, evidence=(scores := Scores.joined([new.evidence])))
            scores.orders[:] = 0  # As of any rows that are in no record.
        if not (old.manifest.mode or known):
            return replace(new, record=None)
        record = Record(Manifest(old.manifest.mode, unreached=(UNSAVED,)))
    own = {key for key, _ in record.learned}
    learned = (*record.learned, *(pair for pair in known if pair[0] not in own))
    return replace(new, record=replace(record, learned=learned))


def _known_keys(state: State, record: Record) -> list[tuple[str, int | str]]:
    """Each comes with its label, since the record has no class for rows that it lacks."""
    noted = read_learned(record.saved, state.provenance.relabels) if record.saved else ()
    labels: dict[int | str, str] = {0: "", **record.manifest.labels()}  # type: ignore[dict-item]
    unsaved = [(key, it if isinstance(it, str) else labels.get(it)) for key, it in record.learned]
    found = [*(pair for pair in noted if pair[0] not in record.freed), *unsaved]
    return [(key, label) for key, label in found if label is not None]
