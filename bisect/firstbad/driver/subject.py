"""The package under test: its releases and commits as candidates, with everything else held still."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from firstbad.cases.case import Case
from firstbad.driver.interpreter import choose_pythons, earliest_moment
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.undo import Revert, Undo
from firstbad.envs.recipe import Commit, Recipe, Release
from firstbad.errors import InputError
from firstbad.index.releases import Published, last_moment
from firstbad.observe.observation import Candidate
from firstbad.versions.moments import end_of_day, parse_moment
from firstbad.versions.requirements import name_of, without

_BYTES_PER_PROBE = 50e6  # a download of this size costs about as much as a probe


@dataclass(frozen=True)
class Subject:
    project: Project
    held: Recipe  # names the package, but no version of it
    required_by: tuple[str, ...] | None = None  # if the search came to it by way of two environments
    undos: tuple[Undo, ...] = ()  # earlier culprits, undone in every candidate
    looks_behind: bool = True  # until another error that hides the failure cannot be undone
    edited: tuple[str, ...] = ()  # requirements whose edit, and no change of its code, is searched for

    @classmethod
    def of(cls, project: Project, requirements: Sequence[str]) -> "Subject":
        """Make a project's subject, with nothing held yet."""
        session, name = project.session, project.name
        extras = {
            extra for line in requirements if name_of(line) == name for extra in Requirement(line).extras
        }
        held = Recipe("", session.world.indexes, without(requirements, [name]), name)
        return cls(project, replace(held, extras=tuple(sorted(extras)), no_deps=session.settings.no_deps))

    @property
    def session(self) -> Session:
        return self.project.session

    @property
    def name(self) -> str:
        return self.project.name

    @property
    def reverts(self) -> list[Revert]:
        return [undo for undo in self.undos if isinstance(undo, Revert)]

    @property
    def stop_at(self) -> str | None:
        return self.session.settings.stop_at

    def holding(self, recipe: Recipe) -> "Subject":
        """The same package, with the pins, the date and the Python of an exact recipe held."""
        return replace(self, held=replace(self.on(recipe.python, recipe.as_of).held, pins=recipe.pins))

    def on(self, python: str, as_of: str | None) -> "Subject":
        return replace(self, held=replace(self.held, python=python, as_of=as_of))

    def on_a_fitting_python(self, name: str) -> Candidate:
        """Return a candidate on the held Python, or else on the nearest that it has a file for."""
        needed = [self.project.by_version[name]] if self.unfit(name) else []
        python = choose_pythons(self.session, needed, held=self.held.python)[0]
        return self.on(python, self.held.as_of).candidate(name)

    def candidate(self, name: str) -> Candidate:
        """Return the candidate for a release's version or a commit's hash."""
        release = self.project.by_version.get(name)
        candidate = self._release(release) if release else self._commit(name)
        return replace(candidate, patches=tuple(undo.patched for undo in self.undos))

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
        is_large = size >= _BYTES_PER_PROBE / 10 and not self.session.world.downloaded(
            self.name, name, self.held.python
        )
        return 1 + is_large * size / _BYTES_PER_PROBE

    def _release(self, release: Published) -> Candidate:
        held = self.held
        if self.session.settings.package == self.name:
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
        commit = self.project.with_sources(commit, self.held.python)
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
