"""The candidates on both sides of a result's boundaries, installed as they were when it was found."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from firstbad.driver.ends.question import requirements_of
from firstbad.driver.ends.versions import read_end
from firstbad.driver.findings import Pair
from firstbad.driver.levels.cause import CauseSearch, wants_cause
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Candidate
from firstbad.outcome import Outcome
from firstbad.result import Change, Result, Step
from firstbad.versions.requirements import exact_version, name_of


@dataclass(frozen=True)
class StoredSide:
    candidate: Candidate  # exact
    outcome: Outcome


def steps_beside(result: Result) -> list[Step]:
    """One that fails, one that passes, then the other sides of the boundaries; or none at all."""
    found = [list(_beside(result, change)) for change in result.changes if not change.noticed]
    # Failing that, any two will do: the ends of a search that could name no boundary still differ.
    for steps in (*found, [step for step in reversed(result.steps) if step.purpose == "end"]):
        failing, passing = (
            next((step for step in steps if step.outcome == outcome), None)
            for outcome in (Outcome.FAILURE, Outcome.PASS)
        )
        if failing and passing:
            every = (failing, passing, *(step for steps in found for step in steps))
            return list({(step.package, step.candidate, step.outcome): step for step in every}.values())
    return []


def _beside(result: Result, change: Change) -> Iterator[Step]:
    if not (boundary := change.release or change.commit):
        return
    for name in (boundary.before, boundary.after, *boundary.candidates[-1:], boundary.error_changed_at):
        steps = [
            step
            for step in reversed(result.steps)
            if (step.package, step.candidate) == (change.package, name) and step.purpose != "swap"
            if step.outcome != Outcome.UNTESTABLE and not step.repaired
        ]
        # Where the failure is flaky, the failing side passes too.
        flaky = [step for step in steps if change.confidence and step.outcome == Outcome.FAILURE]
        yield from (flaky or steps)[:1]


def cured_side(session: Session, failing: StoredSide, passing: StoredSide) -> StoredSide | None:
    """Return the failing side with the script's cause put back; None if no cause is proven."""
    package = failing.candidate.recipe.package
    if not package or package != passing.candidate.recipe.package:
        return None
    subject = Subject.of(Project.known(session, package), requirements_of(session))
    if not wants_cause(session, subject):
        return None
    # A pass shows how long to wait for a hang.
    good, bad = (session.prober.observe(side.candidate, "end") for side in (passing, failing))
    session = session.judging(session.prober.criterion.learnt(bad.run))
    pair = Pair(bad.judged_by(session.prober.criterion), good)
    if bad.outcome != Outcome.FAILURE or not pair.passing:
        return None
    session.journal.stage(f"Searching the files of {package} for the cause")
    found = CauseSearch(session, subject, pair).found
    if not (found and found.parts):
        return None
    lent = {name_of(line): exact_version(line) or "" for line in found.cause.requires}
    cured = replace(bad.recipe, pins=bad.recipe.pins | lent).with_files(found.cure.files)
    return StoredSide(Candidate(f"{bad.name} without the cause", "cause", cured), Outcome.PASS)


def side_at(session: Session, result: Result, step: Step) -> StoredSide:
    direct = {name_of(line): f"@ {line.partition('@')[2].strip()}" for line in session.case.dependencies}
    versions = {**result.pins, **step.moved, step.package: None}
    pins = {name: direct.get(name) if v == "direct" else v for name, v in versions.items()}
    recipe = Recipe(step.python, session.world.indexes)
    candidate = Candidate(step.candidate, step.level, recipe)
    if step.package:
        project = Project.known(session, step.package)
        subject = Subject.of(project, requirements_of(session)).holding(recipe)
        candidate = subject.candidate(read_end(project, step.candidate).name)
    exact = replace(candidate.recipe, pins={name: v for name, v in pins.items() if v}, exact=True)
    return StoredSide(candidate.using(exact), step.outcome)
