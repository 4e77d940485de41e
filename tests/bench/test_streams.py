import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from memhead.bench.streams import noisy, plane
from memhead.bench.streams.recipes import Recipe, picture_tasks
from memhead.bench.streams.splits import Labelled, Part
from memhead.errors import MemheadError
from tests import tiny
from tests.nn.tiny_models import save_classifier
from tests.shared_data import shared_file


def as_set(X):
    return {row.tobytes() for row in X}


def test_three_orders_of_the_same_points():
    ci, cdi, cdid = (plane.generate(f"modes-{order}") for order in ("ci", "cdi", "cdid"))
    assert as_set(ci.train.X) == as_set(cdi.train.X) == as_set(cdid.train.X)
    assert np.bincount(ci.train.interval).tolist() == [200, 400, 100, 300]
    assert [cdi.classes_during(i) for i in range(8)] == [[0], [1], [2], [3]] * 2
    assert (ci.domain_ends(), cdi.domain_ends()) == ([3], [3, 7])
    for interval in range(8):
        assert (np.diff(cdid.train.during(interval).X[:, 0]) >= 0).all()
        assert (np.diff(cdi.train.during(interval).X[:, 0]) < 0).any()
    points = np.concatenate([ci.train.X, ci.val.X, ci.test.X])
    assert_allclose([points.min(axis=0), points.max(axis=0)], [[-1, -1], [1, 1]])


def test_the_seed_decides_the_points():
    first, again, other = (plane.generate("moons-cdi", seed).fingerprint for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("name", plane.NAMES)
def test_generators_resemble_the_authors_streams(name, tmp_path):
    theirs, ours = Recipe(str(shared_file(f"plane/{name}"))).stream(tmp_path), plane.generate(name)
    assert_array_equal(ours.train.y, theirs.train.y)
    assert_array_equal(ours.train.interval, theirs.train.interval)
    for interval in range(ours.n_intervals):
        own, given = ours.train.during(interval).X, theirs.train.during(interval).X
        # The outermost point sets the scale, so two draws differ by more than their means do.
        assert_allclose(own.mean(axis=0), given.mean(axis=0), atol=0.15)
        assert_allclose(own.std(axis=0), given.std(axis=0), rtol=0.3)


def test_tasks_have_their_own_classes_and_held_out_rows_are_never_trained(tmp_path):
    path = tiny.write_npz(tmp_path / "blobs.npz", list("abcdefg"), n_rows=40)
    stream = Recipe(str(path), tasks=3).stream(tmp_path)
    assert [stream.classes_during(i) for i in range(3)] == [[0, 1, 2], [3, 4], [5, 6]]
    train, val, test = (as_set(rows.X) for rows in (stream.train, stream.val, stream.test))
    assert (len(train), len(val), len(test), len(train | val | test)) == (196, 28, 56, 280)
    X, labels = tiny.blobs(list("abcdefg"), n_rows=40)
    label_of = {row.tobytes(): it for row, it in zip(X.astype(np.float32), labels, strict=True)}
    assert [label_of[row.tobytes()] for row in stream.test.X] == [
        stream.labels[number] for number in stream.test.y
    ]
    part = Recipe(str(path), part=Part(5, 4, classes=4)).stream(tmp_path)
    assert [len(rows.y) for rows in (part.train, part.val, part.test)] == [20, 8, 16]


def test_texts_keep_their_split(tmp_path, text_encoder):
    tiny.write_csv(tmp_path / "train.csv", tiny.texts(*tiny.TOPICS, n_rows=16))
    tiny.write_csv(tmp_path / "test.csv", [(words[0], t) for t, words in tiny.TOPICS.items()])
    stream = Recipe(str(tmp_path), encoder=str(text_encoder)).stream(tmp_path / "cache")
    assert (len(stream.train.y), sorted(stream.test.y)) == (56, [0, 1, 2, 3])
    nearest = (stream.test.X @ stream.train.X.T).argmax(axis=1)
    assert_array_equal(stream.train.y[nearest], stream.test.y)


def test_a_table_with_a_gap_is_standardised_by_its_training_rows(tmp_path):
    rows = [(i if i else "", 1000 * i**2, i % 3, "abcd"[i % 4]) for i in range(80)]
    path = tiny.write_csv(tmp_path / "table.csv", rows, ("size", "price", "grade", "label"))
    stream = Recipe(str(path), scale="standard").stream(tmp_path)
    assert_allclose(stream.train.X.mean(axis=0), 0, atol=1e-5)
    assert_allclose(stream.train.X.std(axis=0), 1, atol=1e-5)
    assert np.isfinite(stream.test.X).all()


def write_idx(folder, prefix, images, labels):
    for name, array in ((f"{prefix}-images-idx3", images), (f"{prefix}-labels-idx1", labels)):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / f"{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


def read_tasks(folder):
    return picture_tasks(folder, Part(), 2, 8, 0, validate=False)


def test_idx_files(tmp_path):
    labels = np.arange(12, dtype=np.uint8) % 4
    images = np.broadcast_to(labels[:, None, None], (12, 3, 5)).copy()
    write_idx(tmp_path, "train", images, labels)
    write_idx(tmp_path, "t10k", images[:4], labels[:4])
    stream = read_tasks(tmp_path)
    assert (stream.train.X.shape, len(stream.test.y)) == ((12, 1, 3, 5), 4)
    assert [int(stream.labels[n]) for n in stream.train.y] == stream.train.X[:, 0, 2, 4].tolist()
    damaged = tmp_path / "t10k-images-idx3-ubyte.gz"
    damaged.write_bytes(damaged.read_bytes()[:20])
    with pytest.raises(MemheadError, match=r"t10k-images.*cut short"):
        read_tasks(tmp_path)


def test_cifar_is_read_by_its_fine_labels_and_never_unpickled(tmp_path):
    for name in ("train", "meta"):
        (tmp_path / name).touch()
    with pytest.raises(MemheadError, match="binary version"):
        read_tasks(tmp_path)
    records = [[9, fine, *np.repeat([fine, 100, 200], 1024)] for fine in range(4)]
    for name in ("train.bin", "test.bin"):
        np.array(records, np.uint8).tofile(tmp_path / name)
    (tmp_path / "fine_label_names.txt").write_text("apple\nbaby\nbear\nbed\n")
    stream = read_tasks(tmp_path)
    bear = stream.train.X[stream.train.y == stream.labels.index("bear")]
    assert bear[0, :, 31, 31].tolist() == [2, 100, 200]


def test_cub_keeps_its_published_split(tmp_path):
    for colour in tiny.COLOURS:
        tiny.write_photos(tmp_path / "images" / colour, colour, 3)
    files = [f"{colour}/{number}.png" for colour in tiny.COLOURS for number in range(3)]
    (tmp_path / "images.txt").write_text("".join(f"{i} {f}\n" for i, f in enumerate(files)))
    flags = "".join(f"{i} {int(i % 3 == 0)}\n" for i in range(9))
    (tmp_path / "train_test_split.txt").write_text(flags)
    stream = read_tasks(tmp_path)
    assert (stream.train.X.shape, len(stream.test.y)) == ((3, 3, 8, 8), 6)
    assert stream.train.X[stream.labels.index("blue")].mean(axis=(1, 2)).argmax() == 2


def test_noise_has_its_deviation_and_is_clipped():
    grey = np.full(100_000, 0.5, np.float32)
    assert noisy.add_noise(grey, 0.05, np.random.default_rng(0)).std() == pytest.approx(0.05, 0.02)
    assert noisy.add_noise(2 * grey, 0.05, np.random.default_rng(0)).max() == 1


@pytest.mark.parametrize(
    ("name", "loaded", "strongest"),
    [("paper", ("microsoft/resnet-50", 84), 0.05), ("code", ("microsoft/resnet-18", 224), 0.1)],
)
@pytest.mark.parametrize("is_old_pytorch", [False, True])
def test_each_recipe_has_its_encoder_and_noise(
    tmp_path, monkeypatch, name, loaded, strongest, is_old_pytorch
):
    torch = pytest.importorskip("torch")
    if is_old_pytorch:
        monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)

    class Deviation(torch.nn.Linear):
        def forward(self, images):
            assert (images.dtype == torch.uint8) == (name == "code")
            return (images / (255 if name == "code" else 1)).flatten(1).std(1, keepdim=True)

    asked = []
    monkeypatch.setattr(
        "memhead.bench.pretrained.load_pretrained",
        lambda *given: asked.append(given) or Deviation(1, 1),
    )
    grey = Labelled.of(np.full((2, 3, 32, 32), 128, np.uint8), np.array(["a", "b"]))
    stream = noisy.noisy_domains("grey", [grey] * 3, noisy.RECIPES[name], tmp_path, 0)
    assert asked == [loaded]
    assert stream.train.X[::2, 0] == pytest.approx([0, 0.025, strongest], abs=0.002)


def test_noisy_domains_repeat_the_classes_and_are_cached(tmp_path):
    save_classifier("resnet", tmp_path / "resnet")
    for colour in tiny.COLOURS:
        tiny.write_photos(tmp_path / "photos" / colour, colour, 6)
    recipe = Recipe(str(tmp_path / "photos"), noise=True, encoder=str(tmp_path / "resnet"))
    stream = recipe.stream(tmp_path / "cache")
    assert [stream.classes_during(i) for i in range(9)] == [[0], [1], [2]] * 3
    clean, mild, strong = np.split(stream.train.X, 3)
    assert 0 < np.linalg.norm(mild - clean) < np.linalg.norm(strong - clean)
    (tmp_path / "resnet" / "model.safetensors").unlink()
    assert recipe.stream(tmp_path / "cache").fingerprint == stream.fingerprint
