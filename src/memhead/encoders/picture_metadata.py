"""A picture's orientation, and getting at its pixels when its metadata is damaged."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator

from PIL import ExifTags, Image, ImageFile, ImageOps, TiffTags

_ORIENTATION = ExifTags.Base.Orientation
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_METADATA = (b"eXIf", b"iTXt", b"tEXt", b"zTXt", b"iCCP")
CARRIES_EXIF = re.compile(rb"\xff\xd8|\x89PNG|II|MM|....ftyp", re.DOTALL)
"""The start of the files that Pillow may refuse for their EXIF: JPEG, PNG, TIFF, AVIF and HEIF."""


def orientation_of(picture: Image.Image) -> int:
    """The EXIF orientation that is still to apply to a loaded picture, or 1 if it is unreadable."""
    with contextlib.suppress(Exception):  # Pillow's EXIF parser may raise anything.
        if (orientation := picture.getexif().get(_ORIENTATION, 1)) in range(2, 9):
            return int(orientation)
    return 1


def upright(picture: Image.Image, orientation: int) -> Image.Image:
    """Turn a copy that has no other metadata, which Pillow would have to write again."""
    if orientation == 1:
        return picture
    bare = picture.copy()
    bare.info = {}
    bare.getexif()[_ORIENTATION] = orientation
    ImageOps.exif_transpose(bare, in_place=True)
    return bare


def open_without_exif(content: bytes, formats: list[str]) -> ImageFile.ImageFile:
    """Open a file with its EXIF hidden from the decoder."""
    exif = b""
    if content.startswith(_PNG_START):
        chunks = list(png_chunks(content))
        exif = next((chunk[8:-4] for name, chunk in chunks if name == b"eXIf"), b"")
        content = _PNG_START + b"".join(it for name, it in chunks if name not in _PNG_METADATA)
    elif not content.startswith((b"II", b"MM")):
        exif = content.partition(b"Exif\0\0")[2][: 2**16] if content[0] == 0xFF else b""
        content = re.sub(rb"(Exif)+(?=\0)", lambda found: found[0].lower(), content)
    picture = Image.open(io.BytesIO(content), formats=formats)
    if picture.format == "TIFF":  # Its EXIF is the file's own tags, and loading applies it.
        picture.info.pop("xmp", None)
        tags = picture.getexif()
        for group in TiffTags.TAGS_V2_GROUPS.keys() & set(tags):
            del tags[group]
    elif exif:
        picture.info["exif"] = exif
        with contextlib.suppress(Exception):
            picture.getexif().load(exif)
    return picture


def png_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's name, and all of it: 4 bytes of length, 4 of name, its data, 4 of checksum."""
    start = len(_PNG_START)
    while start < len(content):
        end = start + 12 + int.from_bytes(content[start : start + 4])
        yield content[start + 4 : start + 8], content[start:end]
        start = end
