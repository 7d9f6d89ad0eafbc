"""What a search of this case would hold still, for the commands that probe without searching."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from firstbad.driver.ends import run_ends, script_fault
from firstbad.driver.lineup import End, default_bad, read_end
from firstbad.driver.package import attempts_at, base_recipe
from firstbad.driver.question import ends_are_environments, requirements_of
from firstbad.driver.snapshots import read_snapshot, snapshot_attempts
from firstbad.driver.subject import Project, Subject
from firstbad.envs.recipe import Untestable
from firstbad.errors import UnreachableError
from firstbad.observe.prober import Prober
from firstbad.observe.session import Session
from firstbad.observe.terms import Candidate, Observation, Verdict
from firstbad.requirements import exact_version, name_of, without


@dataclass(frozen=True)
class Held:
    bad: Candidate  # with its pins, unless it does not resolve
    subject: Subject | None  # if there is a package to vary


def project_of(session: Session, package: str) -> Project:
    return Project.known(session, package, session.catalog.releases(package))


def subject_of(project: Project, python: str = "") -> Subject:
    """With nothing held yet."""
    recipe = base_recipe(project.session, project.name, python)
    return Subject(
        project, replace(recipe, requirements=without(requirements_of(project.session), [project.name]))
    )


def _stated_bad_end(session: Session, package: str) -> str | None:
    pins = (exact_version(line) for line in session.case.dependencies if name_of(line) == package)
    return session.settings.bad or next(filter(None, pins), None)


def hold(prober: Prober, project: Project | None, stand_in: str | None = None) -> Held:
    """Run the bad end, which settles the Python, the pins and the failure.

    The release `stand_in` settles the first two if the case has no bad end, or one that is out of reach.
    """
    session, settings = prober.session, prober.session.settings
    if project is None or ends_are_environments(session):
        whole = read_snapshot(session, "bad", settings.python)
        good = read_snapshot(session, "good", settings.python) if settings.good else None
        requirements = requirements_of(session) or tuple(whole.pins)
        attempts = list(snapshot_attempts(prober, whole, good, requirements))
        bad = _settle(prober, attempts, run=bool(settings.good or settings.bad))
    else:
        end = _within_reach(project, _stated_bad_end(session, project.name), needed=stand_in is None)
        anchor = end or read_end(project, stand_in or default_bad(project))
        other = _within_reach(project, settings.good, needed=False)
        attempts = list(attempts_at(subject_of(project), anchor, other))
        bad = _settle(prober, attempts, run=bool(end))
    session.journal.held = bad.recipe
    if project is None:
        return Held(bad, None)
    others = {name: version for name, version in bad.recipe.pins.items() if name != project.name}
    return Held(bad, subject_of(project).holding(replace(bad.recipe, pins=others)))


def typo_in(seen: Observation) -> str | None:
    """Why the script is to blame, if its error is one that no package can cause."""
    kinds = seen.run.raised.kinds if seen.run.raised else ()
    return script_fault(seen) if {"SyntaxError", "NameError"} & set(kinds) else None


def _within_reach(project: Project, text: str | None, *, needed: bool) -> End | None:
    try:
        return read_end(project, text) if text else None
    except UnreachableError as failure:
        if needed:
            raise
        project.session.journal.note(f"The end {text} is out of reach. {failure.cause}")
        return None


def _settle(prober: Prober, attempts: Sequence[Candidate], *, run: bool) -> Candidate:
    """The attempt that shows the failure, else the first that resolves."""
    if run:
        try:
            return run_ends(prober, attempts, None).bad.candidate
        except Verdict as verdict:
            prober.session.journal.note(verdict.reason)
    for attempt in attempts:
        with contextlib.suppress(Untestable), prober.session.journal.busy(attempt.label):
            recipe = prober.runner.resolve(attempt.recipe)
            return replace(attempt, recipe=recipe)
    return attempts[0]
