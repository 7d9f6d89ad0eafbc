"""The candidates on both sides of a result's boundaries, installed as they were when it was found."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from firstbad.driver.ends.question import requirements_of
from firstbad.driver.ends.versions import read_end
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe
from firstbad.observe.observation import Candidate
from firstbad.outcome import Outcome
from firstbad.result import Change, Result, Step
from firstbad.versions.requirements import name_of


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
