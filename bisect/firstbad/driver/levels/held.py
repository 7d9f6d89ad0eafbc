"""Is it the package, or the dependencies that are held for it?"""

from dataclasses import replace

from firstbad.driver.expense import too_expensive
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.interpreter import earliest_moment
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.observe.observation import Observation
from firstbad.outcome import Outcome
from firstbad.versions.moments import end_of_day
from firstbad.versions.requirements import mixed, upgraded


def with_release_day_dependencies(
    session: Session, subject: Subject, failing: Observation
) -> Observation | None:
    """A failing candidate with the dependencies that it came out with; itself, if those are the same.

    None if that cannot be had.
    """
    project, date = subject.project, subject.project.date(failing.name)
    own_day = failing.candidate.own_day or subject.candidate(failing.name).own_day
    if own_day is None or date is None:
        return failing
    day = max(end_of_day(date), earliest_moment(session))
    if day >= (subject.held.as_of or session.world.now()):
        return failing
    then = project.as_committed(failing.name, own_day.python) if project.as_committed else None
    recipe = session.runner.resolved(then or replace(own_day, as_of=day))
    if recipe and recipe.pins == failing.recipe.pins:
        return failing
    if recipe is None or too_expensive(session, recipe, failing.recipe):
        return None
    seen = session.prober.observe(failing.candidate.using(recipe), "swap")
    return None if seen.unclear else seen


def dependencies_to_blame(session: Session, subject: Subject, failing: Observation) -> Finding | None:
    """Return a search of its dependencies if it worked when it came out: then one of them broke it later."""
    then = (
        with_release_day_dependencies(session, subject, failing)
        if failing.outcome == Outcome.FAILURE
        else None
    )
    passed = then and then.outcome == Outcome.PASS
    return Finding(Pair(failing, then), Between.PACKAGES, subject) if passed else None


def uncapped(session: Session, subject: Subject, bad: Observation) -> Subject | None:
    """Return the subject without its caps, if the bad end passes without them.

    If the bad end fails only because it caps a dependency, older releases must not inherit that cap.
    """
    held, capped = subject.held, [name for name, by in bad.recipe.required_by.items() if subject.name in by]
    if held.keep_pins or not capped:
        return None
    others = {name: version for name, version in held.pins.items() if name not in capped}
    alone = replace(held, package=None, requirements=(*held.requirements, *capped), pins=others)
    free = session.runner.resolved(alone)
    if not (free and set(capped) & set(upgraded(held.pins, free.pins))) or subject.name in free.pins:
        return None
    lifted = replace(bad.recipe, pins=mixed(bad.recipe.pins, free.pins, free.pins))
    if too_expensive(session, lifted, bad.recipe):
        return None
    passes = session.prober.observe(bad.candidate.using(lifted), "swap").outcome == Outcome.PASS
    return subject.holding(lifted) if passes else None
