"""A search that steps back may come to releases that cannot be installed on the Python it began with."""

from dataclasses import replace

from firstbad.driver.ends.plan import Plan
from firstbad.driver.expense import too_expensive
from firstbad.driver.findings import Finding
from firstbad.driver.interpreter import other_pythons
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.observe.observation import Candidate
from firstbad.outcome import Outcome
from firstbad.versions.pythons import minor


def on_an_older_python(session: Session, plan: Plan, known: Finding) -> Plan | None:
    """The plan again, on the nearest older Python that suits the oldest release that hides the boundary."""
    bad = known.pair.failing.recipe
    if plan.subject is None or session.settings.python:
        return None
    if (oldest := _oldest_untestable(session, plan.subject.holding(bad), known)) is None:
        return None

    def installs(candidate: Candidate) -> bool:
        recipe = None if candidate.unfit else session.runner.resolved(candidate.recipe)
        return recipe is not None and not too_expensive(session, recipe, bad)

    for python in (other for other in other_pythons(session, bad.python) if minor(other) < minor(bad.python)):
        suits = installs(plan.subject.on(python, plan.subject.own_day(oldest)).candidate(oldest))
        if suits and (attempts := list(filter(installs, plan.on_python(python)))):
            return replace(plan, attempts=attempts, on_python=lambda python: ())
    return None


def _oldest_untestable(session: Session, subject: Subject, known: Finding) -> str | None:
    untestable = {seen.name for seen, _ in session.prober.observed if seen.outcome == Outcome.UNTESTABLE}
    boundaries = (
        change.release for change in known.changes if change.package == subject.name and change.release
    )
    hiding = (name for boundary in boundaries for name in boundary.candidates)
    return next((name for name in hiding if name in untestable or subject.unfit(name)), None)
