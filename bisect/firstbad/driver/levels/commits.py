"""From a boundary between releases to its commit. If the commits cannot answer, the releases' stands."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.bisection import confirmed
from firstbad.driver.checks.held import cleared
from firstbad.driver.checks.hidden import is_hidden, see_through
from firstbad.driver.ends.versions import releases_with
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.ancestry import search_commits
from firstbad.driver.levels.requirements import swap
from firstbad.driver.levels.sides import NoCommit, place_sides
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.errors import UnreachableError
from firstbad.observe.observation import Undecided
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary, Change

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
    within = finding.within or releases
    if releases.reworded and not releases.fix and pair.neighbours:
        later = [sides[-1], *place_sides(subject.project, [releases.reworded])]
        then, its_origin = search_commits(session, subject, later, fix=False)
        if then.passing:  # the other error was gone before this one came
            judging, pair, origin = session, then, its_origin
        else:
            pair = replace(pair, reworded=then.reworded or then.failing)
    shown = pair.reworded or pair.failing
    if pair.other and is_hidden(session, pair):
        last = subject.project.history.graph(shown.name, [pair.other.name])[shown.name][0]
        if found := see_through(session, subject, pair, last):
            behind = Pair(found[1][-1], pair.other, boundary=Boundary(pair.other.name, found[1][-1].name))
            return Finding(behind, Between.COMMITS, found[0], within=within)
    if (
        pair.passing
        and not (pair.fix or within.of_releases)
        and (dependency := cleared(session, subject, shown))
    ):
        return dependency
    pair, change = confirmed(judging, pair, subject.name)
    assert pair.boundary
    commit = replace(pair.boundary, error_changed_at=pair.reworded.name if pair.reworded else None)
    confidence = change.confidence and change.confidence * (releases.confidence or 1)
    change = replace(
        change, commit=commit, origin=origin, repository=subject.project.web_page(), confidence=confidence
    )
    return _answer(session, subject, pair, change, within)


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
    subject = finding.subject
    assert subject
    pair, change = confirmed(session, finding.pair, subject.name)
    if not pair.of_releases:
        change = replace(change, commit=_range(subject, pair))
    return _answer(session, subject, pair, change, finding.within or pair)


def _range(subject: Subject, pair: Pair) -> Boundary:
    """A commit is no release: with one as a side, all that is known is a range of commits."""
    try:
        *old, new = (side.sha for side in place_sides(subject.project, pair.sides))
    except NoCommit:
        return Boundary(None, None)
    return Boundary(next(iter(old), None), None, tuple(subject.project.history.graph(new, old)))


def _answer(session: Session, subject: Subject, pair: Pair, change: Change, releases: Pair) -> Finding:
    change = replace(change, required_by=subject.required_by or ())
    if releases.of_releases:
        release, commit = releases.boundary, change.commit
        if releases.reworded and commit and commit.after and not (commit.error_changed_at or releases.fix):
            release = _release_with(subject, commit.after, releases)
        yanked = tuple(side.name for side in releases.sides if side.candidate.yanked)
        change = replace(change, release=release, yanked=yanked)
    _tell_other_errors(session, change)
    return Finding(pair, None if subject.edited else Between.FILES, subject, change=change)


def _release_with(subject: Subject, sha: str, releases: Pair) -> Boundary | None:
    """What the releases took for one bug were two, so the culprit may have come in any of them."""
    project, names = subject.project, releases_with(subject.project, [side.name for side in releases.sides])
    for before, after in itertools.pairwise(names[names.index(releases.sides[0].name) :]):
        if (tag := project.tagged(after)) and project.history.is_ancestor(sha, tag):
            return Boundary(before, after)
    return None


def _tell_other_errors(session: Session, change: Change) -> None:
    """What hides the boundary of a narrowed answer."""
    boundary = change.commit or change.release
    hiding = set(boundary.candidates if boundary else ())
    steps = (
        step for step in session.journal.steps if step.package == change.package and step.candidate in hiding
    )
    errors = {step.error: step for step in steps if step.outcome in (Outcome.ANOTHER, Outcome.UNTESTABLE)}
    for error, step in list(errors.items())[:_ERRORS_TOLD]:
        name = step.candidate[:10] if step.level == "commit" else step.candidate
        how = "fails another way" if step.outcome == Outcome.ANOTHER else "cannot be tested"
        session.journal.note(f"In between, {change.package} {name} {how}: {error}.")
