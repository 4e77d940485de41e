"""What makes each competitor that method, on a transformer of a few thousand weights."""

import copy
import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from benchmarks import backbone_claims  # noqa: E402
from memhead.bench.backbone import dual_prompt, l2p  # noqa: E402
from memhead.bench.backbone.methods import backbone_methods  # noqa: E402
from memhead.bench.backbone.presets import PRESETS, Preset  # noqa: E402
from memhead.bench.backbone.views import View  # noqa: E402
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
    rate = {"learning_rate": 0.3} if method.grid else {}
    return method.make(seed=0, **method.draws(1)[0] | rate | changes)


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
    groups = learner.optimizer().param_groups
    assert [(it["lr"], it["momentum"], it["weight_decay"]) for it in groups] == [
        (0.3, 0.9, 5e-4),
        (0.003, 0.9, 5e-4),
    ]


@pytest.mark.parametrize(
    ("name", "epochs"), [("cifar100", 18), ("cub200", 40), ("cars196", 40), ("imagenet-r", 40)]
)
def test_the_rate_is_cut_where_the_source_cuts_it(name, epochs):
    assert PRESETS[name].training(0.01)["cut_rate_after"] == epochs


def test_the_slow_learner_trains_as_its_competitors_do_and_prompts_keep_their_rate(preset):
    slow = make(preset, "slca").learner.settings
    assert slow == make(preset, "ewc").settings
    assert (slow.cut_rate_after, make(preset, "l2p").settings.cut_rate_after) == (3, None)


def test_ewc_holds_the_weights_that_mattered(preset):
    def weighted_drift(stiffness):
        learner = teach(make(preset, "ewc", learning_rate=0.03), FIRST)
        fisher, before = torch.cat([f.flatten() for f in learner.fisher]), flat(learner.backbone)
        assert not fisher.isnan().any()
        # A step takes the weight that matters most this share of the way back.
        learner.strength = stiffness / (0.0003 * fisher.max().item())
        return (fisher * (flat(teach(learner, SECOND).backbone) - before).square()).sum()

    assert weighted_drift(1.0) < 0.7 * weighted_drift(0.0)


def test_three_draws_try_each_strength_at_the_paper_s_rate(preset):
    draws = backbone_methods(STREAM, preset, ["lwf"])["lwf"].draws(3)
    assert draws == [{"strength": it, "learning_rate": 0.01} for it in (3, 1, 10)]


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
    old = learner.logits(images)[:, :2]
    own, taught = ((z / 2).softmax(dim=1) for z in (old, old - torch.tensor([2, 0])))
    assert penalty() == pytest.approx(3 * (taught * (taught / own).log()).sum().item() / 12, 1e-3)


def test_bic_corrects_the_new_classes_on_images_that_it_did_not_train_on(preset):
    learner, trained_on = teach(make(preset, "bic"), FIRST), []
    batches = learner.batches
    learner.batches = lambda X, y: trained_on.append(y) or batches(X, y)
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
    assert not flat(learner.head).any()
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


def test_training_crops_mirrors_and_brightens_and_testing_takes_the_centre():
    ramps = torch.arange(0, 256, 16, dtype=torch.uint8).expand(40, 1, 16, 16)
    view = View(Preset(image_size=28))
    torch.manual_seed(0)
    drawn = view(ramps)
    rises = drawn[:, 0, 0, -1] - drawn[:, 0, 0, 0]
    assert drawn.shape == (40, 1, 28, 28)
    assert rises.min() < 0 < rises.max()
    assert rises.abs().min() < 0.5
    greys = view(torch.full_like(ramps, 102)).mean(dim=(1, 2, 3)) / 0.4
    assert 0.75 < greys.min() < 0.85 < 1.15 < greys.max() < 1.25
    centre = View(Preset(image_size=14)).eval()(ramps)
    assert_allclose(centre, ramps[..., 1:-1, 1:-1] / 255, atol=1e-5)


def test_alignment_s_statistics_are_of_images_that_were_not_augmented(preset):
    learner = teach(make(dataclasses.replace(preset, augment=True), "slca"), FIRST).learner
    features = learner.backbone.eval()(torch.tensor(FIRST.X)).detach()
    means = learner.state_dict()["_gaussians.0.means"]
    assert_allclose(means, features.view(2, 6, -1).mean(dim=1), atol=1e-5)


@pytest.mark.parametrize("name", ["growing", "growing-aligned"])
def test_the_growing_head_learns_on_a_backbone_that_stays(preset, name):
    learner = make(preset, name)
    before = flat(learner.backbone)
    assert_array_equal(teach(learner, FIRST, SECOND).predict(ROWS.X), ROWS.y)
    assert torch.equal(flat(learner.backbone), before)


def test_prompts_refuse_a_resnet_before_anything_runs(preset, tmp_path):
    save_classifier("resnet", tmp_path)
    with pytest.raises(MemheadError, match="need a transformer"):
        backbone_methods(STREAM, dataclasses.replace(preset, backbone=str(tmp_path)))


def test_the_command_runs_every_method_of_a_papers_preset(memhead, preset, tmp_path):
    for colour in ("red", "green"):
        for shade in range(2):
            tiny.write_photos(tmp_path / "photos" / f"{colour}{shade}", colour, seed=shade)
    sizes = ("--image-size", 8, "--epochs", 1, "--tasks", 2, "--buffer", 4, "--seeds", 1)
    options = ("--preset", "cub200", "--backbone", preset.backbone, "--bfloat16", *sizes, "--json")
    results = json.loads(memhead("bench", "backbone", "photos", *options).out)
    assert results["stream"]["rows"] == {"train": 16, "val": 0, "test": 4}
    assert results["options"]["batch_size"] == PRESETS["cub200"].batch_size == 128
    assert len(results["methods"]) == 16
    unmeasured = [n for n, it in results["methods"].items() if it["incremental_accuracy"] is None]
    assert unmeasured == ["joint"]
    assert not any(it["diverged"] for it in results["methods"].values())


def test_the_example_method_runs_beside_the_suite_s(
    memhead, preset, tmp_path, pytestconfig, monkeypatch
):
    for colour in ("red", "green", "blue", "yellow"):
        folder = tmp_path / "photos" / colour
        folder.mkdir(parents=True)
        for shade in range(5):
            picture = Image.new("RGB", (8, 8), colour)
            picture.putpixel((shade, 0), (9, 9, 9))
            picture.save(folder / f"{shade}.png")
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "examples")
    path = "first_task_tuning:FirstTaskTuning"
    options = ("--backbone", preset.backbone, "--image-size", 8, "--seeds", 1, "--json")
    run = memhead("bench", "backbone", "photos", "--method", "sl", "--add", path, *options)
    methods = json.loads(run.out)["methods"]
    assert list(methods) == ["sl", path]
    assert methods[path]["accuracy"] == 1
    assert [it["settings"] for it in methods[path]["search"]] == [{"rate": 1e-4}, {"rate": 1e-3}]
    assert methods[path]["bytes"] > 0.9 * methods["sl"]["bytes"]


def test_a_method_that_takes_no_backbone_is_refused_before_anything_runs(preset):
    with pytest.raises(MemheadError, match="backbone"):
        backbone_methods(STREAM, preset, ["sl"], ["sklearn.linear_model:SGDClassifier"])


def test_a_verdict_needs_two_standard_errors_of_seeds_and_images():
    by_seed, by_image = np.array([[-1.0], [0], [1]]), np.array([-3.0, 3, -3, 3])
    error = backbone_claims.standard_error(by_seed + by_image)
    assert error == pytest.approx(np.sqrt(1 / 3 + 12 / 4))
    reordered = by_seed + np.array([by_image, -by_image, np.sort(by_image)])
    assert backbone_claims.standard_error(reordered) == pytest.approx(error)
    verdicts = [backbone_claims.verdict(by_seed + by_image + k * error) for k in (-2.1, 1.9, 2.1)]
    assert verdicts == ["behind", "undecided", "ahead"]


def test_the_study_pairs_images_across_methods_and_resumes(preset, tmp_path, capsys):
    def write_images(shift):
        pixels = ROWS.X.repeat(4, axis=2).repeat(4, axis=3).reshape(24, -1)
        for split, labels in (("train", LABELS), ("test", np.roll(LABELS, shift))):
            records = np.column_stack([labels, labels, pixels]).astype(np.uint8)
            records.tofile(tmp_path / "images" / f"{split}.bin")

    (tmp_path / "images").mkdir()
    write_images(2)
    study = backbone_claims.Study(tmp_path, preset)
    runs = [study.run(name, 1, {})[name] for name in ("growing", "growing-aligned")]
    first, second = backbone_claims.answers({"runs": runs})
    assert_array_equal(first, second)
    assert first.mean() == pytest.approx(100 * runs[0]["accuracy"], abs=0.01)
    assert (first > 0).sum() == 16
    both = study.run("slca", 0, study.settings("slca"))
    assert both["sl"]["bytes"] < both["slca"]["bytes"]
    assert capsys.readouterr().out  # Each run that is made prints its accuracy.
    assert study.run("growing", 1, {})["growing"] == runs[0]
    assert not capsys.readouterr().out
    write_images(0)
    assert study.run("growing", 1, {})["growing"]["accuracy"] == 1


def test_results_gather_seeds_and_never_mix_conditions(tmp_path):
    def add(name, seed, epochs=1, rate=0.1):
        conditions, path = {"options": {"epochs": epochs}}, tmp_path / "results.json"
        backbone_claims.record(path, conditions, name, {"rate": rate}, {"seed": seed})
        methods = json.loads(path.read_text())["methods"]
        return {name: [run["seed"] for run in it["runs"]] for name, it in methods.items()}

    add("sl", 1), add("sl", 0), add("ewc", 0)
    assert add("sl", 1) == {"sl": [0, 1], "ewc": [0]}
    assert add("sl", 2, rate=0.2) == {"sl": [2], "ewc": [0]}
    assert add("ewc", 1, epochs=3) == {"ewc": [1]}
