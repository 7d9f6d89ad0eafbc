"""A commit's files in a fresh folder. A reused folder would let stale builds and bytecode answer for it."""

import re
from dataclasses import replace
from pathlib import Path

from firstbad.envs.buildlog import last_error
from firstbad.envs.recipe import Commit
from firstbad.errors import OutsideError
from firstbad.git.client import Git, access
from firstbad.git.login import split_login
from firstbad.store.disk import FULL_DISK
from firstbad.system import processes
from firstbad.system.redact import redact

_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_DEEPEST = 3  # folders between the root and a project


def check_out(commit: Commit, folder: Path) -> None:
    """Clone a commit with its tags, because version generators ask git, and `git archive` rewrites files."""
    _must(folder.parent, "clone", "--shared", "--no-checkout", "--template=", "--", commit.repository, folder)
    _must(folder, "update-ref", "--no-deref", "HEAD", commit.sha)
    _must(folder, "read-tree", commit.sha)
    # Some mirrors leave out large files. A build rarely needs them, and fails by itself if it does.
    _must(folder, "checkout-index", "--all", "--force", "--index", unless="unable to read sha1 file")
    if (folder / ".gitmodules").exists():
        _add_submodules(commit, folder)
    for patch in commit.patches:
        (folder / ".git" / "patch").write_bytes(patch)
        _git(folder, "apply", "--ignore-whitespace", ".git/patch")  # changes nothing unless all of it fits


def project_folder(tree: Path, package: str, subdirectory: str | None) -> Path:
    """Where the package's own packaging is; the root, failing that."""
    if subdirectory:
        return tree / subdirectory
    spelt = _name_pattern(package)
    for depth in range(_DEEPEST + 1):
        for name in _PACKAGING:
            for file in sorted(tree.glob("*/" * depth + name)):
                if file.is_file() and spelt.search(file.read_text(errors="replace")):
                    return file.parent
    return tree


def has_project(commit: Commit, package: str) -> bool:
    """Whether `project_folder` would find the package, without checking anything out."""
    files = [f":(glob){'*/' * depth}{name}" for depth in range(_DEEPEST + 1) for name in _PACKAGING]
    grep = ("grep", "--no-color", "-h", "-i", "-E", "name *=", commit.sha, "--", *files)
    named = _git(Path(commit.repository), "--git-dir=.", *grep)
    return bool(_name_pattern(package).search(named.output))


def _name_pattern(package: str) -> re.Pattern[str]:
    return re.compile(r"(?i)\bname\s*=\s*['\"]?" + package.replace("-", "[-_.]") + r"(?![\w.-])")


def _add_submodules(commit: Commit, folder: Path) -> None:
    """Check out a commit's submodules.

    Those whose commits the repository has, as that of a working tree does, are not fetched.
    """
    repository, lacking = Path(commit.repository), []
    listed = _git(folder, "ls-files", "--stage", "-z").output
    for sha, path in re.findall(r"(?:^|(?<=\0))160000 (\w+) 0\t([^\0]+)", listed):
        if _git(folder, "cat-file", "-e", sha).code == 0:
            check_out(replace(commit, sha=sha, patches=()), folder / path)
        else:
            lacking.append(path)
    if not lacking:
        return
    origin, login = split_login(Git(repository).address or commit.repository.removesuffix("/.git"))
    _must(folder, "config", "remote.origin.url", origin)  # relative addresses start from there
    # Only a repository on this machine may name other folders of this machine.
    local = ["-c", "protocol.file.allow=always"] if origin.startswith(("/", "file:")) else []
    update = (*local, "submodule", "update", "--init", "--recursive", "--", *lacking)
    _git(folder, *update, **login | access(repository))  # one for the docs may be long gone


def _must(folder: Path, *arguments: str | Path, unless: str | None = None) -> None:
    done = _git(folder, *arguments)
    excused = unless and unless in done.output and not FULL_DISK.search(done.output)
    if done.code != 0 and not excused:
        raise OutsideError(
            f"git {arguments[0]} failed: {redact(last_error(done.output))}",
            "Check the repository and the free disk space, then run the same command to continue.",
        )


def _git(folder: Path, *arguments: str | Path, **variables: str) -> processes.Finished:
    plain = ["-c", "core.autocrlf=false", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0"]
    env = processes.inherited() | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", "LC_ALL": "C"}
    return processes.call(["git", *plain, *arguments], env | variables, folder)
