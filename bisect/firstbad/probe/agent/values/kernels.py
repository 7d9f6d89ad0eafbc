"""Makes one call, and tells from the symbols of torch's library which functions did its work.

Most CPU kernels are reached through a global `DispatchStub`, which holds no address until it is first used.
So the stubs that a call fills in point at the very functions that ran.
"""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import mmap
import os
import re
import struct
from typing import Any, Callable

import torch

from .replay import prepared
from .tensors import Store

_SYMTAB, _OBJECT, _FUNCTION, _FILE = 2, 1, 2, 4
_LARGEST_STUB = 256
_NATIVE = b"_ZN2at6native"


def locate(store: Store, call: dict[str, Any], kernels: list[str]) -> Callable[[], Any]:
    """`kernels` are the functions that the table of operators gives."""
    make, _ = prepared(call, store)
    library, error = None, ""
    with contextlib.suppress(OSError, StopIteration, ValueError):  # not Linux, or no symbols
        library = Library(os.path.join(os.path.dirname(torch.__file__), "lib", "libtorch_cpu.so"))
    before = library.words_in_stubs() if library else []
    try:
        make()
    except Exception as raised:
        error = str(raised)
    answer: dict[str, Any] = {"error": error}
    if library:
        answer["listed"] = list(filter(None, map(library.named, kernels)))
        filled = (now for was, now in zip(before, library.words_in_stubs()) if now != was)
        answer["ran"] = list(filter(None, map(library.at, filled)))
    return lambda: answer


class Library:
    """The symbol table of a 64-bit ELF file that this process has loaded."""

    def __init__(self, path: str) -> None:
        with open("/proc/self/maps") as maps:
            mapped = (line for line in maps if line.rstrip().endswith(os.path.basename(path)))
            self._base = int(next(mapped).partition("-")[0], 16)
        with open(path, "rb") as file:
            self._data = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        (start,), (count,) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from("<H", data, 0x3C)
        sections = list(struct.iter_unpack("<4xI16xQQI20x", data[start : start + 64 * count]))
        _, start, size, link = next(section for section in sections if section[0] == _SYMTAB)
        self._names = sections[link][1]
        self._functions: dict[int, tuple[int, int | None]] = {}  # address -> its name, and its file's
        self._stubs: list[tuple[int, int]] = []
        file_name = None
        for name, info, address, length in struct.iter_unpack("<IB3xQQ", data[start : start + size]):
            kind, is_local = info & 15, info < 16
            if kind == _FILE:
                file_name = name
            elif kind == _FUNCTION and address:
                self._functions.setdefault(address, (name, file_name if is_local else None))
            elif kind == _OBJECT and 8 <= length <= _LARGEST_STUB and self._text(name).startswith(_NATIVE):
                self._stubs.append((address, length - length % 8))

    def words_in_stubs(self) -> list[int]:
        memory = b"".join(ctypes.string_at(self._base + address, size) for address, size in self._stubs)
        return [word - self._base for (word,) in struct.iter_unpack("<Q", memory)]

    def at(self, address: int) -> dict[str, Any] | None:
        if address not in self._functions:
            return None
        name, file = self._functions[address]
        return {"symbol": self._text(name).decode(), "files": self._files(file)}

    def named(self, kernel: str) -> dict[str, Any] | None:
        """A global symbol does not say which file it came from, but its lambdas and its cold part do."""
        wanted = b"2at6native%d%s" % (len(kernel), kernel.encode())
        symbols = sorted(self._functions.values(), key=lambda symbol: symbol[0])
        starts, found = [name for name, _ in symbols], []
        for match in re.compile(wanted).finditer(self._data, self._names):
            name, file = symbols[bisect.bisect(starts, match.start() - self._names) - 1]
            if wanted in self._text(name):
                found.append((not self._text(name).endswith(b".cold"), file is None, name, file))
        if not found:
            return None
        return {"symbol": "_ZN" + wanted.decode(), "files": self._files(min(found)[3])}

    def _files(self, name: int | None) -> list[str]:
        """Return a file's name, and then each path with that name that an error message holds."""
        file = self._text(name).decode() if name else ""
        file = re.sub(r"(\.cpp)\.\w+\.cpp$", r"\1", file)  # a copy for one instruction set
        paths, at = [file] if file else [], 0
        while file and at >= 0:
            at = self._data.find(b"/%s\0" % file.encode(), at + 1, self._names)
            if at > 0:
                paths.append(self._data[self._data.rfind(b"\0", 0, at) + 1 : at + 1].decode("latin-1") + file)
        return paths

    def _text(self, offset: int) -> bytes:
        start = self._names + offset
        return self._data[start : self._data.find(b"\0", start)]
