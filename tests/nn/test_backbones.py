"""Backbones from `transformers`, read from folders that the tests write."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import TensorDataset

from memhead.errors import MemheadError
from memhead.nn import SlowLearner, load_backbone
from tests.nn.tiny_models import CONFIGS, DEVIATION, MEAN, save_classifier


@pytest.mark.parametrize("kind", CONFIGS)
def test_features_are_those_that_the_model_s_own_classifier_reads(kind, tmp_path):
    model, read = save_classifier(kind, tmp_path), []
    model.classifier.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    grey = torch.randint(256, (2, 1, 16, 16), dtype=torch.uint8)
    model((grey / 255 - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(DEVIATION).view(3, 1, 1))
    backbone = load_backbone(tmp_path, image_size=16)
    for pictures in (grey, grey.expand(-1, 3, -1, -1) / 255):
        # DINOv2's classifier reads the mean of the patches after the class token.
        assert_close(backbone(pictures), read[0].flatten(1)[:, :8])


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_backbone_is_fine_tuned_at_another_size_than_its_own(kind, tmp_path):
    save_classifier(kind, tmp_path)
    learner = SlowLearner(load_backbone(tmp_path, image_size=24), epochs=1, learning_rate=1)
    pictures = torch.rand(4, 3, 10, 13)
    before = learner.backbone(pictures)
    learner.learn_task(TensorDataset(pictures, torch.tensor([0, 1, 0, 1])))
    assert not torch.equal(learner.backbone(pictures), before)
    learner.save(tmp_path / "run")
    with pytest.raises(MemheadError, match="image_size = 24, not 224"):
        SlowLearner(str(tmp_path), epochs=1, learning_rate=1).load(tmp_path / "run")


def test_pickled_weights_are_not_read(tmp_path):
    model = save_classifier("resnet", tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(MemheadError, match="Could not load"):
        load_backbone(tmp_path)


def test_bad_input_is_explained(tmp_path):
    save_classifier("vit", tmp_path)
    with pytest.raises(MemheadError, match="channels first"):
        load_backbone(tmp_path)(torch.rand(2, 16, 16, 3))
    with pytest.raises(MemheadError, match="at least 4"):
        load_backbone(tmp_path, image_size=2)
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(MemheadError, match="is a 'bert' model"):
        load_backbone(tmp_path)
    (tmp_path / "config.json").unlink()
    with pytest.raises(MemheadError, match="Could not load"):
        load_backbone(tmp_path)


def test_the_learner_takes_a_folder_as_a_path(tmp_path):
    save_classifier("resnet", tmp_path / "tiny")
    assert SlowLearner(tmp_path / "tiny").backbone.model_type == "resnet"
