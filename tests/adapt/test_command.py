"""`memhead adapt`, and its result on a machine without PyTorch."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memhead import MemheadError, Model
from tests.adapt.making import rows, write
from tests.test_docs import blocks


@pytest.fixture
def model(memhead, bert):
    write("rows.csv", rows(90))
    memhead("learn", "m", "rows.csv", "--encoder", bert)
    return "m"


@pytest.mark.usefixtures("any_gain")
@pytest.mark.parametrize(("stop", "code"), [(KeyboardInterrupt, 130), (MemheadError, 2)])
def test_it_resumes_reports_and_clears_up(memhead, model, monkeypatch, stop, code):
    before = Path(model).read_bytes()
    Path(model).chmod(0o600)
    with monkeypatch.context() as patch:

        def interrupt(*_):
            raise stop

        patch.setattr("memhead.model.adapt.adapting._remade", interrupt)
        stopped = memhead("adapt", model, "rows.csv", "--out", "new", code=code)
    assert "goes on from new.adapting" in stopped.err
    assert not Path("new").exists()
    assert os.name != "posix" or not Path("new.adapting").stat().st_mode & 0o077
    monkeypatch.setattr("memhead.cli.adapting._SECONDS_BETWEEN_LINES", -1)
    done = memhead("adapt", model, "rows.csv", "--out", "new")
    assert "Resuming" in done.err
    assert "On 19 held-out rows, accuracy is" in done.out
    assert not list(Path().glob("*adapting*"))
    assert Path(model).read_bytes() == before
    assert "on 71 rows" in memhead("info", "new").out
    assert [it["action"] for it in Model.history("new")] == ["adapt"]
    assert "memhead adapt" in memhead("erase", "new", "--id", "0-1", "--yes").err
    assert "exists" in memhead("adapt", model, "rows.csv", "--out", "new", code=2).err


def test_without_a_gain_it_shows_its_progress_and_writes_nothing(memhead, model, monkeypatch):
    monkeypatch.setattr("memhead.nn._tuner._BACKBONE_RATE", 0.0)
    monkeypatch.setattr("memhead.nn._tuner._MOST_STEPS", 6)
    monkeypatch.setattr("memhead.cli.adapting._SECONDS_BETWEEN_LINES", -1)
    files = set(Path().iterdir())
    result = memhead("adapt", model, "rows.csv", "--out", "new", code=1)
    assert "s left" in result.err
    assert "Adapting does not help" in result.err
    assert set(Path().iterdir()) == files


def test_another_file_in_the_checkpoint_s_place_stays(memhead, model):
    Path("new.adapting").write_text("mine")
    refusal = memhead("adapt", model, "rows.csv", "--out", "new", code=2).err
    assert "checkpoint of memhead adapt" in refusal
    assert "goes on" not in refusal
    assert Path("new.adapting").read_text() == "mine"


def test_without_pytorch_it_names_the_extra(memhead, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install '.[torch]'" in memhead("adapt", model, "--out", "new", code=2).err


_WITHOUT_PYTORCH = """
import json, sys
sys.modules.update(torch=None, transformers=None, sentence_transformers=None)
from pathlib import Path
from memhead import Model
from memhead.export import export_onnx
with Model.edit(sys.argv[1]) as model:
    labels = model.predict(sys.argv[2:]).labels
    model.learn(["tax form"], ["taxes"], align=False)
export_onnx(model, Path(sys.argv[1] + ".onnx"))
print(json.dumps([labels, model.labels]))
"""


def test_a_copy_of_the_file_alone_works_without_pytorch(adapted, tmp_path):
    adapted.rebuild().save(tmp_path / "m")
    (tmp_path / "elsewhere").mkdir()
    copied = shutil.copy(tmp_path / "m", tmp_path / "elsewhere")
    texts = [row["text"] for row in rows(30, seed=1)]
    printed = subprocess.check_output([sys.executable, "-c", _WITHOUT_PYTORCH, copied, *texts])
    assert json.loads(printed) == [adapted.predict(texts).labels, [*adapted.labels, "taxes"]]


@pytest.mark.usefixtures("any_gain")
def test_the_guide_runs(memhead, bert, monkeypatch):
    monkeypatch.setattr("memhead.encoders.hub.DEFAULT_TEXT", str(bert))
    write("tickets.csv", rows(90))
    write("inbox.csv", rows(9, seed=1))
    lines = "".join(blocks("docs/reference/adapting.md", "sh")).splitlines()
    commands = [line.split()[1:] for line in lines if line.startswith("memhead ")]
    assert all(memhead(*command).out for command in commands)
    (program,) = blocks("docs/reference/adapting.md", "python")
    exec(program, {})
    assert Model.load("better.memhead").info()["adapted"]
