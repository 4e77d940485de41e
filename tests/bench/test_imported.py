"""What a researcher is told when their own method fails."""

import sys

import numpy as np
import pytest

from memhead import MemheadError
from memhead.bench.competitors.imported import Imported

FAULTY = """
class Mine:
    def partial_fit(self, X, y):
        return self.missing
"""


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    (tmp_path / "faulty_method.py").write_text(FAULTY)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("faulty_method", None)


@pytest.mark.parametrize("path", ["faulty_method:Mine", "faulty_method.Mine"])
def test_a_fault_is_traced_to_its_line(faulty, path):
    with pytest.raises(MemheadError, match=r"faulty_method\.py, line 4: return self\.missing"):
        Imported(path, 2, 0, {}).partial_fit(np.zeros((1, 2)), np.zeros(1, int))


def test_a_wrong_name_is_told_the_form(faulty):
    with pytest.raises(MemheadError, match="module:name"):
        Imported("faulty_method:Other", 2, 0, {})
