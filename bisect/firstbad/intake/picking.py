"""Picking versions: those that the report states, checked against the index and against its traceback."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.git.repository import Repository
from firstbad.index.releases import Availability, Published, as_version, candidates_among, find_release
from firstbad.intake.fingerprint import Matches
from firstbad.intake.lookup import Lookup
from firstbad.intake.reading import Reading
from firstbad.intake.versions import VersionMention

_MOST_FINGERPRINTED = 4
_MOST_SHOWN = 8
_OUTSIDE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


@dataclass(frozen=True)
class Ends:
    """A guess, and the releases that a search tries if it does not hold."""

    good: str | None = None
    bad: str | None = None
    mentioned: tuple[str, ...] = ()  # newest first
    nearby: tuple[str, ...] = ()  # in case those all work, or all fail


@dataclass
class Picker:
    reading: Reading
    lookup: Lookup
    python: str | None
    findings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    _matches: dict[str, Matches] = field(default_factory=dict)

    def fingerprint(self, package: str | None) -> None:
        """Place the frames of the package, and of the few others that have the most."""
        frames = self.reading.frames
        ranked = sorted(frames, key=lambda name: (name != package, -len(frames[name])))
        for name in ranked[:_MOST_FINGERPRINTED]:
            stated = self.reading.version_of(name)
            matches = self.lookup.releases_with(frames[name], name, stated.version if stated else None)
            if matches and matches.trouble:
                self.doubts.append(f"Skipped some releases of {name}. {matches.trouble}")
            if matches and matches.read:
                self._matches[name] = matches
                fitting = abridged([release.version for release in matches.releases]) or "no release"
                self._found(name, f"{fitting} (read {matches.read} of {matches.among} releases)")

    def matched(self, package: str) -> list[Published]:
        """The releases that the traceback fits; if some of them run on the report's Python, only those."""
        releases = self._matches[package].releases if package in self._matches else ()
        return [
            release for release in releases if self.python and release.fit(self.python) != Availability.NONE
        ] or [*releases]

    def is_namesake(self, package: str) -> bool:
        """Whether the name is only a folder's, and the index's package of that name lacks its files."""
        matches = self._matches.get(package)
        return bool(matches and not matches.has_files and not self.reading.version_of(package))

    def ends(self, package: str, repository: Repository | None, *, may_clone: bool) -> Ends:
        """Guess that the reporter's version fails, and that the one mentioned before it works."""
        releases = self.lookup.releases(package)
        if releases == []:
            self.doubts.append(f"No index has {package}; name its index with --index, or search with --repo.")
        mentions, matched = self.mentions(package), self.matched(package)
        stated = self._reporters(package, mentions)
        if stated is None:
            off_index = not matched
        elif releases is None:
            off_index = is_development(stated.version)
        else:  # a checkout goes on calling itself by the last release's number
            off_index = not release_for(stated, releases) or (package in self._matches and not matched)
        if may_clone and off_index and package in self._matches and not self.is_namesake(package):
            address = self.lookup.repository_of(package)
            repository = self.lookup.open(address) if address else None
        commit = self._commit(package, repository) if repository else None
        bad = commit if commit and off_index else self._version(package, stated, matched)
        limit = as_version(stated.version) if stated and commit and off_index else as_version(bad or "")
        mentioned = _releases_among(mentions, releases)
        good = next((version for version in mentioned if limit is None or Version(version) < limit), None)
        is_known = matched or stated in self.reading.listed
        return Ends(
            good, bad, mentioned, () if is_known or not mentioned else _around(mentioned, releases or [])
        )

    def mentions(self, package: str) -> list[VersionMention]:
        """Return the versions that may be the package's. One without its name must be a release of it."""
        releases, reading = self.lookup.releases(package), self.reading

        def fits(mention: VersionMention) -> bool:
            if mention.package is None:
                return not releases or is_development(mention.version) or bool(release_for(mention, releases))
            # Its "name" may be any word that stood before the number.
            is_stray = not mention.sure and mention.version.count(".") > 1 and mention in reading.said
            return is_stray and bool(find_release(releases or [], mention.version))

        return [m for m in (*reading.listed, *reading.said) if m.package == package or fits(m)]

    def requirement(self, name: str) -> str:
        stated, matched = self.reading.version_of(name), self.matched(name)
        for cure in (mention for mention in self.reading.said if mention.package == name and mention.cure):
            self.doubts.append(f"{name} {cure.bound}{cure.version} may be a cure; see --package.")
        asked = (
            install.specifier
            for install in self.reading.installs
            if install.package == name and not install.cure
        )
        allowed = next((specifier for specifier in asked if not re.fullmatch(r"(==[^*]+)?", specifier)), "")
        with_extras = name + self.reading.extras_of(name)
        if stated and stated.bound and not matched:
            return f"{with_extras}{allowed or _specifier(stated)}"
        version = self._version(name, stated, matched)
        return f"{with_extras}=={version}" if version else with_extras + allowed

    def _reporters(self, package: str, mentions: Sequence[VersionMention]) -> VersionMention | None:
        """Return the version that is listed as installed; else the newest that the traceback allows."""
        if listed := [mention for mention in mentions if mention in self.reading.listed]:
            return listed[0]
        if matched := self.matched(package):
            mentions = [m for m in mentions if release_for(m, matched) or is_development(m.version)]
        # Of "fails with acme < 3.0" and "fixed in 3.0", the first tells more.
        return max(
            mentions,
            key=lambda m: (m.package in (package, None), Version(m.version), bool(m.bound)),
            default=None,
        )

    def _found(self, package: str, fitting: str) -> None:
        count = len(self.reading.frames[package])
        frames = f"line in {package} fits" if count == 1 else f"{count} lines in {package} fit"
        self.findings.append(f"The traceback's {frames} {fitting}.")

    def _commit(self, package: str, repository: Repository) -> str | None:
        """The newest commit that the traceback fits, on the main line if any is."""
        frames = self.reading.frames.get(package)
        commits = self.lookup.commits_with(frames, repository) if frames else None
        if not commits:
            if commits is not None:
                self._found(package, "no commit")
            return None
        head = repository.resolve("HEAD")
        mainline = set(repository.first_parents(head)) if head else set()
        on, off = [sha for sha in commits if sha in mainline], [sha for sha in commits if sha not in mainline]
        places = (("on the main line", on), ("on other refs", off))
        self._found(package, ", and ".join(_commits(shas, where) for where, shas in places if shas))
        return (on or off)[-1]

    def _version(self, name: str, stated: VersionMention | None, matched: Sequence[Published]) -> str | None:
        """The version to install: what the report states if it can be had, or else the nearest thing."""
        if stated is None:
            return matched[-1].version if matched else None
        releases, said = self.lookup.releases(name), f"{name} {stated.bound}{stated.version}"
        if not releases:
            if is_development(stated.version):
                self.doubts.append(f"{said} is a development build, which may be on no index; see --index.")
            return None if stated.bound in ("<", ">") else Version(stated.version).public
        if release := release_for(stated, matched) or release_for(stated, releases):
            if matched and release not in self._matches[name].releases:
                self.doubts.append(f"Kept {said} as stated, though the traceback is from another release.")
            return release.version
        later = [r for r in candidates_among(releases, pre=False) if r.number > Version(stated.version)]
        nearest = matched[-1:] or (later[:1] if is_development(stated.version) else [])
        instead = f"{nearest[0].version} stands in, and may not fail" if nearest else "it is left open"
        self.doubts.append(f"No index has {said}, so {instead}; see --index.")
        return nearest[0].version if nearest else None


def release_for(mention: VersionMention, releases: Sequence[Published]) -> Published | None:
    """Return the release that a mention means. 1.13 is any 1.13.x, and a range means its stated edge."""
    if not mention.bound and (exact := find_release(releases, mention.version)):
        return exact
    if not mention.bound and not re.fullmatch(r"\d+(\.\d+)?", mention.version):
        return None
    wanted = _specifier(mention)
    fitting = [release for release in releases if wanted.contains(release.number, prereleases=False)]
    return fitting[0 if mention.bound.startswith(">") else -1] if fitting else None


def is_development(version: str) -> bool:
    """Tell whether a version is a nightly or a build from source, such as 2.1.0a0+gitabc123."""
    number = Version(version)
    return number.is_devrelease or (number.is_prerelease and number.local is not None)


def abridged(names: Sequence[str]) -> str:
    if len(names) <= _MOST_SHOWN:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_SHOWN - 2])}, {len(names) - _MOST_SHOWN + 1} more, and {names[-1]}"


def _commits(shas: Sequence[str], where: str) -> str:
    return f"{len(shas)} commit{'s' * (len(shas) > 1)} {where} ({abridged([sha[:10] for sha in shas])})"


def _releases_among(
    mentions: Sequence[VersionMention], releases: Sequence[Published] | None
) -> tuple[str, ...]:
    """Return the releases that these mean, newest first. A range means one on each side of its edge."""
    if releases:
        sides = [*mentions, *(replace(m, bound=_OUTSIDE[m.bound]) for m in mentions if m.bound)]
        found = {release.version for mention in sides if (release := release_for(mention, releases))}
    else:
        found = {Version(mention.version).public for mention in mentions}
    return tuple(sorted(found, key=Version, reverse=True))


def _around(mentioned: Sequence[str], releases: Sequence[Published]) -> tuple[str, ...]:
    """Return the next release, the first of the next series, the newest, and the one before them all."""
    newest, stable = Version(mentioned[0]), candidates_among(releases, pre=False)
    earlier = [release for release in stable if release.number < Version(mentioned[-1])]
    later = [release for release in stable if release.number > newest]
    series = [release for release in later if release.number.release[:2] != newest.release[:2]]
    chosen = (*later[:1], *series[:1], *later[-1:], *earlier[-1:])
    return tuple(dict.fromkeys(release.version for release in chosen))


def _specifier(mention: VersionMention) -> SpecifierSet:
    public = Version(mention.version).public
    return SpecifierSet(f"{mention.bound}{public}" if mention.bound else f"=={public}.*")
