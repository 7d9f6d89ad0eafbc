"""Writing files whole, and never over one of the user's."""

import hashlib
import itertools
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_CHECKSUMS = ".firstbad-checksums"  # of what `write_own` last wrote in a folder, as `sha256sum` lists them
_LARGEST = 64 * 2**20  # a larger file is somebody's data set


def write_whole(path: Path, text: str) -> None:
    """Write a file atomically: an interruption leaves either the old text or the new."""
    draft = path.with_name(f".firstbad-{os.getpid()}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def own_path(path: Path, recognise: Callable[[str], bool]) -> Path:
    """The path itself, or `firstbad-NAME` beside it if a file is there that firstbad did not leave so.

    A file is firstbad's if it is as `write_own` wrote it, or if `recognise` says so of its text.
    """
    checksums = _checksums(path.parent).values()

    def is_free(candidate: Path) -> bool:
        if not os.path.lexists(candidate):
            return True
        text = _text_of(candidate)
        return text is not None and (_checksum(text) in checksums or recognise(text))

    prefixes = itertools.chain(["", "firstbad-"], (f"firstbad-{n}-" for n in itertools.count(2)))
    return next(filter(is_free, (path.with_name(prefix + path.name) for prefix in prefixes)))


def write_own(path: Path, text: str) -> None:
    """Write to a path that `own_path` gave, so that it knows the file next time."""
    write_whole(path, text)
    checksums = _checksums(path.parent) | {path.name: _checksum(_text_of(path) or "")}
    lines = (f"{checksum}  {name}\n" for name, checksum in sorted(checksums.items()))
    write_whole(path.with_name(_CHECKSUMS), "".join(lines))


def _checksums(folder: Path) -> dict[str, str]:
    lines = (line.partition("  ") for line in (_text_of(folder / _CHECKSUMS) or "").splitlines())
    return {name: checksum for checksum, _, name in lines if name}


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _text_of(path: Path) -> str | None:
    """None for all that firstbad cannot have written. Line ends do not count, since git may change them."""
    with suppress(OSError, UnicodeError):
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= _LARGEST:
            return path.read_text("utf-8-sig")
    return None
