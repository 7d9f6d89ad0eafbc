"""What firstbad put into the cache: how large each item is, when it was last used, and what it needs.

Only names that firstbad or uv would choose count as items, and no symbolic link is followed, so whatever
else lies in the folder is neither measured nor deleted.
"""

import contextlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from firstbad.system.processes import check_cancelled

ENTRIES = ("envs", "builds", "repos", "compiler", "bytecode")
_KEY = re.compile(r"[0-9a-f]{24}")
_SCRATCH = re.compile(r"[0-9a-f]{12}|tmp\w{8}")
_PYTHON = re.compile(r"cpython-3\.\d+\.\d+.*")
_BUCKET = re.compile(r"[a-z-]+-v\d+|\.tmp\w+")
_ANY = re.compile(r"[^.].*")


@dataclass(eq=False)
class Item:
    """A folder that is deleted whole or not at all."""

    kind: str  # one of ENTRIES, or scratch, pythons, archives (unpacked wheels) or uv (the rest of its cache)
    path: Path
    size: int = 0  # a file with several names counts for the first item that has it
    used: float = 0
    needs: set["Item"] = field(default_factory=set)
    users: set["Item"] = field(default_factory=set)  # those that need it
    pointers: list[Path] = field(default_factory=list)  # the links by which uv finds an archive

    def need(self, other: "Item") -> None:
        self.needs.add(other)
        other.users.add(self)


def arrivals(root: Path) -> Iterator[tuple[str, str]]:
    """The kind and path of each item that a download or a build adds. Quick: it only lists folders."""
    for bucket in _buckets(root):
        if "/archive-v" in bucket[len(str(root)) :]:
            yield from (("archives", path) for path in _folders(bucket, _ANY))
    yield from (("pythons", path) for path in _folders(f"{root}/pythons", _PYTHON))
    for kind in ENTRIES:
        yield from ((kind, path) for path in _folders(f"{root}/{kind}", _KEY))


def added_size(kind: str, path: str) -> int:
    """About what an item adds to the others. An environment's linked files count for their archives."""
    files = (found for _, found in _walk(path))
    return sum(_size(f) for f in files if kind != "envs" or f.st_nlink == 1 or stat.S_ISDIR(f.st_mode))


def measure(root: Path) -> list[Item]:
    """Every item. This looks at every file, which takes seconds."""
    scratch = (("scratch", path) for path in _folders(f"{root}/scratch", _SCRATCH))
    items = {path: Item(kind, Path(path)) for kind, path in (*arrivals(root), *scratch, *_rest_of_uv(root))}
    owners: dict[int, Item] = {}
    for folder, item in items.items():
        check_cancelled()
        for path, found in _walk(folder):
            item.used = max(item.used, found.st_ctime)  # linking to a file changes this time too
            if stat.S_ISLNK(found.st_mode):
                _note_link(item, path, items)
            if found.st_nlink == 1 or stat.S_ISDIR(found.st_mode):
                item.size += _size(found)
            elif (owner := owners.get(found.st_ino)) is None:
                owners[found.st_ino] = item
                item.size += _size(found)
            elif owner.kind == "archives" and item.kind in ("envs", "scratch"):
                item.need(owner)
        if item.kind in ENTRIES:
            with contextlib.suppress(OSError):
                item.used = (item.path / "ready").stat().st_mtime
    for item in items.values():
        if item.kind == "archives" and item.users:
            item.used = 0  # as old as the last environment that links to it
    return list(items.values())


def sizes_by_kind(items: list[Item]) -> Counter[str]:
    sizes = Counter[str]()
    for item in items:
        sizes[item.kind] += item.size
    return sizes


def _note_link(item: Item, link: str, items: dict[str, Item]) -> None:
    try:
        target = Path(os.path.normpath(Path(link).parent / Path(link).readlink()))
    except OSError:
        return
    other = next((items[str(path)] for path in (target, *target.parents) if str(path) in items), item)
    if item.kind == "uv" and other.kind == "archives":
        other.need(item)  # without its pointer, uv would download it again
        other.pointers.append(Path(link))
    elif item.kind in ("envs", "scratch") and other.kind in ("envs", "pythons") and other is not item:
        item.need(other)  # a layer's base, or an environment's interpreter


def _rest_of_uv(root: Path) -> Iterator[tuple[str, str]]:
    for bucket in _buckets(root):
        if Path(bucket).name.startswith("sdists-"):
            yield from (("uv", path) for source in _folders(bucket, _ANY) for path in _folders(source, _ANY))
        elif not Path(bucket).name.startswith("archive-"):
            yield "uv", bucket


def _buckets(root: Path) -> list[str]:
    return _folders(f"{root}/uv", _BUCKET) if (root / "uv" / "CACHEDIR.TAG").exists() else []


def _folders(parent: str, named: re.Pattern[str]) -> list[str]:
    if Path(parent).is_symlink():
        return []
    return [e.path for e in _entries(parent) if named.fullmatch(e.name) and e.is_dir(follow_symlinks=False)]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _walk(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [folder]
    while waiting:
        for entry in _entries(waiting.pop()):
            try:
                found = entry.stat(follow_symlinks=False)
            except OSError:
                continue  # a probe deleted it meanwhile
            if stat.S_ISDIR(found.st_mode):
                waiting.append(entry.path)
            yield entry.path, found


def _size(found: os.stat_result) -> int:
    return found.st_blocks * 512
