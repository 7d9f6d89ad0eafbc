"""The cache folder. Any number of threads and processes may share it, and any of them may be killed.

An entry is a folder `KIND/KEY`. It counts only once its `ready` file exists, whoever uses it holds a shared
lock on the folder, and whoever deletes it must get that lock exclusively. Locks die with their process.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from firstbad.errors import InputError, OutsideError
from firstbad.processes import check_cancelled

FORMAT = 1


def digest(*facts: object) -> str:
    """A key for anything made of plain data."""
    return hashlib.sha256(msgspec.msgpack.encode(facts, order="sorted")).hexdigest()[:24]


def default_root() -> Path:
    if named := os.environ.get("FIRSTBAD_CACHE_DIR"):
        return Path(named).expanduser().resolve()
    import platformdirs

    return platformdirs.user_cache_path("firstbad").resolve()


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or default_root()
        try:
            (self.root / "scratch").mkdir(parents=True, exist_ok=True)
            self._check_format()
        except OSError as error:
            raise OutsideError(
                f"Cannot use the cache in {self.root}: {error.strerror}.",
                "Set FIRSTBAD_CACHE_DIR to a folder that you can write to.",
            ) from None

    @contextlib.contextmanager
    def entry(self, kind: str, key: str, make: Callable[[Path], object]) -> Iterator[Path]:
        """Hold an entry's contents, which `make` fills first if nobody has."""
        folder = self.root / kind / key
        data = folder / "data"
        with _held(folder):
            with self.lock(folder / "making"):
                if not ((folder / "ready").exists() and data.is_dir()):
                    (folder / "ready").unlink(missing_ok=True)
                    remove(data)
                    data.mkdir()
                    try:
                        make(data)
                    except BaseException:
                        remove(data)
                        raise
                (folder / "ready").touch()  # also the time of last use
            yield data

    def has(self, kind: str, key: str) -> bool:
        return (self.root / kind / key / "ready").exists()

    def discard(self, data: Path) -> None:
        """Have an entry made again at its next use."""
        (data.parent / "ready").unlink(missing_ok=True)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for the length of the block."""
        folder = Path(tempfile.mkdtemp(dir=self.root / "scratch"))
        with _held(folder):
            try:
                yield folder
            finally:
                remove(folder)

    def sweep_scratch(self) -> None:
        """Delete what killed runs left."""
        for folder in (self.root / "scratch").iterdir():
            delete_unused(folder)

    @contextlib.contextmanager
    def lock(self, name: str | Path, *, shared: bool = False) -> Iterator[None]:
        with (self.root / f"{name}.lock").open("a") as file:
            _acquire(file.fileno(), fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            yield

    def _check_format(self) -> None:
        marker = self.root / "format"
        found = marker.read_text(errors="replace").strip() if marker.exists() else ""
        if not found.isdecimal():
            marker.write_text(f"{FORMAT}\n")
        elif int(found) > FORMAT:
            raise InputError(
                f"The cache in {self.root} has format {found}; this firstbad reads format {FORMAT}.",
                "Upgrade firstbad, or set FIRSTBAD_CACHE_DIR to another folder.",
            )


def delete_unused(folder: Path) -> bool:
    """Delete an entry or a scratch folder, unless somebody holds it."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (folder / "ready").unlink(missing_ok=True)
        remove(folder)
    except OSError:
        return False
    finally:
        os.close(descriptor)
    return True


def remove(folder: Path) -> None:
    """Delete a tree, even one that a script made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(stat.S_IRWXU)
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                if not child.is_symlink():
                    child.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[None]:
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            _acquire(descriptor, fcntl.LOCK_SH)
            if folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat()):
                yield
                return
        finally:  # otherwise it was deleted while we waited
            os.close(descriptor)


def _acquire(descriptor: int, mode: int) -> None:
    while True:
        try:
            return fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            check_cancelled()
            time.sleep(0.005)
