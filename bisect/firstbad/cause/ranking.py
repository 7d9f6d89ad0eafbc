"""Which parts to try first. This only orders them: runs decide, and no part is left out for good."""

import builtins
import keyword
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum

from firstbad.cause.comparison import Comparison, Install
from firstbad.cause.outline import MODULE, Statement
from firstbad.cause.parts import Grain, Part
from firstbad.probe.request import Ran, Run

# A part weighs 1, and the sum of what holds for it.
IN_THE_TRACEBACK = 3.0  # in its innermost frame; less, the further out
ON_A_LINE_OF_THE_TRACEBACK = 2.0
NAMED_BY_THE_ERROR = 4.0
NAMED_BY_THE_SCRIPT = 1.0  # grows slowly with the number of shared words
CHANGED_LINES_RAN = 0.5  # grows slowly with their number
TOOK_ANOTHER_PATH = 2.0  # lines that both sides have ran on one of them only
RAN_LAST = 2.0  # half of that if ten functions were entered later
ON_ONE_SIDE = 0.6  # a factor, for a definition that the other side lacks
RAN_ONLY_WHERE_IT_PASSES = 0.3  # a factor: most such code comes after the point of failure

_FRAME = re.compile(r"([\w./+-]+\.py)(?:\", line |:)(\d+)(?:[,:] in ([\w<>]+))?")
_QUOTED = re.compile(r"""['"`](\w{2,})['"`]|(\w+)\(\)""")
_COMMON = frozenset(word.lower() for word in (*keyword.kwlist, *dir(builtins), "self", "__init__"))
_VERSION = re.compile(r"(?i)_*(\w+_)?(version|revision|commit_id)(_info|_tuple|_json)?_*")


class Reach(IntEnum):
    """How close the script came to what changed in a part."""

    CALLED = (
        0  # it ran under one of the script's calls, was read by a line that did, or is named by the error
    )
    IMPORTED = 1  # it ran while modules were imported
    NEARBY = 2  # its function ran, but not the changed lines; or it only serves other parts
    NONE = 3  # it did not run, or only docstrings, annotations and layout differ


class _Side:
    """What the script did with one install."""

    def __init__(self, install: Install, run: Run) -> None:
        self.install = install
        self.imported = frozenset(run.imported)
        self._ran = defaultdict[str, list[Ran]](list)
        self._frames = frames_in(run.output, install.hashes)
        for each in run.trace:
            self._ran[each.file].append(each)
        called = sorted({each.last for each in run.trace if not each.in_import}, reverse=True)
        self._lateness = {last: 10 / (10 + later) for later, last in enumerate(called)}

    def entered(self, file: str, lines: range) -> list[Ran]:
        """The functions that ran within these lines."""
        return [ran for ran in self._ran[file] if not ran.is_body and any(n - 1 in lines for n in ran.lines)]

    def that_ran(self, file: str, function: range, statements: Iterable[Statement]) -> list[Statement]:
        lines = {n - 1 for each in self.entered(file, function) for n in each.lines}
        lines |= {line for path, line, _ in self._frames if path == file and line in function}
        lines |= {function.start} if lines else set()  # a call goes through the signature
        return [each for each in statements if not lines.isdisjoint(each.lines)]

    def lateness(self, file: str, lines: range) -> float:
        return max((self._lateness.get(each.last, 0) for each in self.entered(file, lines)), default=0)

    def depth(self, file: str, lines: range) -> float:
        """0 outside the traceback, and up to 1 in its innermost frame."""
        inside = (n for n, (path, line, _) in enumerate(self._frames, 1) if path == file and line in lines)
        return max((n / len(self._frames) for n in inside), default=0)

    def words(self, files: Collection[str]) -> set[str]:
        """The names on the lines of these files that ran under the script's calls, and of their classes."""
        found = set[str]()
        for file in files:
            called = [each for each in self._ran[file] if not each.in_import and not each.is_body]
            text = (self.install.get(file) or b"").splitlines() if called else []
            for each in called:
                lines = b" ".join(text[n - 1] for n in each.lines if 0 < n <= len(text))
                found.update(re.findall(r"\w+", f"{each.name} {lines.decode(errors='replace')}"))
        return found


class Ranking:
    def __init__(self, comparison: Comparison, failing: Run, passing: Run, error: str, script: str) -> None:
        self._comparison = comparison
        self._fails, self._passes = _Side(comparison.failing, failing), _Side(comparison.passing, passing)
        self.is_traced = bool(failing.trace or passing.trace)
        self._quoted = quoted_in(error)
        script = re.sub(r"(?m)^#.*", "", script)
        self._script_words = _words(script)
        self._read = set(re.findall(r"\w+", script))
        for side, run in ((self._fails, failing), (self._passes, passing)):
            called = {each.file for each in run.trace if not each.in_import}
            side.install.load(called)
            self._read |= side.words(called)
        self._known: dict[Part, tuple[Reach, float]] = {}

    def sorted(self, parts: Iterable[Part]) -> list[Part]:
        """Likeliest first."""
        return sorted(parts, key=lambda p: (self.reach(p), -self._judged(p)[1], p.file, p.start, p.text))

    def reach(self, part: Part) -> Reach:
        return self._judged(part)[0]

    def _judged(self, part: Part) -> tuple[Reach, float]:
        if part not in self._known:
            self._known[part] = self._file(part) if part.grain is Grain.FILE else self._lines(part)
        return self._known[part]

    def _file(self, part: Part) -> tuple[Reach, float]:
        if part.file not in self._comparison.used:
            return Reach.NONE, 0
        inside = map(self._judged, self._comparison.in_file(part.file))
        return min(inside, key=lambda each: (each[0], -each[1]), default=(Reach.IMPORTED, 1))

    def _lines(self, part: Part) -> tuple[Reach, float]:
        if not (part.failing or part.passing):
            return Reach.CALLED, 1
        added, removed = part.statements
        if not (added or removed) or (not part.is_function and _VERSION.fullmatch(part.bare_name)):
            return Reach.NONE, 0
        here = part.failing.head if part.failing else range(0)
        there = part.passing.head if part.passing else range(0)
        ran_here = self._fails.that_ran(part.file, here, added)
        ran_there = self._passes.that_ran(part.origin, there, removed)
        entered = self._fails.entered(part.file, here), self._passes.entered(part.origin, there)
        depth = self._fails.depth(part.file, here)
        texts = (
            _text(self._fails.install, part.file, added),
            _text(self._passes.install, part.origin, removed),
        )
        ours, theirs = (self._quoted.intersection(re.findall(r"\w+", text)) for text in texts)
        is_named = part.bare_name in self._quoted and not part.failing
        ran = _text(self._fails.install, part.file, ran_here) + _text(
            self._passes.install, part.origin, ran_there
        )
        weight = (
            1
            + IN_THE_TRACEBACK * depth
            + ON_A_LINE_OF_THE_TRACEBACK * any(self._fails.depth(part.file, each.lines) for each in added)
            + NAMED_BY_THE_ERROR * (is_named + (ours != theirs))
            + NAMED_BY_THE_SCRIPT * math.log2(1 + len(self._script_words & _words(f"{part.name} {ran}")))
            + CHANGED_LINES_RAN * math.log2(1 + len(ran_here) + len(ran_there))
            + RAN_LAST * self._fails.lateness(part.file, here)
            + TOOK_ANOTHER_PATH * (all(entered) and self._took_another_path(part, here, there, bool(depth)))
        ) * (1 if is_named or (part.failing and part.passing) else ON_ONE_SIDE)
        if is_named or (depth and ran_here and part.passing):
            return Reach.CALLED, weight
        if not part.is_function:
            return self._reach_of_a_value(part), weight
        if not self.is_traced:
            return (Reach.CALLED if self._stands_alone(part) else Reach.NEARBY), weight
        if not any(entered):
            return Reach.NONE, weight
        weight *= 1 if entered[0] or depth else RAN_ONLY_WHERE_IT_PASSES
        if not (ran_here or ran_there) or not self._stands_alone(part):
            return Reach.NEARBY, weight
        is_called = any(not each.in_import for side in entered for each in side)
        return (Reach.CALLED if is_called else Reach.IMPORTED), weight

    def _took_another_path(self, part: Part, here: range, there: range, was_cut_short: bool) -> bool:
        common = part.common
        ours = set(self._fails.that_ran(part.file, here, (each for each, _ in common)))
        theirs = set(self._passes.that_ran(part.origin, there, (each for _, each in common)))
        return any(
            (a in ours) > (b in theirs) or (a in ours) < (b in theirs) * (not was_cut_short)
            for a, b in common
        )

    def has_run(self, part: Part) -> bool:
        """Whether its changed lines ran, as far as is known."""
        return self.reach(part) <= Reach.IMPORTED or (not self.is_traced and self.reach(part) < Reach.NONE)

    def _reach_of_a_value(self, part: Part) -> Reach:
        """Of a constant, a class's head or attribute, an import, or any other statement of a module."""
        is_read = not self._read.isdisjoint((part.name or MODULE).split(".")[-2:])
        if not self._stands_alone(part):
            return Reach.NEARBY if is_read else Reach.NONE
        return Reach.CALLED if is_read else Reach.IMPORTED

    def _stands_alone(self, part: Part) -> bool:
        """A definition that one side lacks matters only through its users, unless it works unnamed."""
        if part.failing and part.passing:
            return True
        definition = part.failing or part.passing
        assert definition
        if self._comparison.has_moved(part):
            return False
        if not definition.scope:
            return not definition.binds
        may_override = part.bare_name in self._comparison.members[bool(part.failing)]
        return not part.is_function or part.bare_name.endswith("__") or may_override


def frames_in(output: str, files: Collection[str]) -> list[tuple[str, int, str]]:
    """The package's frames in a printed traceback, outermost first: file, line from 0, and function."""
    return [
        (file, int(line[:9]) - 1, function)
        for path, line, function in _FRAME.findall(output)
        if (file := next((tail for tail in _tails(path) if tail in files), None))
    ]


def quoted_in(error: str) -> set[str]:
    return {name or called for name, called in _QUOTED.findall(error)} - _COMMON


def _tails(path: str) -> Iterator[str]:
    names = path.split("/")
    return ("/".join(names[n:]) for n in range(len(names)))


def _text(install: Install, file: str, statements: Sequence[Statement]) -> str:
    outline = install.outline(file) if statements else None
    return (
        b"".join(outline.text(each.lines) for each in statements).decode(errors="replace") if outline else ""
    )


def _words(text: str) -> set[str]:
    """Names, less those that any code has."""
    return set(re.findall(r"[a-z_]\w{3,}", text.lower())) - _COMMON
