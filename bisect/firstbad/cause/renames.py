"""The passing side, written with the failing side's names, so that a rename is no difference.

Renames are guessed, and may themselves be the cause. Only a run shows that the new names change nothing.
"""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence

from firstbad.cause.comparison import Comparison, Install
from firstbad.cause.moves import CodeUnit, Moves, renames
from firstbad.cause.source import Scope, SourceFile, names_in, source_of

Names = dict[str, str]  # the failing side's name for each of the passing side's


def renamed_files(comparison: Comparison) -> dict[str, bytes]:
    """Return the passing side's files in which a name changes. Every line keeps its number."""
    return _Renames(comparison).files()


def with_files(install: Install, files: Mapping[str, bytes]) -> Install:
    """Return the install with other contents for these files, which still count as changed."""

    def read(paths: Sequence[str]) -> dict[str, bytes]:
        install.load(paths)
        return {path: data for path in paths if (data := files.get(path, install.get(path))) is not None}

    return Install(install.hashes, read, install.sizes)


class _Renames:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._old, self._new = (
            {path: data for path in comparison.used if side.outline(path) and (data := side.get(path))}
            for side in (comparison.passing, comparison.failing)
        )
        moves = Moves(_narrowed(comparison.passing, self._old), _narrowed(comparison.failing, self._new))
        places = _places(self._old)
        pairs = ((place, moves.follow(place)) for place in places)
        self._changed = {old: new for old, new in pairs if not new or old.lines != new.lines}
        self._swapped = {
            (old, new): renames(old, new, set())
            for old, new in self._changed.items()
            if new and not old.scope
        }
        self._changed |= self._inferred_from_callers(places, _places(self._new))
        self._variables = {old: _variables(old, new) for old, new in self._changed.items() if new}

    def files(self) -> dict[str, bytes]:
        names: dict[tuple[str, SourceFile], dict[Scope, Names]] = {}
        for place in self._changed:  # outermost first
            scopes = names.setdefault((place.file, place.source), {})
            outer = scopes.get(place.scope[:-1], {})
            scopes[place.scope] = outer | self._shared_in(place) | self._variables.get(place, {})
        written = {path: _written(source, scopes) for (path, source), scopes in names.items()}
        return {path: data for path, data in written.items() if data != self._old[path]}

    def _inferred_from_callers(
        self, old: Sequence[CodeUnit], new: Sequence[CodeUnit]
    ) -> dict[CodeUnit, CodeUnit]:
        """Pair a function that is gone with the new one in its place, however much it changed."""
        left, came = _only_in(old, new), _only_in(new, old)
        return {
            left[was]: came[now]
            for names in self._swapped.values()
            for was, now in ((was.lstrip("."), now.lstrip(".")) for was, now in names.items())
            if was in left and now in came and left[was].kind == came[now].kind
            if not self._changed.get(left[was]) and came[now] not in self._changed.values()
        }

    def _shared_in(self, place: CodeUnit) -> Names:
        """Return the renames that hold here. A name that is still in use may mean something else."""
        new = self._changed[place]
        names = names_in(line for line in new.lines if line.scope == new.scope) if new else ()
        return {
            was: now
            for was, now in self._shared
            if was.strip(".=") not in self._words or (now in names and was not in names)
        }

    @functools.cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", b" ".join(self._new.values()).decode(errors="replace")))

    @functools.cached_property
    def _shared(self) -> list[tuple[str, str]]:
        """The renames that other functions see: of definitions, and of parameters as keywords."""
        pairs = [(old, new) for old, new in self._changed.items() if new]
        defined = {was: now for old, new in pairs if not old.scope for was, now in self._globals(old, new)}
        defined |= {old.name: new.name for old, new in pairs if old.scope and old.name != new.name}
        keywords = [
            (f"{was}=", f"{now}=")
            for place, variables in self._variables.items()
            for was, now in variables.items()
            if f"{was}=" in place.source.bound
        ]
        return [*defined.items(), *((f".{was}", f".{now}") for was, now in defined.items()), *keywords]

    def _globals(self, old: CodeUnit, new: CodeUnit) -> Iterator[tuple[str, str]]:
        versions = self._comparison.versions(new.file, old.file)
        for was, now in self._swapped[old, new].items():
            if versions and all(
                any(not definition.is_import for definition in side.binding(name))
                for side, name in ((versions.passing, was), (versions.failing, now))
            ):
                yield was, now


def _places(files: Mapping[str, bytes]) -> list[CodeUnit]:
    sources = {path: source_of(path, data) for path, data in files.items()}
    return [CodeUnit(path, scope, source) for path, source in sources.items() for scope in source.scopes]


def _only_in(places: Sequence[CodeUnit], others: Sequence[CodeUnit]) -> dict[str, CodeUnit]:
    known = {place.name for place in others}
    return {place.name: place for place in places if place.name not in known}


def _narrowed(install: Install, files: Mapping[str, bytes]) -> Install:
    return Install({path: install.hashes[path] for path in files}, lambda _: files)


def _variables(old: CodeUnit, new: CodeUnit) -> Names:
    names = renames(old, new, set()) if old.kind == "def" else {}
    return {
        was: now
        for was, now in names.items()
        if was.isidentifier() and old.scope in old.source.bound.get(was, ())
    }


def _written(source: SourceFile, names: Mapping[Scope, Names]) -> bytes:
    lines = (line.renamed(own) if (own := names.get(line.scope)) else line for line in source.lines)
    return "".join(line.text for line in lines).encode(errors="surrogateescape")
