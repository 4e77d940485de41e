"""Saving, and going on from the last finished task."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from torch import nn

from memhead.errors import MemheadError
from memhead.nn import MemoryLinear, SlowLearner
from tests.nn.blobs import blob_tasks, learner
from tests.nn.plain import assert_same, snapshot

DIE_IN_THE_THIRD_SAVE = """
import os, sys, torch
from tests.nn.blobs import blob_tasks, learner

def fsync_or_die(descriptor):
    if len(model.heads) == 3:
        os.ftruncate(descriptor, 100)
        os._exit(9)

torch.set_num_threads(1)
model, os.fsync = learner(), fsync_or_die
model.fit(blob_tasks(), blob_tasks(seed=1), sys.argv[1])
"""


def test_a_run_killed_during_a_save_resumes_to_the_very_same_end(tmp_path, pytestconfig, caplog):
    path, unbroken, resumed = tmp_path / "run.safetensors", learner(), learner()
    command = [sys.executable, "-c", DIE_IN_THE_THIRD_SAVE, path]
    assert subprocess.run(command, cwd=pytestconfig.rootpath, check=False).returncode == 9
    expected = unbroken.fit(blob_tasks(), blob_tasks(seed=1))
    with caplog.at_level("INFO", "memhead"):
        assert resumed.fit(blob_tasks(), blob_tasks(seed=1), path) == expected
    assert [line for line in caplog.messages if "classes" in line] == ["Task 3: classes [40, 50]"]
    assert_same(resumed.state_dict(), unbroken.state_dict())


@pytest.mark.parametrize("finished", [0, 1, 2])
@pytest.mark.parametrize(
    ("head", "align", "dtype"),
    [
        ("memory", True, torch.bfloat16),
        ("memory", False, torch.float32),
        ("linear", True, torch.float64),
    ],
)
def test_what_is_saved_is_loaded(tmp_path, finished, head, align, dtype):
    saved, loaded = (learner(head, align=align).to(dtype) for _ in range(2))
    saved.fit(blob_tasks()[:finished])
    saved.save(tmp_path / "run")
    assert_same(loaded.load(tmp_path / "run").state_dict(), saved.state_dict())
    assert loaded.classes == saved.classes


@pytest.fixture
def path(tmp_path):
    learner().fit(blob_tasks()[:1], checkpoint=tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: learner(epochs=3), "epochs = 2, not 3"),
        (lambda: learner("linear"), "head = 'memory', not 'linear'"),
        (lambda: learner(partial(MemoryLinear, top_k=3)), "top_k = 1, not 3"),
        (lambda: SlowLearner(nn.Linear(8, 8), epochs=2, batch_size=8), "another backbone"),
    ],
)
def test_another_learner_s_checkpoint_is_refused_and_changes_nothing(path, make, message):
    other, content = make(), path.read_bytes()
    before = snapshot(other)
    with pytest.raises(MemheadError, match=message):
        other.fit(blob_tasks(), checkpoint=path)
    assert_same(other.state_dict(), before)
    assert path.read_bytes() == content


def test_a_run_does_not_resume_on_other_terms(path):
    before = snapshot(other := learner())
    with pytest.raises(MemheadError, match="Task 1 was learned with 40 examples"):
        other.fit(blob_tasks(rows=10), checkpoint=path)
    assert_same(other.state_dict(), before)
    with pytest.raises(MemheadError, match="learned without tests"):
        learner().fit(blob_tasks(), blob_tasks(), path)


def test_damaged_pickled_and_missing_files_are_refused(path):
    content = path.read_bytes()
    for damaged in (content[:-10], content[:-1] + bytes([content[-1] ^ 1])):
        path.write_bytes(damaged)
        with pytest.raises(MemheadError, match="damaged"):
            learner().load(path)
    torch.save(learner().state_dict(), path)
    with pytest.raises(MemheadError, match="not a checkpoint"):
        learner().load(path)
    with pytest.raises(MemheadError, match="no checkpoint at"):
        learner().load(path.with_name("other"))


def test_a_path_that_cannot_be_written_is_refused_before_any_training(tmp_path):
    model = learner()
    with pytest.raises(MemheadError, match="does not exist"):
        model.fit(blob_tasks(), checkpoint=tmp_path / "missing" / "run")
    assert not model.classes
