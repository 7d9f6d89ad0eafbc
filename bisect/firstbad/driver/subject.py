"""The package under test: its releases and commits as candidates, with everything else held still."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from firstbad.cases.case import Case
from firstbad.driver.interpreter import choose_pythons, earliest_moment
from firstbad.driver.session import Session
from firstbad.envs.installed import Contents
from firstbad.envs.recipe import Commit, Recipe, Release, Untestable
from firstbad.errors import InputError, UnreachableError
from firstbad.git.addresses import is_remote, repository_among, web_address
from firstbad.git.repository import Repository
from firstbad.index.releases import Fit, Published, last_moment
from firstbad.observe.observation import Candidate
from firstbad.versions.moments import end_of_day, parse_moment
from firstbad.versions.requirements import name_of, without

_BYTES_PER_PROBE = 50e6  # a download of this size costs about as much as a probe


class Project:
    """What is known of a package, whatever environment it is put in."""

    def __init__(self, session: Session, name: str, releases: Sequence[Published], own: bool = True) -> None:
        self.own = own  # the case's options for commits are meant for it
        self.session = session
        self.name = name
        self.releases = releases
        self.by_version = {release.version: release for release in releases}
        self.repository: Repository | None = None  # once one is open
        self.address: str | None = None  # its public web address
        self._links: tuple[tuple[str, str], ...] = ()

    @classmethod
    def known(cls, session: Session, name: str, releases: Sequence[Published]) -> "Project":
        """Raises `InputError` if there is neither a release nor a repository."""
        project = cls(session, name, releases)
        if not (releases or project.is_at_hand):
            session.world.catalog.require(name)
        return project

    def contents(self, recipe: Recipe) -> Contents:
        contents = self.session.runner.contents(recipe)
        self._links = self._links or contents.urls
        return contents

    @property
    def history(self) -> Repository:
        assert self.repository, "it is opened to read an end, or to place a release"
        return self.repository

    @property
    def is_at_hand(self) -> bool:
        """Whether a repository was given, or the working folder lies in the package's own checkout."""
        return bool(self.session.settings.repo) or self.session.world.repositories.here() == self.name

    def repos(self) -> list[str]:
        """Where its history may be, best first. `--repo` may be meant for whichever package is found."""
        settings = self.session.settings
        given = [settings.repo] if settings.repo else []
        if not given and self.is_at_hand:
            return [str(Path.cwd())]  # a maintainer's own checkout, whose HEAD is not the server's
        if given and (settings.package == self.name or not self.releases):
            return given
        if not self._links and self.releases:
            self._read_links()
        if found := [*given, *filter(None, [repository_among(self._links)])]:
            return found
        raise UnreachableError(f"The metadata of {self.name} names no repository.", "Give it with --repo.")

    def open(self, repo: str) -> Repository:
        session = self.session
        self.address = web_address(repo if is_remote(repo) else repository_among(self._links) or "")
        with session.journal.busy(f"the history of {self.name}"):
            self.repository = session.world.repositories.open(repo)
        return self.repository

    def web_page(self) -> str | None:
        origin = self.history.git.address or ""
        return self.address or web_address(repository_among(self._links) or "") or web_address(origin)

    def _read_links(self) -> None:
        pythons, indexes = self.session.runner.description.pythons, self.session.world.indexes
        for release in reversed(self.releases):
            if python := next((p for p in reversed(pythons) if release.fit(p) == Fit.WHEEL), None):
                alone = Recipe(python, indexes, (), self.name, Release(release.version), exact=True)
                with contextlib.suppress(Untestable):
                    self.contents(alone)
                    return


@dataclass(frozen=True)
class Subject:
    project: Project
    held: Recipe  # names the package, but no version of it
    required_by: tuple[str, ...] | None = None  # if the search came to it by way of two environments

    @classmethod
    def of(cls, project: Project, requirements: Sequence[str]) -> "Subject":
        """With nothing held yet."""
        session, name = project.session, project.name
        extras = {each for line in requirements if name_of(line) == name for each in Requirement(line).extras}
        held = Recipe("", session.world.indexes, without(requirements, [name]), name)
        return cls(project, replace(held, extras=tuple(sorted(extras)), no_deps=session.settings.no_deps))

    @property
    def session(self) -> Session:
        return self.project.session

    @property
    def name(self) -> str:
        return self.project.name

    def holding(self, recipe: Recipe) -> "Subject":
        """The same package, with the pins, the date and the Python of an exact recipe held."""
        return replace(self, held=replace(self.on(recipe.python, recipe.as_of).held, pins=recipe.pins))

    def on(self, python: str, as_of: str | None) -> "Subject":
        return replace(self, held=replace(self.held, python=python, as_of=as_of))

    def on_a_fitting_python(self, name: str) -> Candidate:
        """With what is held or, if it has no file for that Python, on the nearest that it has one for."""
        needed = [self.project.by_version[name]] if self.unfit(name) else []
        python = choose_pythons(self.session, needed, held=self.held.python)[0]
        return self.on(python, self.held.as_of).candidate(name)

    def candidate(self, name: str) -> Candidate:
        """`name` is a release's version or a commit's hash."""
        release = self.project.by_version.get(name)
        return self._release(release) if release else self._commit(name)

    def own_day(self, name: str) -> str | None:
        """The moment as of which a candidate's dependencies are its own. None is today."""
        if self.session.settings.as_of:
            return parse_moment(self.session.settings.as_of)
        if release := self.project.by_version.get(name):
            day = last_moment(release, self.project.releases)
        else:
            day = end_of_day(self.project.history.date(name))
        return day and max(day, self._earliest)

    def unfit(self, name: str) -> bool:
        """Whether it is a release with no file for the Python that is held."""
        return name in self.project.by_version and not self.project.by_version[name].fit(self.held.python)

    def cost(self, name: str) -> float:
        release = self.project.by_version.get(name)
        size = release.size(self.held.python) if release and not self.unfit(name) else 0
        dear = size >= _BYTES_PER_PROBE / 10 and not self.session.world.downloaded(self.name, name)
        return 1 + dear * size / _BYTES_PER_PROBE

    def _release(self, release: Published) -> Candidate:
        held = self.held
        if self.session.settings.package == self.project.name:
            series = ".".join(map(str, (*release.number.release, 0)[:2]))
            together = self.session.settings.together
            lockstep = tuple(f"{name}=={series}.*" for name in together)
            held = replace(held, requirements=without(held.requirements, together) + lockstep)
        unfit = f"has no file for Python {held.python} on this platform" * self.unfit(release.version)
        candidate = self._dated(release.version, replace(held, source=Release(release.version)))
        return replace(candidate, unfit=unfit, yanked=release.yanked)

    def _commit(self, sha: str) -> Candidate:
        settings, repository = self.session.settings, self.project.history
        commit = Commit(sha, repository.date(sha), str(repository.git.path))
        if self.project.own:
            commit = replace(
                commit,
                subdirectory=settings.subdirectory,
                build=settings.build,
                build_with=self.held.pins if settings.build else {},
                patches=self._patches,
            )
        return replace(self._dated(sha, replace(self.held, source=commit)), level="commit")

    def _dated(self, name: str, recipe: Recipe) -> Candidate:
        day = self.own_day(name)
        # What a later candidate requires may not have existed on the bad end's day.
        later = None if day is None or recipe.as_of is None else max(day, recipe.as_of)
        may_move = not (self.session.settings.as_of or recipe.keep_pins)
        own_day = replace(recipe, pins={}, as_of=day) if may_move else None
        return Candidate(name, "release", replace(recipe, as_of=later), own_day)

    @functools.cached_property
    def _earliest(self) -> str:
        return earliest_moment(self.session)

    @functools.cached_property
    def _patches(self) -> tuple[bytes, ...]:
        return read_patches(self.session.case)


def read_patches(case: Case) -> tuple[bytes, ...]:
    def read(path: Path) -> bytes:
        try:
            patch = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the patch {path}: {error.strerror}.", "Check the path.") from None
        if b"\n@@ " not in patch and b"diff --git " not in patch:
            raise InputError(f"{path} is not a patch.", "Make one with git diff or git format-patch.")
        return patch

    return tuple(read(case.folder_of("patch") / name) for name in case.settings.patch)
