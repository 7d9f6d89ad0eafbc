"""Makes one call, and tells from the symbols of torch's library which functions did its work.

Most CPU kernels are reached through a `DispatchStub`, which has a pointer for each instruction set. A fork
points them all at functions that only report, and makes the call. What it computes then does not matter.
"""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import mmap
import os
import re
import signal
import struct
from typing import Any, Callable

import torch

from .replay import prepared
from .tensors import Store, summary

_SYMTAB, _OBJECT, _FUNCTION, _FILE = 2, 1, 2, 4
_STUB = b"_ZN2at6native12DispatchStub"
_PATIENCE = 60  # seconds


def locate(store: Store, call: dict[str, Any], kernels: list[str], raises: bool) -> Callable[[], Any]:
    """Find the compiled functions that a call runs, and summarise its inputs.

    `kernels` are the functions that the table of operators gives. This process makes the call only if it
    `raises`, for the C++ frame. Any other call might take it down.
    """
    make, names = prepared(call, store)
    inputs = {name: summary(value) for name, value in names.items() if isinstance(value, torch.Tensor)}
    library, error = None, ""
    with contextlib.suppress(OSError, StopIteration, ValueError):  # not Linux, or no symbols
        library = Library(os.path.join(os.path.dirname(torch.__file__), "lib", "libtorch_cpu.so"))
    ran = library.reached_by(make) if library else []
    try:
        if raises:
            make()
    except Exception as raised:
        error = str(raised)
    listed = list(filter(None, map(library.named, kernels))) if library else []
    return lambda: {"error": error, "listed": listed, "ran": ran, "inputs": inputs}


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
        self._pointers: list[int] = []  # where the stubs keep their functions
        file_name = None
        for name, info, address, length in struct.iter_unpack("<IB3xQQ", data[start : start + size]):
            kind, is_local = info & 15, info < 16
            if kind == _FILE:
                file_name = name
            elif kind == _FUNCTION and address:
                self._functions.setdefault(address, (name, file_name if is_local else None))
            elif kind == _OBJECT and length == 8 and self._text(name).startswith(_STUB):
                self._pointers.append(address)

    def reached_by(self, make: Callable[[], Any]) -> list[dict[str, Any]]:
        """Return the functions that a call reaches through stubs, in order."""
        reading, writing = os.pipe()
        child = os.fork()
        if child == 0:
            try:
                signal.alarm(_PATIENCE)
                torch.set_num_threads(1)
                _held = [self._divert(pointer, writing) for pointer in self._pointers]
                make()
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, "rb") as pipe:
            addresses = dict.fromkeys(map(int, pipe.read().split()))
        os.waitpid(child, 0)
        symbols = (self._functions[address] for address in addresses if address in self._functions)
        return [{"symbol": self._text(name).decode(), "files": self._files(file)} for name, file in symbols]

    def _divert(self, pointer: int, pipe: int) -> object:
        """Point a stub at a function that only reports the one that it stands in for, and return that."""
        slot = ctypes.c_uint64.from_address(self._base + pointer)
        line = b"%d\n" % (slot.value - self._base)
        report = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: os.write(pipe, line))
        if slot.value:
            slot.value = ctypes.cast(report, ctypes.c_void_p).value or 0
        return report

    def named(self, kernel: str) -> dict[str, Any] | None:
        """Return a kernel's symbol and source files.

        A global symbol does not say which file it came from, but its lambdas and its cold part do.
        """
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
