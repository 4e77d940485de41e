from pathlib import Path

import pytest

from memhead import MemheadError, Model
from tests import tiny


def lay_out(root, folders):
    for folder in folders.split():
        tiny.write_photos(root / folder, "red", 1)
    return root


@pytest.mark.parametrize(
    ("folders", "to_give"),
    [
        ("train/cat train/dog test/cat", "train"),
        ("Training/cat Testing/cat Validation/cat", "Training"),
        ("train/cat/old train/dog val/cat extra/cat", "train"),
        ("train/cat train/dog test", "train"),
        ("train/cat train/dog", "train"),
        ("training_set/cat test_set/cat .", "training_set"),
        ("PetsTrain/cat PetsTest/cat", "PetsTrain"),
        ("train2017/cat val2017/cat", "train2017"),
        ("fold1/cat fold1/dog fold2/cat", "fold1"),
        ("dev/cat test/cat", "dev"),
        ("a_train/a_train/cat a_train/a_train/dog a_test/a_test/cat", "a_train/a_train"),
        ("archive/train/cat archive/train/dog archive/valid/dog", "archive/train"),
    ],
)
def test_splits_are_no_labels(folders, to_give, image_encoder, tmp_path):
    root = lay_out(tmp_path, folders)
    with pytest.raises(MemheadError, match="splits of a data set") as raised:
        Model(encoder=image_encoder).learn(root)
    assert f"such as {root / to_give}," in str(raised.value)


@pytest.mark.parametrize(
    "folders",
    [
        "cat/2023 cat/2024 dog/2023 dog/2024",
        "cat/train cat/test dog/train dog/test",
        "train/day train/night car/day car/night",
        "freight_train/day freight_train/night toy_train/day",
        "train/steam train/diesel test/blood car",
        "contest/a contest/b restraint/a",
        "toy_train/day toy_train/night",
        "train test",
        "train",
    ],
)
def test_labels_may_look_like_splits_and_have_subfolders(folders, image_encoder, tmp_path):
    model = Model(encoder=image_encoder)
    model.learn(lay_out(tmp_path, folders))
    assert model.labels == sorted({folder.partition("/")[0] for folder in folders.split()})


def test_only_commands_that_need_labels_refuse_splits(memhead, image_encoder):
    for folder in ("train/red", "train/blue", "test/red"):
        tiny.write_photos(Path("shots", folder), Path(folder).name, 2)
    assert "shots/train" in memhead("learn", "m", "shots", "--encoder", image_encoder, code=2).err
    assert not Path("m").exists()
    memhead("learn", "m", "shots/train", "--encoder", image_encoder)
    assert "splits of a data set" in memhead("eval", "m", "shots", code=2).err
    labels = [row["label"] for row in memhead("predict", "m", "shots").rows]
    assert labels == ["red", "red", "blue", "blue", "red", "red"]
