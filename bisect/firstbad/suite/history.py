"""The project at any of its commits, as a candidate: that code, with what its tests needed there."""

import functools
import os
import posixpath
import re
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from firstbad.driver.ends.snapshots import Snapshot
from firstbad.driver.from_git import git_pins_as_of
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.envs.pythons import downloadable_pythons
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.git.repository import Tree
from firstbad.index.releases import find_release
from firstbad.observe.observation import Candidate
from firstbad.pinned import read_pinned
from firstbad.pinned.entries import NothingPinned
from firstbad.pinned.venvs import environment_named, read_environment
from firstbad.project.chosen import check_chosen, implied
from firstbad.project.declared import read_declared
from firstbad.project.environment import ANOTHERS, local_environments, why_unused
from firstbad.project.files import Files
from firstbad.project.local import RUNNING, LocalPackages, files_in
from firstbad.project.needs import (
    LOCKS,
    Chosen,
    Needs,
    locked_repositories,
    read_needs,
    runtime_requirements,
    stated_python,
)
from firstbad.project.worktree import WorkingTree
from firstbad.versions.pythons import minor
from firstbad.versions.requirements import Pins, from_index, from_urls, markers_for, name_of, without

# Where a commit can move a dependency.
_DECLARING = (*LOCKS, "pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "Pipfile")
# Until Python 3.12, every environment came with setuptools, and packages imported it without requiring it.
# This release has a pkg_resources that warns of nothing, on any Python from 3.7 on.
BUNDLED_SETUPTOOLS, _LAST_WITH_SETUPTOOLS = "66.1.1", 11


@dataclass(frozen=True)
class Setup:
    """How much of what the project declares could be installed."""

    built: bool = True  # or else it is imported from its tree
    guesses: bool = True  # also install what its tests import, and what its CI installs
    left_out: tuple[str, ...] = ()  # packages


class History:
    def __init__(self, session: Session, tree: WorkingTree, setup: Setup | None = None) -> None:
        self.session, self.tree, self.setup = session, tree, setup or Setup()
        self.repository = session.world.repositories.open(str(tree.repository))
        settings, today = session.settings, files_in(tree)
        self.declared = declared = read_declared(today)
        self.name = declared.name or canonicalize_name(_as_a_name(tree.folder.name))
        self.requires_python = _specifiers(declared.requires_python)
        self.built = self.setup.built and declared.packaged
        listed = read_needs(today, RUNNING, built=self.built)
        # What no test can do without. An application's list often has more than that.
        self.required = runtime_requirements(today, declared, RUNNING) if declared.packaged else set()
        self.environment, self.passed_over = self._find_environment(today, listed)
        self.implied = implied(today, declared, listed) if self.setup.guesses else Chosen()
        self.chosen = check_chosen(Chosen(settings.extra, settings.group), declared) | self.implied
        ends = settings.good or "", str(self.environment or settings.bad or "")
        self.local = LocalPackages(tree, self.repository, ends, [*map(name_of, settings.with_)], self.chosen)
        self.files = functools.cache(self._files)
        self.needs = functools.cache(self._needs)
        self.locked = functools.cache(self._locked)
        self.uncommitted = tree.commit if tree.commit != tree.head else None
        self.shallow = (tree.repository / "shallow").exists()
        # A command that builds nothing leaves the tree.
        plain = not self.built and not {"pyproject.toml", "setup.py"}.isdisjoint(tree.paths)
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
        project.repository, project.with_sources = self.repository, self.local.completed
        project.runs_in_its_tree = True
        project.as_committed = lambda sha, python: self.candidate(sha, python, self.day_of(sha)).recipe
        return Subject(project, replace(held, package=self.name, source=None, exact=False))

    def shown(self, path: Path) -> str:
        """A path as the user would type it, or else by its name: results are shared."""
        return os.path.relpath(path) if path.is_relative_to(self.tree.root) else path.name

    def can_use(self, python: str | None) -> bool:
        return python in (*self.session.runner.description.pythons, *downloadable_pythons())

    def python_at(self, sha: str) -> str | None:
        """The Python that the project names at a commit, or else that its workspace does."""
        layout = self.local.layout(sha)
        workspace = layout.folder(layout.workspace_of(self.tree.subdirectory or "."))
        return stated_python(self.files(sha)) or stated_python(workspace)

    def allows(self, python: str) -> bool:
        return any(f"{python}.{patch}" in SpecifierSet(self.requires_python) for patch in (0, 99))

    def day_of(self, sha: str) -> str | None:
        """Return a commit's date, or None for uncommitted changes, which are today's."""
        return self.repository.date(sha) if sha != self.uncommitted else None

    def candidate(self, sha: str, python: str, as_of: str | None, given: Snapshot | None = None) -> Candidate:
        """Return a commit with its dependencies.

        What the commit locks is held, unless `given` pins it. The rest is resolved `as_of` a moment.
        """
        runner, today = self.session.runner, self.needs(self.tree.commit, python)
        self.local.check(python)
        try:
            needs, pins = self.needs(sha, python), self.locked(sha, python)
        except InputError as error:
            if sha == self.tree.commit:
                raise
            return replace(self.holding(sha, Recipe(python, self.session.world.indexes)), unfit=error.cause)
        pins = self.local.held(pins | (given.pins if given else {}), sha, python)
        pins.pop(self.name, None)
        # Today's tests may need more than that day's did.
        lacking = without(today.requirements, map(name_of, needs.requirements))
        asked, indexes = self.session.settings.with_, self.session.world.indexes
        lines = (*needs.requirements, *(line if "@" in line else name_of(line) for line in lacking))
        from_git = {name: at for name, at in from_urls(pins).items() if name not in map(name_of, asked)}
        recipe = Recipe(
            python,
            replace(indexes, withheld=(*indexes.withheld, *self.setup.left_out)),
            (*without(lines, [*map(name_of, asked), *self.setup.left_out]), *asked),
            extras=tuple(sorted({*needs.extras, *today.extras})),
            pins=from_index(pins),
            as_of=as_of and max(as_of, self._newest_upload(pins)),
        )
        if given and given.python and given.file and ("pytest" in given.pins or not today.has_pytest):
            return self.holding(sha, self._whole(recipe, {n: pins[n] for n in given.pins if n in pins}))
        held = self.holding(sha, recipe).recipe
        recipe = git_pins_as_of(
            self.session, held if self.built or self.local.has_any(sha, python) else recipe
        )
        if exact := runner.resolved(recipe):
            # These hold even where the project rules them out.
            forced = {*from_git, *(given.pins if given else ())}
            moved = {name: pins[name] for name in forced if name in exact.pins and name in pins}
            # Resolved with a tree, a recipe keeps all that is locked, for the docs too.
            needed = {name: at for name, at in (exact.pins | moved).items() if name in exact.required_by}
            recipe = self._with_setuptools(replace(exact, pins=needed))
        return self.holding(sha, recipe)

    def holding(self, sha: str, recipe: Recipe) -> Candidate:
        """The commit in just this environment."""
        source = self.subject(self.session, replace(recipe, pins=self._build_with(recipe))).candidate(sha)
        return source.using(replace(recipe, package=self.name, source=source.recipe.source))

    def declaring_commits(self, old: str, new: str) -> list[str]:
        """Return the commits in a range that may have moved a dependency, oldest first."""
        files = {*self.blobs(old), *self.blobs(new)}
        paths = [p for p in files if posixpath.basename(p) in _DECLARING or p.endswith((".txt", ".lock"))]
        paths = [posixpath.normpath(posixpath.join(self.tree.subdirectory, path)) for path in sorted(paths)]
        asked = ("rev-list", "--topo-order", "--reverse", "--stdin", new, "--not", old)
        return self.repository.git(*asked, lines=["--", *paths]).split()

    def last_change(self, path: str) -> str:
        within = posixpath.join(self.tree.subdirectory, path)
        return self.repository.git("rev-list", "-1", self.tree.commit, "--", within)

    def blobs(self, sha: str) -> Tree:
        """The files of the project and of its local packages, by their paths from the project's folder."""
        return self.local.blobs(sha)

    def _find_environment(self, today: Files, listed: Needs) -> tuple[Path | None, str]:
        """The environment that is the bad end, or else why the one in the project's folder is not."""
        settings, passed_over = self.session.settings, ""
        if settings.bad:
            return environment_named(settings.bad, Path.cwd()), ""
        if settings.python or settings.as_of or settings.extra or settings.group:
            return None, ""
        good = settings.good and environment_named(settings.good, Path.cwd())
        needed = [*runtime_requirements(today, self.declared, RUNNING), *["pytest"] * listed.has_pytest]
        for prefix in local_environments(self.tree):
            if good and prefix.samefile(good):
                continue
            why = why_unused(prefix, self.tree, self.name if self.declared.packaged else None, needed)
            if not why and not self.can_use(python := read_environment(prefix).python):
                why = f"has Python {python}, which was not found"
            if not why:
                return prefix, ""
            if why != ANOTHERS:
                passed_over = passed_over or f"{self.shown(prefix)} {why}"
        return None, passed_over

    def _whole(self, recipe: Recipe, installed: Pins) -> Recipe:
        """An environment as it is, even if it lacks something. Only `--with` and pytest are added."""
        more = (*self.session.settings.with_, *["pytest"] * ("pytest" not in installed))
        if more:
            held = {name: at for name, at in installed.items() if name not in map(name_of, more)}
            request = Recipe(recipe.python, recipe.indexes, more, pins=installed, as_of=recipe.as_of)
            if not (added := self.session.runner.resolved(request)):
                return replace(recipe, requirements=more)
            installed = held | added.pins
        return replace(recipe, pins=installed, exact=True)

    def _with_setuptools(self, exact: Recipe) -> Recipe:
        if minor(exact.python) > _LAST_WITH_SETUPTOOLS or "setuptools" in (*exact.pins, self.name):
            return exact
        releases = self.session.world.catalog.recent_all({"setuptools": [BUNDLED_SETUPTOOLS]})["setuptools"]
        if not find_release(releases, BUNDLED_SETUPTOOLS):
            return exact
        return replace(
            exact,
            requirements=(*exact.requirements, "setuptools"),
            pins=exact.pins | {"setuptools": BUNDLED_SETUPTOOLS},
            required_by=exact.required_by | {"setuptools": ()},
        )

    def _needs(self, sha: str, python: str) -> Needs:
        """Return what a commit's tests need.

        A member of a workspace is tested with the root's tools, unless it lists its own.
        """
        needs = read_needs(self.files(sha), python, built=self.built, chosen=self.chosen)
        layout, folder = self.local.layout(sha), self.tree.subdirectory or "."
        if needs.has_pytest or (workspace := layout.workspace_of(folder)) == folder:
            return needs
        root = read_needs(layout.folder(workspace), python, built=True)
        lines = dict.fromkeys([*needs.requirements, *without(root.requirements, [self.name])])
        return replace(
            needs, requirements=tuple(lines), pins=root.pins | needs.pins, has_pytest=root.has_pytest
        )

    def _build_with(self, recipe: Recipe) -> Pins:
        return recipe.pins if self.session.settings.build and recipe.exact else {}

    def _files(self, sha: str) -> Files:
        return self.local.layout(sha).folder(self.tree.subdirectory or ".")

    def _locked(self, sha: str, python: str) -> Pins:
        needs = self.needs(sha, python)
        layout, folder = self.local.layout(sha), self.tree.repository
        workspace = layout.workspace_of(self.tree.subdirectory or ".")
        path = (
            layout.path(self.tree.subdirectory, needs.lock)
            if needs.lock
            else layout.path(workspace, "uv.lock")
        )
        if path not in layout.files.paths:
            return needs.pins
        from_git = locked_repositories(layout.files, path)
        try:
            return needs.pins | read_pinned(f"{sha}:{path}", folder, markers_for(python)).pins | from_git
        except NothingPinned:
            return needs.pins | from_git
        except InputError as error:
            raise InputError(error.cause.replace(f"{sha}:", ""), error.advice) from None

    def _newest_upload(self, pins: Pins) -> str:
        """Return the latest upload time among the pins.

        A lock file may be newer than its commit says, and a cutoff would silently unlock it.
        """
        versions = {name: [version] for name, version in from_index(pins).items()}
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
