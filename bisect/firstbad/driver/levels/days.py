"""From two environments that lie far apart, or one, to two neighbours on the calendar."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.driver.bisection import NEARLY_REAL, Bisection
from firstbad.driver.calendar import Calendar
from firstbad.driver.ends.faults import script_fault
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.interpreter import older_pythons
from firstbad.driver.levels.interpreter import isolate, on_python, pythons_differ
from firstbad.driver.session import Session
from firstbad.driver.space import Space, line
from firstbad.observe.observation import Observation, Undecided
from firstbad.outcome import Outcome
from firstbad.pinned.venvs import interpreter_named


class NeverPassed(Undecided):
    pass


def narrow(session: Session, finding: Finding) -> Iterator[Finding]:
    bad, good = finding.pair.failing, finding.pair.other
    # Whoever names the bad end by its interpreter suspects the interpreter.
    if good is None and interpreter_named(session.settings.bad or ""):
        for python in older_pythons(session, bad.recipe.python):
            if (older := session.prober.observe(on_python(session, bad, python))).outcome == Outcome.PASS:
                yield Finding(Pair(bad, older), Between.STATES)
                return
    first, last = good and _as_a_day(good, "the good end"), _as_a_day(bad, "the bad end")
    ends = {end.name: end for end in (first, last) if end}
    calendar = Calendar(session, last, first)
    days = [day for day in calendar.weights if day not in ends]
    session.journal.stage(
        f"Searching {len(days):,} day{'s' * (len(days) != 1)} on which a dependency had a release"
    )
    space = Space(
        line([*([first.name] if first else []), *days, last.name]),
        lambda name: ends[name].candidate if name in ends else calendar.candidate(name),
        weights=calendar.weights,
        looks_behind=True,
        stops_at_another_error=True,
    )
    bisection = Bisection(session, space)
    bisection.know(*ends.values())
    found = bisection.run(trusting=NEARLY_REAL)
    if not (found and found.passing):
        reason = "It passed on no earlier day that was tried. Name the package with --package."
        raise NeverPassed(script_fault(bad) or reason)
    pair = Pair(found.failing, found.passing)
    if pythons_differ(pair):
        session = session.following(pair.failing)
        pair = isolate(session, pair.judged_by(session.prober.criterion))
    yield Finding(pair, Between.PYTHONS if pythons_differ(pair) else Between.PACKAGES, finding.subject)


def _as_a_day(end: Observation, name: str) -> Observation:
    """Return an end under a name of its own, since both may have one commit."""
    candidate = end.candidate.using(end.real_recipe)
    return (
        end
        if candidate.level == "date"
        else replace(end, candidate=replace(candidate, name=name, level="date"))
    )
