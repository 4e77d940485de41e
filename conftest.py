"""How the examples in docstrings are run."""

import doctest
import os

import pytest


@pytest.fixture(autouse=True)
def _as_a_reader_would(request):
    """Give an example an empty folder. One that imports memhead must import all that it uses."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        example = request.node.dtest
        if any(line.source.startswith("from memhead") for line in example.examples):
            example.globs = {"__name__": "__main__"}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip an example whose encoder cannot be fetched, but not in CI, which must provide it."""
    try:
        return (yield)
    except doctest.UnexpectedException as error:
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        if "could not be fetched" in str(error.exc_info[1]) and not in_ci:
            pytest.skip("needs the default encoder from huggingface.co")
        raise
