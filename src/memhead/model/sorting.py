"""Copying photos into a folder for each label."""

from __future__ import annotations

import filecmp
import hashlib
import itertools
import re
import shutil
from pathlib import Path

from memhead.errors import MemheadError
from memhead.readers.folders import UNKNOWN_FOLDER

# What some file system forbids or gives a meaning to, and the escape sign itself. A first
# underscore is escaped so that no label shares the folder of unknown photos.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f%/\\:*?"<>|]|^[._]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.I
)
_MOST_NAME_BYTES = 200


def folder_name(label: str) -> str:
    """Percent-encode what would make a label more than one plain folder's name."""
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", label)
    if len(name.encode()) > _MOST_NAME_BYTES:
        start = name.encode()[: _MOST_NAME_BYTES - 9].decode(errors="ignore")
        name = f"{start}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    return name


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
