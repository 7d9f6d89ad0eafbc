"""Limit where a process may write, through Linux's Landlock, which needs no privilege.

Landlock does not cover a file's mode, owner and times, nor files that are open already.
As a program, it runs a command so limited: `landlock.py PATH... -- COMMAND...`
"""

from __future__ import annotations

import ctypes
import os
import stat
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # remove, make and move entries of every type
_LIBC = ctypes.CDLL(None, use_errno=True)


def available() -> bool:
    """Whether the kernel has Landlock. Its first version, which forbids moving files, does not count."""
    return _version() >= 2


def allow_writes_only(paths: Iterable[str | os.PathLike[str]]) -> None:
    """From now on, this thread and its children can write only to these files and below these folders.

    Other writes fail with EACCES. Links are followed, and missing paths skipped. Each call narrows the last.
    """
    on_files = _WRITE_FILE | (_TRUNCATE if _version() >= 3 else 0)
    on_folders = on_files | _CHANGE_FOLDER
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", on_folders), 8, 0)
    try:
        for path in paths:
            try:
                opened = os.open(path, os.O_PATH)
            except OSError:
                continue
            try:
                rights = on_folders if stat.S_ISDIR(os.fstat(opened).st_mode) else on_files
                _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, opened), 0)
            finally:
                os.close(opened)
        _LIBC.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _version() -> int:
    try:
        return _call(_CREATE_RULESET, 0, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def _call(*arguments: int | bytes) -> int:
    result: int = _LIBC.syscall(
        *(ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


if __name__ == "__main__":
    end = sys.argv.index("--")
    allow_writes_only(sys.argv[1:end])
    os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
