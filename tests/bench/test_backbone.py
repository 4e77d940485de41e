"""What makes each competitor that method, on a transformer of a few thousand weights."""

import copy
import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from memhead.bench.backbone import dual_prompt, l2p  # noqa: E402
from memhead.bench.backbone.fine_tuner import Pictures  # noqa: E402
from memhead.bench.backbone.methods import backbone_methods  # noqa: E402
from memhead.bench.backbone.presets import PRESETS, Preset  # noqa: E402
from memhead.bench.streams.stream import Rows, Stream  # noqa: E402
from memhead.errors import MemheadError  # noqa: E402
from tests import tiny  # noqa: E402
from tests.nn.tiny_models import CONFIGS, save_classifier  # noqa: E402

COLOURS = np.array([[220, 30, 30], [30, 220, 30], [30, 30, 220], [220, 220, 30]])
LABELS = np.repeat(np.arange(4), 6)
NOISE = np.random.default_rng(0).integers(-30, 30, (24, 3, 8, 8))
ROWS = Rows((COLOURS[LABELS, :, None, None] + NOISE).astype(np.uint8), LABELS, LABELS // 2)
STREAM = Stream("colours", list("rgby"), ROWS, ROWS, ROWS)
FIRST, SECOND = ROWS.during(0), ROWS.during(1)


def save_transformer(kind, folder):
    """Three layers, so that DualPrompt reaches its experts."""
    torch.manual_seed(0)
    sizes = CONFIGS[kind] | {"num_hidden_layers": 3, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text("{}")
    return str(folder)


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    backbone = save_transformer("vit", tmp_path_factory.mktemp("vit"))
    return Preset(backbone, 8, 2, epochs=4, batch_size=6, buffer=8, gdumb_epochs=15, augment=False)


def make(preset, name, **changes):
    method = backbone_methods(STREAM, preset, [name])[name]
    return method.make(seed=0, **method.draws(1)[0] | {"learning_rate": 0.3} | changes)


def teach(learner, *tasks):
    for rows in tasks:
        learner.partial_fit(rows.X, rows.y)
    return learner


def flat(module):
    return torch.cat([weights.detach().flatten() for weights in module.parameters()])


def images_of(rows):
    return torch.tensor(rows.X) / 255


def test_a_task_trains_only_its_own_outputs_and_a_slow_backbone(preset):
    learner = teach(make(preset, "ewc"), FIRST)
    before = learner.head.weight.detach().clone()
    moved = (teach(learner, SECOND).head.weight != before).any(dim=1)
    assert moved.tolist() == [False, False, True, True]
    assert [group["lr"] for group in learner.optimizer().param_groups] == [0.3, 0.003]


def test_ewc_holds_the_weights_that_mattered(preset):
    def weighted_drift(strength):
        learner = teach(make(preset, "ewc", strength=strength), FIRST)
        fisher, before = torch.cat([f.flatten() for f in learner.fisher]), flat(learner.backbone)
        assert not fisher.isnan().any()
        return (fisher * (flat(teach(learner, SECOND).backbone) - before).square()).sum()

    assert weighted_drift(20.0) < 0.7 * weighted_drift(0.0)


def test_lwf_pays_only_for_changing_the_old_outputs(preset):
    learner = teach(make(preset, "lwf"), FIRST)
    learner.n_old, learner.n_seen = 2, 4
    images, labels = images_of(SECOND), torch.tensor(SECOND.y)

    def penalty():
        return (
            learner.loss(images, labels) - learner.task_loss(learner.logits(images), labels)
        ).item()

    learner.head.bias.data[3] += 2
    assert penalty() == pytest.approx(0, abs=1e-5)
    learner.head.bias.data[0] += 2
    assert penalty() > 0.05


def test_bic_corrects_the_new_classes_on_images_that_it_did_not_train_on(preset):
    learner, trained_on = teach(make(preset, "bic"), FIRST), []
    train = learner.train
    learner.train = lambda X, y, epochs: (trained_on.append(y), train(X, y, epochs))
    teach(learner, SECOND)
    assert np.bincount(trained_on[0]).tolist() == [3, 3, 5, 5]
    assert np.bincount(learner.buffer.y).tolist() == [2, 2, 2, 2]
    raw = learner.logits(images_of(ROWS)).detach().numpy()
    is_same = np.isclose(learner.scores(ROWS.X), raw, atol=1e-5).all(axis=0)
    assert is_same.tolist() == [True, True, False, False]


def test_der_replays_stored_logits_and_labels(preset):
    learner = teach(make(dataclasses.replace(preset, buffer=3), "der++"), FIRST)
    assert_allclose(learner.stored_logits[:, :2], learner.scores(learner.buffer.X), atol=1e-5)
    learner.n_old, learner.n_seen = 2, 4
    learner.stored_logits += 3
    images, labels, held = images_of(SECOND), torch.tensor(SECOND.y), learner.buffer
    entropy = torch.nn.functional.cross_entropy
    own = entropy(learner.logits(images), labels)
    replayed = entropy(learner.logits(images_of(held)), torch.tensor(held.y))
    expected = own + 0.1 * 3**2 / 2 + 0.5 * replayed  # Half the outputs were stored.
    assert learner.loss(images, labels).item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize(("name", "kept"), [("gdumb", 2), ("joint", 6)])
def test_retraining_starts_afresh_from_the_buffer(preset, name, kept):
    preset = dataclasses.replace(preset, epochs=10)
    asked, unasked = teach(make(preset, name), FIRST), teach(make(preset, name), FIRST)
    asked.predict(FIRST.X)
    for learner in (asked, unasked):
        assert_array_equal(teach(learner, SECOND).predict(ROWS.X), ROWS.y)
        assert np.bincount(learner.buffer.y).tolist() == [kept] * 4
    assert torch.equal(flat(asked._trained.backbone), flat(unasked._trained.backbone))


@pytest.mark.parametrize("kind", ["vit", "dinov2"])
@pytest.mark.parametrize("name", ["l2p", "dualprompt"])
def test_prompts_alone_are_trained_and_each_image_chooses_its_own(preset, tmp_path, name, kind):
    preset = dataclasses.replace(preset, backbone=save_transformer(kind, tmp_path))
    learner = make(preset, name, learning_rate=0.2)
    backbone, prompts = flat(learner.backbone), copy.deepcopy(learner.prompts)
    teach(learner, FIRST, SECOND)
    assert torch.equal(flat(learner.backbone), backbone)
    assert not any(torch.equal(learner.prompts[key], prompts[key]) for key in prompts)
    best = learner.matches(images_of(ROWS)).topk(l2p.CHOSEN if name == "l2p" else 1).indices
    assert len({frozenset(chosen) for chosen in best.tolist()}) > 1
    alone = np.concatenate([learner.scores(image[None]) for image in ROWS.X])
    assert_allclose(learner.scores(ROWS.X), alone, atol=1e-4)


def test_dualprompt_leaves_an_earlier_tasks_expert_alone(preset):
    learner = teach(make(preset, "dualprompt"), FIRST)
    before = learner.prompts["experts"].detach().clone()
    after = teach(learner, SECOND).prompts["experts"]
    assert torch.equal(after[0], before[0])
    assert not torch.equal(after[1], after[0])


def test_a_prefix_is_extra_keys_and_values():
    class Attention(torch.nn.Module):
        def forward(self, tokens):
            return (attend(tokens, self.key(tokens), self.value(tokens)),)

    attend, module = torch.nn.functional.scaled_dot_product_attention, Attention()
    module.key, module.value = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    tokens, prefixes = torch.randn(2, 3, 4), torch.randn(2, 2, 5, 4)
    keys = torch.cat([prefixes[:, 0], module.key(tokens)], dim=1)
    values = torch.cat([prefixes[:, 1], module.value(tokens)], dim=1)
    with dual_prompt.prefixed(*dual_prompt.attentions(module)[0], prefixes):
        torch.testing.assert_close(module(tokens)[0], attend(tokens, keys, values))


@pytest.mark.parametrize("name", ["sl", "slca", "mh-ok", "mh-ok-ca", "mh-g", "mh-g-ca"])
def test_slow_learners_have_the_head_and_alignment_that_their_names_say(preset, name):
    learner = teach(make(dataclasses.replace(preset, epochs=1), name), FIRST, SECOND).learner
    assert bool(learner.aligned_heads) == name.endswith("ca")
    assert isinstance(learner.heads[0], torch.nn.Linear) == name.startswith("sl")
    assert ("keys" in dict(learner.heads[0].named_parameters())) == name.startswith("mh-g")


def test_augmentation_crops_and_mirrors():
    ramp = np.broadcast_to(np.arange(0, 256, 16, dtype=np.uint8), (1, 1, 16, 16))
    torch.manual_seed(0)
    drawn = torch.stack([Pictures(ramp, np.zeros(1), augment=True)[0][0] for _ in range(40)])
    rises = drawn[:, 0, 0, -1] - drawn[:, 0, 0, 0]
    assert drawn.shape == (40, 1, 16, 16)
    assert rises.min() < 0 < rises.max()
    assert rises.abs().min() < 0.5


def test_prompts_refuse_a_resnet_before_anything_runs(preset, tmp_path):
    save_classifier("resnet", tmp_path)
    with pytest.raises(MemheadError, match="need a transformer"):
        backbone_methods(STREAM, dataclasses.replace(preset, backbone=str(tmp_path)))


def test_the_command_runs_every_method_of_a_papers_preset(memhead, preset, tmp_path):
    for colour in ("red", "green"):
        for shade in range(2):
            tiny.write_photos(tmp_path / "photos" / f"{colour}{shade}", colour, seed=shade)
    sizes = ("--image-size", 8, "--epochs", 1, "--tasks", 2, "--buffer", 4, "--seeds", 1)
    options = ("--preset", "cub200", "--backbone", preset.backbone, *sizes, "--json")
    results = json.loads(memhead("bench", "backbone", "photos", *options).out)
    assert results["stream"]["rows"] == {"train": 16, "val": 0, "test": 4}
    assert results["options"]["batch_size"] == PRESETS["cub200"].batch_size == 128
    assert len(results["methods"]) == 14
    unmeasured = [n for n, it in results["methods"].items() if it["incremental_accuracy"] is None]
    assert unmeasured == ["joint"]
    assert not any(it["diverged"] for it in results["methods"].values())
