"""A drawn history as a git repository and wheels on loopback, searched by the real command."""

import contextlib
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from firstbad.groups import Suite
from firstbad.result import Boundary, Result
from kit.command import run_firstbad
from kit.histories import ENTRY, Commit, History, Release
from kit.index import Index
from kit.library import Library
from kit.planted import publish_pytest
from kit.searches import (
    TESTS,
    Answer,
    Searched,
    answers_of,
    crashed,
    news_of,
    options_for,
    pyproject_of,
    script_of,
    split_after,
    tests_of,
    verdict_on,
)
from kit.sources import write_modules


def search(history: History, command: str) -> Searched:
    """As `kit.searches.search`. Commits are told by their drawn names."""
    options = options_for(history, command)
    with tempfile.TemporaryDirectory() as name, Index(Path(name, "index")) as index, contextlib.chdir(name):
        scene = _Scene(history, Path(name), index, Library(Path(name, "repository"), index=index))
        try:
            answers, runs = getattr(scene, command)(dict(options))
        except AssertionError:
            return crashed(options)
    answers = {entry: scene.as_drawn(answer) for entry, answer in answers.items()}
    return Searched(options, verdict_on(history, answers), answers, runs)


@dataclass(frozen=True)
class _Scene:
    history: History
    folder: Path
    index: Index
    library: Library
    shas: dict[str, str] = field(default_factory=dict)  # drawn -> real

    def run(self, options):
        self._plant(self.history.events)
        result = self._run_script(options)
        return {ENTRY: Answer(result.status, result.changes, result.notes, result.steps)}, result.runs

    def check(self, options):
        earlier, later = split_after(self.history, options.pop("stored"))
        self._plant(earlier)
        stored = self._run_script(options)
        self._plant(later)
        options = {name: value for name, value in options.items() if name not in ("good", "bad")}
        done = self._firstbad("check", "case.py", options=options, cache="later-cache")
        (result,) = msgspec.convert(done.json, list[Result]) or [None]
        assert result, done.err
        told = done.err.rpartition("case: ")[2].strip()
        added = tuple(change for change in result.changes if change.noticed)
        return {ENTRY: news_of(told.partition(".")[0], told, result, added)}, result.runs - stored.runs

    def tests(self, options):
        publish_pytest(self.index)
        self._plant(self.history.events)
        with contextlib.chdir(self.library.path):
            suite = msgspec.convert(self._firstbad("tests", options=options).json, Suite)
        return answers_of(self.history, suite.groups), suite.runs

    def as_drawn(self, answer: Answer) -> Answer:
        names = {real: drawn for drawn, real in self.shas.items()}

        def renamed(commits: Boundary) -> Boundary:
            before, after, changed, *candidates = (
                names.get(sha, sha)
                for sha in (commits.before, commits.after, commits.error_changed_at, *commits.candidates)
            )
            return Boundary(before, after, tuple(candidates), changed)

        changes = (
            replace(change, commit=change.commit and renamed(change.commit)) for change in answer.changes
        )
        steps = (replace(step, candidate=names.get(step.candidate, step.candidate)) for step in answer.steps)
        return replace(answer, changes=tuple(changes), steps=tuple(steps))

    def _run_script(self, options) -> Result:
        Path("case.py").write_text(script_of(self.history))
        return msgspec.convert(self._firstbad("run", "case.py", options=options).json, Result)

    def _firstbad(self, *arguments, options, cache="cache"):
        variables = {name: None for name in os.environ if name.startswith(("UV_", "PIP_", "FIRSTBAD_"))}
        variables |= {
            "FIRSTBAD_CACHE_DIR": str(self.folder / cache),
            "UV_CACHE_DIR": str(self.folder / "user-uv-cache"),
            "XDG_CONFIG_HOME": str(self.folder / "user-config"),
            "UV_DEFAULT_INDEX": self.index.url,
            "UV_PYTHON_DOWNLOADS": "never",
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
            "PYTHONPATH": None,
        }
        flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
        return run_firstbad(*arguments, *flags, "--json", env=variables)

    def _plant(self, events: Iterable[Commit | Release]) -> None:
        for event in events:
            if isinstance(event, Commit):
                self.shas[event.sha] = self._commit(event)
            elif event.commit:
                self.library.release(event.version, uploaded=event.day, repository=self.library.url)
            else:
                self.index.publish(
                    "dep", event.version, {"dep/__init__.py": event.module}, uploaded=event.day
                )

    def _commit(self, commit: Commit) -> str:
        library, parents = self.library, [c for c in self.history.commits if c.sha in commit.parents]
        files = {path: None for parent in parents for path in self._files(parent)} | self._files(commit)
        if len(parents) > 1:
            return library.merge("topic", files=files)
        if not parents or pyproject_of(commit) != pyproject_of(parents[0]):
            files[library.pyproject] = pyproject_of(commit)
        if not commit.on_main and parents[0].on_main:
            library.branch("topic", self.shas[parents[0].sha])
        return library.commit(files, branch=None if commit.on_main else "topic")

    def _files(self, commit: Commit) -> dict[str, str]:
        modules = write_modules(self.history.design, commit.state)
        files = {f"{self.library.package}/{path}": text for path, text in modules.items()}
        return files | {TESTS: tests_of(self.history)}
