"""Bringing files back from the script's working folder, before it is deleted."""

import fnmatch
import os
from pathlib import Path

from firstbad.probe.request import Probe


def file_times(probe: Probe, folder: Path) -> dict[str, int]:
    """When each file that the probe asks for was last written. Links lead to the user's files: not those."""
    times = {}
    spans_folders = any("*" in pattern or "/" in pattern for pattern in probe.keep)
    for parent, folders, names in os.walk(folder) if probe.keep else ():
        if not spans_folders:
            folders.clear()
        for path in (Path(parent, name) for name in names):
            name = path.relative_to(folder).as_posix()
            wanted = any(fnmatch.fnmatchcase(name, pattern) for pattern in probe.keep)
            if wanted and not path.is_symlink() and path.is_file() and os.access(path, os.R_OK):
                times[name] = path.stat().st_mtime_ns
    return times


def kept_files(
    probe: Probe, folder: Path, before: dict[str, int]
) -> tuple[dict[str, bytes], tuple[str, ...]]:
    """The files that the run wrote and the probe asks for, and the names of those that did not fit."""
    kept, too_large, room = {}, [], probe.keep_bytes
    for name, _ in sorted(file_times(probe, folder).items() - before.items()):
        size = (folder / name).stat().st_size
        if size > room:
            too_large.append(name)
        else:
            kept[name] = (folder / name).read_bytes()
            room -= size
    return kept, tuple(too_large)
