"""Every number that shapes an answer is in the file, so no later release can change one."""

import ast
import dataclasses
import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from memhead.heads.growing import (
    GrowingHead,
    aligned,
    confidence,
    deriving,
    examples,
    freezing,
    imputation,
    kriging,
    leave_one_out,
    legacy,
    local_kriging,
    outliers,
    readout,
    regression,
    scaling,
    trees,
)
from memhead.heads.growing.settings import ReadoutConstants
from tests.heads.growing.making import blobs, reloaded, taught

MODULES = [
    aligned,
    deriving,
    examples,
    legacy,
    outliers,
    regression,
    trees,
    confidence,
    freezing,
    imputation,
    kriging,
    leave_one_out,
    local_kriging,
    readout,
    scaling,
]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_the_read_out_has_no_numbers_of_its_own(module):
    """The few allowed are those of the equations. Sizes of blocks change no answer."""
    code = [
        statement
        for statement in ast.parse(inspect.getsource(module)).body
        if not ast.unparse(statement).partition(" =")[0].endswith(("_AT_ONCE", "_LANES"))
    ]
    found = {it.value for part in code for it in ast.walk(part) if isinstance(it, ast.Constant)}
    assert {value for value in found if isinstance(value, int | float)} <= {0, 0.5, 1, 2, 3}


@pytest.mark.parametrize("align", [False, True])
def test_a_stored_head_answers_as_it_did_when_every_default_has_changed(align, monkeypatch):
    def other(value):
        return tuple(map(other, value)) if isinstance(value, tuple) else value * 2

    lesson, (vectors, _) = blobs(400, 260, 10, apart=0.2), blobs(30, 260, 10, seed=1, apart=0.2)
    head = taught(*lesson, align=align)
    wanted = head.predict(vectors).probabilities
    changed = {name: other(value) for name, value in vars(ReadoutConstants()).items()}

    def later_constants(*stored):
        return ReadoutConstants(*stored) if stored else ReadoutConstants(**changed)

    monkeypatch.setattr("memhead.heads.growing.head.ReadoutConstants", later_constants)
    assert_array_equal(reloaded(head).predict(vectors).probabilities, wanted)
    assert not np.allclose(taught(*lesson, align=align).predict(vectors).probabilities, wanted)


def test_a_file_that_lacks_a_constant_is_refused():
    arrays, meta = taught(*blobs(30)).to_state()
    del meta["readout"]["reach"]
    with pytest.raises(KeyError, match="reach"):
        GrowingHead.from_state(arrays, meta)


def test_the_read_out_is_frozen():
    frozen = taught(*blobs(30), align=True).readout(np.float32)
    with pytest.raises(dataclasses.FrozenInstanceError):
        frozen.unknown_energy = 0
    for array in (frozen.folded_keys(), frozen.scaling.factors, frozen.aligned.table.weights):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
