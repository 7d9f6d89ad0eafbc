"""Two installs of a package side by side: their parts, and the files of any mixture of them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from firstbad.cause.outline import Definition, Outline, compiles, outline
from firstbad.cause.parts import FileVersions, Granularity, Part, put_back, runs_of_lines
from firstbad.envs.installed import is_compiled, is_program

Files = dict[str, bytes | None]  # what to write into an install; None deletes
LocatedDefinition = tuple[str, Definition]  # with its file

LARGEST_PART = 128 * 2**20  # a part travels with each probe that holds it
_LARGEST_TEXT = 2**20  # a larger data file is one part


@dataclass(frozen=True)
class Install:
    """A package's installed files, each read when it is first wanted."""

    hashes: Mapping[str, str]
    read: Callable[[Sequence[str]], Mapping[str, bytes]]
    sizes: Mapping[str, int] = field(default_factory=dict)  # of the large files, at least
    _data: dict[str, bytes] = field(default_factory=dict, repr=False)
    _outlines: dict[str, Outline | None] = field(default_factory=dict, repr=False)

    def load(self, paths: Iterable[str]) -> None:
        """Read many files in one go."""
        if wanted := sorted((self.hashes.keys() & paths) - self._data.keys()):
            self._data.update(self.read(wanted))

    def get(self, path: str) -> bytes | None:
        self.load([path])
        return self._data.get(path)

    def outline(self, path: str) -> Outline | None:
        if path not in self._outlines:
            data = self.get(path) if path.endswith(".py") else None
            self._outlines[path] = None if data is None else outline(data)
        return self._outlines[path]


class Comparison:
    """The differences between two installs.

    `used` are the files that the script imported on either side. Parsing the others would be wasted.
    """

    def __init__(self, failing: Install, passing: Install, used: Collection[str]) -> None:
        self.failing, self.passing = failing, passing
        paths = failing.hashes.keys() | passing.hashes.keys()
        changed = {path for path in paths if failing.hashes.get(path) != passing.hashes.get(path)}
        self.compiled = set(filter(is_compiled, changed))
        self.left_out = {
            p for p in changed if max(s.sizes.get(p, 0) for s in (failing, passing)) > LARGEST_PART
        }
        if (
            self.left_out & self.compiled
        ):  # compiled files link to each other, and move together or not at all
            self.left_out |= self.compiled
        self.changed = sorted(changed - self.left_out)
        linked = self.compiled if self.compiled.intersection(used) else ()  # libraries load unseen
        self.used = [path for path in self.changed if path in used or path in linked or is_program(path)]
        self.in_file = functools.cache(self._in_file)
        for side in (failing, passing):
            side.load(path for path in self.used if path.endswith(".py"))

    @functools.cached_property
    def definitions(self) -> list[Part]:
        """Return the changed definitions of the files that were used."""
        found = (*self._moves.values(), *map(self.in_file, self.used))
        return list(dict.fromkeys(part for parts in found for part in parts))

    def has_moved(self, part: Part) -> bool:
        """Whether it adds or removes a definition that the other side has elsewhere."""
        return not (part.failing and part.passing) and (part.failing or part.passing) in self._moves

    def moved_to(self, theirs: Definition) -> str | None:
        """The failing side's file that now has one of the passing side's definitions at its top level."""
        path, ours = self._move_targets.get(theirs, (None, theirs))
        return None if ours.scope or theirs.scope else path

    @functools.cached_property
    def members(self) -> tuple[set[str], set[str]]:
        """The names that the classes of those files define: on the failing side, and on the passing one."""

        def of(side: Install) -> set[str]:
            definitions = (
                definition
                for whole in filter(None, map(side.outline, self.used))
                for definition in whole.walk()
            )
            return {name for definition in definitions if definition.scope for name in definition.binds}

        return of(self.failing), of(self.passing)

    def versions(self, file: str, origin: str) -> FileVersions | None:
        ours, theirs = self.failing.outline(file), self.passing.outline(origin)
        return FileVersions(file, origin, ours, theirs) if ours and theirs else None

    def finer(self, part: Part) -> list[Part]:
        """A file's definitions, or shorter runs of a definition's changed lines. Else the part itself."""
        if part.grain is not Granularity.FILE and part.failing and part.passing:
            return runs_of_lines(part, (self.failing.get(part.file) or b"").splitlines(keepends=True))
        if part.grain is not Granularity.FILE:
            return [part]
        if definitions := self.in_file(part.file):
            moved = (self._move_targets.get(found.passing) for found in definitions if found.passing)
            return definitions + [change for _, ours in filter(None, moved) for change in self._moves[ours]]
        ours, theirs = self.failing.get(part.file), self.passing.get(part.file)
        if ours and theirs and is_text(ours) and is_text(theirs) and len(ours + theirs) < 2 * _LARGEST_TEXT:
            lines = ours.splitlines(keepends=True)
            origin = range(len(theirs.splitlines()))
            return runs_of_lines(
                replace(part, stop=len(lines), text=theirs, origin=part.file, origin_lines=origin), lines
            )
        return [part]

    @functools.cached_property
    def reversed(self) -> "Comparison":
        """Swap the sides, for putting the failing side's parts into the passing side."""
        return Comparison(self.passing, self.failing, self.used)

    def mirrored(self, part: Part) -> list[Part]:
        """The same difference, as parts of `reversed`."""
        if part.grain is Granularity.FILE:
            return [part]
        if bool(part.failing) != bool(part.passing):
            pieces = self.reversed.in_file(part.file)
            return [piece for piece in pieces if piece.name == part.name or _removes_import(piece, part.name)]
        text = b"".join(
            (self.failing.get(part.file) or b"").splitlines(keepends=True)[part.start : part.stop]
        )
        return [
            Part(
                part.origin,
                part.grain,
                part.name,
                part.origin_lines.start,
                part.origin_lines.stop,
                text,
                part.file,
                part.lines,
                part.passing,
                part.failing,
            )
        ]

    def mixture(self, parts: Collection[Part]) -> Files:
        """What to write into the failing side to put these parts back."""
        by_file = defaultdict(list)
        for part in parts:
            by_file[part.file].append(part)
        whole = {part.file for part in parts if part.grain is Granularity.FILE}
        self.passing.load(whole)
        return {
            file: self.passing.get(file) if file in whole else put_back(self.failing.get(file) or b"", own)
            for file, own in sorted(by_file.items())
        }

    def is_garbled(self, parts: Iterable[Part], files: Files) -> bool:
        """Whether their mixture does not compile, which takes no run to see."""
        cut = {part.file for part in parts if part.grain is Granularity.LINES and part.name}
        return any(not compiles(files[path] or b"") for path in cut & files.keys())

    def _in_file(self, path: str) -> list[Part]:
        differs = self.failing.hashes.get(path) != self.passing.hashes.get(path)
        versions = self.versions(path, path) if differs else None
        return sorted(versions.parts(), key=lambda part: (part.start, part.stop)) if versions else []

    @functools.cached_property
    def _moves(self) -> dict[Definition, list[Part]]:
        """Both versions of what left one file or class and came to another, with what changed on the way."""
        moves = {}
        for (origin, theirs), (path, ours) in self._removed_and_added:
            if ours.indent == theirs.indent and (versions := self.versions(path, origin)):
                moves[ours], moves[theirs] = list(versions.between(ours, theirs)), []
        return moves

    @functools.cached_property
    def _move_targets(self) -> dict[Definition, LocatedDefinition]:
        return {theirs: came for (_, theirs), came in self._removed_and_added if theirs in self._moves}

    @functools.cached_property
    def _removed_and_added(self) -> list[tuple[LocatedDefinition, LocatedDefinition]]:
        left, came = self._only_in(self.passing, self.failing), self._only_in(self.failing, self.passing)
        return [(left[key][0], came[key][0]) for key in sorted(came) if len(left[key]) == len(came[key]) == 1]

    def _only_in(self, side: Install, other: Install) -> dict[str, list[LocatedDefinition]]:
        found = defaultdict(list)
        for path in self.used:
            ours, theirs = side.outline(path), other.outline(path)
            names = (
                {definition.name for definition in theirs.walk() if not definition.is_import}
                if theirs
                else ()
            )
            for definition in ours.walk() if ours else ():
                if definition.binds and not definition.is_import and definition.name not in names:
                    found[definition.key].append((path, definition))
        return found


def _removes_import(part: Part, name: str | None) -> bool:
    return bool(part.failing and not part.passing and part.failing.is_import and name in part.failing.binds)


def is_text(data: bytes) -> bool:
    return b"\0" not in data
