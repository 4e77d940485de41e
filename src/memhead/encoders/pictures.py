"""Image files as upright 8-bit RGB pictures."""

from __future__ import annotations

import contextlib
import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from memhead.errors import import_extra

if TYPE_CHECKING:
    from PIL import Image, ImageOps
else:
    Image, ImageOps = import_extra("PIL.Image", "images"), import_extra("PIL.ImageOps", "images")

# Only these are opened, since Pillow hands some other formats to outside programs.
_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP"]
with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    _FORMATS.append("HEIF")

# Pillow warns from half its limit on, which a phone's photo can reach.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadablePictureError(Exception):
    """The message says why, for the line that names the file."""


def read_picture(given: Any, least_side: int | None = None) -> Image.Image:
    """Decode a path, a file's bytes or a Pillow image.

    A JPEG is decoded at a reduced scale, which is several times quicker, if its sides then still
    have `least_side` pixels.
    """
    if isinstance(given, Image.Image):
        return _as_rgb(given)
    if not given:
        raise UnreadablePictureError("it names no image")
    file = io.BytesIO(given) if isinstance(given, bytes) else given
    try:
        with Image.open(file, formats=_FORMATS) as picture:
            if least_side:
                picture.draft(None, (least_side, least_side))
            return _as_rgb(picture)
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise UnreadablePictureError(f"the image has over {limit:,} pixels, the limit") from error
    except FileNotFoundError as error:
        raise UnreadablePictureError(f"there is no file at {given}") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if "HEIF" not in _FORMATS and str(given).lower().endswith((".heic", ".heif")):
            raise UnreadablePictureError("HEIC needs a plug-in: pip install pillow-heif") from error
        why = "its format is unknown" if "cannot identify" in str(error) else error
        raise UnreadablePictureError(f"the image cannot be read ({why})") from error


def read_square(given: Any, side: int) -> Image.Image:
    """Resize the whole picture to a square, so that nothing at its edges is lost."""
    return read_picture(given, 2 * side).resize((side, side), Image.Resampling.BICUBIC)


def probe_picture() -> Image.Image:
    """A fixed picture, whose vector tells whether an encoder has changed."""
    y, x = np.mgrid[:48, :64]
    return Image.fromarray(np.dstack([4 * x, 5 * y, x * y % 256]).astype(np.uint8))


def _as_rgb(picture: Image.Image) -> Image.Image:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I") or picture.mode == "F":
        # Pillow would clip deep grey at 255, and turn most of the picture white.
        grey = np.nan_to_num(np.asarray(picture, np.float32))
        if picture.mode.startswith("I;16") or grey.max() > 255:
            grey = grey * (255 / max(65535, grey.max()))
        elif picture.mode == "F" and grey.max() <= 1:
            grey = grey * 255
        picture = Image.fromarray(grey.round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")
