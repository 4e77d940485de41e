"""The slow learner and Class Alignment, on Gaussian blobs."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.data import TensorDataset

from memhead.errors import MemheadError
from memhead.nn import MemoryLinear, SlowLearner
from memhead.nn._alignment import ClassGaussians, align
from tests.nn.blobs import blob_tasks, learner
from tests.nn.plain import assert_same, snapshot

HEADS = ["memory", "linear", partial(MemoryLinear, keys_by_gradient=True)]


@pytest.mark.parametrize("head", HEADS, ids=["memory", "linear", "keys by gradient"])
def test_alignment_tells_apart_tasks_that_never_met(head):
    tasks, tests = blob_tasks(), blob_tasks(seed=1)
    model = SlowLearner(nn.Identity(), head, epochs=3, batch_size=8)
    accuracies = model.fit(tasks, tests)
    assert model.classes == [0, 10, 20, 30, 40, 50]
    assert len(accuracies) == 3
    assert accuracies[-1] == model.accuracy(*tests) > 0.9
    assert model.accuracy(*tests, aligned=False) < accuracies[-1] - 0.1


def test_one_step_moves_the_backbone_at_a_hundredth_of_the_head_s_rate():
    backbone, head = nn.Linear(8, 5).double(), nn.Linear(5, 2).double()
    start = nn.Sequential(copy.deepcopy(backbone), copy.deepcopy(head))
    task = blob_tasks()[1]
    SlowLearner(backbone, lambda *_: head, epochs=1, learning_rate=0.5).learn_task(task)
    inputs, labels = task.tensors
    functional.cross_entropy(start(inputs.double()), (labels == 30).long()).backward()
    assert_close(head.weight, start[1].weight - 0.5 * start[1].weight.grad)
    assert_close(backbone.weight, start[0].weight - 0.005 * start[0].weight.grad)


def test_clipping_bounds_the_backbone_s_step():
    backbone = nn.Linear(8, 5, bias=False).double()
    before = backbone.weight.clone()
    SlowLearner(backbone, epochs=1, backbone_clip=0.05).learn_task(blob_tasks()[0])
    assert (backbone.weight - before).norm().item() == pytest.approx(0.05 * 1e-4, rel=1e-3)


def test_a_task_trains_only_its_own_head_of_ten_units():
    model, tasks = learner(momentum=0.9, weight_decay=0.01), blob_tasks()
    model.learn_task(tasks[0])
    first, backbone = snapshot(model.heads[0]), snapshot(model.backbone)
    assert not model.aligned_heads
    model.fit(tasks)
    assert_same(model.heads[0].state_dict(), first)
    assert [head.weight.shape for head in model.heads] == [(10, 2, 8)] * 3
    assert not torch.equal(model.backbone[0].weight, backbone["0.weight"])
    assert_same(model.backbone[1].running_mean, backbone["1.running_mean"])


def test_the_next_task_goes_on_from_the_unaligned_heads():
    aligned, unaligned, tasks = learner(), learner(align=False), blob_tasks()
    aligned.fit(tasks)
    unaligned.fit(tasks)
    inputs = tasks[0].tensors[0]
    assert_same(aligned(inputs, aligned=False), unaligned(inputs))
    assert not torch.allclose(aligned(inputs), unaligned(inputs))


def test_a_frozen_backbone_stays_and_prediction_changes_nothing():
    model, tasks = learner(backbone_factor=0, weight_decay=0.1), blob_tasks()
    backbone, random_state = snapshot(model.backbone), torch.get_rng_state()
    model.fit(tasks)
    assert_same(model.backbone.state_dict(), backbone)
    assert_same(torch.get_rng_state(), random_state)
    before = snapshot(model)
    assert_same(model.train()(tasks[0].tensors[0]), model(tasks[0].tensors[0]))
    assert_same(model.state_dict(), before)


def test_gaussians_keep_each_class_s_mean_and_covariance():
    features = torch.randn(13, 20) @ torch.randn(20, 20)
    targets = torch.tensor([0] * 12 + [1])
    gaussians = ClassGaussians(2, 20)
    gaussians.fit(features, targets)
    covariance = features[:12].T.cov() + 1e-4 * torch.eye(20)
    assert_close(gaussians.means, torch.stack([features[:12].mean(0), features[12]]))
    assert_close(gaussians.factors[0] @ gaussians.factors[0].T, covariance)
    assert_close(gaussians.factors[1], 0.01 * torch.eye(20))
    drawn = gaussians.draw(50_000)[0]
    assert (drawn.T.cov() - covariance).norm() < 0.03 * covariance.norm()


def test_alignment_follows_its_recipe():
    """Written out by hand, on classes with no spread, so that only the order is drawn."""
    gaussians = [ClassGaussians(2, 3), ClassGaussians(1, 3)]
    means = torch.cat([task.means.normal_() for task in gaussians])
    means[:2] *= 0.95  # The first task of two.
    heads = nn.ModuleList([nn.Linear(3, 2, bias=False), nn.Linear(3, 1, bias=False)])
    torch.manual_seed(1)
    found = torch.cat([head.weight for head in align(heads, gaussians)])
    torch.manual_seed(1)
    weight, velocity = torch.cat([head.weight for head in heads]), 0
    for epoch in range(5):
        for task in gaussians:
            task.draw(256)
        rate = 0.01 * (1 + torch.cos(torch.tensor(torch.pi * epoch / 5))) / 2
        for targets in (torch.randperm(3 * 256) // 256).view(3, 256):
            logits = means[targets] @ weight.T
            norm = (logits[:, :2].norm(dim=1) + logits[:, 2].abs()) / 2
            loss = functional.cross_entropy(logits / norm[:, None] / 0.1, targets)
            velocity = 0.9 * velocity + torch.autograd.grad(loss, weight)[0] + 5e-4 * weight
            weight = weight - rate * velocity
    assert_close(found, weight)


def test_momentum_decay_and_the_late_cut_follow_pytorch_s_own_schedule():
    start, task = nn.Sequential(nn.Linear(8, 5), nn.Linear(5, 2)).double(), blob_tasks()[1]
    backbone, head = found = copy.deepcopy(start)
    options = {"momentum": 0.9, "weight_decay": 0.01}
    SlowLearner(backbone, lambda *_: head, epochs=4, cut_rate_after=2, **options).learn_task(task)
    groups = [{"params": start[0].parameters(), "lr": 1e-4}, {"params": start[1].parameters()}]
    optimizer = torch.optim.SGD(groups, 0.01, **options)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2])
    inputs, labels = task.tensors
    for _ in range(4):
        optimizer.zero_grad()
        functional.cross_entropy(start(inputs.double()), (labels == 30).long()).backward()
        optimizer.step()
        schedule.step()
    assert_close(found.state_dict(), start.state_dict())


def test_a_task_that_fails_changes_nothing():
    model, tasks = learner("linear", batch_size=1), blob_tasks()
    model.learn_task(tasks[0])
    before, tasks[1].tensors[0][7] = snapshot(model), torch.nan
    with pytest.raises(MemheadError, match="no longer finite"):
        model.learn_task(tasks[1])
    assert_same(model.state_dict(), before)
    assert model.classes == [0, 10]


def test_a_task_that_cannot_be_scored_is_undone():
    model, unbroken, tasks = learner(), learner(), blob_tasks()[:2]
    too_narrow = TensorDataset(torch.ones(2, 7), torch.tensor([20, 30]))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        model.fit(tasks, [tasks[0], too_narrow])
    assert model.classes == [0, 10]
    assert model.fit(tasks, tasks) == unbroken.fit(tasks, tasks)
    assert_same(model.state_dict(), unbroken.state_dict())


def test_a_bad_last_test_set_is_refused_before_any_training():
    model, tasks = learner(), blob_tasks()
    with pytest.raises(MemheadError, match="whole numbers"):
        model.fit(tasks, [*tasks[:2], [(torch.ones(8), "cat")]])
    assert not model.classes


@pytest.mark.parametrize("head", ["memory", "linear"])
def test_a_run_inside_one_autocast_block_sees_its_own_steps(head):
    cached, uncached, tasks = learner(head), learner(head), blob_tasks()[:2]
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        expected = uncached.fit(tasks, tasks)
    with torch.autocast("cpu", torch.bfloat16):
        assert cached.fit(tasks, tasks) == expected
        assert torch.is_autocast_cache_enabled()
    assert_same(cached.state_dict(), uncached.state_dict())


@pytest.mark.parametrize("by_gradient", [False, True])
def test_alignment_moves_only_keys_that_are_learned_by_gradient(by_gradient):
    model = learner(partial(MemoryLinear, keys_by_gradient=by_gradient))
    model.fit(blob_tasks()[:2])
    assert torch.equal(model.aligned_heads[0].keys, model.heads[0].keys) != by_gradient


def taught():
    model = learner()
    model.learn_task(blob_tasks()[0])
    return model


ONE_CLASS = TensorDataset(torch.ones(4, 8), torch.zeros(4, dtype=torch.int64))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: learner(epoch=1), "Did you mean 'epochs'"),
        (lambda: learner("memories"), "Did you mean 'memory'"),
        (lambda: learner(nn.Linear(8, 2)), "a class or function"),
        (lambda: SlowLearner(None), "nn.Module or a name"),
        (lambda: learner().predict(torch.ones(1, 8)), "learned nothing yet"),
        (lambda: taught().predict(torch.ones(1, 8).numpy()), "not ndarray"),
        (lambda: taught().accuracy(blob_tasks()), r"accuracy\(\*tests\)"),
        (lambda: learner().fit(blob_tasks()[0]), "call learn_task"),
        (lambda: learner().fit(blob_tasks(), blob_tasks()[:1]), "one test set for each"),
        (lambda: learner().fit(blob_tasks()[:1] * 2), "already taught the class 0"),
        (lambda: learner(align=False).learn_task(ONE_CLASS), "A task of one class"),
        (lambda: learner().learn_task([]), "is empty"),
        (lambda: learner().learn_task(torch.utils.data.DataLoader(ONE_CLASS)), "Pass a Dataset"),
        (lambda: learner().learn_task([(torch.ones(8), "cat")]), "whole numbers"),
        (lambda: learner().learn_task([(torch.ones(8), torch.tensor(1.0))]), "whole numbers"),
        (lambda: learner().learn_task([torch.ones(8)]), "must be a pair"),
        (lambda: SlowLearner(nn.GRU(8, 2)).fit(blob_tasks()), "must return one tensor"),
    ],
)
def test_bad_input_is_explained(attempt, message):
    with pytest.raises(MemheadError, match=message):
        attempt()
