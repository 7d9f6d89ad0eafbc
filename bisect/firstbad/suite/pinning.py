"""Running the whole suite under exclusions, and making those as few and as loose as is true."""

import bisect
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from firstbad.driver.interpreter import pythons_for
from firstbad.envs.recipe import Recipe
from firstbad.errors import InputError
from firstbad.groups import Group
from firstbad.index.releases import Published, candidates_among, find_release
from firstbad.observe.runner import installed
from firstbad.observe.shortcuts import REAL
from firstbad.suite.exclusions import Bound, Exclusions, all_but
from firstbad.suite.history import BUNDLED_SETUPTOOLS
from firstbad.suite.junit import State
from firstbad.suite.recorded import report_of
from firstbad.suite.red import BadEnd, Red
from firstbad.suite.today import Selection
from firstbad.versions.pythons import PYTHON
from firstbad.versions.requirements import mixed, name_of, unpinned, without

_FROM_SETUPTOOLS = re.compile(r"No module named '(pkg_resources|setuptools|distutils)")


@dataclass(frozen=True)
class PinnedRun:
    """A run of the whole suite under some exclusions."""

    exclusions: Exclusions
    end: BadEnd
    failing: tuple[Red | Group, ...]
    passed: frozenset[str]

    @property
    def recipe(self) -> Recipe:
        return self.end.candidate.recipe

    @property
    def red(self) -> tuple[str, ...]:
        return tuple(map(id_of, self.failing))

    @property
    def lacks_setuptools(self) -> bool:
        errors = (
            found.error if isinstance(found, Group) else found.criterion.error for found in self.failing
        )
        return "setuptools" not in self.recipe.pins and any(map(_FROM_SETUPTOOLS.search, errors))

    def is_as_good_as(self, other: "PinnedRun") -> bool:
        return self.passed >= other.passed and set(self.red) <= set(other.red)


class Pinning:
    def __init__(self, bad: BadEnd) -> None:
        self._bad, self._session = bad, bad.session
        self._base = recipe = bad.candidate.recipe
        # An environment that is made from the exclusions may not come with setuptools.
        if "setuptools" in recipe.requirements and recipe.pins.get("setuptools") == BUNDLED_SETUPTOOLS:
            pins = mixed(recipe.pins, {}, ["setuptools"])
            self._base = replace(recipe, requirements=without(recipe.requirements, ["setuptools"]), pins=pins)
        self._runs: dict[str, PinnedRun] = {}

    def run(self, exclusions: Exclusions) -> PinnedRun | None:
        """Run the whole suite on the newest Python that can install the exclusions. None if none can."""
        session, bad = self._session, self._bad.candidate.recipe
        older = [self._release(name, bound.last_good) for name, bound in exclusions.bounds.items()]
        for python in pythons_for(session, list(filter(None, older)), exclusions.python or bad.python):
            recipe = self._resolved(exclusions, python)
            # To keep another package at its newest, a resolver goes back to a release that did not cap it.
            floored = exclusions.with_floors(recipe.pins) if recipe else exclusions
            if floored != exclusions and self._resolved(floored, python):
                return self.run(floored)
            if recipe:
                key = repr(installed(recipe))
                if known := self._runs.get(key) or self._whole_suite(exclusions, recipe):
                    self._runs[key] = known
                    if known.lacks_setuptools and "setuptools" not in exclusions.bounds:
                        bundled = Bound(f"<={BUNDLED_SETUPTOOLS}", BUNDLED_SETUPTOOLS, is_missing=True)
                        return self.run(exclusions.with_bound("setuptools", bundled)) or known
                    return replace(known, exclusions=exclusions)
        return None

    def fewest(self, pinned: PinnedRun, proven: Collection[str]) -> PinnedRun:
        """Drop each exclusion that the suite can do without. The `proven` ones were seen to be needed."""
        for name in [*pinned.exclusions.bounds, *[PYTHON] * bool(pinned.exclusions.python)]:
            fewer = pinned.exclusions.without(name)
            if name in proven:  # unless another one implies it
                recipe = self._resolved(fewer, pinned.recipe.python) if name != PYTHON else None
                if recipe and installed(recipe) == installed(pinned.recipe):
                    pinned = replace(pinned, exclusions=fewer)
            elif (without_it := self.run(fewer)) and without_it.is_as_good_as(pinned):
                pinned = without_it
        return pinned

    def loosest(self, pinned: PinnedRun) -> PinnedRun:
        """Loosen the exclusions: where a later release fixes a break, rule out only those before it."""
        for name, bound in pinned.exclusions.bounds.items():
            if bound.first_bad and (mended := self._with_fixed_release(pinned, name, bound)):
                pinned = mended
        return pinned

    def _with_fixed_release(self, pinned: PinnedRun, name: str, bound: Bound) -> PinnedRun | None:
        releases = candidates_among(self._session.world.catalog.releases(name), pre=False)
        broken = find_release(releases, self._bad.candidate.recipe.pins.get(name, ""))
        first_bad = find_release(releases, bound.first_bad or "")
        if not (broken and first_bad):
            return None
        python = pinned.recipe.python
        later = [r.version for r in releases if r.number > broken.number and r.fit(python) and not r.yanked]

        def works(version: str) -> bool:
            seen = self.run(
                pinned.exclusions.with_bound(name, Bound(f"=={version}", version, is_missing=True))
            )
            return bool(seen and seen.is_as_good_as(pinned))

        if not (later and works(later[-1])):
            return None
        mend = later[bisect.bisect_left(later, True, hi=len(later) - 1, key=works)]
        versions = [release.version for release in releases]
        excluded = versions[versions.index(first_bad.version) : versions.index(mend)]
        specifier = all_but(excluded, set(versions) - set(excluded))
        loose = self.run(pinned.exclusions.with_bound(name, replace(bound, specifier=specifier)))
        return loose if loose and loose.is_as_good_as(pinned) else None

    def _release(self, name: str, version: str) -> Published | None:
        return find_release(self._session.world.catalog.recent(name, [version]), version)

    def _resolved(self, exclusions: Exclusions, python: str) -> Recipe | None:
        """Resolve the bad end under some exclusions.

        What the bad end holds, by a lock or an environment, stays. The rest is resolved afresh.
        """
        runner, bad = self._session.runner, self._base
        request = replace(bad, exact=False, pins={}, constraints=exclusions.requirements, python=python)
        if (fresh := runner.resolved(replace(request, constraints=(), python=bad.python))) is None:
            fresh = replace(bad, pins={})
        held = {name: version for name, version in bad.pins.items() if fresh.pins.get(name) != version}
        missing = [name + bound.specifier for name, bound in exclusions.bounds.items() if bound.is_missing]
        unrequired = {name: version for name, version in bad.roots.items() if name not in fresh.pins}
        more = (*unpinned(unrequired), *missing)
        if recipe := runner.resolved(replace(request, requirements=(*bad.requirements, *more), pins=held)):
            return recipe
        # The project itself asks for an excluded release, as after an update of its pins.
        stated = without(bad.requirements, exclusions.bounds)
        apart = replace(
            bad.dependencies_alone(),
            python=python,
            requirements=(*stated, *without(unpinned(bad.pins), map(name_of, stated)), *missing),
            pins=bad.pins,
            as_of=bad.as_of,
            constraints=exclusions.requirements,
        )
        found = runner.resolved(apart)
        return found and replace(request, pins=found.pins, required_by=found.required_by, exact=True)

    def _whole_suite(self, exclusions: Exclusions, recipe: Recipe) -> PinnedRun | None:
        label = " ".join(exclusions.requirements) or "no exclusion"
        self._session.journal.stage(f"Trying the whole suite with {label}, on Python {recipe.python}")
        end = replace(self._bad, candidate=self._bad.candidate.using(recipe))
        try:
            failing = tuple(end.red_tests(None))
        except InputError as error:
            self._session.journal.notice(error.cause)
            return None
        crashes = (id_of(found) for found in failing if isinstance(found, Group) or found.selection.only)
        program = end.program(Selection(without=tuple(crashes)))
        run = replace(self._session.prober, program=program).run(recipe, REAL, program.timeout)[1]
        passed = (test for test, tested in report_of(run, end.paths).items() if tested.state == State.PASSED)
        return PinnedRun(exclusions, end, failing, frozenset(test for test in passed if "::" in test))


def id_of(failing: Red | Group) -> str:
    return failing.tests[0] if isinstance(failing, Group) else failing.criterion.test
