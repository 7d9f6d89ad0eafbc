"""A whole search: settle the ends, explain the pair, conclude. Every command is made of these steps."""

import contextlib
from dataclasses import replace

from firstbad.driver.conclusion import conclude, unanswered
from firstbad.driver.ends.bundled import with_bundled
from firstbad.driver.ends.older import on_an_older_python
from firstbad.driver.ends.plan import Plan, check_case, plan_case, plan_sole_package
from firstbad.driver.ends.settle import settle
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels import LEVELS
from firstbad.driver.levels.days import NeverPassed
from firstbad.driver.proof import prove
from firstbad.driver.session import Session
from firstbad.observe.observation import NotReproduced, Undecided
from firstbad.outcome import Status
from firstbad.result import Result

_MOST_PACKAGES = 6  # to which the blame may move, one after another


def investigate(session: Session, stored: Result | None = None) -> Result:
    """`stored` is this case's last result, whose commits still stand if the repository is out of reach."""
    check_case(session)
    try:
        return session.until_not_misled(lambda: _tell(session, plan_case(session), stored))
    except Undecided as why:
        return unanswered(session, why)


def _tell(session: Session, plan: Plan, stored: Result | None) -> Result:
    journal, notes = session.journal, list(session.journal.notes)
    criterion, ends = settle(session, plan)
    if fuller := with_bundled(session, ends.pair):
        with contextlib.suppress(NotReproduced):  # then its absence is the whole trouble
            return _tell(fuller, plan_case(fuller), stored)
        journal.held = ends.pair.failing.recipe
    judging = session.judging(criterion)
    known = explain(judging, ends)
    if any(isinstance(why, NeverPassed) for why in known.doubts) and (sole := plan_sole_package(session)):
        return _tell(session, sole, stored)  # where did it appear, then?
    result = conclude(judging, known, stored)
    if older := on_an_older_python(session, plan, known):
        journal.notes[:] = [*notes, f"Python {result.python} is too new for some of the releases."]
        journal.notice(f"{journal.notes[-1]} Searching again on an older one.")
        with contextlib.suppress(Undecided):
            if (again := _tell(session, older, stored)).status == Status.FOUND:
                return again
    return replace(result, runs=session.runner.runs)


def explain(session: Session, finding: Finding) -> Finding:
    """Return the finding with all that can be found below it."""
    return deepen(session, survey(session, finding))


def survey(session: Session, finding: Finding) -> Finding:
    """Return the finding with its proven culprits below it. A dependency is named only by its release."""
    if finding.between == Between.DEPENDENCY:
        return finding
    return prove(session, finding, _narrow) if finding.prove else _narrow(session, finding)


def deepen(session: Session, finding: Finding, at_end: Pair | None = None) -> Finding:
    """Go on into each dependency that is to blame, to its commit and its lines."""
    at_end = finding.at_end or at_end
    if finding.between == Between.DEPENDENCY:
        finding, at_end = _narrow(session, replace(finding, at_end=at_end)), None
    return replace(finding, below=tuple(deepen(session, below, at_end) for below in finding.below))


def _narrow(session: Session, finding: Finding) -> Finding:
    """Hand the pair to its level, and survey each narrower pair in turn."""
    if finding.between is None:
        return finding
    level, session = LEVELS[finding.between], session.noting()
    session = session.judging(finding.criterion) if finding.criterion else session
    if session.certainty.proves:
        session = session.following(finding.pair.failing)
        finding = replace(finding, pair=finding.pair.judged_by(session.prober.criterion))
    below = []
    try:
        if sum(above.between == Between.PACKAGES for above in finding.lineage) > _MOST_PACKAGES:
            raise Undecided("The blame keeps moving from one package to the next.")
        for narrower in level(session, finding):
            below.append(survey(session, replace(narrower, above=finding)))
    except Undecided as why:
        finding = replace(finding, undecided=why)
    return replace(finding, below=tuple(below), notes=tuple(session.journal.notes))
