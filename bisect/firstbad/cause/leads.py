"""Which of the functions that differ between two releases look guilty, and which commits touched them."""

import builtins
import functools
import keyword
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from firstbad.cause.functions import MODULE, Function, Statement, differs, functions_in, only_in
from firstbad.git import guess
from firstbad.git.repository import Repository
from firstbad.result import Suspect

MOST_SUSPECTS = 10

# A function weighs the sum of what holds for it: these, and the weights that commits get for the same clues.
IN_THE_INNERMOST_FRAME = 1.0
NAMED_BY_THE_SCRIPT = 1.0  # grows slowly with the number of shared words
RUN_ONLY_WHERE_IT_WORKS = 0.3  # a factor: most such functions come after the point of failure

_MOST_MODULES = 200  # compared when no function differs
_MOST_REVISIONS = 300  # of the suspects' files, newest first
_SHORTEST_WORD = 4
_COMMON = frozenset(word.lower() for word in (*keyword.kwlist, *dir(builtins), "self", "__init__"))


@dataclass(frozen=True)
class Witnessed:
    """One release: the files that ran on either side, and what the script did with them on this one."""

    files: Mapping[str, bytes]
    executed: guess.Executed
    frames: Sequence[tuple[str, str, str]] = ()


def rank(works: Witnessed, fails: Witnessed, message: str, script: str) -> list[Suspect]:
    """Most likely first. `message` is the error's."""
    judge = _Judge(works, fails, message, script)
    changed = sorted(
        path for path in {*works.files, *fails.files} if works.files.get(path) != fails.files.get(path)
    )
    weights = {
        Suspect(path, name): weight
        for path in filter(judge.cares_for, changed)
        for name, weight in judge.weigh(path)
    }
    if not weights:
        modules = (path for path in changed[:_MOST_MODULES] if differs(*judge.versions(path, MODULE)))
        return [Suspect(path, MODULE) for path in modules][:MOST_SUSPECTS]
    return sorted(weights, key=lambda suspect: -weights[suspect])[:MOST_SUSPECTS]


def with_commits(suspects: Sequence[Suspect], repository: Repository, old: str, new: str) -> list[Suspect]:
    """Each suspect with the commits after `old` that changed what it does, newest first."""
    files = {suspect.file for suspect in suspects}
    tops = {file.split("/")[0] for file in files}
    revisions = [
        (header.split()[0], file, change)
        for header, changes in (repository.changes(new, "--not", old) if files else ())
        for change in changes
        if (file := guess.installed_path(change.path, tops)) in files
    ][-_MOST_REVISIONS:]
    blobs = repository.blobs(blob for _, _, change in revisions for blob in (change.old, change.new) if blob)

    @functools.cache
    def shapes(file: str, blob: str | None) -> dict[Suspect, object]:
        functions = functions_in(blobs.get(blob or "", b""))
        return {
            s: functions[s.function].shape for s in suspects if s.file == file and s.function in functions
        }

    # By commit, not by change: a file that moves is deleted in one place and added in another.
    sides = defaultdict[str, tuple[dict[Suspect, object], dict[Suspect, object]]](lambda: ({}, {}))
    for sha, file, change in reversed(revisions):
        sides[sha][0].update(shapes(file, change.old))
        sides[sha][1].update(shapes(file, change.new))
    return [
        replace(
            each, commits=tuple(sha for sha, (was, now) in sides.items() if was.get(each) != now.get(each))
        )
        for each in suspects
    ]


class _Side:
    def __init__(self, witnessed: Witnessed) -> None:
        self.executed, self.frames = witnessed.executed, witnessed.frames
        self.functions = functools.cache(lambda path: functions_in(witnessed.files.get(path, b"")))
        self.paths = {*self.executed, *(path for path, _, _ in self.frames)}

    def ran(self, path: str) -> set[str]:
        """The qualified names of the file's functions that were called."""
        traced = self.executed.get(path, {})
        bare = {*traced, *(name for file, name, _ in self.frames if file == path)}
        return {
            name
            for name, function in self.functions(path).items()
            if _bare(name) in bare
            if self.raising(path, name)
            or (name != MODULE and function.entry & {*traced.get(_bare(name), ())})
        }

    def raising(self, path: str, name: str) -> list[tuple[str, str, str]]:
        """The function's frames in the traceback."""
        function = self.functions(path).get(name)
        own = (frame for frame in self.frames if frame[:2] == (path, _bare(name)))
        return [frame for frame in own if function and frame[2] in function.lines]

    def that_ran(self, path: str, name: str, statements: Sequence[Statement]) -> list[Statement]:
        lines = self.executed.get(path, {}).get(_bare(name), ())
        return [statement for statement in statements if not statement.lines.isdisjoint(lines)]

    @functools.cached_property
    def names(self) -> set[str]:
        """Those on any line that ran."""
        lines = (line for functions in self.executed.values() for each in functions.values() for line in each)
        return set(re.findall(r"\w+", "\n".join(lines)))

    @functools.cached_property
    def shapes(self) -> set[object]:
        """Of the functions that ran."""
        return {self.functions(path)[name].shape for path in self.paths for name in self.ran(path)}


class _Judge:
    def __init__(self, works: Witnessed, fails: Witnessed, message: str, script: str) -> None:
        self.works, self.fails = _Side(works), _Side(fails)
        self.files = works.files, fails.files
        self.named = guess.telling_words(message)
        self.quoted = set(re.findall(r"['\"`]((?!__)\w+)['\"`]", message))  # any class may have a `__call__`
        self.script_words = _words(re.sub(r"(?m)^#.*", "", script))

    def cares_for(self, path: str) -> bool:
        """Parsing is dear. A file that was only imported matters if it gained or lost the error's name."""
        if path in self.works.paths or path in self.fails.paths:
            return True
        definitions = (f"def {name}(".encode() for name in self.quoted)
        return any(len({text in files.get(path, b"") for files in self.files}) == 2 for text in definitions)

    def versions(self, path: str, name: str) -> tuple[Function | None, Function | None]:
        return self.works.functions(path).get(name), self.fails.functions(path).get(name)

    def weigh(self, path: str) -> Iterator[tuple[str, float]]:
        worked, failed = self.works.ran(path), self.fails.ran(path)
        one_sided = self.works.functions(path).keys() ^ self.fails.functions(path).keys()
        missed = {name for name in one_sided if _bare(name) in self.quoted}
        for name in sorted(worked | failed | missed):
            good, bad = self.versions(path, name)
            if differs(good, bad) and not self._only_moved(good, bad):
                unreached = name not in failed | missed
                yield name, self._weight(path, name) * (RUN_ONLY_WHERE_IT_WORKS if unreached else 1)
        if MODULE not in failed and self._uses_a_changed_constant(path):
            yield MODULE, guess.IN_AN_EXECUTED_FUNCTION + guess.IN_A_LINE_RUN_ON_ONE_SIDE

    def _only_moved(self, good: Function | None, bad: Function | None) -> bool:
        if good and bad:
            return False
        return good.shape in self.fails.shapes if good else bool(bad and bad.shape in self.works.shapes)

    def _uses_a_changed_constant(self, path: str) -> bool:
        good, bad = self.versions(path, MODULE)
        old, new = (
            {name for each in only_in(*pair) for name in each.assigns} for pair in ((good, bad), (bad, good))
        )
        return bool(old & new & self.fails.names)

    def _weight(self, path: str, name: str) -> float:
        good, bad = self.versions(path, name)
        removed, added = only_in(good, bad), only_in(bad, good)
        ran = self.works.that_ran(path, name, removed) + self.fails.that_ran(path, name, added)
        frames = self.fails.raising(path, name)
        raised_here = any(line in statement.lines for _, _, line in frames for statement in added)
        named = self.named and set(self.named.findall(_text(removed))) != set(
            self.named.findall(_text(added))
        )
        shared = self.script_words & _words(f"{name} {_text(ran)}")
        return (
            guess.IN_AN_EXECUTED_FUNCTION
            + guess.IN_A_LINE_RUN_ON_ONE_SIDE * math.log2(1 + len(ran))
            + guess.IN_A_FUNCTION_OF_THE_TRACEBACK * bool(frames)
            + guess.IN_A_LINE_OF_THE_TRACEBACK * raised_here
            + guess.NAMED_BY_THE_ERROR * bool(named)
            + IN_THE_INNERMOST_FRAME * any(frame in frames for frame in self.fails.frames[-1:])
            + NAMED_BY_THE_SCRIPT * math.log2(1 + len(shared))
        )


def _bare(name: str) -> str:
    return name.rpartition(".")[2]


def _text(statements: Sequence[Statement]) -> str:
    return "\n".join(line for statement in statements for line in statement.lines)


def _words(text: str) -> set[str]:
    """Names, less those that any code has."""
    return set(re.findall(rf"[a-z_]\w{{{_SHORTEST_WORD - 1},}}", text.lower())) - _COMMON
