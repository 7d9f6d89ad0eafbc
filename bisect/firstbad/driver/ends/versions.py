"""One package's ends, and the line of releases on which they lie."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from firstbad.driver.ends.snapshots import names_an_environment
from firstbad.driver.project import Project
from firstbad.errors import InputError, UnreachableError
from firstbad.index.releases import Published, as_version, candidates_among, find_release, newest_at
from firstbad.versions.moments import parse_moment
from firstbad.versions.requirements import name_of


@dataclass(frozen=True)
class End:
    name: str  # a version or a commit hash
    moving: bool = False  # a branch, so its day is today


def read_end(project: Project, text: str) -> End:
    """A release if there is one of that name, else a git ref."""
    settings = project.session.settings
    if moment := parse_moment(text):
        if release := newest_at(candidates_among(project.releases, pre=settings.pre), moment):
            return End(release.version)
        if project.releases and not any(release.uploaded for release in project.releases):
            raise InputError(
                f"The index gives no upload times for {project.name}.", "Give a release as the end."
            )
        raise InputError(f"{project.name} had no release on {text}.", "Give a later date.")
    if release := find_release(project.releases, text):
        return End(release.version)
    if re.fullmatch(r"\d{4}-\d\d?-\d\d?", text) and not project.is_local:
        raise InputError(f"{text} is not a date.", "Write it as 2024-06-01.")
    if any(
        text == getattr(settings, end) and names_an_environment(project.session, end)
        for end in ("good", "bad")
    ):
        raise InputError(
            f"{text} names a whole environment, and the other end one version of {project.name}.",
            "Give pinned files or dates as both ends, or releases and git refs.",
        )
    like_a_version = as_version(text) is not None and ("." in text or len(text) < 7)
    repository = project.repository
    if repository is None and (project.is_local or not like_a_version):
        try:
            repository = project.open(project.repos()[0])
        except UnreachableError:
            if not like_a_version:
                raise
    if repository and (sha := repository.resolve(text) or project.tagged(text)):
        return End(sha, moving=bool(repository.resolve(text)) and repository.is_branch(text))
    versions = list(project.by_version)
    close = difflib.get_close_matches(text.lstrip("v"), versions, n=3) or versions[-3:]
    what = "release, and its repository no tag, branch or commit," if repository else "release"
    advice = f"Nearest releases: {', '.join(close)}." if close else "Check the spelling."
    if repository and repository.git("rev-parse", "--is-shallow-repository") == "true":
        advice = f"The clone is shallow; complete it with git fetch --unshallow --tags. {advice}"
    raise InputError(f"{project.name} has no {what} named {text}.", advice)


def default_bad(project: Project) -> str:
    """The version that the script pins; else the checkout that the user is in; else the newest."""
    session = project.session
    own = [line for line in session.case.dependencies if name_of(line) == project.name]
    if project.pinned:
        return project.pinned
    if project.is_the_checkout and not session.settings.repo:
        return "HEAD"
    releases = candidates_among(project.releases, pre=session.settings.pre)
    allowed = [
        r for r in releases if all(Requirement(line).specifier.contains(r.number, True) for line in own)
    ]
    if session.settings.as_of and (then := newest_at(allowed, parse_moment(session.settings.as_of) or "")):
        return then.version
    current = [release for release in allowed if not release.yanked] or allowed or releases
    return current[-1].version if current else "HEAD"


def releases_with(project: Project, ends: Sequence[str]) -> list[str]:
    """The releases that are candidates, and those of the ends that are releases, in version order."""
    nightlies = [name for name in ends if (number := as_version(name)) and number.is_prerelease]
    pre = project.session.settings.pre or len(project.by_version.keys() & nightlies) == 2
    chosen = {release.version for release in candidates_among(project.releases, pre=pre, like=ends)}
    return [version for version in project.by_version if version in chosen or version in ends]


def line_up(project: Project, good: End | None, bad: End) -> tuple[str, ...]:
    """The releases, with each end that is a commit after the newest release of its time."""
    ends = [end.name for end in (good, bad) if end]
    names = releases_with(project, ends)
    commits = [name for name in ends if name not in project.by_version]
    if not commits:
        return tuple(names)
    repository = project.history
    if len(commits) == 2 and project.session.settings.stop_at == "release":
        raise InputError("Both ends are commits, so there is no release to stop at.", "Leave out --stop-at.")
    if len(commits) == 2 and repository.is_ancestor(commits[1], commits[0]):
        commits.reverse()
    elif len(commits) == 2 and not repository.is_ancestor(*commits):
        commits.sort(key=repository.date)
    places = [_place_after(project, names, sha) for sha in commits]
    # Ends that are both commits ask about history, not about the releases between them.
    names[places[0] : max(places)] = commits
    if names[-1] == bad.name and (head := repository.resolve("HEAD")) not in (None, *names):
        names += [head] if head and repository.is_ancestor(bad.name, head) else []
    return tuple(names)


def line_between(project: Project, good: str, bad: str) -> tuple[str, ...]:
    """Return the releases from one version to the other. Beside a release, a commit is the older one."""
    if not project.by_version.keys() & {good, bad}:
        return good, bad
    names = releases_with(project, [good, bad])
    for sha in {good, bad} - set(names):
        names.insert(min(_place_after(project, names, sha), len(names) - 1), sha)
    first, last = sorted(map(names.index, (good, bad)))
    return tuple(names[first : last + 1])


def _place_after(project: Project, names: Sequence[str], sha: str) -> int:
    """Return a commit's position among the releases.

    A release is uploaded after its commit, so a commit comes after the releases that it is newer than.
    """
    release = release_at(project, sha)
    older = [
        n for n, name in enumerate(names) if release and project.by_version[name].number <= release.number
    ]
    return older[-1] + 1 if older else 0


def release_at(project: Project, name: str) -> Published | None:
    if name in project.by_version:
        return project.by_version[name]
    stable = candidates_among(project.releases, pre=False)
    return newest_at(stable, project.date(name) or "")
