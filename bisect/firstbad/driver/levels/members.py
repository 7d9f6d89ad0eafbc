"""From the packages that make the difference to their releases, tested where the user stands."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.bisection import confirmed
from firstbad.driver.ends.question import requirements_of
from firstbad.driver.ends.versions import line_between, releases_with
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.interpreter import pythons_for
from firstbad.driver.levels.releases import first_bad
from firstbad.driver.levels.repositories import between_installs, from_git
from firstbad.driver.project import Project
from firstbad.driver.proof import undoing
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.driver.undo import Downgrade, Exclusion
from firstbad.envs.recipe import PutBack, Recipe, Release
from firstbad.index.releases import find_release, release_up_to
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome
from firstbad.result import Boundary, Change, Check
from firstbad.versions.requirements import differing, mixed, name_of, unpinned, upgraded, wheel_version


def explain_members(
    session: Session, finding: Finding, failing: Observation, undone: dict[str, Observation]
) -> Iterator[Finding]:
    """Yield a finding for each package of a smallest failing set.

    `undone` holds, for each member, `failing` with that one taken back.
    """
    passing = finding.pair.other
    assert passing
    edits = dict(filter(None, (_edit_that_moved(session, finding, name) for name in undone)))
    moved = {parent: [name for name in undone if parent in _parents(finding.pair, name)] for parent in edits}
    for parent, versions in edits.items():
        yield undoing(session, versions, Downgrade(passing.recipe, (parent, *moved[parent])))
    for name in undone:
        if name not in {*edits, *itertools.chain(*moved.values())}:
            yield _member(session, finding, name, Pair(failing, undone[name]))


def _parents(pair: Pair, name: str) -> list[str]:
    return sorted({parent for side in pair.sides for parent in side.recipe.required_by.get(name, ())})


def _edit_that_moved(session: Session, finding: Finding, name: str) -> tuple[str, Finding] | None:
    """A package whose new requirements dropped, capped or raised this one, and the search of its releases."""
    assert finding.pair.other
    good, failing = finding.pair.other.recipe.versions, finding.pair.failing
    bad, requirements = failing.recipe.versions, requirements_of(session)
    if finding.subject and name in finding.subject.edited and name in upgraded(good, bad):
        return None  # who raised it is told already, and others that move in step add nothing
    direct = set(map(name_of, requirements))
    for parent in sorted(_parents(finding.pair, name), key=lambda other: other not in direct):
        project = _project(session, parent, finding)
        ends = [
            end.version
            for side in (good, bad)
            if (end := find_release(project.releases, side.get(parent, "")))
        ]
        if len(set(ends)) < 2:
            continue
        rest = {other: version for other, version in bad.items() if other not in (parent, name)}
        held = replace(
            Subject.of(project, requirements).held,
            python=failing.recipe.python,
            requirements=(*unpinned(rest), *{name} & direct),
            pins=mixed(rest, good, [name]),
            as_of=failing.recipe.as_of,
            others=failing.commits,
            patched=_patches_beside(failing, parent),
        )
        subject = Subject(project, held, _chain(session, parent, failing.recipe))
        old, new = map(subject.candidate, ends)
        forced = session.runner.resolved(new.recipe)
        if forced and forced.pins.get(name) != good.get(name):
            pair = Pair(session.prober.observe(new), session.prober.observe(old))
            if pair.passing and pair.failing.outcome == Outcome.FAILURE:
                line = tuple(releases_with(project, ends))
                return parent, finding.then(Between.VERSIONS, pair=pair, subject=subject, line=line)
    return None


def _project(session: Session, name: str, above: Finding) -> Project:
    """Open a package's project.

    Options for commits are meant for the package that the search began with, or else first comes to.
    """
    first = above.subject
    if first and first.name == name:
        return first.project
    own = first is None and session.settings.package in (None, name)
    session = replace(session, journal=session.prober.journal)  # what it notes outlasts this level
    return Project(session, name, session.world.catalog.releases(name), own=own)


def _subject(session: Session, name: str, failing: Observation, above: Finding) -> Subject:
    pins = {other: version for other, version in failing.recipe.versions.items() if other != name}
    held = Recipe(failing.recipe.python, failing.recipe.indexes, (), name, pins=pins, keep_pins=True)
    bad = above.lineage[-1].pair.failing  # the chain shows the user's versions, not a mixture's
    known = bad if name in bad.recipe.required_by else above.pair.failing
    return Subject(
        _project(session, name, above),
        replace(held, others=failing.commits, patched=_patches_beside(failing, name)),
        _chain(session, name, known.recipe),
    )


def _patches_beside(seen: Observation, name: str) -> dict[str, PutBack]:
    return {other: patch for other, patch in seen.recipe.patches.items() if other != name}


def _member(session: Session, above: Finding, name: str, pair: Pair) -> Finding:
    """Return what is to be searched of one package, with its undoing. `pair` differs in it."""
    assert pair.other
    subject, passing = _subject(session, name, pair.failing, above), pair.other
    member, undo = (
        above.then(Between.VERSIONS, pair=pair, subject=subject),
        Downgrade(passing.recipe, (name,)),
    )
    if from_git(subject, *pair.sides):
        pair, line = between_installs(session, subject, passing, pair.failing)
        return undoing(session, replace(member, pair=pair, line=line), undo)
    pair = _with_releases_for_wheels(session, subject, pair)
    if not (releases := _as_releases(subject, pair)):
        change = _added_or_removed(session, subject, pair)
        return undoing(session, replace(member, between=None, change=change), undo)
    line = line_between(subject.project, *(side.name for side in releases.sides))
    member = replace(member, pair=releases, line=line)
    if (question := member.question) is None or line[-1] != releases.failing.name:
        return undoing(session, member, undo)
    found = first_bad(session, replace(subject, looks_behind=False), line, releases)
    assert found and found.other and found.boundary
    bound = f"{name}<{(found.boundary.after or found.boundary.candidates[0]).partition('+')[0]}"
    as_yet = Check(
        "revert", "not-made", "A later release may have fixed this and then broken it again in the same way."
    )
    change = Change(
        name, found.direction, found.boundary, required_by=subject.required_by or (), checks=(as_yet,)
    )
    good = replace(passing.recipe, pins={name: found.other.name})
    member = replace(member, between=Between.DEPENDENCY, pair=found, change=change)
    exclusion, python = (
        Exclusion(good, (name,), bound, session.runner),
        question.pair.failing.recipe.python,
    )
    for suitable in pythons_for(session, [subject.project.by_version[found.other.name]], python):
        undone = undoing(session, member, replace(exclusion, python=None if suitable == python else suitable))
        if undone.undo:
            break
    return undone


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    """Search a dependency up to the user's own version: at the bad end, or else where it was found."""
    subject, pair, end = finding.subject, finding.pair, finding.at_end
    assert subject and pair.other and finding.above
    name, first, checks = subject.name, pair.failing, tuple[Check, ...]()
    question, known = finding.question, tuple[Observation, ...]()
    users = question and find_release(
        subject.project.releases, question.pair.failing.recipe.versions.get(name, "")
    )
    if end and end.passing and differing(*(side.recipe.versions for side in end.sides)) == [name]:
        there = replace(_subject(session, name, end.failing, finding.above), project=subject.project)
        subject, pair = there, _as_releases(there, end) or pair
        session = session.following(pair.failing)
        if first.name in line_between(subject.project, *(side.name for side in pair.sides))[1:-1]:
            known = (session.prober.observe(subject.candidate(first.name)),)
    elif users and users.number > subject.project.by_version[first.name].number:
        seen = session.prober.observe(subject.candidate(users.version), "swap")
        at_end = seen.judged_by(session.following(end.failing).prober.criterion) if end else seen
        if Outcome.FAILURE in (seen.outcome, at_end.outcome):
            pair, known = Pair(seen, pair.other), (first,)
        elif seen.outcome == Outcome.PASS and end and end.passing:  # that bug was fixed, and this is another
            yield Finding(end, Between.PACKAGES, finding.above.subject, prove=True)
            return
        else:
            reason = (
                f"Whether your {seen.candidate.label} still has this very bug, and not a later one like it."
            )
            checks = (Check("revert", "not-made", reason),)
    line = line_between(subject.project, *(side.name for side in pair.sides))
    yield Finding(Pair(pair.failing, pair.other), Between.VERSIONS, subject, line, known=known, checks=checks)


def _with_releases_for_wheels(session: Session, subject: Subject, pair: Pair) -> Pair:
    """Run the release nearest to a wheel that no index has. It takes the side that it fares like."""
    for side in pair.sides:
        version = wheel_version(side.recipe.versions.get(subject.name, ""))
        if version and (release := release_up_to(subject.project.releases, version)):
            seen = session.prober.observe(subject.candidate(release.version))
            if seen.outcome == Outcome.FAILURE:
                pair = Pair(seen, pair.other)
            elif seen.outcome == Outcome.PASS:
                pair = Pair(pair.failing, seen)
    return pair


def _added_or_removed(session: Session, subject: Subject, pair: Pair) -> Change:
    """Return the change for a package that only one side has.

    There are no releases to search between having a package and not having it.
    """
    pins = [side.recipe.versions.get(subject.name, "") for side in pair.sides]
    versions = [wheel_version(pin) or pin for pin in pins]
    boundary = Boundary(versions[0] or "absent", versions[1] or "absent")
    _, change = confirmed(session, replace(pair, boundary=boundary), subject.name)
    states = [
        f"with {subject.name} {version}" if version else f"without {subject.name}" for version in versions
    ]
    session.journal.note(f"It passes {states[0]}, and fails {states[1]}.")
    return replace(change, release=boundary, required_by=subject.required_by or ())


def _as_releases(subject: Subject, pair: Pair) -> Pair | None:
    """Return two environments as two releases of one package, if both have it from an index."""
    good, bad = (
        find_release(subject.project.releases, side.recipe.versions.get(subject.name, ""))
        for side in pair.sides
    )

    def as_release(seen: Observation, version: str) -> Observation:
        pins = dict(seen.recipe.versions)
        recipe = replace(subject.held, source=Release(pins.pop(subject.name)), pins=pins, exact=True)
        runs = tuple(replace(run, imported=()) for run in seen.runs)  # of another package, if of any
        candidate = replace(subject.candidate(version), recipe=recipe)
        return replace(seen, candidate=candidate, recipe=recipe, runs=runs, trace=None)

    if good and bad and good != bad:
        return Pair(as_release(pair.failing, bad.version), as_release(pair.sides[0], good.version))
    return None


def _chain(session: Session, name: str, recipe: Recipe) -> tuple[str, ...]:
    """The packages through which the script comes to need this one, outermost first."""
    chain, direct = [name], set(map(name_of, requirements_of(session)))
    while chain[0] not in direct and (above := set(recipe.required_by.get(chain[0], ())) - set(chain)):
        chain.insert(0, min(above, key=lambda other: (other not in direct, other)))
    return tuple(f"{name} {recipe.versions.get(name, '')}".strip() for name in chain[:-1])
