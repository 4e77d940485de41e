import importlib.util

import pytest


def pytest_ignore_collect():
    """Adapting needs the torch extra."""
    return True if importlib.util.find_spec("sentence_transformers") is None else None


@pytest.fixture(autouse=True, scope="module")
def _on_one_thread():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    from tests.adapt.making import bert_folder

    return bert_folder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def frozen(bert):
    from tests.adapt.making import learned

    return learned(bert)


@pytest.fixture(scope="session")
def adapted(frozen):
    from tests.adapt.making import adapted

    return adapted(frozen)


@pytest.fixture
def any_gain(monkeypatch):
    """For tests of the plumbing: a few steps, whose result is kept whether it helps or not."""
    monkeypatch.setattr("memhead.nn._tuner._MOST_STEPS", 6)
    monkeypatch.setattr("memhead.model.adapt.verdict._helps", lambda *_: True)
