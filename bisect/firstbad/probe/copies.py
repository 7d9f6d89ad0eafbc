"""Listing the user's files, and keeping a copy of those that are too large to copy anew for each run."""

import contextlib
import errno
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from firstbad.store.cache import remove

_NEVER = re.compile(r"\.(git|hg|nox|tox|venv|hypothesis|\w+_cache)|__pycache__|node_modules")
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class FileEntry(NamedTuple):
    """One of the user's files or folders, seen through any link."""

    path: Path
    mode: int
    size: int
    modified: int

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def children(folder: Path, ignored: Collection[Path]) -> list[Path]:
    """The files and folders in it, less caches, repositories and virtual environments."""
    try:
        with os.scandir(folder) as found:
            names = sorted(entry.name for entry in found if _belongs(entry))
    except OSError:
        return []
    return [path for name in names if (path := folder / name) not in ignored]


def _belongs(entry: os.DirEntry[str]) -> bool:
    with contextlib.suppress(OSError):
        wanted = entry.is_file() or (entry.is_dir() and not Path(entry, "pyvenv.cfg").exists())
        return wanted and not _NEVER.fullmatch(entry.name)
    return False


def walk(
    path: Path, ignored: Collection[Path], above: tuple[tuple[int, int], ...] = ()
) -> Iterator[FileEntry]:
    """The path, and then all that is in it."""
    try:
        status = path.stat()
    except OSError:  # another program's temporary file
        return
    if (identity := (status.st_dev, status.st_ino)) in above:  # a link that leads round in a circle
        return
    yield (entry := FileEntry(path, status.st_mode, status.st_size, status.st_mtime_ns))
    for child in children(path, ignored) if entry.is_folder else ():
        yield from walk(child, ignored, (*above, identity))


def within(path: Path, ignored: Collection[Path], size: int, count: int) -> list[FileEntry] | None:
    """All that is in a path, unless that is more than so many bytes or files."""
    found: list[FileEntry] = []
    for entry in walk(path, ignored):
        found.append(entry)
        size -= 0 if entry.is_folder else entry.size
        if size < 0 or len(found) > count:
            return None
    return found


def size_of(entries: Collection[FileEntry]) -> int:
    return sum(entry.size for entry in entries if not entry.is_folder)


def copy_file(source: Path, target: Path) -> None:
    """Copy in flat memory. A file that has vanished or cannot be read is left out."""
    try:
        shutil.copyfile(source, target)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise
    else:
        target.chmod(0o755 if os.access(source, os.X_OK) else 0o644)


class Copy:
    """A copy of one file or folder that serves run after run: only what a run changed is copied again."""

    def __init__(self, shelf: Path) -> None:
        self._shelf = shelf  # where it lies between runs
        self._made: dict[
            str, tuple[FileEntry, tuple[int, ...]]
        ] = {}  # by path below the top: from what, as what

    def put(self, place: Path, entries: list[FileEntry]) -> None:
        """Make `place` equal to the entries, which are those of one `walk`."""
        top = len(str(entries[0].path))
        wanted = {str(entry.path)[top:]: entry for entry in entries}
        if self._made:
            self._shelf.rename(place)
        for name in [name for name, (entry, _) in self._made.items() if not _same(entry, wanted.get(name))]:
            remove(Path(f"{place}{name}"))
            del self._made[name]
        for name, entry in wanted.items():
            if name and name in self._made:
                continue
            target = Path(f"{place}{name}")
            if entry.is_folder:
                target.mkdir(exist_ok=True)
            elif name not in self._made:
                copy_file(entry.path, target)
            with contextlib.suppress(FileNotFoundError):
                self._made[name] = entry, _state(target)  # of the top each time, as moving it is a change

    def take_back(self, place: Path) -> None:
        """Keep what the run left as it was."""
        made, self._made = self._made, {}

        def sift(name: str) -> Iterator[str]:
            path = f"{place}{name}"
            if name not in made or _state(path) != made[name][1]:
                remove(Path(path))
                return
            yield name
            for child in os.listdir(path) if made[name][0].is_folder else ():  # noqa: PTH208
                yield from sift(f"{name}/{child}")

        with contextlib.suppress(OSError):  # such as a run that deleted it: the next gets a new one
            kept = {name: made[name] for name in sift("")}
            place.rename(self._shelf)
            self._made = kept


def _same(old: FileEntry, new: FileEntry | None) -> bool:
    return new is not None and (old == new or (old.is_folder and new.is_folder))


def _state(path: Path | str) -> tuple[int, ...]:
    """What any change to a file changes: no program can set its ctime back."""
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
