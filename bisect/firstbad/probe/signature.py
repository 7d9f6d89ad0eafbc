"""Telling the failure from other failures."""

import ast
import re
import signal
from dataclasses import dataclass

from firstbad.case import parse_source
from firstbad.outcome import Outcome
from firstbad.probe.request import UNTESTABLE_CODE, Run
from firstbad.redact import redact

_LONGEST = 200
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOISE = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in (
        (_COLOUR, ""),
        (r"\b0x[0-9a-fA-F]{4,}\b", "0x..."),
        (r"(?i)\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
        (r"\b(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{12,}\b", "<id>"),
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,+:Z-]*|\b\d\d:\d\d:\d\d[\d.,]*", "<time>"),
        (r"""(?<=['"(])/[^'"()\n]*/(?=[^'"()/\n]*['")])""", ".../"),  # quoted, so it may hold spaces
        (r"(?<![\w:/.>])(?:\.\./)*\.{0,2}/(?:[^\s/'\":]+/)+", ".../"),
        (r"\btmp[a-z0-9_]{8}\b", "<tmp>"),
        (r"(?i)\b(pid|process|port|thread|line)([ =:#]+)\d+", r"\1\2N"),
        (r"(localhost|127\.0\.0\.1|\.pyx?|\.cpp|\.cu|\.[ch])(\"?:)\d+", r"\1\2N"),
        (r"\b\d+(\.\d+)? ?(s|ms|secs?|seconds)\b", "<duration>"),
    )
]
# In the order of trust: pytest's explanation, a printed exception, any complaint.
_TELLING = [
    re.compile(r"^E {3,}(.+)(?:\nE\b.*)*", re.MULTILINE),
    re.compile(r"^(?:\[\w+\]: )?([\w.]*(?:Error|Exception|Exit|Interrupt)\b.*)", re.MULTILINE),
    re.compile(r"^(.*\b(?:error|fail|failed|fatal|panicked)\b.*)", re.MULTILINE | re.IGNORECASE),
    re.compile(r"^(.*\S.*)", re.MULTILINE),
]
# Each failed test with its error, from pytest and from unittest.
_FAILED_TEST = re.compile(
    r"^FAILED (\S+::.+)|^(?:FAIL|ERROR): (\w+ \(.+?\))(?s:.*?)^(\w[\w.]*(?:Error|Exception)\b.*)",
    re.MULTILINE,
)
# The end of a printed traceback whose error could come from any line.
_VAGUE = re.compile(r"^ {4}(\S.*)\n(?: +[~^]+\n)?(AssertionError.*|[\w.]+)\s*\Z", re.MULTILINE)
_QUOTED_SOURCE = re.compile(r'^(?:\[\w+\]: )? +File ".*\n(?:(?:\[\w+\]: )? {4}.*\n)*', re.MULTILINE)


@dataclass(frozen=True)
class Signature:
    """How a run failed, without what changes from run to run."""

    text: str
    statement: tuple[int, ...] = ()  # the first lines of the script's statements that led there
    in_import: bool = False
    vague: bool = False  # the text could come from any statement, so the statement is part of the signature
    tests: frozenset[str] = frozenset()  # the shape of each failed test's text; `text` is the first's

    def same(self, other: "Signature") -> bool:
        here = self.statement == other.statement
        if other.tests:
            return _test_shape(self.text) in other.tests
        if self.text == other.text:
            return here or not self.vague
        # From one statement, messages that differ only in numbers are one error with measurements in it.
        return here and bool(self.statement) and _shape(self.text) == _shape(other.text)

    def kin(self, other: "Signature") -> bool:
        """Whether `other` may be this bug with another error."""
        return bool(self.statement) and self.statement == other.statement and not other.in_import


TIMEOUT = Signature("timeout")


def signature_of(run: Run, source: str) -> Signature:
    if run.timed_out:
        return TIMEOUT
    if run.code < 0:
        named = -run.code in set(signal.Signals)
        return Signature(f"killed by {signal.Signals(-run.code).name if named else f'signal {-run.code}'}")
    if not run.raised:
        return _from_output(run)
    statements = [_statement_at(line, source) for line in run.raised.lines]
    message = denoise(run.raised.message)
    said = message or (denoise(statements[-1][1]) if statements else "")
    return Signature(
        text=f"{run.raised.kinds[0]}: {said}".removesuffix(": "),
        statement=tuple(line for line, _ in statements),
        in_import=run.raised.in_import,
        vague=not message or "AssertionError" in run.raised.kinds,
    )


def outcome_of(run: Run, source: str, failure: Signature | None, match: str | None) -> Outcome:
    """With no `failure` learnt yet, and no `match`, any failure is the failure."""
    if run.untestable or (run.code == UNTESTABLE_CODE and not run.timed_out):
        return Outcome.UNTESTABLE
    if run.passed:
        return Outcome.PASS
    own = signature_of(run, source)
    if match:
        # A traceback quotes source lines, which may hold the text of an error that was not raised.
        said = [own.text, _QUOTED_SOURCE.sub("", run.output)]
        said += [f"{run.raised.kinds[0]}: {run.raised.message}"] if run.raised else []
        shown = any(re.search(match, text, re.MULTILINE) for text in said)
    else:
        shown = failure is None or failure.same(own)
    return Outcome.FAILURE if shown else Outcome.ANOTHER


def denoise(text: str) -> str:
    """The first line that says anything, fit to compare and to store."""
    line = next((line for line in redact(text).splitlines() if line.strip()), "")[: 10 * _LONGEST]
    for pattern, stand_in in _NOISE:
        line = pattern.sub(stand_in, line)
    line = " ".join(line.split())
    return line if len(line) <= _LONGEST else line[:_LONGEST].rpartition(" ")[0] + " ..."


def _from_output(run: Run) -> Signature:
    def text(line: str) -> str:
        return f"exit {run.code}: {denoise(line)}".removesuffix(": ")

    output = _COLOUR.sub("", run.output)
    if tests := [text(" - ".join(filter(None, groups))) for groups in _FAILED_TEST.findall(output)]:
        return Signature(tests[0], tests=frozenset(map(_test_shape, tests)))
    if vague := _VAGUE.search(output):
        return Signature(text(f"{vague[2]}, at {vague[1]}"))
    return Signature(text(next((found[-1] for each in _TELLING if (found := each.findall(output))), "")))


def _shape(text: str) -> str:
    return re.sub(r"(?<![A-Za-z_])-?\d[\d.]*(e[+-]?\d+)?", "N", text)


def _test_shape(text: str) -> str:
    test, _, error = text.partition(" - ")
    return f"{test} - {_shape(error)}"


def _statement_at(line: int, source: str) -> tuple[int, str]:
    """Where the innermost statement around a line starts, and the text of its first line."""
    tree = parse_source(source)
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt)) if tree else ()
    start = max((s.lineno for s in statements if s.lineno <= line <= (s.end_lineno or 0)), default=line)
    return start, "".join(source.split("\n")[start - 1 : start]).strip()
