"""What keeps a suite away from its breaks: bounds on dependencies, and perhaps an older Python."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from packaging.version import Version

from firstbad.groups import Group
from firstbad.index.releases import as_version
from firstbad.outcome import Direction
from firstbad.result import ABSENT, Change
from firstbad.versions.pythons import PYTHON, minor
from firstbad.versions.requirements import Pins


@dataclass(frozen=True)
class Bound:
    """The releases of one package that the suite cannot have."""

    specifier: str  # such as `<2.0`; empty if it only has to be installed
    last_good: str
    first_bad: str | None = None
    is_missing: bool = False  # nothing requires the package, so a constraint alone would not install it


@dataclass(frozen=True)
class Exclusions:
    bounds: dict[str, Bound] = field(default_factory=dict)  # by package
    python: str | None = None  # the newest that the suite passes on, if the bad end's is too new

    def __bool__(self) -> bool:
        return bool(self.bounds or self.python)

    @property
    def requirements(self) -> tuple[str, ...]:
        return tuple(name + bound.specifier for name, bound in sorted(self.bounds.items()))

    def with_bound(self, package: str, bound: Bound) -> "Exclusions":
        return replace(self, bounds=self.bounds | {package: bound})

    def with_floors(self, pins: Pins) -> "Exclusions":
        """Return these, with the last good release as a lower bound where `pins` have sunk below it."""
        floors = {
            name: replace(bound, specifier=f">={bound.last_good},{bound.specifier}")
            for name, bound in self.bounds.items()
            if bound.first_bad and bound.specifier.startswith("<")
            if (as_version(pins.get(name, "")) or Version(bound.last_good)) < Version(bound.last_good)
        }
        return replace(self, bounds=self.bounds | floors)

    def without(self, package: str) -> "Exclusions":
        bounds = {name: bound for name, bound in self.bounds.items() if name != package}
        return Exclusions(bounds, None if package == PYTHON else self.python)

    def avoiding(self, change: Change) -> "Exclusions":
        """Return these, narrowed so that they also avoid a culprit."""
        release, known = change.release, self.bounds.get(change.package)
        if not (release and can_be_avoided(change)):
            return self
        assert release.before
        if change.package == PYTHON:
            return replace(self, python=min(self.python or release.before, release.before, key=minor))
        if release.after == ABSENT:
            return self.with_bound(
                change.package, replace(known or Bound("", release.before), is_missing=True)
            )
        first_bad = (release.after or release.candidates[0]).partition("+")[0]
        if change.direction == Direction.FIXED:  # the bad end has a release from before a fix
            return self.with_bound(change.package, Bound(f">={first_bad}", first_bad))
        if known and known.first_bad and Version(known.first_bad) <= Version(first_bad):
            return self
        bound = Bound(f"<{first_bad}", release.before, first_bad, bool(known and known.is_missing))
        return self.with_bound(change.package, bound)


def exclusions_for(groups: Iterable[Group], project: str) -> Exclusions:
    exclusions = Exclusions()
    for change in (change for group in groups for change in group.changes if change.package != project):
        exclusions = exclusions.avoiding(change)
    return exclusions


def can_be_avoided(change: Change) -> bool:
    """Tell whether a requirement or an older Python keeps a culprit out."""
    release = change.release
    if not (release and release.before and (release.after or release.candidates)) or release.before == ABSENT:
        return False
    return change.package != PYTHON or change.direction == Direction.BROKE


def all_but(excluded: Sequence[str], allowed: Iterable[str]) -> str:
    """Return a specifier that rules out these versions. A whole series of several is one clause."""

    def series(version: str) -> str:
        return ".".join(map(str, (*Version(version).release, 0)[:2]))

    partly_allowed, clauses = set(map(series, allowed)), []
    for name, members in groupby(excluded, series):
        versions = [version.partition("+")[0] for version in members]
        is_whole = len(versions) > 2 and name not in partly_allowed
        clauses += [f"!={name}.*"] if is_whole else [f"!={version}" for version in versions]
    return ",".join(clauses)
