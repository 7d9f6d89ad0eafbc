"""What a run says about the lines of one install: its trace, its traceback and its error."""

import builtins
import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from firstbad.cause.comparison import Install
from firstbad.cause.outline import Definition, Statement
from firstbad.probe.request import Ran, Run

_FRAME = re.compile(r"(?<![\w./+-])([\w./+-]{1,500}\.py)(?:\", line |:)(\d{1,9})(?:[,:] in ([\w<>]+))?")
_QUOTED = re.compile(r"""['"`](\w{2,})['"`]|\b(\w+)\(\)""")
_COMMON = frozenset(word.lower() for word in (*keyword.kwlist, *dir(builtins), "self", "__init__"))
_HALF_AS_LATE = 10  # functions that were entered afterwards


@dataclass(frozen=True)
class Visit:
    """What the script did in one definition."""

    lines: frozenset[int] = frozenset()  # that ran
    is_called: bool = False  # and not only while modules were imported
    lateness: float = 0  # 1 if it was the last to be entered
    raised_at: frozenset[int] = frozenset()  # its lines in the traceback
    depth: float = 0  # 0 outside the traceback, and up to 1 in its innermost frame

    def ran(self, statement: Statement) -> bool:
        return not self.lines.isdisjoint(statement.lines)


class Clues:
    def __init__(self, install: Install, run: Run) -> None:
        self._install = install
        self._frames = frames_in(run.output, install.hashes)
        self._functions = defaultdict[str, list[Ran]](list)
        for each in run.trace:
            self._functions[each.file] += [] if each.is_body else [each]
        called = sorted({each.last for each in run.trace if not each.in_import}, reverse=True)
        self._lateness = {last: _HALF_AS_LATE / (_HALF_AS_LATE + later) for later, last in enumerate(called)}

    def visit(self, file: str, definition: Definition | None) -> Visit:
        if definition is None:
            return Visit()
        span = definition.head
        entered = [each for each in self._functions[file] if any(n - 1 in span for n in each.lines)]
        frames = {
            n: line for n, (path, line, _) in enumerate(self._frames, 1) if path == file and line in span
        }
        lines = {n - 1 for each in entered for n in each.lines} | {*frames.values()}
        return Visit(
            lines=frozenset(lines and {span.start, *lines}),  # a call goes through the signature
            is_called=any(not each.in_import for each in entered),
            lateness=max((self._lateness.get(each.last, 0) for each in entered), default=0),
            raised_at=frozenset(frames.values()),
            depth=max(frames) / len(self._frames) if frames else 0,
        )

    def text(self, file: str, statements: Sequence[Statement]) -> str:
        outline = self._install.outline(file) if statements else None
        texts = (outline.text(each.lines) for each in statements) if outline else ()
        return b"".join(texts).decode(errors="replace")

    def names_read(self) -> set[str]:
        """Those on the lines that ran under the script's calls, and those of the lines' classes."""
        called = [each for functions in self._functions.values() for each in functions if not each.in_import]
        self._install.load(each.file for each in called)
        files = {
            path: (self._install.get(path) or b"").splitlines() for path in {each.file for each in called}
        }
        lines = b" ".join(line for each in called for n in each.lines for line in files[each.file][n - 1 : n])
        return set(
            re.findall(r"\w+", " ".join([lines.decode(errors="replace"), *(each.name for each in called)]))
        )


def frames_in(output: str, files: Collection[str]) -> list[tuple[str, int, str]]:
    """The package's frames in a printed traceback, outermost first: file, line from 0, and function."""
    return [
        (file, int(line) - 1, function)
        for path, line, function in _FRAME.findall(output)
        if (file := next((tail for tail in _tails(path) if tail in files), None))
    ]


def quoted_in(error: str) -> set[str]:
    return {name or called for name, called in _QUOTED.findall(error)} - _COMMON


def telling_words(text: str) -> set[str]:
    """Names, less those that any code has."""
    return set(re.findall(r"[a-z_]\w{3,}", text.lower())) - _COMMON


def _tails(path: str) -> Iterator[str]:
    names = path.split("/")
    return ("/".join(names[n:]) for n in range(len(names)))
