"""A suite's ends, each a commit of the project with a Python and packages."""

from pathlib import Path

from firstbad.driver.ends.snapshots import Snapshot, installed_snapshot, names_an_environment, read_snapshot
from firstbad.driver.interpreter import choose_pythons, older_pythons
from firstbad.envs.recipe import Commit, Recipe
from firstbad.errors import InputError
from firstbad.observe.observation import Candidate
from firstbad.pinned import Pinned
from firstbad.pinned.venvs import environment_named, read_environment
from firstbad.project.green import SUFFIX, read_green
from firstbad.suite.history import History
from firstbad.versions.moments import parse_moment
from firstbad.versions.pythons import released

SHALLOW = "The clone is shallow, so older commits were not searched. Run git fetch --unshallow."


def bad_end(history: History) -> Candidate:
    """By default the working tree, with the dependencies that it would get today."""
    session, tree = history.session, history.tree
    as_of = parse_moment(session.settings.as_of or "")
    python = session.settings.python or _default_python(history)
    if not session.settings.bad:
        return history.candidate(tree.commit, python, as_of)
    if not names_an_environment(session, "bad"):
        return history.candidate(_commit_named(history, session.settings.bad), python, as_of)
    end = read_snapshot(session, "bad", python)
    return history.candidate(tree.commit, end.python or python, None if end.file else end.as_of, end)


def good_end(history: History, bad: Recipe) -> Candidate | None:
    """What the end does not say is as at the bad end, or else as it was at the end's own commit."""
    session, text, sha = history.session, history.session.settings.good, sha_of(bad)
    if not text:
        return None
    if text.endswith(SUFFIX):
        green = read_green(Path(text))
        if not history.repository.resolve(green.commit):
            session.journal.note(f"The last green commit, {green.commit[:10]}, is not in this clone.")
        end = installed_snapshot(session, "the last green run", Pinned(green.pins, python=green.python))
        return history.candidate(history.repository.resolve(green.commit) or sha, green.python, None, end)
    if not names_an_environment(session, "good"):
        return of_its_day(history, _commit_named(history, text), bad.python)
    end = read_snapshot(session, "good", bad.python)
    if end.python and not end.file:
        return history.candidate(sha, end.python, bad.as_of, Snapshot(text))
    if end.file:
        return history.candidate(sha, end.python or bad.python, bad.as_of, end)
    then = end.as_of and history.repository.git(
        "rev-list", "-1", "--first-parent", f"--until={end.as_of}", sha
    )
    return history.candidate(then or sha, bad.python, end.as_of)


def of_its_day(history: History, sha: str, python: str) -> Candidate:
    """On `python`, unless the commit names another or is older than it."""
    session, day = history.session, history.day_of(sha)
    if not session.settings.python:
        stated = history.python_at(sha)
        if stated in session.runner.description.pythons and stated != history.python_at(history.tree.commit):
            python = stated
        elif day and day < released(python):
            older = [each for each in older_pythons(session, python) if history.allows(each)]
            python = next((each for each in older if released(each) <= day), [python, *older][-1])
    return history.candidate(sha, python, day)


def sha_of(recipe: Recipe) -> str:
    assert isinstance(recipe.source, Commit)
    return recipe.source.sha


def _default_python(history: History) -> str:
    """The one that the project names or its own environment has, else the one that firstbad runs on."""
    if stated := history.python_at(history.tree.commit):
        return stated
    for name in (".venv", "venv"):
        if prefix := environment_named(name, history.tree.folder):
            python = read_environment(prefix).python
            if python in history.session.runner.description.pythons:
                return python
    return choose_pythons(history.session, (), allowed=history.requires_python)[0]


def _commit_named(history: History, text: str) -> str:
    # Our repository's HEAD is the working tree.
    own = text.replace("HEAD", history.tree.head or "", 1) if text.startswith("HEAD") else text
    if sha := history.repository.resolve(own) or history.repository.resolve(f"v{own}"):
        return sha
    raise InputError(
        f"{history.name} has no tag, branch or commit named {text}.",
        SHALLOW
        if history.shallow
        else "An end may also be a date, a pinned file, an environment's folder, or python3.X.",
    )
