"""Which commits changed the compiled code that a script reaches. These are leads, until one is built."""

import functools
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from firstbad.git.definitions import definitions, exported
from firstbad.git.layout import NATIVE_SOURCE
from firstbad.git.repository import FileChange, Repository

_MOST_FILES = 2000  # that are read to follow calls, where no file is known
_NOT_THE_LIBRARY = re.compile(r"(^|/)(tests?|benchmarks?|examples?|docs?)/", re.IGNORECASE)
_ONE_CALL_AWAY, _FEW_CALLS = 0.6, 8  # what a function passes on, if it uses only so many others
_IN_THE_SAME_FILE, _FARTHEST = 0.02, 0.01
_FOCUSED = 6  # definitions; a commit that changes many more is mostly about something else


@dataclass(frozen=True)
class Leads:
    """Where the script enters compiled code, each name with a weight of up to 1."""

    called: Mapping[str, float] = field(default_factory=dict)  # as Python calls them
    functions: Mapping[str, float] = field(default_factory=dict)  # as their source does
    files: tuple[str, ...] = ()  # the ends of those functions' paths; if given, nothing else is read
    words: re.Pattern[str] | None = None  # of the error


def touching(repository: Repository, tip: str, floor: Iterable[str], leads: Leads) -> dict[str, float]:
    """Score the commits that changed that code or its files, the likeliest first."""
    tree = {path: blob for path, blob in repository.tree(tip).items() if _is_wanted(path, leads)}
    if not tree or len(tree) > _MOST_FILES:
        return {}
    sources = repository.blobs(tree.values())
    outline = functools.cache(lambda path, blob: definitions(path, sources.get(blob, b"")))
    starts = dict(leads.functions)
    for name, function in (pair for path in tree for pair in exported(path, sources.get(tree[path], b""))):
        starts[function] = max(starts.get(function, 0), leads.called.get(name, 0))
    nearness = _nearness({path: outline(path, blob) for path, blob in tree.items()}, starts, leads.words)
    reached = {path for path, _ in nearness} | (tree.keys() if leads.files else set())
    commits = {
        header.split()[0]: [change for change in changes if _is_wanted(change.path, leads)]
        for header, changes in repository.changes(tip, "--not", *floor)
        if any(change.path in reached for change in changes)
    }
    read = (change for changes in commits.values() for change in changes if change.path in reached)
    sources |= repository.blobs(filter(None, (blob for change in read for blob in (change.old, change.new))))

    def score(changes: Sequence[FileChange]) -> float:
        changed = [
            nearness.get((change.path, name), 0)
            for change in changes
            if change.path in reached
            for name in {
                name
                for name, _ in outline(change.path, change.old).items()
                ^ outline(change.path, change.new).items()
            }
        ]
        breadth = max(len(changed), len(changes), _FOCUSED) / _FOCUSED
        return float(max([_IN_THE_SAME_FILE if changed else _FARTHEST, *changed]) / breadth**0.5)

    return dict(sorted(((sha, score(changes)) for sha, changes in commits.items()), key=lambda row: -row[1]))


def _is_wanted(path: str, leads: Leads) -> bool:
    if leads.files:
        return any(f"/{path}".endswith(f"/{file}") for file in leads.files)
    return bool(NATIVE_SOURCE.search(path)) and not _NOT_THE_LIBRARY.search(path)


def _nearness(
    outlines: Mapping[str, Mapping[str, str]], starts: Mapping[str, float], words: re.Pattern[str] | None
) -> dict[tuple[str, str], float]:
    """Weigh each definition, by file and name, by how directly one of the starts uses it."""
    homes = defaultdict[str, list[str]](list)
    for path, outline in outlines.items():
        for name in outline:
            homes[name].append(path)
    waiting = [(-weight, path, name) for name, weight in starts.items() if weight for path in homes[name]]
    raising = [
        (path, name)
        for path in outlines
        for name, text in outlines[path].items()
        if words and words.search(text)
    ]
    waiting += [(-1 / len(raising), *place) for place in raising]
    heapq.heapify(waiting)
    nearness: dict[tuple[str, str], float] = {}
    while waiting:
        weight, path, name = heapq.heappop(waiting)
        if (path, name) in nearness or -weight < _FARTHEST:
            continue
        nearness[path, name] = -weight
        used = [word for word in set(outlines[path][name].split()) if homes.get(word)]
        share = weight * _ONE_CALL_AWAY * min(1, _FEW_CALLS / max(len(used), 1))
        for word in used:
            for home in [path] if path in homes[word] else homes[word]:
                heapq.heappush(waiting, (share, home, word))
    return nearness
