"""Carries a cure to another version, as `git revert` would, but through moves, renames and rewordings.

A hunk is looked for in its own function alone, since two bugs often have the very same line in two functions.
"""

import difflib
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from firstbad.cause.comparison import Files, Install
from firstbad.cause.cure import Cure, Edit
from firstbad.cause.moves import Moves, Place, renames
from firstbad.cause.outline import compiles
from firstbad.cause.source import Line, Match, Scope, Source, names_in, source_of

Changes = dict[tuple[int, bool], str]  # by line number: text to put before it (False), or in its stead (True)


@dataclass(frozen=True)
class Hunk:
    """One run of changed lines, or a whole file that is added, deleted or binary."""

    file: str  # where it was at the boundary
    edit: Edit = field(repr=False)
    boundary: Install = field(compare=False, repr=False)
    scope: Scope = ()
    lines: range | None = None  # of the failing side's `Source`; None for the whole file
    cured_lines: range = range(0)

    def __hash__(self) -> int:
        return hash((self.file, self.lines, self.cured_lines))

    @functools.cached_property
    def sources(self) -> tuple[Source, Source]:
        """The failing file and the cured one."""
        failing, cured = (self.edit.failing, self.edit.cured) if self.edit.is_text else (None, None)
        return source_of(self.file, failing or b""), source_of(self.file, cured or b"")

    @functools.cached_property
    def sides(self) -> tuple[list[Line], list[Line]]:
        """The failing lines and the cured ones."""
        failing, cured = (source.lines for source in self.sources)
        if self.lines is None:
            return failing, cured
        return [failing[at] for at in self.lines], [cured[at] for at in self.cured_lines]


@dataclass(frozen=True)
class Carried:
    applied: frozenset[Hunk]  # those whose failing lines this version still has
    files: Files  # what to write into the version to undo those


def hunks_of(cure: Cure, failing: Install) -> tuple[Hunk, ...]:
    """Split a cure into hunks. `failing` is the boundary's failing side."""
    return tuple(hunk for edit in cure.edits if edit.failing != edit.cured for hunk in _split(edit, failing))


def carry(hunks: Sequence[Hunk], version: Install) -> Carried:
    """Undo in a version those of the hunks that it still has."""
    version.load(hunk.file for hunk in hunks if hunk.lines is not None and not _is_untouched(hunk, version))
    files: Files = {hunk.file: hunk.edit.cured for hunk in hunks if _fits_whole(hunk, version)}
    applied = {hunk for hunk in hunks if _fits_whole(hunk, version)}
    by_file = defaultdict(list)
    for site in _sites((hunk for hunk in hunks if hunk.lines is not None), version):
        by_file[site.place.file].append(site)
    for file, sites in by_file.items():
        if (fitting := _clear_fits(sites)) and not _is_garbled(fitting):
            files[file] = _changed(fitting)
            applied.update(site.hunk for site in fitting)
    return Carried(frozenset(applied), files)


def is_rewritten(
    lost: Collection[Hunk], version: Install, new: Sequence[Hunk], *, same_error_class: bool
) -> bool:
    """Whether a version that still fails only rewrote a bug, rather than mend it and bring another.

    The `lost` hunks fitted its parent. `new` is the cure between the cured parent and the version, if any.
    """
    sites = list(_sites(lost, version))
    nearby = [site for site in sites if any(map(site.holds, new))]
    telling = [site for site in sites if any(line.is_code for side in site.hunk.sides for line in side)]
    if telling and all(site.is_mended for site in telling) and new and not nearby:
        return False
    if any(site.has_remains for site in (nearby if new else sites)):
        return True
    return same_error_class and (not new or bool(nearby) or len(sites) < len(lost))


def words_of(hunks: Iterable[Hunk]) -> set[str]:
    """The identifiers that hunks add or remove."""
    words: set[str] = set()
    for hunk in hunks:
        failing, cured = ({name.strip(".=") for name in names_in(side)} for side in hunk.sides)
        words |= failing ^ cured
    return words


def _split(edit: Edit, boundary: Install) -> Iterator[Hunk]:
    whole = Hunk(edit.file, edit, boundary)
    if not (edit.is_text and edit.failing and edit.cured):
        yield whole
        return
    failing, cured = whole.sides
    old, new = ([(line.scope, line.text) for line in side] for side in (failing, cured))
    for kind, start, stop, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            continue
        ours = _by_scope(failing, range(start, stop), cured[max(first - 1, 0) : last + 1])
        theirs = _by_scope(cured, range(first, last), failing[max(start - 1, 0) : stop + 1])
        while ours or theirs:
            is_ours = ours and (not theirs or ours[0][0] == theirs[0][0] or ours[0][0] not in dict(theirs))
            scope = (ours if is_ours else theirs)[0][0]
            removed, added = (
                side.pop(0)[1] if side and side[0][0] == scope else 0 for side in (ours, theirs)
            )
            yield Hunk(
                edit.file, edit, boundary, scope, range(start, start + removed), range(first, first + added)
            )
            start, first = start + removed, first + added


def _by_scope(lines: Sequence[Line], run: range, opposite: Sequence[Line]) -> list[tuple[Scope, int]]:
    """How many lines of a run each scope has in turn. A def that only this side has is part of its parent."""
    shared = {(), *(line.scope[: depth + 1] for line in opposite for depth in range(len(line.scope)))}

    def home(scope: Scope) -> Scope:
        return scope if scope in shared else home(scope[:-1])

    return [(scope, len([*own])) for scope, own in itertools.groupby(home(lines[at].scope) for at in run)]


def _is_untouched(hunk: Hunk, version: Install) -> bool:
    return version.hashes.get(hunk.file) == hunk.boundary.hashes.get(hunk.file)


def _fits_whole(hunk: Hunk, version: Install) -> bool:
    return hunk.lines is None and _is_untouched(hunk, version)


def _sites(hunks: Iterable[Hunk], version: Install) -> Iterator["_Site"]:
    """Each hunk in its function, if the version has that."""
    moves: dict[int, Moves] = {}
    for hunk in hunks:
        place: Place | None = Place(hunk.file, hunk.scope, hunk.sources[0])
        if place and not _is_untouched(hunk, version):
            place = moves.setdefault(id(hunk.boundary), Moves(hunk.boundary, version)).follow(place)
        # A function that the cure itself brings back is not this one under a new name.
        if place and (place.scope == hunk.scope or place.scope not in hunk.sources[1].scopes):
            yield _Site(hunk, place)


class _Site:
    """A hunk's function three ways: as it failed, with the hunk cured, and as a version has it."""

    def __init__(self, hunk: Hunk, place: Place) -> None:
        self.hunk, self.place = hunk, place
        self.origin = Place(hunk.file, hunk.scope, hunk.sources[0])
        self.run = range(len(hunk.sides[0])) if hunk.lines is None else hunk.lines
        self.is_literal = place.source is self.origin.source or (
            place.scope == hunk.scope
            and place.text == self.origin.text
            and not self.origin.source.lost_to(place.source, names_in(hunk.sides[1]))
        )

    def holds(self, hunk: Hunk) -> bool:
        """Whether a hunk of this version lies in the same function."""
        return hunk.file == self.place.file and (hunk.lines is None or hunk.scope == self.place.scope)

    @functools.cached_property
    def changes(self) -> Changes:
        """What undoes the hunk here; empty if it does not fit."""
        if self.is_literal:
            return self._literal_changes()
        view = self._view
        if not any(line.is_code for side in self.hunk.sides for line in side) or view.is_cured:
            return {}
        return view.replacement() if view.removed else view.insertion()

    def _literal_changes(self) -> Changes:
        """What undoes the hunk in a function that is to the letter the boundary's."""
        shift = 0
        if self.place.source is not self.origin.source:
            pairs = zip(self.origin.numbers, self.place.numbers, strict=False)
            shift = min((abs(ours - self.run.start), theirs - ours) for ours, theirs in pairs)[1]
        cured = "".join(line.text for line in self.hunk.sides[1])
        return {(self.run.start + shift, False): cured} | {(at + shift, True): "" for at in self.run}

    @property
    def is_mended(self) -> bool:
        """Whether the place is back in its good form."""
        view = self._view
        start, stop = view.run.start, view.run.start + len(view.added)
        wanted = view.cured[start:stop] or view.cured[max(start - 1, 0) : start + 1]
        return view.is_cured or (not self.changes and bool(_occurrences(wanted, view.current)))

    @property
    def has_remains(self) -> bool:
        """Whether some telling line that the culprit added is still there."""
        view = self._view
        return any(
            at in view.aligned and view.failing[at] not in view.cured and len(line.names) > 0
            for at, line in zip(view.run, view.removed, strict=True)
        )

    @functools.cached_property
    def _view(self) -> "_View":
        return _View(self)


class _View:
    """The lines of a site that bear on its hunk, in the version's names, as keys to compare."""

    def __init__(self, site: _Site) -> None:
        origin, place, hunk = site.origin, site.place, site.hunk
        self.lines, depth = place.source.lines, len(origin.scope)
        names = renames(origin, place, names_in(hunk.sides[1]))
        self.text = [line.renamed(names) for line in hunk.sides[1]]
        self.added = [line for line in self.text if line.is_code]

        def inner(line: Line) -> Scope:
            return tuple(names.get(name, name) for name in line.scope[depth:])

        touched = {(), *(inner(line) for side in hunk.sides for line in side)}
        ours = origin.outline(lambda line: inner(line) in touched)
        self.numbers = place.outline(lambda line: line.scope[len(place.scope) :] in touched)
        self.old = [origin.source.lines[at].renamed(names) for at in ours]
        self.run = range(*(sum(at < edge for at in ours) for edge in (site.run.start, site.run.stop)))
        self.removed = self.old[self.run.start : self.run.stop]
        match = _loosest_match(self.removed, self.added)

        def key(line: Line, scope: Scope, home: Place) -> Hashable:
            return scope, line.keys[match], len(line.indent) - home.indent if match is Match.EXACT else 0

        self.failing = [key(line, inner(line), origin) for line in self.old]
        self.cured = self.failing.copy()
        self.cured[self.run.start : self.run.stop] = [key(line, inner(line), origin) for line in self.added]
        self.current = [
            key(self.lines[at], self.lines[at].scope[len(place.scope) :], place) for at in self.numbers
        ]
        whole = [line.renamed(names) for line in hunk.sources[1].lines_of(hunk.scope) if line.is_code]
        self.wholly_cured = [key(line, inner(line), origin) for line in whole if inner(line) in touched]
        blocks = difflib.SequenceMatcher(None, self.failing, self.current, False).get_matching_blocks()
        self.aligned = {a + step: self.numbers[b + step] for a, b, size in blocks for step in range(size)}
        # Lines that stand only once are the hunk's, wherever in the function they went.
        own = self.failing[self.run.start : self.run.stop]
        counts = [_occurrences(own, side) for side in (self.wholly_cured, self.failing, self.current)]
        self.is_unique = list(map(len, counts)) == [0, 1, 1]
        if self.is_unique:
            self.aligned |= zip(self.run, self.numbers[counts[2][0] :], strict=False)

    @functools.cached_property
    def is_cured(self) -> bool:
        """Whether the version has the new lines, or is no nearer to the failing side than to the cured."""
        if self.is_unique:
            return False
        if self.wholly_cured == self.current:
            return True
        wanted, has = Counter(self.cured), Counter(self.current)
        missing = wanted - Counter(self.failing)
        if missing and not self.removed and all(has[key] >= wanted[key] for key in missing):
            return True
        return _distance(self.cured, self.current) <= _distance(self.failing, self.current)

    def replacement(self) -> Changes:
        if not all(at in self.aligned for at in self.run):
            return {}
        numbers = [self.aligned[at] for at in self.run]
        if [line.indent for line in self.removed] == [line.indent for line in self.added]:
            return {
                (number, True): _indented([line], line, self.lines[number])
                for number, line in zip(numbers, self.added, strict=True)
            }
        # What was put into a block of the hunk's goes with that block.
        margin = min(len(self.lines[number].indent) for number in numbers)
        inside = [at for at in range(numbers[0], numbers[-1]) if len(self.lines[at].indent) > margin]
        text = _indented(self.text, self.removed[0], self.lines[numbers[0]])
        return {(at, True): "" for at in (*numbers, *inside)} | {(numbers[0], False): text}

    def insertion(self) -> Changes:
        before, after = self.run.start - 1, self.run.start
        if before in self.aligned:
            anchor, number = before, self.aligned[before] + 1
        elif after in self.aligned:
            anchor, number = after, self.aligned[after]
        else:
            return {}
        text = _indented(self.text, self.old[anchor], self.lines[self.aligned[anchor]])
        margin = len(_indented(self.added[:1], self.old[anchor], self.lines[self.aligned[anchor]]))
        margin -= len(self.added[0].text.lstrip(" \t"))
        for at in range(number, len(self.lines)) if anchor == before else ():  # past the anchor's own block
            if (line := self.lines[at]).is_code:
                if len(line.indent) <= margin and line.continues <= self.added[0].continues:
                    break
                number = at + 1
        return {(number, False): text}


def _loosest_match(removed: Sequence[Line], added: Sequence[Line]) -> Match:
    """The loosest way to compare lines that still tells a hunk's two sides apart."""
    is_lone = all(line.keys[Match.ERROR_CLASS] == ("raise",) for line in removed)
    for match in reversed(Match):
        if [line.keys[match] for line in removed] != [line.keys[match] for line in added]:
            return min(match, Match.MESSAGE) if is_lone else match
    return Match.EXACT


def _occurrences(run: list[Hashable], keys: list[Hashable]) -> list[int]:
    return [at for at, key in enumerate(keys) if run and key == run[0] and keys[at : at + len(run)] == run]


def _distance(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> int:
    """The fewest lines to delete and insert, which difflib does not promise. A bit stands for a line."""
    places: dict[Hashable, int] = defaultdict(int)
    for at, key in enumerate(ours):
        places[key] |= 1 << at
    unmatched = everything = (1 << len(ours)) - 1
    for key in theirs:
        hits = unmatched & places[key]
        unmatched = ((unmatched + hits) | (unmatched - hits)) & everything
    return len(theirs) - len(ours) + 2 * unmatched.bit_count()


def _indented(lines: Iterable[Line], old: Line, new: Line) -> str:
    """Lines, shifted as far as another was."""
    shift = len(new.indent) - len(old.indent)
    return "".join(
        new.indent[: max(shift, 0)] + line.text[min(max(-shift, 0), len(line.indent)) :]
        if line.text.strip()
        else line.text
        for line in lines
    )


def _clear_fits(sites: Sequence[_Site]) -> list[_Site]:
    """The sites of one file that fit, but for functions in which some hunk would then fit (again).

    Such a function repeats the hunk's lines, and it is not clear which of them are the hunk's.
    """
    fitting = [site for site in sites if site.changes]
    while unsure := {site.place.scope for site in fitting if not site.is_literal}:
        after = source_of(sites[0].place.file, _changed(fitting))
        unclear = {
            scope
            for site in sites
            if (scope := site.place.scope) in unsure and scope in after.scopes
            if _Site(site.hunk, replace(site.place, source=after)).changes
        }
        if not unclear:
            break
        fitting = [site for site in fitting if site.place.scope not in unclear]
    return fitting


def _changed(sites: Sequence[_Site]) -> bytes:
    pieces = {(at, True): [line.text] for at, line in enumerate(sites[0].place.source.lines)}
    for (at, replaces), text in (item for site in sites for item in site.changes.items()):
        pieces[at, replaces] = [text] if replaces else [*pieces.get((at, replaces), ()), text]
    texts = [text for key in sorted(pieces) for text in pieces[key] if text]
    ended = (text if text.endswith("\n") else text + "\n" for text in texts[:-1])
    return "".join((*ended, *texts[-1:])).encode(errors="surrogateescape")


_compiles = functools.lru_cache(maxsize=256)(compiles)


def _is_garbled(sites: Sequence[_Site]) -> bool:
    """Whether the changes break a file's syntax. For unchanged functions, the boundary answers."""
    place, origin = sites[0].place, sites[0].origin
    if not place.file.endswith(".py"):
        return False
    is_literal = all(site.is_literal and site.origin.file == origin.file for site in sites)
    leans_outward = any("nonlocal" in line.text for site in sites for line in site.place.lines if line.scope)
    if is_literal and not leans_outward and _compiles(_changed([_Site(s.hunk, s.origin) for s in sites])):
        return False
    return not _compiles(_changed(sites)) and _compiles(place.source.data)
