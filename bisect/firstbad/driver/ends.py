"""Running the ends, and learning the failure from the bad one. They are run, never assumed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from firstbad.driver.interpreter import exact_pins
from firstbad.envs.recipe import NO_BUILD, NO_FOLDER, Recipe, Untestable
from firstbad.errors import InputError
from firstbad.imports import imported_modules
from firstbad.observe.meter import Meter
from firstbad.observe.prober import Prober
from firstbad.observe.terms import REAL, Candidate, Observation, Shortcut, Shortcuts, Verdict
from firstbad.outcome import Outcome, Status
from firstbad.probe.request import Run
from firstbad.probe.signature import denoise

_FIRST_WAIT = 30.0
_LARGE = 10e6  # bytes of a wheel


@dataclass(frozen=True)
class Ends:
    bad: Observation
    good: Observation | None = None
    bad_before: Observation | None = None  # the bad end passed with the dependencies of its day
    repeats: tuple[Observation, ...] = ()  # every run of a flaky bad end

    @property
    def runs(self) -> list[Observation]:
        return [*(self.repeats or [self.bad]), *filter(None, [self.good])]


def run_ends(
    prober: Prober, attempts: Iterable[Candidate], good_for: Callable[[Recipe], Candidate] | None
) -> Ends:
    """`attempts` are ways to install the bad end, best first. `good_for` holds the failing one's pins."""
    session, journal = prober.session, prober.session.journal
    journal.stage("Running the ends")
    prober.failure = None
    tried: list[Observation] = []
    refusal: Untestable | None = None
    for candidate in attempts:
        ran = [each for each in tried if each.outcome != Outcome.UNTESTABLE]
        if ran and candidate.recipe.python != ran[0].recipe.python and candidate.level != "date":
            break  # another Python is for installing it at all, not for making it fail
        try:
            with journal.busy(candidate.label):
                recipe = prober.runner.resolve(candidate.recipe)
        except Untestable as failure:
            refusal = refusal or failure
            continue
        if any(each.recipe.key == recipe.key for each in tried):
            continue
        journal.held = recipe
        bad, good = replace(candidate, recipe=recipe, own_day=None), good_for and good_for(recipe)
        if isinstance(prober, Meter):
            assert good
            measured = prober.calibrate(good, bad)
            return Ends(measured[1], measured[0])
        forks = _forks_from_the_start(prober, recipe) if good else REAL
        runs = _run_bad_end(prober, bad, good, forks)
        if runs[-1].outcome == Outcome.FAILURE:
            prober.failure = runs[-1].signature
            passed = next((each for each in ran if each.outcome == Outcome.PASS), None)
            if passed and (passed.recipe.python != recipe.python or session.settings.flaky):
                passed = None
            return Ends(runs[-1], prober.observe(good, "end", forks) if good else None, passed, tuple(runs))
        tried.append(runs[-1])
    if ran := [each for each in tried if each.run.seconds]:
        raise _not_reproduced(prober, ran)
    if tried:
        raise _not_installed(tried[0].run.untestable)
    raise _not_installed(refusal.reason if refusal else "it has no file for this machine")


def check_good_end(prober: Prober, good: Observation) -> None:
    """A flaky failure may show at the good end too, only less often."""
    allowed = (Outcome.PASS, Outcome.FAILURE) if prober.session.settings.flaky else (Outcome.PASS,)
    if good.outcome in allowed:
        return
    if good.trial.shortcuts:
        prober.confirm(good.candidate, good)
    advice = "Give an end where the script passes, or none."
    if good.outcome == Outcome.FAILURE:
        advice = f"It fails just as the bad end does, so look for a mistake in what is run. {advice}"
    raise Verdict(Status.INCONCLUSIVE, script_fault(good) or f"The good end does not pass: {good}. {advice}")


def script_fault(failing: Observation) -> str | None:
    """Why the script itself is to blame, given that it passes nowhere."""
    raised = failing.run.raised
    if not raised or not raised.in_script:
        return None
    if "ModuleNotFoundError" in raised.kinds:
        advice = "If that is no typo, add its package with --with."
    elif "FileNotFoundError" in raised.kinds:
        advice = "Put that file beside the script."
    elif {"SyntaxError", "NameError", "AttributeError", "ImportError"} & set(raised.kinds):
        advice = "Correct the script."
    else:
        return None
    return f"The script itself fails, on line {raised.lines[-1]}: {failing.seen.error}. {advice}"


def _forks_from_the_start(prober: Prober, recipe: Recipe) -> Shortcuts:
    """If the script itself imports something large, and cores are few, the ends share that import."""
    session = prober.session
    if Shortcut.FORKED not in session.shortcuts or session.jobs > 1:
        return REAL
    modules = {name: each for name, each in imported_modules(session.case).items() if each in recipe.pins}
    if not any(
        r.size(recipe.python) > _LARGE for n, r in exact_pins(session).items() if n in modules.values()
    ):
        return REAL
    prober.runner.preload = tuple(modules)
    return frozenset({Shortcut.FORKED})


def _run_bad_end(
    prober: Prober, bad: Candidate, good: Candidate | None, forks: Shortcuts
) -> list[Observation]:
    session = prober.session
    if session.settings.flaky:
        return prober.persist(bad, "end", despite=(Outcome.PASS, Outcome.ANOTHER))
    if good and not good.unfit and Shortcut.PARALLEL in session.shortcuts and not forks:
        _run_side_by_side(prober, bad, good)
    seen = prober.observe(bad, "end", forks)
    if Shortcut.FORKED in seen.trial.shortcuts and seen.outcome != Outcome.FAILURE:
        seen = prober.confirm(bad, seen)
    return [seen]


def _run_side_by_side(prober: Prober, bad: Candidate, good: Candidate) -> None:
    """Only to have both runs stored: neither can be judged until the bad end's failure is known."""
    runner = prober.runner
    # A hang need not use up the whole default timeout, if the good end turns out to take no time.
    first_wait = runner.timeout if prober.session.settings.timeout else _FIRST_WAIT

    def run(end: Candidate, timeout: float) -> Run:
        with prober.session.journal.busy(end.label):
            return runner.trial(end.recipe, prober.shortcuts_for(end, "end"), timeout=timeout).run

    tasks = [prober.session.start(run, *each) for each in ((bad, first_wait), (good, runner.timeout))]
    if tasks[0].result().untestable:
        return prober.session.cancel(*tasks)
    for task in tasks:
        prober.learn_pace(task.result())
    return None


def _not_installed(reason: str) -> Exception:
    if reason.startswith(NO_BUILD):
        return Verdict(Status.INCONCLUSIVE, f"The bad end {denoise(reason)}. See --build and --patch.")
    if reason.startswith(NO_FOLDER):
        return InputError(f"The bad end {reason}.", "Check --subdirectory.")
    return InputError(
        f"The bad end cannot be installed: {reason}", "Check the requirements, or try --python or --as-of."
    )


def _not_reproduced(prober: Prober, ran: list[Observation]) -> Verdict:
    first = ran[0]
    prober.session.journal.held = first.recipe
    if first.trial.shortcuts:
        prober.confirm(first.candidate, first)
    if first.run.untestable:
        return Verdict(Status.INCONCLUSIVE, f"The bad end {first}.")
    wanted = f" Nothing in it matches {prober.match!r}." if first.outcome == Outcome.ANOTHER else ""
    if first.outcome == Outcome.ANOTHER and (fault := script_fault(first)):
        return Verdict(Status.INCONCLUSIVE, fault)
    if first.outcome == Outcome.PASS and first.candidate.level == "commit" and first.recipe.as_of is None:
        wanted += " Changes that are not committed are not run."
    if first.outcome == Outcome.PASS and prober.session.settings.good:
        wanted += " If it is the other end that fails, swap --good and --bad."
    told = f"The bad end {first} on Python {first.recipe.python}.{_other_tries(first, ran[1:])}"
    return Verdict(Status.NOT_REPRODUCED, told + wanted)


def _other_tries(first: Observation, others: list[Observation]) -> str:
    """Each had today's dependencies or another Python, and need not have ended as the first did."""
    told, pythons = "", defaultdict[str, list[str]](list)
    for each in others:
        if each.recipe.python == first.recipe.python:
            told += f" With today's dependencies, {each}."
        else:
            pythons[str(each)].append(each.recipe.python)
    return told + "".join(f" {ending} on Python {', '.join(alike)}." for ending, alike in pythons.items())
