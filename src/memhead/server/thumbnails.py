"""Small JPEGs, which any browser shows, of pictures in any format that the model reads."""

import io

_SIDE = 360


def thumbnail(content: bytes) -> bytes | None:
    """None if the picture cannot be read."""
    from memhead.encoders.pictures import UnreadablePictureError, read_picture  # An extra.

    try:
        picture = read_picture(content, _SIDE, dark=[])
    except UnreadablePictureError:
        return None
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()
