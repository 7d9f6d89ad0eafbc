"""Which releases and commits hold a traceback's lines at its line numbers."""

import ast
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from firstbad.cases.case import parse_source
from firstbad.errors import OutsideError
from firstbad.git.repository import Repository
from firstbad.index.releases import Published
from firstbad.intake.tracebacks import Frame

Reader = Callable[[Published, Sequence[str]], Mapping[str, bytes]]

_NO_LINE, _NO_FILE = 10**4, 10**6  # misfits, in lines
_FIRST_LOOK = 10  # releases, evenly spread
_AT_ONCE = 4
_BLOBS_AT_ONCE = 500
_USUAL_FOLDERS = ("", "src/", "lib/", "python/")


@dataclass(frozen=True)
class Matches:
    releases: tuple[Published, ...]  # in version order
    read: int
    among: int
    has_files: bool  # False: the index's package of this name is probably somebody else's
    trouble: str = ""  # why some could not be read


def misfit(frames: Sequence[Frame], content: bytes) -> int:
    """How many lines one file is away from these frames of it. Zero only if every frame fits."""
    if not content:
        return _NO_FILE * len(frames)
    text = content.decode(errors="replace").removeprefix("\ufeff").replace("\r\n", "\n")
    lines = text.split("\n")
    if distance := sum(_distance(frame, lines) for frame in frames):
        return distance
    tree = parse_source(text)
    return sum(not _in_function(frame, tree) for frame in frames) if tree else 0


def matching_releases(
    frames: Sequence[Frame], releases: Sequence[Published], read: Reader, *, start: int | None, budget: int
) -> Matches:
    """Reads about `budget` releases at most: a spread, those around `start`, then those near the best fits.

    Lines drift a little with each release, so the misfit shrinks towards the releases that match.
    """
    files = _by_file(frames)
    misfits: dict[int, float] = {}
    troubles: list[str] = []

    def measure(at: int) -> float:
        try:
            contents = read(releases[at], list(files))
        except OutsideError as error:
            troubles.append(error.cause)
            return math.inf
        return sum(misfit(own, contents[path]) for path, own in files.items())

    last = len(releases) - 1
    chosen = {round(n * last / (_FIRST_LOOK - 1)) for n in range(_FIRST_LOOK)} if releases else set()
    chosen |= {at for at in range(start - 1, start + 2) if 0 <= at <= last} if start is not None else set()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        while chosen:
            misfits.update(zip(chosen, pool.map(measure, chosen), strict=True))
            hopeless = min(misfits.values()) >= _NO_LINE * len(frames) and len(releases) > budget
            if hopeless or len(troubles) == len(misfits):
                break
            room = max(min(_AT_ONCE, budget - len(misfits)), 0)
            chosen = set(_worth_reading(misfits, thorough=len(releases) <= budget)[:room])
    return Matches(
        releases=tuple(releases[at] for at in sorted(misfits) if misfits[at] == 0),
        read=len(misfits) - len(troubles),
        among=len(releases),
        has_files=min(misfits.values(), default=math.inf) < _NO_FILE * len(frames),
        trouble=min(troubles, default=""),
    )


def matching_commits(frames: Sequence[Frame], repository: Repository) -> list[str]:
    """Parents first, on any ref. Each version of each file is read once, however many commits hold it."""
    files = _by_file(frames)
    places = {folder + path: path for path in files for folder in _USUAL_FOLDERS}
    if head := repository.resolve("HEAD"):
        places |= {at: path for at in repository.tree(head) for path in files if at.endswith(f"/{path}")}
    history = repository.changes("--all", "--full-history", "--", *places, merges=True)
    changes = {
        header.split()[0]: [change for change in own if change.path in places] for header, own in history
    }
    versions = sorted({(change.new, change.path) for own in changes.values() for change in own if change.new})
    fitting = set()
    for start in range(0, len(versions), _BLOBS_AT_ONCE):
        batch = versions[start : start + _BLOBS_AT_ONCE]
        blobs = repository.blobs(blob for blob, _ in batch)
        fitting |= {(blob, at) for blob, at in batch if not misfit(files[places[at]], blobs.get(blob, b""))}
    if {places[at] for _, at in fitting} != files.keys():
        return []
    fits: dict[str, frozenset[str]] = {}  # each commit's fitting files are its first parent's, adjusted
    for row in repository.git.stream("rev-list", "--all", "--topo-order", "--reverse", "--parents"):
        sha, *parents = row.decode().split()
        held = fits.get(parents[0], frozenset()) if parents else frozenset()
        for change in changes.get(sha, ()):
            held = held | {change.path} if (change.new, change.path) in fitting else held - {change.path}
        fits[sha] = held
    return [sha for sha, held in fits.items() if len({places[at] for at in held}) == len(files)]


def _worth_reading(misfits: Mapping[int, float], *, thorough: bool) -> list[int]:
    """The middles of the unread stretches, best first: the edges of a match, then the closest fits."""
    gaps = [(low, high) for low, high in itertools.pairwise(sorted(misfits)) if high - low > 1]
    if not thorough and 0 in misfits.values():
        gaps = [gap for gap in gaps if 0 in (misfits[gap[0]], misfits[gap[1]])]

    def merit(gap: tuple[int, int]) -> tuple[float, ...]:
        better, worse = sorted(misfits[at] for at in gap)
        return worse == 0, better, worse

    return [(low + high) // 2 for low, high in sorted(gaps, key=merit)]


def _by_file(frames: Sequence[Frame]) -> dict[str, list[Frame]]:
    files = defaultdict(list)
    for frame in frames:
        files[frame.path].append(frame)
    return dict(files)


def _distance(frame: Frame, lines: Sequence[str]) -> int:
    if not frame.source:
        return 0 if frame.line <= len(lines) else _NO_LINE
    pasted = _squeezed(frame.source)
    own = _squeezed(lines[frame.line - 1]) if 0 < frame.line <= len(lines) else ""
    # A page may cut a long line short, or run it together with the next.
    if own == pasted or (
        min(len(own), len(pasted)) > 12 and (own.startswith(pasted) or pasted.startswith(own))
    ):
        return 0
    word = max(frame.source.split(), key=len)  # spares squeezing every line
    found = (n for n, line in enumerate(lines, 1) if word in line and _squeezed(line) == pasted)
    return min((abs(n - frame.line) for n in found), default=_NO_LINE)


def _squeezed(line: str) -> str:
    """Remove what Markdown swallows when a traceback is pasted outside a code block."""
    return "".join(line.split()).replace("*", "").replace("_", "").replace("`", "")


def _in_function(frame: Frame, tree: ast.Module) -> bool:
    if not frame.function.isidentifier():
        return True
    return any(
        isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        and node.name.strip("_") == frame.function.strip("_")
        and min(piece.lineno for piece in (node, *node.decorator_list))
        <= frame.line
        <= (node.end_lineno or 0)
        for node in ast.walk(tree)
    )
