"""What a file of pinned packages says, gathered entry by entry."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from firstbad.errors import InputError

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"

_EXTRA_TEST = re.compile(r"""\bextra\s*([=!])=\s*["']([^"']*)["']""")
_MEMBER_TEST = re.compile(r"""["']([^"']*)["']\s*(not\s+)?in\s+(extra|dependency_group)s\b""")


@dataclass(frozen=True)
class Pinned:
    pins: dict[str, str]
    """Normalised version by canonical name."""
    skipped: tuple[str, ...] = ()
    """A sentence for each entry that cannot be installed from an index. Free of addresses and paths."""
    python: str | None = None
    """X.Y, where the file says which."""
    requires_python: str | None = None
    """The interpreters that a lock file was resolved for."""
    constraints: dict[str, str] = field(default_factory=dict)
    """Pins from `-c` files for packages that nothing lists: they hold only if something needs the package."""
    local: dict[str, str] = field(default_factory=dict)
    """The packages that come from a folder or a file. Only an environment gives their paths."""


class NothingPinned(InputError):
    """A file pins nothing.

    That is no use as an end, but right for the lock file of a project with no dependencies.
    """


class SkipReason(StrEnum):
    EDITABLE = "is an editable install"
    LOCAL = "comes from a local path"
    CONDA_BUILD = "comes from a local path of conda's"
    URL = "comes from a URL or a repository"
    CONDA = "is not a Python distribution"
    UNPINNED = "is not pinned to one version"
    VERSION = "has a version that no index accepts"
    REPLACED = "is listed beside another version of the package that it belongs to"
    ELSEWHERE = "seems to be locked only for another platform or Python"
    CONFLICT = "conflicts with the rest of the lock file"


class Entries:
    """Collects a file's pins.

    `where` is always the place to name in an error, such as "line 3 of old.txt".
    """

    def __init__(self, markers: Mapping[str, str]) -> None:
        self.markers = dict(markers)
        self.python: str | None = None
        self.requires_python: str | None = None
        self._pins: dict[str, tuple[Version, str]] = {}
        self._listed: set[str] = set()
        self._skipped: dict[tuple[str, SkipReason], None] = {}
        self._verdicts: dict[str, bool] = {}
        self._local: dict[str, str] = {}

    def pin(self, name: str, version: str, where: str, *, constraint: bool = False) -> None:
        name = canonicalize_name(name, validate=True)
        try:
            parsed = Version(version)
        except ValueError:
            self.skip(name, SkipReason.VERSION)
            return
        known, known_where = self._pins.setdefault(name, (parsed, where))
        if known != parsed:
            raise InputError(
                f"{name} is pinned twice: to {known} in {known_where}, and to {parsed} in {where}.",
                "Keep the version that was installed, and one environment in each file.",
            )
        if not constraint:
            self._listed.add(name)

    @property
    def names(self) -> list[str]:
        return list(self._pins)

    def version_of(self, name: str) -> str | None:
        pin = self._pins.get(canonicalize_name(name))
        return str(pin[0]) if pin else None

    def forget(self, name: str) -> None:
        self._pins.pop(canonicalize_name(name), None)

    def skip(self, name: str, why: SkipReason) -> None:
        self.leave_out(canonicalize_name(name, validate=True), why)
        if why in (SkipReason.EDITABLE, SkipReason.LOCAL):
            self._local[canonicalize_name(name)] = ""

    def leave_out(self, subject: str, why: SkipReason) -> None:
        """Record a skipped entry that has no package name."""
        self._skipped[subject, why] = None

    def holds(self, marker: str | None, extras: Collection[str] = ()) -> bool:
        """Whether a marker is true with these extras on; a dependency group counts as "group:NAME"."""
        if not marker:
            return True
        # Lock files test several extras at once, each in its own way, so those tests are settled first.
        marker = _EXTRA_TEST.sub(
            lambda m: _constant((canonicalize_name(m[2]) in extras) == (m[1] == "=")), marker
        )
        marker = _MEMBER_TEST.sub(lambda m: _constant((_member(m[3], m[1]) in extras) != bool(m[2])), marker)
        if marker not in self._verdicts:
            self._verdicts[marker] = Marker(marker).evaluate(self.markers)
        return self._verdicts[marker]

    def finish(self, file: str) -> Pinned:
        versions = {name: str(version) for name, (version, _) in sorted(self._pins.items())}
        listed = self._listed | {name for name, why in self._skipped if why is SkipReason.UNPINNED}
        pins = {name: version for name, version in versions.items() if name in listed}
        skipped = tuple(
            f"{subject} {why}, so it was left out."
            for subject, why in self._skipped
            if not (why is SkipReason.UNPINNED and subject in pins)
        )
        if not pins:
            raise NothingPinned(
                " ".join([f"{file} pins no package that an index could supply.", *skipped[:3]]),
                "Give a lock file, or the output of `pip list` in that environment.",
            )
        constraints = {name: version for name, version in versions.items() if name not in listed}
        return Pinned(pins, skipped, self.python, self.requires_python, constraints, self._local)


def _member(kind: str, name: str) -> str:
    return ("" if kind == "extra" else "group:") + canonicalize_name(name)


def _constant(truth: bool) -> str:
    return f"os_name {'!=' if truth else '=='} 'no such system'"
