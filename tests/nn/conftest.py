import importlib.util

import pytest


def pytest_ignore_collect():
    """Every module here imports PyTorch, which is an extra."""
    return True if importlib.util.find_spec("torch") is None else None


@pytest.fixture(autouse=True)
def _seeded_on_one_thread():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
