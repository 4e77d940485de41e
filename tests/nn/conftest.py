import importlib.util

import pytest


class _Skipped(pytest.File):
    def collect(self):
        pytest.skip("needs the torch extra")


def pytest_pycollect_makemodule(module_path, parent):
    """Skip each module, without importing it, where PyTorch is not installed."""
    if importlib.util.find_spec("torch") is None:
        return _Skipped.from_parent(parent, path=module_path)
    return None


@pytest.fixture(autouse=True)
def _seeded_on_one_thread():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
