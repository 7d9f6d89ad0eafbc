"""A drawn history, planted on the fakes and searched through a command."""

import contextlib
import random
import tempfile
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

from firstbad.cases.case import load_case
from firstbad.driver.session import open_session
from firstbad.project.worktree import WorkingTree
from firstbad.result import Change, Result, Step
from firstbad.suite.story import search_suite
from firstbad.tasks.check import check_case
from kit.fakes import UNBUILDABLE, FakeWorld
from kit.histories import ENTRY, START, Commit, History, Release, Verdict, judge
from kit.sources import write_modules

TESTS = "tests/test_acme.py"


@dataclass(frozen=True)
class Answer:
    """What a command said of one entry point."""

    status: str
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Searched:
    options: Mapping[str, str]
    verdict: Verdict
    answers: Mapping[str, Answer] = field(default_factory=dict)  # by entry point
    runs: int = 0


def search(history: History, command: str) -> Searched:
    """The working folder must be an empty one."""
    options = options_for(history, command)
    try:
        world = FakeWorld(pythons=("3.11", "3.12", "3.13"))
        world.release("pytest", "8.0", "")
        world.clock = f"{START}T12:00:00Z"
        answers = COMMANDS[command](world, history, dict(options))
    except Exception:
        return crashed(options)
    return Searched(options, verdict_on(history, answers), answers, len(world.probes))


def crashed(options: Mapping[str, str]) -> Searched:
    """With the exception that is being handled as its note."""
    return Searched(options, Verdict.CRASHED, {ENTRY: Answer("crashed", notes=(traceback.format_exc(),))})


def verdict_on(history: History, answers: Mapping[str, Answer]) -> Verdict:
    """The worst of the entry points' verdicts."""
    verdicts = [
        Verdict.RIGHT
        if answer.status == "unchanged" and history.design.needs_old_python
        else judge(history.truth[entry], answer.status, answer.changes)
        for entry, answer in answers.items()
    ]
    return max(verdicts, key=list(Verdict).index)


def options_for(history: History, command: str) -> dict[str, str]:
    """The ends and the depth. For `check`, `stored` is the newest release at the time of the first search."""
    chance = random.Random(f"{history.seed} {command}")
    entries = history.design.entries if command == "tests" else [ENTRY]
    passing = [r for r in history.releases if not any(history.errors(r, entry) for entry in entries)]
    good = chance.choice([passing[0], chance.choice(passing)])
    depth = chance.choice([{}, {}, {"stop_at": "commit"}, {"stop_at": "release"}])
    if history.design.needs_old_python:
        ends = {"good": "python3.11", "bad": "python3.13"}
        return ends | depth | ({"stored": history.releases[-2].version} if command == "check" else {})
    if command == "tests":
        return chance.choice([{}, {"good": f"v{good.version}"}]) | depth
    if command == "check":
        # Or it failed then, in a way that is over: there was a fix, and then a break.
        errors = {*history.errors(history.releases[-1], ENTRY)}
        between = (release for release in history.releases if passing[0].day < release.day < passing[-1].day)
        failing = [r for r in between if (shown := history.errors(r, ENTRY)) and not errors & {*shown}]
        if failing and not history.design.uses_dep and chance.random() < 0.5:
            return {
                "package": "acme",
                "good": passing[0].version,
                "stored": chance.choice(failing).version,
            } | depth
        return {"package": "acme", "stored": good.version} | depth
    newest = history.releases[-1].version
    ends = [
        {"package": "acme", "good": good.version, "bad": newest},
        {"package": "acme", "good": good.version},
        {"package": "acme"},
        {"good": str(good.day + timedelta(days=1))},
    ]
    return chance.choices(ends, [3, 2, 3, 2])[0] | depth


def script_of(history: History) -> str:
    return "import acme\n\n" + "".join(f"{line}\n" for line in _assertion(history, ENTRY))


def tests_of(history: History) -> str:
    tests = (
        f"\n\ndef test_{entry}():\n" + "".join(f"    {line}\n" for line in _assertion(history, entry))
        for entry in history.design.entries
    )
    return "import acme\n" + "".join(tests)


def _assertion(history, entry):
    expected = history.design.expected(entry)
    if history.seed % 2:
        return [f"assert acme.{entry}(3) == {expected}"]
    return [f"result = acme.{entry}(3)", f"assert result == {expected}, result"]


def requires_of(commit: Commit) -> list[str]:
    return [line] if (line := commit.state.get(("requires", "dep"))) else []


def pyproject_of(commit: Commit) -> str:
    backend = f'"missing"  {UNBUILDABLE}' if commit.state.get(("unbuildable", "")) else '"kitbuild"'
    requires = ", ".join(f'"{line}"' for line in requires_of(commit))
    return (
        f'[build-system]\nrequires = ["kitbuild"]\nbuild-backend = {backend}\n\n'
        f'[project]\nname = "acme"\nversion = "0"\ndependencies = [{requires}]\n'
    )


def split_after(history: History, version: str) -> tuple[tuple, tuple]:
    """The events up to a release of acme, and those after it."""
    at = history.events.index(next(release for release in history.releases if release.version == version))
    return history.events[: at + 1], history.events[at + 1 :]


def answers_of(history: History, groups: Iterable) -> dict[str, Answer]:
    """For each entry point that fails, its test's group. A file that cannot be collected stands for both."""
    answers = {entry: Answer("not listed") for entry, truth in history.truth.items() if truth}
    for group in groups:
        for entry in history.truth:
            if {TESTS, f"{TESTS}::test_{entry}"} & {*group.tests}:
                answers[entry] = Answer(group.status, group.changes, group.notes)
    return answers


def news_of(state: str, reason: str, result: Result, added: tuple[Change, ...]) -> Answer:
    """What `check` added to the stored result."""
    broke = any(change.direction != "fixed" for change in added)
    return Answer(result.status if broke else state, added, (reason,), result.steps)


def plant(world: FakeWorld, history: History, events: Iterable[Commit | Release]) -> None:
    for event in events:
        if isinstance(event, Release):
            world.release(event.package, event.version, None if event.commit else event.module)
            continue
        modules = write_modules(history.design, event.state)
        world.commit(
            "acme",
            event.sha,
            modules.pop("__init__.py"),
            requires_of(event),
            event.parents,
            event.on_main,
            modules=modules,
            besides={"pyproject.toml": pyproject_of(event), TESTS: tests_of(history)},
        )


def _run(world, history, options):
    plant(world, history, history.events)
    result = world.search(script_of(history), **options)
    return {ENTRY: Answer(result.status, result.changes, result.notes, result.steps)}


def _check(world, history, options):
    earlier, later = split_after(history, options.pop("stored"))
    plant(world, history, earlier)
    stored = world.search(script_of(history), **options)
    plant(world, history, later)
    world.records.clear()
    world.probes.clear()
    with world.session(script_of(history), **options | {"good": None, "bad": None}) as session:
        checked = check_case(session, stored)
        session.runner.finish()
    return {ENTRY: news_of(checked.state, checked.reason, checked.result, checked.changes)}


def _tests(world, history, options):
    return answers_of(history, search_tests(world, history, options).groups)


def search_tests(world, history, options, listener=lambda event: None):
    plant(world, history, history.events)
    del world.published["acme"]
    return search_project(world, history.releases[-1].commit.sha, options, listener)


def search_project(world, tip, options, listener=lambda event: None):
    """Run `firstbad tests` in a checkout of acme."""
    files = world.histories["acme"].commits[tip].committed
    with tempfile.TemporaryDirectory() as folder:
        project, scratch = Path(folder).resolve() / "acme", Path(folder).resolve() / "scratch"
        for path, data in files.items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_bytes(data)
        scratch.mkdir()
        tree = WorkingTree(project, "", Path(folder, "git", "acme"), tip, tip, tuple(sorted(files)))
        with contextlib.chdir(project):
            case = replace(load_case(None, ("pytest", tip), options), folder=scratch)
            with open_session(case, world.world(case), listener) as session:
                suite = search_suite(session, tree, (), None)
                session.runner.finish()
    return suite


COMMANDS: dict[str, Callable] = {"run": _run, "check": _check, "tests": _tests}
