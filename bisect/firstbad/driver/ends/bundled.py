"""What environments used to ship with. Old packages import it without requiring it."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import replace

from firstbad.driver.ends.plan import Plan, plan_case
from firstbad.driver.ends.settle import settle
from firstbad.driver.findings import Finding
from firstbad.driver.session import Session
from firstbad.observe.criterion import Criterion
from firstbad.observe.observation import NotReproduced, Observation, Undecided
from firstbad.outcome import Direction, Outcome, Status
from firstbad.result import Result

_BUNDLED = {"pkg_resources": "setuptools", "setuptools": "setuptools", "distutils": "setuptools"}
_BUNDLED |= {"pip": "pip", "wheel": "wheel"}


def settle_with_bundled(session: Session, plan: Plan) -> tuple[Session, Plan, Criterion, Finding]:
    """Settle the ends, with such a package among the requirements if either end fails for want of it."""
    try:
        criterion, ends = settle(session, plan)
    except Undecided:
        if fuller := with_bundled(session, plan, _failed_another_way(session)):
            return settle_with_bundled(*fuller)
        raise
    notes = list(session.journal.notes)
    if fuller := with_bundled(session, plan, ends.pair.sides):
        with contextlib.suppress(NotReproduced):  # then its absence is the whole trouble
            return settle_with_bundled(*fuller)
        session.journal.held = ends.pair.failing.recipe
        if ends.pair.passing:
            session.journal.notes[:] = notes
    return session, plan, criterion, ends


def second_try(session: Session, plan: Plan, result: Result) -> tuple[Session, Plan] | None:
    """Return the search to make again, if candidates that lacked such a package may hide the answer."""
    appeared = any(change.direction == Direction.APPEARED or change.error for change in result.changes)
    if result.status == Status.FOUND and not appeared:
        return None
    return with_bundled(session, plan, _failed_another_way(session))


def _failed_another_way(session: Session) -> list[Observation]:
    observed = (seen for seen, _ in session.prober.observed if seen.candidate.level != "cause")
    return [seen for seen in observed if seen.outcome == Outcome.ANOTHER]


def with_bundled(session: Session, plan: Plan, runs: Iterable[Observation]) -> tuple[Session, Plan] | None:
    """Return the search with such a package among its requirements, if one of the runs lacked it."""
    case = session.case
    for seen in runs:
        missing = re.search(r"No module named '?(\w+)", seen.error)
        package = missing and _BUNDLED.get(missing[1])
        if missing and package and package not in (*seen.recipe.versions, *case.dependencies):
            session.journal.note(
                f"{missing[1]} is imported but not required. "
                f"Environments used to come with {package}, which has it."
            )
            # One more requirement must not put in doubt which package is searched.
            settings = replace(case.settings, package=plan.subject.name) if plan.subject else case.settings
            case = replace(case, settings=settings, dependencies=(*case.dependencies, package))
            fuller = replace(session, case=case)
            return fuller, plan_case(fuller)
    return None
