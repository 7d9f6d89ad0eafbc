"""Fixtures for tests that leave the process. None is automatic, so pure tests pay nothing."""

import os
from textwrap import dedent

import pytest
from hypothesis import HealthCheck, settings

from kit import Index, Library, run_firstbad

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as index:
        yield index


@pytest.fixture
def world(tmp_path, index, monkeypatch):
    """An empty working folder, empty caches, and no index but the one on loopback."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "FIRSTBAD_")) or name == "PYTHONDONTWRITEBYTECODE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("FIRSTBAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "user-uv-cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user-config"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("FIRSTBAD_TORCH_CPU_INDEX", "")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def library(tmp_path, index, world):
    """`acme`, which releases to `index`."""
    return Library(tmp_path / "acme", index=index)


@pytest.fixture
def script(world):
    """Writes a file into the working folder, dedented, and returns its path."""

    def write(text, name="case.py"):
        path = world / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def firstbad(world):
    """Runs the command in the working folder."""
    return run_firstbad


@pytest.fixture
def nowhere(tmp_path, monkeypatch):
    """All that a search on fakes needs: an empty working folder, and no Python to download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
