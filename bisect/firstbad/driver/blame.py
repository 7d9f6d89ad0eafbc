"""From two environments to the packages that make the difference, and on down into each of them."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import replace

from firstbad.driver.ends import Ends
from firstbad.driver.package import search_from
from firstbad.driver.question import package_of, requirements_of
from firstbad.driver.releases import Finding
from firstbad.driver.subject import Project, Subject
from firstbad.driver.swap import Pair
from firstbad.envs.recipe import Recipe, Release, Untestable
from firstbad.history.releases import candidates_among, find_release
from firstbad.observe.prober import UNCLEAR, Prober
from firstbad.observe.terms import Candidate, Observation, Trial, Verdict
from firstbad.outcome import Direction, Outcome, Status
from firstbad.requirements import Pins, name_of, pin
from firstbad.result import Boundary, Change
from firstbad.search.smallest import smallest_set

_DEEPEST = 6


def follow(prober: Prober, findings: Collection[Finding], depth: int = 0) -> Iterator[Finding]:
    """The findings, with each pointer to a dependency replaced by what is found there."""
    for finding in findings:
        if finding.change:
            yield finding
        if finding.follow:
            if depth == _DEEPEST:
                raise Verdict(Status.INCONCLUSIVE, "The blame keeps moving from one package to the next.")
            yield from follow(prober, list(_blame(prober, finding.follow)), depth + 1)


def _blame(prober: Prober, pair: Pair) -> Iterator[Finding]:
    good, bad = pair.passing.recipe.versions, pair.failing.recipe.versions
    changed = _differing(good, bad)
    if not changed:
        raise Verdict(
            Status.INCONCLUSIVE, "The same versions both pass and fail. If that is chance, pass --flaky."
        )
    if len(changed) > 1:
        prober.session.journal.stage(f"Searching {len(changed)} changed packages")
    mixer = _Mixer(prober, pair)
    failing = mixer.observe(frozenset(smallest_set(changed, mixer.fails)))
    # Constraints may have brought others along. A member is one without which the failure goes.
    for name in sorted(
        _differing(good, failing.recipe.versions), key=lambda name: name not in mixer.asked(failing)
    ):
        undone = mixer.undo(failing, name)
        if undone.outcome == Outcome.FAILURE:
            failing = undone
    if len(changed) > 2 and failing is not pair.failing and not (failing.trial.shortcuts or prober.doubt):
        failing = replace(failing, confirmed=True)
    without = {name: mixer.undo(failing, name) for name in _differing(good, failing.recipe.versions)}
    members = [name for name, undone in without.items() if undone.outcome == Outcome.PASS]
    if len(members) > 1:
        needed = " and ".join(f"{name} {failing.recipe.versions.get(name, 'absent')}" for name in members)
        prober.session.journal.note(f"The failure needs {needed} together; changing any one avoids it.")
    direct = set(map(name_of, requirements_of(prober.session)))
    for name in members:
        chain = _chain(name, pair.failing.recipe, direct)
        yield from _search_member(prober, name, Pair(without[name], failing), chain)
    if not members:
        listed = ", ".join(_differing(good, failing.recipe.versions))
        raise Verdict(
            Status.INCONCLUSIVE, f"The cause is among {listed}, which cannot be changed one at a time."
        )


class _Mixer:
    """Makes environments that lie between a passing and a failing one."""

    def __init__(self, prober: Prober, pair: Pair) -> None:
        self.prober = prober
        self.good, self.bad = pair.passing.recipe.versions, pair.failing.recipe.versions
        self.empty = Recipe(pair.failing.recipe.python, pair.failing.recipe.indexes, exact=True)
        # A swap test's environments break constraints on purpose, and resolving would undo that.
        self.resolving = pair.failing.recipe.package is None
        self._seen = {self._key(self.good): pair.passing, self._key(self.bad): pair.failing}
        self._asked: dict[str, frozenset[str]] = {}
        self.observe = functools.cache(self._observe)

    def fails(self, subset: frozenset[str]) -> bool | None:
        outcome = self.observe(subset).outcome
        return None if outcome in UNCLEAR else outcome == Outcome.FAILURE

    def asked(self, observation: Observation) -> frozenset[str]:
        return self._asked.get(self._key(observation.recipe.versions), frozenset())

    def undo(self, failing: Observation, name: str) -> Observation:
        """The failing environment with one change taken back, and if need be what that version requires."""
        versions = _mixed(failing.recipe.versions, self.good, {name})
        undone = self._run(versions)
        if undone.outcome in UNCLEAR and name in self.good:
            needs = (pin(name, self.good[name]),)
            return self._run(self._resolved(versions, needs, prefer=self.good | versions, keep=True))
        return undone

    def _observe(self, subset: frozenset[str]) -> Observation:
        versions = _mixed(self.good, self.bad, subset)
        if self.resolving and self._key(versions) not in self._seen:
            needs = tuple(
                pin(name, version) if name in subset else name for name, version in versions.items()
            )
            resolved = self._resolved(versions, needs, prefer=self.bad | versions, keep=False)
            forced = set(
                _differing(versions, resolved)
            )  # straight to the failing side's version, if that fits
            needs = tuple(pin(name, version) for name, version in _mixed(resolved, self.bad, forced).items())
            versions = self._resolved(resolved, needs, prefer=resolved, keep=False) if forced else versions
        self._asked[self._key(versions)] = subset
        return self._run(versions)

    def _resolved(self, versions: Pins, needs: tuple[str, ...], prefer: Pins, *, keep: bool) -> Pins:
        """Pinned files often break their own constraints; then the versions are taken as they are."""
        try:
            resolved = self.prober.runner.resolve(
                replace(self.empty, requirements=needs, pins=prefer, exact=False)
            )
        except Untestable:
            return versions
        return (versions if keep else {}) | resolved.pins

    def _run(self, versions: Pins) -> Observation:
        if (key := self._key(versions)) not in self._seen:
            moved = [f"{name} {versions.get(name, 'removed')}" for name in _differing(self.good, versions)]
            name = ", ".join(moved) if len(moved) <= 3 else f"{len(moved)} of the changes"
            self._seen[key] = self.prober.observe(
                Candidate(name, "packages", replace(self.empty, pins=versions))
            )
        return self._seen[key]

    def _key(self, versions: Pins) -> str:
        return replace(self.empty, pins=versions).key


def _search_member(prober: Prober, name: str, pair: Pair, chain: tuple[str, ...]) -> Iterator[Finding]:
    session = prober.session
    releases = session.catalog.releases(name)
    versions = [side.recipe.versions.get(name) for side in (pair.passing, pair.failing)]
    good, bad = (find_release(releases, version) if version else None for version in versions)
    if good is None or bad is None or good == bad:
        yield _whole_package(prober, name, pair, chain)
        return
    others = {other: version for other, version in pair.failing.recipe.versions.items() if other != name}
    held = Recipe(pair.failing.recipe.python, session.indexes, package=name, pins=others, keep_pins=True)
    subject = Subject(Project(session, name, releases, own=package_of(session) in (None, name)), held)

    def as_release(observation: Observation, version: str) -> Observation:
        pins = dict(observation.recipe.versions)
        recipe = replace(held, source=Release(pins.pop(name)), pins=pins, exact=True)
        candidate = replace(subject.candidate(version), recipe=recipe)
        run = replace(observation.run, imported=())  # of another package, if of any
        trial = Trial(recipe, run, observation.trial.shortcuts)
        return replace(observation, candidate=candidate, trial=trial, trace=None)

    chosen = {good, bad, *candidates_among(releases, pre=session.settings.pre)}
    names = [release.version for release in releases if release in chosen]
    ends = Ends(as_release(pair.failing, bad.version), as_release(pair.passing, good.version))
    for finding in search_from(subject, prober, names, ends).found:
        yield replace(finding, change=finding.change and replace(finding.change, required_by=chain))


def _whole_package(prober: Prober, name: str, pair: Pair, chain: tuple[str, ...]) -> Finding:
    """There are no releases to search between having a package and not having it."""
    for side in (pair.passing, pair.failing):
        prober.confirm(side.candidate, side)
    good, bad = (side.recipe.versions.get(name) for side in (pair.passing, pair.failing))
    states = [f"with {name} {version}" if version else f"without {name}" for version in (good, bad)]
    prober.session.journal.note(f"The script passes {states[0]}, and fails {states[1]}.")
    confirmation = "Both sides were installed, and run again in fresh processes."
    release = Boundary(good or "absent", bad or "absent")
    return Finding(Change(name, Direction.BROKE, release, required_by=chain, confirmation=confirmation))


def _chain(name: str, recipe: Recipe, direct: Collection[str]) -> tuple[str, ...]:
    """The packages through which the script comes to need this one, outermost first."""
    chain = [name]
    while chain[0] not in direct and (above := set(recipe.required_by.get(chain[0], ())) - set(chain)):
        chain.insert(0, min(above, key=lambda each: (each not in direct, each)))
    return tuple(f"{each} {recipe.versions.get(each, '')}".strip() for each in chain[:-1])


def _differing(one: Pins, other: Pins) -> list[str]:
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


def _mixed(base: Pins, other: Pins, names: Collection[str]) -> Pins:
    """`base`, with these packages as in `other`, where they may be absent."""
    return {n: v for n, v in base.items() if n not in names} | {n: v for n, v in other.items() if n in names}
