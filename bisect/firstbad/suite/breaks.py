"""What it takes to act on a culprit: its day, the line that meets it, and a command that shows it."""

import shlex
from dataclasses import replace

from firstbad.driver.findings import Finding
from firstbad.driver.session import Session
from firstbad.envs.recipe import Recipe
from firstbad.index.releases import find_release
from firstbad.result import Change
from firstbad.suite.criterion import FailingTest, Pytest
from firstbad.suite.history import History
from firstbad.suite.junit import SESSION
from firstbad.versions.pythons import PYTHON, released
from firstbad.versions.requirements import from_index, pinned


def with_context(session: Session, history: History, known: Finding, change: Change) -> Change:
    criterion, program = session.prober.criterion, session.prober.program
    assert isinstance(criterion, FailingTest) and isinstance(program, Pytest)
    change = replace(change, day=_day(session, history, change))
    answer = next(
        (found for found in known.answers if found.change and found.change.place == change.place), None
    )
    if answer is None:
        return change
    failing = answer.pair.failing
    change = replace(change, met_at=criterion.place(failing.run))
    if change.package == history.name:
        return change
    # The commits of a dependency cannot be installed by name, so the command has its first bad release.
    versions = failing.recipe.versions
    if change.release and change.release.after and change.package != PYTHON:
        versions = versions | {change.package: change.release.after}
    recipe = replace(failing.recipe, pins={name: at for name, at in versions.items() if at[0].isdigit()})
    tests = str(program.command)
    if program.command.is_pytest and criterion.test != SESSION:
        tests = shlex.join(["python", "-m", "pytest", criterion.test])
    return replace(change, repeat=_command(history, recipe, tests))


def _day(session: Session, history: History, change: Change) -> str | None:
    version, sha = (side.after if side else None for side in (change.release, change.commit))
    if change.package == history.name:
        moment = history.day_of(sha) if sha else None
    elif version and change.package == PYTHON:
        moment = released(version)
    else:
        release = find_release(session.world.catalog.recent(change.package, []), version or "")
        moment = release.uploaded if release else None
    return moment[:10] if moment else None


def _command(history: History, recipe: Recipe, tests: str) -> str:
    """Return a command for the project's folder that needs only uv."""
    project = ["--with-editable", "."] if history.built else []
    packages = ["--with", ",".join(pinned(from_index(recipe.pins)))]
    words = ["uv", "run", "--no-project", "--isolated", "--python", recipe.python, *project, *packages]
    return f"{shlex.join(words)} {tests}"
