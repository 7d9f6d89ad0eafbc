"""The script of every probe: pytest, on today's tests, against whichever version of the project is installed.

It runs inside environments, on Python 3.7 and later and any pytest. The call of `launch` is appended to it.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib.machinery
import json
import os
import signal
import sys
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

HOME = Path(__file__).resolve().parent
PROJECT = HOME / "project"
REPORT = HOME / "junit.xml"
RUNNING = HOME / "running"  # the last test to start, which is all that a crash leaves
PROGRESS = HOME / "progress"


def launch(
    start: str,
    arguments: list[str],
    only: list[str],
    without: list[str],
    inside: dict[str, str],
    seconds: float,
) -> None:
    """`only` and `without` are ids. `inside` has the folder of each test module that lies in the package."""
    os.chdir(PROJECT / start)
    os.environ["PWD"] = sys.path[0] = str(Path.cwd())  # as `python -m pytest` has it
    finder = Finder(inside)
    finder.go_first()
    own = [
        "--rootdir",
        str(PROJECT),
        "--junitxml",
        str(REPORT),
        "--junit-prefix=",
        "--tb=short",
        "--color=no",
    ]
    own += ["--continue-on-collection-errors", "--maxfail=0"]
    plugins = [Plugin(only, without, finder), Watch(seconds), Progress()]
    try:
        sys.exit(int(pytest.main([*arguments, *own], plugins)))
    finally:
        # They are today's on purpose, and must not be taken for a stray copy of the package.
        for name in [n for n in sys.modules if any((n + ".").startswith(each + ".") for each in inside)]:
            del sys.modules[name]


class Finder:
    """Takes a package from the environment, and the tests inside it from the working folder."""

    def __init__(self, inside: dict[str, str]) -> None:
        self.inside = inside
        self.packages = {name.partition(".")[0] for name in inside}

    def go_first(self) -> None:
        if self.inside:
            sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if finder is not self)]

    def import_packages(self) -> None:
        """Or pytest would load the packages above a test from the files beside it."""
        for name in self.inside:
            with contextlib.suppress(Exception):  # it is raised again for each test that needs the package
                importlib.import_module(name.rpartition(".")[0])

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name in self.inside:
            path = [str(PROJECT / self.inside[name])]
        elif name in self.packages:
            path = [each for each in sys.path if HOME not in Path(each).resolve().parents]
        else:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        return next(filter(None, (each.find_spec(name, path) for each in others)), None)


class Plugin:
    """Ids are not given as arguments, since one that old code cannot collect would stop all the others."""

    def __init__(self, only: list[str], without: list[str], finder: Finder) -> None:
        self.only, self.without, self.finder = set(only), set(without), finder
        files = {PROJECT / test.partition("::")[0] for test in only}
        self.paths = files.union(*(file.parents for file in files))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> Generator[None, Any, None]:
        self.finder.go_first()
        known = early_config.known_args_namespace
        if hasattr(known, "numprocesses"):  # xdist's workers would run without this plugin
            args.append("-n0")
        if hasattr(known, "no_cov"):
            known.no_cov = True
            args.append("--no-cov")
        if known.importmode == "importlib":
            self.finder.import_packages()
        error: Any = ((yield).excinfo or (None, None))[1]
        if type(error).__name__ == "ConftestImportFailure":
            report_conftest(str(error.path), error.__cause__ or error.__context__)

    def ignores(self, path: object) -> bool | None:
        if os.path.relpath(str(path), PROJECT) in self.without:
            return True
        place = Path(str(path))
        return None if not self.only or place in self.paths or place.name == "__init__.py" else True

    if int(pytest.__version__.partition(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: object) -> bool | None:
            return self.ignores(collection_path)
    else:

        def pytest_ignore_collect(self, path: object) -> bool | None:  # type: ignore[misc]
            return self.ignores(path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        """Where the question is only whether pytest starts, nothing is collected."""
        return True if self.only == {"."} else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        kept = (item for item in items if not self.only or item.nodeid in self.only)
        items[:] = [item for item in kept if item.nodeid not in self.without]


class Watch:
    """A test that hangs fails alone. One that takes the process with it leaves its id behind."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.stderr = os.dup(2)

    def pytest_collectstart(self, collector: Any) -> None:
        self.pytest_runtest_logstart(collector.nodeid)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        RUNNING.write_text(nodeid, "utf-8", "replace")
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail("timeout"))
        signal.setitimer(signal.ITIMER_REAL, self.seconds)
        # Compiled code may never get round to the signal.
        faulthandler.dump_traceback_later(2 * self.seconds, file=self.stderr, exit=True)

    def pytest_runtest_logfinish(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)

    def pytest_collection_finish(self) -> None:
        self.pytest_runtest_logfinish()


class Progress:
    """Writes a line of JSON for each event: what to add to the counts and, if a test failed, its error."""

    def __init__(self) -> None:
        self.file = PROGRESS.open("wb", buffering=0)
        self.failed: set[str] = set()
        self.encode = json.JSONEncoder().encode  # a test may patch `json.dumps`

    def write(self, test: str = "", error: str = "", **counts: int) -> None:
        with contextlib.suppress(OSError):
            self.file.write(f"{self.encode([counts, test, error])}\n".encode())

    def pytest_collection_finish(self, session: Any) -> None:
        self.write(collected=len(session.items))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and report.nodeid not in self.failed:
            self.failed.add(report.nodeid)
            crash = getattr(report.longrepr, "reprcrash", None)
            lines = [""] if crash else report.longreprtext.splitlines() or [""]
            explained = [line[1:] for line in lines if line.startswith("E   ")] or lines
            self.write(report.nodeid, crash.message if crash else explained[-1], failed=1)

    def pytest_collectreport(self, report: Any) -> None:
        self.pytest_runtest_logreport(report)

    def pytest_runtest_logfinish(self) -> None:
        self.write(done=1)

    def pytest_unconfigure(self) -> None:
        self.file.close()


def report_conftest(path: str, error: BaseException) -> None:
    """pytest stops at such a file before it has begun its report."""
    suite = ElementTree.Element("testsuite")
    name = os.path.relpath(path, PROJECT)[: -len(".py")].replace("/", ".")
    message = "".join(c if c.isprintable() or c == "\n" else " " for c in f"{type(error).__name__}: {error}")
    ElementTree.SubElement(ElementTree.SubElement(suite, "testcase", name=name), "error", message=message)
    ElementTree.ElementTree(suite).write(REPORT)
