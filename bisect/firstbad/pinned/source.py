"""Where a pinned file lies: on disk, or at a revision of a git repository."""

import os
import posixpath
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from packaging.version import VERSION_PATTERN

from firstbad.cases.text import MAX_BYTES, decode, read_text
from firstbad.errors import InputError, OutsideError

_URL = re.compile(r"[\w+.-]+://|[\w.-]+@[\w-]+\.[\w.-]+:(?!.*\.(lock|txt|toml)$)")
_DATE_OR_VERSION = re.compile(
    rf"\d{{4}}-?\d\d-?\d\d([T\ ][\d:.,\ +-]+(Z|UTC)?)? | {VERSION_PATTERN}", re.I | re.X
)
_PLAINLY_A_PATH = re.compile(r"^(\.{0,2}/|~|[a-z]:\\)|\.(txt|lock|toml|in|json|ya?ml|freeze)$", re.I)
# A colon in braces belongs to the revision, as in main@{2024-06-01 12:00}:uv.lock.
_REVISION_AND_PATH = re.compile(r"(?![./~]|[a-zA-Z]:\\)((?:[^:{]|\{[^}]*\})+):(.+)", re.S)


@dataclass(frozen=True)
class PinnedFile:
    folder: Path
    path: str
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.revision}:{self.path}" if self.revision else self.path

    def beside(self, path: str) -> "PinnedFile":
        """The file that this one includes as `path`."""
        joined = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), path.replace("\\", "/")))
        if self.revision and self.path.startswith(("./", "../")) and not joined.startswith(("/", "../")):
            joined = f"./{joined}"  # without the dot, git starts from the repository's root
        return PinnedFile(self.folder, joined, self.revision)

    def read(self) -> str:
        if re.search(r"[\0-\x1f\ud800-\udc7f\udd00-\udfff]", str(self)):
            raise InputError(f"{str(self)!r} is not the name of a file.", "Check the path.")
        if not self.revision:
            return read_text(self.folder / os.path.expanduser(self.path))  # noqa: PTH111 (never raises)
        match self._look_up(str(self)):
            case [sha, "blob", size] if int(size) <= MAX_BYTES:
                return decode(self._git("cat-file", "blob", sha), str(self))
            case [_, "blob", _]:
                raise InputError(f"{self} is larger than {MAX_BYTES // 2**20} MiB.", "Check the path.")
        if not self._look_up(f"{self.revision}^{{tree}}"):
            raise InputError(
                f"Cannot read {self}: the repository has no revision {self.revision}.",
                "Check the spelling, or fetch it first.",
            )
        raise InputError(
            f"Cannot read {self}: there is no such file at {self.revision}.",
            "As in git, the path starts at the repository's root unless it begins with ./",
        )

    def _look_up(self, name: str) -> list[str]:
        """An object's hash, type and size, or nothing. The name goes by stdin, so it is never an option."""
        answer = self._git("cat-file", "--batch-check", "--follow-symlinks", input=os.fsencode(name) + b"\n")
        found = re.fullmatch(r"([0-9a-f]+) (\w+) (\d+)\n", answer.decode(errors="replace"))
        return list(found.groups()) if found else []

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        command = ["git", "-C", str(self.folder), *arguments]
        try:
            done = subprocess.run(command, input=input, capture_output=True, check=False)
        except OSError as error:
            raise OutsideError(f"Cannot run git to read {self}: {error.strerror}.", "Install git.") from None
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
            raise InputError(
                f"Cannot read {self}: {reason}", "REV:path reads from the repository that you are in."
            )
        return done.stdout


def is_pinned_file(end: str, folder: Path) -> bool:
    """Whether an end means a file, even a missing one, and not a date, a version or a git ref."""
    # Checked first because an unquoted `pip install acme>1.0` leaves a file named 1.0 behind.
    if _DATE_OR_VERSION.fullmatch(end.strip()) or _URL.match(end):
        return False
    return _is_file(folder / end) or bool(_PLAINLY_A_PATH.search(end) or _REVISION_AND_PATH.fullmatch(end))


def locate(end: str, folder: Path) -> PinnedFile:
    if _URL.match(end):
        raise InputError("An end cannot be a URL.", "Download the file and give its path.")
    found = _REVISION_AND_PATH.fullmatch(end)
    if found and not _is_file(folder / end):
        return PinnedFile(folder, found[2], found[1])
    return PinnedFile(folder, end)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib raises on a name that is too long)
