"""What one package put into an environment."""

import csv
import hashlib
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name

NATIVE_SUFFIXES = (".so", ".dylib", ".pyd")
_LARGEST_HASHED = 2**21
_VENV = "../../../"  # from site-packages


@dataclass(frozen=True)
class Opaque:
    """A file that is compiled or very large, and so is not compared with git's."""

    hash: str
    size: int


@dataclass(frozen=True)
class Contents:
    files: dict[str, str]  # installed path -> git blob hash; empty for an opaque file
    urls: tuple[tuple[str, str], ...] = ()  # the project's links, with their labels
    opaque: dict[str, Opaque] = field(default_factory=dict)
    programs: dict[str, str] = field(default_factory=dict)  # as `files`, for those in the environment's `bin`

    @property
    def hashes(self) -> dict[str, str]:
        return self.files | self.programs | {path: file.hash for path, file in self.opaque.items()}


def is_compiled(path: str) -> bool:
    return path.endswith(NATIVE_SUFFIXES) or bool(re.search(r"\.so(\.\d+)+$", path))


def module_of(path: str) -> str:
    """Return the dotted name by which a compiled extension is imported."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.partition(".")[0]).replace("/", ".")


def is_program(path: str) -> bool:
    """Tell whether a path from site-packages leads to a file in the environment's `bin`."""
    return posixpath.dirname(path) == f"{_VENV}bin"


def short_path(path: str) -> str:
    """Return an installed file's path as it is shown: a program's starts at the environment."""
    return path.removeprefix(_VENV)


def blob_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def dist_info(site: Path, package: str) -> Path | None:
    folders = site.glob("*.dist-info")
    return next((f for f in folders if canonicalize_name(f.stem.rpartition("-")[0]) == package), None)


def recorded_files(site: Path, package: str) -> dict[str, str]:
    """The package's files in site-packages, its metadata included, each with the hash in its RECORD."""
    info = dist_info(site, package)
    return recorded_in(info) if info else {}


def recorded_in(info: Path) -> dict[str, str]:
    return {path: digest for path, digest in _record(info).items() if not path.startswith(("..", "/"))}


def programs(site: Path, package: str) -> list[str]:
    """Return the package's files in the environment's `bin`, by their paths from site-packages."""
    info = dist_info(site, package)
    return [path for path in (_record(info) if info else ()) if is_program(path) and (site / path).is_file()]


def _record(info: Path) -> dict[str, str]:
    if not (info / "RECORD").exists():
        return {}
    rows = csv.reader((info / "RECORD").read_text("utf-8", errors="replace").splitlines())
    return {row[0]: "".join(row[1:2]) for row in rows if row and "__pycache__" not in row[0]}


def code_files(site: Path, package: str) -> list[str]:
    return [path for path in recorded_files(site, package) if ".dist-info/" not in path]


def read_contents(home: Path, package: str, paths: Iterable[str]) -> Contents:
    """Read what a package installs. `home` is site-packages, or the tree of a commit with no packaging."""
    recorded, opaque = recorded_files(home, package), {}
    files = dict.fromkeys((*paths, *programs(home, package)), "")
    for path in filter(lambda path: (home / path).is_file(), files):
        size = (home / path).stat().st_size
        if path.endswith(NATIVE_SUFFIXES) or size > _LARGEST_HASHED:
            opaque[path] = Opaque(recorded.get(path) or blob_hash((home / path).read_bytes()), size)
        else:
            files[path] = blob_hash((home / path).read_bytes())
    info = dist_info(home, package)
    outside = {path: files.pop(path) for path in [*filter(is_program, files)]}
    return Contents(files, _links(info) if info else (), opaque, outside)


def _links(info: Path) -> tuple[tuple[str, str], ...]:
    metadata = HeaderParser().parsestr((info / "METADATA").read_text("utf-8", errors="replace"))
    labelled = [str(line).partition(",")[::2] for line in metadata.get_all("Project-URL", [])]
    labelled += [(name, str(metadata[name])) for name in ("Home-page", "Download-URL") if metadata[name]]
    return tuple((label.strip(), url.strip()) for label, url in labelled)
