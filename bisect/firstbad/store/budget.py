"""Keeping the cache under its disk budget, least recently used first.

Measuring everything takes seconds. So a ledger remembers the size of each item, only new items are looked
at, and the whole is measured, and pruned, when that estimate nears the budget.
"""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from firstbad.errors import InputError
from firstbad.store.cache import Cache, delete_unused
from firstbad.store.inventory import ENTRIES, Item, added_size, arrivals, measure, sizes_by_kind
from firstbad.system.processes import POLL_SECONDS, check_cancelled
from firstbad.system.sizes import bytes_in

VARIABLE = "FIRSTBAD_CACHE_BUDGET"
DEFAULT = 30 * 10**9
_LARGEST_DOWNLOAD = 6 * 10**9  # a torch release with its CUDA libraries, which arrives in one call of uv
_SHARE_OF_DISK = 0.8  # of the space that would be free without the cache
_SHARE_OF_RECORDS = 0.05
_SLACK = 0.05  # pruning frees this share more than it must, so that it is rare
_PATIENCE = 30  # seconds to wait for running calls of uv
_RETRY_SECONDS = 120
_TRUSTED_SECONDS = 86400  # items grow unseen: bytecode, fetched commits, compiler output


def parse_size(text: str, name: str) -> int:
    """Parse a size into bytes. `name` says in errors where the text came from."""
    if (size := bytes_in(text)) is None:
        raise InputError(f"{name} is {text!r}, which is not a size.", "Give one such as 10GB or 500MB.")
    return size


@dataclass(frozen=True)
class Usage:
    sizes: Counter[str]  # by kind of item, and `records`
    freed: int = 0

    @property
    def total(self) -> int:
        return self.sizes.total()


@dataclass
class _Ledger:
    sizes: dict[str, int] = field(default_factory=dict)  # by path
    rest: int = 0  # all that is not listed there
    measured: float = field(default_factory=time.time)


class DiskBudget:
    def __init__(self, cache: Cache, size: int | None = None) -> None:
        self._cache = cache
        named = os.environ.get(VARIABLE)
        self.wanted = size if size is not None else parse_size(named, VARIABLE) if named else DEFAULT
        self._lock = threading.Lock()
        self._ledger_file = cache.root / "sizes.msgpack"
        self._ledger = self._load()
        self._left, self._pruned_at = 0, 0.0  # what the last pruning could not free, and when

    @contextlib.contextmanager
    def room(self) -> Iterator[None]:
        """Make room for a download or a build before the block, and again after it."""
        self._keep()
        yield
        self._keep()

    def limit(self, used: int) -> int:
        """The budget, or less when the disk is short."""
        return min(self.wanted, int(_SHARE_OF_DISK * (used + shutil.disk_usage(self._cache.root).free)))

    def usage(self) -> Usage:
        return self._usage(measure(self._cache.root))

    def prune(self) -> Usage:
        """Delete what is not in use until the rest fits the budget."""
        with self._turn():
            return self._prune(for_search=False)

    def _keep(self) -> None:
        with self._turn():
            estimate, grew = self._estimate()
            mark = _mark(self.limit(estimate))
            if time.time() - self._pruned_at < _RETRY_SECONDS:
                mark = max(mark, int(self._left * (1 + _SLACK)))
            if grew and time.time() - self._ledger.measured > _TRUSTED_SECONDS:
                mark //= 2
            if estimate > mark:
                self._left, self._pruned_at = self._prune(for_search=True).total, time.time()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Hold the lock for pruning.

        While one prunes, no other thread or process starts a download, so uv's cache becomes idle.
        """
        while not self._lock.acquire(timeout=POLL_SECONDS):
            check_cancelled()
        try:
            with self._cache.lock("budget"):
                yield
        finally:
            self._lock.release()

    def _estimate(self) -> tuple[int, bool]:
        known, sizes = self._ledger.sizes, {}
        for kind, path in arrivals(self._cache.root):
            if path in known:
                sizes[path] = known[path]
            elif kind not in ENTRIES or Path(path, "ready").exists():
                sizes[path] = added_size(kind, path)
        if sizes != known:
            self._save(_Ledger(sizes, self._ledger.rest, self._ledger.measured))
        return self._ledger.rest + sum(sizes.values()), not sizes.keys() <= known.keys()

    def _prune(self, *, for_search: bool) -> Usage:
        items = measure(self._cache.root)
        before = self._usage(items).total
        target = limit = self.limit(before)
        if for_search:
            target = int(_mark(limit) * (1 - _SLACK))
        if before > target:
            _trim_records(self._cache, int(limit * _SHARE_OF_RECORDS))
            spared = _newest(items) if for_search else set()
            gone = _evict(self._cache, items, self._usage(items).total - target, spared)
            items = [item for item in items if item not in gone]
        usage = self._usage(items)
        listed = {
            str(item.path): item.size
            for item in items
            if item.kind in ("archives", "pythons") or (item.path / "ready").exists()
        }
        self._save(_Ledger(listed, usage.total - sum(listed.values())))
        return Usage(usage.sizes, max(0, before - usage.total))

    def _usage(self, items: list[Item]) -> Usage:
        return Usage(sizes_by_kind(items) + Counter(records=_records_size(self._cache)))

    def _load(self) -> _Ledger:
        try:
            return msgspec.msgpack.decode(self._ledger_file.read_bytes(), type=_Ledger)
        except (OSError, ValueError):
            return _Ledger()

    def _save(self, ledger: _Ledger) -> None:
        self._ledger = ledger
        with contextlib.suppress(OSError, ValueError):  # a lost or torn ledger only costs a measurement
            self._ledger_file.write_bytes(msgspec.msgpack.encode(ledger))


def _mark(limit: int) -> int:
    """The size up to which another download still fits."""
    return limit - min(_LARGEST_DOWNLOAD, limit // 3)


def _newest(items: list[Item]) -> set[Item]:
    """Return the newest environment and the newest build.

    What was just made is about to be used, though nobody holds it yet.
    """
    groups = ([item for item in items if item.kind == kind] for kind in ("envs", "builds"))
    return {max(group, key=lambda item: item.used) for group in groups if group}


def _evict(cache: Cache, items: list[Item], excess: int, spared: set[Item]) -> set[Item]:
    """Delete the oldest items, each along with whatever was only kept for it."""
    gone: set[Item] = set()

    def drop(item: Item, as_of: float) -> int:
        if item in gone or item in spared or item.users - gone or not _delete(item, cache, trash):
            return 0
        gone.add(item)
        return item.size + sum(drop(needed, as_of) for needed in item.needs if needed.used <= as_of)

    # The second lock is uv's own, for the uv that a case's build command starts.
    locks = (cache.root / "uv.lock", cache.root / "uv" / ".lock")
    with cache.scratch() as trash, _alone(locks) as quiet:
        for item in sorted(items, key=lambda item: (item.kind != "scratch", item.used)) if quiet else ():
            if excess > 0:
                excess -= drop(item, item.used)
    return gone


def _delete(item: Item, cache: Cache, trash: Path) -> bool:
    if item.kind in (*ENTRIES, "scratch"):
        return delete_unused(item.path)
    if item.kind == "pythons" and _is_busy(cache, trash):
        return False
    try:
        # In one step: uv would install half an archive without complaint.
        item.path.rename(trash / f"{item.path.lstat().st_ino}")
    except OSError:
        return False
    for pointer in item.pointers:
        with contextlib.suppress(OSError):
            for suffix in ("", ".http", ".rev", ".lock"):
                Path(f"{pointer}{suffix}").unlink(missing_ok=True)
            pointer.parent.rmdir()
            pointer.parent.parent.rmdir()
    return True


def _is_busy(cache: Cache, trash: Path) -> bool:
    """Whether anything is being resolved, built or installed, perhaps with an interpreter just found."""
    making = (path for kind in ENTRIES for path in (cache.root / kind).glob("*/data"))
    return any(not (data.parent / "ready").exists() for data in making) or any(
        folder != trash for folder in trash.parent.iterdir()
    )


@contextlib.contextmanager
def _alone(locks: tuple[Path, ...]) -> Iterator[bool]:
    """Hold these locks exclusively, unless that takes too long: a build may keep uv busy for an hour."""
    deadline = time.monotonic() + _PATIENCE

    def acquire(descriptor: int) -> bool:
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            check_cancelled()
            time.sleep(POLL_SECONDS)
        return False

    with contextlib.ExitStack() as held:
        yield all(acquire(held.enter_context(lock.open()).fileno()) for lock in locks if lock.exists())


def _records_size(cache: Cache) -> int:
    size = 0
    for suffix in ("", "-wal"):
        with contextlib.suppress(OSError):
            size += (cache.root / f"records.sqlite{suffix}").stat().st_size
    return size


def _trim_records(cache: Cache, allowed: int) -> None:
    """Delete the oldest records if they take too much room.

    Outcomes are small and slow to get, so they go only when they outgrow their own share.
    """
    if _records_size(cache) <= allowed:
        return
    path = cache.root / "records.sqlite"
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as records:
        records.executescript(f"""
            DELETE FROM records WHERE rowid IN (
                SELECT id FROM (
                    SELECT rowid AS id, sum(length(value) + 100) OVER (ORDER BY stored DESC) AS newer
                    FROM records
                ) WHERE newer > {allowed // 2}
            );
            VACUUM;
            PRAGMA wal_checkpoint(TRUNCATE);
        """)
