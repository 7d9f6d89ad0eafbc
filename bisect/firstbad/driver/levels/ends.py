"""From the ends to the questions that they ask: about one package's versions, or about two whole states."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.ends.faults import TYPOS, script_fault
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.levels.held import dependencies_to_blame, uncapped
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
        if on_its_day := dependencies_to_blame(session, subject, good):
            yield ends.then(Between.STATES, pair=Pair(bad, on_its_day.pair.other), prove=True)
            return
    if good:
        _check_good_end(session, good)
    # Among any packages, one may have stopped exporting a name.
    elif fault := script_fault(bad, TYPOS if subject else TYPOS - {"NameError"}):
        raise Undecided(fault)
    yield from searches(session, ends) if subject else [ends.then(Between.STATES, prove=True)]


def _check_good_end(session: Session, good: Observation) -> None:
    if good.outcome == Outcome.PASS:
        return
    if good.shortcuts:
        session.prober.confirm(good.candidate, good)
    session.certainty.rerun(session.prober, [good])  # a flaky failure may show here too, only less often
    advice = "Give an end where the script passes, or none."
    if good.outcome == Outcome.FAILURE:
        advice = f"It fails just as the bad end does, so look for a mistake in what is run. {advice}"
    raise Undecided(script_fault(good) or f"The good end does not pass: {good}. {advice}")
