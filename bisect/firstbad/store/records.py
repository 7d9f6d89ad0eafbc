"""Small facts, stored the moment they are known: outcomes, resolutions, index pages, logs."""

import sqlite3
import threading
import time
from typing import Any, TypeVar

import msgspec

from firstbad.errors import OutsideError
from firstbad.store.cache import Cache, encode

T = TypeVar("T")

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS records (
        kind TEXT, key TEXT, value BLOB, stored REAL, PRIMARY KEY (kind, key)
    );
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Records:
    """Typed values by kind and key. All can be found again, so a damaged record is just a missing one."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._path = cache.root / "records.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get(self, kind: str, key: str, shape: type[T], *, max_age: float | None = None) -> T | None:
        since = 0 if max_age is None else time.time() - max_age
        rows = self._execute(
            "SELECT value FROM records WHERE kind = ? AND key = ? AND stored >= ?", kind, key, since
        )
        try:
            return msgspec.msgpack.decode(rows[0][0], type=shape) if rows else None
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            return None

    def put(self, kind: str, key: str, value: object) -> None:
        row = kind, key, encode(value), time.time()
        self._execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", *row)

    def delete(self, kind: str, key: str) -> None:
        self._execute("DELETE FROM records WHERE kind = ? AND key = ?", kind, key)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _execute(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                try:
                    return self._connect().execute(sql, values).fetchall()
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGED:
                        raise
                self._disconnect()
                for suffix in ("", "-wal", "-shm"):
                    self._path.with_name(self._path.name + suffix).unlink(missing_ok=True)
                return self._connect().execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise OutsideError(
                    f"Cannot use {self._path}: {error}.", "Free some disk space, then run the same command."
                ) from None

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            with self._cache.lock("records"):  # two processes cannot both switch a new file to WAL
                fresh = sqlite3.connect(self._path, timeout=60, isolation_level=None, check_same_thread=False)
                try:
                    fresh.executescript(_SCHEMA)
                except BaseException:
                    fresh.close()
                    raise
                self._connection = fresh
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
