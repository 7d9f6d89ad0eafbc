"""Bytecode, kept by the contents of its source: a module is compiled once, whatever it is installed in."""

import base64
import contextlib
import hashlib
import os
import struct
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from firstbad.envs.installed import recorded_in
from firstbad.store.cache import Cache, digest

ModuleHashes = list[tuple[str, str]]  # each source's path in site-packages, and what `name_for` calls it

_STAMP = slice(4, 16)  # of a `.pyc` file: no flags, then the time and the size of its source


def name_for(source: bytes) -> str:
    """Its hash, as a wheel's RECORD spells it."""
    return base64.urlsafe_b64encode(hashlib.sha256(source).digest()).decode().rstrip("=")


class Bytecode:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._used: set[tuple[Path, str]] = set()
        self._lock = threading.Lock()

    def restore(self, site: Path, python: str) -> None:
        """Give a new environment what is known of its modules."""
        self.collect()
        for package, modules in _modules_in(site):
            self.put(site, python, package, modules)

    def used(self, site: Path, python: str) -> None:
        """Note that a run may have compiled modules here, to collect them before they are needed."""
        self._used.add((site, python))

    def collect(self) -> None:
        with self._lock:
            while self._used:
                site, python = self._used.pop()
                for package, modules in _modules_in(site):
                    self.keep(site, python, package, modules)

    def put(self, site: Path, python: str, package: str, modules: ModuleHashes) -> None:
        if not self._cache.has("bytecode", digest(python, package)):
            return
        with self._folder(python, package) as (folder, known):
            for path, name in modules:
                with contextlib.suppress(OSError):
                    if name in known and (stamp := _stamp(site / path, name)):
                        code, pyc = bytearray((folder / name).read_bytes()), _beside(site, path, python)
                        code[_STAMP] = stamp
                        Path(pyc).parent.mkdir(exist_ok=True)
                        Path(pyc).write_bytes(code)

    def keep(self, site: Path, python: str, package: str, modules: ModuleHashes) -> None:
        compiled = [(path, name) for path, name in modules if os.path.exists(_beside(site, path, python))]  # noqa: PTH110
        if not compiled:
            return
        with self._folder(python, package) as (folder, known):
            for path, name in compiled:
                with contextlib.suppress(OSError):
                    if name not in known and _is_current(
                        pyc := _beside(site, path, python), site / path, name
                    ):
                        os.link(pyc, folder / name)  # Python replaces such a file, and never writes to it

    @contextlib.contextmanager
    def _folder(self, python: str, package: str) -> Iterator[tuple[Path, set[str]]]:
        with self._cache.entry("bytecode", digest(python, package), lambda _: None, Path.is_dir) as folder:
            yield folder, set(os.listdir(folder))  # noqa: PTH208


def _modules_in(site: Path) -> Iterable[tuple[str, ModuleHashes]]:
    """List the modules by package, without those that a layer links to."""
    for info in site.glob("*.dist-info"):
        if not info.is_symlink():
            hashes = recorded_in(info).items()
            modules = [(path, blob.removeprefix("sha256=")) for path, blob in hashes if path.endswith(".py")]
            yield canonicalize_name(info.stem.rpartition("-")[0]), modules


def _beside(site: Path, source: str, python: str) -> str:
    folder, _, name = source.rpartition("/")
    return f"{site}/{folder}/__pycache__/{name.removesuffix('.py')}.cpython-{python.replace('.', '')}.pyc"


def _stamp(source: Path, name: str) -> bytes | None:
    """What Python expects of this file's bytecode. None if the name is not its own: a RECORD may lie."""
    status, text = source.stat(), source.read_bytes()
    return struct.pack("<III", 0, int(status.st_mtime) % 2**32, len(text)) if name_for(text) == name else None


def _is_current(pyc: str, source: Path, name: str) -> bool:
    with Path(pyc).open("rb") as file:
        return file.read(_STAMP.stop)[_STAMP] == _stamp(source, name)
