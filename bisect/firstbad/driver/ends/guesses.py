"""Ends that were guessed from a report. Runs decide which of the case's `candidates` are good and bad."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from firstbad.driver.ends.bundled import settle_with_bundled
from firstbad.driver.ends.faults import script_fault
from firstbad.driver.ends.plan import Plan, plan_case
from firstbad.driver.findings import Finding, Pair
from firstbad.driver.session import Session
from firstbad.errors import InputError
from firstbad.index.releases import as_version
from firstbad.observe.criterion import Criterion, Failure, Metric
from firstbad.observe.observation import Undecided
from firstbad.outcome import Outcome

Settled = tuple[Session, Plan, Criterion, Finding]

_CLEARLY_WORSE = 1.1  # times the time or the memory: any two releases may differ by a little


def settle_guesses(session: Session, plan: Plan) -> Settled:
    """Settle the case's ends or, if they do not hold, the first of its candidates that do."""
    if session.settings.candidates and session.case.overrides.keys().isdisjoint({"package", "good", "bad"}):
        plan = replace(plan, attempts=list(plan.attempts))
        for trial in _trials(session, plan):
            _note_corrections(session, trial[0])
            return trial
    return settle_with_bundled(session, plan)


def _trials(session: Session, plan: Plan) -> Iterator[Settled]:
    """Yield the ends that hold, likeliest first."""
    settings = session.settings
    yield from (_differing if settings.compare or settings.metric else _failing)(session, plan)
    if settings.compare and "compare" not in session.case.overrides:
        yield from _failing(_without_comparing(session), plan)  # the report may have left out its error


def _failing(session: Session, plan: Plan) -> Iterator[Settled]:
    """Each bad end that shows the failure, with a good end that passes if there is one."""
    settings = session.settings
    for bad in _bad_ends(session):
        older, newer = _beside(session, bad)
        for good in [*older, *newer, None]:
            if (settled := _settled(session, plan, good, bad)) is None:
                break
            ends = settled[3].pair
            if bad != _bad_ends(session)[0] and not settings.match and script_fault(ends.failing):
                break  # it only lacks something that the script uses
            if good is None or ends.passing or _passes_on_its_day(settled[0].judging(settled[2]), ends):
                yield settled


def _differing(session: Session, plan: Plan) -> Iterator[Settled]:
    """Each bad end whose output or metric differs from that of the candidate before it."""
    for bad in _bad_ends(session):
        for good in _beside(session, bad)[0][:1]:
            settled = _settled(session, plan, good, bad)
            if settled and _is_regression(settled[2]):
                yield settled
    if session.settings.metric and (alone := _settled(session, plan, None, _bad_ends(session)[0])):
        yield alone


def _bad_ends(session: Session) -> list[str]:
    return list(dict.fromkeys(filter(None, [session.settings.bad, *session.settings.candidates])))


def _beside(session: Session, bad: str) -> tuple[list[str], list[str]]:
    """Return the candidates before and after a bad end, nearest first. The guessed good end leads."""
    settings, number = session.settings, as_version(bad)
    names = sorted(set(settings.candidates), key=Version)
    older = [name for name in reversed(names) if number is None or Version(name) < number]
    newer = [name for name in names if number and Version(name) > number]
    guessed = [settings.good] if settings.good and bad == settings.bad else []
    return list(dict.fromkeys(guessed + older)), newer


def _settled(session: Session, plan: Plan, good: str | None, bad: str) -> Settled | None:
    """Settle one guess at the ends. Return None if the bad end does not show the failure."""
    settings = session.settings
    with contextlib.suppress(Undecided, InputError):
        if (good, bad) != (settings.good, settings.bad):
            # If the reporter's version fails and a later one passes, either end of the bug may be meant.
            is_open = bad == _bad_ends(session)[0] and good in _beside(session, bad)[1]
            find = settings.find or ("both" if is_open else None)
            case = replace(session.case, settings=replace(settings, good=good, bad=bad, find=find))
            session = replace(session, case=case)
            plan = plan_case(session)
        session, tried, criterion, ends = settle_with_bundled(session, replace(plan, is_guess=True))
        return session, replace(tried, is_guess=False), criterion, ends
    return None


def _passes_on_its_day(session: Session, ends: Pair) -> bool:
    """Tell whether the good end fails only for the bad end's dependencies."""
    good = ends.other
    if not (good and good.outcome == Outcome.FAILURE and good.candidate.own_day):
        return False
    return session.prober.observe(good.candidate.using(good.candidate.own_day), "end").outcome == Outcome.PASS


def _is_regression(criterion: Criterion) -> bool:
    if isinstance(criterion, Metric) and criterion.of_the_process:
        return min(criterion.bad) > _CLEARLY_WORSE * min(criterion.good)
    return True


def _without_comparing(session: Session) -> Session:
    case = replace(session.case, settings=replace(session.settings, compare=False))
    program = replace(session.prober.program, case=case)
    prober = replace(session.prober, program=program, criterion=Failure(case.source))
    return replace(session, case=case, prober=prober)


def _note_corrections(guessed: Session, decided: Session) -> None:
    """Say how the header should read, if its guesses did not hold."""
    old, new = guessed.settings, decided.settings
    edits = [
        f'set {key} = "{value}"' if value else f"delete {key}"
        for key in ("good", "bad", "compare")
        if (value := getattr(new, key)) != getattr(old, key)
    ]
    if edits:
        decided.journal.note(
            f"The guesses in the script's header did not hold. There, {' and '.join(edits)}."
        )
