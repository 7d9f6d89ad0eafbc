"""The environments that a resolver gave, day by day, on the way from one environment to another.

A blend of two environments that are years apart mostly fails in ways that teach nothing. What was resolved on
one day works together, and differs from the day before in a few packages. A new Python is one more step.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.driver.expense import long_builds
from firstbad.driver.from_git import days_with_a_commit, git_pins_as_of
from firstbad.driver.interpreter import earliest_moment
from firstbad.driver.mentions import Mentioned, mention
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe, Untestable
from firstbad.index.releases import Published, find_release, newest_at
from firstbad.observe.observation import Candidate, Observation
from firstbad.versions.moments import end_of_day, parse_moment
from firstbad.versions.pythons import minor, ported
from firstbad.versions.requirements import (
    from_index,
    name_of,
    pinned,
    unpinned,
    upgraded,
    with_version,
    without,
)

_MOST_BLENDED = 3  # upgrades; environments that differ in more are searched by the day first
# How likely a release is to be the culprit. These choose where to look, and decide nothing.
_MAJOR, _MINOR, _PATCH = 20.0, 5.0, 0.5
_MENTIONED = {Mentioned.IN_THE_ERROR: 30.0, Mentioned.IN_THE_OUTPUT: 6.0, Mentioned.NOWHERE: 0.3}


def far_apart(good: Recipe, bad: Recipe) -> bool:
    return len(upgraded(good.pins, bad.pins)) > _MOST_BLENDED


@dataclass(frozen=True)
class _Step:
    day: str
    python: str


class Calendar:
    def __init__(self, session: Session, bad: Observation, good: Observation | None) -> None:
        # With no `good` end, it reaches back to the first releases.
        self._session, self._bad = session, bad.real_recipe
        self._good = good.recipe if good else replace(self._bad, pins={})
        self._pages = session.world.catalog.read_all(sorted(from_index(self._good.pins | self._bad.pins)))
        self._earliest = self._moment_of(self._good) if good else earliest_moment(session)
        self._after = (parse_moment(good.name[:10]) or "")[:10] if good else self._earliest[:10]
        self._new = {name: self._new_releases(name) for name in from_index(self._bad.pins)}
        self._steps: dict[str, _Step] = {}
        self.weights: dict[str, float] = {}  # of each step, oldest first
        for name, step, weight in self._walk(bad):
            self._steps[name], self.weights[name] = step, weight
        self.candidate = functools.cache(self._candidate)

    def _moment_of(self, recipe: Recipe) -> str:
        """Return the moment by which all of an environment's packages were out."""
        return recipe.as_of or max(
            (self._uploaded(name, recipe) for name in from_index(recipe.pins)), default=""
        )

    def _uploaded(self, name: str, recipe: Recipe) -> str:
        release = find_release(self._pages[name], recipe.pins[name])
        return end_of_day(release.uploaded) if release and release.uploaded else ""

    def _new_releases(self, name: str) -> list[Published]:
        """Return those that lead from the good end's version to the bad end's."""
        old, new = (from_index(end.pins).get(name) for end in (self._good, self._bad))
        return [
            release
            for release in self._pages[name]
            if release.uploaded
            and not release.number.is_prerelease
            and (old is None or release.number > Version(old))
            and release.public <= Version(new or "0")
            and (old or release.uploaded >= self._earliest)
        ]

    def _walk(self, bad: Observation) -> Iterator[tuple[str, _Step, float]]:
        """Yield each step's name, the step, and how likely it is to bring the failure."""
        mentions = {name: mention(name, bad) for name in self._new}
        days = defaultdict[str, float](
            float, dict.fromkeys(days_with_a_commit(self._session, self._bad), _MINOR)
        )
        for name, releases in self._new.items():
            for before, release in zip([None, *releases], releases, strict=False):
                days[(release.uploaded or "")[:10]] += _size(before, release) * _MENTIONED[mentions[name]]
        last = (self._bad.as_of or self._session.world.now())[:10]
        listed = sorted(day for day in days if self._after < day <= last and day != bad.name)
        python, upgrades = self._good.python, self._pythons(listed[-1] if listed else last)
        is_explained = Mentioned.IN_THE_ERROR in mentions.values()
        for day in [*listed, None]:
            while upgrades and (day is None or upgrades[0].day < day):
                python = (step := upgrades.pop(0)).python
                weight = (
                    _MAJOR * _MENTIONED[Mentioned.IN_THE_OUTPUT if is_explained else Mentioned.IN_THE_ERROR]
                )
                yield f"{step.day} on Python {python}", step, weight
            if day:
                yield day, _Step(day, python), days[day]

    def _pythons(self, last: str) -> list[_Step]:
        """Return the steps to each newer Python, on days when both can install the same packages."""
        old, new = minor(self._good.python), minor(self._bad.python)
        later = [python for python in self._session.runner.description.pythons if old < minor(python) <= new]
        return [_Step(min(max(ported(python), self._earliest)[:10], last), python) for python in later]

    def _candidate(self, name: str) -> Candidate:
        session, bad, step = self._session, self._bad, self._steps[name]
        moment = end_of_day(step.day)
        asked = replace(
            bad.dependencies_alone(),
            python=step.python,
            requirements=self._requirements(moment),
            as_of=max(moment, self._earliest),
            constraints=(*bad.constraints, *self._caps(moment)),
        )
        try:
            exact = session.runner.resolve(git_pins_as_of(session, asked))
        except Untestable as failure:
            return Candidate(name, "date", replace(bad, python=step.python), unfit=failure.reason)
        recipe = replace(
            bad,
            python=step.python,
            as_of=asked.as_of,
            pins=exact.pins,
            required_by=exact.required_by,
            patched={n: patch for n, patch in bad.patched.items() if exact.pins.get(n) == bad.pins.get(n)},
        )
        unbuilt = long_builds(session, recipe)
        unfit = f"has no wheel of {unbuilt[0]} for Python {step.python}" if unbuilt else ""
        return Candidate(name, "date", recipe, unfit=unfit)

    def _requirements(self, moment: str) -> tuple[str, ...]:
        """Return what the bad end requires, as far as it was out by then, and what both ends have."""
        good, bad = self._good, self._bad
        stated = [self._loosened(line) for line in bad.requirements]
        kept = bad.roots | {name: version for name, version in bad.pins.items() if name in good.pins}
        lines = (*stated, *without(unpinned(kept), map(name_of, stated)))
        day = max(moment, self._earliest)
        too_new = [
            name for name in self._new if name not in good.pins and not newest_at(self._pages[name], day)
        ]
        # A pin is exempt from the day. Environments used to come with setuptools, so its going is a step too.
        ahead = {
            name: version
            for name, version in from_index(good.pins).items()
            if (name in kept or name == "setuptools") and self._uploaded(name, good) > day
        }
        return (
            *without(lines, too_new if good.pins else ()),
            *{"setuptools"} & good.pins.keys(),
            *pinned(ahead),
        )

    def _loosened(self, line: str) -> str:
        """Return a requirement without its bounds if they rule out the good end's version."""
        old = from_index(self._good.pins).get(name_of(line))
        return with_version(line) if old and not Requirement(line).specifier.contains(old, True) else line

    def _caps(self, moment: str) -> Iterator[str]:
        """Yield bounds for ends whose pins are older than their days."""
        for name, releases in self._new.items():
            newest = newest_at(releases, moment)
            if version := newest.version if newest else from_index(self._good.pins).get(name):
                yield f"{name}<={Version(version).public}"


def _size(before: Published | None, release: Published) -> float:
    old, new = (_significant(before.number) if before else None), _significant(release.number)
    if old is None:
        return _MINOR if any(new[1:]) else _MAJOR
    return _MAJOR if old[0] != new[0] else _MINOR if old[1] != new[1] else _PATCH


def _significant(number: Version) -> Sequence[int]:
    """Return the major and minor number. Before 1.0, the second is the major one."""
    parts = (*number.release, 0, 0)
    return parts[1:3] if parts[0] == 0 else parts[:2]
