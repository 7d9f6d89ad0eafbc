"""Bringing files back from the script's working folder, before it is deleted."""

import fnmatch
import os
from pathlib import Path

from firstbad.probe.request import Probe


def file_times(probe: Probe, folder: Path) -> dict[str, int]:
    """Return when each file that the probe asks for was last written. A folder's name ends with a slash.

    A link counts only if it stays in the folder: any other may lead to the user's files.
    """
    times = {}
    spans_folders = any("*" in pattern or "/" in pattern for pattern in probe.keep)
    for parent, folders, names in os.walk(folder) if probe.keep else ():
        if not spans_folders:
            folders.clear()
        for path in (Path(parent, name) for name in (*folders, *names)):
            is_folder = path.is_dir() and not path.is_symlink()
            name = path.relative_to(folder).as_posix() + "/" * is_folder
            wanted = any(fnmatch.fnmatchcase(name, pattern) for pattern in probe.keep)
            readable = wanted and (is_folder or path.is_file()) and os.access(path, os.R_OK)
            if readable and path.resolve().is_relative_to(folder.resolve()):
                times[name] = path.stat().st_mtime_ns
    return times


def kept_files(
    probe: Probe, folder: Path, before: dict[str, int]
) -> tuple[dict[str, bytes], tuple[str, ...]]:
    """The files that the run wrote and the probe asks for, and the names of those that did not fit."""
    kept, too_large, room = {}, [], probe.keep_bytes
    for name, _ in sorted(file_times(probe, folder).items() - before.items()):
        size = (folder / name).stat().st_size
        if name.endswith("/"):
            kept[name] = b""
        elif size > room:
            too_large.append(name)
        else:
            kept[name] = (folder / name).read_bytes()
            room -= size
    return kept, tuple(too_large)
