"""The kit is what the other tests take it for, in the eyes of real uv and real git."""

import subprocess
import sys
import zipfile
from datetime import datetime, timedelta

import pytest
import requests
from uv import find_uv_bin

from kit import Library, kitbuild
from kit.index import JSON

EXTENSION = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "compiled"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def uv(*arguments):
    return run(find_uv_bin(), *arguments, "--python", sys.executable)


def get(url, **headers):
    return requests.get(url, headers={"Accept": JSON, **headers}, timeout=30)


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize(
    ("html", "metadata", "options", "expected"),
    [(False, False, ["--exclude-newer=2024-01-02T00:00:00Z"], "1"), (True, True, [], "2")],
)
def test_uv_installs_from_the_index(world, index, html, metadata, options, expected):
    index.html, index.metadata = html, metadata
    index.publish("Some.Dep", "1", {"dep.py": "print(1)"})
    index.publish("Some.Dep", "2", {"dep.py": "print(2)"})
    index.publish("Some.Dep", "3", {"dep.py": "print(3)"}, yanked="broken")
    index.publish("Some.Dep", "4", {"dep.py": "print(4)"}, requires_python=">=3.99")
    index.publish("app", "1", {"app.py": "import dep"}, requires=["some-dep"], uploaded="2020-01-01")
    index.publish("Some.Dep", "5", {"dep.py": "print(5)"}, tag="py2-none-any")
    uv("pip", "install", "--target", ".", "app", *options)
    assert run(sys.executable, "-m", "app") == expected
    assert any(path.endswith(".metadata") for path in index.requests) == metadata


@pytest.mark.parametrize("options", [{}, {"layout": "flat", "subdirectory": "python"}])
def test_a_release_is_the_wheel_that_its_commit_builds(tmp_path, world, index, options):
    acme = Library(tmp_path / "acme", index=index, **options)
    settings = '[tool.kitbuild]\nexclude = ["*.txt"]\nversion-file = "acme/_version.py"\n'
    files = {acme.pyproject: acme.read(acme.pyproject) + settings, f"{acme.package}/notes.txt": ""}
    acme.commit(files, module="VALUE = 1", requires=["dep>=1"])
    acme.release("1.0")
    uv("build", "--wheel", "--out-dir", ".", (acme.path / acme.pyproject).parent)
    built = contents("acme-1.0-py3-none-any.whl")
    assert built == contents(index.folder / "acme-1.0-py3-none-any.whl")
    assert built["acme/_version.py"] == b'__version__ = "1.0"\n'
    assert b"Requires-Dist: dep>=1" in built["acme-1.0.dist-info/METADATA"]
    assert "acme/notes.txt" not in built


def test_c_files_become_extension_modules(library):
    library.commit({"src/acme/fast.c": EXTENSION})
    uv("pip", "install", "--target", ".", library.path)
    assert run(sys.executable, "-c", "import acme.fast; print(acme.fast.__doc__)") == "compiled"


def test_the_backend_reads_its_settings_without_tomllib(library, monkeypatch):
    text = library.read("pyproject.toml") + '[tool.kitbuild]  # why\nexclude = [\n  "a=b",\n]\n'
    expected = kitbuild.parse_toml(text)
    monkeypatch.setitem(sys.modules, "tomllib", None)
    assert kitbuild.parse_toml(text) == expected


def test_git_accepts_a_history_with_merges_and_picks(library):
    library.commit(module="A = 1\n\n\nB = 1\n")
    library.release("1.0", annotated=True)
    library.branch("topic")
    library.branch("stable", "v1.0")
    culprit = library.commit(module="A = 2\n\n\nB = 1\n", branch="topic")
    library.commits(2, "topic")
    library.commit({"src/acme.txt": "sorted before the folder"}, module="A = 1\n\n\nB = 2\n")
    shas = library.commits(128)
    merge = library.merge("topic")
    library.cherry_pick(culprit, "stable")

    assert library.git("fsck", "--strict") == library.git("status", "--short") == ""
    assert library.git("rev-list", "--first-parent", "-129", "main").split() == [merge, *reversed(shas)]
    assert (library.path / "src/acme/__init__.py").read_text() == "A = 2\n\n\nB = 2\n"
    assert f"(cherry picked from commit {culprit})" in library.git("log", "-1", "stable")
    library.commit({"src/acme.txt": None})
    assert not (library.path / "src/acme.txt").exists()
    run("git", "clone", "--filter=blob:none", library.url, "clone")
    assert run("git", "-C", "clone", "describe").startswith("v1.0-134-")


def test_a_conflict_must_be_settled(library):
    library.branch("topic")
    library.commit(module="A = 1", branch="topic")
    library.commit(module="A = 2")
    with pytest.raises(ValueError, match="Both sides change"):
        library.merge("topic")
    library.merge("topic", files={"src/acme/__init__.py": "A = 3"})
    assert library.read("src/acme/__init__.py") == "A = 3"


def test_dates_advance_and_uploads_follow_their_commits(library, index):
    releases = [library.release("1"), library.release("2", tag=None, uploaded="2024-06-01")]
    library.commits(3)
    dates = dict(line.split() for line in library.git("log", "--reverse", "--format=%H %cI").splitlines())
    assert list(dates.values()) == sorted(set(dates.values()))
    for sha, file in zip(releases, get(f"{index.url}/acme/").json()["files"], strict=True):
        delay = datetime.fromisoformat(file["upload-time"]) - datetime.fromisoformat(dates[sha])
        assert delay == timedelta(minutes=1)
    assert library.git("tag") == "v1"


def test_ranges(index):
    wheel = index.publish("acme", "1", {})
    url = f"{index.url}/../files/{wheel.name}"
    assert get(url, Range="bytes=-5").content == wheel.read_bytes()[-5:]
    assert get(url, Range="bytes=2-4").content == wheel.read_bytes()[2:5]
    assert get(url, Range="bytes=99999-").status_code == 416


def test_faults_come_and_go(index):
    page = f"{index.url}/kitbuild/"
    index.fail(429, match="other")
    index.fail(503, times=2)
    assert [get(page).status_code for _ in range(3)] == [503, 503, 200]
    for fault, error in [
        ("drop", requests.ConnectionError),
        ("truncate", requests.exceptions.ChunkedEncodingError),
        ("slow", requests.ReadTimeout),
    ]:
        index.fail(fault)
        with pytest.raises(error):
            requests.get(page, timeout=0.05 if fault == "slow" else 30)
        index.heal()
    index.require_login("user", "secret")
    assert get(page).status_code == 401
    assert get(page.replace("//", "//user:secret@")).ok


def test_a_stopped_index_drops_open_connections_and_restarts_in_place(index):
    page = f"{index.url}/kitbuild/"
    with requests.Session() as session:
        assert session.get(page).ok
        index.stop()
        with pytest.raises(requests.ConnectionError):
            session.get(page)
        index.start()
        assert session.get(page).ok
