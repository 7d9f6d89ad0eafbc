"""What a search of this case would hold still, for the commands that probe without searching."""

from dataclasses import dataclass, replace

from firstbad.driver.ends.outputs import comparing_with
from firstbad.driver.ends.plan import Plan, attempts_at
from firstbad.driver.ends.question import ends_are_environments, requirements_of
from firstbad.driver.ends.settle import settle
from firstbad.driver.ends.snapshots import read_snapshot, snapshot_attempts
from firstbad.driver.ends.versions import End, default_bad, read_end
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.errors import InputError, UnreachableError
from firstbad.observe.criterion import Criterion
from firstbad.observe.observation import Candidate, Undecided
from firstbad.versions.requirements import mixed


@dataclass(frozen=True)
class Held:
    bad: Candidate  # with its pins, unless it does not resolve
    subject: Subject | None  # if there is a package to vary
    criterion: Criterion


def hold(session: Session, project: Project | None, stand_in: str | None = None) -> Held:
    """Run the bad end, which settles the Python, the pins and the failure.

    The release `stand_in` settles the first two if the case has no bad end, or one that is out of reach.
    """
    settings, requirements = session.settings, requirements_of(session)
    subject = Subject.of(project, requirements) if project else None
    if subject is None or ends_are_environments(session):
        whole = read_snapshot(session, "bad", settings.python)
        good = read_snapshot(session, "good", settings.python) if settings.good else None
        attempts = list(snapshot_attempts(session, whole, good, requirements or tuple(whole.pins)))
        stated = bool(settings.good or settings.bad)
    else:
        end = _read_end_if_reachable(
            subject.project, settings.bad or subject.project.pinned, needed=not stand_in
        )
        anchor = end or read_end(subject.project, stand_in or default_bad(subject.project))
        attempts = attempts_at(
            subject, anchor, _read_end_if_reachable(subject.project, settings.good, needed=False)
        )
        stated = bool(end)
    criterion, bad = _settled(session, attempts, run=stated and not settings.compare)
    session.journal.held = bad.recipe
    if subject:
        subject = subject.holding(replace(bad.recipe, pins=mixed(bad.recipe.pins, {}, [subject.name])))
    if settings.compare and settings.good:
        if subject is None or ends_are_environments(session):
            raise InputError("Here --compare needs a release or a commit as its good end.", "Change --good.")
        right = subject.candidate(read_end(subject.project, settings.good).name)
        criterion = comparing_with(session, right).prober.criterion
    return Held(bad, subject, criterion)


def _read_end_if_reachable(project: Project, text: str | None, *, needed: bool) -> End | None:
    try:
        return read_end(project, text) if text else None
    except UnreachableError as failure:
        if needed:
            raise
        project.session.journal.note(f"The end {text} is out of reach. {failure.cause}")
        return None


def _settled(session: Session, attempts: list[Candidate], *, run: bool) -> tuple[Criterion, Candidate]:
    """The attempt that shows the failure, else the first that resolves."""
    if run:
        try:
            criterion, ends = session.with_restarts(lambda: settle(session, Plan(attempts)))
            return criterion, ends.pair.failing.candidate
        except Undecided as why:
            session.journal.note(str(why))
    for attempt in attempts:
        with session.journal.busy(attempt.label):
            if recipe := session.runner.resolved(attempt.recipe):
                return session.prober.criterion, replace(attempt, recipe=recipe)
    return session.prober.criterion, attempts[0]
