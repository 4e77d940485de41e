"""Writing a model with its encoders into a bundle, and finding those encoders there again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from memhead.encoders import Encoder
from memhead.errors import MemheadError
from memhead.model.state import State
from memhead.storage import bundles, container
from memhead.storage.migrations import FORMAT


def bundle(state: State, out: Path) -> None:
    """Write the model as it now answers. Its log, and so its record, stays behind."""
    state.check_can_answer()
    encoders = state.taught_vectorizer().encoders
    for encoder in encoders.values():
        if encoder.identity.backend == "callable":
            raise MemheadError(
                f"The model's encoder is the function {encoder.identity.name}, and a bundle holds "
                "no code. Ship the model's file, and give Model.load that function."
            )
    limits = state.provenance.limits_for(str(out.resolve()))
    with bundles.creating(out, encoders, limits) as folder:
        for kind, encoder in encoders.items():
            _copy(encoder, bundles.encoder_folder(folder, kind))
        # With its fit, no program that loads the bundle has to align it first.
        stored = container.pack(FORMAT, *state.with_fit().pack())
        container.write(folder / bundles.MODEL, stored, limits)


def with_bundled_encoders(state: State, file: Path) -> State:
    """If `file` lies in a bundle, have the model that it holds use the encoders there."""
    folders = bundles.encoder_folders(file)
    if not (folders and state.vectorizer):
        return state
    encoders = {
        kind: Encoder(it.identity, it.choice, folders.get(kind))
        for kind, it in state.vectorizer.encoders.items()
    }
    return replace(state, vectorizer=replace(state.vectorizer, encoders=encoders))


def _copy(encoder: Encoder, folder: Path) -> None:
    for name, source in encoder.needed_files().items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise MemheadError(
                f"The encoder {encoder.identity.name} keeps {name} outside its own folder, so it "
                "cannot be bundled. Save it in one folder, and learn the model again."
            )
        bundles.copy_file(source, folder / name)
    Encoder(encoder.identity, bundled=folder).load()  # The copy must prove itself the same, alone.
