"""A whole search: settle the ends, explain the pair, conclude. Every command is made of these steps."""

import contextlib
from dataclasses import replace

from firstbad.driver.conclusion import conclude, unanswered
from firstbad.driver.ends.bundled import with_bundled
from firstbad.driver.ends.older import on_an_older_python
from firstbad.driver.ends.plan import Plan, check_case, plan_case, plan_sole_package
from firstbad.driver.ends.settle import settle
from firstbad.driver.findings import Finding
from firstbad.driver.levels import LEVELS
from firstbad.driver.levels.days import NeverPassed
from firstbad.driver.session import Session
from firstbad.observe.observation import NotReproduced, Undecided
from firstbad.outcome import Status
from firstbad.result import Result

_DEEPEST = 21  # levels; each move of the blame to another package takes three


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
    """Narrow what lies between the pair, and explain each narrower pair in turn."""
    if finding.between is None:
        return finding
    session = session.judging(finding.criterion) if finding.criterion else session
    below = []
    try:
        if len(finding.lineage) > _DEEPEST:
            raise Undecided("The blame keeps moving from one package to the next.")
        for narrower in LEVELS[finding.between](session, finding):
            below.append(explain(session, replace(narrower, above=finding)))
    except Undecided as why:
        finding = replace(finding, undecided=why)
    return replace(finding, below=tuple(below))
