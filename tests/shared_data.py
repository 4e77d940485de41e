"""Public data sets, which are kept outside the repository."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("MEMHEAD_DATA", Path(__file__).parents[2] / "shared" / "data"))


def shared_file(name):
    """Return the path of a data file, or skip the test where it is absent."""
    path = DATA / name
    if not path.exists():
        pytest.skip(f"needs {name} in the folder that MEMHEAD_DATA names")
    return path
