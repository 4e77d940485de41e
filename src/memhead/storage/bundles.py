"""The layout of a bundle: a folder that holds a model's file, and the files of its encoders."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from memhead.errors import MemheadError
from memhead.storage import access, container, files

MODEL = "model.memhead"
_MANIFEST, _FORMAT = "memhead-bundle.json", 1


def is_bundle(path: Path) -> bool:
    return (path / _MANIFEST).is_file()


def model_file(path: Path) -> Path:
    """The file that a path stands for: a bundle's model, or else the path itself."""
    return path / MODEL if is_bundle(path) else path


def encoder_folder(bundle: Path, kind: str) -> Path:
    return bundle / "encoders" / kind


def encoder_folders(model: Path) -> dict[str, Path]:
    """If this file is a bundle's model, the folder of each kind of encoder that came with it."""
    file = model.resolve()
    if file.name != MODEL or not is_bundle(file.parent):
        return {}
    path = file.with_name(_MANIFEST)
    try:
        manifest = json.loads(path.read_bytes())
        container.check_format(file.parent, manifest["format"], _FORMAT)
        return {kind: encoder_folder(file.parent, kind) for kind in manifest["encoders"]}
    except MemheadError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        raise MemheadError(f"{path} is damaged. Copy the bundle again.") from error


def refuse_change(path: Path) -> None:
    """A change would start a log, which holds rows, in a folder that is made to be handed on."""
    if is_bundle(path):
        raise MemheadError(
            f"{path} is a bundle, which answers and does not change. Change the model that it was "
            f"made from, and bundle that again. Or, to change this copy, name {path / MODEL}."
        )


@contextlib.contextmanager
def creating(out: Path, kinds: Iterable[str], limits: Sequence[access.Limit]) -> Iterator[Path]:
    """Give a folder to fill, which becomes the bundle `out` in one step if the block ends well."""
    _refuse_taken(out)
    if not out.resolve().parent.is_dir():
        raise MemheadError(f"The folder {out.parent} does not exist. Make it first.")
    with _workplace(out) as workplace:
        folder = workplace / "bundle"
        shutil.rmtree(folder, ignore_errors=True)  # What a killed run has left.
        folder.mkdir()
        with contextlib.suppress(OSError):  # Some file systems have no permissions.
            access.restrict(folder, limits)
        yield folder
        with files.replacing(folder / _MANIFEST) as file:
            file.write(json.dumps({"format": _FORMAT, "encoders": list(kinds)}).encode() + b"\n")
        _refuse_taken(out)
        folder.rename(out)


def copy_file(source: Path, target: Path) -> None:
    """Copy the content, also through a link, into a file that is open to no more people."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as content, files.replacing(target, access.limits_of(source)) as file:
        shutil.copyfileobj(content, file)


@contextlib.contextmanager
def _workplace(out: Path) -> Iterator[Path]:
    """A hidden folder beside `out`, which only this writer uses."""
    workplace = files.partial_of(out)
    try:
        workplace.mkdir(exist_ok=True)
    except OSError as error:
        error.filename = str(out)  # The user has never heard of the hidden one.
        raise
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(files.lock(workplace / "writer", waits=False))
        except TimeoutError as error:
            raise MemheadError(f"Another program is writing {out}. Choose another name.") from error
        try:
            yield workplace
        finally:
            stack.close()  # Windows deletes no open file.
            shutil.rmtree(workplace, ignore_errors=True)


def _refuse_taken(out: Path) -> None:
    if os.path.lexists(out):
        raise MemheadError(f"{out} exists, and a bundle replaces nothing. Name a new folder.")
