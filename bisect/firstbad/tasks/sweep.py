"""A sweep: the outcome on every version of one axis, or on a grid of two."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from firstbad.driver.ends.faults import TYPOS, script_fault
from firstbad.driver.ends.prepare import prepared
from firstbad.driver.ends.question import package_of, requirements_of
from firstbad.driver.project import Project
from firstbad.driver.record import blank_result
from firstbad.driver.session import Session
from firstbad.errors import InputError
from firstbad.index.releases import candidates_among
from firstbad.observe.observation import Observation
from firstbad.observe.shortcuts import Shortcut
from firstbad.outcome import Outcome, Status
from firstbad.probe.signature import signature_of
from firstbad.result import Cell, Result, Sweep
from firstbad.search import edges
from firstbad.system.stopping import Stopped
from firstbad.tasks import advice
from firstbad.tasks.axes import Axis, candidate_at, read_axes, sharing_a_base
from firstbad.tasks.cells import Cells, Position
from firstbad.tasks.holding import hold
from firstbad.versions.pythons import PYTHON
from firstbad.versions.requirements import name_of


def sweep_case(session: Session) -> Result:
    """A result that holds one sweep and no search."""
    if session.settings.metric:
        raise InputError("A sweep shows outcomes, and this case measures a number.", "Use firstbad run.")
    # Nothing tells whether a file outside the script's folder has changed, so a new sweep runs every cell.
    usable = {Shortcut.PARALLEL, Shortcut.FORKED, *[Shortcut.STORED] * session.runner.continued}
    session = prepared(session)
    session.runner.begin()
    session.shortcuts.granted &= usable if session.certainty.steady else set()
    package = _varied_package(session)
    axes = read_axes(session, package)
    project = Project.known(session, package) if package else None
    held = hold(session, project, _stand_in(project, axes) if project else None)
    session, python = session.judging(held.criterion), held.bad.recipe.python

    candidates = {place: candidate_at(session, held, axes, place) for place in probing_order(axes, python)}
    cells = Cells(sharing_a_base(session, axes, candidates))
    session.journal.stage("Sweeping " + " x ".join(f"{len(a.versions)} versions of {a.name}" for a in axes))
    try:
        session = session.with_restarts(lambda: _observe_all(session, axes, cells))
    except KeyboardInterrupt:
        session.journal.note(f"Interrupted after {len(cells.seen)} of {len(candidates)} cells.")
        session = _with_failure_learnt(session, cells.seen.values())
        seen = {place: cell.judged_by(session.prober.criterion) for place, cell in cells.seen.items()}
        raise Stopped(_result(session, package, axes, seen, python)) from None
    return _result(session, package, axes, cells.seen, python)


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


def probing_order(axes: Sequence[Axis], python: str) -> list[Position]:
    """Order the cells for running.

    The heavier axis changes least often, so the disk budget never evicts what is wanted again.
    """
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


def _observe_all(session: Session, axes: Sequence[Axis], cells: Cells) -> Session:
    """Run the cells, and return the session that knows the failure."""

    def wanted() -> Iterable[Position]:
        if not session.settings.edges:
            return cells.candidates
        rows = _rows(axes)
        return [rows[row][column] for row, column in edges.wanted([_known(row, cells.seen) for row in rows])]

    cells.seen.clear()
    cells.observe(session, wanted)
    _check_script(cells.seen.values())
    session = _with_failure_learnt(session, cells.seen.values())
    # Those that now count as another failure get their second chance, on their own day.
    criterion = session.prober.criterion
    unlike = [
        place for place, seen in cells.seen.items() if seen.judged_by(criterion).outcome != seen.outcome
    ]
    for place in unlike:
        del cells.seen[place]
    cells.observe(session, lambda: unlike)
    cells.observe(session, wanted)
    cells.confirm(session)
    return session


def _rows(axes: Sequence[Axis]) -> list[list[Position]]:
    """Split the grid into rows along the longer axis, where a walk saves most."""
    if len(axes) == 1:
        return [[(version,) for version in axes[0].versions]]
    rows: list[list[Position]] = [[(one, other) for other in axes[1].versions] for one in axes[0].versions]
    return rows if len(rows) <= len(rows[0]) else [list(column) for column in zip(*rows, strict=True)]


def _known(row: Sequence[Position], seen: Mapping[Position, Observation]) -> edges.GridRow:
    return [seen[place].outcome if place in seen else None for place in row]


def _with_failure_learnt(session: Session, seen: Collection[Observation]) -> Session:
    criterion = session.prober.criterion
    typical = None if criterion.error else _commonest_failure(session, seen)
    return session.judging(criterion.learnt(typical.run)) if typical else session


def _result(
    session: Session,
    package: str | None,
    axes: Sequence[Axis],
    seen: Mapping[Position, Observation],
    python: str,
) -> Result:
    names, journal = tuple(axis.name for axis in axes), session.journal
    found = {place: _cell(place, observation) for place, observation in seen.items()}
    rows = _rows(axes)
    is_walked = not edges.wanted([_known(row, seen) for row in rows])
    for row in rows if session.settings.edges and is_walked else ():
        for column, outcome in edges.inferred(_known(row, seen)).items():
            found[row[column]] = Cell(row[column], outcome, inferred=True)
    cells = tuple(found[place] for place in itertools.product(*(a.versions for a in axes)) if place in found)
    outcomes = {cell.versions: cell.outcome for cell in cells}

    def requires(place: Position, n: int) -> bool:
        return place in seen and names[n] in seen[place].recipe.required_by.get(names[1 - n], ())

    for note in advice.loose_bounds(axes, outcomes, requires):
        journal.note(note)
    if session.settings.newest_patch:
        journal.note(
            "Only the newest patch of each minor was run. A range also admits the patches within it."
        )
    _note_other_pythons(session, axes, cells, python)
    sweep = Sweep(
        axes=names,
        cells=cells,
        avoid=tuple(advice.avoid(axes, outcomes)),
        notes=tuple(journal.notes),
        works=advice.works(axes, outcomes),
        versions=tuple(axis.versions for axis in axes),
    )
    blank = blank_result(session, _status([sweep]))
    return replace(blank, package=package, sweeps=(sweep,), steps=(), notes=(), repeat="")


def _check_script(seen: Collection[Observation]) -> None:
    typos = [
        script_fault(observation, TYPOS) for observation in seen if observation.outcome != Outcome.UNTESTABLE
    ]
    if typos and all(typos):
        raise InputError(str(typos[-1]))


def _commonest_failure(session: Session, seen: Collection[Observation]) -> Observation | None:
    """Return the commonest failure, preferring one past the script's imports, and then the newest."""
    failing = [observation for observation in seen if observation.outcome == Outcome.FAILURE][::-1]
    signatures = [signature_of(seen.run, session.case.source) for seen in failing]
    counts = Counter(signatures)
    typical = max(counts, key=lambda signature: (not signature.in_import, counts[signature]), default=None)
    return failing[signatures.index(typical)] if typical else None


def _cell(place: Position, seen: Observation) -> Cell:
    python = "" if seen.candidate.unfit else seen.recipe.python
    return Cell(place, seen.outcome, seen.error, python, seen.candidate.yanked)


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
            f"Run on Python {python}, since they have no file for {usual}: {', '.join(releases)}."
        )


def _status(sweeps: Sequence[Sweep]) -> Status:
    fails = any(cell.outcome == Outcome.FAILURE for sweep in sweeps for cell in sweep.cells)
    return Status.FOUND if fails else Status.NOT_REPRODUCED
