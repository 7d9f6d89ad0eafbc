"""Finding installed files that differ from their wheel.

uv links files out of its cache without checking them, so whatever changed them there (a script that wrote
through a hard link, a cleaner of old files, a power cut) would pass for the package's own behaviour.
"""

import base64
import csv
import hashlib
import os
from collections import Counter
from pathlib import Path

from firstbad.store.cache import digest


def damaged_packages(venv: Path) -> dict[str, set[str]]:
    """For each package with such files, a key for each of them as it is now."""
    records = {info: _recorded(info) for info in venv.glob("lib/python*/site-packages/*.dist-info")}
    owners = Counter(row[0] for rows in records.values() for row in rows)
    found: dict[str, set[str]] = {}
    for info, rows in records.items():
        # A wheel's metadata is unpacked about last, so only files newer than it are worth hashing.
        site, unpacked = str(info.parent), _modified(info / "METADATA")
        for path, expected, size in rows:
            if owners[path] == 1 and (state := _difference(f"{site}/{path}", expected, size, unpacked)):
                found.setdefault(info.name.partition("-")[0], set()).add(digest(info.name, path, state))
    return found


def _recorded(info: Path) -> list[list[str]]:
    """Path, hash and size of the files in site-packages. Programs are rewritten as they are installed."""
    rows = csv.reader((info / "RECORD").read_text("utf-8", "replace").splitlines())
    return [row for row in rows if len(row) == 3 and row[1].startswith("sha256=") and row[0][:2] != ".."]


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _difference(path: str, expected: str, size: str, unpacked: int) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - pathlib triples the time of this loop
        if str(status.st_size) == size and status.st_mtime_ns <= unpacked:
            return None
        with Path(path).open("rb") as file:
            hashed = base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest()).decode()
    except OSError:
        return "missing"
    return None if f"sha256={hashed}".rstrip("=") == expected.rstrip("=") else hashed
