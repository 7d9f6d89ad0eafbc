"""A whole search of a suite: find the red tests, find where each passed, explain the pair, and group them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.cases.case import load_case
from firstbad.cases.text import read_text
from firstbad.driver.ends.plan import check_case
from firstbad.driver.session import Session, real_session
from firstbad.errors import InputError
from firstbad.events import Listener
from firstbad.groups import Group, Suite, merged, status_of
from firstbad.outcome import Status
from firstbad.project.worktree import WorkingTree, commit_working_tree, project_folder
from firstbad.store.cache import Cache
from firstbad.suite.ends import good_end
from firstbad.suite.history import History
from firstbad.suite.installing import install
from firstbad.suite.junit import Report, State, failed, is_cut_short, read_junit
from firstbad.suite.programs import prepare_runs
from firstbad.suite.rounds import Rounds
from firstbad.suite.screening import screened
from firstbad.system.stopping import keeping


@contextlib.contextmanager
def open_suite(
    arguments: Sequence[str], options: Mapping[str, Any], outputs: Sequence[Path], listener: Listener | None
) -> Iterator[tuple[Session, WorkingTree]]:
    """Provide a session and the committed working tree.

    The session's folder is an empty one, for today's tests. `outputs` are no part of the project.
    """
    folder, cache = project_folder(Path.cwd()), Cache()
    with cache.scratch() as repository, cache.scratch() as scratch:
        tree = commit_working_tree(folder, repository, [*outputs, cache.root])
        case = load_case(None, ("pytest", tree.commit, *arguments), options)
        tree = tree.with_files(case.settings.files)
        case = replace(case, folder=scratch, settings=replace(case.settings, files=()))
        with real_session(case, None, listener) as session:
            yield session, tree


def search_suite(session: Session, tree: WorkingTree, arguments: Sequence[str], junit: Path | None) -> Suite:
    check_case(session)
    report = _read_report(junit, tree) if junit else {}
    reported = failed(report) if report else None
    if reported == ():
        return _suite(History(session, tree), [])
    history, bad = install(History(session, tree))
    end = prepare_runs(history, bad, arguments)
    rounds = Rounds(history, end, good := good_end(history, bad.recipe))
    failing = list(screened(history, end, good, end.red_tests(reported), report))

    def suite() -> Suite:
        return replace(_suite(history, rounds.groups), green=rounds.green, python=bad.recipe.python)

    with keeping(lambda stop: replace(suite(), status=Status.NARROWED, notes=(str(stop), *suite().notes))):
        rounds.search(failing)
    return suite()


def _suite(history: History, groups: Sequence[Group]) -> Suite:
    session = history.session
    return Suite(
        status=status_of(groups),
        groups=merged(groups),
        runs=session.runner.runs,
        project=history.name,
        notes=tuple(session.journal.notes),
        hardware=session.runner.description.hardware,
    )


def _read_report(junit: Path, tree: WorkingTree) -> Report:
    """Read a JUnit report. It counts as empty if it was cut short before any test failed."""
    if not (report := read_junit(xml := read_text(junit), str(junit), tree.paths)):
        raise InputError(f"{junit} lists no test.", "Leave out --junit, and firstbad runs pytest itself.")
    if all(tested.state == State.SKIPPED for tested in report.values()):
        raise InputError(f"{junit} lists only skipped tests.", "Leave out --junit, and firstbad runs them.")
    return report if failed(report) or not is_cut_short(xml) else {}
