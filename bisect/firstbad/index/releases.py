"""A package's releases, and what follows from their files and dates."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.versions.moments import shifted
from firstbad.versions.pythons import OLDEST, admits, minor

_PYTHONS = [f"3.{n}" for n in range(OLDEST, 20)]
_DAYS_UNTIL_YANKED = 180  # at most; no index says when it was


class Availability(IntEnum):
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

    def fit(self, python: str) -> Availability:
        if not _allows(self.requires_python, python):
            return Availability.NONE
        if not self.name.endswith(".whl"):
            return Availability.SOURCE
        try:
            offered = tags.parse_tag("-".join(self.name.removesuffix(".whl").split("-")[-3:]))
        except ValueError:
            return Availability.NONE
        return Availability.WHEEL if offered & _supported(python) else Availability.NONE


@dataclass(frozen=True)
class Published:
    """One build of a release. Most releases have only one; torch has `2.2.2`, `2.2.2+cpu` and more."""

    version: str
    files: tuple[File, ...]
    out_since: str | None = None  # if another build shows that the release is older than these files say

    @functools.cached_property
    def number(self) -> Version:
        return Version(self.version)

    @functools.cached_property
    def public(self) -> Version:
        """The release that this is a build of."""
        return Version(self.number.public) if self.number.local else self.number

    @property
    def uploaded(self) -> str | None:
        return self.out_since or min((file.uploaded for file in self.files if file.uploaded), default=None)

    @property
    def yanked(self) -> bool:
        return all(file.yanked for file in self.files)

    def fit(self, python: str) -> Availability:
        return max((file.fit(python) for file in self.files), default=Availability.NONE)

    def size(self, python: str) -> int:
        return max(self.files, key=lambda file: file.fit(python)).size


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:
        return None


def find_release(releases: Sequence[Published], text: str) -> Published | None:
    """`v0.7.1` is 0.7.1. `2.4.1+cpu` is that very build if it exists, and `2.4.1` the build that fits."""
    if (wanted := as_version(text)) is None:
        return None
    public = Version(wanted.public)
    builds = [release for release in releases if release.public == public]
    named = (build for build in builds if wanted.local and build.number == wanted)
    return next(named, None) or (_best_build(builds, None) if builds else None)


def release_up_to(releases: Sequence[Published], text: str) -> Published | None:
    """Return the last release that is no newer than a build which is not listed, such as a nightly one."""
    wanted = as_version(text)
    older = [release for release in releases if wanted and release.public <= Version(wanted.public)]
    return find_release(releases, str(older[-1].public)) if older else None


def candidates_among(
    releases: Sequence[Published], *, pre: bool, like: Iterable[str] = ()
) -> list[Published]:
    """One build of each release, with the label (`+cpu`) of the last version in `like` where that fits.

    Yanked releases are real history, and often the very culprit; a numbering mistake is not.
    """
    label = [None, *(number.local for number in map(as_version, like) if number)][-1]
    builds: dict[Version, list[Published]] = defaultdict(list)
    for release in [r for r in releases if pre or not r.number.is_prerelease] or releases:
        builds[release.public].append(release)
    chosen = [_best_build(group, label) for group in builds.values()]
    return [
        release
        for n, release in enumerate(chosen)
        if not (release.yanked and _misnumbered(release, chosen[:n]))
    ]


def dated_by(releases: Sequence[Published], others: Sequence[Published]) -> list[Published]:
    """Each build with the earliest upload of its release, here or among `others`."""
    first: dict[Version, str] = {}
    for release in (*releases, *others):
        if uploaded := release.uploaded:
            first[release.public] = min(uploaded, first.get(release.public, uploaded))
    return [
        r if r.uploaded == first.get(r.public) else replace(r, out_since=first[r.public]) for r in releases
    ]


def uploaded_after(releases: Sequence[Published], moment: str) -> list[Published]:
    """Return the releases uploaded after a moment.

    One without an upload time is taken to be no older than the release below it.
    """
    later, uploaded = [], ""
    for release in releases:
        if (uploaded := release.uploaded or uploaded) > moment:
            later.append(release)
    return later


def not_yet_yanked(release: Published, releases: Sequence[Published], moment: str) -> bool:
    """Whether a yanked release was still on offer then.

    It is taken to be until a higher one replaced it; if none soon did, until any other release came.
    """
    if not (uploaded := release.uploaded):
        return False
    standing = [other for other in releases if not other.yanked]
    limit, replaced = shifted(uploaded, days=_DAYS_UNTIL_YANKED), last_moment(release, standing)
    if replaced and replaced <= limit:
        return uploaded <= moment <= replaced
    return uploaded <= moment <= limit and not any(uploaded < (r.uploaded or "") <= moment for r in standing)


def last_moment(release: Published, releases: Sequence[Published]) -> str | None:
    """Return the moment just before the next higher stable release, or None if this is still the newest."""
    if uploaded := release.uploaded:
        for other in releases:
            higher = other.public > release.public and not other.number.is_prerelease
            if higher and other.uploaded and other.uploaded > uploaded:
                return shifted(other.uploaded, seconds=-1)
    return None


def newest_at(releases: Sequence[Published], moment: str) -> Published | None:
    return next((r for r in reversed(releases) if r.uploaded and r.uploaded <= moment), None)


def _best_build(builds: Sequence[Published], label: str | None) -> Published:
    def merit(build: Published) -> tuple[object, ...]:
        local = build.number.local
        fit = max(build.fit(python) for python in _PYTHONS)
        return fit, local == label, local is None, local == "cpu", build.number

    return max(builds, key=merit) if len(builds) > 1 else builds[0]


def _misnumbered(release: Published, lower: Sequence[Published]) -> bool:
    """Tell whether a release was uploaded before the whole series below it.

    One later release there would only be a backport.
    """
    if not (release.uploaded and lower):
        return False
    series = [r for r in lower if r.number.release[:2] == lower[-1].number.release[:2]]
    return all(r.uploaded and r.uploaded > release.uploaded for r in series)


@functools.cache
def _allows(requires_python: str, python: str) -> bool:
    try:
        wanted = SpecifierSet(requires_python)
        return admits(wanted, python)
    except ValueError:
        return True


@functools.cache
def _supported(python: str) -> frozenset[tags.Tag]:
    version, name, platforms = (3, minor(python)), f"cp3{minor(python)}", list(tags.platform_tags())
    abi = f"{name}m" if minor(python) == 7 else name
    return frozenset(
        [*tags.cpython_tags(version, [abi], platforms), *tags.compatible_tags(version, name, platforms)]
    )
