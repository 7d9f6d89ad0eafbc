"""From the packages that make the difference to their releases, tested where the user stands."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.bisection import confirmed
from firstbad.driver.ends.question import requirements_of
from firstbad.driver.ends.versions import releases_with
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.releases import searches
from firstbad.driver.levels.repositories import between_installs, from_git
from firstbad.driver.mixer import Mixer
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe, Release
from firstbad.index.releases import find_release
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome
from firstbad.result import Boundary
from firstbad.versions.requirements import mixed, name_of, pin, upgraded


def explain_members(
    session: Session, finding: Finding, failing: Observation, undone: dict[str, Observation]
) -> Iterator[Finding]:
    """`undone` holds, for each member, `failing` with that one taken back."""
    edits = dict(filter(None, (_edit_that_moved(session, finding, name) for name in undone)))
    yield from (search for searches in edits.values() for search in searches)
    bad = finding.bad_end if not (edits or session.settings.metric) else None
    if bad and (bad.recipe.python, bad.commits) != (failing.recipe.python, failing.commits):
        bad = None
    moved = {child for parent in edits for child in undone if parent in _parents(finding.pair, child)}
    subjects = [_subject(session, name, failing, finding) for name in undone if name not in {*edits, *moved}]
    now = {each.name: _as_at_the_bad_end(session, each, bad, undone[each.name], failing) for each in subjects}
    if bad and (
        cured := next((each for each in now.values() if each and each.outcome == Outcome.PASS), None)
    ):
        older = f"{cured.recipe.package} {failing.recipe.versions[cured.recipe.package or '']}"
        session.journal.note(f"{older} had an older bug that fails alike, but {cured}.")
        yield Finding(Pair(bad, cured), Between.PACKAGES, finding.subject, anew=True)
        return
    for subject in subjects:
        yield from _member(session, subject, undone[subject.name], failing, now[subject.name])
    if bad and bad.recipe.versions != failing.recipe.versions:
        yield from _second_culprit(session, finding, bad, subjects[0].name)


def _parents(pair: Pair, name: str) -> list[str]:
    return sorted({parent for side in pair.sides for parent in side.recipe.required_by.get(name, ())})


def _edit_that_moved(session: Session, finding: Finding, name: str) -> tuple[str, list[Finding]] | None:
    """A package whose new requirements dropped, capped or raised this one, and the search of its releases."""
    assert finding.pair.other
    good, failing = finding.pair.other.recipe.versions, finding.pair.failing
    bad, requirements = failing.recipe.versions, requirements_of(session)
    if finding.subject and name in finding.subject.edited and name in upgraded(good, bad):
        return None  # who raised it is told already, and others that move in step add nothing
    direct = set(map(name_of, requirements))
    for parent in sorted(_parents(finding.pair, name), key=lambda each: each not in direct):
        project = _project(session, parent, finding)
        ends = [
            end.version
            for side in (good, bad)
            if (end := find_release(project.releases, side.get(parent, "")))
        ]
        if len(set(ends)) < 2:
            continue
        rest = {other: version for other, version in bad.items() if other not in (parent, name)}
        needed = [pin(other, version) if version[0] == "@" else other for other, version in rest.items()]
        held = replace(
            Subject.of(project, requirements).held,
            python=failing.recipe.python,
            requirements=(*needed, *{name} & direct),
            pins=mixed(rest, good, [name]),
            as_of=failing.recipe.as_of,
            others=failing.commits,
        )
        subject = Subject(project, held, _chain(session, parent, failing.recipe))
        old, new = map(subject.candidate, ends)
        forced = session.runner.resolved(new.recipe)
        if forced and forced.pins.get(name) != good.get(name):
            pair = Pair(session.prober.observe(new), session.prober.observe(old))
            if pair.passing and pair.failing.outcome == Outcome.FAILURE:
                line = tuple(releases_with(project, ends))
                return parent, list(searches(session, Finding(pair, None, subject, line)))
    return None


def _as_at_the_bad_end(
    session: Session, subject: Subject, bad: Observation | None, passing: Observation, failing: Observation
) -> Observation | None:
    """The member in the user's version, if that is later: it may have been fixed since, and broken again."""
    if bad is None or not all(
        subject.name in upgraded(older.recipe.versions, newer.recipe.versions)
        for older, newer in ((passing, failing), (failing, bad))
    ):
        return None
    release = find_release(subject.project.releases, bad.recipe.versions[subject.name])
    return session.prober.observe(subject.candidate(release.version), "swap") if release else None


def _second_culprit(session: Session, finding: Finding, bad: Observation, name: str) -> Iterator[Finding]:
    """With only the culprit undone, the bad end must pass."""
    passing = finding.pair.other
    assert passing
    undone = Mixer(session.prober, passing, bad, "swap").undo(bad, name)
    if undone.outcome == Outcome.FAILURE and (passing.commits, passing.recipe.python) == (
        bad.commits,
        bad.recipe.python,
    ):
        session.journal.note(f"The bad end fails with {name} taken back too, so it has a second culprit.")
        yield Finding(Pair(undone, passing), Between.PACKAGES, finding.subject, anew=True)
    elif undone.outcome != Outcome.PASS:
        session.journal.note(f"Taking back only {name} does not make the bad end pass: {undone.error}.")


def _project(session: Session, name: str, above: Finding) -> Project:
    """Options for commits are meant for the package that the search began with, or else first comes to."""
    first = above.subject
    if first and first.name == name:
        return first.project
    own = first is None and session.settings.package in (None, name)
    return Project(session, name, session.world.catalog.releases(name), own=own)


def _subject(session: Session, name: str, failing: Observation, above: Finding) -> Subject:
    pins = {other: version for other, version in failing.recipe.versions.items() if other != name}
    held = Recipe(failing.recipe.python, failing.recipe.indexes, (), name, pins=pins, keep_pins=True)
    bad = above.lineage[-1].pair.failing  # the chain shows the user's versions, not a mixture's
    known = bad if name in bad.recipe.required_by else above.pair.failing
    return Subject(
        _project(session, name, above),
        replace(held, others=failing.commits),
        _chain(session, name, known.recipe),
    )


def _member(
    session: Session, subject: Subject, passing: Observation, failing: Observation, latest: Observation | None
) -> Iterator[Finding]:
    """`passing` and `failing` differ in this package."""
    if from_git(subject, passing, failing):
        yield from between_installs(session, subject, passing, failing)
        return
    versions = [side.recipe.versions.get(subject.name) for side in (passing, failing)]
    good, bad = (find_release(subject.project.releases, version or "") for version in versions)
    if good and bad and good != bad:
        failures = [_as_release(subject, failing, bad.version)]
        failures += [latest] if latest and latest.outcome == Outcome.FAILURE else []
        pair = Pair(failures[-1], _as_release(subject, passing, good.version))
        line = releases_with(subject.project, [good.version, *(each.name for each in failures)])
        yield from searches(session, Finding(pair, None, subject, tuple(line), known=tuple(failures[:-1])))
        return
    # There are no releases to search between having a package and not having it.
    boundary = Boundary(versions[0] or "absent", versions[1] or "absent")
    pair, change = confirmed(session, Pair(failing, passing, boundary=boundary), subject.name)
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


def _chain(session: Session, name: str, recipe: Recipe) -> tuple[str, ...]:
    """The packages through which the script comes to need this one, outermost first."""
    chain, direct = [name], set(map(name_of, requirements_of(session)))
    while chain[0] not in direct and (above := set(recipe.required_by.get(chain[0], ())) - set(chain)):
        chain.insert(0, min(above, key=lambda each: (each not in direct, each)))
    return tuple(f"{each} {recipe.versions.get(each, '')}".strip() for each in chain[:-1])
