"""The scheduled job: run a case on the newest release, and bisect whatever has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from firstbad.driver.blame import follow
from firstbad.driver.interpreter import fitting_pythons
from firstbad.driver.lineup import place_after, read_end
from firstbad.driver.package import on_a_fitting_python
from firstbad.driver.question import requirements_of
from firstbad.driver.releases import Finding, search_line
from firstbad.driver.subject import Subject
from firstbad.driver.swap import Pair
from firstbad.envs.recipe import Recipe
from firstbad.errors import FirstbadError, InputError, UnreachableError
from firstbad.history.releases import candidates_among
from firstbad.moments import parse_moment
from firstbad.observe.prober import Prober
from firstbad.observe.session import Session
from firstbad.observe.terms import Candidate, Misled, Observation, Verdict
from firstbad.outcome import Direction, Outcome, Status
from firstbad.probe.signature import Signature
from firstbad.requirements import exact_version, name_of
from firstbad.result import Change, Newest, Result
from firstbad.tasks.baseline import Baseline, baseline_of
from firstbad.tasks.holding import project_of, subject_of, typo_in


@dataclass(frozen=True)
class Checked:
    """How one case fared."""

    case: str
    state: Literal["changed", "unchanged", "new", "skipped", "broken"]
    reason: str
    result: Result | None = None  # as it is now stored
    changes: tuple[Change, ...] = ()  # those that this check found
    error: FirstbadError | None = None  # why it is broken


def check_case(session: Session, stored: Result) -> Checked:
    """Where to search follows from `stored`; the case's own ends play no part."""
    settings, journal, name = session.settings, session.journal, session.case.name
    if settings.metric:
        return Checked(name, "skipped", "It measures a number, and one release has no outcome.", stored)
    if (package := _package(session, stored)) is None:
        return Checked(name, "skipped", "It names no package.", stored)
    project = project_of(session, package)
    releases = [each for each in candidates_among(project.releases, pre=settings.pre) if not each.yanked]
    if not releases:
        return Checked(name, "skipped", f"{package} has no release.", stored)
    newest = releases[-1]
    baseline = baseline_of(stored, package, newest.number)
    python = settings.python or stored.python or fitting_pythons(session, [newest], None)[0]
    subject = subject_of(project, python)
    subject = replace(subject, held=replace(subject.held, as_of=parse_moment(settings.as_of or "")))
    journal.held = Recipe(python, session.indexes, pins=stored.pins)  # so that new steps read like old ones
    prober = Prober(session)
    prober.failure = Signature(stored.error) if stored.error else None

    journal.stage(f"{name}: running {package} {newest.version}")
    after = prober.persist(replace(on_a_fitting_python(subject, newest), own_day=None), "newest")[-1]
    newest_step, found, changed = journal.steps[-1], list[Change](), False
    if after.outcome not in (baseline.outcome, Outcome.UNTESTABLE):
        after, found, changed = _look_into(subject, prober, baseline, after)
    # An implied outcome is only "it passes" or "it does not".
    if not found and stored.newest is None and Outcome.PASS not in (baseline.outcome, after.outcome):
        changed = False

    # The newest release's step goes last, since it records the environment for the next check.
    steps = [step for step in stored.steps if (step.purpose, step.candidate) != ("newest", after.name)]
    steps += [step for step in journal.steps if changed and step.purpose != "newest"]
    steps.append(replace(newest_step, outcome=after.outcome))
    result = replace(stored, newest=Newest(after.name, after.outcome, after.seen.error), steps=tuple(steps))
    if not changed:
        return Checked(name, "unchanged", f"{after}.", result)
    was = "passed" if baseline.outcome == Outcome.PASS else "failed"
    other = " another way" * (Outcome.PASS not in (baseline.outcome, after.outcome))
    reason = f"{after}. Before, {package} {baseline.name or ''}".rstrip() + f" {was}{other}."
    added = tuple(replace(change, noticed=session.world.now()[:10]) for change in found)
    result = replace(result, runs=stored.runs + prober.runner.runs)
    result = _with_news(result, added, after, journal.notes)
    return Checked(name, "changed", " ".join([reason, *journal.notes]), result, added)


def _package(session: Session, stored: Result) -> str | None:
    named = [session.settings.package, stored.package, *(change.package for change in stored.changes)]
    free = (name_of(line) for line in requirements_of(session) if not exact_version(line))
    return next(filter(None, named), None) or next(free, None)


def _look_into(
    subject: Subject, prober: Prober, baseline: Baseline, after: Observation
) -> tuple[Observation, list[Change], bool]:
    """The newest run as it is finally judged, the boundaries on the way to it, and whether it is news."""
    journal = prober.session.journal
    try:
        before = prober.persist(_as_it_was(subject, baseline), "end")[-1]
    except (UnreachableError, InputError) as failure:
        journal.note(f"It was not bisected. {failure.cause}")
        return after, [], True
    if baseline.outcome == Outcome.FAILURE and before.signature and not typo_in(before):
        # A stored error is only text. A run also gives its statement, and so tells noise from news.
        prober.failure = before.signature
        before, after = _judged(prober, before), _judged(prober, after)
        if after.outcome == Outcome.FAILURE:
            return after, [], False
    if before.outcome != baseline.outcome:
        if fault := typo_in(before) and typo_in(after):
            raise InputError(fault)
        journal.note(f"It was not bisected: even with the earlier versions, {before}.")
        return after, [], True
    while True:
        try:
            return after, _bisect(subject, prober, before, after), True
        except Misled as mistake:
            prober.distrust(mistake)
            before = prober.confirm(before.candidate, None)
        except Verdict as verdict:
            journal.note(f"No culprit is named. {verdict.reason}")
            return after, [], True


def _as_it_was(subject: Subject, baseline: Baseline) -> Candidate:
    if baseline.name is None:
        raise InputError("The stored result names no version to start from.")
    name = read_end(subject.project, baseline.name).name
    if baseline.pins is None:
        return subject.holding(replace(subject.held, as_of=subject.own_day(name))).candidate(name)
    then = replace(subject.held, python=baseline.python or subject.held.python, pins=baseline.pins)
    return replace(subject.holding(then).candidate(name), own_day=None)


def _bisect(subject: Subject, prober: Prober, before: Observation, after: Observation) -> list[Change]:
    """From one failure to another, the script may have passed in between: a fix, then a break."""
    changes: list[Change] = []
    passing: Observation | None = before
    if before.outcome != Outcome.PASS:
        findings = _search(subject, prober, before, after)
        changes += (each.change for each in findings if each.change)
        passing = next((each.passing for each in findings if each.passing), None)
    if after.outcome != Outcome.PASS and passing:
        changes += (each.change for each in _search(subject, prober, after, passing) if each.change)
    return changes


def _search(subject: Subject, prober: Prober, failing: Observation, other: Observation) -> list[Finding]:
    """The boundary of the failure that `failing` shows, on the way to `other`, which is older or newer."""
    journal, first = prober.session.journal, len(prober.session.journal.steps)
    foreign = failing.outcome == Outcome.ANOTHER
    focus = prober.looking_for(failing.signature)
    focus.match = None if foreign else prober.match
    failing, other = _judged(focus, failing), _judged(focus, other)
    try:
        findings = list(follow(focus, _findings(subject, focus, failing, other)))
    finally:
        # In the result, "the failure" stays the case's own.
        journal.steps[first:] = (
            replace(step, outcome=Outcome.ANOTHER) if foreign and step.outcome == Outcome.FAILURE else step
            for step in journal.steps[first:]
        )
    for change in (each.change for each in findings if each.change and foreign):
        if change.direction != Direction.FIXED:
            journal.note(f"The later break in {change.package} is another failure: {failing.seen.error}.")
    return findings


def _findings(
    subject: Subject, prober: Prober, failing: Observation, other: Observation
) -> Sequence[Finding]:
    """Search the package if it alone makes the difference, and otherwise the whole environment."""
    names = _line(subject, failing.name, other.name)
    old, new = sorted((failing, other), key=lambda each: names.index(each.name))
    if old.name != new.name:
        subject = subject.holding(new.recipe)
        still = replace(subject.candidate(old.name), own_day=old.recipe)
        if (held := prober.persist(still, "end")[-1]).outcome == old.outcome:
            return list(filter(None, [search_line(subject, prober, names, [held, new], fix=old is failing)]))
    if other.outcome != Outcome.PASS:
        return ()
    if prober.session.settings.flaky:
        raise Verdict(Status.INCONCLUSIVE, "The dependencies differ, and a flaky search varies one package.")
    if failing.recipe.python != other.recipe.python:
        pythons = f"Python {failing.recipe.python} and passes on {other.recipe.python}"
        raise Verdict(Status.INCONCLUSIVE, f"It fails on {pythons}; try firstbad sweep --over python.")
    return [Finding(follow=Pair(other, failing))]


def _line(subject: Subject, *ends: str) -> list[str]:
    """The releases from one end to the other. An end that is a commit is the older one."""
    project = subject.project
    chosen = {each.version for each in candidates_among(project.releases, pre=subject.session.settings.pre)}
    names = [version for version in project.by_version if version in chosen or version in ends]
    for sha in (end for end in ends if end not in project.by_version):
        names.insert(min(place_after(project, names, sha), len(names) - 1), sha)
    places = sorted(map(names.index, ends))
    return names[places[0] : places[-1] + 1]


def _judged(prober: Prober, observation: Observation) -> Observation:
    return replace(observation, seen=prober.judge(observation.run)[0])


def _with_news(result: Result, added: Sequence[Change], after: Observation, notes: Sequence[str]) -> Result:
    def place(change: Change) -> object:
        return change.package, change.direction, change.release or change.commit

    changes = (*result.changes, *(new for new in added if place(new) not in map(place, result.changes)))
    outdated = {"No later release passes."} if after.outcome == Outcome.PASS or added else set()
    kept = tuple(note for note in dict.fromkeys([*result.notes, *notes]) if note not in outdated)
    result = replace(result, changes=changes, notes=kept)
    if not added:
        return result
    exact = all(boundary and boundary.after for boundary in (c.commit or c.release for c in changes))
    return replace(
        result, status=Status.FOUND if exact else Status.NARROWED, error=result.error or after.seen.error
    )
