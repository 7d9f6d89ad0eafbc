"""A project with twelve red tests and three causes: an own commit, a release and a lock-file bump."""

import importlib.metadata
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from kit.index import Index
from kit.library import Library

_CODE = """\
import floating
import locked


def own(n):
    return n{own}


def through_floating(n):
    return floating.same(n)


def through_locked(n):
    return locked.same(n)
"""
_TESTS = """\
import pytest

from acme import {name}


@pytest.mark.parametrize("n", range(4))
def test_it(n):
    assert {name}(n) == n
"""
WORKS, BROKEN = "def same(n):\n    return n\n", "def same(n):\n    return n + 1\n"


@dataclass(frozen=True)
class Planted:
    acme: Library
    own: str  # the commit that broke tests/test_own.py
    bump: str  # the commit that locked `locked` 1.3, after 1.2 had broken tests/test_locked.py
    locked: str  # the commit of `locked` that did
    floating: str  # the commit in `floating` 1.2 that broke tests/test_floating.py


def publish_pytest(index: Index, name: str = "pytest") -> None:
    """The pytest that is running, with what it needs, so that no test leaves loopback."""
    found = importlib.metadata.distribution(name)
    needs = [
        r for r in map(Requirement, found.requires or ()) if not r.marker or r.marker.evaluate({"extra": ""})
    ]
    code = [file for file in found.files or () if file.suffix == ".py" and ".." not in file.parts]
    # Of Pygments' 300 modules, pytest imports a dozen.
    code = [
        f for f in code if f.parent.name != "lexers" or f.stem in ("__init__", "_mapping", "python", "diff")
    ]
    files = {file.as_posix(): file.read_binary() for file in code}
    index.publish(name, found.version, files, requires=map(str, needs), uploaded="2015-01-01")
    index.last_upload = max(index.last_upload, index.last_upload.replace(year=2023, month=12, day=31))
    for need in needs:
        publish_pytest(index, need.name)


def dependency(folder: Path, name: str, index: Index) -> Library:
    """One whose releases 1.0 and 1.1 work, and whose metadata leads to its repository."""
    library = Library(folder / name, name, index=index)
    pyproject = f'{library.read(library.pyproject)}\n[project.urls]\nSource = "{library.url}"\n'
    library.commit({library.pyproject: pyproject}, module=WORKS)
    library.release("1.0")
    library.release("1.1")
    return library


def break_in_1_2(library: Library) -> str:
    library.commits(2)
    culprit = library.commit(module=BROKEN)
    library.commits(2)
    library.release("1.2")
    library.release("1.3")
    return culprit


def plant(folder: Path, index: Index) -> Planted:
    publish_pytest(index)
    locked, floating = dependency(folder, "locked", index), dependency(folder, "floating", index)
    acme = Library(folder / "acme", start=index.next_upload)
    tests = {"test_own": "own", "test_floating": "through_floating", "test_locked": "through_locked"}
    files = {f"tests/{file}.py": _TESTS.format(name=name) for file, name in tests.items()}
    files |= {"tests/test_green.py": "def test_green():\n    pass\n", "requirements.txt": "locked==1.1\n"}
    files[acme.pyproject] = acme.read(acme.pyproject) + '\n[dependency-groups]\ntest = ["pytest"]\n'
    acme.commit(files, module=_CODE.format(own=""), requires=["floating", "locked"])
    acme.commits(8)
    own = acme.commit(module=_CODE.format(own=" + 1"), message="Count from one")
    acme.commits(3)
    index.last_upload = index.next_upload
    in_locked = break_in_1_2(locked)
    bump = acme.commit({"requirements.txt": "locked==1.3\n"}, "Update the lock file", date=index.next_upload)
    acme.commits(2)
    index.last_upload = index.next_upload
    return Planted(acme, own, bump, in_locked, break_in_1_2(floating))
