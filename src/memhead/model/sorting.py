"""Copying photos into a folder for each label."""

from __future__ import annotations

import filecmp
import itertools
import shutil
from pathlib import Path

from memhead.data.readers.folders import UNKNOWN_FOLDER, folder_name
from memhead.errors import MemheadError


def sort_into(root: Path, images: list[tuple[Path, str | None]]) -> int:
    """Copy each image into the folder of its label, or of none. Returns the number of copies."""
    folders = [root / (UNKNOWN_FOLDER if it is None else folder_name(it)) for _, it in images]
    for folder in filter(Path.is_symlink, set(folders)):
        raise MemheadError(f"{folder} is a link, which may lead out of {root}. Remove it.")
    return sum(map(_copy_into, folders, (image for image, _ in images)))


def _copy_into(folder: Path, image: Path) -> bool:
    """Copy an image under a free name. Returns false if that folder has it already."""
    folder.mkdir(parents=True, exist_ok=True)
    numbered = (f"{image.stem}-{number}{image.suffix}" for number in itertools.count(2))
    for name in itertools.chain([image.name], numbered):
        target = folder / name
        try:
            copy = target.open("xb")
        except FileExistsError:
            if target.is_file() and filecmp.cmp(image, target, shallow=False):
                return False
            continue
        try:
            with copy, image.open("rb") as original:
                shutil.copyfileobj(original, copy)
        except BaseException:
            target.unlink()
            raise
        shutil.copystat(image, target)
        break
    return True
