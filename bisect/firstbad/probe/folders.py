"""Working folders for one run after another, with large files and folders copied once and only if needed."""

import contextlib
import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from firstbad.errors import InputError, OutsideError
from firstbad.probe.copies import Copy, size_of
from firstbad.probe.workdir import (
    UNASKED_BYTES,
    UNASKED_FILES,
    Workdir,
    files_read,
    put,
    reached,
    unpack_small,
)
from firstbad.store.cache import Cache


@dataclass(frozen=True)
class FilledFolder:
    workdir: Workdir
    folder: Path
    names: list[str]
    absent: list[str]  # the large entries that have only a stand-in

    def reads(self) -> dict[str, str]:
        return files_read(self.workdir, self.folder, self.names)


class Folders:
    """Provides working folders.

    Methods may be called from many threads. Runs that overlap have a copy each.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._lock = threading.Lock()
        self._held = contextlib.ExitStack()
        self._shelves: Path | None = None
        self._spare: dict[Path, list[Copy]] = defaultdict(list)
        self._is_copied: dict[Path, bool] = {}  # for each large entry on which a decision was due

    @contextlib.contextmanager
    def filled(
        self, workdir: Workdir, folder: Path, hidden: Collection[str], script: str | None
    ) -> Iterator[FilledFolder]:
        """Fill the folder for the length of the block. `hidden` modules would shadow the package."""
        names = unpack_small(workdir, folder, hidden, script)
        with self._lock:
            asked = [name for name in names if name in workdir.asked]
            if new := [name for name in asked if workdir.large[name] not in self._is_copied]:
                # A name may be mentioned by chance, so what is huge waits until a run reaches for it.
                self._is_copied |= {workdir.large[name]: True for name in workdir.affordable(new)}
            large = [name for name in names if name in workdir.large]
            copied = {name for name in large if self._is_copied.get(workdir.large[name])}
        with contextlib.ExitStack() as lent:
            for name in copied:
                lent.enter_context(self._borrow(workdir, folder, name))
            yield FilledFolder(workdir, folder, names, [name for name in large if name not in copied])

    def lacked(self, filled: FilledFolder, complaint: str) -> bool:
        """Whether a run reached for something that was not copied but now will be, so it must be repeated.

        `complaint` is what it printed, if it failed.
        """
        workdir, absent = filled.workdir, filled.absent
        missed = reached(filled.folder, absent) if absent else []
        with self._lock:
            self._is_copied |= {workdir.large[name]: True for name in missed if name in workdir.asked}
            if any(workdir.large[name] not in self._is_copied for name in missed):
                # It finds files by itself. Copying only this one might cost a run for each of the next.
                unasked = [name for name in dict.fromkeys(missed + absent) if name not in workdir.asked]
                chosen = set(workdir.affordable(unasked))
                self._is_copied |= {workdir.large[name]: name in chosen for name in unasked}
        if any(self._is_copied[workdir.large[name]] for name in missed):
            return True
        for name in missed:
            if re.search(rf"No such file.*['/]{re.escape(name)}['/]", complaint):
                raise InputError(
                    f"The script needs {name}, which was not copied for it: what it does not name is copied "
                    f"up to {UNASKED_BYTES // 2**30} GiB and {UNASKED_FILES:,} files.",
                    f"Add --files {name}, or read it by its full path.",
                )
        return False

    def close(self) -> None:
        with self._lock:
            self._held.close()
            self._shelves = None
            self._spare.clear()

    @contextlib.contextmanager
    def _borrow(self, workdir: Workdir, folder: Path, name: str) -> Iterator[None]:
        with self._lock:
            spare = self._spare[workdir.large[name]]
            copy = spare.pop() if spare else self._new_copy(name, size_of(workdir.entries(name)))
        put(copy, workdir, folder, name)
        yield
        copy.take_back(folder / name)
        spare.append(copy)

    def _new_copy(self, name: str, size: int) -> Copy:
        if size > shutil.disk_usage(self._cache.root).free:
            raise OutsideError(
                f"The disk that holds {self._cache.root} has no room for a copy of {name} "
                f"({size / 2**30:.1f} GiB).",
                "Free some space, or move it out of the script's folder and read it by its full path.",
            )
        self._shelves = self._shelves or self._held.enter_context(self._cache.scratch())
        return Copy(self._shelves / os.urandom(6).hex())
