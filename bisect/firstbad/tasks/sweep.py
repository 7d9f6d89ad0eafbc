"""A sweep: the outcome on every version of one axis, or on a grid of two."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from firstbad import events
from firstbad.driver.ends.faults import TYPOS, script_fault
from firstbad.driver.ends.question import package_of, requirements_of
from firstbad.driver.record import blank_result
from firstbad.driver.session import Session
from firstbad.driver.subject import Project
from firstbad.errors import InputError
from firstbad.index.releases import candidates_among
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.shortcuts import Shortcut
from firstbad.outcome import Outcome, Status
from firstbad.probe.signature import signature_of
from firstbad.result import Cell, Result, Sweep
from firstbad.search.avoid import avoiding
from firstbad.tasks.axes import PYTHON, Axis, candidate_at, read_axes
from firstbad.tasks.holding import hold, project_of
from firstbad.versions.requirements import name_of

Place = tuple[str, ...]  # a version on each axis

_TELLING_FIRST = (Outcome.FAILURE, Outcome.PASS, Outcome.ANOTHER, Outcome.UNTESTABLE)


def sweep_case(session: Session) -> Result:
    """A result that holds one sweep and no search."""
    settings, journal = session.settings, session.journal
    if settings.metric:
        raise InputError("A sweep shows outcomes, and this case measures a number.", "Use firstbad run.")
    # Each cell is an answer, so none is left to a fork or an earlier search.
    session.shortcuts.granted &= {Shortcut.PARALLEL} if session.certainty.steady else set()
    package = _varied_package(session)
    axes = read_axes(session, package)
    project = project_of(session, package) if package else None
    held = hold(session, project, _stand_in(project, axes) if project else None)
    session = session.judging(held.criterion)

    python = held.bad.recipe.python
    candidates = {place: candidate_at(session, held, axes, place) for place in probing_order(axes, python)}
    journal.stage("Sweeping " + " x ".join(f"{len(axis.versions)} versions of {axis.name}" for axis in axes))
    seen = _observe_all(session, candidates)
    _check_script(seen.values())
    if not held.criterion.error and (typical := _commonest_failure(session, seen.values())):
        criterion = held.criterion.learnt(typical.run)
        session = session.judging(criterion)
        # Those that now count as another failure get their second chance, on their own day.
        unlike = [place for place, each in seen.items() if each.judged_by(criterion).outcome != each.outcome]
        seen |= _observe_all(session, {place: candidates[place] for place in unlike})

    cells = tuple(_cell(place, seen[place]) for place in itertools.product(*(a.versions for a in axes)))
    _note_other_pythons(session, axes, cells, python)
    avoid = (avoiding(axis.name, _along(n, cells), list(axis.published)) for n, axis in enumerate(axes))
    sweep = Sweep(tuple(axis.name for axis in axes), cells, tuple(filter(None, avoid)), tuple(journal.notes))
    blank = blank_result(session, _status([sweep]))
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
    pythons = [session.settings.python] if session.settings.python else session.runner.description.pythons
    swept = [axis.published[v] for axis in axes if axis.name == project.name for v in axis.versions]
    releases = reversed([*candidates_among(project.releases, pre=False), *swept])
    return next((release.version for release in releases if any(map(release.fit, pythons))), None)


def _observe_all(session: Session, candidates: Mapping[Place, Candidate]) -> dict[Place, Observation]:
    def observe(cell: tuple[int, Candidate]) -> Observation:
        left, candidate = len(candidates) - cell[0], cell[1]
        session.journal.emit(events.Remaining(left, left // session.scheduler.jobs()))
        seen = session.certainty.decide(session.prober, candidate, "sweep")
        # The script may need a port or a GPU to itself, so a failure counts only if it shows alone.
        return (
            seen
            if seen.outcome == Outcome.PASS or not seen.shortcuts
            else session.prober.confirm(candidate, None)
        )

    return dict(
        zip(candidates, session.scheduler.map(observe, list(enumerate(candidates.values()))), strict=True)
    )


def _check_script(seen: Collection[Observation]) -> None:
    typos = [script_fault(each, TYPOS) for each in seen if each.outcome != Outcome.UNTESTABLE]
    if typos and all(typos):
        raise InputError(str(typos[-1]))


def _commonest_failure(session: Session, seen: Collection[Observation]) -> Observation | None:
    """One that gets past the script's imports, if there is any. Of equals, the newest."""
    failing = [each for each in seen if each.outcome == Outcome.FAILURE][::-1]
    signatures = [signature_of(each.run, session.case.source) for each in failing]
    counts = Counter(signatures)
    typical = max(counts, key=lambda signature: (not signature.in_import, counts[signature]), default=None)
    return failing[signatures.index(typical)] if typical else None


def _cell(place: Place, seen: Observation) -> Cell:
    python = "" if seen.candidate.unfit else seen.recipe.python
    return Cell(place, seen.outcome, seen.error, python, seen.candidate.yanked)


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
