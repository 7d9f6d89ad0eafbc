import pytest

import firstbad as api
from firstbad.cases.settings import Settings
from firstbad.envs.uv import Uv
from firstbad.index.config import find_indexes
from firstbad.store.cache import Cache
from scenes import GENERATED


@pytest.fixture
def culprit(library, script):
    """`acme` breaks between 1.0 and 1.1, as `case.py` shows."""
    library.commit(module="VALUE = 1")
    library.release("1.0", files=GENERATED)
    library.commits(1)
    sha = library.commit(module="VALUE = 2")
    library.release("1.1", files=GENERATED)
    script("import acme\nassert acme.VALUE == 1\n")
    return sha


@pytest.fixture
def search(culprit, library):
    """Searches in this process. Returns the commit or, with `stop_at="release"`, the release."""

    def run(case="case.py", **options):
        given = {"package": "acme", "good": "1.0", "bad": "1.1", "repo": library.url} | options
        result = api.run(case, **given)
        assert result.status == "found", result.notes
        assert {step.outcome for step in result.steps} == {"pass", "failure"}, result.steps
        (change,) = result.changes
        return (change.commit or change.release).after

    return run


@pytest.fixture
def arguments(culprit, library):
    """The same search as a command line."""
    return ["run", "case.py", "--package=acme", "--good=1.0", "--bad=1.1", f"--repo={library.url}", "--json"]


@pytest.fixture
def cache(world):
    return Cache()


@pytest.fixture
def uv(cache, monkeypatch):
    """Without its retries, which take seconds."""
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return Uv(cache, find_indexes(Settings()))
