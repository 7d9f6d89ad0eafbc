"""Asking the indexes and the repository. Neither has to answer: what is skipped is said, and no more."""

import bisect
import contextlib
import email.parser
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from firstbad.cases.imports import Import
from firstbad.cases.settings import Settings
from firstbad.errors import OutsideError
from firstbad.git.addresses import repository_among
from firstbad.git.client import open_git
from firstbad.git.repository import Repository
from firstbad.index.catalog import Catalog
from firstbad.index.config import find_indexes
from firstbad.index.providers import MOST_DOWNLOADED, Provided, find_providers
from firstbad.index.releases import Published, as_version, candidates_among
from firstbad.index.wheels import LISTING, METADATA, Wheels, smallest_wheel
from firstbad.intake.fingerprint import Matches, matching_commits, matching_releases
from firstbad.intake.names import NAME, package_named
from firstbad.intake.tracebacks import Frame
from firstbad.store.cache import Cache
from firstbad.store.records import Records

_HUGE = 30 * 2**20  # bytes; such a wheel's directory alone takes about a megabyte
_MOST_READ, _MOST_HUGE_READ = 60, 24
_DECLARED_NAME = re.compile(rf"""^\s*name\s*=\s*["']?({NAME})["']?,?\s*$""", re.MULTILINE)


class Lookup:
    def __init__(self, settings: Settings, held: contextlib.ExitStack, busy: Callable[[str], None]) -> None:
        self.skipped: list[str] = []
        self._offline = settings.offline
        self._held = held
        self._busy = busy
        self._cache = Cache()
        records = held.enter_context(contextlib.closing(Records(self._cache)))
        self._records = records
        self._catalog = Catalog(find_indexes(settings), records)
        self._wheels = Wheels(self._catalog, records, offline=settings.offline)
        self._releases: dict[str, list[Published] | None] = {}
        self._index_down = False

    def releases(self, package: str) -> list[Published] | None:
        """Return a package's releases: none if no index has it, and None if that cannot be checked."""
        if package not in self._releases:
            self._releases[package] = None
            try:
                if not self._index_down:
                    self._releases[package] = self._catalog.releases(package)
            except OutsideError as error:
                self._index_down = not self._offline  # each further try would wait as long
                subject = package if self._offline else "names and versions"
                self.skipped.append(f"Skipped checking {subject} against the index. {error.cause}")
        return self._releases[package]

    def providers(self, imports: Sequence[Import], declared: Collection[str]) -> Provided | None:
        """Find the packages that provide the imports, or return None if that cannot be checked."""
        if not self._index_down and not self._offline:
            with self._skipping("checking which packages provide the imports"):
                wheels = Wheels(self._catalog, self._records, offline=False, most=MOST_DOWNLOADED)
                return find_providers(imports, self._catalog, wheels, declared=declared)
        return None

    def releases_with(self, frames: Sequence[Frame], package: str, stated: str | None) -> Matches | None:
        published = self.releases(package)
        if not published:
            return None
        self._busy(f"Comparing the traceback with releases of {package}")
        number = as_version(stated or "")
        stable = {release.version for release in candidates_among(published, pre=False)}
        releases = [release for release in published if release.version in stable or release.number == number]
        start = bisect.bisect_left([release.number for release in releases], number) if number else None
        budget = _MOST_HUGE_READ if smallest_wheel(releases[-1]).size > _HUGE else _MOST_READ
        return matching_releases(frames, releases, self._wheels.read, start=start, budget=budget)

    def commits_with(self, frames: Sequence[Frame], repository: Repository) -> list[str] | None:
        with self._skipping("comparing the traceback with commits"):
            self._busy("Comparing the traceback with commits")
            return matching_commits(frames, repository)
        return None

    def open(self, repo: str) -> Repository | None:
        with self._skipping("the repository"):
            self._busy(f"Opening {repo}")
            git = open_git(repo, Path.cwd(), self._cache, offline=self._offline)
            return Repository(self._held.enter_context(git))
        return None

    def repository_of(self, package: str) -> str | None:
        """Return the repository that a package's metadata names, unless cloning it may take many minutes."""
        releases = self.releases(package)
        if releases and smallest_wheel(releases[-1]).size <= _HUGE:
            metadata = email.parser.BytesHeaderParser().parsebytes(self._newest(package, METADATA))
            links = [str(link).partition(",")[::2] for link in metadata.get_all("Project-URL", [])]
            links.append(("home", str(metadata.get("Home-page", ""))))
            if address := repository_among((label, url.strip()) for label, url in links):
                return address
        self.skipped.append(f"Skipped the commits of {package}: give a clone with --repo.")
        return None

    def may_require(self, package: str, other: str) -> bool:
        """Tell whether the package's newest release requires another, if only in an extra."""
        metadata = email.parser.BytesHeaderParser().parsebytes(self._newest(package, METADATA))
        return any(
            re.match(rf"{other}(?![\w.-])", str(line)) for line in metadata.get_all("Requires-Dist", [])
        )

    def has_module_among(self, package: str, words: Collection[str]) -> bool:
        """Whether one of the package's files is named after one of these words."""
        paths = self._newest(package, LISTING).decode().lower().split("\n")
        stems = {PurePosixPath(path).stem for path in paths if path.endswith(".py")}
        return any(stem in words or stem.partition("_")[0] in words for stem in stems)

    def _newest(self, package: str, path: str) -> bytes:
        if releases := self.releases(package):
            with self._skipping(f"the files of {package}"):
                return self._wheels.read(candidates_among(releases, pre=False)[-1], [path])[path]
        return b""

    @contextlib.contextmanager
    def _skipping(self, what: str) -> Iterator[None]:
        try:
            yield
        except OutsideError as error:
            self.skipped.append(f"Skipped {what}. {error.cause}")


def declared_package(repository: Repository) -> str | None:
    """The name in the repository's packaging, if it is spelt out there and a folder bears it out."""
    head = repository.resolve("HEAD")
    paths = repository.tree(head) if head else ()
    folders = {package_named(PurePosixPath(path).parent.name) for path in paths if path.endswith(".py")}
    for file in ("pyproject.toml", "setup.cfg", "setup.py"):
        text = repository.git.maybe("cat-file", "blob", f"HEAD:{file}") or ""
        for name in filter(None, map(package_named, _DECLARED_NAME.findall(text))):
            if name in folders or name.partition("-")[0] in folders:
                return name
    return None
