"""Settling the ends, and learning the failure from the bad one. They are run, never assumed."""

from collections import defaultdict

from firstbad.cases.imports import imported_modules
from firstbad.driver.ends.faults import script_fault
from firstbad.driver.ends.outputs import comparing_with
from firstbad.driver.ends.plan import Plan
from firstbad.driver.expense import too_expensive
from firstbad.driver.findings import Between, Finding, Pair
from firstbad.driver.interpreter import exact_pins, other_pythons
from firstbad.driver.session import Session
from firstbad.envs.recipe import Reason, Recipe, Untestable
from firstbad.errors import InputError
from firstbad.observe.criterion import Criterion
from firstbad.observe.measured import Measured
from firstbad.observe.observation import Candidate, NotReproduced, Observation, Undecided
from firstbad.observe.shortcuts import REAL, Shortcut, Shortcuts
from firstbad.outcome import Outcome
from firstbad.probe.request import Run
from firstbad.probe.signature import denoise

_FIRST_WAIT = 30.0
_LARGE = 10e6  # bytes of a wheel


def settle(session: Session, plan: Plan) -> tuple[Criterion, Finding]:
    """What counts as the failure, and the first pair: a bad end that shows it, and the good end if any."""
    session.journal.stage("Reproducing the failure")
    tried: list[Observation] = []
    refusal = ""
    for attempt in plan.attempts:
        ran = [seen for seen in tried if seen.outcome != Outcome.UNTESTABLE]
        if ran and attempt.recipe.python != ran[0].recipe.python:
            break  # so far, another Python is only for installing it at all
        if ran and plan.is_guess and not session.settings.match:
            break  # with other dependencies, any error would pass for the reported one
        try:
            with session.journal.busy(attempt.label):
                recipe = session.runner.resolve(attempt.recipe)
        except Untestable as failure:
            refusal = refusal or failure.reason
            continue
        if any(seen.recipe.key == recipe.key for seen in tried):
            continue
        if len(ran) > 1 and too_expensive(session, recipe, ran[0].recipe):
            continue
        session.journal.held = recipe
        criterion, pair = _run_ends(session, plan, attempt.using(recipe))
        if pair.failing.outcome == Outcome.FAILURE:
            return criterion, _first_finding(session, plan, pair, ran)
        tried.append(pair.failing)
    if ran := [seen for seen in tried if seen.run.seconds]:
        if plan.is_guess:
            raise _not_reproduced(session, ran)
        session.journal.held = ran[0].recipe
        if ran[0].shortcuts:
            session.prober.confirm(ran[0].candidate, ran[0])
        ran = session.certainty.rerun(session.prober, ran)
        if found := _on_other_pythons(session, plan, ran):
            return found
        raise _not_reproduced(session, ran)
    raise _not_installed(tried[0].run.untestable if tried else refusal or "it has no file for this machine")


def _on_other_pythons(
    session: Session, plan: Plan, ran: list[Observation]
) -> tuple[Criterion, Finding] | None:
    """Run a bad end that does not show the failure on other Pythons, and add those runs to `ran`."""
    first = ran[0].recipe
    if session.settings.python or not session.certainty.steady or ran[0].run.untestable:
        return None
    for python in other_pythons(session, first.python):
        for attempt in plan.on_python(python):
            recipe = session.runner.resolved(attempt.recipe)
            if recipe is None or any(seen.recipe.key == recipe.key for seen in ran):
                continue
            if too_expensive(session, recipe, first):
                session.journal.note(
                    f"Python {python} was not tried: that needs a large download or a compiler."
                )
                break
            criterion, pair = _run_ends(session, plan, attempt.using(recipe))
            # The script, or all that it imports, may just be too new for this Python.
            telling = pair.passing if pair.other else not script_fault(pair.failing)
            if pair.failing.outcome == Outcome.FAILURE and telling:
                session.journal.held = recipe
                session.journal.note(f"The failure shows on Python {python}, and not on {first.python}.")
                return criterion, _first_finding(session, plan, pair, ran)
            ran.append(pair.failing)
    return None


def _run_ends(session: Session, plan: Plan, bad: Candidate) -> tuple[Criterion, Pair]:
    good = plan.good(bad.recipe) if plan.good else None
    session = comparing_with(session, good)
    prober, certainty = session.prober, session.certainty
    if isinstance(certainty, Measured):
        metric, old, new = certainty.calibrate(prober, good, bad)
        return metric, Pair(new, old)
    if forks := _forks_from_the_start(session, bad.recipe) if good else REAL:
        seen = prober.observe(bad, "end", forks)
        if Shortcut.FORKED in seen.shortcuts and seen.outcome != Outcome.FAILURE:
            seen = prober.confirm(bad, seen)
    else:
        if good and not good.unfit and certainty.steady and Shortcut.PARALLEL in session.shortcuts:
            _run_side_by_side(session, bad, good)
        seen = certainty.decide(prober, bad, "end")
    if seen.outcome != Outcome.FAILURE:
        return prober.criterion, Pair(seen, None)
    criterion = prober.criterion.learnt(seen.run)
    other = session.judging(criterion).prober.observe(good, "end", forks) if good else None
    return criterion, Pair(seen, other)


def _first_finding(session: Session, plan: Plan, ends: Pair, before: list[Observation]) -> Finding:
    """Return the finding that the search starts from.

    A release that passes with the dependencies of its day, and fails with later ones, is cleared.
    """
    bad = ends.failing
    subject = plan.subject and plan.subject.holding(bad.recipe)
    passed = [
        seen
        for seen in before
        if (seen.outcome, seen.recipe.python) == (Outcome.PASS, bad.recipe.python)
        if seen.recipe.as_of and not bad.recipe.as_of
    ]
    if not (passed and bad.candidate.level == "release") or ends.passing:
        return Finding(ends, Between.ENDS, subject, plan.line)
    session.journal.note(
        f"{bad.candidate.label} passes with the dependencies of its day, and fails only with "
        "today's. If this is not the error that you meant, give --match."
    )
    return Finding(Pair(bad, passed[0]), Between.STATES, subject, prove=True)


def _forks_from_the_start(session: Session, recipe: Recipe) -> Shortcuts:
    """Decide whether the ends are run from a fork.

    If the script itself imports something large, and cores are few, the ends share that import.
    """
    if Shortcut.FORKED not in session.shortcuts or session.scheduler.jobs() > 1:
        return REAL
    modules = {
        name: package for name, package in imported_modules(session.case).items() if package in recipe.pins
    }
    imported = (release for name, release in exact_pins(session).items() if name in modules.values())
    if not any(release.size(recipe.python) > _LARGE for release in imported):
        return REAL
    session.runner.preload = tuple(modules)
    return frozenset({Shortcut.FORKED})


def _run_side_by_side(session: Session, bad: Candidate, good: Candidate) -> None:
    """Run both ends at once, only to store the runs: neither can be judged until the failure is known."""
    prober, scheduler = session.prober, session.scheduler
    # A hang need not use up the whole default timeout, if the good end turns out to take no time.
    first_wait = session.settings.timeout or _FIRST_WAIT

    def run(end: Candidate, timeout: float) -> Run:
        with session.journal.busy(end.label):
            return prober.run(end.recipe, session.shortcuts.allowed("end", end.level), timeout)[1]

    first, second = scheduler.start(run, bad, first_wait), scheduler.start(run, good, prober.program.timeout)
    if first.result().untestable:
        scheduler.cancel(second)
    else:
        second.result()


def _not_installed(reason: str) -> Exception:
    if Reason.of(reason) == Reason.NO_BUILD:
        return Undecided(f"The bad end {denoise(reason)}. See --build and --patch.")
    if Reason.of(reason) == Reason.NO_FOLDER:
        return InputError(f"The bad end {reason}.", "Check --subdirectory.")
    return InputError(
        f"The bad end cannot be installed: {reason}", "Check the requirements, or try --python or --as-of."
    )


def _not_reproduced(session: Session, ran: list[Observation]) -> Undecided:
    first = ran[0]
    if first.run.untestable:
        return Undecided(f"The bad end {first}.")
    if first.outcome == Outcome.ANOTHER and (fault := script_fault(first)):
        return Undecided(fault)
    told = f"The bad end {first} on Python {first.recipe.python}.{_other_tries(first, ran[1:])}"
    if first.outcome == Outcome.PASS:
        told += f" It ran {len(first.evidence)} times."
    if first.outcome == Outcome.PASS and first.run.thread_error:
        told += f" A thread died of {first.run.thread_error}, which leaves the exit code at 0."
        told += " If that is the failure, raise it again in the main thread."
    if session.settings.compare and first.outcome == Outcome.PASS:
        told += " Its output is the good end's."
    elif session.settings.compare and first.outcome == Outcome.ANOTHER:
        told += " To search for that error, leave out --compare."
    elif first.outcome == Outcome.ANOTHER:
        told += f" Nothing in it matches {session.settings.match!r}."
    if first.outcome == Outcome.PASS and first.candidate.level == "commit" and first.recipe.as_of is None:
        told += " Changes that are not committed are not run."
    if first.outcome == Outcome.PASS and session.settings.good and not session.settings.compare:
        told += " If it is the other end that fails, swap --good and --bad."
    return NotReproduced(told)


def _other_tries(first: Observation, others: list[Observation]) -> str:
    """Describe how the bad end's other attempts ended.

    Each had today's dependencies or another Python, and need not have ended as the first did.
    """
    told, pythons = "", defaultdict[str, dict[str, None]](dict)
    for seen in others:
        if seen.recipe.python == first.recipe.python:
            which = "the dependencies that it came out with" if seen.recipe.as_of else "today's dependencies"
            told += f" With {which}, {seen}."
        else:
            pythons[str(seen)][seen.recipe.python] = None
    return told + "".join(f" {ending} on Python {', '.join(alike)}." for ending, alike in pythons.items())
