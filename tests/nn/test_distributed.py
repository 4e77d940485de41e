"""DistributedDataParallel over two CPU processes."""

import os
import subprocess
import sys

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from tests.nn import replica
from tests.nn.plain import assert_same


@pytest.fixture(scope="module")
def results(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("replicas")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", replica.__name__, str(rank), folder],
            cwd=pytestconfig.rootpath,
            env=os.environ | loopback,
        )
        for rank in range(2)
    ]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return folder


@pytest.mark.parametrize("name", replica.VARIANTS)
def test_replicas_end_equal_and_as_one_process_would(results, name):
    first, second = (load_file(results / f"{name}-{rank}") for rank in range(2))
    assert_same(first, second)
    assert_close(first, replica.train(replica.VARIANTS[name]))


def test_a_layer_outside_the_wrapper_waits_for_no_other_process(results):
    assert_close(load_file(results / "alone"), replica.train({}))
