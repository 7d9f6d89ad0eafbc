"""Pipfile.lock."""

from typing import Any

from firstbad.errors import InputError
from firstbad.pinned.entries import Entries, SkipReason

_SOURCES = {
    "editable": SkipReason.EDITABLE,
    "path": SkipReason.LOCAL,
    "file": SkipReason.URL,
} | dict.fromkeys(("git", "hg", "svn", "bzr"), SkipReason.URL)


def read_pipfile_lock(lock: dict[str, Any], file: str, entries: Entries) -> None:
    """Read the pins of a Pipfile.lock.

    Every category counts. Where they disagree `default` wins, as it does in pipenv.
    """
    try:
        requires = lock["_meta"].get("requires", {})
        python = str(requires.get("python_full_version") or requires.get("python_version", "")).split(".")[:2]
        entries.python = ".".join(python) if len(python) == 2 and "".join(python).isdecimal() else None
        for category in sorted(lock.keys() - {"_meta"}, key=lambda name: (name != "default", name)):
            for name, package in lock[category].items():
                if not entries.holds(package.get("markers")) or entries.version_of(name):
                    continue
                if why := next((why for key, why in _SOURCES.items() if package.get(key)), None):
                    entries.skip(name, why)
                elif (version := package.get("version", "")).startswith("==") and "*" not in version:
                    entries.pin(name, version.lstrip("="), f"{category} of {file}")
                else:
                    entries.skip(name, SkipReason.UNPINNED)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        detail = str(error).partition("\n")[0]
        raise InputError(
            f"{file} is a damaged lock file: {detail}.", "Write it again with pipenv lock."
        ) from None
