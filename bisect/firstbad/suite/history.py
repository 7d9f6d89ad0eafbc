"""The project at any of its commits, as a candidate: that code, with what its tests needed there."""

import functools
import posixpath
import re
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from firstbad.cases.text import decode
from firstbad.driver.ends.snapshots import Snapshot
from firstbad.driver.from_git import wound_back
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.git.repository import Tree
from firstbad.index.releases import find_release
from firstbad.observe.observation import Candidate
from firstbad.pinned import read_pinned
from firstbad.pinned.entries import NothingPinned
from firstbad.project.declared import read_declared
from firstbad.project.files import Files
from firstbad.project.needs import LOCKS, Needs, locked_repositories, read_needs, stated_python
from firstbad.project.worktree import WorkingTree
from firstbad.versions.requirements import Pins, markers_for, name_of, without

# Where a commit can move a dependency.
_DECLARING = (*LOCKS, "pyproject.toml", "setup.py", "setup.cfg", "tox.ini")


class History:
    def __init__(self, session: Session, tree: WorkingTree, *, built: bool = True) -> None:
        """A project that is not `built` is imported from its tree."""
        self.session, self.tree = session, tree
        self.repository = session.world.repositories.open(str(tree.repository))
        self.files = functools.cache(self._files)
        self.locked = functools.cache(self._locked)
        declared = read_declared(self.files(tree.commit))
        self.name = declared.name or canonicalize_name(_as_a_name(tree.folder.name))
        self.requires_python = _specifiers(declared.requires_python)
        self.built = built and declared.packaged
        self.meant_to_build = declared.backend
        self.uncommitted = tree.commit if tree.commit != tree.head else None
        self.shallow = (tree.repository / "shallow").exists()
        # A command that builds nothing leaves the tree.
        plain = not self.built and "pyproject.toml" in tree.paths
        self._options = {
            "subdirectory": tree.subdirectory or ".",
            "build": session.settings.build or ("true" if plain else None),
            # A project has no releases here, so there is nothing above its commits to stop at.
            "stop_at": "commit" if session.settings.stop_at == "release" else session.settings.stop_at,
        }

    def own(self, session: Session) -> Session:
        """The session for searching the project's own commits."""
        settings = replace(session.settings, **self._options)  # type: ignore[arg-type]
        return replace(session, case=replace(session.case, settings=settings))

    def subject(self, session: Session, held: Recipe) -> Subject:
        project = Project(self.own(session), self.name, ())
        project.repository = self.repository
        return Subject(project, replace(held, package=self.name, source=None, exact=False))

    def needs(self, sha: str, python: str) -> Needs:
        return read_needs(self.files(sha), python, built=self.built)

    def python_at(self, sha: str) -> str | None:
        return stated_python(self.files(sha))

    def allows(self, python: str) -> bool:
        return any(f"{python}.{patch}" in SpecifierSet(self.requires_python) for patch in (0, 99))

    def day_of(self, sha: str) -> str | None:
        """None is today."""
        return self.repository.date(sha) if sha != self.uncommitted else None

    def candidate(self, sha: str, python: str, as_of: str | None, given: Snapshot | None = None) -> Candidate:
        """What the commit locks is held, unless `given` pins it. The rest is resolved `as_of` a moment."""
        runner, today = self.session.runner, self.needs(self.tree.commit, python)
        try:
            needs, pins = self.needs(sha, python), self.locked(sha, python)
        except InputError as error:
            if sha == self.tree.commit:
                raise
            return replace(self.holding(sha, Recipe(python, self.session.world.indexes)), unfit=error.cause)
        pins = {name: v for name, v in (pins | (given.pins if given else {})).items() if name != self.name}
        # Today's tests may need more than that day's did.
        lacking = without(today.requirements, map(name_of, needs.requirements))
        asked = self.session.settings.with_
        lines = (*needs.requirements, *(line if "@" in line else name_of(line) for line in lacking))
        from_git = {name: at for name, at in pins.items() if at[0] == "@" and name not in map(name_of, asked)}
        recipe = Recipe(
            python,
            self.session.world.indexes,
            (*without(lines, map(name_of, asked)), *asked),
            extras=tuple(sorted({*needs.extras, *today.extras})),
            pins={name: version for name, version in pins.items() if version[0] != "@"},
            as_of=as_of and max(as_of, self._newest_upload(pins)),
        )
        if given and given.python and given.file and "pytest" in given.pins:  # a whole environment
            whole = {name: version for name, version in given.pins.items() if name != self.name}
            return self.holding(sha, replace(recipe, pins=whole, exact=True))
        # Resolved with a tree, a recipe would keep all that is locked, for the docs too.
        recipe = wound_back(self.session, self.holding(sha, recipe).recipe if self.built else recipe)
        if exact := runner.resolved(recipe):
            held = from_git | (given.pins if given else {})  # even where the project rules them out
            moved = {name: at for name, at in held.items() if name in exact.pins}
            recipe = replace(exact, pins=exact.pins | moved)
        return self.holding(sha, recipe)

    def holding(self, sha: str, recipe: Recipe) -> Candidate:
        """The commit in just this environment."""
        source = self.subject(self.session, replace(recipe, pins=self._build_with(recipe))).candidate(sha)
        return source.using(replace(recipe, package=self.name, source=source.recipe.source))

    def declaring_commits(self, old: str, new: str) -> list[str]:
        """Those in a range that may have moved a dependency, oldest first."""
        files = {*self.files(old).paths, *self.files(new).paths}
        paths = [path for path in files if path in _DECLARING or path.endswith((".txt", ".lock"))]
        paths = [posixpath.join(self.tree.subdirectory, path) for path in sorted(paths)]
        asked = ("rev-list", "--topo-order", "--reverse", "--stdin", new, "--not", old)
        return self.repository.git(*asked, lines=["--", *paths]).split()

    def last_change(self, path: str) -> str:
        within = posixpath.join(self.tree.subdirectory, path)
        return self.repository.git("rev-list", "-1", self.tree.commit, "--", within)

    def blobs(self, sha: str) -> Tree:
        prefix = f"{self.tree.subdirectory}/".lstrip("/")
        listed = self.repository.tree(sha).items()
        return {path.removeprefix(prefix): blob for path, blob in listed if path.startswith(prefix)}

    def _build_with(self, recipe: Recipe) -> Pins:
        return recipe.pins if self.session.settings.build and recipe.exact else {}

    def _files(self, sha: str) -> Files:
        blobs = self.blobs(sha)

        @functools.cache
        def read(path: str) -> str:
            return decode(self.repository.blobs([blobs[path]]).get(blobs[path], b""), path)

        return Files(blobs, read)

    def _locked(self, sha: str, python: str) -> Pins:
        needs = self.needs(sha, python)
        if needs.lock is None:
            return needs.pins
        path, folder = posixpath.join(self.tree.subdirectory, needs.lock), self.tree.repository
        from_git = locked_repositories(self.files(sha), needs.lock)
        try:
            return needs.pins | read_pinned(f"{sha}:{path}", folder, markers_for(python)).pins | from_git
        except NothingPinned:
            return needs.pins | from_git
        except InputError as error:
            raise InputError(error.cause.replace(f"{sha}:", ""), error.advice) from None

    def _newest_upload(self, pins: Pins) -> str:
        """A lock file may be newer than its commit says, and a cutoff would silently unlock it."""
        versions = {name: [version] for name, version in pins.items() if version[0] != "@"}
        pages = self.session.world.catalog.recent_all(versions)
        releases = (find_release(pages[name], pins[name]) for name in versions)
        return max((release.uploaded for release in releases if release and release.uploaded), default="")


def _as_a_name(folder: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9]+", folder)) or "project"


def _specifiers(text: str) -> str:
    try:
        return str(SpecifierSet(text))
    except InvalidSpecifier:
        return ""
