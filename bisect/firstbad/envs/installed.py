"""What one package put into an environment."""

import csv
import hashlib
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name

NATIVE_SUFFIXES = (".so", ".dylib", ".pyd")
_LARGEST_HASHED = 2**21


@dataclass(frozen=True)
class Contents:
    files: dict[str, str]  # installed path -> git blob hash; empty for compiled and very large files
    urls: tuple[tuple[str, str], ...] = ()  # the project's links, with their labels


def dist_info(site: Path, package: str) -> Path | None:
    folders = site.glob("*.dist-info")
    return next((f for f in folders if canonicalize_name(f.stem.rpartition("-")[0]) == package), None)


def recorded_files(site: Path, package: str) -> list[str]:
    """The package's files in site-packages, its metadata included."""
    info = dist_info(site, package)
    if info is None or not (info / "RECORD").exists():
        return []
    rows = csv.reader((info / "RECORD").read_text("utf-8", errors="replace").splitlines())
    return [
        row[0] for row in rows if row and not row[0].startswith(("..", "/")) and "__pycache__" not in row[0]
    ]


def code_files(site: Path, package: str) -> list[str]:
    return [path for path in recorded_files(site, package) if ".dist-info/" not in path]


def read_contents(site: Path, package: str) -> Contents:
    info = dist_info(site, package)
    if info is None:
        return Contents({})
    metadata = HeaderParser().parsestr((info / "METADATA").read_text("utf-8", errors="replace"))
    labelled = [str(line).partition(",")[::2] for line in metadata.get_all("Project-URL", [])]
    labelled += [(name, str(metadata[name])) for name in ("Home-page", "Download-URL") if metadata[name]]
    return Contents(
        files={path: _blob_hash(site / path) for path in code_files(site, package)},
        urls=tuple((label.strip(), url.strip()) for label, url in labelled),
    )


def _blob_hash(path: Path) -> str:
    if path.name.endswith(NATIVE_SUFFIXES) or not path.is_file() or path.stat().st_size > _LARGEST_HASHED:
        return ""
    data = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
