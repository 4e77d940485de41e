"""Formats, depths and damaged metadata."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import EpsImagePlugin, Image, ImageFile

from memhead import Model
from memhead.data.readers.folders import IMAGE_SUFFIXES
from memhead.encoders.pictures import FORMATS, UnreadablePictureError, read_picture
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

Y, X = np.mgrid[:16, :32]
TWIN = np.dstack([8 * X + 3, 16 * Y + 9, 255 - 4 * X - 7 * Y, 255 - 5 * Y]).astype(np.uint8)
PHOTO = Image.fromarray(TWIN[..., :3])
BANDS = {"L": [0], "LA": [0, 3], "RGB": [0, 1, 2], "RGBA": [0, 1, 2, 3]}


def pixels(given):
    return np.asarray(read_picture(given), int)


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_the_formats_and_endings_are_those_that_pillow_decodes_by_itself():
    Image.init()
    stubs = {
        name
        for name, (opener, _) in Image.OPEN.items()
        if isinstance(opener, type) and issubclass(opener, ImageFile.StubImageFile)
    }
    # MPEG is only recognised, and FPX and MIC need the package olefile.
    assert set(FORMATS) == Image.OPEN.keys() - stubs - {"EPS", "IPTC", "MPEG", "FPX", "MIC"}
    known = Image.registered_extensions()
    endings = {ending for ending, name in known.items() if name in (*FORMATS, "MPO")}
    assert endings == set(IMAGE_SUFFIXES) & known.keys()
    assert set(IMAGE_SUFFIXES) - known.keys() <= {".avif", ".avifs"}


def test_a_folder_of_rarer_endings_is_learned(memhead, image_encoder):
    endings = [".jfif", ".JPE", ".gif", ".ppm", ".tga", ".pcx", ".jp2", ".sgi", ".dds", ".mpo"]
    for ending in endings:
        tiny.write_photos(Path("photos/red"), "red", 1, ending)
        assert_allclose(pixels(f"photos/red/0{ending}").mean((0, 1)), (200, 40, 40), atol=4)
    assert "Learned 10 rows" in memhead("learn", "m", "photos", "--encoder", image_encoder).out


def test_no_file_reaches_ghostscript(monkeypatch):
    calls = []
    monkeypatch.setattr(EpsImagePlugin, "Ghostscript", lambda *given: calls.append(given))
    eps = saved(PHOTO, "EPS")
    fields = [(3, 60, b"\1\0"), (3, 20, b" "), (3, 30, b"\x10"), (3, 120, b"\5"), (8, 10, eps)]
    iptc = b"".join(struct.pack(">3BH", 28, a, b, len(data)) + data for a, b, data in fields)
    assert Image.open(io.BytesIO(iptc)).format == "IPTC"
    for content in (eps, iptc):
        with pytest.raises(UnreadablePictureError, match="format is unknown"):
            read_picture(content)
    assert not calls


def chunk(name, data):
    return len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)


def deep_png(samples, depths=()):
    height, width, n_bands = samples.shape
    header = struct.pack(">II5B", width, height, 16, [0, 4, 2, 6][n_bands - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    stated = chunk(b"sBIT", bytes(depths)) if depths else b""
    body = chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + stated + body


def directory(entries, order="<", data=b""):
    """TIFF's layout, which is also EXIF's. An entry is a tag, a type, a count and four bytes."""
    start = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(data))
    packed = [struct.pack(f"{order}HHI4s", *entry) for entry in sorted(entries)]
    return start + data + struct.pack(f"{order}H", len(packed)) + b"".join(packed) + bytes(4)


def tiff(samples, tags, order="<", data=None, more=()):
    height, width, n_bands = samples.shape
    data = data or samples.astype(f"{order}u2").tobytes()
    data = zlib.compress(data) if tags.get(259) == 8 else data
    shape = {256: width, 257: height, 258: 16, 262: 1 + (n_bands > 1), 277: n_bands, 278: height}
    tags = shape | {273: 8, 279: len(data)} | tags
    entries = [(tag, 3, 1, struct.pack(f"{order}H", value)) for tag, value in tags.items()]
    return directory([*entries, *more], order, data)


def at_depth(twin, depth, storing="plain"):
    samples = np.round(twin * ((2**depth - 1) / 255)).astype(int)
    if storing == "stretched":
        return np.round(samples * (65535 / (2**depth - 1))).astype(int)
    if storing == "repeated":
        return samples << 16 - depth | samples >> 2 * depth - 16
    return samples << 16 - depth if storing == "shifted" else samples


def shallow(twin):
    return pixels(Image.fromarray(twin.squeeze()))


@pytest.mark.parametrize("mode", BANDS)
@pytest.mark.parametrize("storing", ["plain", "stretched", "repeated", "shifted"])
def test_a_png_that_states_its_depth_equals_its_twin(mode, storing, caplog):
    twin = TWIN[..., BANDS[mode]]
    for depth in (8, 10, 12, 14):
        content = deep_png(at_depth(twin, depth, storing), [depth] * len(mode))
        assert_array_equal(pixels(content), shallow(twin))
    assert not caplog.records


@pytest.mark.parametrize("storing", ["plain", "stretched", "repeated", "shifted"])
def test_a_dark_png_that_states_its_depth_stays_as_dark(storing, caplog):
    twin = TWIN[..., :3] // 20
    assert_array_equal(pixels(deep_png(at_depth(twin, 12, storing), [12] * 3)), twin)
    assert not caplog.records


def test_8_bits_padded_to_the_stated_depth_are_not_taken_for_dark():
    for depth in (10, 12, 14):
        content = deep_png(TWIN[..., :3].astype(int) << depth - 8, [depth] * 3)
        assert_allclose(pixels(content), TWIN[..., :3], atol=1)


def test_each_band_has_its_own_depth():
    depths = [10, 12, 9, 16]
    samples = np.dstack([at_depth(TWIN[..., band], depth) for band, depth in enumerate(depths)])
    assert_array_equal(pixels(deep_png(samples, depths)), shallow(TWIN))


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("tags", [{281: 4095}, {341: 4095}, {281: 4095, 259: 8}])
@pytest.mark.parametrize("storing", ["plain", "stretched"])
def test_a_tiff_that_states_its_depth_equals_its_twin(mode, order, tags, storing):
    twin = TWIN[..., BANDS[mode]]
    assert_array_equal(pixels(tiff(at_depth(twin, 12, storing), tags, order)), shallow(twin))


def test_a_tiff_of_packed_12_bit_samples_equals_its_twin():
    samples = at_depth(TWIN[..., :1], 12)
    data = bytes.fromhex("".join(f"{sample:03x}" for sample in samples.ravel()))
    assert_array_equal(pixels(tiff(samples, {258: 12}, data=data)), shallow(TWIN[..., :1]))


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_deep_picture_is_the_same_in_every_form_and_turned_upright(mode, tmp_path):
    twin = TWIN[..., BANDS[mode]]
    samples = at_depth(np.rot90(twin), 10)
    png = deep_png(samples, [10] * len(mode))
    png = png[:33] + chunk(b"eXIf", directory([SIDEWAYS])) + png[33:]
    for content in (png, tiff(samples, {281: 1023, 274: 6})):
        (tmp_path / "a").write_bytes(content)
        with Image.open(tmp_path / "a") as picture:
            for given in (content, tmp_path / "a", picture, picture):
                assert_array_equal(pixels(given), shallow(twin))


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_nearly_black_deep_pictures_get_one_warning(mode, image_encoder, tmp_path, caplog):
    twin, model = TWIN[..., BANDS[mode]], Model(encoder=image_encoder)
    model.embed([deep_png(at_depth(twin, 16)), saved(Image.new(mode, (9, 9)), "PNG")])
    assert not caplog.records
    (tmp_path / "a.png").write_bytes(deep_png(at_depth(twin, 10)))
    (tmp_path / "b.tif").write_bytes(tiff(at_depth(twin, 12), {281: 4000}))
    model.embed(tmp_path)
    [record] = caplog.records
    assert (record.name, record.levelname) == ("memhead", "WARNING")
    assert "a.png, like 1 more, is nearly black" in record.message
    assert pixels(tmp_path / "a.png").max() <= 4
    assert "a.png is nearly black" in caplog.records[1].message


SIDEWAYS = (274, 3, 1, b"\6")
BAD_TAGS = {
    "text for a number": [(282, 2, 2, b"x"), (296, 3, 1, b"\2")],
    "a byte for a fraction": [(282, 1, 1, b"H"), (296, 3, 1, b"\2")],
    "a number for a text": [(271, 11, 1, b"abcd")],
    "a text for a pointer": [(34665, 2, 4, b"abc"), (34853, 9, 1, b"\xff" * 4)],
    "a pointer with no parent": [(40965, 4, 1, b"\x08")],
    "a number for XMP": [(700, 3, 1, b"\1")],
    "an unknown type": [(305, 99, 1, b"")],
    "a value past the end": [(305, 2, 999, b"\xff\xff")],
}


def with_exif(kind, exif):
    """A sideways photo. Pillow would mend or refuse this EXIF, so it is put in afterwards."""
    placeholder = Image.Exif()
    placeholder[270] = "x" * 200
    whole = placeholder.tobytes()
    content = saved(PHOTO.transpose(Image.Transpose.ROTATE_90), kind, exif=whole, quality=95)
    assert whole[6:] in content
    return content.replace(whole[6:], exif.ljust(len(whole) - 6, b"\0"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("fault", BAD_TAGS)
def test_a_bad_tag_leaves_the_picture_and_its_orientation(kind, fault):
    if kind == "TIFF":
        turned = np.rot90(TWIN[..., :3])
        content = tiff(turned, {258: 8, 274: 6}, data=turned.tobytes(), more=BAD_TAGS[fault])
    else:
        content = with_exif(kind, directory([SIDEWAYS, *BAD_TAGS[fault]]))
    found = pixels(content)
    assert abs(found - TWIN[..., :3]).mean() < 5
    if kind == "PNG":  # Its EXIF has had a wrong checksum so far.
        start = content.index(b"eXIf") + 4
        end = start + int.from_bytes(content[start - 8 : start - 4])
        content = content[: start - 8] + chunk(b"eXIf", content[start:end]) + content[end + 4 :]
    if kind != "JPEG":  # Pillow alone does not open all of those.
        assert_array_equal(pixels(Image.open(io.BytesIO(content))), found)


@pytest.mark.parametrize(
    "kind", [it for it in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF") if it in FORMATS]
)
def test_no_exif_stops_a_picture(kind):
    rng = np.random.default_rng(0)
    expected = pixels(with_exif(kind, directory([])))
    for exif in (b"", b"nonsense", b"II*\0\xff\xff\xff\xff", directory([(274, 2, 4, b"up")])):
        assert_array_equal(pixels(with_exif(kind, exif)), expected)
    for _ in range(20):
        tags = rng.choice([271, 274, 282, 283, 296, 700, 34665, 34853], 5, replace=False)
        entries = [(t, rng.integers(14), rng.integers(4), rng.bytes(1)) for t in tags]
        found = pixels(with_exif(kind, directory(entries)))
        assert_allclose(found.mean((0, 1)), TWIN[..., :3].mean((0, 1)), atol=3)


def test_a_photo_with_a_bad_tag_is_learned(memhead, image_encoder):
    folder = tiny.write_photos(Path("photos/red"), "red", 1)
    exif = directory([SIDEWAYS, *BAD_TAGS["text for a number"]])
    (folder / "bad.jpg").write_bytes(with_exif("JPEG", exif))
    assert "Learned 2 rows" in memhead("learn", "m", "photos", "--encoder", image_encoder).out


@pytest.mark.parametrize("error", [IndexError, struct.error, MemoryError, NotImplementedError])
def test_whatever_a_decoder_raises_is_a_bad_row(error, memhead, image_encoder, monkeypatch):
    def fail(picture):
        raise error

    for ending in (".png", ".gif"):
        tiny.write_photos(Path("photos/red"), "red", 1, ending)
    monkeypatch.setattr("PIL.GifImagePlugin.GifImageFile.load_end", fail)
    learn = ("learn", "m", "photos", "--encoder", image_encoder)
    assert "0.gif: the image cannot be read" in memhead(*learn, code=2).err
    assert "Learned 1 row " in memhead(*learn, "--skip-bad").out
