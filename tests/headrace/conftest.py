import pytest


@pytest.fixture
def profiles_file(tmp_path, monkeypatch):
    """It does not exist yet."""
    monkeypatch.setenv("HEADRACE_PROFILES_FILE", str(path := tmp_path / "config/profiles.json"))
    return path
