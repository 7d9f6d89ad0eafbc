"""Telling what became of each test, in the same form whichever runner has it: a line of JSON for each event.

| Key of an event | Says |
|---|---|
| `running` | The id of what runs now, which is all that a crash leaves; empty once the runner is done |
| `collected`, `done` | What to add to the counts of tests |
| `test`, `state`, `message`, `text` | An outcome, with the error and the traceback of a failure |
| `stopped` | Why the runner gave up |
| `dropped` | Options that no plugin knows |
| `ours` | The traceback of an error in this package |
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import json
import os
import re
import signal
import sys
import tempfile
from collections import Counter
from typing import Any

from .plan import EVENTS, HOME, PLAN, SESSION, LaunchPlan

WAITING = (
    "FIRSTBAD_WAITING"  # set while no runner is at work, so that one which a test starts is not recorded
)
_PLUGIN = f"{__package__}.for_pytest"
_LONGEST_TEXT = 8000
# What differs from run to run in the parameters of an id, besides the folders of the run itself.
_UNSTABLE = [
    (re.compile(r"(?<= at )0x[0-9a-fA-F]+|\b0x[57][0-9a-f]{11}\b|\b(9[34]|1[2-4])\d{12,13}\b"), "0x..."),
    (re.compile(r"(?<=localhost:)[3-6]\d{4}\b|(?<=127\.0\.0\.1:)[3-6]\d{4}\b"), "..."),
    (re.compile(r"(?<=/)tmp[a-z0-9_]{8}\b"), "tmp..."),
    (re.compile(r"/[^\s\[]*/site-packages/"), ".../"),
]


def stable_id(test: str, earlier: Counter[str]) -> str:
    """Return the id without addresses and temporary names. `earlier` counts them, to keep ids apart."""
    name, bracket, parameters = test.partition("[")
    for pattern, stand_in in _UNSTABLE:
        parameters = pattern.sub(stand_in, parameters)
    stable = name + bracket + parameters
    earlier[stable] += 1
    return stable if stable == test or earlier[stable] == 1 else f"{stable}#{earlier[stable]}"


def wait_for_a_runner() -> None:
    os.environ[WAITING] = "1"
    os.environ["PYTEST_PLUGINS"] = ",".join([*_other_plugins(), _PLUGIN])


def _other_plugins() -> list[str]:
    return [name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name not in ("", _PLUGIN)]


@functools.lru_cache(maxsize=None)
def recorder() -> Recorder:
    with open(os.path.join(HOME, PLAN), encoding="ascii") as file:
        return Recorder(LaunchPlan(**json.load(file)))


class Timeout(BaseException):
    """A test ran too long. No `except Exception` of a test may swallow it."""

    __module__ = "builtins"


class Recorder:
    def __init__(self, plan: LaunchPlan) -> None:
        self.plan, self.running = plan, ""
        self.project = plan.path(plan.project)
        self.only, self.without = set(plan.only), set(plan.without)
        self._file = open(os.path.join(HOME, EVENTS), "ab", buffering=0)  # noqa: SIM115
        self._encode = json.JSONEncoder().encode  # a test may patch `json.dumps`
        self._stderr = os.dup(2)
        self._ids: Counter[str] = Counter()
        self._folders = {plan.path(): plan.original, tempfile.gettempdir(): "/tmp", sys.prefix: "/venv"}
        # A fork lacks the thread that watches, and would wait for it at its exit.
        os.register_at_fork(before=faulthandler.cancel_dump_traceback_later)

    def write(self, **event: Any) -> None:
        with contextlib.suppress(OSError):
            self._file.write(f"{self._encode(event)}\n".encode())

    def begin(self) -> bool:
        """Tell whether the runner that asks is the suite's own, and if so keep out any other until `end`."""
        if os.environ.pop(WAITING, None) is None:
            return False
        os.environ["PYTEST_PLUGINS"] = ",".join(_other_plugins())
        if not os.environ["PYTEST_PLUGINS"]:
            del os.environ["PYTEST_PLUGINS"]
        self._ids.clear()
        self.start(SESSION)
        return True

    def end(self) -> None:
        """End a runner's session. A test that is still running has stopped its runner."""
        if self.running == SESSION:
            self.start("")
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
        wait_for_a_runner()

    def id_of(self, file: str, within: str = "") -> str:
        """Return the id of a file or of something `within` it. Ask once for each test."""
        path = os.path.relpath(file, self.project)
        for folder, stand_in in self._folders.items():
            within = within.replace(folder, stand_in)
        return stable_id(f"{path}::{within}", self._ids) if within else path

    def wants(self, test: str) -> bool:
        is_left_out = test in self.without or test.partition("::")[0] in self.without
        return not is_left_out and (not self.only or test in self.only)

    def start(self, test: str, **counts: int) -> None:
        self.running = test
        self.write(running=test, **counts)
        self.limit_time()

    def finish(self, count: int = 1) -> None:
        self.start(SESSION, done=count)

    def outcome(self, test: str, state: str, message: str = "", text: str = "") -> None:
        self.write(test=test, state=state, message=message[:_LONGEST_TEXT], text=_shortened(text))

    def limit_time(self) -> None:
        """Start a test's timer, so that a test that hangs fails alone."""
        with contextlib.suppress(ValueError):  # this is not the main thread
            signal.signal(signal.SIGALRM, _time_out)
            signal.setitimer(signal.ITIMER_REAL, self.plan.seconds)
        # Compiled code may never get round to the signal.
        faulthandler.dump_traceback_later(2 * self.plan.seconds, file=self._stderr, exit=True)


def _time_out(*_: object) -> None:
    __tracebackhide__ = True
    raise Timeout("timeout")


def _shortened(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n{text[-half:]}"
