"""Environments that lie between a passing and a failing one."""

import functools
from dataclasses import replace

from firstbad.envs.recipe import Recipe, Release
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.prober import Prober
from firstbad.outcome import Outcome
from firstbad.versions.requirements import Pins, differing, mixed, pin, pinned


class Mixer:
    def __init__(self, prober: Prober, passing: Observation, failing: Observation) -> None:
        self.prober = prober
        self.good, self.bad = passing.recipe.versions, failing.recipe.versions
        withheld = {*failing.recipe.indexes.withheld, *passing.recipe.indexes.withheld}
        indexes = replace(failing.recipe.indexes, withheld=tuple(sorted(withheld)))
        self.empty = Recipe(failing.recipe.python, indexes, exact=True, others=failing.commits)
        # A swap test's environments break constraints on purpose, and resolving would undo that.
        self.resolving = not isinstance(failing.real_recipe.source, Release)
        self._patches = failing.recipe.patches
        self._seen = {self._key(self.good): passing, self._key(self.bad): failing}
        self._asked: dict[str, frozenset[str]] = {}
        self.observe = functools.cache(self._observe)

    def fails(self, subset: frozenset[str]) -> bool | None:
        seen = self.observe(subset)
        return None if seen.unclear else seen.outcome == Outcome.FAILURE

    def asked(self, observation: Observation) -> frozenset[str]:
        return self._asked.get(self._key(observation.recipe.versions), frozenset())

    def undo(self, failing: Observation, name: str) -> Observation:
        """The failing environment with one change taken back, and if need be what that version requires."""
        versions = mixed(failing.recipe.versions, self.good, {name})
        undone = self._run(versions)
        if undone.unclear and name in self.good:
            needs = (pin(name, self.good[name]),)
            return self._run(self._resolved(versions, needs, prefer=self.good | versions, keep=True))
        return undone

    def _observe(self, subset: frozenset[str]) -> Observation:
        versions = mixed(self.good, self.bad, subset)
        if self.resolving and self._key(versions) not in self._seen:
            needs = tuple(
                pin(name, version) if name in subset else name for name, version in versions.items()
            )
            resolved = self._resolved(versions, needs, prefer=self.bad | versions, keep=False)
            forced = differing(versions, resolved)  # straight to the failing side's version, if that fits
            needs = pinned(mixed(resolved, self.bad, forced))
            versions = self._resolved(resolved, needs, prefer=resolved, keep=False) if forced else versions
        self._asked[self._key(versions)] = subset
        return self._run(versions)

    def _resolved(self, versions: Pins, needs: tuple[str, ...], prefer: Pins, *, keep: bool) -> Pins:
        """Resolve a mixture of versions.

        Pinned files often break their own constraints; then the versions are taken as they are.
        """
        asked = replace(self.empty.dependencies_alone(), requirements=needs, pins=prefer)
        resolved = self.prober.runner.resolved(asked)
        return (versions if keep else {}) | resolved.pins if resolved else versions

    def _run(self, versions: Pins) -> Observation:
        if (key := self._key(versions)) not in self._seen:
            moved = [f"{name} {versions.get(name, 'removed')}" for name in differing(self.good, versions)]
            name = ", ".join(moved) if len(moved) <= 3 else f"{len(moved)} packages changed together"
            self._seen[key] = self.prober.observe(Candidate(name, "packages", self._recipe(versions)))
        return self._seen[key]

    def _key(self, versions: Pins) -> str:
        return self._recipe(versions).key

    def _recipe(self, versions: Pins) -> Recipe:
        patched = {
            name: patch for name, patch in self._patches.items() if versions.get(name) == self.bad.get(name)
        }
        return replace(self.empty, pins=versions, patched=patched)
