import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from memhead import MemheadError, Model
from tests import tiny

RAMP = np.tile(np.linspace(0, 1, 64), (40, 1))
GREY = Image.fromarray((RAMP * 255).round().astype(np.uint8))
PHOTO = Image.fromarray(
    (255 * np.dstack([RAMP, np.sort(RAMP.ravel()).reshape(RAMP.shape), 1 - RAMP])).astype(np.uint8)
)


@pytest.fixture
def vector(image_encoder, tmp_path):
    def encode(picture, name, **options):
        picture.save(tmp_path / name, **options)
        return Model(encoder=image_encoder).embed([tmp_path / name])[0]

    return encode


@pytest.mark.parametrize("suffix", ["jpg", "webp", "tiff", "bmp", "heic"])
def test_each_format_gives_the_same_vector(suffix, vector):
    expected = vector(PHOTO, "a.png")
    assert vector(PHOTO, f"a.{suffix}") @ expected > 0.999


def test_a_sideways_jpeg_equals_its_upright_twin(vector):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = PHOTO.transpose(Image.Transpose.ROTATE_90)
    assert vector(sideways, "b.jpg", exif=exif) @ vector(PHOTO, "a.jpg") > 0.999
    assert vector(sideways, "c.jpg") @ vector(PHOTO, "a.jpg") < 0.9


@pytest.mark.parametrize(
    ("picture", "name"),
    [
        (Image.fromarray((RAMP * 65535).round().astype(np.uint16)), "deep.png"),
        (Image.fromarray((RAMP * 65535).round().astype(np.int32)), "deep.tiff"),
        (Image.fromarray(RAMP.astype(np.float32)), "float.tiff"),
        (GREY.convert("P"), "palette.png"),
        (GREY.convert("CMYK"), "cmyk.tiff"),
        (GREY.convert("RGBA"), "opaque.png"),
        (Image.merge("LA", [GREY.point(lambda _: 0), GREY.point(lambda v: 255 - v)]), "clear.png"),
    ],
)
def test_each_mode_equals_the_8_bit_rgb_picture(picture, name, vector):
    assert_allclose(vector(picture, name), vector(GREY.convert("RGB"), "a.png"), atol=2e-3)


def test_the_edge_of_a_wide_photo_is_seen(vector):
    wide = Image.new("RGB", (400, 50), "grey")
    plain = vector(wide, "a.png")
    wide.paste("red", (0, 0, 20, 50))
    assert vector(wide, "b.png") @ plain < 0.99


def test_paths_bytes_and_pictures_agree(image_encoder, tmp_path):
    PHOTO.save(tmp_path / "a.png")
    model = Model(encoder=image_encoder)
    model.learn([PHOTO, GREY], ["photo", "grey"])
    forms = [tmp_path / "a.png", str(tmp_path / "a.png"), (tmp_path / "a.png").read_bytes(), PHOTO]
    assert Model(encoder=image_encoder).embed(forms[1:2]).tolist() == model.embed([PHOTO]).tolist()
    assert len({row.tobytes() for row in model.embed(forms)}) == 1


def test_too_many_pixels_are_refused(vector, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 4000)
    with pytest.raises(MemheadError, match=r"big\.png: the image has over 8,000 pixels"):
        vector(Image.new("1", (100, 100)), "big.png")


def test_a_function_gets_upright_rgb_pictures(tmp_path):
    GREY.save(tmp_path / "a.png")
    model = Model(encoder=lambda pictures: [[*p.size, len(p.getbands())] for p in pictures])
    assert model.embed([tmp_path / "a.png"]).tolist() == [[64, 40, 3]]


@pytest.mark.parametrize("family", ["vit", "resnet"])
def test_a_transformers_classifier_gives_its_features(family, tmp_path):
    torch = pytest.importorskip("torch")
    network = tiny.image_classifier(tmp_path, family)
    pixels = np.asarray(PHOTO.resize((32, 32)), np.float32).transpose(2, 0, 1) / 127.5 - 1
    network.classifier = torch.nn.Flatten()
    expected = network(torch.from_numpy(pixels[None])).logits.detach().numpy()
    ours = Model(encoder=tmp_path).embed([PHOTO])
    assert_allclose(ours, expected / np.linalg.norm(expected), atol=1e-5)
