"""From a boundary between releases to its commit. If the commits cannot answer, the releases' stands."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.bisection import confirmed
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.ancestry import search_commits
from firstbad.driver.levels.requirements import swap
from firstbad.driver.levels.sides import NoCommit, place_sides
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.errors import UnreachableError
from firstbad.observe.observation import Undecided
from firstbad.outcome import Direction
from firstbad.result import Boundary, Change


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
        yield replace(_without_a_commit(session, finding), between=None)
        raise
    yield found


def _commit(session: Session, finding: Finding) -> Finding:
    releases, subject = finding.pair, finding.subject
    assert subject
    if session.settings.stop_at == "release":
        raise NoCommit("Commits were not searched (--stop-at release).")
    if releases.other is None and releases.of_releases:
        raise NoCommit("No older release works; to search the commits before them, give --good REF.")
    sides, judging = place_sides(subject.project, releases.sides), session
    if releases.reworded:  # the commits here show the error that their releases show
        judging = session.judging(session.prober.criterion.learnt(releases.failing.run))
    judged = [side.judged_by(judging.prober.criterion) for side in sides] if releases.reworded else sides
    pair, origin = search_commits(judging, subject, judged, fix=releases.fix)
    _check_culprit(judging, pair, releases)
    assert pair.boundary
    commit = pair.boundary
    if releases.reworded and not releases.fix and commit.after:
        later = [sides[-1], *place_sides(subject.project, [releases.reworded])]
        then, _ = search_commits(session, subject, later, fix=False)
        commit = replace(commit, error_changed_at=(then.reworded or then.failing).name)
    pair, change = confirmed(judging, pair, subject.name)
    confidence = change.confidence and change.confidence * (releases.confidence or 1)
    change = replace(
        change, commit=commit, origin=origin, repository=subject.project.web_page(), confidence=confidence
    )
    return Finding(pair, Between.FILES, subject, change=_placed(change, subject, releases))


def _check_culprit(session: Session, commits: Pair, releases: Pair) -> None:
    if commits.direction == Direction.APPEARED and releases.passing:
        raise NoCommit(f"No commit is named: {releases.passing}, but no commit that was tried does.")
    # A commit answers for what it requires, but not for dependencies that only its date brought.
    dated = any(side.of_own_day for side in commits.sides)
    if commits.neighbours and dated and not swap(session, *commits.sides)[0]:
        raise NoCommit(
            f"No commit is named: at {commits.sides[1].candidate.label} the dependencies differ too."
        )


def _without_a_commit(session: Session, finding: Finding) -> Finding:
    subject = finding.subject
    assert subject
    pair, change = confirmed(session, finding.pair, subject.name)
    if not pair.of_releases:
        change = replace(change, commit=_range(subject, pair))
    return Finding(pair, Between.FILES, subject, change=_placed(change, subject, pair))


def _range(subject: Subject, pair: Pair) -> Boundary:
    """A commit is no release: with one as a side, all that is known is a range of commits."""
    try:
        *old, new = (side.sha for side in place_sides(subject.project, pair.sides))
    except NoCommit:
        return Boundary(None, None)
    return Boundary(next(iter(old), None), None, tuple(subject.project.history.graph(new, old)))


def _placed(change: Change, subject: Subject, releases: Pair) -> Change:
    change = replace(change, required_by=subject.required_by or ())
    yanked = tuple(side.name for side in releases.sides if side.candidate.yanked)
    return replace(change, release=releases.boundary, yanked=yanked) if releases.of_releases else change
