"""Have Linux pause a process's system calls on paths until we answer them, which needs no privilege."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import struct
import sys

# By name: the number on x86_64 and on aarch64, and a letter for each argument.
#   W, w  a path that is changed; w: the last link is not followed
#   R, r  a path that is only read; r: likewise
#   d  the folder that the next path starts from    o  flags of open    f  AT_ flags    -  another number
#   s  some bytes    t  two times    S, X, B  room for a stat, a statx or a link's text
#   !  the call cannot be made on another process's behalf
CALLS = {
    "open": (2, None, "Wo-"),
    "openat": (257, 56, "dWo-"),
    "creat": (85, None, "W-!"),
    "truncate": (76, 45, "W-"),
    "ftruncate": (77, 46, "d-"),
    "mkdir": (83, None, "w-"),
    "mkdirat": (258, 34, "dw-"),
    "mknod": (133, None, "w!"),
    "mknodat": (259, 33, "dw!"),
    "bind": (49, 200, "-w-!"),
    "rmdir": (84, None, "w"),
    "unlink": (87, None, "w"),
    "unlinkat": (263, 35, "dwf"),
    "rename": (82, None, "ww"),
    "renameat": (264, 38, "dwdw"),
    "renameat2": (316, 276, "dwdw-"),
    "link": (86, None, "Ww"),
    "linkat": (265, 37, "dWdw-"),
    "symlink": (88, None, "sw"),
    "symlinkat": (266, 36, "sdw"),
    "chmod": (90, None, "W-"),
    "fchmod": (91, 52, "d-"),
    "fchmodat": (268, 53, "dW-"),
    "fchmodat2": (452, 452, "dW-f"),
    "chown": (92, None, "W--"),
    "fchown": (93, 55, "d--"),
    "lchown": (94, None, "w--"),
    "fchownat": (260, 54, "dW--f"),
    "utime": (132, None, "W!"),
    "utimes": (235, None, "Wt"),
    "utimensat": (280, 88, "dWtf"),
    "setxattr": (188, 5, "Wss--"),
    "fsetxattr": (190, 7, "dss--"),
    "removexattr": (197, 14, "Ws"),
    "fremovexattr": (199, 16, "ds"),
    "stat": (4, None, "RS"),
    "lstat": (6, None, "rS"),
    "newfstatat": (262, 79, "dRSf"),
    "statx": (332, 291, "dRf-X"),
    "access": (21, None, "R-"),
    "faccessat": (269, 48, "dR-"),
    "faccessat2": (439, 439, "dR-f"),
    "readlink": (89, None, "rB-"),
    "readlinkat": (267, 78, "drB-"),
    "chdir": (80, 49, "R!"),
    "execve": (59, 221, "R!"),
}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR = -100, 0x100, 0x200
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}  # column, audit code, seccomp
_COLUMN, _ARCHITECTURE, _SECCOMP = _MACHINES.get(os.uname().machine, (0, 0, 0))
NUMBERS = {name: number for name, row in CALLS.items() for number in [row[:2][_COLUMN]] if number}
_NAMES = {number: name for name, number in NUMBERS.items()}
_UNIX_SOCKET = struct.pack("H", 1)  # how its address starts
_OPENAT2 = 437  # a filter cannot see its flags, and its callers fall back on openat
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _PAUSE, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
_KEEP_SPECULATION, _NEW_LISTENER, _IGNORE_SIGNALS = 4, 8, 32
_RECEIVE, _SEND, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.syscall.restype = ctypes.c_long


def syscall(number: int, *arguments: object) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in (number, *arguments))
    return _checked(_LIBC.syscall(*words))


def listen(*, reads: bool) -> int:
    """Pause this thread's and its children's calls that change a path or could see a link, or all of CALLS.

    Returns the descriptor on which they arrive.
    """
    if sys.platform != "linux" or not _SECCOMP or sys.maxsize < 2**32:
        raise OSError(errno.ENOSYS, "seccomp is not supported here")
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), (_RETURN, 0, 0, _ALLOW), (_LOAD, 0, 0, 0)]
    steps += [(_IF_EQUAL, 0, 1, _OPENAT2), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for name, number in NUMBERS.items():
        verdict = _verdict(CALLS[name][2], reads or name == "chdir")
        steps += [(_IF_EQUAL, 0, len(verdict), number), *verdict]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program, flags = struct.pack("HP", len(steps), ctypes.addressof(code)), _KEEP_SPECULATION | _NEW_LISTENER
    no_new_privileges, set_filter = 38, 1
    _LIBC.prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    try:
        listener = syscall(_SECCOMP, set_filter, flags | _IGNORE_SIGNALS, program)
    except OSError:  # before Linux 5.19
        listener = syscall(_SECCOMP, set_filter, flags, program)
    _LIBC.ioctl(listener, ctypes.c_ulong(_SET_FLAGS), ctypes.c_ulong(1))  # wake us on the caller's core
    return listener


def _verdict(letters: str, reads: bool) -> list[tuple[int, int, int, int]]:
    pause, allow = (_RETURN, 0, 0, _PAUSE), (_RETURN, 0, 0, _ALLOW)
    if reads or not {"o", "R"} & set(letters):
        return [pause]
    for letter, bits in (("o", WRITING | os.O_DIRECTORY | os.O_NOFOLLOW), ("f", AT_SYMLINK_NOFOLLOW)):
        if letter in letters:
            return [(_LOAD, 0, 0, 16 + 8 * letters.index(letter)), (_IF_ANY_BIT, 0, 1, bits), pause, allow]
    return [allow]


class Syscall:
    """The next paused call. It must get one answer: `proceed`, `fail` or `make`."""

    def __init__(self, listener: int) -> None:
        self._listener, notice = listener, ctypes.create_string_buffer(80)
        self._ask(_RECEIVE, notice)
        self._id, self.pid, _, self._number, _, _, *self._words = struct.unpack("QIIiIQ6q", notice.raw)
        self.name = _NAMES[self._number]
        self.letters = CALLS[self.name][2]

    def flags(self, letter: str) -> int:
        return self._words[self.letters.index(letter)] & 0xFFFFFFFF if letter in self.letters else 0

    def path(self, position: int) -> str:
        """The argument as an absolute path, or nothing if the call is about an open file."""
        text = self._read(position, 4096) if self._words[position] else b""
        if self.name == "bind":
            text = text[2 : self._words[position + 1]] if text.startswith(_UNIX_SOCKET) else b""
        path = os.fsdecode(text.partition(b"\0")[0])
        if not path or path.startswith("/"):
            return path
        has_start = self.letters[:position].endswith("d")
        start = ctypes.c_int(self._words[position - 1]).value if has_start else AT_FDCWD
        link = "cwd" if start == AT_FDCWD else f"fd/{start}"
        return os.readlink(f"/proc/{self.pid}/{link}") + "/" + path

    def open_file(self, paths: dict[int, str]) -> str:
        """The path of the open file whose mode, owner, times or attributes the call changes, if any."""
        if not re.search("chmod|chown|utime|xattr", self.name):
            return ""
        path = "".join(paths.values()) or f"/dev/fd/{self.flags('d')}"
        number = re.fullmatch(r"/(?:dev|proc/self|proc/thread-self)/fd/(\d+)", path)
        link = f"/proc/{self.pid}/fd/{number[1]}" if number else ""
        return os.readlink(link) if os.path.exists(link) else ""

    def make_on(self, path: str) -> None:
        """Make the call ourselves, on this file instead of its `open_file`."""
        if "W" in self.letters:
            return self.make({self.letters.index("W"): path})
        self._words[0] = os.open(path, os.O_RDONLY)
        try:
            return self.make({})
        finally:
            os.close(self._words[0])

    def proceed(self) -> None:
        self._answer(flags=1)

    def fail(self, code: int) -> None:
        self._answer(error=-code)

    def make(self, paths: dict[int, str]) -> None:
        """Make the call ourselves, with other paths in these positions, and hand over its result."""
        arguments: list[object] = list(self._words)
        sizes, results = {"S": 128 if _COLUMN else 144, "X": 256, "B": 4096}, {}
        for position, letter in enumerate(self.letters):
            if position in paths:
                arguments[position] = os.fsencode(paths[position])
            elif letter in "st" and self._words[position]:
                arguments[position] = self._read(position, 4096)
            elif letter in sizes:
                arguments[position] = results[position] = ctypes.create_string_buffer(sizes[letter])
        result = syscall(self._number, *arguments)
        for position, room in results.items():
            self._write(position, room.raw[: result or None])
        if "o" in self.letters:
            try:
                handover = struct.pack("QIIII", self._id, 0, result, 0, self.flags("o") & os.O_CLOEXEC)
                theirs = self._ask(_ADD_FD, handover)
            finally:
                os.close(result)
            result = theirs
        self._answer(value=result)

    def _read(self, position: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, self._words[position])
        finally:
            os.close(memory)

    def _write(self, position: int, data: bytes) -> None:
        with open(f"/proc/{self.pid}/mem", "wb", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, self._words[position])

    def _answer(self, value: int = 0, error: int = 0, flags: int = 0) -> None:
        self._ask(_SEND, struct.pack("QqiI", self._id, value, error, flags))

    def _ask(self, request: int, data: object) -> int:
        return _checked(_LIBC.ioctl(self._listener, ctypes.c_ulong(request), data))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
