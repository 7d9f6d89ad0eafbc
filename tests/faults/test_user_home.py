"""Commands leave the user's home as it was, and nothing in it carries over from one version to the next."""

import tarfile

import pytest

from firstbad.probe import home as homes
from kit import Library, run_firstbad
from scenes import GENERATED

CACHING = """
import pathlib
(pathlib.Path.home() / ".kitrc").write_text("")
cached = pathlib.Path.home() / ".kit_x/value"
if not cached.exists():
    cached.write_text("{}")
VALUE = int(cached.read_text())
"""


@pytest.fixture
def culprit(library, script, tmp_path, monkeypatch):
    library.commit(module=CACHING.format(1))
    library.release("1.0", files=GENERATED)
    library.commits(1)
    sha = library.commit(module=CACHING.format(2))
    library.release("1.1", files=GENERATED)
    script("import acme\nassert acme.VALUE == 1\n")
    home = tmp_path / "user"
    (home / ".kit_x").mkdir(parents=True)
    (home / ".kitrc").write_text("mine")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("FIRSTBAD_CACHE_DIR", str(home / ".cache/firstbad"))
    yield sha
    assert ((home / ".kitrc").read_text(), list((home / ".kit_x").iterdir())) == ("mine", [])


def test_a_library_that_caches_in_the_home_is_searched_rightly(culprit, search):
    assert search() == culprit


@pytest.mark.skipif(not homes.can_guard(), reason="needs seccomp")
def test_a_shell_has_a_home_of_its_own(culprit, tmp_path):
    code = f"import acme; open({str(tmp_path / 'user/.kitrc')!r}, 'w'); print(acme.VALUE)"
    done = run_firstbad("shell", "case.py", "1.1", "--package=acme", "--", "python", "-c", code)
    assert done.out == "2\n", done.err


BACKEND = """
import pathlib
from kitbuild import *
(pathlib.Path.home() / ".kitrc").write_text("")
"""
PYPROJECT = """
[build-system]
requires = ["kitbuild"]
build-backend = "backend"
backend-path = ["."]
[project]
name = "old"
version = "1.0"
dependencies = []
"""


@pytest.mark.parametrize("source", ["commit", "command", "sdist"])
def test_a_build_has_a_home_of_its_own(culprit, index, tmp_path, source):
    old = Library(tmp_path / "old", "old")
    sha = old.commit({"backend.py": BACKEND, "pyproject.toml": PYPROJECT}, module="print('built')")
    with tarfile.open(tmp_path / "old-1.0.tar.gz", "w:gz") as archive:
        archive.add(old.path, "old-1.0")
    index.publish_file(tmp_path / "old-1.0.tar.gz")
    end = ["1.0"] if source == "sdist" else [sha, f"--repo={old.url}"]
    end += ["--build=echo > ~/.kitrc"] * (source == "command")
    done = run_firstbad("shell", "case.py", *end, "--package=old", "--", "python", "-c", "import old")
    assert done.out == "built\n", done.err
