"""The commit with which a project came to get a dependency's bad version, such as a lock-file bump."""

import bisect

from firstbad.driver.expense import too_expensive
from firstbad.driver.findings import Finding
from firstbad.driver.session import Session
from firstbad.index.releases import as_version
from firstbad.observe.observation import Observation
from firstbad.observe.shortcuts import REAL
from firstbad.outcome import Direction, Outcome
from firstbad.result import Boundary, Change, Check
from firstbad.suite.ends import sha_of
from firstbad.suite.history import History


def bump(session: Session, history: History, known: Finding) -> Change | None:
    """Return the project's commit that moved it to one of these culprits. Resolving finds that commit."""
    moved = [change for change in known.changes if change.package != history.name]
    if not (moved and known.pair.other):
        return None
    good, bad = known.pair.other, known.pair.failing
    commits = history.declaring_commits(sha_of(good.recipe), sha_of(bad.recipe))
    return next(filter(None, (_bump_to(session, history, commits, change, bad) for change in moved)), None)


def _bump_to(
    session: Session, history: History, commits: list[str], change: Change, failing: Observation
) -> Change | None:
    python = failing.recipe.python

    def gets_it(sha: str, day: str | None) -> bool:
        exact = session.runner.resolved(history.candidate(sha, python, day).recipe)
        return bool(exact and _fails_too(exact.pins.get(change.package), change, failing))

    at = bisect.bisect_left(commits, True, key=lambda sha: gets_it(sha, history.day_of(sha)))
    if at == len(commits):
        return None
    sha, day = commits[at], history.day_of(commits[at])
    parent = history.repository.resolve(f"{sha}^")
    if parent is None or gets_it(parent, day):  # then time brought it
        return None
    # The culprit's proof has ruled out chance, so one real run of each side will do.
    for end, expected in ((parent, Outcome.PASS), (sha, Outcome.FAILURE)):
        side = history.candidate(end, python, day)
        recipe = session.runner.resolved(side.recipe)
        if not recipe or too_expensive(session, recipe, failing.recipe):
            return None
        if session.prober.attempt(side, recipe, REAL, "swap").outcome != expected:
            return None
    session.journal.commits |= history.repository.describe([sha])
    page = history.subject(session, failing.recipe).project.web_page()
    held = Check("boundary", "held", "Both sides were installed, and run in fresh processes.")
    return Change(
        history.name,
        Direction.BROKE,
        commit=Boundary(parent, sha),
        repository=page,
        confirmation=held.reason,
        checks=(held,),
    )


def _fails_too(version: str | None, change: Change, failing: Observation) -> bool:
    """Whether a version lies between the boundary and the failing side's."""
    known = failing.recipe.pins.get(change.package)
    edge = change.release and (
        change.release.before if change.direction == Direction.FIXED else change.release.after
    )
    number, *ends = (as_version(text or "") for text in (version, known, edge))
    bounds = sorted(filter(None, ends))
    return version == known or bool(number and len(bounds) == 2 and bounds[0] <= number <= bounds[1])
