"""Which commits are likely culprits.

These are weights and never a filter: data files and C code leave no trace.
"""

import contextlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from firstbad.git.client import GitError
from firstbad.git.layout import NATIVE_SOURCE
from firstbad.git.repository import Diff, FileChange, Repository

Executed = dict[str, dict[str, tuple[str, ...]]]

# A commit weighs the sum of what holds for it.
ANY_COMMIT = 0.002
IN_THE_PACKAGE = 0.01
IN_AN_IMPORTED_FILE = 0.03
AT_ITS_TOP_LEVEL = 0.05
IN_AN_EXECUTED_FUNCTION = 0.2
IN_LOADED_NATIVE_CODE = 1.0
IN_A_LINE_RUN_ON_ONE_SIDE = 1.0  # grows slowly with the number of such lines
IN_A_FUNCTION_OF_THE_TRACEBACK = 3.0
IN_A_LINE_OF_THE_TRACEBACK = 6.0
NAMED_BY_THE_ERROR = 6.0
IN_REACHED_NATIVE_CODE = 10  # such commits together, as a multiple of all other weights

_SHORTEST_LINE = 8  # `else:` and `return` are everywhere
_MOST_UNDONE = 3


@dataclass(frozen=True)
class BoundaryClues:
    """What the script did on the two sides of a boundary. Paths are installed paths."""

    old: Executed
    new: Executed
    imported: frozenset[str]
    frames: tuple[tuple[str, str, str], ...]
    message: str


def weigh(repository: Repository, tip: str, floor: Iterable[str], clues: BoundaryClues) -> dict[str, float]:
    revisions = (tip, "--not", *floor)
    ran = clues.old.keys() | clues.new.keys() | {file for file, _, _ in clues.frames}
    tops = {path.split("/")[0] for path in clues.imported | ran}
    native = any(not path.endswith(".py") for path in clues.imported)
    weights, read, blobs = {}, {}, set[str]()
    for header, changes in repository.changes(*revisions):
        weight = ANY_COMMIT
        for change in changes:
            installed = installed_path(change.path, tops)
            if native and NATIVE_SOURCE.search(change.path):
                weight = max(weight, IN_LOADED_NATIVE_CODE)
            elif installed in clues.imported or installed in ran:
                weight = max(weight, IN_AN_IMPORTED_FILE)
                read[change.path] = installed
                blobs.update(_blobs(change))
            elif installed:
                weight = max(weight, IN_THE_PACKAGE)
        weights[header.split()[0]] = weight
    if read:
        repository.git.fetch_blobs(blobs)
        score = _Score(clues, read)
        with contextlib.suppress(GitError):  # a mirror may lack a blob; the guess so far will do
            for sha, diffs in repository.diffs(*revisions, paths=read):
                weights[sha] += score(diffs)
    return weights


def with_candidates(weights: dict[str, float], scores: Mapping[str, float]) -> dict[str, float]:
    """Give most of the weight to the commits that changed the compiled code which the script reaches."""
    whole, best = sum(weights.values()), max(scores.values(), default=0)
    # The square favours the likeliest. A poor best score claims little.
    shares = {sha: score**2 for sha, score in scores.items() if sha in weights}
    scale = IN_REACHED_NATIVE_CODE * best * whole / (sum(shares.values()) or 1)
    return weights | {sha: weights[sha] + scale * share for sha, share in shares.items()}


def undoing(repository: Repository, culprit: str, tip: str, imported: Iterable[str]) -> list[str]:
    """Later commits that take back much of the culprit, newest first. The bug may have gone there."""
    tops = {path.split("/")[0] for path in imported}
    changed = (change for _, changes in repository.changes("-1", culprit) for change in changes)
    paths = {change.path for change in changed if not tops or installed_path(change.path, tops)}
    if not paths or culprit == tip:
        return []
    later = ("--ancestry-path", f"{culprit}..{tip}")
    if repository.git.partial:
        touching = (c for _, changes in repository.changes(*later) for c in changes if c.path in paths)
        repository.git.fetch_blobs(blob for change in touching for blob in _blobs(change))
    found = []
    with contextlib.suppress(GitError):
        added, removed = _net(
            diff for _, diffs in repository.diffs("-1", culprit, paths=paths) for diff in diffs
        )
        for sha, diffs in repository.diffs(*later, paths=paths):
            adds, removes = _net(diffs)
            restores = removed and len(adds & removed) >= len(removed) / 2
            deletes = added and len(removes & added) > len(added) / 2 and len(adds) < len(removes)
            if restores or deletes:
                found.append(sha)
    return found[:_MOST_UNDONE]


class _Score:
    def __init__(self, clues: BoundaryClues, installed: dict[str, str]) -> None:
        self.installed = installed
        old, new = _lines(clues.old), _lines(clues.new)
        self.gone, self.fresh = old - new, new - old
        self.executed = {
            (file, name) for side in (clues.old, clues.new) for file in side for name in side[file]
        }
        self.raising = {(file, name) for file, name, _ in clues.frames}
        self.raising_lines = {line for _, _, line in clues.frames if len(line) >= _SHORTEST_LINE}
        self.named = error_keywords(clues.message)

    def __call__(self, diffs: list[Diff]) -> float:
        added, removed = _net(diffs)
        functions = {(self.installed.get(diff.path), name) for diff in diffs for name in diff.functions}
        one_sided = len(added & self.fresh) + len(removed & self.gone)
        named = self.named and set(self.named.findall("\n".join(added))) != set(
            self.named.findall("\n".join(removed))
        )
        return (
            AT_ITS_TOP_LEVEL * any(diff.top_level for diff in diffs)
            + IN_AN_EXECUTED_FUNCTION * bool(functions & self.executed)
            + IN_A_LINE_RUN_ON_ONE_SIDE * math.log2(1 + one_sided)
            + IN_A_FUNCTION_OF_THE_TRACEBACK * bool(functions & self.raising)
            + IN_A_LINE_OF_THE_TRACEBACK * bool((added | removed) & self.raising_lines)
            + NAMED_BY_THE_ERROR * bool(named)
        )


def error_keywords(message: str) -> re.Pattern[str] | None:
    """The names that an error quotes, and its longest run of plain words."""
    names = re.findall(r"['\"`](\w{5,})['\"`]", message)
    phrases = sorted(re.findall(r"[A-Za-z]+(?: [A-Za-z]+){2,}", message), key=len)[-1:]
    words = [re.escape(text[:40]) for text in (*names, *phrases)]
    return re.compile("|".join(words)) if words else None


def _lines(executed: Executed) -> set[str]:
    every = (line for functions in executed.values() for lines in functions.values() for line in lines)
    return {line for line in every if len(line) >= _SHORTEST_LINE}


def _net(diffs: Iterable[Diff]) -> tuple[set[str], set[str]]:
    """Lines added and lines removed, less those that only moved."""
    added, removed = set[str](), set[str]()
    for diff in diffs:
        added |= diff.added
        removed |= diff.removed
    return added - removed - {""}, removed - added - {""}


def installed_path(path: str, tops: set[str]) -> str:
    """`src/acme/io.py` is installed as `acme/io.py`. Empty for a file outside the package."""
    parts = path.split("/")
    starts = [n for n, part in enumerate(parts) if part in tops]
    if len(starts) > 1 and parts[starts[1] - 1] == "src":  # acme/src/acme, in a repository of many packages
        del starts[0]
    return "/".join(parts[starts[0] :]) if starts else ""


def _blobs(change: FileChange) -> list[str]:
    return [blob for blob in (change.old, change.new) if blob]
