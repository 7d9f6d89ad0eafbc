"""The script's working folder: a fresh copy of the folder that it lies in, for each probe.

So the script can read what lies beside it, while what it writes reaches neither the user nor a later probe.
Access times tell afterwards which files it read, whether through Python or not.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from firstbad.case import Case
from firstbad.errors import InputError
from firstbad.store.cache import digest

# Beyond this, what the script does not name is linked instead of copied.
UNNAMED_BYTES, UNNAMED_FILES = 4 * 2**20, 300
NAMED_BYTES, NAMED_FILES = 64 * 2**20, 5000
TRAVELLING_BYTES = 512 * 2**20
_NEVER = re.compile(r"\.(git|hg|nox|tox|venv|hypothesis|\w+_cache)|__pycache__|node_modules")
_LISTS_FOLDERS = re.compile(r"\b([ir]?glob|listdir|scandir|iterdir|walk)\(")
_UNREAD = (0, 1_000_000_000)  # an access time before the modification time: the next read updates it


@dataclass(frozen=True)
class Workdir:
    files: dict[str, bytes]  # by relative path; a folder's ends in a slash
    executable: frozenset[str]
    links: dict[str, str]  # too large to copy: the top-level name -> its path on this machine
    marks: dict[str, str]  # a fingerprint of each file, folder and link
    named: tuple[str, ...]  # the top-level entries that the script mentions, or all if it lists folders

    def unchanged(self, reads: dict[str, str]) -> bool:
        return reads.items() <= self.marks.items()


def snapshot(case: Case, ignored: Collection[Path] = ()) -> Workdir:
    """Read the case's folder once, so that an edit during the search cannot change it halfway."""
    listed = {_top_level(case, name) for name in case.settings.files}
    mentions = set(re.findall(r"[\w.-]+", f"{case.source} {' '.join(case.command)}"))
    mentions |= {word.partition(".")[0] for word in mentions}
    entries = [path for path in _children(case.folder) if path.name != case.script and path not in ignored]
    named = [
        path
        for path in entries
        if path.name in listed
        or {path.name, path.stem} & mentions
        or (" " in path.name and path.name in case.source)
    ]
    files = {case.script: _as_utf8(case.source)} if case.script else {}
    executable, links = set(), {}
    allowances = (
        ([path for path in named if path.name in listed], TRAVELLING_BYTES, NAMED_FILES * 10),
        ([path for path in named if path.name not in listed], NAMED_BYTES, NAMED_FILES),
        ([path for path in entries if path not in named], UNNAMED_BYTES, UNNAMED_FILES),
    )
    for group, size, count in allowances:
        for entry in group:
            found = list(itertools.islice(_walk(entry, ignored), count + 1))
            needed = sum(_size_and_time(path)[0] for path in found if path.is_file())
            if len(found) > count or needed > size:
                links[entry.name] = str(entry)
                continue
            size, count = size - needed, count - len(found)
            for path in found:
                name = path.relative_to(case.folder).as_posix()
                with contextlib.suppress(OSError):
                    files |= {f"{name}/": b""} if path.is_dir() else {name: path.read_bytes()}
                    executable |= {name} if os.access(path, os.X_OK) else set()
    marks = {name: digest(data) for name, data in files.items()}
    marks |= {name: digest([n for n in files if n.startswith(name)]) for name in files if name.endswith("/")}
    marks |= {name: _mark_of_link(Path(path), ignored) for name, path in links.items()}
    noticed = entries if _LISTS_FOLDERS.search(case.source) else named
    return Workdir(files, frozenset(executable), links, marks, tuple(path.name for path in noticed))


def unpack(workdir: Workdir, folder: Path, hidden: Collection[str], script: str | None) -> list[str]:
    """Fill the folder and say with what. `hidden` modules are left out: they would shadow the package."""
    folder.mkdir()

    def shadows(name: str) -> bool:
        if name == "src" and name in workdir.links:
            return any(Path(workdir.links[name], module).exists() for module in hidden)
        return name.removeprefix("src/").split("/")[0].removesuffix(".py") in hidden

    names = [name for name in (*workdir.files, *workdir.links) if name == script or not shadows(name)]
    for name in names:
        if name in workdir.links:
            (folder / name).symlink_to(workdir.links[name])
        elif name.endswith("/"):
            (folder / name).mkdir()
        else:
            (folder / name).write_bytes(workdir.files[name])
            if name in workdir.executable:
                (folder / name).chmod(0o755)
    for name in names:
        os.utime(folder / name, _UNREAD, follow_symlinks=False)
    return names


def files_read(workdir: Workdir, folder: Path, names: list[str]) -> dict[str, str]:
    canary = folder.parent / "canary"
    canary.write_text("x")
    os.utime(canary, _UNREAD)
    canary.read_text()
    blind = not _was_read(canary)  # a disk mounted without access times: assume that all was read
    return {name: workdir.marks[name] for name in names if blind or _was_read(folder / name)}


def _was_read(path: Path) -> bool:
    try:
        return path.lstat().st_atime != _UNREAD[0]
    except OSError:
        return True


def _as_utf8(source: str) -> bytes:
    """The script is saved again as UTF-8, so an encoding that it declares no longer holds."""
    declaration = re.compile(r"\A((?:.*\n)?[ \t]*#.*?)coding([:=])")
    return declaration.sub(r"\1saved as\2", source).encode()


def _top_level(case: Case, name: str) -> str:
    parts = Path(os.path.normpath(name)).parts
    if not parts or parts[0] in ("..", "/") or not (case.folder / name).exists():
        raise InputError(
            f"files lists {name}, which is not in {case.folder}.", "List files beside the script."
        )
    return parts[0]


def _children(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return []
    # os.path, unlike pathlib, answers False where permission is denied.
    return [
        path
        for path in paths
        if not _NEVER.fullmatch(path.name)
        and (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113
        and not os.path.exists(path / "pyvenv.cfg")  # noqa: PTH110
    ]


def _walk(path: Path, ignored: Collection[Path]) -> Iterator[Path]:
    yield path
    for child in _children(path) if path.is_dir() else ():
        if child not in ignored:
            yield from _walk(child, ignored)


def _mark_of_link(path: Path, ignored: Collection[Path]) -> str:
    found = itertools.islice(_walk(path, ignored), UNNAMED_FILES)
    return digest([(str(each), *_size_and_time(each)) for each in found])


def _size_and_time(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:  # another program's temporary file
        return 0, 0
    return status.st_size, status.st_mtime_ns
