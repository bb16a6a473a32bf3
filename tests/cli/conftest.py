import pytest


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NETLOUPE_DATA_DIR", str(tmp_path / "own"))
    return tmp_path
