"""Telling the failure from other failures."""

import re
import signal
from dataclasses import dataclass, replace

from firstbad.outcome import Outcome
from firstbad.probe.printed import COLOUR, COMPLAINT, announces, gist, gist_at, last_match
from firstbad.probe.request import UNTESTABLE_CODE, Raised, Run
from firstbad.probe.statements import statement_at
from firstbad.system.redact import redact

_LONGEST = 200
_NOISE = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in (
        (COLOUR, ""),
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
_ERROR_PATTERNS = [
    re.compile(r"^E {3,}(.+)(?:\nE\b.*)*", re.MULTILINE),
    re.compile(
        r"^(?:\[\w+\]: |INTERNALERROR> )?([\w.]*(?:Error|Exception|Exit|Interrupt)\b.*)", re.MULTILINE
    ),
    COMPLAINT,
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
_VERSION_OR_ADDRESS = re.compile(
    r"\b[a-z][a-z+]*://[^\s'\"<>)]*"
    r"|(?:(?<![\w.])v?\d+(?:\.\d+){2,}|(?:\bv|(?<=[Vv]ersion )|(?<=[=>~]=))\d+\.\d+)"
    r"(?:[.+]?[a-z]+\d*)*(?::\d+)?"
)
_QUALIFIER = re.compile(r"(?<=TypeError: )(?:[\w<>]+\.)+(?=\w+\(\) )")  # Python adds it from 3.10 on
_CLASS = re.compile(r"^((?:exit \d+: )?)[\w.]+: (?=\S)")
_CUT = " ..."
# Python suggests a name from 3.10 on.
_TRAILING_PUNCTUATION = re.compile(r"(?<=[^\s.,;:!?])[.,;:!?]+( Did you mean: '\w+'\?)?$")


@dataclass(frozen=True)
class Signature:
    """How a run failed, without what changes from run to run. Of a wrapped error, it is the innermost's."""

    text: str
    statement: tuple[str, ...] = ()  # the script's statements that led there
    in_import: bool = False
    vague: bool = False  # the text could come from any statement, so the statement is part of the signature
    tests: frozenset[str] = frozenset()  # the shape of each failed test's text; `text` is the first's
    helpers: tuple[str, ...] | None = None  # the statements in modules beside the script, if known
    wordless: bool = False  # the error has no message, so its class is all that it says
    elsewhere: bool = False  # it came from another process
    wrapper: str = ""  # the text of the error that carried it
    siblings: tuple["Signature", ...] = ()  # the other errors of its group

    def same(self, other: "Signature") -> bool:
        """Whether `other` shows this failure."""
        if other.tests:
            return _test_shape(self.text) in other.tests
        if any(map(self._same_error, (other, *other.siblings))):
            return True
        # One version may name a cause that another leaves out. But all processes fail in the same words.
        return any(
            not bare.wrapper and _alike(bare.text, wrapped.wrapper) and not wrapped.elsewhere
            for bare, wrapped in ((self, other), (other, self))
        )

    @property
    def key(self) -> tuple[str, ...]:
        """What errors that look alike have in common. It sorts them; only `same` judges."""
        return _shape(_unpunctuated(self.text)), *(self.statement if self.vague else ())

    def reworded(self, other: "Signature") -> bool:
        """Whether `other` may be this bug with another error."""
        # A statement that starts a process stands for all that the process does.
        known = self.statement and not (self.elsewhere and len(self.statement) == 1 and not self.helpers)
        return bool(known) and self._same_place(other) and not other.in_import

    def _same_place(self, other: "Signature") -> bool:
        helpers = {self.helpers, other.helpers} - {None}
        return self.statement == other.statement and len(helpers) < 2

    def _same_error(self, other: "Signature") -> bool:
        here = self._same_place(other)
        ours, theirs = (_VERSION_OR_ADDRESS.sub("<there>", signature.text) for signature in (self, other))
        if not (_QUALIFIER.search(ours) and _QUALIFIER.search(theirs)):
            ours, theirs = _QUALIFIER.sub("", ours), _QUALIFIER.sub("", theirs)
        if _alike(ours, theirs):
            return here or not self.vague
        if not here or self.wordless or other.wordless:
            return False
        ours, theirs = (_CLASS.sub(r"\1", text) for text in (ours, theirs))
        # From one statement, messages that differ only in numbers are one error with measurements in it.
        return _alike(_shape(ours), _shape(theirs)) if self.statement else _alike(ours, theirs)


TIMEOUT = Signature("timeout")


def signature_of(run: Run, source: str) -> Signature:
    if run.timed_out:
        return TIMEOUT
    if run.code < 0:
        named = -run.code in set(signal.Signals)
        return Signature(f"killed by {signal.Signals(-run.code).name if named else f'signal {-run.code}'}")
    outer = _from_error(run.raised, source) if run.raised else _from_output(run)
    if not run.innermost or outer.tests:
        return outer

    def unwrapped(error: Raised) -> Signature:
        inner = _from_error(error, source)
        return replace(
            inner,
            text=inner.text if run.raised else f"exit {run.code}: {inner.text}",
            statement=outer.statement + inner.statement,
            helpers=(outer.helpers or ()) + (inner.helpers or ()),
            in_import=outer.in_import or inner.in_import,
            wrapper=outer.text,
        )

    first, *others = map(unwrapped, run.innermost)
    return replace(first, siblings=tuple(others))


def outcome_of(run: Run, source: str, failure: Signature | None, match: str | None) -> Outcome:
    """Judge a run. With no `failure` learnt yet, and no `match`, any failure is the failure."""
    if run.untestable or (run.code == UNTESTABLE_CODE and not run.timed_out):
        return Outcome.UNTESTABLE
    if run.passed:
        return Outcome.PASS
    own = signature_of(run, source)
    if match:
        # A traceback quotes source lines, which may hold the text of an error that was not raised.
        said = [own.text, _QUOTED_SOURCE.sub("", run.output)]
        said += [f"{raised.kinds[0]}: {raised.message}" for raised in (run.raised, *run.innermost) if raised]
        shown = any(re.search(match, text, re.MULTILINE) for text in said)
    else:
        shown = failure is None or failure.same(own)
    return Outcome.FAILURE if shown else Outcome.ANOTHER


def denoise(text: str) -> str:
    """Return the gist of a message as one line, fit to compare and to store."""
    line = gist(redact(text))[: 10 * _LONGEST]
    for pattern, stand_in in _NOISE:
        line = pattern.sub(stand_in, line)
    line = " ".join(line.split())
    # What is announced gets room of its own: a state dict's shapes come after a long key.
    first = text.strip().partition("\n")[0]
    longest = _LONGEST * (2 if len(first) <= _LONGEST and announces(first) else 1)
    return line if len(line) <= longest else line[:longest].rpartition(" ")[0] + _CUT


def _from_error(error: Raised, source: str) -> Signature:
    statements = [statement_at(line, source) for line in error.lines]
    message = denoise(error.message)
    said = message or (denoise(statements[-1][1]) if statements else "")
    return Signature(
        text=f"{error.kinds[0]}: {said}".removesuffix(": "),
        statement=tuple(name for name, _ in statements),
        in_import=error.in_import,
        vague=not message or "AssertionError" in error.kinds,
        helpers=error.helpers,
        wordless=not message,
        elsewhere=error.elsewhere,
    )


def _from_output(run: Run) -> Signature:
    def text(line: str) -> str:
        return f"exit {run.code}: {denoise(line)}".removesuffix(": ")

    output = COLOUR.sub("", run.output)
    if tests := [text(" - ".join(filter(None, groups))) for groups in _FAILED_TEST.findall(output)]:
        return Signature(tests[0], tests=frozenset(map(_test_shape, tests)))
    if vague := _VAGUE.search(output):
        return Signature(text(f"{vague[2]}, at {vague[1]}"))
    telling = next(filter(None, (last_match(pattern, output) for pattern in _ERROR_PATTERNS)), None)
    return Signature(text(gist_at(telling) if telling else ""))


def _alike(one: str, other: str) -> bool:
    """Tell whether two texts are equal, as far as both go.

    A long text is cut, and a stored one may lack what it announces.
    """
    short, long = sorted((one, other), key=len)
    if short.endswith(_CUT) and long.endswith(_CUT):
        return long.startswith(short[:-3])
    return _unpunctuated(short) == _unpunctuated(long) or (announces(short) and long.startswith(f"{short} "))


def _unpunctuated(text: str) -> str:
    return _TRAILING_PUNCTUATION.sub("", text)


def _shape(text: str) -> str:
    return re.sub(r"(?<![A-Za-z_])-?\d[\d.]*(e[+-]?\d+)?", "N", text)


def _test_shape(text: str) -> str:
    test, _, error = text.partition(" - ")
    return f"{test} - {_shape(_unpunctuated(error))}"
