"""What is installed is exactly what is named, from one commit where packages belong together."""

import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from firstbad.cases.settings import Settings
from firstbad.envs.bytecode import Bytecode
from firstbad.envs.layers import Isolation, environment
from firstbad.envs.recipe import Commit, Recipe, Release, Untestable
from firstbad.envs.uv import Uv
from firstbad.envs.venvs import make_venv, site_of
from firstbad.index.config import Indexes, find_indexes
from firstbad.probe.machine import LocalMachine
from firstbad.store.cache import Cache
from kit import Library
from scenes import BROKEN, WORKS, culprit, publish, releases, search


def test_no_build_is_run_under_the_name_of_another(index, world):
    publish(index, {"2.1": WORKS, "2.2": WORKS, "2.2+cu1": BROKEN, "2.3": BROKEN})
    assert releases(search(good="2.1", bad="2.3", stop_at="release")) == [("acme", "broke", "2.2", "2.3")]
    assert releases(search(good="2.2", bad="2.2+cu1", stop_at="release")) == [
        ("acme", "broke", "2.2", "2.2+cu1")
    ]


def test_the_package_under_test_wins_over_a_dependency_with_the_same_files(index, world):
    files = [f"acme/m{n}.py" for n in range(300)]
    index.publish("fork", "1.0", dict.fromkeys([*(f"{n}/a.py" for n in range(500)), *files], "fork"))
    index.publish("acme", "1.0", dict.fromkeys(files, "acme"))
    uv, python = Uv(Cache(), find_indexes(Settings())), f"3.{sys.version_info.minor}"
    recipe = Recipe(python, uv.indexes, (), "acme", Release("1.0"), pins={"fork": "1.0"}, exact=True)
    with environment(recipe, Isolation.LAYERED, uv, Bytecode(uv.cache)) as made:
        assert {(made.site / path).read_text() for path in files} == {"acme"}


def test_a_source_archive_that_uv_rejects_is_that_releases_fault(tmp_path, index, resolved):
    with tarfile.open(tmp_path / "old-1.0.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("old-1.0/Icon\r"))
    index.publish_file(tmp_path / "old-1.0.tar.gz")
    with pytest.raises(Untestable):
        resolved("old")


def test_a_past_day_builds_a_source_archive_with_its_own_tools(tmp_path, index, world):
    index.publish(
        "tool", "1.0", {"tool.py": "from kitbuild import *"}, requires=["kitbuild"], uploaded="2020-01-01"
    )
    index.publish("tool", "2.0", {"tool.py": "raise SystemExit('too old')"}, uploaded="2022-01-01")
    (tmp_path / "old-1.0/src").mkdir(parents=True)
    (tmp_path / "old-1.0/src/old.py").touch()
    (tmp_path / "old-1.0/pyproject.toml").write_text(
        '[build-system]\nrequires = ["tool"]\nbuild-backend = "tool"\n'
        '[project]\nname = "old"\nversion = "1.0"\n'
    )
    archive = shutil.make_archive(str(tmp_path / "old-1.0"), "gztar", tmp_path, "old-1.0")
    index.publish_file(Path(archive), uploaded="2020-02-01")
    uv, python = Uv(Cache(), find_indexes(Settings())), f"3.{sys.version_info.minor}"

    make_venv(tmp_path / "then", python, ["old==1.0"], uv, as_of="2021-01-01T00:00:00Z")

    assert (site_of(tmp_path / "then", python) / "old.py").exists()
    with pytest.raises(Untestable, match="too old"):
        make_venv(tmp_path / "now", python, ["old==1.0"], uv)


def test_a_source_archive_is_fetched_once_from_an_index_with_no_cache_headers(tmp_path, index, resolved):
    old = Library(tmp_path / "old", "old")
    old.commit(module="")
    old.release("1.0")
    with tarfile.open(tmp_path / "old-1.0.tar.gz", "w:gz") as archive:
        archive.add(old.path, "old-1.0")
    index.publish_file(tmp_path / "old-1.0.tar.gz")
    assert resolved("old") == resolved("old") == {"old": "1.0"}
    assert sum(path.endswith(".tar.gz") for path in index.requests) == 1


@pytest.mark.slow
def test_unpublished_siblings_come_from_the_same_commit(tmp_path, index, world):
    acme = Library(tmp_path / "acme", index=index, subdirectory="sdk")

    def sibling(name, version, module, requires=()):
        project = f'[project]\nname = "{name}"\nversion = "{version}"\ndependencies = {list(requires)}\n'
        system = '[build-system]\nrequires = ["kitbuild"]\nbuild-backend = "kitbuild"\n'
        return {f"libs/{name}/pyproject.toml": system + project, f"libs/{name}/src/{name}.py": module}

    def release(version, module):
        index.publish("api", version, {"api.py": module})
        acme.commit(requires=[f"api=={version}"], files=sibling("api", version, module))
        acme.release(version, repository=acme.url)

    index.publish("outside", "1", {"outside.py": ""})
    acme.commit(module="from api import total")
    release("1.0", WORKS)
    files = sibling("api", "2.0.dev0", "from core import total", ["core==2.0.dev0"])
    acme.commit(
        files | sibling("core", "2.0.dev0", f"import outside\n{WORKS}", ["outside"]),
        requires=["api==2.0.dev0"],
    )
    acme.commits(1)
    bad = acme.commit({"libs/core/src/core.py": BROKEN})
    acme.commits(1)
    release("2.0", BROKEN)
    assert culprit(search(good=acme.sha("v1.0"), bad=acme.sha("v2.0"), repo=acme.url)) == bad


@pytest.mark.parametrize("backend", ["kitbuild", None])
def test_another_package_is_held_at_a_commit(tmp_path, index, world, backend):
    publish(index, {"1": "import mine", "2": ""}, requires=["mine>=9"])
    publish(index, {"1": ""}, name="tool")
    mine = Library(tmp_path / "mine", "mine", backend=backend)
    sha = mine.commit(module="import tool", requires=backend and ["acme", "tool; extra == 'test'"])
    others = {"mine": Commit(sha, "2024-06-01T00:00:00Z", str(mine.path / ".git"))}
    recipe = Recipe(
        f"3.{sys.version_info.minor}", Indexes(default=index.url), ("mine[test]",), "acme", Release("1")
    )
    machine = LocalMachine(Cache())
    exact = machine.resolve(
        replace(recipe, others=others, pins={} if backend else {"tool": "1"}), Isolation.LAYERED
    )
    assert exact.versions == {"acme": "1", "tool": "1"} and exact.key != replace(exact, others={}).key
    with machine.environment(exact, Isolation.LAYERED) as env:
        assert subprocess.run([env.venv / "bin/python", "-Bc", "import acme; acme.mine.tool"]).returncode == 0
