"""What is known of a package, whatever environment it is put in: its releases and its history."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from firstbad.cause.comparison import Install
from firstbad.driver.session import Session
from firstbad.envs.installed import Contents, blob_hash
from firstbad.envs.recipe import Commit, Recipe, Release, Untestable
from firstbad.errors import OutsideError, UnreachableError
from firstbad.git.addresses import is_remote, repository_among, web_address
from firstbad.git.placing import made_from, tag_version
from firstbad.git.ranges import NEW, OLD
from firstbad.git.repository import Repository
from firstbad.index.releases import (
    Availability,
    Published,
    as_version,
    candidates_among,
    find_release,
    newest_at,
)
from firstbad.index.wheels import LISTING
from firstbad.versions.requirements import exact_version, name_of

_FILES_COMPARED = 20


class Project:
    def __init__(self, session: Session, name: str, releases: Sequence[Published], own: bool = True) -> None:
        self.own = own  # the case's options for commits are meant for it
        self.named = session.settings.package == name  # so `--repo` is its own, and not another package's
        self.session = session
        self.name = name
        self.releases = releases
        self.by_version = {release.version: release for release in releases}
        self.repository: Repository | None = None  # once one is open
        self.address: str | None = None  # its public web address
        # Given a commit and a Python, adds what the project takes from elsewhere than an index.
        self.with_sources: Callable[[Commit, str], Commit] = lambda commit, python: commit
        # Given a commit and a Python, the environment that it had when it was made, if the project says.
        self.as_committed: Callable[[str, str], Recipe] | None = None
        self.runs_in_its_tree = False  # so that commits which install the same files still differ
        self.placed: dict[
            str, str
        ] = {}  # the commits of releases, as their files show them; tags can be wrong
        self.has = functools.cache(self._has)
        self._installs: dict[str, Install] = {}
        self._links: tuple[tuple[str, str], ...] = ()

    @classmethod
    def known(cls, session: Session, name: str, ends: Sequence[str] = ()) -> "Project":
        """Open the package that a case is about. Raises `InputError` if it has no release and no repository.

        With `ends`, releases that were published since may be missing.
        """
        catalog = session.world.catalog
        releases = catalog.recent(name, ends) if ends else catalog.releases(name)
        project = cls(session, name, releases)
        if project.is_the_checkout and (kept := project._own_releases()) is not releases:
            session.journal.note(
                f"The index's {name} could not be shown to be this project, so its releases were not used."
            )
            project = cls(session, name, kept)
        if not (project.releases or project.is_local):
            catalog.require(name)
        project.named |= project.is_the_checkout or not project.releases
        return project

    def contents(self, recipe: Recipe) -> Contents:
        contents = self.session.runner.contents(replace(recipe, put_back=None))
        self._links = self._links or contents.urls
        return contents

    def install(self, recipe: Recipe) -> Install:
        """Return the package's files in an exact recipe, each read when it is first wanted."""
        if recipe.key not in self._installs:
            contents, read = self.session.runner.contents(recipe), self.session.runner.read
            sizes = {path: file.size for path, file in contents.opaque.items()}
            self._installs[recipe.key] = Install(contents.hashes, functools.partial(read, recipe), sizes)
        return self._installs[recipe.key]

    def date(self, version: str) -> str | None:
        """Return the moment of a release or a commit."""
        if version in self.by_version:
            return self.by_version[version].uploaded
        return self.repository.date(version) if self.repository else None

    def _has(self, version: str, earlier: str) -> bool:
        """Tell whether a release or a commit is another one, or comes after it."""
        if version in self.by_version and earlier in self.by_version:
            return self.by_version[version].number >= self.by_version[earlier].number
        new, old = (
            self.placed.get(name) or self.tagged(name) if name in self.by_version else name
            for name in (version, earlier)
        )
        if new and old:
            return self.history.is_ancestor(old, new)
        return (self.date(version) or "") >= (self.date(earlier) or "")

    @property
    def history(self) -> Repository:
        assert self.repository, "it is opened to read an end, or to place a release"
        return self.repository

    @property
    def pinned(self) -> str | None:
        """The version that the case requires with `==`."""
        own = (line for line in self.session.case.dependencies if name_of(line) == self.name)
        return next(filter(None, map(exact_version, own)), None)

    @property
    def is_the_checkout(self) -> bool:
        checkout = self.session.world.repositories.checkout()
        return checkout is not None and checkout.project == self.name

    @property
    def is_local(self) -> bool:
        """Whether a repository was given, or the working folder lies in the package's own checkout."""
        return bool(self.session.settings.repo) or self.is_the_checkout

    def repos(self) -> list[str]:
        """Where its history may be, best first. `--repo` may be meant for whichever package is found."""
        given, checkout = self.session.settings.repo, self.session.world.repositories.checkout()
        if given and self.named:
            return [given]
        if checkout and checkout.project == self.name:  # whose HEAD is not the server's
            return [given or str(checkout.folder)]
        if not self._links:
            self._read_links()
        if found := list(filter(None, [given, repository_among(self._links)])):
            return found
        raise UnreachableError(f"The metadata of {self.name} names no repository.", "Give it with --repo.")

    def tagged(self, version: str) -> str | None:
        """The commit that the repository calls by this version."""
        wanted = as_version(version)
        return next(
            (sha for tag, sha in self.history.tags().items() if wanted and tag_version(tag) == wanted), None
        )

    def open(self, repo: str) -> Repository:
        session = self.session
        self.address = web_address(repo if is_remote(repo) else repository_among(self._links) or "")
        with session.journal.busy(f"the history of {self.name}"):
            self.repository = session.world.repositories.open(repo)
        return self.repository

    def open_range(self, old: str, new: str) -> tuple[str, str]:
        """Open only the history between two commits or releases, and return their commits."""
        session, repo = self.session, self.repos()[0 if self.named else -1]
        with session.journal.busy(f"the history of {self.name}"):
            self.repository = session.world.repositories.open_range(repo, old, new)
        self.address = web_address(repo)
        return self.history.git("rev-parse", OLD), self.history.git("rev-parse", NEW)

    def web_page(self) -> str | None:
        origin = self.history.git.address or ""
        return self.address or web_address(repository_among(self._links) or "") or web_address(origin)

    def _own_releases(self) -> Sequence[Published]:
        """Return the releases that are known to be this project's.

        Anyone may register a project's name. Nothing is installed to find out who did.
        """
        settings = self.session.settings
        bad = settings.bad or self.pinned or ""
        if not self.releases or (settings.repo and find_release(self.releases, bad)):
            return self.releases
        history, stable = self.open(self.repos()[0]), candidates_among(self.releases, pre=False)
        head = history.resolve("HEAD")
        latest = dict.fromkeys([stable[-1], newest_at(stable, history.date(head)) if head else None])
        if any(self._made_here(release) for release in latest if release):
            return self.releases
        named_bad, named_good = (
            None if history.resolve(end) or self.tagged(end) else find_release(self.releases, end)
            for end in (bad, settings.good or "")
        )
        return self.releases if named_bad else [named_good] if named_good else []

    def _made_here(self, release: Published) -> bool:
        wheels = self.session.world.wheels
        try:
            listed = wheels.read(release, [LISTING])[LISTING].decode().split("\n")
            paths = [path for path in listed if path.endswith(".py")]
            if not any(file.name.endswith(".whl") for file in release.files):
                paths = [path.partition("/")[2] for path in paths]
            files = wheels.read(release, paths[:: max(1, len(paths) // _FILES_COMPARED)])
        except OutsideError:
            if self.session.world.indexes.offline:
                return True  # only what was installed before can be
            raise
        return made_from(self.history, release, {path: blob_hash(data) for path, data in files.items()})

    def _read_links(self) -> None:
        pythons, indexes = self.session.runner.description.pythons, self.session.world.indexes
        for release in reversed(self.releases):
            if python := next((p for p in reversed(pythons) if release.fit(p) == Availability.WHEEL), None):
                alone = Recipe(python, indexes, (), self.name, Release(release.version), exact=True)
                with contextlib.suppress(Untestable):
                    self.contents(alone)
                    return
