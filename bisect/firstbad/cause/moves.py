"""Where a function went between two versions, and what its variables are called there."""

import difflib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import PurePosixPath

from firstbad.cause.comparison import Install
from firstbad.cause.source import Line, Match, Scope, SourceFile, Words, names_in, source_of

_MOST_FILES = 200  # to read in search of a function
_SAME_SHAPE = 0.6  # the share of its lines that a renamed function keeps


@dataclass(frozen=True)
class CodeUnit:
    """A function, a class or a module in one version."""

    file: str
    scope: Scope
    source: SourceFile

    @property
    def numbers(self) -> list[int]:
        return self.source.scopes[self.scope]

    @functools.cached_property
    def lines(self) -> list[Line]:
        return self.source.lines_of(self.scope)

    @functools.cached_property
    def indent(self) -> int:
        return len(self.source.lines[self.numbers[0]].indent) if self.scope else 0

    @property
    def name(self) -> str:
        return self.scope[-1] if self.scope else PurePosixPath(self.file).name

    @functools.cached_property
    def kind(self) -> str:
        if not self.scope:
            return "module"
        first = next(line for line in self.lines if line.is_header)
        return "class" if first.text.split()[0] == "class" else "def"

    def outline(self, opened: Iterable[Scope]) -> list[int]:
        """The numbers of its lines of code. A def within has only its first, unless it is `opened`."""
        scopes = {self.scope, *(self.scope + inner for inner in opened)}
        return sorted({at for scope in scopes for at in self.source.outlines.get(scope, ())})


class Moves:
    """Follows functions from one version to another. Other files are read only once one is missing."""

    def __init__(self, old: Install, new: Install) -> None:
        self._old, self._new = old, new
        self._found: dict[CodeUnit, CodeUnit | None] = {}

    def follow(self, place: CodeUnit) -> CodeUnit | None:
        """The same function in the new version. That is never another that the old version had too."""
        if (data := self._new.get(place.file)) is not None:
            source = source_of(place.file, data)
            if place.scope in source.scopes:
                return CodeUnit(place.file, place.scope, source)
        if place not in self._found:
            self._found[place] = self._search(place) if place.file.endswith(".py") else None
        return self._found[place]

    def _search(self, place: CodeUnit) -> CodeUnit | None:
        came, left = self._added_and_removed
        called = self._called_instead(place.name) if place.scope else set()
        heirs = [other for other in came if other.kind == place.kind and other.name in called]
        if len(heirs) == 1 and not any(other.name == place.name for other in came):
            return heirs[0]
        alike = [
            other
            for other in came
            if other.kind == place.kind
            and (other.name == place.name or _same_shape(place, other) >= _SAME_SHAPE)
        ]
        rivals = [
            other
            for other in left
            if other.kind == place.kind and (other.file, other.scope) != (place.file, place.scope)
        ]
        for other in sorted(alike, key=lambda other: _likeness(place, other), reverse=True)[:5]:
            likeness = _likeness(place, other)
            if not any(
                _likeness(rival, other) >= likeness
                for rival in rivals
                if rival.name == other.name or _same_shape(rival, other) >= _SAME_SHAPE
            ):
                return other
        return None

    def _called_instead(self, name: str) -> set[str]:
        """The names that a function's callers now have in its place. Its body may have changed at will."""
        names = set()
        for path in self._changed:
            old, new = self._old.get(path), self._new.get(path)
            if old and new and name.encode(errors="surrogateescape") in old:
                swapped = _swapped_in_bodies(source_of(path, old), source_of(path, new))
                names |= {now.strip(".") for was, now in swapped if was.strip(".") == name}
        return names

    @functools.cached_property
    def _changed(self) -> list[str]:
        old, new = self._old, self._new
        changed = {path for path, _ in old.hashes.items() ^ new.hashes.items() if path.endswith(".py")}
        paths = sorted(changed, key=lambda path: (path in old.hashes and path in new.hashes, path))
        for side in (old, new):
            side.load(paths[:_MOST_FILES])
        return paths[:_MOST_FILES]

    @functools.cached_property
    def _added_and_removed(self) -> tuple[list[CodeUnit], list[CodeUnit]]:
        old, new = self._old, self._new
        return [*_only_in(new, old, self._changed)], [*_only_in(old, new, self._changed)]


def renames(old: CodeUnit, new: CodeUnit, also: Set[str]) -> dict[str, str]:
    """The new name of each variable that was renamed, of those that a function uses and those in `also`."""
    names = _own_renames(old, new)
    if old.source.lost_to(new.source, also - names.keys()):
        return _global_renames(old.source, new.source, also | names_in(old.lines)) | names
    return names


@functools.lru_cache(maxsize=256)
def _own_renames(old: CodeUnit, new: CodeUnit) -> dict[str, str]:
    def is_local(name: str, place: CodeUnit) -> bool:
        binders = place.source.bound.get(name, ()) if name.isidentifier() else ()
        return any(scope and place.scope[: len(scope)] == scope for scope in binders)

    pairs = _swapped_names(old.lines, new.lines) if old.scope else {}
    names = {was: now for was, now in pairs.items() if is_local(was, old) and is_local(now, new)}
    if old.source.lost_to(new.source, names_in(old.lines) - names.keys()):
        names = _global_renames(old.source, new.source, names_in(old.lines)) | names
    return names | ({old.name: new.name} if old.scope and old.name != new.name else {})


def _global_renames(old: SourceFile, new: SourceFile, wanted: Set[str]) -> dict[str, str]:
    """Return the new name of each wanted global that was renamed.

    `bound` parses a whole file, so it is asked only about names that matter.
    """
    pairs = _swapped_in_file(old, new).items()
    return {was: now for was, now in pairs if was in wanted and was in old.bound and now in new.bound}


@functools.lru_cache(maxsize=64)
def _swapped_in_file(old: SourceFile, new: SourceFile) -> dict[str, str]:
    return _swapped_names(old.lines, new.lines)


@functools.lru_cache(maxsize=64)
def _swapped_in_bodies(old: SourceFile, new: SourceFile) -> set[tuple[str, str]]:
    """The old and the new names in the functions that both versions of a file have."""
    return {
        pair
        for scope in old.scopes.keys() & new.scopes.keys()
        if scope and old.text(scope) != new.text(scope)
        for pair in _swapped_names(_body(old, scope), _body(new, scope)).items()
    }


def _body(source: SourceFile, scope: Scope) -> list[Line]:
    return [line for line in source.lines_of(scope) if line.scope == scope and not line.is_header]


def _swapped_names(old: Sequence[Line], new: Sequence[Line]) -> dict[str, str]:
    """For each name that is gone, the new one in its place in lines that are otherwise the same."""
    before, after = names_in(old), names_in(new)
    gone, came = before - after, after - before
    ours, theirs = (
        [line.keys[Match.MESSAGE] for line in lines if line.is_python and line.names & names]
        for lines, names in ((old, gone), (new, came))
    )

    def masked(lines: list[Words], names: Set[str]) -> list[Words]:
        return [tuple("" if word in names else word for word in words) for words in lines]

    matcher = difflib.SequenceMatcher(None, masked(ours, gone), masked(theirs, came))
    votes = Counter(
        pair
        for a, b, size in matcher.get_matching_blocks()
        for step in range(size)
        for pair in zip(ours[a + step], theirs[b + step], strict=True)
        if pair[0] != pair[1]
    )
    names: dict[str, str] = {}
    for (was, now), _ in votes.most_common():
        if was not in names and now not in names.values():
            names[was] = now
    return names


def _only_in(side: Install, other: Install, paths: Sequence[str]) -> Iterator[CodeUnit]:
    for path in paths:
        if (data := side.get(path)) is not None:
            source, theirs = source_of(path, data), other.get(path)
            known = () if theirs is None else source_of(path, theirs).scopes
            yield from (CodeUnit(path, scope, source) for scope in source.scopes if scope not in known)


def _likeness(old: CodeUnit, new: CodeUnit) -> tuple[float, ...]:
    same_text = _share({line.text.strip() for line in old.lines}, {line.text.strip() for line in new.lines})
    same_name = old.name == new.name
    return same_name, old.scope == new.scope, _same_shape(old, new), same_text, old.file == new.file


def _same_shape(old: CodeUnit, new: CodeUnit) -> float:
    return _share(old.source.shape(old.scope), new.source.shape(new.scope))


def _share(ours: Set[object], theirs: Set[object]) -> float:
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
