"""The programs that run a project's tests, one for each selection of them."""

import functools
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.envs.recipe import Commit
from firstbad.observe.observation import Candidate
from firstbad.probe.workdir import snapshot, snapshot_of_copy, with_script
from firstbad.store.cache import digest
from firstbad.suite.agent.plan import AGENT, COPY, HOOKS, LaunchPlan
from firstbad.suite.code import installed_code
from firstbad.suite.command import SETTINGS, Command, choose_command
from firstbad.suite.criterion import Pytest
from firstbad.suite.history import History
from firstbad.suite.installing import environment_in_words
from firstbad.suite.progress import report_progress
from firstbad.suite.red import BadEnd
from firstbad.suite.today import Selection, Today, copy_today
from firstbad.suite.trees import Trees

SCRIPT = "firstbad_launcher.py"
# multiprocessing may import it again. The digest is of what else decides a run.
_SOURCE = """\
if __name__ == "__main__":  # {digest}
    import os, sys
    sys.path.append(os.path.join(os.path.dirname(os.path.abspath(__file__)), "{hooks}"))
    from {agent}.launcher import launch
    launch(**{fields!a})
"""


def prepare_runs(history: History, bad: Candidate, arguments: Sequence[str]) -> BadEnd:
    """Copy today's files into the session's folder, and return the bad end that runs their tests."""
    session, tree = history.session, history.tree
    today = _copy_today(history, bad)
    if today.missed:
        session.journal.note(
            f"The tests ran without {', '.join(today.missed)}, which is large. If they read it, add --files."
        )
    command = choose_command(today, session.settings.command, arguments, Path.cwd())
    trees = Trees(today, history.repository, taken_from_wheel(today, command, history.environment))
    program, told = (
        _programs(history, bad, trees, command),
        {bad.recipe.key: environment_in_words(history, bad)},
    )
    return BadEnd(session, bad, program, frozenset(tree.paths), command, told)


def make_plan(
    today: Today, command: Command, selection: Selection, variables: Sequence[str], seconds: float
) -> LaunchPlan:
    """Return the plan of a run. The user's `variables` win over the project's."""
    given, tests = {line.partition("=")[0] for line in variables}, today.tests
    command = command.reaching(selection.only, today.tree.subdirectory, tests.files.paths)
    in_code = filter(tests.is_code, (*tests.folders, *tests.files.paths))
    return LaunchPlan(
        original=str(today.tree.root),
        project=today.tree.subdirectory,
        start=command.folder,
        commands=[list(words) for words in command.lines],
        variables={name: value for name, value in command.variables.items() if name not in given},
        optional=list(command.optional),
        code=sorted(tests.code),
        tests=sorted(path for path in in_code if path in tests or path in tests.folders),
        seconds=seconds,
        only=sorted(selection.only),
        without=sorted(selection.without),
    )


@functools.cache
def agent_files() -> dict[str, str]:
    """Return the agent as a run gets it. A folder's name ends in a slash."""
    files = sorted(Path(__file__).with_name("agent").glob("*.py"))
    sources = {f"{HOOKS}/{AGENT}/{file.name}": file.read_text("utf-8") for file in files}
    return {f"{HOOKS}/": "", f"{HOOKS}/{AGENT}/": "", **sources}


def script(trees: Trees, plan: LaunchPlan) -> str:
    tests = trees.today.tests
    rest = digest(
        agent_files(), trees.today.links, *map(sorted, (tests.modules, tests.folders, trees.from_wheel))
    )
    return _SOURCE.format(digest=rest, hooks=HOOKS, agent=AGENT, fields=plan._asdict())


def taken_from_wheel(today: Today, command: Command, environment: Path | None) -> list[str]:
    """Return the packages that the user imports from a wheel, which may lack some of their files."""
    files = today.tests.files.within(today.tree.subdirectory or ".")
    if "PYTHONPATH" in command.variables or any("pythonpath" in files.text(name) for name in SETTINGS):
        return []

    def is_installed(path: str) -> bool:
        if environment:
            return any(environment.glob(f"lib/*/site-packages/{posixpath.basename(path)}/__init__.py"))
        return command.source.startswith(("tox.", "noxfile."))

    # Python finds what lies in the folder where it starts before any install.
    packages = (path for path in today.tests.code if f"{path}/__init__.py" in today.tests.files.paths)
    return [
        path for path in packages if (posixpath.dirname(path) or ".") != command.folder and is_installed(path)
    ]


def _copy_today(history: History, bad: Candidate) -> Today:
    session, tree, source = history.session, history.tree, bad.recipe.source
    assert isinstance(source, Commit)
    blobs = history.blobs(tree.commit)
    code = installed_code(tree, blobs, bad.recipe, session.runner.contents, built=history.built)
    members = (posixpath.normpath(member.subdirectory or ".") for member in source.members.values())
    return copy_today(
        tree,
        history.repository,
        {posixpath.normpath(posixpath.join(tree.subdirectory, path)) for path in code},
        {tree.subdirectory, *(folder.removesuffix(".") for folder in members)},
        session.case.folder / COPY / tree.root.name,
    )


def _programs(
    history: History, bad: Candidate, trees: Trees, command: Command
) -> Callable[[Selection], Pytest]:
    """The program for each selection. The project is read once for all of them."""
    session = history.session
    case = replace(
        session.case,
        script=SCRIPT,
        command=(),
        complete=True,
        dependencies=(history.name, *bad.recipe.requirements),
        settings=replace(session.settings, files=(COPY,)),
    )
    # A cluster's workers need the content of every file.
    workdir = snapshot(case) if session.runner.description.remote else snapshot_of_copy(case, COPY)
    for name, text in agent_files().items():
        workdir = with_script(workdir, name, text)
    watcher = functools.partial(report_progress, session.journal)

    @functools.cache
    def program(selection: Selection) -> Pytest:
        plan = make_plan(
            trees.today, command, selection, session.settings.env, session.prober.program.timeout
        )
        source = script(trees, plan)
        folder = with_script(workdir, SCRIPT, source)
        return Pytest(
            replace(case, source=source),
            folder,
            project=history.name,
            command=command,
            trees=trees,
            watcher=watcher,
        )

    return program
