"""An index that is down, slow, truncating or refusing."""

import sys
from contextlib import closing

import pytest

from firstbad.envs.recipe import Untestable
from firstbad.envs.venvs import make_venv
from firstbad.errors import OutsideError
from firstbad.index import catalog as catalogs
from firstbad.index.config import Indexes
from firstbad.store.records import Records

FAULTS = [401, 403, 429, 503, "truncate", "drop"]
PYTHON = f"3.{sys.version_info.minor}"


@pytest.fixture
def catalog(index, cache, monkeypatch):
    monkeypatch.setattr(catalogs, "_PAUSES", (0, 0, 0))
    with closing(Records(cache)) as records:
        yield catalogs.Catalog(Indexes(default=index.url), records)


@pytest.mark.parametrize("fault", [429, 503, "truncate", "drop"])
def test_passing_trouble_is_retried(catalog, index, fault):
    index.fail(fault, times=2)
    (release,) = catalog.releases("kitbuild")
    assert release.files[0].url == index.url.replace("simple", f"files/{release.files[0].name}")


@pytest.mark.parametrize("fault", [*FAULTS, "slow", "down"])
def test_lasting_trouble_is_named_and_not_remembered(catalog, index, fault, monkeypatch):
    index.stop() if fault == "down" else index.fail(fault)
    with monkeypatch.context() as patch, pytest.raises(OutsideError, match=rf"answered {fault}|no usable"):
        patch.setattr(catalogs, "_SECONDS_TO_ANSWER", 0.05 if fault == "slow" else 30)
        catalog.releases("kitbuild")
    index.heal()
    index.start()
    assert catalog.recent("kitbuild", ())


@pytest.mark.parametrize("path", ["/simple/", "/files/"])
def test_no_fault_makes_an_install_or_a_build_untestable(uv, index, library, tmp_path, path):
    make_venv(tmp_path / "venv", PYTHON, (), uv)
    for fault in FAULTS:
        index.fail(fault, path)
        with pytest.raises(OutsideError):
            uv("pip", "install", "--python", tmp_path / "venv", "kitbuild")
        with pytest.raises(OutsideError):
            uv("build", "--wheel", "--python", tmp_path / "venv", library.path)
        index.heal()


def test_a_candidates_own_faults_are_not_the_indexes(uv, index, library):
    build = ("build", "--wheel", "--python", sys.executable)
    backend = "import sys\nsys.exit('error: failed to fetch the frobnicator: timed out')"
    project = '[build-system]\nrequires = [{}]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    library.commit({"pyproject.toml": project.format(""), "backend.py": backend})
    with pytest.raises(Untestable, match=r"does not build: .*frobnicator"):
        uv(*build, library.path)
    library.commit({"pyproject.toml": project.format(f'"old @ {index.url}/old-1-py3-none-any.whl"')})
    with pytest.raises(Untestable, match="404"):
        uv(*build, library.path)


def test_a_search_stops_at_each_outage_and_stores_none(search, culprit, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    for fault, path in (("truncate", "/files/acme-1.0"), (503, "kitbuild")):
        index.fail(fault, path)
        with pytest.raises(OutsideError, match="same command continues"):
            search()
        index.heal()
    assert search() == culprit


def test_an_outage_during_a_build_command_is_no_outcome(search, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    index.fail(503, "tool")
    with pytest.raises(OutsideError, match="503"):
        search(build="uv pip install tool")


def test_offline_works_from_the_cache_alone(search, culprit, index, library, arguments, firstbad):
    cold = firstbad(*arguments, "--offline")
    assert (cold.code, "without --offline" in cold.err, index.requests) == (3, True, [])
    assert search() == culprit
    url, index.requests = library.url, []
    library.path.rename(library.path.with_name("moved"))
    assert search(offline=True, repo=url) == culprit
    assert index.requests == []
