"""A package's releases, and what follows from their files and dates."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from firstbad.moments import shifted
from firstbad.pythons import minor


class Fit(IntEnum):
    NONE = 0
    SOURCE = 1
    WHEEL = 2


@dataclass(frozen=True)
class File:
    name: str
    uploaded: str | None = None  # some indexes do not say
    yanked: bool = False
    size: int = 0
    requires_python: str = ""
    url: str = ""  # absolute, and without credentials

    def fit(self, python: str) -> Fit:
        if not _allows(self.requires_python, python):
            return Fit.NONE
        if not self.name.endswith(".whl"):
            return Fit.SOURCE
        offered = tags.parse_tag("-".join(self.name.removesuffix(".whl").split("-")[-3:]))
        return Fit.WHEEL if offered & _supported(python) else Fit.NONE


@dataclass(frozen=True)
class Published:
    version: str
    files: tuple[File, ...]

    @functools.cached_property
    def number(self) -> Version:
        return Version(self.version)

    @property
    def uploaded(self) -> str | None:
        return min((file.uploaded for file in self.files if file.uploaded), default=None)

    @property
    def yanked(self) -> bool:
        return all(file.yanked for file in self.files)

    def fit(self, python: str) -> Fit:
        return max(file.fit(python) for file in self.files)

    def size(self, python: str) -> int:
        return max(self.files, key=lambda file: file.fit(python)).size


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def find_release(releases: Sequence[Published], text: str) -> Published | None:
    """`v0.7.1` is 0.7.1, and `2.4.1+cpu` is 2.4.1 unless the index has that very build."""
    if wanted := as_version(text):
        for spelt in (str, lambda number: number, lambda number: Version(number.public)):
            if found := [release for release in releases if spelt(release.number) == spelt(wanted)]:
                return found[0]
    return None


def candidates_among(releases: Sequence[Published], *, pre: bool) -> list[Published]:
    """Yanked releases are real history, and often the very culprit; a numbering mistake is not."""
    chosen = [r for r in releases if pre or not r.number.is_prerelease] or list(releases)
    return [release for n, release in enumerate(chosen) if not _misnumbered(release, chosen[:n])]


def last_moment(release: Published, releases: Sequence[Published]) -> str | None:
    """Just before the next higher stable release that came after it. None if it is still the newest."""
    if uploaded := release.uploaded:
        for other in releases:
            higher = other.number > release.number and not other.number.is_prerelease
            if higher and other.uploaded and other.uploaded > uploaded:
                return shifted(other.uploaded, seconds=-1)
    return None


def newest_at(releases: Sequence[Published], moment: str) -> Published | None:
    return next((r for r in reversed(releases) if r.uploaded and r.uploaded <= moment), None)


def _misnumbered(release: Published, lower: Sequence[Published]) -> bool:
    """Older than the whole series below it. One later release there would only be a backport."""
    if not (release.yanked and release.uploaded and lower):
        return False
    series = [r for r in lower if r.number.release[:2] == lower[-1].number.release[:2]]
    return all(r.uploaded and r.uploaded > release.uploaded for r in series)


@functools.cache
def _allows(requires_python: str, python: str) -> bool:
    try:
        wanted = SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True
    return f"{python}.99" in wanted or f"{python}.0" in wanted


@functools.cache
def _supported(python: str) -> frozenset[tags.Tag]:
    version, name, platforms = (3, minor(python)), f"cp3{minor(python)}", list(tags.platform_tags())
    abi = f"{name}m" if minor(python) == 7 else name
    return frozenset(
        [*tags.cpython_tags(version, [abi], platforms), *tags.compatible_tags(version, name, platforms)]
    )
