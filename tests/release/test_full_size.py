"""A stored model gets today's read-out, and is as accurate as it was."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from memhead import Model
from tests.release.full_size import scores, table, vectors

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = {
    f"{path.parent.name}/{name}": then
    for path in sorted(FIXTURES.glob("full-size-*/scores.json"))
    for name, then in json.loads(path.read_text()).items()
}


@pytest.fixture
def format_3(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "full-size-3", tmp_path, dirs_exist_ok=True))


@pytest.mark.parametrize("name", STORED)
def test_it_is_as_accurate_as_it_was_also_once_it_is_saved(name, tmp_path, memhead):
    shutil.copyfile(FIXTURES / name, path := tmp_path / "m")
    now, then = scores(Model.load(path), Path(name).name), STORED[name]
    assert now["right"] >= then["right"] - 0.01  # Two standard errors.
    assert now["unknown"] <= max(then["unknown"], 0.07) + 0.06  # The limit keeps about 93%.
    assert "from an earlier release" in memhead("align", path).err
    assert "from an earlier release" not in memhead("info", path).err
    assert scores(Model.load(path), Path(name).name) == now


def test_a_target_is_set_again_from_the_record(format_3, memhead):
    rows, labels = table(3000, 4)
    before = Path("table").read_bytes()
    found = Model.load("table").predict(rows)
    assert 0.3 < np.mean(~found.review) < 0.95
    assert np.mean((np.array(found.labels) == labels)[~found.review]) >= 0.9
    assert Path("table").read_bytes() == before
    memhead("align", "table")
    assert Model.load("table").predict(rows).review.tolist() == found.review.tolist()
    assert not Model.load("table").info()["target"]["stale"]


def test_with_no_record_all_rows_go_to_review_until_it_is_calibrated(format_3, caplog):
    model, (rows, _) = Model.load("vectors"), vectors(300, 4)
    assert model.predict(rows).review.all()
    assert "all rows go to review until its next lesson" in caplog.text
    model.calibrate(*vectors(2000, 3))
    assert model.info()["target"]["precision"] == 0.9
    assert not model.predict(rows).review.all()
