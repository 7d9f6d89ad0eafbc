"""A whole search: settle the ends, explain the pair, conclude. Every command is made of these steps."""

import contextlib
from dataclasses import replace
from functools import partial

from firstbad import events
from firstbad.driver.conclusion import conclude, so_far, stopped, unanswered
from firstbad.driver.ends.builds import with_lightest_build
from firstbad.driver.ends.bundled import second_try
from firstbad.driver.ends.guesses import settle_guesses
from firstbad.driver.ends.older import on_an_older_python
from firstbad.driver.ends.plan import Plan, check_case, plan_case, plan_sole_package
from firstbad.driver.ends.prepare import needs_preparing, prepared
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels import LEVELS
from firstbad.driver.levels.days import NeverPassed
from firstbad.driver.proof import prove
from firstbad.driver.session import Session
from firstbad.driver.workaround import workaround
from firstbad.minor_notes import MinorNote
from firstbad.observe.observation import Undecided
from firstbad.outcome import Status
from firstbad.result import Check, Result
from firstbad.system.stopping import Stopped, keeping

_MOST_PACKAGES = 6  # to which the blame may move, one after another


def investigate(session: Session, stored: Result | None = None) -> Result:
    """Run the whole search for a case.

    `stored` is this case's last result, whose commits still stand if the repository is out of reach.
    """
    check_case(session)
    try:
        with keeping(lambda stop: stop.known or so_far(session, stop)):
            return session.with_restarts(
                partial(with_lightest_build, session, partial(_investigate, stored=stored))
            )
    except Undecided as why:
        return unanswered(session, why)


def _investigate(session: Session, plan: Plan, stored: Result | None) -> Result:
    if needs_preparing(session):
        session = prepared(session)
        plan = plan_case(session)
    journal, notes = session.journal, list(session.journal.notes)
    session, plan, criterion, ends = settle_guesses(session, plan)
    judging = session.judging(criterion)
    with keeping(partial(so_far, judging)):
        known = explain(judging, ends)
    if any(isinstance(why, NeverPassed) for why in known.doubts) and (sole := plan_sole_package(session)):
        return _investigate(session, sole, stored)  # where did it appear, then?
    result = conclude(judging, known, stored)
    if fuller := second_try(session, plan, result):
        journal.notes[:] = [*notes, journal.notes[-1]]
        with contextlib.suppress(Undecided), keeping(lambda stop: stopped(result, stop)):
            return _investigate(*fuller, stored)
    if older := on_an_older_python(session, plan, known):
        journal.notes[:] = [*notes, MinorNote.PYTHON_TOO_NEW.format(python=result.python)]
        journal.notice(f"{journal.notes[-1]} Searching again on an older one.")
        with contextlib.suppress(Undecided), keeping(lambda stop: stopped(result, stop)):
            if (again := _investigate(session, older, stored)).status == Status.FOUND:
                return again
    return replace(result, runs=session.runner.runs)


def explain(session: Session, finding: Finding) -> Finding:
    """Return the finding with all that can be found below it."""
    return deepen(session, announce(session, survey(session, finding)))


def announce(session: Session, known: Finding) -> Finding:
    """Tell of the proven culprits and their workaround, if their commits and lines are still to come."""
    if known.is_deferred:
        with keeping(lambda _: known):
            known = replace(known, workaround=workaround(session, known))
            for change in known.changes:
                session.journal.emit(events.Confirmed(change, known.workaround))
    return known


def survey(session: Session, finding: Finding) -> Finding:
    """Return the finding with its proven culprits below it. A dependency is named only by its release."""
    if finding.between == Between.DEPENDENCY:
        return finding
    return prove(session, finding, _narrow) if finding.prove else _narrow(session, finding)


def deepen(session: Session, finding: Finding, at_end: Pair | None = None) -> Finding:
    """Go on into each dependency that is to blame, to its commit and its lines."""
    at_end = finding.at_end or at_end
    if finding.between == Between.DEPENDENCY:
        proven = replace(session, usual_certainty=session.usual_certainty.after_a_proof())
        finding, at_end = _narrow(proven if at_end else session, replace(finding, at_end=at_end)), None
    below = list(finding.below)
    for n, child in enumerate(finding.below):
        with keeping(partial(_with_unfinished, finding, below[:n], below[n + 1 :], child)):
            below[n] = deepen(session, child, at_end)
    return replace(finding, below=tuple(below))


def _with_unfinished(
    finding: Finding, before: list[Finding], after: list[Finding], begun: Finding, stop: Stopped
) -> Finding:
    return replace(finding, below=(*before, stop.known or begun, *after))


def _narrow(session: Session, finding: Finding) -> Finding:
    """Hand the pair to its level, and survey each narrower pair in turn."""
    if finding.between is None:
        return finding
    level, session = LEVELS[finding.between], session.noting()
    session = session.judging(finding.criterion) if finding.criterion else session
    if session.certainty.proves:
        session = session.following(finding.pair.failing)
        finding = replace(finding, pair=finding.pair.judged_by(session.prober.criterion))
    below: list[Finding] = []
    try:
        if sum(above.between == Between.PACKAGES for above in finding.lineage) > _MOST_PACKAGES:
            raise Undecided("Each package that was searched points to another one, so none is named.")
        with keeping(lambda stop: _unfinished(finding, (*below, *filter(None, [stop.known])))):
            for narrower in level(session, finding):
                below.append(survey(session, replace(narrower, above=finding)))
    except Undecided as why:
        finding = replace(finding, undecided=why)
    return replace(finding, below=tuple(below), notes=tuple(session.journal.notes))


def _unfinished(finding: Finding, below: tuple[Finding, ...]) -> Finding:
    if not finding.change and (change := finding.of_releases):
        unconfirmed = Check("boundary", "not-made", "The search stopped before both sides were run again.")
        finding = replace(finding, change=replace(change, checks=(unconfirmed,)))
    return replace(finding, below=below)
