"""From two environments to the packages that make the difference."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import replace

from firstbad.driver.bisection import confirmed
from firstbad.driver.ends.question import requirements_of
from firstbad.driver.ends.versions import releases_with
from firstbad.driver.findings import Finding, Pair
from firstbad.driver.levels.releases import searches
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Commit, Recipe, Release
from firstbad.index.releases import find_release
from firstbad.observe.observation import Candidate, Contradiction, Observation, Undecided
from firstbad.observe.prober import Prober
from firstbad.outcome import Outcome
from firstbad.result import Boundary
from firstbad.search.smallest import smallest_set
from firstbad.versions.requirements import Pins, name_of, pin


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    passing, whole = finding.pair.other, finding.pair.failing
    assert passing
    good = passing.recipe.versions
    if not (changed := _differing(good, whole.recipe.versions)):
        session.certainty.insist(session.prober, [passing, whole])
        raise Contradiction("the same versions both pass and fail")
    if len(changed) > 1:
        session.journal.stage(f"Searching {len(changed)} changed packages")
    mixer = _Mixer(session.prober, passing, whole)
    failing = mixer.observe(frozenset(smallest_set(changed, mixer.fails)))
    # Constraints may have brought others along. A member is one without which the failure goes.
    for name in sorted(
        _differing(good, failing.recipe.versions), key=lambda n: n not in mixer.asked(failing)
    ):
        if (undone := mixer.undo(failing, name)).outcome == Outcome.FAILURE:
            failing = undone
    if len(changed) > 2 and failing is not whole and not (failing.shortcuts or session.shortcuts.misled):
        failing = replace(failing, confirmed=True)  # a real run, which bears out the failing side's
    without = {name: mixer.undo(failing, name) for name in _differing(good, failing.recipe.versions)}
    if not (members := [name for name, undone in without.items() if undone.outcome == Outcome.PASS]):
        raise Undecided(f"The cause is among {', '.join(without)}, which cannot be changed one at a time.")
    if len(members) > 1 and not session.settings.metric:
        needed = " and ".join(f"{name} {failing.recipe.versions.get(name, 'absent')}" for name in members)
        session.journal.note(f"The failure needs {needed} together; changing any one avoids it.")
    for name in members:
        yield from _member(session, _subject(session, name, failing, finding), without[name], failing)


class _Mixer:
    """Makes environments that lie between a passing and a failing one."""

    def __init__(self, prober: Prober, passing: Observation, failing: Observation) -> None:
        self.prober = prober
        self.good, self.bad = passing.recipe.versions, failing.recipe.versions
        self.empty = Recipe(
            failing.recipe.python, failing.recipe.indexes, exact=True, others=_commits(failing)
        )
        # A swap test's environments break constraints on purpose, and resolving would undo that.
        self.resolving = failing.recipe.package is None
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
        versions = _mixed(failing.recipe.versions, self.good, {name})
        undone = self._run(versions)
        if undone.unclear and name in self.good:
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
            forced = _differing(versions, resolved)  # straight to the failing side's version, if that fits
            needs = tuple(pin(name, version) for name, version in _mixed(resolved, self.bad, forced).items())
            versions = self._resolved(resolved, needs, prefer=resolved, keep=False) if forced else versions
        self._asked[self._key(versions)] = subset
        return self._run(versions)

    def _resolved(self, versions: Pins, needs: tuple[str, ...], prefer: Pins, *, keep: bool) -> Pins:
        """Pinned files often break their own constraints; then the versions are taken as they are."""
        resolved = self.prober.runner.resolved(
            replace(self.empty, requirements=needs, pins=prefer, exact=False)
        )
        return (versions if keep else {}) | resolved.pins if resolved else versions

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


def _subject(session: Session, name: str, failing: Observation, above: Finding) -> Subject:
    """Options for commits are meant for the package that the search began with, or else first comes to."""
    first = above.subject
    own = first.project.own and first.name == name if first else session.settings.package in (None, name)
    pins = {other: version for other, version in failing.recipe.versions.items() if other != name}
    return Subject(
        Project(session, name, session.world.catalog.releases(name), own=own),
        Recipe(
            failing.recipe.python,
            session.world.indexes,
            package=name,
            pins=pins,
            keep_pins=True,
            others=_commits(failing),
        ),
        _chain(name, above.pair.failing.recipe, set(map(name_of, requirements_of(session)))),
    )


def _member(session: Session, subject: Subject, *sides: Observation) -> Iterator[Finding]:
    """`sides` pass and fail, and differ in this package."""
    versions = [side.recipe.versions.get(subject.name) for side in sides]
    good, bad = (find_release(subject.project.releases, version or "") for version in versions)
    if good and bad and good != bad:
        pair = Pair(_as_release(subject, sides[1], bad.version), _as_release(subject, sides[0], good.version))
        line = releases_with(subject.project, [good.version, bad.version])
        yield from searches(session, Finding(pair, None, subject, tuple(line)))
        return
    # There are no releases to search between having a package and not having it.
    boundary = Boundary(versions[0] or "absent", versions[1] or "absent")
    pair, change = confirmed(session, Pair(sides[1], sides[0], boundary=boundary), subject.name)
    states = [
        f"with {subject.name} {version}" if version else f"without {subject.name}" for version in versions
    ]
    session.journal.note(f"The script passes {states[0]}, and fails {states[1]}.")
    yield Finding(pair, None, change=replace(change, release=boundary, required_by=subject.required_by or ()))


def _as_release(subject: Subject, observation: Observation, version: str) -> Observation:
    pins = dict(observation.recipe.versions)
    recipe = replace(subject.held, source=Release(pins.pop(subject.name)), pins=pins, exact=True)
    runs = tuple(replace(run, imported=()) for run in observation.runs)  # of another package, if of any
    candidate = replace(subject.candidate(version), recipe=recipe)
    return replace(observation, candidate=candidate, recipe=recipe, runs=runs, trace=None)


def _chain(name: str, recipe: Recipe, direct: Collection[str]) -> tuple[str, ...]:
    """The packages through which the script comes to need this one, outermost first."""
    chain = [name]
    while chain[0] not in direct and (above := set(recipe.required_by.get(chain[0], ())) - set(chain)):
        chain.insert(0, min(above, key=lambda each: (each not in direct, each)))
    return tuple(f"{each} {recipe.versions.get(each, '')}".strip() for each in chain[:-1])


def _commits(side: Observation) -> dict[str, Commit]:
    """What is installed from commits stays so, while the released packages vary."""
    recipe = side.real_recipe
    own = {recipe.package: recipe.source} if recipe.package and isinstance(recipe.source, Commit) else {}
    return recipe.others | own


def _differing(one: Pins, other: Pins) -> list[str]:
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


def _mixed(base: Pins, other: Pins, names: Collection[str]) -> Pins:
    """`base`, with these packages as in `other`, where they may be absent."""
    return {n: v for n, v in base.items() if n not in names} | {n: v for n, v in other.items() if n in names}
