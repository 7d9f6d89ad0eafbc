"""A library with a real git history, and releases that agree with it."""

import json
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from kit import kitbuild
from kit.index import Index, When, moment
from kit.objects import Objects, git

Content = str | bytes | None  # None deletes
Tree = dict[str, bytes]

_TICK = timedelta(minutes=1)
_BACKENDS = {"kitbuild": "kitbuild", "setuptools": "setuptools.build_meta"}
_CONFIG = """\
[uploadpack]
    allowFilter = true
    allowAnySHA1InWant = true
[user]
    name = Kit
    email = kit@example.invalid
"""


@dataclass(frozen=True)
class _Commit:
    tree: Tree
    parents: tuple[str, ...]
    message: str
    date: datetime


class Library:
    """A repository whose `main` starts with one commit, `root`: an empty package at version 0.

    Paths are relative to the repository's root; `package` is the package's folder. A `branch` is `main`
    unless named. Each commit is dated a minute after the previous commit or upload, whichever is later.
    """

    def __init__(
        self,
        folder: Path,
        name: str = "acme",
        index: Index | None = None,
        backend: Literal["kitbuild", "setuptools"] | None = "kitbuild",
        layout: Literal["src", "flat"] = "src",
        subdirectory: str = "",
        start: When | None = None,
    ) -> None:
        self.name = name
        self.index = index
        self._prefix = f"{subdirectory.strip('/')}/" if subdirectory else ""
        self.package = self._prefix + {"src": "src/", "flat": ""}[layout] + kitbuild.module_name(name)
        self.pyproject = f"{self._prefix}pyproject.toml"
        self._counter = f"{self.package}/_counter.py"
        self._folder = Path(folder).absolute()
        self._objects = Objects(self._folder)
        self._commits: dict[str, _Commit] = {}
        self._branches: dict[str, str] = {}
        self._tags: dict[str, str] = {}
        self._checked_out = ""
        self._clock = moment("2023-12-31")

        self._folder.mkdir(parents=True, exist_ok=True)
        git(self._folder, "init", "--quiet", "--template=", "--initial-branch=main")
        with (self._folder / ".git/config").open("a") as config:
            config.write(_CONFIG)
        files = {f"{self.package}/__init__.py": "", self._counter: "COUNT = 0\n"}
        if backend:
            files[self.pyproject] = (
                f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{_BACKENDS[backend]}"\n\n'
                f'[project]\nname = "{name}"\nversion = "0"\ndependencies = []\n'
            )
        self.root = self._move("main", self._add(_changed({}, files), (), f"Start {name}", start))

    @property
    def path(self) -> Path:
        """An ordinary clone, with the newest commit of `main` checked out."""
        if self._checked_out != self.sha():
            git(self._folder, "read-tree", "--reset", "-u", "HEAD")
            self._checked_out = self.sha()
        return self._folder

    @property
    def url(self) -> str:
        """Always up to date, and open to partial clones."""
        return self._folder.as_uri()

    def git(self, *arguments: str) -> str:
        """What git prints. Commits made this way are unknown to the other methods."""
        return git(self.path, *arguments).decode().strip()

    def sha(self, ref: str | None = None) -> str:
        """The commit of a branch, a tag or a full hash."""
        ref = ref or "main"
        return ref if ref in self._commits else (self._tags | self._branches)[ref]

    def read(self, path: str, at: str | None = None) -> str:
        return self._tree(at)[path].decode()

    def commit(
        self,
        files: Mapping[str, Content] = {},
        message: str | None = None,
        module: str | None = None,
        requires: Iterable[str] | None = None,
        branch: str | None = None,
        date: When | None = None,
    ) -> str:
        """`module` is the package's `__init__.py`. If nothing would change, something harmless does."""
        tree = _changed(self._tree(branch), files)
        if module is not None:
            tree[f"{self.package}/__init__.py"] = module.encode()
        if requires is not None:
            tree[self.pyproject] = _with_key(tree[self.pyproject], "dependencies", list(requires))
        if tree == self._tree(branch):
            tree = self._touched(tree)
        return self._move(branch, self._add(tree, (self.sha(branch),), message, date))

    def commits(self, count: int, branch: str | None = None) -> list[str]:
        """Harmless commits, oldest first. Each changes an installed file that nothing imports."""
        shas = [self.sha(branch)]
        for _ in range(count):
            shas.append(self._add(self._touched(self._tree(shas[-1])), (shas[-1],)))
        self._move(branch, shas[-1])
        return shas[1:]

    def branch(self, name: str, at: str | None = None) -> str:
        return self._move(name, self.sha(at))

    def tag(self, name: str, at: str | None = None, annotated: bool = False) -> str:
        sha = self._tags[name] = self.sha(at)
        self._objects.set_ref(
            f"refs/tags/{name}", self._objects.tag(name, sha, self._clock) if annotated else sha
        )
        return sha

    def merge(
        self,
        branch: str,
        message: str | None = None,
        files: Mapping[str, Content] = {},
        into: str | None = None,
    ) -> str:
        """Always a merge commit. `files` settles conflicts, or adds what neither parent has."""
        ours, theirs = self.sha(into), self.sha(branch)
        base = git(self._folder, "merge-base", ours, theirs).decode().strip()
        tree = self._merged(ours, base, theirs, files)
        return self._move(into, self._add(tree, (ours, theirs), message or f"Merge branch '{branch}'"))

    def cherry_pick(
        self, sha: str, branch: str | None = None, trailer: bool = True, files: Mapping[str, Content] = {}
    ) -> str:
        """`trailer` names the original in the message, as `git cherry-pick -x` does."""
        original = self._commits[sha]
        tree = self._merged(self.sha(branch), original.parents[0], sha, files)
        message = original.message + (f"\n\n(cherry picked from commit {sha})" if trailer else "")
        return self._move(branch, self._add(tree, (self.sha(branch),), message))

    def release(
        self,
        version: str,
        tag: str | None = "v{version}",
        files: Mapping[str, Content] = {},
        *,
        branch: str | None = None,
        annotated: bool = False,
        uploaded: When | None = None,
        wheel_tag: str | None = None,
        **options: Any,
    ) -> str:
        """Commit the version, tag it, and a minute later publish its wheel, if there is an index.

        `files` makes the wheel differ from the tree, by paths in the wheel. `options` go to `Index.publish`.
        No other commit has the same installed files as this one.
        """
        tree = self._touched(self._tree(branch))
        if self.pyproject in tree:
            tree[self.pyproject] = _with_key(tree[self.pyproject], "version", version)
        due = self.index.next_upload if self.index else self._clock + timedelta(days=1)
        when = moment(uploaded or max(due, self._clock + 2 * _TICK))
        sha = self._move(branch, self._add(tree, (self.sha(branch),), f"Release {version}", when - _TICK))
        self._clock = when
        if tag:
            self.tag(tag.format(version=version), sha, annotated)
        if self.index:
            wheel = self._plan_wheel(tree, version) | options | ({"tag": wheel_tag} if wheel_tag else {})
            self.index.publish(**wheel | {"files": _changed(wheel["files"], files)}, uploaded=when)
        return sha

    def _plan_wheel(self, tree: Tree, version: str) -> dict[str, Any]:
        pyproject = kitbuild.parse_toml(tree.get(self.pyproject, b"").decode())
        pyproject["project"] = pyproject.get("project", {}) | {"name": self.name, "version": version}
        inside = {
            path.removeprefix(self._prefix): tree[path] for path in tree if path.startswith(self._prefix)
        }
        return kitbuild.plan_wheel(pyproject, inside)

    def _tree(self, ref: str | None) -> Tree:
        return self._commits[self.sha(ref)].tree

    def _touched(self, tree: Tree) -> Tree:
        return tree | {self._counter: f"COUNT = {len(self._commits)}\n".encode()}

    def _add(
        self, tree: Tree, parents: tuple[str, ...], message: str | None = None, date: When | None = None
    ) -> str:
        latest = max(self._clock, self.index.last_upload) if self.index else self._clock
        self._clock = moment(date) if date else latest + _TICK
        commit = _Commit(tree, parents, message or f"Change {len(self._commits)}", self._clock)
        sha = self._objects.commit(tree, parents, commit.message, commit.date)
        self._commits[sha] = commit
        return sha

    def _move(self, branch: str | None, sha: str) -> str:
        self._branches[branch or "main"] = sha
        self._objects.set_ref(f"refs/heads/{branch or 'main'}", sha)
        return sha

    def _merged(self, ours: str, base: str, theirs: str, files: Mapping[str, Content]) -> Tree:
        trees = [self._tree(sha) for sha in (ours, base, theirs)]
        changes = dict(files)
        for path in (trees[1].keys() | trees[2].keys()) - files.keys():
            our, old, their = (tree.get(path) for tree in trees)
            if their in (old, our):
                continue
            if our == old or path == self._counter:
                changes[path] = their
            else:
                changes[path] = _merge_lines(path, our, old, their)
        return _changed(trees[0], changes)


def _changed(tree: Tree, changes: Mapping[str, Content]) -> Tree:
    return {path: kitbuild.as_bytes(data) for path, data in {**tree, **changes}.items() if data is not None}


def _with_key(pyproject: bytes, key: str, value: object) -> bytes:
    line = f"{key} = {json.dumps(value)}".encode()
    return re.sub(f"(?m)^{key} = .*$".encode(), lambda _: line, pyproject, count=1)


def _merge_lines(path: str, *versions: bytes | None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in zip(("ours", "base", "theirs"), versions, strict=True):
            Path(folder, name).write_bytes(data or b"")
        try:
            return git(Path(folder), "merge-file", "--stdout", "ours", "base", "theirs")
        except RuntimeError:
            raise ValueError(f"Both sides change {path}: settle it with files=.") from None
