"""From a boundary between releases to its commit. If the commits cannot answer, the releases' stands."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad import events
from firstbad.driver.bisection import confirmed
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.ancestry import check_clone_cost, search_commits
from firstbad.driver.levels.cause import runs_to_come
from firstbad.driver.levels.held import dependencies_to_blame
from firstbad.driver.levels.requirements import swap
from firstbad.driver.levels.sides import NoCommit, place_sides
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.driver.workaround import last_working
from firstbad.errors import UnreachableError
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Undecided
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary, Change
from firstbad.search.repeats import NO_RUNS, Agreement

_ERRORS_TOLD = 3


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    try:
        found = _commit(session, finding)
    except NoCommit as why:
        session.journal.note(str(why))
        found = _without_a_commit(session, finding)
    except UnreachableError as error:
        session.journal.note(f"Commits were not searched. {error.cause} {error.advice}")
        found = replace(_without_a_commit(session, finding), unreachable=True)
    except Undecided:
        if finding.pair.of_releases:  # a search brought those together, and their answer stands
            yield replace(_of_releases(session, finding, NO_RUNS), between=None)
        raise
    yield found


def _commit(session: Session, finding: Finding) -> Finding:
    releases, subject = finding.pair, finding.subject
    assert subject
    if subject.stop_at == "release":
        raise NoCommit(MinorNote.STOPPED_AT_RELEASE.format())
    if releases.other is None and releases.of_releases:
        raise NoCommit("No older release works; to search the commits before them, give --good REF.")
    if (change := finding.of_releases) and not subject.undos:
        session.journal.emit(events.Confirmed(change, last_working(session, replace(finding, change=change))))
    check_clone_cost(session, subject, releases.sides[-1])
    sides = place_sides(subject.project, releases.sides)
    pair, origin = search_commits(session, subject, sides, fix=releases.fix)
    session = session.following(pair.failing) if pair.has_other_error else session
    _check_culprit(session, pair, releases)
    is_unchecked = pair.passing and not (pair.fix or pair.has_other_error or releases.of_releases)
    if is_unchecked and (dependency := dependencies_to_blame(session, subject, pair.failing)):
        return dependency
    pair, change = confirmed(session, pair, subject.name, runs_to_come(session, subject))
    confidence = change.confidence and change.confidence * (releases.confidence or 1)
    page = subject.project.web_page()
    change = replace(change, commit=pair.boundary, origin=origin, repository=page, confidence=confidence)
    return _answer(session, subject, pair, change, releases)


def _check_culprit(session: Session, commits: Pair, releases: Pair) -> None:
    if commits.direction == Direction.APPEARED and releases.passing:
        raise NoCommit(f"No commit is named: {releases.passing}, but no commit that was tried does.")
    # A commit answers for what it requires, but not for dependencies that only its date brought.
    dated = any(side.of_own_day for side in commits.sides)
    if commits.neighbours and dated and swap(session, *commits.sides)[0] is False:
        raise NoCommit(
            f"No commit is named: at {commits.sides[1].candidate.label} the dependencies differ too."
        )


def _without_a_commit(session: Session, finding: Finding) -> Finding:
    assert finding.subject
    return _of_releases(session, finding, runs_to_come(session, finding.subject))


def _of_releases(session: Session, finding: Finding, to_come: Agreement) -> Finding:
    subject = finding.subject
    assert subject
    pair, change = confirmed(session, finding.pair, subject.name, to_come)
    if not pair.of_releases:
        change = replace(change, commit=_range(subject, pair))
    return _answer(session, subject, pair, change, pair)


def _range(subject: Subject, pair: Pair) -> Boundary:
    """Return a pair as a range of commits, which is all that is known when a side is a commit."""
    try:
        *old, new = (side.sha for side in place_sides(subject.project, pair.sides))
    except NoCommit:
        return Boundary(None, None)
    return Boundary(next(iter(old), None), None, tuple(subject.project.history.graph(new, old)))


def _answer(session: Session, subject: Subject, pair: Pair, change: Change, releases: Pair) -> Finding:
    change = replace(change, required_by=subject.required_by or ())
    if releases.of_releases:
        yanked = tuple(side.name for side in releases.sides if side.candidate.yanked)
        change = replace(change, release=releases.boundary, yanked=yanked)
    _note_other_errors(session, change)
    return Finding(pair, None if subject.edited else Between.FILES, subject, change=change)


def _note_other_errors(session: Session, change: Change) -> None:
    """What hides the boundary of a narrowed answer."""
    boundary = change.commit or change.release
    hiding = set(boundary.candidates if boundary else ())
    observed = (seen for seen, _ in session.prober.observed if seen.recipe.package == change.package)
    errors = {seen.error: seen for seen in observed if seen.name in hiding and seen.unclear}
    for error, seen in list(errors.items())[:_ERRORS_TOLD]:
        how = "fails another way" if seen.outcome == Outcome.ANOTHER else "cannot be tested"
        session.journal.note(f"In between, {seen.candidate.label} {how}: {error}.")
