"""From two states to what is to blame: the Python, the day, the package, or its dependencies.

Every command brings its pair here, unless the user has asked about one package's versions.
"""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.calendar import far_apart
from firstbad.driver.ends.versions import line_between
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.interpreter import isolate, pythons_differ
from firstbad.driver.proof import undoing
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.driver.undo import Downgrade
from firstbad.observe.observation import Candidate, Observation, Undecided
from firstbad.outcome import Outcome
from firstbad.versions.requirements import Pins


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    pair = finding.pair
    if pair.other and far_apart(pair.other.recipe, pair.failing.recipe) and (days := _days(session, finding)):
        yield days
        return
    try:
        pair = isolate(session, pair) if pythons_differ(pair) else pair
    except Undecided:
        if not (days := _days(session, finding)):
            raise
        yield days
        return
    if pythons_differ(pair):
        yield finding.then(Between.PYTHONS, pair=pair)
    elif pair.other is None or _are_days(session, pair.other, pair.failing):
        yield finding.then(Between.DAYS)
    elif finding.subject and pair.other.recipe.source != pair.failing.recipe.source:
        yield from _package_or_dependencies(session, finding, finding.subject, pair.other, pair.failing)
    else:
        yield finding.then(Between.PACKAGES, pair=pair)


def with_other_dependencies(session: Session, package: Observation, pins: Pins) -> Observation:
    """Run one side's version of the package beside other dependencies."""
    if pins == package.recipe.pins:
        return package
    return session.prober.observe(package.candidate.using(replace(package.real_recipe, pins=pins)), "swap")


def _days(session: Session, finding: Finding) -> Finding | None:
    """Return a search of the calendar, if the bad end's code passes in the good end's environment."""
    good, bad = finding.pair.other, finding.pair.failing
    assert good
    if good.recipe.source != bad.recipe.source:
        session.journal.stage("Running the failing code with the packages that passed")
        old = good.recipe
        then = replace(
            bad.real_recipe, python=old.python, pins=old.pins, as_of=old.as_of, required_by=old.required_by
        )
        good = session.prober.observe(bad.candidate.using(then), "swap")
    return finding.then(Between.DAYS, pair=Pair(bad, good)) if good.outcome == Outcome.PASS else None


def _are_days(session: Session, good: Observation, bad: Observation) -> bool:
    start, end = (side.recipe.as_of or session.world.now() for side in (good, bad))
    return good.candidate.level == bad.candidate.level == "date" and start <= end


def _package_or_dependencies(
    session: Session, finding: Finding, subject: Subject, good: Observation, bad: Observation
) -> Iterator[Finding]:
    """Cross the package of each side with the dependencies of the other. A failure may need both."""
    if good.recipe.pins != bad.recipe.pins:
        session.journal.stage("Swapping the dependencies between the two sides")
    good_code = with_other_dependencies(session, good, bad.recipe.pins)
    bad_code = with_other_dependencies(session, bad, bad.recipe.pins | good.recipe.pins)
    if bad_code.outcome == Outcome.PASS:
        yield finding.then(Between.PACKAGES, pair=Pair(bad, bad_code))
        if good_code.outcome != Outcome.PASS:
            return
    elif good_code.outcome == Outcome.FAILURE:
        yield finding.then(Between.PACKAGES, pair=Pair(good_code, good))
        return
    if good_code.outcome == Outcome.PASS:
        good = good_code
    elif bad_code.outcome == Outcome.FAILURE:
        bad = bad_code
    # Unless the dependencies are cleared, each version may be run with those of its own day too.
    cleared = bad_code.outcome == Outcome.FAILURE
    subject = subject.holding(bad.recipe)
    subject = replace(subject, held=replace(subject.held, keep_pins=subject.held.keep_pins and cleared))
    good = replace(good, of_own_day=good.recipe.pins != bad.recipe.pins)
    good, bad = (replace(side, candidate=Candidate.of(side.recipe)) for side in (good, bad))
    line = line_between(subject.project, good.name, bad.name)
    versions = finding.then(Between.VERSIONS, pair=Pair(bad, good), subject=subject, line=line)
    yield undoing(session, versions, Downgrade(good.recipe, (subject.name,)))
