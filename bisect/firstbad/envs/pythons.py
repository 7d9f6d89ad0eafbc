"""Finding interpreters: this one, uv's, pyenv's and PATH's, and as a last resort a download by uv."""

import functools
import os
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from firstbad.envs.recipe import Untestable
from firstbad.envs.uv import Uv
from firstbad.errors import InputError, OutsideError
from firstbad.system import processes
from firstbad.versions.moments import now
from firstbad.versions.pythons import OLDEST, minor, released

# A free-threaded build answers to python3.X too, but has other wheels and other folders.
_FREE_THREADED = re.compile(r"\+freethreaded|/3\.\d[\w.]*t(-dev)?/bin/|/python3\.\d+t$")
_IS_ORDINARY = "import sys; sys.exit('t' in sys.abiflags or sys.implementation.name != 'cpython')"


def installed_pythons() -> list[str]:
    """Every X.Y that seems to be installed, oldest first. Nothing is run, so this is quick."""
    return sorted({version for version, _ in _interpreters_found()}, key=minor)


def may_download() -> bool:
    return os.environ.get("UV_PYTHON_DOWNLOADS", "").lower() not in ("never", "manual", "false", "0")


def downloadable_pythons() -> list[str]:
    every = (f"3.{n}" for n in range(OLDEST + 1, 99))
    return [python for python in every if released(python) < now()] if may_download() else []


def find_python(python: str, uv: Uv) -> Path:
    """An absolute path, because uv reads some relative ones as versions."""
    own = uv.cache.root / "pythons"
    if found := _working(python, own):
        return found
    why = "downloads are off"
    if may_download() and not uv.indexes.offline:
        try:
            uv("python", "install", "--no-bin", "--install-dir", own, python)
        except (Untestable, OutsideError):
            why = "uv could not download it"
        if found := _working(python, own):
            return found
    raise InputError(
        f"Python {python} is not installed, and {why}.",
        f"Install it, or choose one of {', '.join(installed_pythons())} with --python.",
    )


def _working(python: str, own: Path) -> Path | None:
    paths = [path for version, path in _interpreters_found() if version == python]
    paths += own.glob(f"cpython-{python}.*/bin/python{python}")
    return next((path for path in paths if _runs(path)), None)


@functools.cache
def _runs(path: Path) -> bool:
    if path == _this_python():
        return True
    try:
        return processes.call([path, "-ISc", _IS_ORDINARY], processes.inherited(), path.parent).code == 0
    except OSError:
        return False


def _this_python() -> Path:
    return Path(sys.executable).resolve()


def _interpreters_found() -> Iterator[tuple[str, Path]]:
    if platform.python_implementation() == "CPython" and "t" not in sys.abiflags:
        yield f"3.{sys.version_info.minor}", _this_python()
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    managed = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv" / "python")
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [
        *sorted(managed.glob("cpython-3.*/bin"), reverse=True),
        *sorted(pyenv.glob("versions/3.*/bin"), reverse=True),
        # A shim exists for every version that its manager knows, and fails unless that one is active.
        *(Path(entry) for entry in os.get_exec_path() if entry and Path(entry).name != "shims"),
    ]
    for folder in folders:
        for path in _interpreters_in(folder):
            if not _free_threaded(real := path.resolve()):
                yield path.name.removeprefix("python"), real


@functools.cache
def _free_threaded(path: Path) -> bool:
    library = path.parent.parent / "lib"
    ordinary, free = (os.path.exists(library / name / "os.py") for name in (path.name, f"{path.name}t"))  # noqa: PTH110
    return bool(_FREE_THREADED.search(str(path))) or (free and not ordinary)


@functools.cache
def _interpreters_in(folder: Path) -> list[Path]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 - several times quicker in /usr/bin
    except OSError:
        return []
    return [folder / n for n in sorted(names) if re.fullmatch(r"python3\.\d+", n) and minor(n) >= OLDEST]
