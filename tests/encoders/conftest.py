import pytest


@pytest.fixture(autouse=True)
def graph_cache(tmp_path_factory, monkeypatch):
    """The folder of built graphs, which starts empty and is not the user's own."""
    assets = tmp_path_factory.mktemp("assets")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(assets))
    return assets / "memhead"
