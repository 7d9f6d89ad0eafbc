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


def damaged_packages(venv: Path, receipts: Path) -> dict[str, set[str]]:
    """For each package with such files, a key for each of them as it is now."""
    records = {info: _recorded(info) for info in venv.glob("lib/python*/site-packages/*.dist-info")}
    owners = Counter(row[0] for rows in records.values() for row in rows)
    found: dict[str, set[str]] = {}
    for info, rows in records.items():
        own = [row for row in rows if owners[row[0]] == 1]
        if keys := _damage_in(info, own, receipts / digest(info.name, info.parent.parent.name)):
            found[info.name.partition("-")[0]] = keys
    return found


def _damage_in(info: Path, rows: list[list[str]], receipt: Path) -> set[str]:
    """Return a key for each damaged file of a package.

    Only files newer than the wheel's metadata, and than its last check, are worth hashing.
    """
    metadata, site, keys = info / "METADATA", str(info.parent), set()
    unpacked = metadata.stat().st_mtime_ns if metadata.exists() else 0
    since, _, until = (receipt.read_text(errors="replace") if receipt.exists() else "").partition(" ")
    checked = newest = int(until) if since == str(unpacked) and until.isdecimal() else unpacked
    for path, expected, size in rows:
        try:
            status = os.stat(f"{site}/{path}")  # noqa: PTH116 - pathlib triples the time of this loop
            if str(status.st_size) == size and status.st_mtime_ns <= checked:
                continue
            newest, state = max(newest, status.st_mtime_ns), _hashed(Path(site, path))
        except OSError:
            state = "missing"
        if f"sha256={state}".rstrip("=") != expected.rstrip("="):
            keys.add(digest(info.name, path, state))
    if newest > checked and not keys:
        receipt.parent.mkdir(exist_ok=True)
        receipt.write_text(f"{unpacked} {newest}")
    return keys


def _recorded(info: Path) -> list[list[str]]:
    """Path, hash and size of the files in site-packages. Programs are rewritten as they are installed."""
    try:
        rows = list(csv.reader((info / "RECORD").read_text("utf-8").splitlines()))
    except (OSError, ValueError, csv.Error):
        return [[f"{info.name}/RECORD", "sha256=unreadable", ""]]
    return [row for row in rows if len(row) == 3 and row[1].startswith("sha256=") and row[0][:2] != ".."]


def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest()).decode()
