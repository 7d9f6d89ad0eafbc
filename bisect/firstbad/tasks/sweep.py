"""A sweep: the outcome on every version of one axis, or on a grid of two."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from firstbad import events
from firstbad.driver.question import package_of, requirements_of
from firstbad.driver.record import blank_result
from firstbad.driver.subject import Project
from firstbad.errors import InputError
from firstbad.history.releases import candidates_among
from firstbad.observe.prober import Prober
from firstbad.observe.session import Session
from firstbad.observe.terms import Candidate, Observation, Shortcut
from firstbad.outcome import Outcome, Status
from firstbad.probe.signature import Signature
from firstbad.requirements import name_of
from firstbad.result import Cell, Result, Sweep
from firstbad.search.avoid import avoiding
from firstbad.tasks.axes import PYTHON, Axis, candidate_at, read_axes
from firstbad.tasks.holding import hold, project_of, typo_in

Place = tuple[str, ...]  # a version on each axis

_TELLING_FIRST = (Outcome.FAILURE, Outcome.PASS, Outcome.ANOTHER, Outcome.UNTESTABLE)


def sweep_case(session: Session) -> Result:
    """A result that holds one sweep and no search."""
    settings, journal = session.settings, session.journal
    if settings.metric:
        raise InputError("A sweep shows outcomes, and this case measures a number.", "Use firstbad run.")
    # Each cell is an answer, so none is left to a fork or an earlier search.
    session.shortcuts &= frozenset() if settings.flaky else {Shortcut.PARALLEL}
    prober = Prober(session)
    package = _varied_package(session)
    axes = read_axes(session, package)
    project = project_of(session, package) if package else None
    held = hold(prober, project, _stand_in(project, axes) if project else None)

    python = held.bad.recipe.python
    candidates = {place: candidate_at(session, held, axes, place) for place in probing_order(axes, python)}
    journal.stage("Sweeping " + " x ".join(f"{len(axis.versions)} versions of {axis.name}" for axis in axes))
    seen = _observe_all(prober, candidates)
    _check_script(seen.values())
    if prober.failure is None and (failure := _commonest_failure(seen.values())):
        prober.failure = failure
        # Those that now count as another failure get their second chance, on their own day.
        unlike = [place for place, each in seen.items() if prober.judge(each.run)[0].outcome != each.outcome]
        seen |= _observe_all(prober, {place: candidates[place] for place in unlike})

    cells = tuple(_cell(place, seen[place]) for place in itertools.product(*(a.versions for a in axes)))
    _note_other_pythons(session, axes, cells, python)
    avoid = (avoiding(axis.name, _along(n, cells), list(axis.published)) for n, axis in enumerate(axes))
    sweep = Sweep(tuple(axis.name for axis in axes), cells, tuple(filter(None, avoid)), tuple(journal.notes))
    blank = blank_result(prober, _status([sweep]))
    return replace(blank, package=package, sweeps=(sweep,), steps=(), notes=(), repeat="")


def with_sweep(stored: Result | None, swept: Result) -> Result:
    """The stored result with the new sweep last, in place of any over the same axes."""
    if stored is None:
        return swept
    (new,) = swept.sweeps
    sweeps = (*(old for old in stored.sweeps if set(old.axes) != set(new.axes)), new)
    if was_searched(stored):
        return replace(stored, sweeps=sweeps)
    return replace(swept, status=_status(sweeps), error=swept.error or stored.error, sweeps=sweeps)


def was_searched(result: Result) -> bool:
    """Whether it holds more than sweeps."""
    return bool(result.steps or result.changes or result.newest or result.notes or not result.sweeps)


def probing_order(axes: Sequence[Axis], python: str) -> list[Place]:
    """The heavier axis changes least often, so the disk budget never evicts what is wanted again."""
    heavy = max(range(len(axes)), key=lambda n: axes[n].weight(python))
    places = itertools.product(*(axis.versions for axis in axes))
    return sorted(places, key=lambda place: axes[heavy].versions.index(place[heavy]))


def _varied_package(session: Session) -> str | None:
    if package := package_of(session):
        return package
    if session.settings.over:
        return next((name for name in map(name_of, session.settings.over) if name != PYTHON), None)
    names = set(map(name_of, requirements_of(session)))
    return names.pop() if len(names) == 1 else None


def _stand_in(project: Project, axes: Sequence[Axis]) -> str | None:
    """For want of a bad end: the newest release that can be installed, if possible one that is swept."""
    session = project.session
    pythons = [session.settings.python] if session.settings.python else session.description.pythons
    swept = [axis.published[v] for axis in axes if axis.name == project.name for v in axis.versions]
    releases = reversed([*candidates_among(project.releases, pre=False), *swept])
    return next((release.version for release in releases if any(map(release.fit, pythons))), None)


def _observe_all(prober: Prober, candidates: Mapping[Place, Candidate]) -> dict[Place, Observation]:
    session, waiting = prober.session, iter(candidates)
    running: dict[Future[Observation], Place] = {}
    seen: dict[Place, Observation] = {}
    while left := len(candidates) - len(seen):
        session.journal.emit(events.Remaining(left, left // session.jobs))
        for place in itertools.islice(waiting, max(0, session.jobs - len(running))):
            running[session.start(_observe, prober, candidates[place])] = place
        for task in wait(running, return_when=FIRST_COMPLETED).done:
            seen[running.pop(task)] = task.result()
    return {place: seen[place] for place in candidates}


def _observe(prober: Prober, candidate: Candidate) -> Observation:
    seen = prober.persist(candidate, "sweep")[-1]
    if seen.outcome == Outcome.PASS or not seen.trial.shortcuts:
        return seen
    # The script may need a port or a GPU to itself, so a failure counts only if it shows alone.
    return prober.confirm(candidate, None)


def _check_script(seen: Collection[Observation]) -> None:
    typos = [typo_in(each) for each in seen if each.outcome != Outcome.UNTESTABLE]
    if typos and all(typos):
        raise InputError(str(typos[-1]))


def _commonest_failure(seen: Collection[Observation]) -> Signature | None:
    """One that gets past the script's imports, if there is any. Of equals, the newest."""
    failing = [each.signature for each in seen if each.outcome == Outcome.FAILURE and each.signature]
    counts = Counter(reversed(failing))
    return max(counts, key=lambda signature: (not signature.in_import, counts[signature]), default=None)


def _cell(place: Place, seen: Observation) -> Cell:
    python = "" if seen.candidate.unfit else seen.recipe.python
    return Cell(place, seen.outcome, seen.seen.error, python, seen.candidate.yanked)


def _along(axis: int, cells: Sequence[Cell]) -> dict[str, Outcome]:
    """On a grid, a version has the failure if any of its cells has."""
    found: dict[str, list[Outcome]] = {}
    for cell in cells:
        found.setdefault(cell.versions[axis], []).append(cell.outcome)
    return {version: min(outcomes, key=_TELLING_FIRST.index) for version, outcomes in found.items()}


def _note_other_pythons(session: Session, axes: Sequence[Axis], cells: Sequence[Cell], usual: str) -> None:
    if any(axis.name == PYTHON for axis in axes):
        return
    for python in dict.fromkeys(cell.python for cell in cells if cell.python not in ("", usual)):
        releases = dict.fromkeys(
            f"{axis.name} {version}"
            for cell in cells
            for axis, version in zip(axes, cell.versions, strict=True)
            if cell.python == python and not axis.published[version].fit(usual)
        )
        session.journal.note(
            f"Run on Python {python}, for want of a file for {usual}: {', '.join(releases)}."
        )


def _status(sweeps: Sequence[Sweep]) -> Status:
    fails = any(cell.outcome == Outcome.FAILURE for sweep in sweeps for cell in sweep.cells)
    return Status.FOUND if fails else Status.NOT_REPRODUCED
