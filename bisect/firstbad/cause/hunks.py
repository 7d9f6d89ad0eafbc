"""Carries a cure to another version, as `git revert` would, but through moves, renames and rewordings.

A hunk is looked for in its own function alone, since two bugs often have the very same line in two functions.
"""

import difflib
import functools
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from firstbad.cause.alignment import Alignment, LineEdits
from firstbad.cause.comparison import Files, Install
from firstbad.cause.cure import Cure, FileEdit
from firstbad.cause.moves import CodeUnit, Moves
from firstbad.cause.outline import compiles
from firstbad.cause.source import Line, Scope, SourceFile, names_in, source_of

_SIMILAR = 0.6  # the share of its names that a rewritten bug keeps


class Fate(Enum):
    """What became of a bug in a version that no longer has its lines, and still fails."""

    REWRITTEN = auto()
    MENDED = auto()  # and another came
    UNCLEAR = auto()


@dataclass(frozen=True)
class Hunk:
    """One run of changed lines, or a whole file that is added, deleted or binary."""

    file: str  # where it was at the boundary
    edit: FileEdit = field(repr=False)
    boundary: Install = field(compare=False, repr=False)
    scope: Scope = ()
    lines: range | None = None  # of the failing side's `SourceFile`; None for the whole file
    cured_lines: range = range(0)

    def __hash__(self) -> int:
        return hash((self.file, self.lines, self.cured_lines))

    @functools.cached_property
    def sources(self) -> tuple[SourceFile, SourceFile]:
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

    @property
    def is_code(self) -> bool:
        """Whether it is more than comments and blank lines, which fit only a function that is unchanged."""
        return self.lines is None or any(line.is_code for side in self.sides for line in side)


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
    applied = {hunk for hunk in hunks if hunk.lines is None and _is_untouched(hunk, version)}
    files: Files = {hunk.file: hunk.edit.cured for hunk in hunks if hunk in applied}
    by_file = defaultdict(list)
    for site in _sites((hunk for hunk in hunks if hunk.lines is not None), version):
        by_file[site.place.file].append(site)
    for file, sites in by_file.items():
        if (fitting := _clear_fits(sites)) and not _is_garbled(fitting):
            files[file] = _changed(fitting)
            applied.update(site.hunk for site in fitting)
    return Carried(frozenset(applied), files)


def rebased(hunks: Sequence[Hunk], version: Install) -> tuple[Hunk, ...]:
    """Return the hunks as they stand in a version that has them, among that version's lines."""
    files = carry(hunks, version).files
    return hunks_of(
        Cure(tuple(FileEdit(path, version.get(path), data) for path, data in files.items())), version
    )


def carried_to(cure: Cure, files: Mapping[str, bytes]) -> Cure | None:
    """The same cure for another version's copies of its files; None unless all of its code fits."""
    hunks = hunks_of(cure, _install({edit.file: edit.failing for edit in cure.edits}))
    carried = carry(hunks, _install(files))
    if any(hunk.is_code and hunk not in carried.applied for hunk in hunks):
        return None
    return Cure(tuple(FileEdit(path, files.get(path), data) for path, data in sorted(carried.files.items())))


def fate_of(
    lost: Collection[Hunk],
    version: Install,
    new: Sequence[Hunk],
    *,
    same_error_class: bool,
    same_statement: bool = False,
) -> Fate:
    """Tell whether a version that still fails only rewrote a bug, or mended it and brought another.

    The `lost` hunks fitted its parent. `new` is the cure between the cured parent and the version, if any.
    """
    lost = [hunk for hunk in lost if hunk.is_code]
    sites = list(_sites(lost, version))
    nearby = [site for site in sites if any(map(site.holds, new))]
    # A cure that needs another function too may be that of a second bug, which came with the rewrite.
    is_wider = any(hunk.scope and not any(site.holds(hunk) for site in sites) for hunk in new if hunk.is_code)
    is_wider |= _edits(lost) < _edits(new)  # or the very same lines, and more
    rewritten = Fate.UNCLEAR if is_wider else Fate.REWRITTEN
    if nearby and all(_texts(new, side) <= _texts(lost, side) for side in (0, 1)):
        return Fate.REWRITTEN  # the culprit did two things in one place, and one of them is left
    if sites and new and all(site.alignment.is_fixed() for site in sites):
        # Lines that were only added may have been written anew elsewhere in their function.
        is_anew = same_error_class and not (_texts(lost, 1) or _texts(new, 1)) and _are_similar(lost, new)
        return Fate.UNCLEAR if nearby and (is_anew or _texts(lost, 0) & _texts(new, 0)) else Fate.MENDED
    if any(site.alignment.has_remains() for site in (nearby if new else sites)):
        return rewritten
    if new and not _texts(new, 0) and not _texts(lost, 1):
        return Fate.MENDED  # one bug added lines, and the other took some away
    if not (same_error_class or (same_statement and _texts(lost, 1) & _texts(new, 1))):
        return Fate.MENDED
    if nearby or not new:
        return rewritten
    return Fate.UNCLEAR if len(sites) < len(lost) else Fate.MENDED  # its function is gone


def is_reverted_alone(hunks: Sequence[Hunk], version: Install) -> bool:
    """Whether undoing hunks in a version leaves all later changes in force.

    Undoing a move or a rename brings back a function's old copy, without what was done to it since.
    """

    def defines(hunk: Hunk, side: int) -> bool:
        return any(line.is_header for line in hunk.sides[side])

    return not any(defines(hunk, 1) for hunk in hunks) or all(
        _is_untouched(hunk, version) for hunk in hunks if defines(hunk, 0)
    )


def words_of(hunks: Iterable[Hunk]) -> set[str]:
    """The identifiers that hunks add or remove."""
    words: set[str] = set()
    for hunk in hunks:
        failing, cured = ({name.strip(".=") for name in names_in(side)} for side in hunk.sides)
        words |= failing ^ cured
    return words


def _texts(hunks: Iterable[Hunk], side: int) -> set[str]:
    return {line.text.strip() for hunk in hunks for line in hunk.sides[side] if line.is_code}


def _edits(hunks: Iterable[Hunk]) -> set[tuple[frozenset[str], ...]]:
    return {tuple(frozenset(_texts([hunk], side)) for side in (0, 1)) for hunk in hunks if hunk.is_code}


def _are_similar(*cures: Iterable[Hunk]) -> bool:
    one, other = ([name for hunk in cure for name in sorted(names_in(hunk.sides[0]))] for cure in cures)
    return difflib.SequenceMatcher(None, one, other).ratio() > _SIMILAR


def _install(files: Mapping[str, bytes | None]) -> Install:
    present = {path: data for path, data in files.items() if data is not None}
    return Install(
        {path: hashlib.sha256(data).hexdigest() for path, data in present.items()}, lambda _: present
    )


def _split(edit: FileEdit, boundary: Install) -> Iterator[Hunk]:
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


def _sites(hunks: Iterable[Hunk], version: Install) -> Iterator["_Site"]:
    """Each hunk in its function, if the version has that."""
    moves: dict[int, Moves] = {}
    for hunk in hunks:
        place: CodeUnit | None = CodeUnit(hunk.file, hunk.scope, hunk.sources[0])
        if place and not _is_untouched(hunk, version):
            place = moves.setdefault(id(hunk.boundary), Moves(hunk.boundary, version)).follow(place)
        # A function that the cure itself brings back is not this one under a new name.
        if place and (place.scope == hunk.scope or place.scope not in hunk.sources[1].scopes):
            yield _Site(hunk, place)


class _Site:
    """A hunk, and the place where a version has its function."""

    def __init__(self, hunk: Hunk, place: CodeUnit) -> None:
        self.hunk, self.place = hunk, place
        self.origin = CodeUnit(hunk.file, hunk.scope, hunk.sources[0])
        self.run = range(len(hunk.sides[0])) if hunk.lines is None else hunk.lines
        self.is_literal = place.source is self.origin.source or (
            place.scope == hunk.scope
            and place.source.text(hunk.scope) == self.origin.source.text(hunk.scope)
            and not self.origin.source.lost_to(place.source, names_in(hunk.sides[1]))
        )

    def holds(self, hunk: Hunk) -> bool:
        """Whether a hunk of this version lies in the same function."""
        return hunk.file == self.place.file and (hunk.lines is None or hunk.scope == self.place.scope)

    @functools.cached_property
    def changes(self) -> LineEdits:
        """What undoes the hunk here; empty if it does not fit."""
        if self.is_literal:
            return self._literal_changes()
        return self.alignment.changes() if self.hunk.is_code else {}

    def _literal_changes(self) -> LineEdits:
        """What undoes the hunk in a function that is to the letter the boundary's."""
        shift = 0
        if self.place.source is not self.origin.source:
            pairs = zip(self.origin.numbers, self.place.numbers, strict=False)
            shift = min((abs(ours - self.run.start), theirs - ours) for ours, theirs in pairs)[1]
        cured = "".join(line.text for line in self.hunk.sides[1])
        return {(self.run.start + shift, False): cured} | {(at + shift, True): "" for at in self.run}

    @functools.cached_property
    def alignment(self) -> Alignment:
        cured = replace(self.origin, source=self.hunk.sources[1])
        return Alignment(self.origin, self.run, cured, self.hunk.sides[1], self.place)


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
    if (
        is_literal
        and not leans_outward
        and _compiles(_changed([_Site(site.hunk, site.origin) for site in sites]))
    ):
        return False
    return not _compiles(_changed(sites)) and _compiles(place.source.data)
