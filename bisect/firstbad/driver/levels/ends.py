"""From the ends to what differs between them: days, several packages, or one package's releases."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.checks.held import cleared, uncapped
from firstbad.driver.ends.faults import TYPOS, script_fault
from firstbad.driver.findings import Between, Finding
from firstbad.driver.levels.interpreter import pythons_differ
from firstbad.driver.levels.releases import searches
from firstbad.driver.session import Session
from firstbad.observe.observation import Observation, Undecided
from firstbad.outcome import Outcome


def narrow(session: Session, ends: Finding) -> Iterator[Finding]:
    subject, bad, good = ends.subject, ends.pair.failing, ends.pair.other
    if subject and good and good.outcome == Outcome.FAILURE:
        if lifted := uncapped(session, subject, bad):
            good = session.prober.observe(lifted.candidate(good.name), "end")
            subject, ends = lifted, replace(ends, subject=lifted, pair=replace(ends.pair, other=good))
        if dependency := cleared(session, subject, good):
            yield dependency
            return
    if good:
        _check_good_end(session, good)
    # Among any packages, one may have stopped exporting a name.
    elif fault := script_fault(bad, TYPOS if subject else TYPOS - {"NameError"}):
        raise Undecided(fault)
    if subject:
        yield from searches(session, ends)
    elif pythons_differ(ends.pair):
        yield replace(ends, between=Between.PYTHONS)
    else:
        yield replace(ends, between=Between.DAYS if _days_apart(session, good, bad) else Between.PACKAGES)


def _days_apart(session: Session, good: Observation | None, bad: Observation) -> bool:
    if good is None:
        return True
    start, end = (each.recipe.as_of or session.world.now() for each in (good, bad))
    return good.candidate.level == bad.candidate.level == "date" and start <= end


def _check_good_end(session: Session, good: Observation) -> None:
    if good.outcome == Outcome.PASS:
        return
    if good.shortcuts:
        session.prober.confirm(good.candidate, good)
    session.certainty.insist(session.prober, [good])  # a flaky failure may show here too, only less often
    advice = "Give an end where the script passes, or none."
    if good.outcome == Outcome.FAILURE:
        advice = f"It fails just as the bad end does, so look for a mistake in what is run. {advice}"
    raise Undecided(script_fault(good) or f"The good end does not pass: {good}. {advice}")
