"""The cache folder. Any number of threads and processes may share it, and any of them may be killed.

An entry is a folder `KIND/KEY`. It counts only once its `ready` file exists, whoever uses it holds a shared
lock on the folder, and whoever deletes it must get that lock exclusively. Locks die with their process.
`ready` holds the entry's seal: the fingerprint that it had when it was made.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from firstbad.errors import InputError, OutsideError
from firstbad.system.processes import check_cancelled

FORMAT = 1
_UNSEALED = ("__pycache__", ".git")


def digest(*facts: object) -> str:
    """A key for anything made of plain data."""
    return hashlib.sha256(encode(facts)).hexdigest()[:24]


def encode(value: object) -> bytes:
    """MessagePack. Bytes that were not UTF-8 in a path, an argument or a variable are spelt as escapes."""
    try:
        return msgspec.msgpack.encode(value, order="sorted")
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, builtin_types=[bytes], order="sorted")
        return msgspec.msgpack.encode(_escaped(plain))


def _escaped(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    return list(map(_escaped, value)) if isinstance(value, list | tuple) else value


def fingerprint(folder: Path) -> str:
    """Return a hash that changes when any file below the folder does.

    Bytecode and the targets of links do not count.
    """
    hashed, waiting = hashlib.sha256(), [str(folder)]
    while waiting:
        try:
            for entry in sorted(os.scandir(waiting.pop()), key=lambda entry: entry.name):
                if entry.name in _UNSEALED:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                else:
                    found = entry.stat(follow_symlinks=False)
                    hashed.update(os.fsencode(f"{entry.path} {found.st_size} {found.st_mtime_ns}"))
        except OSError:
            hashed.update(b"missing")
    return hashed.hexdigest()


def default_root() -> Path:
    if named := os.environ.get("FIRSTBAD_CACHE_DIR"):
        return Path(named).expanduser().resolve()
    import platformdirs

    return platformdirs.user_cache_path("firstbad").resolve()


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or default_root()
        self._checked: set[Path] = set()
        try:
            (self.root / "scratch").mkdir(parents=True, exist_ok=True)
            self._check_format()
        except OSError as error:
            raise OutsideError(
                f"Cannot use the cache in {self.root}: {error.strerror}.",
                "Set FIRSTBAD_CACHE_DIR to a folder that you can write to.",
            ) from None

    @contextlib.contextmanager
    def entry(
        self, kind: str, key: str, make: Callable[[Path], object], sound: Callable[[Path], bool] | None = None
    ) -> Iterator[Path]:
        """Hold an entry's contents, which `make` fills first if nobody has, or if they are damaged.

        Damage is looked for at the first use: by the seal or, in contents that may change, by `sound`.
        """
        folder = self.root / kind / key
        data, ready = folder / "data", folder / "ready"
        with _held(folder):
            with self.lock(folder / "making"):
                if (
                    ready.exists()
                    and data.is_dir()
                    and (data in self._checked or (sound or self._intact)(data))
                ):
                    ready.touch()  # the time of last use
                else:
                    ready.unlink(missing_ok=True)
                    remove(data)
                    data.mkdir()
                    try:
                        make(data)
                        ready.write_text("" if sound else fingerprint(data))
                    except BaseException:
                        remove(data)
                        raise
                self._checked.add(data)
            yield data

    def seal(self, data: Path) -> str:
        """The fingerprint that an entry had when it was made; empty if it has been discarded since."""
        try:
            return (data.parent / "ready").read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def _intact(self, data: Path) -> bool:
        python = data / "bin" / "python"  # an environment links to an interpreter, which may be gone
        return self.seal(data) == fingerprint(data) and (python.exists() or not python.is_symlink())

    def has(self, kind: str, key: str) -> bool:
        return (self.root / kind / key / "ready").exists()

    def discard(self, data: Path) -> None:
        """Have an entry made again at its next use."""
        (data.parent / "ready").unlink(missing_ok=True)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for the length of the block."""
        folder = self.root / "scratch" / os.urandom(6).hex()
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
        if not _still_there(descriptor, folder):
            return False
        (folder / "ready").unlink(missing_ok=True)
        remove(folder)
    except OSError:
        return False
    finally:
        os.close(descriptor)
    return True


def remove(folder: Path) -> None:
    """Delete a tree, even one that a script made read-only."""
    if folder.is_symlink() or folder.is_file():
        folder.unlink(missing_ok=True)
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
        folder.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        except NotADirectoryError:
            folder.unlink(missing_ok=True)
            continue
        try:
            _acquire(descriptor, fcntl.LOCK_SH)
            if _still_there(descriptor, folder):
                yield
                return
        finally:
            os.close(descriptor)


def _still_there(descriptor: int, folder: Path) -> bool:
    """Tell whether an open folder is still at its path.

    It may have been deleted, and even made again, before we got its lock.
    """
    try:
        return os.path.samestat(os.fstat(descriptor), folder.stat())
    except FileNotFoundError:
        return False


def _acquire(descriptor: int, mode: int) -> None:
    while True:
        try:
            return fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            check_cancelled()
            time.sleep(0.005)
