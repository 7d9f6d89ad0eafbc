"""What a run of a suite recorded of its tests, whichever runner had them. See `agent/recorder.py`."""

import functools
import json
import re
from dataclasses import dataclass, field

from firstbad.probe.request import Run
from firstbad.probe.signature import signature_of
from firstbad.suite.agent.plan import AGENT, EVENTS, SESSION
from firstbad.suite.junit import Report, ReportedTest, State, failure
from firstbad.suite.places import innermost_place

NO_TESTS = 5  # the exit code of pytest and of unittest
_INTERNAL_ERROR = 3  # pytest's
_FRAME = re.compile(r'^(?:INTERNALERROR> )? +File "(.+)", line \d+', re.MULTILINE)


@dataclass
class Recorded:
    report: Report = field(default_factory=dict)
    has_runner: bool = False  # else the command is a test of its own
    running: str = ""  # what the runner never got to the end of
    collected: int = 0
    done: int = 0
    stopped: str = ""  # why the runner gave up, if it said
    dropped: list[str] = field(default_factory=list)
    ours: str = ""


def recorded(run: Run, paths: frozenset[str] = frozenset()) -> Recorded:
    """Parse the events of a run.

    `paths` are the project's files, in which the place of a failure is looked for.
    """
    return _parsed(run.kept.get(EVENTS, b""), paths)


def died(run: Run) -> bool:
    """Whether the runner did not get to its end, or never began."""
    said = recorded(run)
    return bool(said.running) if said.has_runner else not run.passed


def report_of(run: Run, paths: frozenset[str]) -> Report:
    """Return each test's outcome in a run.

    What was running when the runner died has failed, and so has a command that fails for no test.
    """
    said = recorded(run, paths)
    if died(run):
        return {said.running or SESSION: _as_a_whole(run, said, paths)}
    if not said.has_runner:
        return {SESSION: ReportedTest(State.PASSED)}
    is_explained = any(tested.state == State.FAILED for tested in said.report.values())
    if run.passed or is_explained or (run.code == NO_TESTS and not said.collected):
        return said.report
    return said.report | {SESSION: _as_a_whole(run, said, paths)}


def own_error(run: Run) -> str:
    """Return the error with which our launcher failed, if it did."""
    said = recorded(run)
    if said.ours:
        return said.ours.strip().splitlines()[-1]
    has_crashed = (died(run) or run.code == _INTERNAL_ERROR) and "Timeout" not in run.output
    frames = _FRAME.findall(run.output) if has_crashed else []
    is_ours = frames and f"/{AGENT}/" in frames[-1] and not frames[-1].endswith("launcher.py")
    return signature_of(run, "").text if is_ours and run.code > 0 else ""


def _as_a_whole(run: Run, said: Recorded, paths: frozenset[str]) -> ReportedTest:
    error = said.stopped or signature_of(run, "").text
    return ReportedTest(State.FAILED, error, place=innermost_place(run.output, paths) if run.raised else None)


@functools.lru_cache(maxsize=128)
def _parsed(lines: bytes, paths: frozenset[str]) -> Recorded:
    said = Recorded()
    for event in map(json.loads, lines.splitlines()):
        said.has_runner |= "running" in event
        said.running = event.get("running", said.running)
        said.collected += event.get("collected", 0)
        said.done += event.get("done", 0)
        said.stopped = event.get("stopped", said.stopped)
        said.dropped += event.get("dropped", ())
        said.ours += event.get("ours", "")
        if test := event.get("test"):
            state = State[event["state"].upper()]
            tested = (
                failure(event["message"], event["text"], paths)
                if state == State.FAILED
                else ReportedTest(state)
            )
            # A suite may run a test twice, and skip it once.
            said.report[test] = max(said.report.get(test, tested), tested, key=_weight)
    return said


def _weight(tested: ReportedTest) -> tuple[bool, bool]:
    return tested.state == State.FAILED, tested.state == State.PASSED
