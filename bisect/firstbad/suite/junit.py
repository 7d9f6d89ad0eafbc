"""JUnit XML, as pytest writes it, to pytest's ids and what became of each test."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from xml.etree import ElementTree

from firstbad.errors import InputError
from firstbad.result import Place
from firstbad.suite.agent.plan import SESSION as SESSION
from firstbad.suite.places import innermost_place
from firstbad.system.redact import redact


class State(IntEnum):
    """A test's outcome.

    One that is listed twice, say for its call and for its teardown, is in the higher state.
    """

    PASSED = 0
    SKIPPED = 1
    FAILED = 2


@dataclass(frozen=True)
class ReportedTest:
    state: State
    error: str = ""  # as in `KeyError: 'name'`
    line: int | None = None  # the outermost of its traceback that lies in the project's folder
    place: Place | None = None  # the innermost in the project's code, or else in its tests


Report = dict[str, ReportedTest]  # by id; a file or class that could not be collected has an id too

_WRAPPED = re.compile(r'failed on (?:setup|teardown) with "(.*)"', re.DOTALL)
_EXPLANATION = re.compile(r"^E {3}(.+)(?:\nE\b.*)*", re.MULTILINE)
_PLACE = re.compile(r"^(?!E )\w.*\.py:(\d{1,9}): ", re.MULTILINE)
_DOCTEST = re.compile(
    r"^(?:Expected(?::\n(?:(?:    .*)?\n)+?| nothing\n)Got(?::(?:\n    .*)+| nothing)"
    r"|UNEXPECTED EXCEPTION: (?P<raised>.*)"
    r"|Exception raised:\n(?:    (?:Traceback|  ).*\n)+    (?P<last>.*))",
    re.MULTILINE,
)
_RAISED = re.compile(r"^E {3}([\w.]+(?:: .*)?)$", re.MULTILINE)


def read_junit(xml: bytes | str, name: str, paths: Iterable[str]) -> Report:
    """`paths` are the project's files: JUnit spells `a/b.py::C::test` as `a.b.C` and `test`."""
    advice = "Give the file that pytest --junitxml=FILE writes."
    try:
        root = ElementTree.fromstring(xml.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not XML: {error}.", advice) from None
    if root.tag not in ("testsuites", "testsuite"):
        raise InputError(f"{name} is not JUnit XML: it starts with <{root.tag}>.", advice)
    paths = frozenset(paths)
    files, report = _by_dotted_name(paths), Report()
    for case in root.iter("testcase"):
        if case.get("name") or len(case):  # an interrupted run leaves an empty one
            test, tested = _id(case, files), _tested(case, paths)
            report[test] = max(report.get(test, tested), tested, key=lambda entry: entry.state)
    return report


def failure(message: str, traceback: str, paths: frozenset[str]) -> ReportedTest:
    """Return a failure as pytest words it. `paths` are the project's files."""
    line = _PLACE.search(traceback)
    error = redact(_error(message, traceback))
    return ReportedTest(State.FAILED, error, line and int(line[1]), innermost_place(traceback, paths))


def failed(report: Report) -> tuple[str, ...]:
    return tuple(test for test, tested in report.items() if tested.state == State.FAILED)


def is_cut_short(xml: str) -> bool:
    """Whether a valid report ends within a test. pytest leaves no trace of a stop between two tests."""
    cases = ElementTree.fromstring(xml.lstrip()).iter("testcase")
    return any(not (case.get("name") or len(case)) for case in cases)


def holders_of(test: str) -> list[str]:
    """The ids of the classes, the file and the folders that hold a test, from the session inwards."""
    return [SESSION, *(test[: found.start()] for found in re.finditer("/|::", test))]


@functools.lru_cache(maxsize=1)
def _by_dotted_name(paths: frozenset[str]) -> dict[str, str]:
    """Files and folders by their whole name and, as pytest's root may lie deeper, by unique endings."""
    whole: dict[str, str] = {}
    endings: dict[str, set[str]] = {}
    for path in sorted(paths):
        parts = path.removesuffix(".py").split("/")
        for n in range(1, len(parts)):
            whole.setdefault(".".join(parts[:n]), "/".join(parts[:n]))
            if path.endswith(".py"):
                endings.setdefault(".".join(parts[n:]), set()).add(path)
        if path.endswith(".py") or ".".join(parts) not in whole:
            whole[".".join(parts)] = path
    return {name: min(found) for name, found in endings.items() if len(found) == 1} | whole


def _id(case: ElementTree.Element, files: Mapping[str, str]) -> str:
    holder, name = case.get("classname", ""), case.get("name", "")
    parts, rest = (holder.split("."), [name]) if holder else (name.split("."), [])
    # The longest name of a file wins. Before it may stand --junit-prefix, or the folders above the project.
    spans = [(start, end) for start in range(len(parts)) for end in range(len(parts), start, -1)]
    for start, end in spans:
        path = files.get(".".join(parts[start:end]))
        if path and ("." in path or (end == len(parts) and not holder)):
            return "::".join([path, *parts[end:], *rest])
    return (
        SESSION if holder in ("", "pytest") and name in ("", "internal") else f"{holder}::{name}".strip(":")
    )


def _tested(case: ElementTree.Element, paths: frozenset[str]) -> ReportedTest:
    for child in case:
        if child.tag in ("failure", "error"):
            return failure(child.get("message", ""), child.text or "", paths)
    return ReportedTest(State.PASSED if case.find("skipped") is None else State.SKIPPED)


def _error(message: str, text: str) -> str:
    if doctest := _DOCTEST.search(re.sub(r"(?m)^E   ", "", text)):  # its message starts with line numbers
        return " ".join((doctest["raised"] or doctest["last"] or doctest[0]).split())
    if wrapped := _WRAPPED.fullmatch(message):
        message = wrapped[1]
    if message in ("", "collection failure", "test setup failure", "test teardown failure"):
        told = _RAISED.findall(text) or _EXPLANATION.findall(text) or text.strip().splitlines()
        message = told[-1] if told else message
    # pytest leaves out the exception's name or not, by its version and the message.
    return message.removeprefix("AssertionError: ") if "assert " in message[:23] else message
