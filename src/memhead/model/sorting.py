"""Copying photos into a folder for each label."""

from __future__ import annotations

import filecmp
import itertools
import shutil
from pathlib import Path

from memhead.errors import MemheadError
from memhead.readers.folders import UNKNOWN_FOLDER, folder_name


def copy_into(root: Path, label: str | None, image: Path) -> bool:
    """Copy an image under a free name. Returns false if that folder has it already."""
    folder = root / (UNKNOWN_FOLDER if label is None else folder_name(label))
    if folder.is_symlink():
        raise MemheadError(f"{folder} is a link, which may lead out of {root}. Remove it.")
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
