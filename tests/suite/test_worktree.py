"""The working tree as a commit, and environments as ends. Neither may be touched."""

import json
import shutil
import subprocess

import pytest

from firstbad.errors import InputError
from firstbad.pinned.venvs import environment_named, interpreter_named, read_environment
from firstbad.project import worktree
from firstbad.project.worktree import commit_working_tree, project_folder
from kit import Library


def git(folder, *arguments):
    return subprocess.run(
        ["git", "-C", folder, *arguments], capture_output=True, check=True, text=True
    ).stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def state(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in folder.rglob("*")}


@pytest.fixture
def committed(tmp_path_factory):
    return lambda folder, *ignored: commit_working_tree(folder, tmp_path_factory.mktemp("git"), ignored)


@pytest.fixture
def acme(tmp_path):
    acme = Library(tmp_path / "acme")
    acme.commit({"gone.py": "", "folder/a": "", "twin": "same", ".gitignore": "*.log"})
    acme.tag("v1", annotated=True)
    return acme


def test_a_clean_tree_is_its_head(acme, committed):
    write(acme.path, {"a.log": "", "env/pyvenv.cfg": "", "env/x": "", "a/__pycache__/b": "", "out.xml": ""})
    tree = committed(acme.path, acme.path / "out.xml")
    assert tree.commit == tree.head == acme.sha()
    assert git(tree.repository, "describe") == "v1\n"


def test_every_kind_of_change_is_committed_and_the_clone_is_untouched(acme, committed):
    (acme.path / "gone.py").unlink()
    shutil.rmtree(acme.path / "folder")
    new = {"folder": "now a file", "a b/ü\n.py": "new", "copy": "same", "forced.log": "x", "twin": "staged"}
    write(acme.path, new)
    acme.git("add", "--force", "forced.log", "twin")
    write(acme.path, {"twin": "edited"})
    before = state(acme.path)

    tree = committed(acme.path)

    assert state(acme.path) == before
    assert git(tree.repository, "rev-parse", "HEAD^").strip() == tree.head == acme.sha()
    assert set(git(tree.repository, "ls-tree", "-rz", "--name-only", "HEAD").split("\0")[:-1]) == set(
        tree.paths
    )
    assert {name: git(tree.repository, "show", f"HEAD:{name}") for name in new} == new | {"twin": "edited"}
    assert "gone.py" not in tree.paths
    assert committed(acme.path).commit == tree.commit


@pytest.mark.parametrize("kind", ["shallow", "worktree", "no commit", "no git"])
def test_other_kinds_of_folder(kind, acme, committed, tmp_path):
    folder = tmp_path / "other one"
    if kind == "shallow":
        git(tmp_path, "clone", "--depth=1", acme.url, folder)
    elif kind == "worktree":
        git(acme.path, "worktree", "add", "--detach", folder)
    elif kind == "no commit":
        git(tmp_path, "init", folder)
    write(folder, {"sub/setup.py": "new"})
    tree = committed(folder / "sub" if kind != "no git" else folder)
    assert tree.paths == (("setup.py",) if kind != "no git" else ("sub/setup.py",))
    git(tmp_path, "clone", "--shared", tree.repository, "built")
    assert (tmp_path / "built/sub/setup.py").read_text() == "new"
    assert (tree.head is None) == kind.startswith("no ")


def test_too_much_untracked_data_is_refused(acme, committed, monkeypatch):
    monkeypatch.setattr(worktree, "MAX_BYTES", 10)
    write(acme.path, {"weights.bin": "x" * 11})
    with pytest.raises(InputError, match=r"the largest is weights\.bin"):
        committed(acme.path)


def test_the_project_is_the_nearest_within_the_clone(acme, tmp_path):
    write(acme.path, {"tests/requirements.txt": "", "plugin/setup.py": "", "plugin/a/b": ""})
    assert project_folder(acme.path / "tests") == acme.path
    assert project_folder(acme.path / "plugin/a") == acme.path / "plugin"
    write(tmp_path, {"setup.py": "", "empty/x": ""})
    with pytest.raises(InputError, match="is not a Python project"):
        project_folder(tmp_path / "empty")


def test_an_environment_is_read_without_running_it(tmp_path):
    def installed(site, name, version, **origin):
        info = f"{site}/site-packages/{name}-{version}.dist-info"
        write(tmp_path, {f"{info}/METADATA": f"Name: {name}\nVersion: {version}\n"})
        write(tmp_path, {f"{info}/direct_url.json": json.dumps(origin)} if origin else {})

    config = f"home = {tmp_path}/base/bin\ninclude-system-site-packages = true\nversion = 3.9.1\n"
    write(tmp_path, {"env/pyvenv.cfg": config, "env/lib/python3.9/site-packages/half-1.dist-info/RECORD": ""})
    installed("env/lib/python3.9", "Some_Name", "1.0")
    installed("env/lib/python3.9", "own", "0", url="file:///own", dir_info={"editable": True})
    installed("env/lib/python3.9", "conda", "3", url="file:///no/such/build", dir_info={})
    installed(
        "env/lib/python3.9",
        "tip",
        "2.dev0",
        url="https://me:pw@x.org/tip",
        vcs_info={"vcs": "git", "commit_id": "ab"},
    )
    installed("env/lib/python3.8", "stale", "1")
    installed("base/lib/python3.9", "some-name", "0.1")
    installed("base/lib/python3.9", "system", "5")

    assert (
        environment_named("env/", tmp_path)
        == environment_named("env/bin/python", tmp_path)
        == tmp_path / "env"
    )
    found = read_environment(tmp_path / "env")
    assert found.pins == {
        "conda": "3",
        "some-name": "1.0",
        "system": "5",
        "tip": "@ git+https://x.org/tip@ab",
    }
    assert (found.python, found.skipped) == ("3.9", ("own is an editable install, so it was left out.",))
    assert environment_named("base/bin/python3.9", tmp_path) is environment_named("x" * 999, tmp_path) is None


@pytest.mark.parametrize(
    ("end", "python"),
    [("python3.11", "3.11"), ("/usr/bin/python3.9", "3.9"), ("Python 3.12.1", "3.12"), ("3.11", None)],
)
def test_an_interpreter_as_an_end(end, python):
    assert interpreter_named(end) == python
