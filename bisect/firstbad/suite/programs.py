"""The programs that run a project's tests, one for each selection of them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.observe.observation import Candidate
from firstbad.probe.workdir import snapshot, snapshot_of_copy, with_script
from firstbad.suite.criterion import Pytest
from firstbad.suite.history import History
from firstbad.suite.progress import report_progress
from firstbad.suite.red import BadEnd
from firstbad.suite.today import PROJECT, SCRIPT, Selection, Today, copy_tests, installed_code


def prepare_runs(history: History, bad: Candidate, arguments: Sequence[str]) -> BadEnd:
    """Copy today's tests into the session's folder, and return the bad end that runs them."""
    session, tree = history.session, history.tree
    today = copy_tests(tree, _code(history, bad), session.case.folder, Path.cwd(), arguments)
    return BadEnd(session, bad, _programs(history, bad, today), frozenset(tree.paths), today.arguments)


def _code(history: History, bad: Candidate) -> set[str]:
    """The project's top-level packages and modules, as paths in its folder."""
    tree, runner = history.tree, history.session.runner
    return installed_code(tree, history.blobs(tree.commit), bad.recipe, runner.contents, built=history.built)


def _programs(history: History, bad: Candidate, today: Today) -> Callable[[Selection], Pytest]:
    """The program for each selection. The project is read once for all of them."""
    session = history.session
    case = replace(
        session.case,
        folder=today.folder,
        script=SCRIPT,
        command=(),
        dependencies=(history.name, *bad.recipe.requirements),
        settings=replace(session.settings, files=(PROJECT,)),
    )
    # A cluster's workers need the content of every file.
    workdir = snapshot(case) if session.runner.description.remote else snapshot_of_copy(case, PROJECT)
    watcher = functools.partial(report_progress, session.journal)

    @functools.cache
    def program(selection: Selection) -> Pytest:
        source = today.script(selection, session.prober.program.timeout)
        return Pytest(replace(case, source=source), with_script(workdir, SCRIPT, source), watcher=watcher)

    return program
