"""The interpreters, git and build tools that a machine happens to have."""

import base64
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil
import pytest

from firstbad.envs.buildlog import lacks_a_tool, last_error
from firstbad.envs.pythons import find_python, installed_pythons
from firstbad.envs.uv import Uv
from firstbad.errors import FirstbadError, InputError, UnreachableError
from firstbad.git.client import open_git
from firstbad.index.config import Indexes
from firstbad.store.cache import Cache
from kit.server import Reply, Server
from scenes import culprit, noted, plant, search


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("free", "ordinary"),
    [
        ("uv/cpython-3.40.2+freethreaded-linux-x86_64-gnu", "uv/cpython-3.40.1-linux-x86_64-gnu"),
        ("pyenv/versions/3.40.1t", "pyenv/versions/3.40.1"),
        ("conda", "usr"),
    ],
)
def test_a_free_threaded_python_is_passed_over(free, ordinary, tmp_path, world, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    monkeypatch.setenv("PATH", str(tmp_path / "conda/bin"))
    program(tmp_path / free / "bin/python3.40", "")
    program(tmp_path / "conda/lib/python3.40t/os.py", "")
    assert "3.40" not in installed_pythons()
    monkeypatch.setenv("PATH", f"{tmp_path}/conda/bin{os.pathsep}{tmp_path}/usr/bin")
    wanted = program(tmp_path / ordinary / "bin/python3.40", "")
    assert find_python("3.40", Uv(Cache(), Indexes())) == wanted


def test_a_python_that_only_says_so_itself_is_passed_over(tmp_path, world, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    program(tmp_path / "bin/python3.40", f"exec {sys.executable} -c \"import sys; sys.abiflags = 't'; $2\"")
    with pytest.raises(InputError, match="not installed"):
        find_python("3.40", Uv(Cache(), Indexes()))


def test_an_old_git_is_named_and_the_release_stands(library, tmp_path, monkeypatch):
    plant(library, 0, 0)
    program(
        tmp_path / "bin/git",
        f'[ "$1" = --version ] && echo git version 2.30.9 || exec {shutil.which("git")} "$@"',
    )
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    result = search(good="1.0", bad="2.0")
    assert result.changes[0].release.after == "2.0" and noted(result, "2.30 is too old. Install git 2.31")


@pytest.mark.parametrize("kind", ["blob:none", "tree:0", "work tree"])
def test_a_partial_clone_whose_remote_is_not_origin(library, tmp_path, kind, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    bad, clone = plant(library, 1, 1), tmp_path / "clone"
    git(
        tmp_path,
        "clone",
        "--origin=up.stream",
        f"--filter={kind if ':' in kind else 'blob:none'}",
        library.url,
        clone,
    )
    git(clone, "remote", "add", "origin", tmp_path / "my-fork")
    if kind == "work tree":
        git(clone, "worktree", "add", "--detach", clone := tmp_path / "linked")
    assert culprit(search(good="1.0", bad="2.0", repo=str(clone))) == bad


@pytest.mark.parametrize("partial", [True, False])
def test_a_clone_that_lacks_an_object_gets_gits_reason(library, tmp_path, partial):
    bad, clone = plant(library, 1, 1), library.path
    if partial:
        git(
            tmp_path, "clone", "--filter=blob:none", "--no-checkout", library.url, clone := tmp_path / "clone"
        )
        git(clone, "remote", "set-url", "origin", tmp_path / "gone")
    else:
        tree = library.git("rev-parse", f"{bad}^{{tree}}")
        (clone / ".git/objects" / tree[:2] / tree[2:]).unlink()
    with (
        open_git(str(clone), Path(), Cache(), offline=False) as opened,
        pytest.raises(FirstbadError) as raised,
    ):
        opened.fetch_commit(bad)
        opened("log", "--raw")
    assert ("does not appear to be a git repository" if partial else tree) in raised.value.cause
    assert "is incomplete" in raised.value.advice and isinstance(raised.value, UnreachableError) == partial


def test_a_clone_of_another_user_gets_gits_reason(library, monkeypatch):
    path = library.path
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with (
        pytest.raises(InputError, match=rf"(?s)dubious ownership.*safe\.directory {re.escape(str(path))}"),
        open_git(str(path), Path(), Cache(), offline=False),
    ):
        pass


@pytest.mark.parametrize(("user", "password"), [("me", "w0rd @/\\n$x'"), ("t0ken-w0rd", "")])
def test_a_login_is_in_no_arguments(library, tmp_path, user, password, monkeypatch):
    arguments, login = [], base64.b64encode(f"{user}:{password}".encode()).decode()

    def answer(path, headers):
        arguments.extend(
            word for process in psutil.Process().children(recursive=True) for word in process.cmdline()
        )
        if headers["Authorization"] != f"Basic {login}":
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        file = library.path / ".git" / urlsplit(path).path.removeprefix("/acme.git/")
        return Reply(200, file.read_bytes()) if file.is_file() else Reply(404)

    library.git("update-server-info")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    server = Server(0, answer)
    try:
        url = (
            f"http://{user}:{quote(password, safe='')}".removesuffix(":")
            + f"@127.0.0.1:{server.port}/acme.git"
        )
        with open_git(url, Path(), Cache(), offline=False) as opened:
            assert opened("rev-parse", "main") == library.sha()
    finally:
        server.stop()
    assert "remote-http" in " ".join(arguments) and "w0rd" not in " ".join(arguments)


MATURIN = """
💥 maturin failed
  Caused by: Cargo metadata failed. Does your crate compile with `cargo build`?
  Caused by: `cargo metadata` exited with an error:
Error: command ['{tree}/bin/maturin', 'pep517', 'build-wheel'] returned non-zero exit status 1
"""


@pytest.mark.parametrize(
    ("log", "reason", "hopeless"),
    [
        (
            "error: failed to get `ahash` as a dependency of package `a ({tree})`\n"
            "\nCaused by:\n  download failed\n\nCaused by:\n  [6] Could not resolve hostname" + MATURIN,
            "[6] Could not resolve hostname",
            True,
        ),
        (
            "error[E0635]: unknown feature `stdsimd`\n --> {tree}/lib.rs:9:4\n"
            "error: could not compile `ahash` (lib) due to 1 previous error" + MATURIN,
            "error[E0635]: unknown feature `stdsimd`",
            False,
        ),
        (
            "running build_rust\nerror: can't find Rust compiler\n\nTo update pip, run:",
            "error: can't find Rust compiler",
            True,
        ),
        (
            "{tree}/a.c:1:10: fatal error: ffi.h: No such file or directory\ncompilation terminated.\n"
            "make: *** [a.o] Error 1\nerror: command '/usr/bin/gcc' failed with exit code 1",
            "a.c:1:10: fatal error: ffi.h: No such file or directory",
            False,
        ),
        (
            "sh: 1: cmake: not found\nCalledProcessError: 'x' returned non-zero exit status 127.",
            "sh: 1: cmake: not found",
            False,
        ),
        ("Traceback:\n  ...\nFileNotFoundError: '{tree}/README.md'", "FileNotFoundError: 'README.md'", False),
    ],
)
def test_builds_that_fail_alike_give_the_same_first_hand_reason(log, reason, hopeless):
    assert {last_error(log.format(tree=f"/cache/builds/{key}/tree")) for key in "ab"} == {reason}
    assert lacks_a_tool(reason) == hopeless


def test_the_workflows_use_node_24_and_test_the_newest_python():
    text = "".join(path.read_text() for path in Path(__file__).parents[1].glob(".github/workflows/*.yml"))
    oldest = {"checkout": 5, "cache": 5, "setup-python": 6, "upload-artifact": 6, "download-artifact": 7}
    used = re.findall(r"uses: actions/([\w-]+)\S*@v(\d+)", text)
    assert used and [(name, major) for name, major in used if int(major) < oldest[name]] == []
    assert '"3.14"' in text
