"""The scheduled job: run a case on the newest release, and bisect whatever has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from firstbad.driver.conclusion import UNFIXED, is_exact
from firstbad.driver.ends.faults import TYPOS, script_fault
from firstbad.driver.ends.outputs import comparing_with
from firstbad.driver.ends.question import requirements_of
from firstbad.driver.ends.versions import line_between, read_end
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.interpreter import choose_pythons
from firstbad.driver.project import Project
from firstbad.driver.session import Session
from firstbad.driver.story import explain
from firstbad.driver.subject import Subject
from firstbad.envs.recipe import Recipe
from firstbad.errors import FirstbadError, InputError, UnreachableError
from firstbad.index.releases import candidates_among
from firstbad.minor_notes import is_minor_note
from firstbad.observe.criterion import Failure
from firstbad.observe.observation import Candidate, Observation
from firstbad.outcome import Direction, Outcome, Status
from firstbad.probe.signature import Signature, signature_of
from firstbad.result import Change, Newest, Result
from firstbad.tasks.baseline import Baseline, baseline_of
from firstbad.tasks.newest import Latest, run_newest, with_versions
from firstbad.tasks.sides import side_at, steps_beside
from firstbad.versions.moments import parse_moment
from firstbad.versions.pythons import PYTHON
from firstbad.versions.requirements import exact_version, name_of, pinned


@dataclass(frozen=True)
class Checked:
    """How one case fared."""

    case: str
    state: Literal["changed", "unchanged", "blind", "new", "skipped", "broken"]
    reason: str
    result: Result | None = None  # as it is now stored
    changes: tuple[Change, ...] = ()  # those that this check found
    error: FirstbadError | None = None  # why it is broken


def check_case(session: Session, stored: Result) -> Checked:
    """Run a case on the newest release, and search what changed.

    Where to search follows from `stored`; the case's own ends play no part.
    """
    settings, journal, name = session.settings, session.journal, session.case.name
    if not settings.compare:
        session = _with_signature(session, Signature(stored.error) if stored.error else None)
    elif sides := steps_beside(stored):
        session = comparing_with(session, side_at(session, stored, sides[1]).candidate)
    else:
        return Checked(name, "skipped", "Its result has no good side whose output to compare with.", stored)
    if settings.metric:
        return Checked(name, "skipped", "It measures a number, and one release has no outcome.", stored)
    if (package := _package(session, stored)) is None:
        return Checked(name, "skipped", "It requires no package whose version is free to move.", stored)
    if stored.flaky or stored.hash_seed:  # another release may fail with other seeds
        session.turn_flaky()
    project = Project.known(session, package)
    builds = candidates_among(project.releases, pre=settings.pre, like=[settings.bad or ""])
    releases = [release for release in builds if not release.yanked]
    if not releases:
        return Checked(name, "skipped", f"{package} has no release.", stored)
    python = settings.python or stored.python or choose_pythons(session, releases[-1:])[0]
    subject = Subject.of(project, requirements_of(session)).on(python, parse_moment(settings.as_of or ""))
    # So that new steps read like old ones.
    journal.held = Recipe(python, session.world.indexes, pins=stored.pins)

    journal.stage(f"{name}: running {package} {releases[-1].version}")
    latest = run_newest(subject, releases, stored, baseline_of(stored, package, releases[-1].number).name)
    return _compared(session, stored, latest)


def _compared(session: Session, stored: Result, latest: Latest) -> Checked:
    journal, name, subject, after = session.journal, session.case.name, latest.subject, latest.observation
    baseline = baseline_of(stored, subject.name, subject.project.by_version[after.name].number)
    newest_step = journal.step(after, "newest")
    found, changed = list[Finding](), False
    still_blind = after.unclear and stored.newest and stored.newest.outcome == Outcome.ANOTHER
    if after.outcome not in (baseline.outcome, Outcome.UNTESTABLE) and not still_blind:
        after, found, changed = _look_into(session, subject, baseline, after)
    # An implied outcome is only "it passes" or "it does not".
    changes = [change for known in found for change in known.changes]
    # On the way to a fix of the case's bug, other errors may have been fixed too.
    changes = [change for change in changes if not (change.error and change.direction == Direction.FIXED)]
    if not changes and stored.newest is None and Outcome.PASS not in (baseline.outcome, after.outcome):
        changed = False

    # The newest release's step goes last, since it records the environment for the next check.
    steps = [step for step in stored.steps if (step.purpose, step.candidate) != ("newest", after.name)]
    steps += [step for step in journal.steps if changed and step.purpose != "newest"]
    steps.append(replace(newest_step, outcome=after.outcome))
    newest = Newest(after.name, after.outcome, after.error, latest.moved, latest.kept)
    result = replace(stored, newest=newest, steps=tuple(steps))
    if not changed:
        return Checked(name, "blind" if newest.blind else "unchanged", _summary(after, newest), result)
    was = "passed" if baseline.outcome == Outcome.PASS else "failed"
    other = " another way" * (Outcome.PASS not in (baseline.outcome, after.outcome))
    before = f"Before, {subject.name} {baseline.name or ''}".rstrip() + f" {was}{other}."
    added = tuple(replace(change, noticed=session.world.now()[:10]) for change in changes)
    result = replace(result, runs=stored.runs + session.runner.runs)
    result = _with_new_changes(
        result, added, after, journal.notes, partial=any(known.doubts for known in found)
    )
    notes = (note for note in journal.notes if not is_minor_note(note))
    return Checked(name, "changed", " ".join([_summary(after, newest), before, *notes]), result, added)


def _summary(after: Observation, newest: Newest) -> str:
    sentences = [f"{after}."]
    if newest.moved:
        sentences.append(f"The case's pins rule it out, so it ran with {', '.join(pinned(newest.moved))}.")
    if newest.kept:
        sentences.append(f"No later release can be tested with {', '.join(newest.kept)}.")
    if newest.blind:
        sentences.append("So the script cannot tell whether its bug is there: make it run on this release.")
    return " ".join(sentences)


def _package(session: Session, stored: Result) -> str | None:
    """The package that the last check ran, else one that is blamed, else one that the case does not pin."""
    checked = (step.package for step in stored.steps if step.purpose == "newest")
    blamed = (change.package for change in stored.changes if change.package != PYTHON)
    named = [session.settings.package, stored.package, *checked, *blamed]
    free = (name_of(line) for line in requirements_of(session) if not exact_version(line))
    return next(filter(None, named), None) or next(free, None)


def _with_signature(session: Session, signature: Signature | None) -> Session:
    return session.judging(Failure(session.case.source, session.settings.match, signature))


def _look_into(
    session: Session, subject: Subject, baseline: Baseline, after: Observation
) -> tuple[Observation, list[Finding], bool]:
    """The newest run as it is finally judged, what was found on the way to it, and whether it is news."""
    try:
        before = session.certainty.decide(session.prober, _baseline_candidate(subject, baseline), "end")
    except (UnreachableError, InputError) as failure:
        session.journal.note(f"It was not bisected. {failure.cause}")
        return after, [], True
    failed = before.outcome in (Outcome.FAILURE, Outcome.ANOTHER) and not script_fault(before, TYPOS)
    if baseline.outcome == Outcome.FAILURE and failed and not session.settings.compare:
        # A stored error is only text. A run also gives its statement, and so tells noise from a new error.
        session = _with_signature(session, signature_of(before.run, session.case.source))
        before, after = (seen.judged_by(session.prober.criterion) for seen in (before, after))
        if after.outcome == Outcome.FAILURE:
            return after, [], False
    if before.outcome != baseline.outcome:
        if fault := script_fault(before, TYPOS) and script_fault(after, TYPOS):
            raise InputError(fault)
        session.journal.note(f"It was not bisected: even with the earlier versions, {before}.")
        return after, [], True

    def bisect() -> list[Finding]:
        """Search for a fix and for a break.

        From one failure to another, the script may have passed in between: a fix, then a break.
        """
        start = session.prober.confirm(before.candidate, None) if session.shortcuts.contradicted else before
        fix = _search(session, subject, start, after) if start.outcome != Outcome.PASS else None
        passing = next(iter(fix.working), None) if fix else start
        broke = (
            _search(session, subject, after, passing) if passing and after.outcome != Outcome.PASS else None
        )
        return list(filter(None, (fix, broke)))

    return after, session.with_restarts(bisect), True


def _baseline_candidate(subject: Subject, baseline: Baseline) -> Candidate:
    if baseline.name is None:
        raise InputError("The stored result names no version to start from.")
    name = read_end(subject.project, baseline.name).name
    if baseline.pins is None:
        unmoved = Subject.of(subject.project, requirements_of(subject.session))
        return unmoved.on(subject.held.python, subject.own_day(name)).candidate(name)
    subject = with_versions(subject, baseline.pins)
    then = replace(subject.held, python=baseline.python or subject.held.python, pins=baseline.pins)
    return replace(subject.holding(then).candidate(name), own_day=None)


def _search(session: Session, subject: Subject, failing: Observation, other: Observation) -> Finding:
    """The boundary of the failure that `failing` shows, on the way to `other`, which is older or newer."""
    journal, foreign = session.journal, failing.outcome == Outcome.ANOTHER
    session = (
        session.following(failing)
        if foreign
        else session.judging(session.prober.criterion.learnt(failing.run))
    )
    pair = Pair(failing, other).judged_by(session.prober.criterion)
    known = explain(session, _question(session, subject, pair))
    for note in known.all_notes:
        journal.note(note)
    for why in known.doubts:
        journal.note(f"{'More is not known' if known.changes else 'No culprit is named'}. {why}")
    for change in known.changes:
        if foreign and change.direction != Direction.FIXED:
            journal.note(f"The later break in {change.package} is another failure: {failing.error}.")
    return known


def _question(session: Session, subject: Subject, pair: Pair) -> Finding:
    """Ask what differs between a pass and a failure, or else for a fix between two failures."""
    if pair.passing:
        return Finding(pair, Between.STATES, subject, prove=True)
    old, new = pair.failing, pair.other
    if new is None or old.name == new.name:
        return Finding(pair, None)
    subject = subject.holding(new.recipe)
    held = session.certainty.decide(
        session.prober, replace(subject.candidate(old.name), own_day=old.recipe), "end"
    )
    between = Between.RELEASES if held.outcome == Outcome.FAILURE else None
    return Finding(
        Pair(held, new, Direction.FIXED), between, subject, line_between(subject.project, old.name, new.name)
    )


def _with_new_changes(
    result: Result, added: Sequence[Change], after: Observation, notes: Sequence[str], *, partial: bool
) -> Result:
    changes = (
        *result.changes,
        *(new for new in added if new.place not in [old.place for old in result.changes]),
    )
    outdated = {UNFIXED} if after.outcome == Outcome.PASS or added else set()
    kept = tuple(note for note in dict.fromkeys([*result.notes, *notes]) if note not in outdated)
    result = replace(result, changes=changes, notes=kept)
    if not added:
        return result
    exact = all(map(is_exact, changes)) and not partial and result.status != Status.NARROWED
    return replace(
        result, status=Status.FOUND if exact else Status.NARROWED, error=result.error or after.error
    )
