"""The plugin that chooses and records pytest's tests. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from .plan import SESSION
from .recorder import Recorder, recorder
from .tracebacks import describe

_OPTIONS = ["--tb=short", "--color=no", "--continue-on-collection-errors", "--maxfail=0"]


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: Any, parser: Any, args: list[str]
) -> Generator[None, Any, None]:
    record = recorder()
    if not record.begin():
        yield
        return
    early_config.add_cleanup(record.end)
    early_config.pluginmanager.register(Plugin(record))
    known, end = early_config.known_args_namespace, args.index("--") if "--" in args else len(args)
    args[end:end] = _OPTIONS
    if hasattr(known, "numprocesses"):  # xdist's workers would run without this plugin
        args.insert(end, "-n0")
    if hasattr(known, "no_cov"):
        known.no_cov = True
        args.insert(end, "--no-cov")
    error: Any = ((yield).excinfo or (None, None))[1]
    if type(error).__name__ == "ConftestImportFailure":
        cause = error.__cause__ or error.__context__
        record.outcome(record.id_of(str(error.path)), "failed", *describe(cause))
        record.end()
    elif record.plan.optional and not error:
        dropped = [
            word for word in parser.parse_known_and_unknown_args(args)[1] if word in record.plan.optional
        ]
        args[:] = [word for word in args if word not in dropped]
        record.write(dropped=dropped)


class Plugin:
    """Selects and records tests.

    Ids are not given as arguments, since one that old code cannot collect would stop all the others.
    """

    def __init__(self, record: Recorder) -> None:
        self._record = record
        self._ids: dict[object, str] = {}
        self._wanted = {record.project}  # the files of the chosen tests, and the folders above them
        for test in record.only:
            path = os.path.normpath(os.path.join(record.project, test.partition("::")[0]))
            while path not in self._wanted:
                self._wanted.add(path)
                path = os.path.dirname(path)

    def _id(self, node: Any) -> str:
        if node not in self._ids:
            file = node.path if hasattr(node, "path") else node.fspath
            is_session = node is node.session
            within = node.nodeid.partition("::")[2].replace("::()", "")
            self._ids[node] = SESSION if is_session else self._record.id_of(str(file), within)
        return self._ids[node]

    def _ignores(self, path: str) -> bool | None:
        if os.path.relpath(path, self._record.project) in self._record.without:
            return True
        is_wanted = not self._record.only or path in self._wanted or path.endswith("/__init__.py")
        return None if is_wanted else True

    if int(pytest.__version__.partition(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: object) -> bool | None:
            return self._ignores(str(collection_path))
    else:

        def pytest_ignore_collect(self, path: object) -> bool | None:  # type: ignore[misc]
            return self._ignores(str(path))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> bool | None:
        """Skip collection where the question is only whether pytest starts."""
        if self._record.only != {SESSION}:
            return None
        session.items = []  # before pytest 7, only collecting makes it
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        self._record.start(self._id(collector))
        made = yield
        if not made.excinfo:
            if not made.get_result().passed:
                self._record_outcome(self._id(collector), made.get_result())
            for node in made.get_result().result or ():
                self._id(node)  # in this order, before a plugin shuffles them
            self._record.start(SESSION)

    def pytest_collectreport(self, report: Any) -> None:
        """Record a failed collection of the session.

        Before pytest 8, a conftest.py that fails in a folder's collection is the session's error.
        """
        if report.failed and not report.nodeid:
            self._record_outcome(SESSION, report)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if self._record.wants(self._id(item))]

    def pytest_collection_finish(self, session: Any) -> None:
        self._record.write(collected=len(session.items))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        self._record.start(self._id(item))
        if not (yield).excinfo:
            self._record.finish()

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_part = hasattr(report, "context")  # a subtest
        if report.failed or (not is_part and (report.skipped or (report.passed and report.when == "call"))):
            self._record_outcome(self._record.running, report)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self._record.write(stopped=excinfo.exconly())

    def _record_outcome(self, test: str, report: Any) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self._record.outcome(test, "failed", crash.message if crash else "", str(report.longrepr))
        else:
            self._record.outcome(test, report.outcome)
