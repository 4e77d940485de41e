import json
import stat

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from memhead import MemheadError
from memhead.storage import container, files


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "m.memhead"
    container.write(
        path, container.pack(2, {"a": np.arange(12.0).reshape(3, 4)}, {"labels": ["x", "é"]})
    )
    return path


def test_strided_and_empty_arrays_come_back_whole(tmp_path):
    grid = np.arange(24, dtype=np.float32).reshape(4, 6)
    arrays = {"strided": grid[:, ::2], "turned": grid.T, "empty": grid[:0], "scalar": np.array(2.0)}
    container.write(tmp_path / "m", container.pack(2, arrays, {}))
    stored = container.read(tmp_path / "m", 2)
    for name, array in arrays.items():
        assert_array_equal(stored.arrays[name], array, strict=True)


def test_every_cut_is_refused(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(MemheadError, match="cut short"):
            container.read(path, 2)


def test_every_flipped_byte_is_refused(path):
    content = path.read_bytes()
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(MemheadError):
            container.read(path, 2)


@pytest.mark.parametrize(
    "content", [b"text,label\n" * 20, safetensors.numpy.save({"weight": np.ones(30)})]
)
def test_a_foreign_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(MemheadError, match="is not a memhead model"):
        container.read(path, 2)


def test_a_newer_format_is_refused(path):
    path.write_bytes(safetensors.numpy.save({}, {"memhead": json.dumps({"format": 99})}))
    with pytest.raises(MemheadError, match=r"format 99.*Upgrade"):
        container.read(path, 2)


def test_a_save_keeps_the_mode_and_follows_a_link(path):
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    container.write(link, container.pack(2, {}, {"new": True}))
    assert link.is_symlink()
    assert container.read(path, 2).meta == {"new": True}
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_failed_write_leaves_the_old_file_alone(path):
    def fail_midway():
        with files.replacing(path) as file:
            file.write(b"half")
            raise OSError("disk full")

    before = path.read_bytes()
    with pytest.raises(OSError, match="disk full"):
        fail_midway()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
