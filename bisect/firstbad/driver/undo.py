"""Taking a culprit out of a state. There is one class for each kind of culprit."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

from firstbad.cause.clues import quoted_in
from firstbad.cause.hunks import Carried, Hunk, carry, words_of
from firstbad.driver.project import Project
from firstbad.envs.recipe import Commit, Recipe, Release
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.runner import Runner
from firstbad.result import Change
from firstbad.versions.pythons import minor
from firstbad.versions.requirements import mixed, name_of, pinned, unpinned, upgraded, with_version

_MISFIT = re.compile(r"\b(Name|UnboundLocal|Attribute|Import|ModuleNotFound|Type)Error\b")


class Undo(ABC):
    check = "downgrade"  # its name among a change's checks

    @abstractmethod
    def applied(self, candidate: Candidate) -> Candidate:
        """Return the candidate without the culprit. It installs the same if it does not have that."""

    @abstractmethod
    def __str__(self) -> str:
        """Complete the sentence "With ..., the bad end passes"."""

    def patched(self, version: str, recipe: Recipe) -> Recipe:
        """Return the exact recipe of any version that a later round runs, without the culprit."""
        return recipe

    def is_behind(self, seen: Observation, runner: Runner) -> bool:
        """Tell whether a new error comes of the undoing itself, and so is nothing that the user has."""
        return False


@dataclass(frozen=True)
class Downgrade(Undo):
    """Take some packages from a state that passes, in whichever version it has them, or not at all."""

    passing: Recipe
    packages: tuple[str, ...]

    def applied(self, candidate: Candidate) -> Candidate:
        recipe, versions = candidate.recipe, self.passing.versions
        recipe = replace(recipe, pins=mixed(recipe.pins, versions, set(self.packages) - {recipe.package}))
        if recipe.package not in self.packages:
            return replace(candidate, recipe=recipe, level=candidate.level if recipe.package else "packages")
        source = Release(versions[recipe.package]) if recipe.package in versions else self.passing.source
        return Candidate.of(replace(recipe, source=source, put_back=None))

    def patched(self, version: str, recipe: Recipe) -> Recipe:
        later = set(self.packages).intersection(upgraded(self.passing.pins, recipe.pins))
        return replace(recipe, pins=mixed(recipe.pins, self.passing.pins, later))

    def __str__(self) -> str:
        source, versions = self.passing.source, self.passing.versions
        if isinstance(source, Commit):
            versions = versions | {self.passing.package or "": source.sha[:10]}
        return " and ".join(
            f"{name} {versions[name]}" if name in versions else f"no {name}" for name in self.packages
        )

    def is_behind(self, seen: Observation, runner: Runner) -> bool:
        """Tell whether the downgrade itself broke the environment.

        Packages whose own requirements conflict never were a state.
        """
        return not runner.resolved(replace(seen.recipe, requirements=pinned(seen.recipe.pins), exact=False))


@dataclass(frozen=True)
class Exclusion(Downgrade):
    """Keep a dependency below its first bad release, and move whatever cannot stay beside an older one."""

    requirement: str
    runner: Runner = field(compare=False)
    python: str | None = None  # the newest on which the older release installs, if the bad end's is too new

    def applied(self, candidate: Candidate) -> Candidate:
        recipe = self.runner.resolved(candidate.recipe) or candidate.recipe
        forced = replace(self.patched("", recipe), constraints=(*recipe.constraints, self.requirement))
        if self.python and forced.pins != recipe.pins:
            forced = replace(forced, python=min(self.python, recipe.python, key=minor))
        stated = map(name_of, recipe.requirements) if candidate.level == "packages" else recipe.requirements
        asked = replace(
            forced, requirements=(*stated, *unpinned(recipe.pins)), exact=False, put_back=None, patched={}
        )
        fitting = self.runner.resolved(asked) if forced.pins != recipe.pins else None
        return replace(candidate, recipe=replace(forced, pins=fitting.pins) if fitting else forced)

    def __str__(self) -> str:
        return self.requirement + (f" on Python {self.python}" if self.python else "")


@dataclass(frozen=True)
class OtherPython(Undo):
    """Run the same packages on another Python, moved only where that one forces it."""

    python: str
    runner: Runner = field(compare=False)

    def applied(self, candidate: Candidate) -> Candidate:
        held = candidate.recipe
        recipe = replace(held, python=self.python, requirements=unpinned(held.pins), as_of=None, exact=False)
        if not self.runner.resolved(recipe):  # a dependency's dependency may have no release for that Python
            recipe = replace(
                recipe, requirements=(*map(with_version, held.requirements), *unpinned(held.roots))
            )
        return Candidate(f"on Python {self.python}", "packages", recipe)

    def __str__(self) -> str:
        return f"Python {self.python}"


@dataclass(frozen=True, eq=False)
class Revert(Undo):
    """Take a culprit's lines out of every later version that still has them."""

    check = "revert"

    project: Project
    hunks: tuple[Hunk, ...]
    before: str  # the last version without them
    culprit: Change | None = None  # that first brought their bug
    until: dict[Hunk, str] = field(default_factory=dict)  # the first version without one of them again
    _carried: dict[object, Carried] = field(default_factory=dict, repr=False)

    def applied(self, candidate: Candidate) -> Candidate:
        return replace(candidate, patches=(*candidate.patches, self.patched))

    def patched(self, version: str, recipe: Recipe) -> Recipe:
        has = self.project.has
        gone = frozenset(hunk for hunk, until in self.until.items() if has(version, until))
        return recipe if has(self.before, version) else recipe.with_files(self.carried(recipe, gone).files)

    def carried(self, recipe: Recipe, but: frozenset[Hunk] = frozenset()) -> Carried:
        """Return what fits an exact recipe's install."""
        if (key := (recipe.key, but)) not in self._carried:
            hunks = [hunk for hunk in self.hunks if hunk not in but]
            self._carried[key] = (
                carry(hunks, self.project.install(recipe)) if hunks else Carried(frozenset(), {})
            )
        return self._carried[key]

    def __str__(self) -> str:
        return "this change reverted"

    def is_behind(self, seen: Observation, runner: Runner) -> bool:
        """Tell whether the revert itself caused the error.

        Old lines in newer code miss a name, or remove one that it has come to use.
        """
        named = set(re.findall(r"\w+", seen.error)) if "argument" in seen.error else quoted_in(seen.error)
        return bool(seen.recipe.put_back and _MISFIT.search(seen.error) and named & words_of(self.hunks))
