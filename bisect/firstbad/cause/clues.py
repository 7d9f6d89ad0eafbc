"""What a run says about the lines of one install: its trace, its traceback and its error."""

import builtins
import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from firstbad.cause.comparison import Install
from firstbad.cause.outline import Definition, Statement
from firstbad.envs.installed import module_of
from firstbad.probe.request import Ran, Run

_FRAME = re.compile(r"(?<![\w./+-])([\w./+-]{1,500}\.py)(?:\", line |:)(\d{1,9})(?:[,:] in ([\w<>]+))?")
_COMPILED_FRAME = re.compile(
    r"(\w+)\.(?:pyx|pxi|pxd|c|cc|cpp|cxx|f|f90|rs)(?:\", line |:)\d+(?:[,:] in ([\w.]+))?"
)
_CAUSED = "The above exception was the direct cause of the following exception"
_QUOTED = re.compile(r"""['"`](\w{2,})['"`]|\b(\w+)\(\)""")
_COMMON = frozenset(word.lower() for word in (*keyword.kwlist, *dir(builtins), "self", "__init__"))
_HALF_AS_LATE = 10  # functions that were entered afterwards

# What a script calls to make its inputs, to pick from them, and to look at its result. The rest is its work.
_SETS_UP = re.compile(r"__init__|__new__|from_\w+|(as)?array|zeros|ones|\w*range|rand\w*|(manual_)?seed")
_PICKS = re.compile(r"__get(item|attr)__|i?loc|i?at|values|to_numpy|numpy")
_LOOKS = re.compile(r"_?assert.*|__(repr|str|format|eq|ne|bool|len)__|equals|(all|is)close|to_?list|item")
LOOKING, _SET_UP, _PICKING = 0.1, 0.35, 0.6  # factors
_EARLIER_WORK = 0.85  # a factor, for each later call that works


@dataclass(frozen=True)
class Visit:
    """What the script did in one definition."""

    lines: frozenset[int] = frozenset()  # that ran
    is_called: bool = False  # and not only while modules were imported
    lateness: float = 0  # 1 if it was the last to be entered
    raised_at: frozenset[int] = frozenset()  # its lines in the traceback
    depth: float = 0  # 0 outside the traceback, and up to 1 in its innermost frame
    focus: float = 1  # less, if it first ran long before the value went wrong, or afterwards

    def ran(self, statement: Statement) -> bool:
        return not self.lines.isdisjoint(statement.lines)


class RunClues:
    def __init__(self, install: Install, run: Run) -> None:
        self._install = install
        self._frames = frames_in(run.output, install.hashes)
        self._functions = defaultdict[str, list[Ran]](list)
        for ran in run.trace:
            self._functions[ran.file] += [] if ran.is_body else [ran]
        called = sorted({ran.last for ran in run.trace if not ran.in_import}, reverse=True)
        self._lateness = {last: _HALF_AS_LATE / (_HALF_AS_LATE + later) for later, last in enumerate(called)}
        self._focus = _focus_of_calls(run.trace)
        self.has_gaps = run.trace_has_gaps or not run.trace

    def visit(self, file: str, definition: Definition | None) -> Visit:
        if definition is None:
            return Visit()
        span = definition.head
        entered = [ran for ran in self._functions[file] if any(n - 1 in span for n in ran.lines)]
        frames = {
            n: line for n, (path, line, _) in enumerate(self._frames, 1) if path == file and line in span
        }
        lines = {n - 1 for ran in entered for n in ran.lines} | {*frames.values()}
        return Visit(
            lines=frozenset(lines and {span.start, *lines}),  # a call goes through the signature
            is_called=any(not ran.in_import for ran in entered),
            lateness=max((self._lateness.get(ran.last, 0) for ran in entered), default=0),
            raised_at=frozenset(frames.values()),
            depth=max(frames) / len(self._frames) if frames else 0,
            focus=max((self._focus.get(ran.under, 1) for ran in entered if not ran.in_import), default=1),
        )

    def raised_in(self, file: str, statement: Statement) -> bool:
        """Tell whether this is where the traceback's innermost frame stopped."""
        return any(path == file and line in statement.lines for path, line, _ in self._frames[-1:])

    def text(self, file: str, statements: Sequence[Statement]) -> str:
        outline = self._install.outline(file) if statements else None
        texts = (outline.text(statement.lines) for statement in statements) if outline else ()
        return b"".join(texts).decode(errors="replace")

    def names_read(self) -> set[str]:
        """Return the names on the lines that ran under the script's calls, and those of their classes."""
        called = [ran for functions in self._functions.values() for ran in functions if not ran.in_import]
        self._install.load(ran.file for ran in called)
        files = {path: (self._install.get(path) or b"").splitlines() for path in {ran.file for ran in called}}
        lines = b" ".join(line for ran in called for n in ran.lines for line in files[ran.file][n - 1 : n])
        return set(
            re.findall(r"\w+", " ".join([lines.decode(errors="replace"), *(ran.name for ran in called)]))
        )


def frames_in(output: str, files: Collection[str]) -> list[tuple[str, int, str]]:
    """The package's frames in a printed traceback, outermost first: file, line from 0, and function."""
    unwrapped = "".join(reversed(output.split(_CAUSED)))
    return [
        (file, int(line) - 1, function)
        for path, line, function in _FRAME.findall(unwrapped)
        if (file := next((tail for tail in _tails(path) if tail in files), None))
    ]


def extensions_in(run: Run, compiled: Collection[str]) -> list[str]:
    """Return the compiled files that a traceback's frames or the failing call lie in, innermost first."""
    modules, found = {path: module_of(path) for path in sorted(compiled)}, []
    for stem, function in (("", run.compiled), *reversed(_COMPILED_FRAME.findall(run.output))):
        by_function = [path for path, module in modules.items() if function.startswith(f"{module}.")]
        names = {stem.strip("_"), stem.removesuffix("module").strip("_")} - {""}
        found += by_function or [p for p, name in modules.items() if name.split(".")[-1].strip("_") in names]
    return list(dict.fromkeys(found))


def quoted_in(error: str) -> set[str]:
    return {name or called for name, called in _QUOTED.findall(error)} - _COMMON


def distinctive_words(text: str) -> set[str]:
    """Return the names in a text, less those that any code has."""
    return set(re.findall(r"[a-z_]\w{3,}", text.lower())) - _COMMON


def _focus_of_calls(trace: Sequence[Ran]) -> dict[str, float]:
    """Weigh each of the script's calls. The last that does any work is the likeliest to have gone wrong."""
    latest_first = dict.fromkeys(ran.under for ran in reversed(trace) if ran.under)
    work = [
        name for name in latest_first if not any(kind.fullmatch(name) for kind in (_SETS_UP, _PICKS, _LOOKS))
    ]
    focus, later_work = {}, 0
    for name in latest_first if work else ():
        if name in work:
            focus[name], later_work = max(_SET_UP, _EARLIER_WORK**later_work), later_work + 1
        elif _SETS_UP.fullmatch(name):
            focus[name] = _SET_UP if later_work else 1
        else:
            focus[name] = _PICKING if _PICKS.fullmatch(name) else LOOKING
    return focus


def _tails(path: str) -> Iterator[str]:
    names = path.split("/")
    return ("/".join(names[n:]) for n in range(len(names)))
