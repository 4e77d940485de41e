"""What a newcomer runs first: the manual's code, the examples and the benchmark."""

import gzip
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch

from benchmarks import layers
from memhead.nn import MemoryLinear
from tests.nn.plain import RESTLESS, with_gradients
from tests.nn.tiny_models import save_classifier


def test_the_manual_s_code_runs(pytestconfig, tmp_path, monkeypatch):
    manual = (pytestconfig.rootpath / "docs/reference/pytorch.md").read_text(encoding="utf-8")
    blocks, names = re.findall(r"```python\n(.*?)```", manual, re.DOTALL), {}
    assert blocks
    monkeypatch.chdir(tmp_path)
    for block in blocks:
        exec(block, names)


def test_without_pytorch_the_import_names_the_install_command():
    code = "import sys; sys.modules['torch'] = None; import memhead.nn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[torch]'" in result.stderr


@pytest.fixture
def run_example(pytestconfig, tmp_path, monkeypatch, capsys, caplog):
    """Run an example on files in Fashion-MNIST's format, where a class is a bright stripe."""
    labels = np.arange(400, dtype=np.uint8) % 10
    for seed, part in enumerate(("train", "t10k")):
        pictures = np.random.default_rng(seed).integers(50, size=(400, 28, 28), dtype=np.uint8)
        pictures[np.arange(28) // 3 == labels[:, None].clip(max=8)] = 255
        pictures[labels == 9] = pictures[labels == 9].mT
        for name, header, array in (("images-idx3", 16, pictures), ("labels-idx1", 8, labels)):
            content = gzip.compress(bytes(header) + array.tobytes())
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(content)
    examples = pytestconfig.rootpath / "examples"
    monkeypatch.syspath_prepend(examples)
    caplog.set_level("INFO", "memhead")  # An example sets it too, and this puts it back.

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, "--data", *map(str, (tmp_path, *arguments))])
        runpy.run_path(str(examples / name), run_name="__main__")
        lines = capsys.readouterr().out.splitlines()
        return {line.split(":")[0]: [*map(float, re.findall(r"([\d.]+)%", line))] for line in lines}

    return run


def test_the_backbone_example_learns_five_tasks_and_resumes(run_example, tmp_path):
    save_classifier("dinov2", tmp_path / "tiny")
    arguments = (
        "--backbone",
        tmp_path / "tiny",
        "--image-size",
        16,
        "--checkpoint",
        tmp_path / "run",
    )
    report = run_example("fine_tune_backbone.py", *arguments)
    assert len(report["After each task"]) == 5
    assert report["At the end, aligned"] == report["After each task"][-1:]
    assert run_example("fine_tune_backbone.py", *arguments) == report


def test_the_convolution_example_trains_both_networks_in_both_orders(run_example):
    report = run_example("stacked_convolutions.py", "--seeds", 1, "--validate")
    assert report["shuffled, classic"][0] > 80
    assert report["shuffled, memory"][0] > 80
    assert {"task by task, classic", "task by task, memory"} < report.keys()


def test_an_example_without_its_data_says_where_to_get_it(run_example, tmp_path):
    with pytest.raises(SystemExit, match="dataset-fashion-mnist"):
        run_example("stacked_convolutions.py", "--data", tmp_path / "missing")


def test_the_benchmark_s_plain_layer_does_the_same_work():
    ours, plain = MemoryLinear(6, 4, **RESTLESS), layers.PlainLinear(6, 4, **RESTLESS)
    plain.load_state_dict(ours.state_dict())
    rows = torch.randn(9, 6)
    torch.testing.assert_close(with_gradients(plain, rows), with_gradients(ours, rows))


def test_the_benchmark_measures_a_peak_and_not_a_total():
    def two_megabytes_and_then_one():
        for size in (2_000_000, 1_000_000):
            torch.empty(size, dtype=torch.uint8)

    assert layers.peak_megabytes(two_megabytes_and_then_one) == 2


def test_the_linear_layer_needs_under_a_fifth_of_the_plain_one_s_memory():
    ours, plain = (
        layers.training_step(kind(768, 100, n_units=25, top_k=5), torch.randn(128, 768))
        for kind in (MemoryLinear, layers.PlainLinear)
    )
    assert 5 * layers.peak_megabytes(ours) < layers.peak_megabytes(plain)
