"""Choosing and recording the tests of any runner that is built on unittest, such as Django's or a script."""

from __future__ import annotations

import functools
import os
import re
import sys
import unittest
from collections import Counter
from collections.abc import Callable
from typing import Any

from .recorder import Recorder, recorder
from .tracebacks import describe

_FIXTURE = re.compile(r"(?:setUp|tearDown)(?:Class|Module) \((.+)\)")
_STATES = {
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
}


def install() -> None:
    """Listen to each outermost suite that runs in this process."""
    for kind, name in ((unittest.BaseTestSuite, "__call__"), (unittest.TestSuite, "run")):
        setattr(kind, name, _recorded(getattr(kind, name)))


def _recorded(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def recorded(suite: Any, result: Any, *more: Any, **named: Any) -> Any:
        record = recorder()
        if not record.begin():
            return run(suite, result, *more, **named)
        listener = _Listener(record, suite, result)
        try:
            return run(suite, result, *more, **named)
        except BaseException as error:
            record.write(stopped=describe(error)[0])
            raise
        finally:
            listener.leave()
            record.end()

    return recorded


class _Listener:
    def __init__(self, record: Recorder, suite: Any, result: Any) -> None:
        self._record, self._result = record, result
        self._ids: dict[str, str] = {}  # by unittest's own
        self._waiting: Counter[str] = Counter()  # unittest's ids of the tests that have not run
        self._choose(suite)
        record.write(collected=sum("::" in self._ids[name] for name in self._waiting.elements()))
        result.failfast = False
        heard = {name: functools.partial(self._outcome, state) for name, state in _STATES.items()}
        self._heard: dict[str, Callable[..., None]] = {**heard, "addSubTest": self._subtest}
        self._heard.update(startTest=self._start, stopTest=self._stop)
        for name, listen in self._heard.items():
            if hasattr(result, name):
                setattr(result, name, _after(getattr(result, name), listen))

    def leave(self) -> None:
        for name in self._heard:
            vars(self._result).pop(name, None)

    def _choose(self, suite: Any) -> bool:
        """Take the unwanted tests out of a suite, and tell whether any are left."""
        if isinstance(suite, unittest.BaseTestSuite):
            if hasattr(suite, "_tests"):
                suite._tests = [test for test in suite._tests if self._choose(test)]
                return bool(suite._tests)
            return any([self._choose(test) for test in suite])  # noqa: C419 - each must be seen
        if not hasattr(suite, "id"):
            return True
        test = self._id(suite)
        # What could not be imported may hold a wanted test.
        is_wanted = self._record.wants(test) or ("::" not in test and test not in self._record.without)
        self._waiting[suite.id()] += is_wanted
        return is_wanted

    def _id(self, test: Any) -> str:
        if test.id() not in self._ids:
            file, within = _place_of(test)
            self._ids[test.id()] = self._record.id_of(file, within)
        return self._ids[test.id()]

    def _start(self, test: Any) -> None:
        self._record.start(self._id(test))

    def _stop(self, test: Any) -> None:
        self._waiting[test.id()] -= 1
        self._record.finish(count="::" in self._id(test))

    def _subtest(self, test: Any, subtest: Any, error: Any) -> None:
        if error:
            self._outcome("failed", test, error)

    def _outcome(self, state: str, test: Any, detail: Any = None) -> None:
        if hasattr(test, "test_case"):  # a subtest was skipped
            return
        told = _error_text(test, detail) if state == "failed" else ("", "")
        fixture = _FIXTURE.fullmatch(test.id())
        if not fixture:
            self._record.outcome(self._id(test), state, *told)
            return
        # As in pytest, the outcome of a class's or a module's fixture is that of its tests.
        within, is_setup = f"{fixture[1]}.", test.id().startswith("setUp")
        for name in [name for name in (+self._waiting if is_setup else self._ids) if name.startswith(within)]:
            if self._record.wants(self._ids[name]):
                self._record.outcome(self._ids[name], state, *told)
            if is_setup:
                self._waiting[name] -= 1
                self._record.finish()


def _after(own: Callable[..., Any], listen: Callable[..., None]) -> Callable[..., Any]:
    def both(*given: Any, **named: Any) -> Any:
        listen(*given, *named.values())
        return own(*given, **named)

    return both


def _place_of(test: Any) -> tuple[str, str]:
    """Return a test's file and its name in there, as pytest has them."""
    kind = type(test)
    if kind.__module__ == "unittest.loader":  # it stands for a module that failed or was skipped
        return _file_of(test._testMethodName), ""
    if hasattr(test, "_dt_test"):
        return os.path.abspath(test._dt_test.filename or "doctest"), test._dt_test.name
    module = getattr(test, "_testFunc", kind).__module__
    name = test.id()[len(module) + 1 :] if test.id().startswith(f"{module}.") else test.id()
    is_method = name.startswith(f"{kind.__qualname__}.")
    return _file_of(module), name.replace(".", "::", kind.__qualname__.count(".") + 1) if is_method else name


def _file_of(module: str) -> str:
    file = getattr(sys.modules.get(module), "__file__", None)
    stem = module.replace(".", os.sep)
    paths = (os.path.join(folder, stem + end) for folder in sys.path for end in (".py", os.sep))
    return os.path.abspath(file or next(filter(os.path.exists, paths), f"{stem}.py"))


def _error_text(test: Any, error: Any) -> tuple[str, str]:
    if error is None:
        return "Unexpected success", ""
    message, text = describe(error[1])
    if type(test).__module__ == "unittest.loader" and "Traceback (most recent call last)" in message:
        # The loader keeps only the printed traceback of the import.
        printed = str(error[1])
        return re.split(r'(?m)^  File ".*\n(?:    .*\n)*', printed)[-1].strip(), printed
    return message, text
